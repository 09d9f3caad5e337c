//! The reviews and comments of a pull request, and which of them may reach an agent.

use std::collections::HashMap;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;

use super::graphql::{Actor, COMMENT_FRAGMENT, CommentNode, Connection, format_repository_query};
use super::marker::{find_marker, format_comment_marker};
use super::trust::{is_trusted_comment, sanitize_text};

const MAX_TEXT_BYTES: usize = 8_000;
/// A hunk ends with the line of its comment, and can start at the top of a new file.
const MAX_HUNK_LINES: usize = 12;

/// The token's own pending review is not counted, so that its submission changes the count. Nor
/// is a dismissed review, whose threads remain.
pub(super) const DISCUSSION_VERSION_FIELDS: &str = "
  updatedAt
  comments { totalCount }
  reviewThreads { totalCount }
  reviews(states: [APPROVED, CHANGES_REQUESTED, COMMENTED]) { totalCount }";

/// The name and the node fields of each connection of a [`Discussion`].
const CONNECTIONS: [(&str, &str); 3] = [
    ("comments", "...comment createdAt"),
    ("reviews", "...comment createdAt state"),
    (
        "reviewThreads",
        "isResolved isOutdated path line startLine originalLine originalStartLine
        comments(last: 100) { nodes { ...comment createdAt state diffHunk } }",
    ),
];

/// A collaborator's review or comment.
#[derive(Clone, Debug, PartialEq)]
pub struct Feedback {
    /// Unique on GitHub. An edit does not change it.
    pub id: String,
    pub author: String,
    pub created_at: Timestamp,
    /// It can be empty only for an approval or a request for changes.
    pub text: String,
    pub kind: FeedbackKind,
}

#[derive(Clone, Debug, PartialEq)]
pub enum FeedbackKind {
    /// A comment in the conversation.
    Comment,
    Approval,
    ChangeRequest,
    /// The body of a review that neither approves nor requests changes.
    ReviewComment,
    LineComment(CodeLocation),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct CodeLocation {
    pub path: String,
    /// The last line, or `None` for a comment on the whole file.
    pub line: Option<u32>,
    /// The first line, if the comment is on several.
    pub start_line: Option<u32>,
    pub diff_hunk: String,
    /// Whether the lines have changed. Their numbers then refer to the commit that was reviewed.
    pub is_outdated: bool,
}

/// Changes with each new review or comment. `updated_at` alone has a resolution of one second.
#[derive(Clone, Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct DiscussionVersion {
    updated_at: Timestamp,
    comments: Count,
    reviews: Option<Count>,
    review_threads: Option<Count>,
}

impl DiscussionVersion {
    /// Returns whether the discussion is known to have no entry.
    pub fn is_empty(&self) -> bool {
        let counts = [Some(&self.comments), self.reviews.as_ref(), self.review_threads.as_ref()];
        counts.iter().all(|count| count.is_some_and(|count| count.total_count == 0))
    }
}

#[derive(Clone, Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
struct Count {
    total_count: u32,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Discussion {
    comments: Connection<DiscussionEntry>,
    reviews: Connection<DiscussionEntry>,
    review_threads: Connection<Thread>,
}

/// A comment, a review or a comment on a line.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct DiscussionEntry {
    #[serde(flatten)]
    comment: CommentNode,
    created_at: Timestamp,
    #[serde(default)]
    state: String,
    #[serde(default)]
    diff_hunk: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Thread {
    is_resolved: bool,
    is_outdated: bool,
    path: String,
    line: Option<u32>,
    start_line: Option<u32>,
    original_line: Option<u32>,
    original_start_line: Option<u32>,
    comments: Connection<DiscussionEntry>,
}

impl Discussion {
    /// Returns the query for the first page, as `repository.pullRequest`.
    pub fn format_first_query(number: u32) -> String {
        format_query(number, CONNECTIONS.map(|connection| (connection, None)))
    }

    /// Returns the query for the connections that have another page, if any has.
    pub fn format_next_query(&self, number: u32) -> Option<String> {
        let cursors = [
            self.comments.get_next_cursor(),
            self.reviews.get_next_cursor(),
            self.review_threads.get_next_cursor(),
        ];
        let pages = CONNECTIONS.into_iter().zip(cursors).filter(|(_, cursor)| cursor.is_some());
        cursors.iter().any(Option::is_some).then(|| format_query(number, pages))
    }

    pub fn append_page(&mut self, page: Self) {
        self.comments.append_page(page.comments);
        self.reviews.append_page(page.reviews);
        self.review_threads.append_page(page.review_threads);
    }

    /// Returns whether tickoff has posted the comment with this `id`, with the same login.
    pub fn has_own_comment(&self, id: &str) -> bool {
        let marker = format_comment_marker(id);
        self.comments.iter().any(|DiscussionEntry { comment, .. }| {
            comment.viewer_did_author && find_marker(&comment.body) == Some(marker.as_str())
        })
    }

    /// Returns the users whose permission decides what is trusted, with repetitions.
    pub fn iter_logins(&self) -> impl Iterator<Item = &str> {
        let line_comments = self.review_threads.iter().flat_map(|thread| thread.comments.iter());
        let entries = self.comments.iter().chain(self.reviews.iter()).chain(line_comments);
        let actors = entries.flat_map(|entry| [&entry.comment.author, &entry.comment.editor]);
        actors.flatten().filter_map(Actor::get_user_login)
    }

    /// Returns what collaborators have submitted and not withdrawn, oldest first.
    pub fn list_feedback(&self, is_collaborator: &dyn Fn(&str) -> bool) -> Vec<Feedback> {
        let comments = self.comments.iter().map(|entry| (entry, FeedbackKind::Comment));
        let entries = comments.chain(self.iter_reviews()).chain(self.iter_line_comments());
        let mut feedback = Vec::from_iter(
            entries.filter_map(|(entry, kind)| entry.to_feedback(kind, is_collaborator)),
        );
        feedback.sort_by_key(|feedback| feedback.created_at);
        feedback
    }

    /// Omits pending and dismissed reviews, and requests for changes whose author has since approved.
    fn iter_reviews(&self) -> impl Iterator<Item = (&DiscussionEntry, FeedbackKind)> {
        let approvals =
            self.reviews.iter().enumerate().filter(|(_, entry)| entry.state == "APPROVED");
        let last_approvals: HashMap<_, _> =
            approvals.map(|(index, entry)| (entry.get_author(), index)).collect();
        self.reviews.iter().enumerate().filter_map(move |(index, entry)| {
            let is_superseded = last_approvals.get(&entry.get_author()) > Some(&index);
            let kind = match entry.state.as_str() {
                "APPROVED" => FeedbackKind::Approval,
                "CHANGES_REQUESTED" if !is_superseded => FeedbackKind::ChangeRequest,
                "COMMENTED" => FeedbackKind::ReviewComment,
                _ => return None,
            };
            Some((entry, kind))
        })
    }

    /// GitHub also returns the comments that the token's user has drafted and not submitted.
    fn iter_line_comments(&self) -> impl Iterator<Item = (&DiscussionEntry, FeedbackKind)> {
        self.review_threads.iter().filter(|thread| !thread.is_resolved).flat_map(|thread| {
            let entries = thread.comments.iter().filter(|entry| entry.state == "SUBMITTED");
            entries.map(|entry| (entry, FeedbackKind::LineComment(thread.locate_comment(entry))))
        })
    }
}

impl DiscussionEntry {
    fn get_author(&self) -> Option<&str> {
        self.comment.author.as_ref()?.get_user_login()
    }

    fn to_feedback(
        &self,
        kind: FeedbackKind,
        is_collaborator: &dyn Fn(&str) -> bool,
    ) -> Option<Feedback> {
        let text = sanitize_text(self.comment.body.trim(), MAX_TEXT_BYTES);
        let is_verdict = matches!(kind, FeedbackKind::Approval | FeedbackKind::ChangeRequest);
        let is_feedback = (is_verdict || !text.is_empty())
            && find_marker(&self.comment.body).is_none()
            && is_trusted_comment(&self.comment, false, is_collaborator);
        let (id, author) = (self.comment.id.clone(), self.get_author()?.to_owned());
        is_feedback.then_some(Feedback { id, author, created_at: self.created_at, text, kind })
    }
}

impl Thread {
    fn locate_comment(&self, entry: &DiscussionEntry) -> CodeLocation {
        let (line, start_line) = match self.line {
            Some(line) => (Some(line), self.start_line),
            None => (self.original_line, self.original_start_line),
        };
        let lines = Vec::from_iter(entry.diff_hunk.lines());
        CodeLocation {
            path: sanitize_text(&self.path, MAX_TEXT_BYTES),
            line,
            start_line: start_line.filter(|&start_line| Some(start_line) != line),
            diff_hunk: sanitize_text(
                &lines[lines.len().saturating_sub(MAX_HUNK_LINES)..].join("\n"),
                MAX_TEXT_BYTES,
            ),
            is_outdated: self.is_outdated,
        }
    }
}

/// Each of `pages` is one of [`CONNECTIONS`] with its cursor.
fn format_query<'a>(
    number: u32,
    pages: impl IntoIterator<Item = ((&'a str, &'a str), Option<&'a str>)>,
) -> String {
    let format_connection = |((name, fields), cursor): ((&str, &str), Option<&str>)| {
        let selection = format!("pageInfo {{ hasNextPage endCursor }} nodes {{ {fields} }}");
        format!("{name}(first: 100, after: {}) {{ {selection} }}\n", json!(cursor))
    };
    let connections: String = pages.into_iter().map(format_connection).collect();
    let field = format!("pullRequest(number: {number}) {{\n{connections}}}");
    format_repository_query("", &field) + COMMENT_FRAGMENT
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::github::marker::append_marker;

    fn build_entry(login: &str, state: &str, body: &str) -> Value {
        json!({
            "id": body, "body": body, "state": state, "createdAt": "2026-01-01T00:00:00Z",
            "isMinimized": false, "viewerDidAuthor": true, "diffHunk": "+line",
            "author": {"__typename": "User", "login": login},
        })
    }

    fn list_feedback(connection: &str, nodes: &[Value]) -> Vec<Feedback> {
        let discussion = Discussion::deserialize(json!({connection: {"nodes": nodes}})).unwrap();
        discussion.list_feedback(&|login| login != "outsider")
    }

    fn list_texts(connection: &str, nodes: &[Value]) -> Vec<String> {
        list_feedback(connection, nodes).into_iter().map(|feedback| feedback.text).collect()
    }

    #[test]
    fn comments_of_outsiders_bots_and_tickoff_are_not_feedback() {
        let mut entries =
            ["Accepted", "Bot", "Hidden", "Edited", &append_marker("Revised", "comment 1")]
                .map(|body| build_entry("ann", "", body))
                .to_vec();
        entries[1]["author"]["__typename"] = "Bot".into();
        entries[2]["isMinimized"] = true.into();
        entries[3]["editor"] = json!({"__typename": "User", "login": "outsider"});
        entries.push(build_entry("outsider", "", "Outsider"));
        assert_eq!(list_texts("comments", &entries), ["Accepted"]);
    }

    #[test]
    fn a_review_counts_until_it_is_dismissed_or_its_author_approves() {
        let reviews = [
            build_entry("ann", "CHANGES_REQUESTED", "Superseded"),
            build_entry("bob", "CHANGES_REQUESTED", ""),
            build_entry("ann", "APPROVED", "Good"),
            build_entry("ann", "CHANGES_REQUESTED", "Later"),
            build_entry("ann", "COMMENTED", ""),
            build_entry("ann", "DISMISSED", "Dismissed"),
            build_entry("ann", "PENDING", "Draft"),
        ];
        assert_eq!(list_texts("reviews", &reviews), ["", "Good", "Later"]);
    }

    #[test]
    fn a_line_comment_counts_once_it_is_submitted_and_until_it_is_resolved() {
        let threads = [(false, "SUBMITTED"), (true, "SUBMITTED"), (false, "PENDING")];
        let threads = threads.map(|(is_resolved, state)| {
            json!({
                "isResolved": is_resolved, "isOutdated": true, "path": "a.rs", "originalLine": 7,
                "comments": {"nodes": [build_entry("ann", state, "Rename it")]},
            })
        });
        let location = CodeLocation {
            path: "a.rs".into(),
            line: Some(7),
            start_line: None,
            diff_hunk: "+line".into(),
            is_outdated: true,
        };
        let feedback = list_feedback("reviewThreads", &threads);
        let kinds = Vec::from_iter(feedback.into_iter().map(|feedback| feedback.kind));
        assert_eq!(kinds, [FeedbackKind::LineComment(location)]);
    }
}
