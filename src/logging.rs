//! `TICKOFF_LOG`: prints the `tracing` events of all tickoff crates to standard error.

use std::io::{self, Write};

use anyhow::Result;
use tickoff_util::diagnostic::error_with_hint;
use tickoff_util::secrets;
use tickoff_util::text::{remove_url_credentials, strip_control_characters};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;

const LOG_VARIABLE: &str = "TICKOFF_LOG";
/// The prefix of every tickoff crate's name. Events of dependencies are never enabled, because they
/// can contain credentials.
const TARGET_PREFIX: &str = "tickoff";

/// Installs the subscriber if `TICKOFF_LOG` is set and not empty. Fails if its value is invalid.
///
/// Internal helper processes must not call this: their standard error is an agent's or a check's.
pub fn init_logging() -> Result<()> {
    let Some(value) = std::env::var_os(LOG_VARIABLE).filter(|value| !value.is_empty()) else {
        return Ok(());
    };
    let value = value.to_string_lossy();
    let filter = parse_filter(&value).ok_or_else(|| {
        error_with_hint(
            format!("invalid value `{value}` for {LOG_VARIABLE}"),
            "use off, error, warn, info, debug or trace, or a comma-separated list such as tickoff_engine=debug,tickoff_sys::git=trace",
        )
    })?;
    let formatter = tracing_subscriber::fmt::layer().with_writer(|| RedactingStderr);
    let subscriber = tracing_subscriber::registry().with(filter).with(formatter);
    tracing::subscriber::set_global_default(subscriber)?;

    tracing::debug!(
        version = env!("CARGO_PKG_VERSION"),
        os = std::env::consts::OS,
        os_release = %rustix::system::uname().release().to_string_lossy(),
        architecture = std::env::consts::ARCH,
        pid = std::process::id(),
        "tickoff started"
    );
    Ok(())
}

/// Parses comma-separated `LEVEL` and `MODULE=LEVEL` directives. `Targets::from_str` is not used,
/// because it accepts a misspelled level as a module name.
fn parse_filter(value: &str) -> Option<Targets> {
    let mut filter = Targets::new();
    for directive in value.split(',').map(str::trim) {
        let (target, level) = directive.split_once('=').unwrap_or((TARGET_PREFIX, directive));
        // `LevelFilter` also parses numbers and the empty string.
        if !target.starts_with(TARGET_PREFIX) || !level.starts_with(char::is_alphabetic) {
            return None;
        }
        filter = filter.with_target(target, level.parse::<LevelFilter>().ok()?);
    }
    Some(filter)
}

/// Writes to standard error with secrets redacted. The formatter passes each event in one call to
/// `write`, so no secret is split between calls.
struct RedactingStderr;

impl Write for RedactingStderr {
    fn write(&mut self, buffer: &[u8]) -> io::Result<usize> {
        let event = remove_url_credentials(&String::from_utf8_lossy(buffer));
        let event = strip_control_characters(&secrets::redact(&event));
        // The formatter would report a closed standard error with `eprintln!`, which then panics.
        _ = io::stderr().write_all(event.as_bytes());
        Ok(buffer.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use tracing::Level;

    use super::*;

    #[test]
    fn a_level_applies_to_tickoff_crates_only() {
        let filter = parse_filter("debug").unwrap();
        assert!(filter.would_enable("tickoff::cli", &Level::DEBUG));
        assert!(filter.would_enable("tickoff_engine::landing", &Level::DEBUG));
        assert!(!filter.would_enable("tickoff_engine::landing", &Level::TRACE));
        assert!(!filter.would_enable("async_nats", &Level::ERROR));
    }

    #[test]
    fn a_module_directive_overrides_the_level() {
        let filter = parse_filter("debug, tickoff_sys::git=off").unwrap();
        assert!(filter.would_enable("tickoff_sys::process", &Level::DEBUG));
        assert!(!filter.would_enable("tickoff_sys::git", &Level::DEBUG));
    }

    #[test]
    fn invalid_directives_are_rejected() {
        for value in ["debgu", "1", "debug,", "tickoff", "tickoff=", "async_nats=trace"] {
            assert!(parse_filter(value).is_none(), "{value}");
        }
    }
}
