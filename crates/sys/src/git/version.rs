//! Rejects a git that is missing or too old.

use anyhow::Result;
use tickoff_util::diagnostic::error_with_hint;

/// The first version with `merge-tree --write-tree`.
const MIN_GIT_VERSION: (u32, u32) = (2, 38);

/// Fails unless `version`, the output of `git version`, is at least the minimum. `alternative` is
/// appended to the hint.
pub fn validate_version(version: Result<String>, alternative: Option<&str>) -> Result<()> {
    let (major, minor) = MIN_GIT_VERSION;
    let mut hint = format!("install git {major}.{minor} or newer");
    hint.extend(alternative.map(|text| format!(", {text}")));
    let version = version.map_err(|error| error_with_hint(format!("{error:#}"), &hint))?;
    if is_too_old(&version) {
        return Err(error_with_hint(format!("{version} is too old"), hint));
    }
    tracing::debug!(version, "found git");
    Ok(())
}

fn is_too_old(version: &str) -> bool {
    let mut numbers = version.split([' ', '.']).filter_map(|part| part.parse::<u32>().ok());
    numbers
        .next()
        .zip(numbers.next())
        .is_some_and(|parsed_version| parsed_version < MIN_GIT_VERSION)
}
