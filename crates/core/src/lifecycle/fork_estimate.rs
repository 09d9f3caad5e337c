//! Estimates how many tasks would fork a session that is primed now.

use jiff::{SignedDuration, Timestamp};

use crate::outcome::UsageTotals;
use crate::scheduler::Budget;

/// The cost of an attempt, until the run has measured one.
const ASSUMED_ATTEMPT_COST_USD: f64 = 1.0;
/// The token count of an attempt, until the run has measured one.
const ASSUMED_ATTEMPT_TOKENS: f64 = 1e6;
const ASSUMED_TASK_DURATION: SignedDuration = SignedDuration::from_mins(3);

pub struct ForkEstimate {
    /// The number of tasks that will start on any host, unless `budget` prevents it.
    pub task_count: usize,
    /// The number of this runner's jobs on this machine. Only these can fork.
    pub local_job_count: usize,
    /// The number of jobs of all runners on all hosts.
    pub total_job_count: usize,
    pub budget: Budget,
    /// The usage of all runners.
    pub run_usage: UsageTotals,
    pub now: Timestamp,
}

impl ForkEstimate {
    pub fn count_forks(&self) -> usize {
        let task_count = self.task_count.min(self.count_affordable_tasks());
        task_count.saturating_mul(self.local_job_count) / self.total_job_count.max(1)
    }

    /// Returns how many tasks `budget` allows after the one that each job is running.
    fn count_affordable_tasks(&self) -> usize {
        let Self { budget, run_usage, .. } = self;
        let count_attempts = |cap: f64, spent: f64, assumed_mean: f64| {
            let mean =
                if spent > 0.0 { spent / run_usage.attempt_count as f64 } else { assumed_mean };
            (cap - spent) / mean
        };
        let (cost, tokens) = (run_usage.get_charged_cost(), run_usage.usage.count_tokens() as f64);
        let limits = [
            budget.max_cost.map(|cap| count_attempts(cap, cost, ASSUMED_ATTEMPT_COST_USD)),
            budget.max_tokens.map(|cap| count_attempts(cap as f64, tokens, ASSUMED_ATTEMPT_TOKENS)),
            budget.until.map(|deadline| {
                let tasks_per_job =
                    deadline.duration_since(self.now).div_duration_f64(ASSUMED_TASK_DURATION);
                tasks_per_job * self.total_job_count as f64
            }),
        ];
        let limit = limits.into_iter().flatten().fold(f64::INFINITY, f64::min);
        (limit as usize).saturating_sub(self.total_job_count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::outcome::Usage;

    fn make_estimate() -> ForkEstimate {
        ForkEstimate {
            task_count: 30,
            local_job_count: 2,
            total_job_count: 2,
            budget: Budget::default(),
            run_usage: UsageTotals::default(),
            now: Timestamp::UNIX_EPOCH,
        }
    }

    #[test]
    fn only_the_share_of_the_local_jobs_counts() {
        for (local_job_count, total_job_count, expected) in [(2, 2, 30), (1, 6, 5), (0, 0, 0)] {
            let estimate = ForkEstimate { local_job_count, total_job_count, ..make_estimate() };
            assert_eq!(estimate.count_forks(), expected, "{local_job_count} local jobs");
        }
    }

    #[test]
    fn each_cap_limits_the_count() {
        let deadline = Timestamp::UNIX_EPOCH + SignedDuration::from_mins(9);
        for (budget, expected) in [
            (Budget { max_cost: Some(10.0), ..Budget::default() }, 8),
            (Budget { max_tokens: Some(1_000_000), ..Budget::default() }, 0),
            (Budget { until: Some(deadline), ..Budget::default() }, 4),
        ] {
            let estimate = ForkEstimate { budget, ..make_estimate() };
            assert_eq!(estimate.count_forks(), expected, "{budget:?}");
        }
    }

    #[test]
    fn the_measured_cost_replaces_the_assumed_one() {
        let budget = Budget { max_cost: Some(4.0), ..Budget::default() };
        for (cost, expected) in [(0.0, 2), (0.25, 13), (5.0, 0)] {
            let usage = Usage { cost_usd: Some(cost), ..Usage::default() };
            let run_usage = UsageTotals::from_attempt(usage, true);
            let estimate = ForkEstimate { budget, run_usage, ..make_estimate() };
            assert_eq!(estimate.count_forks(), expected, "${cost}");
        }
    }
}
