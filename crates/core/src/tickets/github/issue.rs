//! An issue in the GraphQL API. One query returns its text together with the record of who wrote
//! it, so the text cannot change between its verification and its use.

use jiff::Timestamp;
use serde::Deserialize;

use crate::github::graphql::{
    Actor, COMMENT_FRAGMENT, CommentNode, Connection, format_repository_query,
};

/// An issue has at most 100 labels, 100 sub-issues and 50 blockers.
const ISSUE_FRAGMENT: &str = "
fragment issue on Issue {
  number title body state url lastEditedAt
  author { ...actor }
  labels(first: 100) { nodes { name } }
  parent { ...reference }
  subIssues(first: 100) { nodes { ...reference } }
  blockedBy(first: 100) { nodes { ...reference } }
  userContentEdits(first: 100) { pageInfo { hasNextPage endCursor } nodes { editedAt editor { ...actor } } }
  timelineItems(last: 100, itemTypes: [LABELED_EVENT, RENAMED_TITLE_EVENT, REOPENED_EVENT]) {
    nodes {
      __typename
      ... on LabeledEvent { createdAt actor { ...actor } label { name } }
      ... on RenamedTitleEvent { createdAt actor { ...actor } }
      ... on ReopenedEvent { createdAt actor { ...actor } }
    }
  }
  comments(first: 100) { ...comments }
}
fragment reference on Issue { number state repository { databaseId nameWithOwner } }";

const COMMENTS_FRAGMENT: &str = "
fragment comments on IssueCommentConnection {
  pageInfo { hasNextPage endCursor }
  nodes { ...comment }
}";

/// Returns the query for the issues with these `numbers`, as the fields of `repository`.
pub fn format_issues_query(numbers: &[u32]) -> String {
    let format_field = |number| format!("i{number}: issue(number: {number}) {{ ...issue }}\n");
    let fields: String = numbers.iter().map(format_field).collect();
    format_repository_query("", &fields) + ISSUE_FRAGMENT + COMMENTS_FRAGMENT + COMMENT_FRAGMENT
}

/// Returns the query for the comments after `$cursor`, as `repository.issue.comments`.
pub fn format_comments_query(number: u32) -> String {
    let field = format!(
        "issue(number: {number}) {{ comments(first: 100, after: $cursor) {{ ...comments }} }}"
    );
    format_repository_query(", $cursor: String!", &field) + COMMENTS_FRAGMENT + COMMENT_FRAGMENT
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Issue {
    pub number: u32,
    pub(super) title: String,
    pub(super) body: String,
    pub(super) state: State,
    pub(super) url: String,
    pub(super) last_edited_at: Option<Timestamp>,
    /// Like every actor, it is `None` for a deleted account.
    pub(super) author: Option<Actor>,
    pub(super) labels: Connection<Label>,
    pub(super) parent: Option<Reference>,
    pub(super) sub_issues: Connection<Reference>,
    pub(super) blocked_by: Connection<Reference>,
    pub(super) user_content_edits: Connection<Edit>,
    pub(super) timeline_items: Connection<Event>,
    pub comments: Comments,
}

impl Issue {
    pub fn is_open(&self) -> bool {
        self.state == State::Open
    }

    pub fn has_label(&self, name: &str) -> bool {
        self.labels.iter().any(|label| label.is_named(name))
    }

    /// Returns the users whose permission decides what is trusted, with repetitions.
    pub fn iter_logins(&self) -> impl Iterator<Item = &str> {
        let editors = self.user_content_edits.iter().map(|edit| &edit.editor);
        let actors = self.timeline_items.iter().map(|event| &event.actor);
        let commenters =
            self.comments.iter().flat_map(|comment| [&comment.author, &comment.editor]);
        let actors = [&self.author].into_iter().chain(editors).chain(actors).chain(commenters);
        actors.flatten().filter_map(Actor::get_user_login)
    }
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "UPPERCASE")]
pub(super) enum State {
    Open,
    Closed,
}

pub type Comments = Connection<CommentNode>;

#[derive(Deserialize)]
pub(super) struct Label {
    name: String,
}

impl Label {
    pub fn is_named(&self, name: &str) -> bool {
        self.name.to_lowercase() == name.to_lowercase()
    }
}

/// A related issue, which can be in any repository.
#[derive(Deserialize)]
pub(super) struct Reference {
    pub number: u32,
    pub state: State,
    pub repository: Repository,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Repository {
    pub database_id: u64,
    pub name_with_owner: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Edit {
    pub edited_at: Timestamp,
    pub editor: Option<Actor>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Event {
    #[serde(rename = "__typename")]
    pub kind: EventKind,
    pub created_at: Timestamp,
    pub actor: Option<Actor>,
    /// The label that was added.
    pub label: Option<Label>,
}

#[derive(Deserialize, PartialEq)]
pub(super) enum EventKind {
    #[serde(rename = "LabeledEvent")]
    Labelled,
    #[serde(rename = "RenamedTitleEvent")]
    Renamed,
    #[serde(rename = "ReopenedEvent")]
    Reopened,
}
