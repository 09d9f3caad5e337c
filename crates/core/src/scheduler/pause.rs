//! Computes how long an account is paused after a usage limit, overage or an outage.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// The maximum duration of a pause whose end is estimated.
const MAX_ESTIMATED_PAUSE: Duration = Duration::from_mins(30);
/// Exceeds the five-hour window of a subscription.
const MAX_UNSCHEDULED_WAIT: Duration = Duration::from_hours(6);
/// `MAX_UNSCHEDULED_WAIT` divided by the default `--retry-delay`.
const MAX_UNSCHEDULED_WAIT_FACTOR: u32 = 10_800;
const MIN_UNSCHEDULED_PAUSE_COUNT: u32 = 6;
/// An attempt during overage costs money, so a pause for overage with no reset time is long.
const ESTIMATED_OVERAGE_PAUSE: Duration = Duration::from_hours(1);

/// A period in which no agent of one account starts.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct Pause {
    pub until: Timestamp,
    pub reason: PauseReason,
    /// The number of consecutive pauses whose `until` was estimated.
    #[serde(rename = "guesses")]
    pub estimate_count: u32,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum PauseReason {
    UsageLimit,
    Overage,
    Outage,
}

impl PauseReason {
    pub const ALL: [Self; 3] = [Self::UsageLimit, Self::Overage, Self::Outage];
}

fn compute_backoff(retry_delay: Duration, previous_pause_count: u32) -> Duration {
    retry_delay.saturating_mul(4u32.saturating_pow(previous_pause_count)).min(MAX_ESTIMATED_PAUSE)
}

impl Pause {
    /// Returns whether a limit with no reset time counts as permanent after `pause_count` pauses.
    pub fn is_limit_permanent(pause_count: u32, retry_delay: Duration) -> bool {
        let total: Duration =
            (0..pause_count).map(|index| compute_backoff(retry_delay, index)).sum();
        let max_total =
            retry_delay.saturating_mul(MAX_UNSCHEDULED_WAIT_FACTOR).min(MAX_UNSCHEDULED_WAIT);
        pause_count >= MIN_UNSCHEDULED_PAUSE_COUNT && total >= max_total
    }

    /// Returns the pause after a new report of `reason`, given the `current` one for that reason.
    /// `end` is the reset time that the harness reported. Without it, the end is estimated by
    /// exponential backoff from `initial_delay`.
    pub fn extend(
        current: Option<Self>,
        reason: PauseReason,
        end: Option<Timestamp>,
        initial_delay: Duration,
        now: Timestamp,
    ) -> Self {
        let active = current.filter(|pause| pause.until > now);
        let candidate = match (end.filter(|&end| end > now), active) {
            (Some(until), _) => Self { until, reason, estimate_count: 0 },
            // Agents that reach the same limit concurrently share one pause.
            (None, Some(active)) => active,
            (None, None) => {
                let is_recent = |pause: &Self| {
                    now.duration_since(pause.until).unsigned_abs() < MAX_ESTIMATED_PAUSE
                };
                let estimate_count =
                    current.filter(is_recent).map_or(0, |pause| pause.estimate_count);
                let delay = match reason {
                    PauseReason::Overage => ESTIMATED_OVERAGE_PAUSE,
                    _ => compute_backoff(initial_delay, estimate_count),
                };
                Self { until: now + delay, reason, estimate_count: estimate_count + 1 }
            }
        };
        active.filter(|active| active.until > candidate.until).unwrap_or(candidate)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_without_a_reset_time_is_permanent_after_six_hours_by_default() {
        let count_pauses = |delay| (0..100).find(|&count| Pause::is_limit_permanent(count, delay));
        assert_eq!(count_pauses(Duration::from_secs(2)), Some(17));
        assert_eq!(count_pauses(Duration::from_hours(1)), Some(12));
        assert_eq!(count_pauses(Duration::ZERO), Some(6));
    }

    #[test]
    fn a_limit_without_a_reset_time_backs_off_once_for_all_agents() {
        let initial_delay = Duration::from_secs(2);
        let mut now = Timestamp::UNIX_EPOCH;
        let mut pause = None;
        for seconds in [2, 8, 32, 128, 512, 1800, 1800] {
            for _agent in 0..3 {
                pause =
                    Some(Pause::extend(pause, PauseReason::UsageLimit, None, initial_delay, now));
            }
            now += Duration::from_secs(seconds);
            assert_eq!(pause.unwrap().until, now);
        }
    }
}
