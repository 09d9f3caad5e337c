//! One ticket, as its tracker reports it.

use jiff::{SignedDuration, Timestamp};

use super::comment::{Comment, Marker};
use super::history::Change;
use crate::outcome::AgentQuestion;
use crate::plan::TaskKey;
use crate::tracker::TrackerItem;

/// The largest expected difference between the tracker's clock and that of a commit's author.
const MAX_CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(10);

#[derive(Clone, Debug)]
pub struct Ticket {
    pub key: TaskKey,
    /// The ticket without its comments, and with the status that it has while it is open.
    pub item: TrackerItem,
    pub is_closed: bool,
    /// The trusted comments, oldest first. A closed ticket has `None` if they were not read.
    pub comments: Option<Vec<Comment>>,
    /// The last time at which the ticket was reopened, if the tracker reports it.
    pub reopened_at: Option<Timestamp>,
}

impl Ticket {
    /// Creates an open ticket without comments.
    pub fn new(item: TrackerItem) -> Self {
        Self {
            key: TaskKey::from_id(&item.namespace, &item.id, 0),
            item,
            is_closed: false,
            comments: Some(Vec::new()),
            reopened_at: None,
        }
    }

    /// Returns whether the ticket's status is newer than `change`, and therefore overrides it.
    pub(super) fn supersedes(&self, change: &Change) -> bool {
        let Some(comments) = &self.comments else { return true };
        let marker = Some(Marker::Acknowledgement(&change.id));
        // Someone else can close and reopen a ticket before tickoff has seen it closed.
        let was_reopened_later = !change.is_undo
            && self.reopened_at.zip(change.authored_at).is_some_and(
                |(reopened_at, authored_at)| {
                    reopened_at.duration_since(authored_at) > MAX_CLOCK_SKEW
                },
            );
        was_reopened_later || comments.iter().any(|comment| comment.parse_marker() == marker)
    }

    /// Splits the comments before the first question since the last acknowledgement.
    fn split_comments(&self) -> (&[Comment], &[Comment]) {
        let comments = self.comments.as_deref().unwrap_or_default();
        let mut dialogue_start = comments.len();
        for (index, comment) in comments.iter().enumerate().rev() {
            match comment.parse_marker() {
                Some(Marker::Acknowledgement(_)) => break,
                Some(Marker::Question(_)) => dialogue_start = index,
                None => {}
            }
        }
        comments.split_at(dialogue_start)
    }

    /// Returns the comments that reach the agent as messages, because they follow a question. The
    /// first reply to each question is paired with it.
    pub(super) fn iter_replies(&self) -> impl Iterator<Item = (Option<AgentQuestion>, &Comment)> {
        let pairs = self.split_comments().1.windows(2);
        let pairs = pairs.filter(|pair| pair[1].parse_marker().is_none());
        pairs.map(|pair| (pair[0].parse_question(), &pair[1]))
    }

    /// Returns whether a question was posted after `message_count` messages from the user.
    pub(super) fn has_question(&self, message_count: usize) -> bool {
        let marker = Some(Marker::Question(message_count));
        self.split_comments().1.iter().any(|comment| comment.parse_marker() == marker)
    }

    /// Returns the description, followed by the comments that are not replies.
    pub(super) fn format_body(&self) -> String {
        let mut body = self.item.body.clone();
        for comment in self.split_comments().0 {
            if !matches!(comment.parse_marker(), Some(Marker::Acknowledgement(_))) {
                body += &format!("\n\nComment by {}:\n{}", comment.author, comment.text.trim());
            }
        }
        body.trim_start().to_owned()
    }
}
