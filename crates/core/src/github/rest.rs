//! Pull requests in the REST API, which lists them by branch and writes them.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tickoff_util::secrets::redact;
use tickoff_util::text::{strip_control_characters, truncate_line, truncate_middle};

use super::closing_keywords::neutralize_closing_keywords;
use super::marker::{append_marker, format_comment_marker};
use super::pull_request::{MAX_URL_CHARACTERS, PullRequestState};
use super::repository::Repository;

/// GitHub rejects a body of more than 65,536 characters.
const MAX_BODY_BYTES: usize = 55_000;
/// These fit in the rest of a body.
const MAX_CLOSED_ISSUES: usize = 500;
const MAX_TITLE_CHARACTERS: usize = 200;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NewPullRequest<'a> {
    pub head_branch: &'a str,
    pub base_branch: &'a str,
    pub title: &'a str,
    pub body: &'a str,
    /// The issues that GitHub is to close with the merge, such as `#12`. `body` closes none.
    pub closed_issue_ids: &'a [String],
    pub is_draft: bool,
}

/// A field that is `None` is left unchanged.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PullRequestUpdate<'a> {
    pub title: Option<&'a str>,
    pub body: Option<&'a str>,
    /// As in [`NewPullRequest`]. They are written only with a `body`.
    pub closed_issue_ids: &'a [String],
    pub base_branch: Option<&'a str>,
    pub is_open: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PullRequestSummary {
    pub number: u32,
    pub url: String,
    pub state: PullRequestState,
    pub is_draft: bool,
    pub base_branch: String,
    pub head_commit: String,
    pub body: String,
}

#[derive(Deserialize, Serialize)]
pub struct ListedPullRequest {
    number: u32,
    html_url: String,
    state: String,
    merged_at: Option<String>,
    #[serde(default)]
    draft: bool,
    body: Option<String>,
    head: Branch,
    base: Branch,
}

#[derive(Deserialize, Serialize)]
struct Branch {
    #[serde(rename = "ref")]
    name: String,
    sha: String,
    /// `None` if the fork was deleted.
    repo: Option<RepositoryId>,
}

#[derive(Deserialize, Serialize)]
struct RepositoryId {
    id: u64,
}

impl NewPullRequest<'_> {
    pub fn build_fields(&self, head: &Repository, base: &Repository) -> Value {
        let is_fork_of_same_owner = head.id != base.id && head.get_owner() == base.get_owner();
        json!({
            "head": format!("{}:{}", head.get_owner(), self.head_branch),
            "head_repo": is_fork_of_same_owner.then_some(&head.full_name),
            "base": self.base_branch,
            "title": format_title(self.title),
            "body": format_body(self.body, self.closed_issue_ids),
            "draft": self.is_draft,
        })
    }
}

impl PullRequestUpdate<'_> {
    pub fn build_fields(&self) -> Value {
        json!({
            "title": self.title.map(format_title),
            "body": self.body.map(|body| format_body(body, self.closed_issue_ids)),
            "base": self.base_branch,
            "state": self.is_open.map(|is_open| if is_open { "open" } else { "closed" }),
        })
    }
}

impl ListedPullRequest {
    pub fn has_head_in(&self, repository: &Repository) -> bool {
        self.head.repo.as_ref().is_some_and(|head| head.id == repository.id)
    }

    pub fn into_summary(self) -> PullRequestSummary {
        PullRequestSummary {
            number: self.number,
            url: truncate_line(&self.html_url, MAX_URL_CHARACTERS),
            state: match (self.state.as_str(), self.merged_at) {
                ("open", _) => PullRequestState::Open,
                (_, Some(_)) => PullRequestState::Merged,
                (_, None) => PullRequestState::Closed,
            },
            is_draft: self.draft,
            base_branch: self.base.name,
            head_commit: self.head.sha,
            body: self.body.unwrap_or_default(),
        }
    }
}

/// Returns the body of a comment of tickoff on a pull request.
pub fn format_comment(id: &str, markdown: &str) -> String {
    append_marker(&format_body(markdown, &[]), &format_comment_marker(id))
}

/// A title becomes the subject of a squashed commit, where a keyword closes an issue.
fn format_title(title: &str) -> String {
    truncate_line(&neutralize_closing_keywords(&redact(title)), MAX_TITLE_CHARACTERS)
}

/// The keywords come first, where they cannot be inside a truncated code block.
fn format_body(markdown: &str, closed_issue_ids: &[String]) -> String {
    let markdown = neutralize_closing_keywords(&redact(&strip_control_characters(markdown)));
    let markdown = truncate_middle(&markdown, MAX_BODY_BYTES);
    let ids = closed_issue_ids.iter().take(MAX_CLOSED_ISSUES);
    match Vec::from_iter(ids.map(|id| format!("Closes {id}."))).join(" ") {
        keywords if keywords.is_empty() => markdown.into_owned(),
        keywords => format!("{keywords}\n\n{markdown}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::github::find_marker;

    #[test]
    fn only_the_listed_issues_are_closed() {
        let body = format_body("It fixes #7", &["#1".into(), "#2".into()]);
        assert_eq!(body, "Closes #1. Closes #2.\n\nIt fixes issue #7");
        assert_eq!(format_title("Fix #7"), "Fix issue #7");
    }

    #[test]
    fn the_largest_body_is_within_the_limit_and_keeps_its_marker() {
        let markdown = append_marker(&"word ".repeat(50_000), "report");
        let body = format_body(&markdown, &vec!["#1234567".to_owned(); 10_000]);
        assert!(body.len() <= 65_536, "{}", body.len());
        assert_eq!(find_marker(&body), Some("report"));
    }
}
