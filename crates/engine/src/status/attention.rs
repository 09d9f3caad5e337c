//! Decides why a task needs the user. Pure.

use tickoff_core::outcome::{AgentQuestion, EvidenceStatus, IncompleteReason};

use super::report::{TaskStatus, TaskView};
use super::task_details::AttentionKind;

/// A reason is compared with this much of a question, because either may be truncated.
const COMPARED_QUESTION_CHARS: usize = 40;

/// `last_question` is the newest that an agent of `task` has asked.
pub(super) fn classify_attention(
    task: &TaskView,
    last_question: Option<&AgentQuestion>,
) -> Option<AttentionKind> {
    let evidence = &task.details.evidence;
    match task.state {
        TaskStatus::NeedsYou if task.is_manual => Some(AttentionKind::Manual),
        TaskStatus::NeedsYou if last_question.is_some_and(|last| is_blocked_on(task, last)) => {
            Some(AttentionKind::Question)
        }
        TaskStatus::NeedsYou => Some(AttentionKind::Failure),
        TaskStatus::Pending => (!task.is_approved()).then_some(AttentionKind::Approval),
        // The user has reviewed this work together with its evidence.
        TaskStatus::Landed if task.details.requires_approval => None,
        TaskStatus::Landed if !evidence.changed_tests.is_empty() => {
            Some(AttentionKind::ChangedTests)
        }
        TaskStatus::Landed => {
            let is_unproved =
                !matches!(evidence.status, EvidenceStatus::Proved | EvidenceStatus::Unknown);
            is_unproved.then_some(AttentionKind::Unproved)
        }
        _ => None,
    }
}

/// A task is also blocked when no repair remains, and `question` is then from an earlier session.
fn is_blocked_on(task: &TaskView, question: &AgentQuestion) -> bool {
    let first_line = question.text.trim().lines().next().unwrap_or_default();
    let start: String = first_line.chars().take(COMPARED_QUESTION_CHARS).collect();
    matches!(task.cause, Some(IncompleteReason::Blocked | IncompleteReason::DeferredBlocked))
        && task.reason.as_ref().is_some_and(|reason| reason.contains(&start))
}
