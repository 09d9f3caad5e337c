//! Divides what is left of `--max-cost` and `--max-tokens` among concurrent attempts. Pure.
//!
//! Spending plus reservations never exceeds a cap when a reservation is granted. An attempt stops
//! at the first reply that exhausts its reservation, so each agent overshoots by at most one reply.

use tickoff_agent::Allowance;
use tickoff_core::outcome::UsageTotals;
use tickoff_core::scheduler::Budget;

use super::runner_record::RunnerRecord;

/// The limits under which an attempt asks for a share of the budget.
pub struct ReservationRequest {
    pub budget: Budget,
    /// The most that the attempt may cost even if no other is running.
    pub max_cost_usd: Option<f64>,
    /// This runner's `--jobs`.
    pub job_count: usize,
    /// Whether to leave shares for jobs that have no task yet, and for a later runner.
    pub includes_idle_jobs: bool,
}

/// Returns the allowance of one more attempt, or `None` if too much of the remaining budget is reserved.
/// `live_records` includes this runner's, and `usage_totals` covers all runners, alive or not.
pub fn compute_allowance(
    request: &ReservationRequest,
    live_records: &[RunnerRecord],
    usage_totals: &UsageTotals,
) -> Option<Allowance> {
    let agent_count = count_agents(live_records, request.includes_idle_jobs);
    let reservations = live_records.iter().flat_map(|record| &record.reservations);
    let reserved = || reservations.clone().map(|reservation| reservation.allowance);
    let mut allowance = Allowance { cost_usd: request.max_cost_usd, tokens: None };
    if let Some(cap) = request.budget.max_cost {
        let balance = Balance {
            cap,
            spent: usage_totals.get_charged_cost(),
            reserved: reserved().filter_map(|allowance| allowance.cost_usd).sum(),
            attempt_count: usage_totals.attempt_count,
        };
        allowance.cost_usd =
            Some(balance.compute_share(agent_count, request.max_cost_usd.unwrap_or(cap))?);
    }
    if let Some(cap) = request.budget.max_tokens {
        let balance = Balance {
            cap: cap as f64,
            spent: usage_totals.usage.count_tokens() as f64,
            reserved: reserved().filter_map(|allowance| Some(allowance.tokens? as f64)).sum(),
            attempt_count: usage_totals.attempt_count,
        };
        allowance.tokens = Some(balance.compute_share(agent_count, cap as f64)?.ceil() as u64);
    }
    Some(allowance)
}

/// Returns the number of agents among which the remaining budget is divided.
fn count_agents(live_records: &[RunnerRecord], includes_idle_jobs: bool) -> usize {
    if !includes_idle_jobs {
        return live_records.iter().map(|record| record.running_tasks.len()).sum();
    }
    let job_count: usize =
        live_records.iter().map(|record| record.running_tasks.len().max(record.job_count)).sum();
    // The extra share lets a runner that starts later begin without waiting.
    job_count + 1
}

/// The state of one cap, in dollars or in tokens.
#[derive(Clone, Copy, Debug)]
struct Balance {
    cap: f64,
    spent: f64,
    reserved: f64,
    /// The number of attempts that `spent` covers.
    attempt_count: usize,
}

impl Balance {
    /// Returns one attempt's share of the remainder, at most `limit`, or `None` if it must wait.
    ///
    /// A share is at least the mean of earlier attempts, so that near the cap a few agents finish
    /// instead of all being interrupted.
    fn compute_share(self, agent_count: usize, limit: f64) -> Option<f64> {
        let remainder = self.cap - self.spent;
        let mean = self.spent / self.attempt_count.max(1) as f64;
        let target = (remainder / agent_count.max(1) as f64).max(mean).min(remainder).min(limit);
        let share = target.min(remainder - self.reserved);
        let minimum = (target / 2.0).max(mean.min(target));
        (share > 0.0 && share >= minimum).then_some(share)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_remainder_is_divided_equally_until_a_share_is_below_the_mean_attempt() {
        let compute_share = |spent, reserved, attempt_count| {
            Balance { cap: 100.0, spent, reserved, attempt_count }.compute_share(4, 100.0)
        };
        assert_eq!(compute_share(0.0, 0.0, 0), Some(25.0));
        assert_eq!(compute_share(0.0, 75.0, 0), Some(25.0));
        assert_eq!(compute_share(0.0, 95.0, 0), None);
        assert_eq!(compute_share(80.0, 0.0, 5), Some(16.0));
        assert_eq!(compute_share(80.0, 16.0, 5), None);
        assert_eq!(compute_share(100.0, 0.0, 5), None);
    }

    proptest! {
        #[test]
        fn a_share_fits_the_cap_and_is_granted_if_nothing_is_reserved(
            spent in 0.0..99.9,
            reserved in prop_oneof![Just(0.0), 0.0..100.0],
            attempt_count in 0..50_usize,
            agent_count in 0..50_usize,
            limit in 0.01..200.0,
        ) {
            let balance = Balance { cap: 100.0, spent, reserved, attempt_count };
            match balance.compute_share(agent_count, limit) {
                Some(share) => prop_assert!(share <= limit && spent + reserved + share <= 100.0 + 1e-9),
                None => prop_assert!(reserved > 0.0),
            }
        }
    }
}
