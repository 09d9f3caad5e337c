//! Parses and validates the values of options. clap prefixes each error with the option and the value.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PathBufValueParser, RangedU64ValueParser, TypedValueParser};
use globset::Glob;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use tickoff_agent::find_next_clock_time;
use tickoff_util::text::parse_duration;

const MAX_NAME_BYTES: usize = 64;
const LEASE_RANGE: RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_mins(30);

pub fn ranged_integer_parser(range: RangeInclusive<u64>) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(range)
}

/// Returns a parser that expands a leading `~`, which no shell does in a settings file.
pub fn path_parser() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().map(|path| match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(suffix), Some(home_directory)) => home_directory.join(suffix),
        _ => path,
    })
}

/// Parses the name of a runner or a login.
pub fn parse_name(text: &str) -> Result<String, &'static str> {
    let is_valid = text.len() <= MAX_NAME_BYTES
        && text.starts_with(char::is_alphanumeric)
        && text.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
    if !is_valid {
        return Err("expected up to 64 letters, digits, dashes and dots, such as proofreader-2");
    }
    Ok(text.to_owned())
}

/// Parses a glob that can match only inside its base directory, and removes its `.` components.
pub fn parse_relative_glob(text: &str) -> Result<String, String> {
    let components: Vec<_> = text.split('/').filter(|name| !matches!(*name, "" | ".")).collect();
    if components.is_empty() || text.starts_with('/') || components.contains(&"..") {
        return Err("expected a relative path without `..`, such as 'reports/*.xml', because each check runs in its own copy of the project".into());
    }
    let pattern = components.join("/");
    Glob::new(&pattern).map_err(|error| error.kind().to_string())?;
    Ok(pattern)
}

pub fn parse_lease(text: &str) -> Result<Duration, &'static str> {
    let duration = parse_duration(text)?;
    if !LEASE_RANGE.contains(&duration) {
        return Err("expected a duration from 1s to 30m");
    }
    Ok(duration)
}

pub fn parse_dollars(text: &str) -> Result<f64, &'static str> {
    match text.trim_start_matches('$').parse::<f64>() {
        Ok(amount) if amount.is_finite() && amount > 0.0 => Ok(amount),
        _ => Err("expected an amount above 0, such as 2.50"),
    }
}

pub fn parse_token_count(text: &str) -> Result<u64, &'static str> {
    let float_literal = text.to_lowercase().replace('k', "e3").replace('m', "e6").replace('_', "");
    match float_literal.parse::<f64>() {
        Ok(token_count) if token_count >= 1.0 => Ok(token_count as u64),
        _ => Err("expected a number such as 150000, 150k or 20M"),
    }
}

/// Parses a time of day, a date and time, or a duration from now. Fails unless it is in the future.
pub fn parse_deadline(text: &str) -> Result<Timestamp, &'static str> {
    let now = Timestamp::now();
    let zone = TimeZone::system();
    let lowercase_text = text.to_lowercase();
    let has_time_of_day =
        text.contains(':') || lowercase_text.ends_with("am") || lowercase_text.ends_with("pm");
    let deadline = if has_time_of_day {
        find_next_clock_time(text, zone.clone(), now).or_else(|| parse_date_time(text, &zone))
    } else {
        parse_duration(text).ok().and_then(|duration| now.checked_add(duration).ok())
    };
    deadline
        .filter(|&deadline| deadline > now)
        .ok_or("expected a future time, such as 7am, 06:30, 2027-03-01T06:30 or 8h")
}

/// Parses an ISO 8601 date and time. `zone` applies if `text` has no offset.
fn parse_date_time(text: &str, zone: &TimeZone) -> Option<Timestamp> {
    text.parse().ok().or_else(|| zone.to_timestamp(text.parse().ok()?).ok())
}
