//! Parses the time at which a usage limit resets from an error message.

use std::sync::LazyLock;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use regex::Regex;

/// The maximum time until a reset, which exceeds a monthly limit. A date that has just passed
/// resolves to the next year, and this bound rejects it.
const MAX_RESET_DELAY: SignedDuration = SignedDuration::from_hours(40 * 24);

/// Parses "retry after 3600s", "resets 2:33am (Europe/Paris)" or "try again at Jan 5th, 2027 3:45 PM".
pub fn parse_reset_time(message: &str, now: Timestamp) -> Option<Timestamp> {
    static RESET_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
        let delay = r"(?:retry after|retry in|reset after|try again in) ((?:[\d.]+(?:ms|[hms]))+)";
        let date = r"(?<month>[a-z]{3}) (?<day>\d\d?)(?:st|nd|rd|th)?,? (?:\d{4},? )?(?:at )?";
        let clock = r"(?<clock>\d[\d:]* ?(?:[ap]m)?)(?: ?\((?<zone>[^)]+)\))?";
        tickoff_util::text::compile_regex(&format!(
            "(?i){delay}|(?:resets?|try again)(?: at| on)? (?:{date})?{clock}"
        ))
    });
    let captures = RESET_PATTERN.captures(message)?;
    if let Some(delay) = captures.get(1) {
        return now.checked_add(delay.as_str().parse::<SignedDuration>().ok()?).ok();
    }
    let zone = match captures.name("zone") {
        Some(zone) => TimeZone::get(zone.as_str()).ok()?,
        None => TimeZone::system(),
    };
    let Some(month) = captures.name("month") else {
        return find_next_clock_time(&captures["clock"], zone, now);
    };
    let time = parse_clock_time(&captures["clock"])?;
    // The year is often omitted, and no limit lasts a year.
    let current_year = now.to_zoned_datetime(zone.clone()).year();
    let resolve_in_year = |year| {
        let date = format!("{year} {} {}", month.as_str(), &captures["day"]);
        let date = jiff::civil::Date::strptime("%Y %b %d", date).ok()?;
        zone.to_timestamp(date.to_datetime(time)).ok()
    };
    let is_upcoming =
        |reset: &Timestamp| *reset > now && reset.duration_since(now) < MAX_RESET_DELAY;
    [current_year, current_year + 1].into_iter().filter_map(resolve_in_year).find(is_upcoming)
}

fn parse_clock_time(clock: &str) -> Option<jiff::civil::Time> {
    let clock = clock.trim().to_lowercase().replace(' ', "");
    let formats = ["%I:%M%p", "%I%p", "%H:%M"];
    formats.into_iter().find_map(|format| jiff::civil::Time::strptime(format, &clock).ok())
}

/// Returns the next occurrence of `clock`, such as "2:30am", in `zone`. Returns `None` if it passed
/// less than five minutes ago: it was then rounded down, and does not mean tomorrow.
pub fn find_next_clock_time(clock: &str, zone: TimeZone, now: Timestamp) -> Option<Timestamp> {
    let time = parse_clock_time(clock)?;
    let today = now.to_zoned_datetime(zone).with().time(time).build().ok()?;
    match now.duration_since(today.timestamp()).as_secs() {
        ..0 => Some(today.timestamp()),
        0..300 => None,
        _ => today.tomorrow().ok().map(|tomorrow| tomorrow.timestamp()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn get_noon() -> Timestamp {
        "2027-01-03T12:00:30Z".parse().unwrap()
    }

    #[test]
    fn a_clock_time_resolves_to_its_next_occurrence_in_its_zone() {
        let resolve = |clock| {
            find_next_clock_time(clock, TimeZone::fixed(jiff::tz::offset(2)), get_noon())
                .map(|time| time.to_string())
        };
        assert_eq!(resolve("3pm").unwrap(), "2027-01-03T13:00:00Z");
        assert_eq!(resolve("07:15").unwrap(), "2027-01-04T05:15:00Z");
        assert_eq!(resolve("2:00pm"), None);
    }

    #[test]
    fn a_reset_is_a_delay_or_a_clock_time() {
        let parse = |message| parse_reset_time(message, get_noon()).map(|time| time.to_string());
        assert_eq!(parse("Suggested retry after 3600s.]").unwrap(), "2027-01-03T13:00:30Z");
        assert_eq!(parse("It will reset after 1h2m3s.").unwrap(), "2027-01-03T13:02:33Z");
        assert_eq!(parse("or try again at 3:45 PM (UTC).").unwrap(), "2027-01-03T15:45:00Z");
        assert_eq!(
            parse("Try again at Jan 5th, 2027 3:45 PM (UTC).").unwrap(),
            "2027-01-05T15:45:00Z"
        );
        assert_eq!(parse("resets Jan 9, 3pm (Asia/Tokyo)").unwrap(), "2027-01-09T06:00:00Z");
        assert_eq!(parse("resets Jan 3 at 12pm (UTC)"), None);
    }
}
