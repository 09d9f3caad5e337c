//! Decides which text of an issue may reach an agent. Anyone can write in a public repository's issues.

use std::ops::Range;
use std::sync::LazyLock;

use pulldown_cmark::{Event as MarkdownEvent, Parser, Tag};
use regex::Regex;
use tickoff_util::text::compile_regex;

use super::issue::{EventKind, Issue};
use crate::github::graphql::{Actor, CommentNode};
use crate::github::trust::{is_trusted_actor, is_trusted_comment, remove_tag_characters};
use crate::tickets::comment::Comment;

static HTML_COMMENT: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"(?s)<!--.*?(-->|\z)"));

pub(super) struct TrustPolicy<'a> {
    pub label: &'a str,
    /// Returns whether a user has write access to the repository.
    pub is_collaborator: &'a dyn Fn(&str) -> bool,
}

impl TrustPolicy<'_> {
    fn is_trusted(&self, actor: &Option<Actor>) -> bool {
        is_trusted_actor(actor, self.is_collaborator)
    }

    /// Returns why a collaborator's label does not vouch for the current title and body of `issue`.
    pub fn find_violation(&self, issue: &Issue) -> Option<String> {
        let events = &issue.timeline_items;
        let Some(labelling) = events
            .iter()
            .rfind(|event| event.label.as_ref().is_some_and(|label| label.is_named(self.label)))
        else {
            return Some("its history does not show who labelled it".into());
        };
        let describe_violation = |actor: &Option<Actor>, action: &str| {
            let login = actor.as_ref().map_or("a deleted account", |actor| &actor.login);
            (!self.is_trusted(actor))
                .then(|| format!("{login}, who is not a collaborator, {action}"))
        };
        if let Some(violation) = describe_violation(&labelling.actor, "labelled it") {
            return Some(violation);
        }

        // Times have a resolution of one second, so an equal time counts as later.
        let is_after_labelling = |time| time >= labelling.created_at;
        let edits = &issue.user_content_edits;
        let mut later_edits =
            edits.iter().filter(|edit| is_after_labelling(edit.edited_at)).peekable();
        let has_all_edits = edits.get_next_cursor().is_none() && later_edits.peek().is_some();
        if issue.last_edited_at.is_some_and(is_after_labelling) && !has_all_edits {
            return Some("its history does not show who edited it after it was labelled".into());
        }
        let mut later_events = events.iter().filter(|event| is_after_labelling(event.created_at));
        later_edits
            .find_map(|edit| describe_violation(&edit.editor, "edited it after it was labelled"))
            .or_else(|| {
                later_events.find_map(|event| {
                    let action = match event.kind {
                        EventKind::Labelled => return None,
                        EventKind::Renamed => "renamed it after it was labelled",
                        EventKind::Reopened => "reopened it after it was labelled",
                    };
                    describe_violation(&event.actor, action)
                })
            })
    }

    /// Returns the body of `issue`. An outsider's HTML comments are removed, because the collaborator
    /// who labelled the issue did not see them.
    pub fn get_body(&self, issue: &Issue) -> String {
        let body = remove_tag_characters(&issue.body).replace("\r\n", "\n");
        let is_by_collaborators = self.is_trusted(&issue.author)
            && issue.user_content_edits.iter().all(|edit| self.is_trusted(&edit.editor));
        if is_by_collaborators { body } else { remove_html_comments(&body) }
    }

    /// Returns `comment` if it is trusted.
    pub fn accept_comment(&self, comment: &CommentNode) -> Option<Comment> {
        let accepted = Comment {
            id: comment.id.clone(),
            author: comment.author.as_ref()?.login.clone(),
            text: comment.body.replace("\r\n", "\n"),
        };
        let is_marked = accepted.parse_marker().is_some();
        is_trusted_comment(comment, is_marked, self.is_collaborator).then_some(accepted)
    }
}

/// Removes the HTML comments outside code from `markdown`.
fn remove_html_comments(markdown: &str) -> String {
    let mut text = String::new();
    let mut position = 0;
    for (event, Range { start, end }) in Parser::new(markdown).into_offset_iter() {
        if matches!(event, MarkdownEvent::Start(Tag::HtmlBlock) | MarkdownEvent::InlineHtml(_))
            && start >= position
        {
            text += &markdown[position..start];
            text += &HTML_COMMENT.replace_all(&markdown[start..end], "");
            position = end;
        }
    }
    text + &markdown[position..]
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn html_comments_are_removed_except_in_code() {
        let markdown =
            "a <!-- b --> `<!-- c -->`\n\n<!-- d\n\ne -->\n\n```\n<!-- f -->\n```\n<!-- g";
        assert_eq!(remove_html_comments(markdown), "a  `<!-- c -->`\n\n\n\n```\n<!-- f -->\n```\n");
    }

    #[test]
    fn a_comment_that_an_outsider_has_edited_is_refused_even_with_a_marker() {
        let policy = TrustPolicy { label: "agent", is_collaborator: &|login| login == "writer" };
        for body in ["Text", "Text\n<!-- tickoff: question 0 -->", "<!-- tickoff: change x -->"] {
            for (editor, is_accepted) in [("writer", true), ("outsider", false)] {
                let comment = serde_json::from_value(json!({
                    "id": "1", "body": body, "isMinimized": false, "viewerDidAuthor": true,
                    "author": {"__typename": "User", "login": "writer"},
                    "editor": {"__typename": "User", "login": editor},
                }));
                let accepted = policy.accept_comment(&comment.unwrap());
                assert_eq!(accepted.is_some(), is_accepted, "{editor}: {body}");
            }
        }
    }
}
