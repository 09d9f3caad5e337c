//! The draft pull request on which a task that has no pull request of its own asks for a reply. It has
//! an empty commit and a separate record, so merging it completes no task.

use tickoff_util::text::{compute_digest, format_count};

use super::feedback::{format_feedback, list_unhandled_feedback};
use super::reconciliation::{Reconciliation, is_open};
use super::record::{Message, PullRequestRecord};
use crate::github::Feedback;
use crate::plan::TaskKey;

#[derive(Clone, Debug, PartialEq)]
pub enum QuestionAction {
    /// Stores the record.
    Record(Box<PullRequestRecord>),
    /// Pushes an empty commit, and opens the draft.
    Open,
    SendReply(Message),
    SendComment {
        number: u32,
        comment: Message,
    },
    /// Closes the draft, if it is open, and deletes the record.
    Close {
        number: Option<u32>,
        /// The task's own pull request.
        successor_number: Option<u32>,
    },
}

impl Reconciliation {
    /// Queues `notice` on the draft of the task `key`, and returns the record to store.
    pub fn add_question(&mut self, key: &TaskKey, notice: Message) -> &PullRequestRecord {
        let record = self.questions.entry(key.clone()).or_insert_with(|| PullRequestRecord {
            branch: format!("tickoff/{key}-question-{:.7}", self.target_tip),
            ..PullRequestRecord::default()
        });
        record.add_notice(notice);
        record
    }

    /// Returns the next step for the draft of the task `key`, like [`Self::get_next_action`].
    pub fn get_question_action(&self, key: &TaskKey, is_task_open: bool) -> Option<QuestionAction> {
        let record = self.questions.get(key)?;
        let draft = record.number.and_then(|number| self.pull_requests.get(&number));
        let draft = draft.filter(|draft| is_open(draft));
        let successor_number = self.get_pull_request(key).map(|request| request.number);
        let close =
            QuestionAction::Close { number: draft.map(|draft| draft.number), successor_number };
        if !is_task_open {
            return Some(close);
        }
        if let Some(reply) = &record.unsent_revision {
            return Some(QuestionAction::SendReply(reply.clone()));
        }
        if let Some(draft) = draft {
            if let Some(comment) = record.unsent_comment.clone() {
                return Some(QuestionAction::SendComment { number: draft.number, comment });
            }
            let replies = list_unhandled_feedback(record, draft);
            if replies.iter().any(|reply| !reply.text.trim().is_empty()) {
                let action = QuestionAction::Record(Box::new(queue_replies(record, &replies)));
                return self.accepts_feedback.then_some(action);
            }
        }
        if successor_number.is_some() {
            return Some(close);
        }
        // A draft that a person has closed or merged is replaced only for a new question.
        record.unsent_comment.as_ref()?;
        Some(record.number.map_or(QuestionAction::Open, |number| {
            let branch = format!("tickoff/{key}-question-after-{number}");
            let replacement = PullRequestRecord { branch, number: None, ..record.clone() };
            QuestionAction::Record(Box::new(replacement))
        }))
    }
}

/// Returns `record` with the message for the agent and the comment that reports it.
fn queue_replies(record: &PullRequestRecord, replies: &[Feedback]) -> PullRequestRecord {
    let ids = Vec::from_iter(replies.iter().map(|reply| reply.id.clone()));
    let id = compute_digest(&format!("{} {}", record.branch, ids.join(" ")));
    let text = Vec::from_iter(replies.iter().map(format_feedback)).join("\n\n");
    let comment = format!("tickoff has sent {} to the agent.", format_count(ids.len(), "comment"));
    let mut record = record.clone();
    record.handled_ids.extend(ids);
    record.unsent_revision = Some(Message { id: id.clone(), text });
    record.unsent_comment = Some(Message { id, text: comment });
    record
}
