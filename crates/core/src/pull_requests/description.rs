//! The titles and bodies of pull requests, and tickoff's notices on them. Text from a plan or an agent
//! is always in a code block, where it cannot mention, link or hide anything.

use tickoff_util::secrets::redact_line;
use tickoff_util::text::{compute_digest, format_count};

use super::proposal::{Base, Proposal};
use super::record::{Message, PullRequestRecord};
use crate::outcome::{IncompleteReason, TaskResult};
use crate::plan::trailers::{CHANGE_TRAILER, TASK_TRAILER, escape_trailers, parse_trailer};
use crate::tickets::format_code_block;

const MAX_TITLE_CHARS: usize = 200;

#[derive(Clone, Debug, PartialEq)]
pub struct Description {
    pub title: String,
    pub body: String,
    /// Applies only when the pull request is opened.
    pub is_draft: bool,
}

impl Description {
    pub fn compute_digest(&self) -> String {
        compute_digest(&format!("{}\n{}", self.title, self.body))
    }
}

pub(super) fn describe_task_request(
    proposal: &Proposal,
    record: &PullRequestRecord,
    base: &Base,
    target_branch: &str,
) -> Description {
    let mut paragraphs = Vec::from_iter(describe_stack(base, target_branch));
    paragraphs.extend(record.replaced_number.map(|number| {
        format!(
            "This continues #{number}, which did not bring all of the work to the target branch."
        )
    }));
    let sections = [
        ("Summary", proposal.summaries.join("\n\n")),
        ("Evidence", proposal.evidence.clone().unwrap_or_default()),
        ("Task", proposal.text.clone()),
    ];
    for (heading, text) in sections.iter().filter(|(_, text)| !text.trim().is_empty()) {
        paragraphs.push(format!(
            "### {heading}\n\n{}",
            escape_trailers(&format_code_block(text.trim_end()))
        ));
    }
    paragraphs.push(
        "Comments and reviews by collaborators go to the agent. tickoff keeps the commits that you push to this branch.".into(),
    );
    // A repository can be configured to use the body as the message of a squashed commit.
    let is_trailer = |line: &&str| {
        [TASK_TRAILER, CHANGE_TRAILER].iter().any(|key| parse_trailer(line, key).is_some())
    };
    paragraphs.push(Vec::from_iter(proposal.message.lines().filter(is_trailer)).join("\n"));

    // The subject follows the repository's conventions, and becomes that of a squashed commit.
    let title = proposal.message.lines().next().unwrap_or(&proposal.id);
    Description {
        title: redact_line(title, MAX_TITLE_CHARS),
        body: paragraphs.join("\n\n"),
        is_draft: false,
    }
}

fn describe_stack(base: &Base, target_branch: &str) -> Option<String> {
    let references: Vec<_> =
        base.parent_numbers.iter().map(|number| format!("#{number}")).collect();
    let (_, other_parents) = references.split_first()?;
    let mut text = format!(
        "**Merge {} first.** tickoff then moves this pull request to `{}`.",
        references.join(" and "),
        target_branch.replace('`', "'")
    );
    if !other_parents.is_empty() {
        text += &format!(" Until then, its diff includes {}.", other_parents.join(" and "));
    }
    Some(text)
}

/// Describes the pull request that ticks the tasks with these `titles`.
pub fn describe_tick_request(titles: &[String]) -> Description {
    Description {
        title: format!("Tick {} in the plan", format_count(titles.len(), "merged task")),
        body: format!(
            "The pull requests of these tasks are merged. They have no ticks, because ticks on adjacent lines conflict. tickoff adds further tasks until you merge this.\n\n{}",
            format_code_block(&titles.join("\n"))
        ),
        is_draft: false,
    }
}

/// Describes the draft on which the task with this `title` and `text` asks for a reply.
pub fn describe_question_request(title: &str, text: &str) -> Description {
    Description {
        title: format!("Needs a reply: {title}"),
        body: format!(
            "This task has stopped before it had checked work. The reason is in the comments, and collaborators' replies go to the agent. The work will get its own pull request, so do not merge this one.\n\n### Task\n\n{}",
            escape_trailers(&format_code_block(text.trim_end()))
        ),
        is_draft: true,
    }
}

/// Returns the last comment on a pull request that tickoff closes.
pub fn format_withdrawal(successor_number: Option<u32>) -> String {
    match successor_number {
        Some(number) => format!("The work of this task is in #{number}."),
        None => "tickoff closes this pull request, because its task is no longer open in the plan."
            .into(),
    }
}

/// Returns the comment for a task that has ended with `result`, unless it needs none.
/// `message_count` is the number of messages that the task has received.
pub fn format_failure_notice(result: &TaskResult, message_count: usize) -> Option<Message> {
    let TaskResult::Open { cause, reason } = result else { return None };
    let needs_user = matches!(
        cause,
        IncompleteReason::Blocked
            | IncompleteReason::MergeConflict
            | IncompleteReason::Failed
            | IncompleteReason::TimedOut
            | IncompleteReason::TaskBudgetExceeded
    );
    needs_user.then(|| Message {
        id: format!("failure-{message_count}"),
        text: format!(
            "The agent has not finished ({}). Reply in a comment to continue its work.\n\n{}",
            cause.get_status_label(),
            format_code_block(reason)
        ),
    })
}
