//! Decides what follows from a review, and records its verdict in the progress.

use tickoff_util::diagnostic::format_with_hint;
use tickoff_util::text::{format_list, truncate_middle};

use super::action::ReviewKind;
use super::event::ReviewResult;
use crate::lifecycle::progress::TaskProgress;
use crate::lifecycle::termination::Termination;
use crate::outcome::{IncompleteReason, Rejection, WorkLoss};
use crate::test_review::TestVerdict;

const MAX_FINDINGS_BYTES: usize = 8_000;

pub(super) enum ReviewDecision {
    Approved,
    Rejected(Rejection),
    /// The review may be repeated on another host.
    HostLost(WorkLoss),
    Stop(Termination),
}

pub(super) fn evaluate_review(
    kind: &ReviewKind,
    result: ReviewResult,
    progress: &mut TaskProgress,
) -> ReviewDecision {
    match (result, kind) {
        (ReviewResult::Approved, ReviewKind::Change) => {
            progress.is_approved = true;
            ReviewDecision::Approved
        }
        (ReviewResult::Approved, ReviewKind::Tests(request)) => {
            progress.test_verdicts.record_verdict(request, TestVerdict::Approved);
            ReviewDecision::Approved
        }
        (ReviewResult::ChangesRequested { findings }, ReviewKind::Change) => {
            progress.review_findings =
                Some(truncate_middle(&findings, MAX_FINDINGS_BYTES).into_owned());
            ReviewDecision::Rejected(Rejection::Review { findings })
        }
        (ReviewResult::ChangesRequested { findings }, ReviewKind::Tests(request)) => {
            let review = truncate_middle(&findings, MAX_FINDINGS_BYTES).into_owned();
            let rejection = Rejection::from_refusal(&request.changes, &review);
            progress.test_verdicts.record_verdict(request, TestVerdict::Refused(review));
            ReviewDecision::Rejected(rejection)
        }
        (ReviewResult::Stopped { termination, is_host_lost: true }, _)
            if termination.cause == IncompleteReason::Failed =>
        {
            ReviewDecision::HostLost(WorkLoss::WorkerLost(termination.reason))
        }
        (ReviewResult::Stopped { termination, .. }, _) => {
            ReviewDecision::Stop(explain_missing_verdict(termination, kind))
        }
    }
}

fn explain_missing_verdict(termination: Termination, kind: &ReviewKind) -> Termination {
    let Termination { cause, reason } = termination;
    let reason = match kind {
        ReviewKind::Change => format!("the review has no verdict: {reason}"),
        ReviewKind::Tests(request) => {
            let changed_tests = format_list(&request.changes.list_changed_tests());
            let message =
                format!("the review of the changes to {changed_tests} has no verdict: {reason}");
            // The user has not asked for this review, and the task's agent may be unable to do it.
            if cause == IncompleteReason::Blocked {
                let hint = "choose another agent with --reviewer, or accept the changes with \
                            the bullet `- tickoff: --no-guard` under the task";
                format_with_hint(message, hint)
            } else {
                message
            }
        }
    };
    Termination::new(cause, reason)
}
