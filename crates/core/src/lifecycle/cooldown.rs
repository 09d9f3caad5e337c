//! Suspends an optional agent after its failures. The cause may be an outage, and a run can last for days.

use jiff::{SignedDuration, Timestamp};

const MIN_DURATION: SignedDuration = SignedDuration::from_hours(1);
const MAX_DURATION: SignedDuration = SignedDuration::from_hours(24);

/// Each period is twice as long as the last, so that a permanent failure costs few sessions.
#[derive(Default)]
pub struct Cooldown {
    /// The start and the duration of the latest period.
    period: Option<(Timestamp, SignedDuration)>,
}

impl Cooldown {
    pub fn start_period(&mut self, now: Timestamp) {
        let duration = self.period.map_or(MIN_DURATION, |(_, last)| MAX_DURATION.min(last * 2));
        self.period = Some((now, duration));
    }

    pub fn is_active(&self, now: Timestamp) -> bool {
        self.period.is_some_and(|(start, duration)| now.duration_since(start) < duration)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_period_doubles_from_an_hour_to_a_day() {
        let mut cooldown = Cooldown::default();
        let start = Timestamp::UNIX_EPOCH;
        assert!(!cooldown.is_active(start));
        for expected_hours in [1, 2, 4, 8, 16, 24, 24] {
            cooldown.start_period(start);
            let end = start + SignedDuration::from_hours(expected_hours);
            assert!(cooldown.is_active(end - SignedDuration::from_secs(1)));
            assert!(!cooldown.is_active(end));
        }
    }
}
