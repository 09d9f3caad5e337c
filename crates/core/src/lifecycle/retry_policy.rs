//! Counts the failures of one task, query or loop iteration, and decides which are retried.

use std::time::Duration;

use jiff::Timestamp;
use tickoff_util::diagnostic::format_with_hint;
use tickoff_util::text::{format_count, format_duration};

use super::termination::Termination;
use crate::outcome::{IncompleteReason, Rejection};
use crate::prompt::FollowUp;

const MAX_HANDOFFS: usize = 3;
/// Each conflict with newer work means that other work has landed, but a task must still terminate.
const MAX_CONFLICT_REPAIRS: usize = 10;
/// A lost host is rarely caused by the task, but a task that crashes every host must terminate.
pub const MAX_HOST_CHANGES: usize = 10;
/// This many retries take about an hour with the default `--retry-delay`.
const MAX_OUTAGE_RETRIES: u32 = 12;
/// This many take about a day.
const MAX_EXTENDED_OUTAGE_RETRIES: u32 = 104;
/// Gives the user who closed an interactive session time to stop the run as well.
const CLOSED_SESSION_DELAY: Duration = Duration::from_secs(5);
const MAX_RETRY_DELAY: Duration = Duration::from_mins(15);

#[derive(Clone, Copy, Debug)]
pub struct RetryLimits {
    pub max_repairs: usize,
    pub max_retries: u32,
    /// The timeout of one attempt.
    pub timeout: Duration,
    /// The delay before the first retry. It doubles with each further retry.
    pub retry_delay: Duration,
    /// Whether an outage is retried for a day. A failed task would stall a run with `--wait`.
    pub extends_outage_retries: bool,
}

/// How the work continues with another attempt.
#[derive(Clone, Debug, PartialEq)]
pub enum Continuation {
    /// Sends a follow-up in the same session.
    Ask(FollowUp),
    /// Sends `prompt`, which describes a rejection, in the same session.
    Repair { headline: String, prompt: String },
    /// Gives the work to the agent of `--escalate`, in a new session and with new retry counts.
    Escalate { reason: String },
    /// Starts a new session from the saved work after `delay`.
    Retry { reason: String, delay: Duration, is_outage: bool },
    /// Starts a new session, which is given the last `steps` of the one whose context is full.
    Handoff { steps: Vec<String> },
    /// Starts a new session on another host, from the work that was recovered.
    ChangeHost { reason: String },
    /// Resumes when the usage limit resets. This does not count as a retry.
    WaitForReset { resets_at: Option<Timestamp> },
    /// Resumes with a new share of the run's budget. This does not count as a retry.
    RenewAllowance,
}

#[derive(Clone, Debug, PartialEq)]
pub enum RetryDecision {
    Continue(Continuation),
    Stop(Termination),
}

/// Each kind of failure has its own counter, so that one kind cannot use up another's retries.
pub(super) struct RetryPolicy {
    pub limits: RetryLimits,
    max_outage_retries: u32,
    crash_count: u32,
    outage_count: u32,
    repair_count: usize,
    conflict_count: usize,
    handoff_count: usize,
    host_change_count: usize,
}

impl RetryPolicy {
    /// Outages get extra retries only if `has_api_worked` in this run. Otherwise the error can be
    /// a misconfiguration, which waiting does not fix.
    pub fn new(limits: RetryLimits, has_api_worked: bool) -> Self {
        let min_outage_retries = match (has_api_worked, limits.extends_outage_retries) {
            (false, _) => 0,
            (true, false) => MAX_OUTAGE_RETRIES,
            (true, true) => MAX_EXTENDED_OUTAGE_RETRIES,
        };
        Self {
            limits,
            max_outage_retries: limits.max_retries.max(min_outage_retries),
            crash_count: 0,
            outage_count: 0,
            repair_count: 0,
            conflict_count: 0,
            handoff_count: 0,
            host_change_count: 0,
        }
    }

    pub fn handle_crash(&mut self, reason: &str) -> RetryDecision {
        if self.crash_count >= self.limits.max_retries {
            return self.stop_retrying(reason);
        }
        let delay = self.compute_delay(self.crash_count);
        self.crash_count += 1;
        RetryDecision::Continue(Continuation::Retry {
            reason: reason.into(),
            delay,
            is_outage: false,
        })
    }

    pub fn handle_outage(&mut self, reason: &str) -> RetryDecision {
        if self.outage_count >= self.max_outage_retries {
            return self.stop_retrying(reason);
        }
        let delay = self.compute_delay(self.outage_count);
        self.outage_count += 1;
        RetryDecision::Continue(Continuation::Retry {
            reason: reason.into(),
            delay,
            is_outage: true,
        })
    }

    /// Handles an interactive session that the user closed before a response. It counts as a crash.
    pub fn handle_closed_session(&mut self) -> RetryDecision {
        let mut decision = self.handle_crash("its session was closed");
        if let RetryDecision::Continue(Continuation::Retry { reason, delay, .. }) = &mut decision {
            *reason += "; Ctrl-C stops the run";
            *delay = CLOSED_SESSION_DELAY;
        }
        decision
    }

    /// A timeout is never retried.
    pub fn handle_timeout(&self) -> RetryDecision {
        let timeout = format_duration(self.limits.timeout);
        let reason = format!("timed out after {timeout} (--timeout)");
        RetryDecision::Stop(Termination::new(IncompleteReason::TimedOut, reason))
    }

    pub fn handle_full_context(&mut self, steps: Vec<String>) -> RetryDecision {
        if self.handoff_count >= MAX_HANDOFFS {
            return RetryDecision::Stop(Termination::blocked(format_with_hint(
                format!("the context filled up in {} sessions", MAX_HANDOFFS + 1),
                "split the task, or raise --max-context",
            )));
        }
        self.handoff_count += 1;
        RetryDecision::Continue(Continuation::Handoff { steps })
    }

    pub fn handle_lost_host(&mut self, reason: &str) -> RetryDecision {
        if self.host_change_count >= MAX_HOST_CHANGES {
            let reason = format!("{reason} (reassigned {MAX_HOST_CHANGES} times)");
            return RetryDecision::Stop(Termination::new(IncompleteReason::Failed, reason));
        }
        self.host_change_count += 1;
        RetryDecision::Continue(Continuation::ChangeHost { reason: reason.into() })
    }

    /// Decides whether the agent may repair `rejection`, with `prompt` as its instructions.
    pub fn handle_rejection(&mut self, rejection: &Rejection, prompt: String) -> RetryDecision {
        let mut headline = rejection.format_headline();
        if matches!(rejection, Rejection::Conflict { .. }) {
            return self.handle_conflict(headline, prompt);
        }
        if self.repair_count < self.limits.max_repairs {
            self.repair_count += 1;
            let headline = rejection.add_test_details(&headline);
            return RetryDecision::Continue(Continuation::Repair { headline, prompt });
        }
        if self.repair_count > 0 {
            headline += &format!(", after {}", format_count(self.repair_count, "repair"));
        }
        RetryDecision::Stop(match rejection {
            Rejection::Check { output, .. } | Rejection::Hook { output } => {
                let headline = rejection.add_test_details(&headline);
                Termination::blocked(format!("{headline}\n{}", output.format_tail()))
            }
            Rejection::Guard { .. } => Termination::blocked(format_with_hint(
                headline,
                "if the change is intended, put the bullet `- tickoff: --no-guard` under the task",
            )),
            Rejection::TestChanges { review, .. } => Termination::blocked(format_with_hint(
                Termination::blocked_with_quote(&headline, review).reason,
                "if the change is intended, state that in the task, or put the bullet \
                 `- tickoff: --no-guard` under it",
            )),
            Rejection::Unproved(_) => Termination::blocked(format_with_hint(
                headline,
                "if the change needs no test, run the task without --require-tests",
            )),
            Rejection::Review { findings } => Termination::blocked_with_quote(&headline, findings),
            Rejection::Conflict { .. }
            | Rejection::UnresolvedConflict { .. }
            | Rejection::TaskEdited { .. } => Termination::blocked(headline),
        })
    }

    /// A conflict with newer work is not the agent's fault, so it uses none of `max_repairs`.
    fn handle_conflict(&mut self, headline: String, prompt: String) -> RetryDecision {
        if self.conflict_count >= MAX_CONFLICT_REPAIRS {
            let reason =
                format!("{headline}, after {MAX_CONFLICT_REPAIRS} conflicts with newer work");
            return RetryDecision::Stop(Termination::new(IncompleteReason::MergeConflict, reason));
        }
        self.conflict_count += 1;
        RetryDecision::Continue(Continuation::Repair { headline, prompt })
    }

    fn compute_delay(&self, previous_retry_count: u32) -> Duration {
        let factor = 2u32.saturating_pow(previous_retry_count);
        self.limits.retry_delay.saturating_mul(factor).min(MAX_RETRY_DELAY)
    }

    fn stop_retrying(&self, reason: &str) -> RetryDecision {
        let attempt_count = self.crash_count as usize + self.outage_count as usize + 1;
        let reason = format!("{reason} (tried {})", format_count(attempt_count, "time"));
        RetryDecision::Stop(Termination::new(IncompleteReason::Failed, reason))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lifecycle::test_support::LIMITS;

    /// Calls `fail` until it stops, and returns the delay of each retry in seconds.
    fn collect_delays(mut fail: impl FnMut() -> RetryDecision) -> Vec<u64> {
        let get_next_delay = || match fail() {
            RetryDecision::Continue(Continuation::Retry { delay, .. }) => Some(delay.as_secs()),
            _ => None,
        };
        std::iter::from_fn(get_next_delay).collect()
    }

    #[test]
    fn crashes_are_retried_with_exponential_backoff() {
        let mut policy = RetryPolicy::new(LIMITS, true);
        assert_eq!(collect_delays(|| policy.handle_crash("segfault")), [2, 4, 8]);
        let expected = Termination::new(IncompleteReason::Failed, "segfault (tried 4 times)");
        assert_eq!(policy.handle_crash("segfault"), RetryDecision::Stop(expected));
    }

    #[test]
    fn an_outage_is_retried_for_an_hour_only_if_the_api_has_worked() {
        for (has_api_worked, expected_seconds) in [(true, 3722), (false, 14)] {
            let mut policy = RetryPolicy::new(LIMITS, has_api_worked);
            let delays = collect_delays(|| policy.handle_outage("529"));
            assert_eq!(delays.iter().sum::<u64>(), expected_seconds);
        }
    }

    #[test]
    fn a_waiting_run_retries_an_outage_for_a_day() {
        let limits = RetryLimits { extends_outage_retries: true, ..LIMITS };
        let mut policy = RetryPolicy::new(limits, true);
        let delays = collect_delays(|| policy.handle_outage("529"));
        assert_eq!(delays.iter().sum::<u64>() / 3600, 24);
    }

    #[test]
    fn outages_do_not_use_up_the_retries_for_crashes() {
        let mut policy = RetryPolicy::new(LIMITS, true);
        for _ in 0..3 {
            policy.handle_outage("529");
        }
        assert_eq!(collect_delays(|| policy.handle_crash("segfault")), [2, 4, 8]);
        assert_eq!(collect_delays(|| policy.handle_outage("529")).len(), 9);
    }

    #[test]
    fn a_closed_session_is_retried_after_a_fixed_delay() {
        let mut policy = RetryPolicy::new(LIMITS, true);
        assert_eq!(collect_delays(|| policy.handle_closed_session()), [5, 5, 5]);
    }

    #[test]
    fn handoffs_host_changes_and_repairs_are_bounded() {
        let count_continuations = |fail: fn(&mut RetryPolicy) -> RetryDecision| {
            let mut policy = RetryPolicy::new(LIMITS, true);
            (0..100).take_while(|_| matches!(fail(&mut policy), RetryDecision::Continue(_))).count()
        };
        assert_eq!(count_continuations(|policy| policy.handle_full_context(Vec::new())), 3);
        assert_eq!(count_continuations(|policy| policy.handle_lost_host("offline")), 10);
        let reject = |policy: &mut RetryPolicy| {
            policy.handle_rejection(&Rejection::Guard { findings: Vec::new() }, String::new())
        };
        assert_eq!(count_continuations(reject), 2);
    }

    #[test]
    fn conflicts_with_newer_work_have_their_own_limit() {
        let mut policy = RetryPolicy::new(LIMITS, true);
        let (files, details) = (vec!["a.rs".to_owned()], String::new());
        let conflict = Rejection::Conflict { files: files.clone(), details: details.clone() };
        let unresolved = Rejection::UnresolvedConflict { files, details };
        for (rejection, repair_count, expected_cause) in [
            (conflict, MAX_CONFLICT_REPAIRS, IncompleteReason::MergeConflict),
            (unresolved, LIMITS.max_repairs, IncompleteReason::Blocked),
        ] {
            let mut reject = || policy.handle_rejection(&rejection, String::new());
            assert!((0..repair_count).all(|_| matches!(reject(), RetryDecision::Continue(_))));
            assert!(matches!(reject(), RetryDecision::Stop(stop) if stop.cause == expected_cause));
        }
    }
}
