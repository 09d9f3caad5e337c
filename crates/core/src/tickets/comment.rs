//! Comments on tickets. Those that tickoff posts end with a marker, by which it recognizes them.

use tickoff_util::secrets::redact;
use tickoff_util::text::{enclose_in_fence, strip_control_characters, truncate_middle};

use super::history::Change;
use crate::github::{append_marker, find_marker};
use crate::outcome::AgentQuestion;

const MAX_CODE_BLOCK_BYTES: usize = 20_000;
const CODE_BLOCK_WIDTH: usize = 100;

#[derive(Clone, Debug, PartialEq)]
pub struct Comment {
    /// Unique among the comments of one ticket.
    pub id: String,
    pub author: String,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Marker<'a> {
    /// The ticket's status was updated for the change with this id.
    Acknowledgement(&'a str),
    /// A question that was asked after this number of messages from the user.
    Question(usize),
}

impl Comment {
    pub(super) fn parse_marker(&self) -> Option<Marker<'_>> {
        match find_marker(&self.text)?.split_once(' ')? {
            ("change", id) => Some(Marker::Acknowledgement(id)),
            ("question", count) => count.parse().ok().map(Marker::Question),
            _ => None,
        }
    }

    /// Returns the question, if this comment is a result of [`format_question`].
    pub(super) fn parse_question(&self) -> Option<AgentQuestion> {
        let Marker::Question(message_count) = self.parse_marker()? else { return None };
        let mut lines = self.text.lines().skip_while(|line| !line.starts_with("```"));
        let fence = lines.next()?.trim_end_matches(char::is_alphabetic);
        let text = Vec::from_iter(lines.take_while(|&line| line != fence)).join("\n");
        Some(AgentQuestion { text, message_count })
    }
}

/// Returns the comment that acknowledges `change`, which is on `branch`.
pub(super) fn format_acknowledgement(change: &Change, branch: &str) -> String {
    let verb = if change.is_undo { "reverted" } else { "landed" };
    let text = match &change.commit {
        Some(commit) => {
            format!("tickoff {verb} this on `{}` in {commit}.", branch.replace('`', "'"))
        }
        None => "tickoff completed this in place.".into(),
    };
    append_marker(&text, &format!("change {}", change.id))
}

pub(super) fn format_question(question: &AgentQuestion) -> String {
    let text = question.text.replace("\n<reply>\n", "\n\n").replace("\n</reply>", "");
    let text = format!(
        "tickoff's agent is blocked. Reply in a comment to answer it.\n\n{}",
        format_code_block(&text)
    );
    append_marker(&text, &format!("question {}", question.message_count))
}

/// Returns an agent's `text` without secrets, as Markdown that has no mention, link or image.
pub fn format_code_block(text: &str) -> String {
    let text = strip_control_characters(text);
    let text = redact(&text);
    let options = textwrap::Options::new(CODE_BLOCK_WIDTH)
        .break_words(false)
        .word_separator(textwrap::WordSeparator::AsciiSpace)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    let text = textwrap::fill(&truncate_middle(&text, MAX_CODE_BLOCK_BYTES), options);
    enclose_in_fence(&text)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_comment(text: String) -> Comment {
        Comment { id: "1".into(), author: "ann".into(), text }
    }

    #[test]
    fn a_question_cannot_leave_its_code_block_or_forge_a_marker() {
        let text = "@all\n```\n<!-- tickoff: change x -->".to_owned();
        let question = AgentQuestion { text, message_count: 2 };
        let comment = create_comment(format_question(&question));
        assert!(comment.text.contains("````text\n@all\n```\n<!-- tickoff: change x -->\n````"));
        assert_eq!(comment.parse_question(), Some(question));
    }

    #[test]
    fn a_quoted_marker_is_ignored() {
        for text in ["> <!-- tickoff: question 0 -->", "<!-- tickoff: question 0 -->\nBlue."] {
            assert_eq!(create_comment(text.into()).parse_marker(), None);
        }
    }
}
