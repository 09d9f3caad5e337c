//! Accepts the flags and variables of ClaudeZero, cletus-loop and sagloop that have other names in
//! tickoff. `docs/switching.md` lists all of them.

use std::ffi::OsString;

use anyhow::Result;
use tickoff_util::diagnostic::error_with_hint;
use tickoff_util::text::parse_duration;

/// Pairs of a setting id and the variable that applies if its `TICKOFF_*` variable is not set.
const FALLBACK_VARIABLES: [(&str, &str); 6] = [
    ("harness", "SAGLOOP_HARNESS"),
    ("model", "SAGLOOP_MODEL"),
    ("permissions", "SAGLOOP_PERMISSIONS"),
    ("max_iterations", "CLAUDEZERO_MAX_LOOPS"),
    ("watchdog", "CLAUDEZERO_WATCHDOG"),
    ("link", "CLAUDEZERO_LINK"),
];

pub fn get_fallback_variable(setting_id: &str) -> Option<&'static str> {
    FALLBACK_VARIABLES
        .iter()
        .find(|(id, _)| *id == setting_id)
        .map(|&(_, variable_name)| variable_name)
}

/// Replaces `-t` with `--taskprompt` if its value is a sentence. In sagloop and tickoff `-t` is the
/// timeout, but in ClaudeZero it is the task prompt. Fails if the value is neither.
pub fn disambiguate_t_flag(arguments: &mut [OsString]) -> Result<()> {
    let separator_index =
        arguments.iter().position(|argument| argument == "--").unwrap_or(arguments.len());
    for index in 1..separator_index {
        let value = arguments[index].to_string_lossy().into_owned();
        if arguments[index - 1] != "-t" || parse_duration(&value).is_ok() {
            continue;
        }
        if !is_sentence(&value) {
            return Err(error_with_hint(
                format!("`-t {value}` is neither a duration nor a sentence"),
                "use --timeout with a duration such as 30m, or --taskprompt with your text",
            ));
        }
        arguments[index - 1] = "--taskprompt".into();
    }
    Ok(())
}

/// Returns whether `text` has at least two words, not counting a leading number: "2 dyas" is a mistyped
/// duration. Letters from U+0E01 on are counted instead, because many of those scripts use no spaces.
fn is_sentence(text: &str) -> bool {
    let mut words = text.split_whitespace();
    let starts_with_number = text.trim_start().starts_with(|c: char| c.is_ascii_digit());
    words.nth(if starts_with_number { 2 } else { 1 }).is_some()
        || text.chars().filter(|&c| c > '\u{e00}' && c.is_alphabetic()).count() > 3
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_t_flag_is_disambiguated_by_its_value() {
        let resolve_flag = |value: &str| {
            let mut argv = ["-t", value, "--", "-t", "x"].map(OsString::from);
            disambiguate_t_flag(&mut argv).ok().map(|()| argv[0].to_string_lossy().into_owned())
        };
        for time in ["90", "90s", "1h 30m", "30 minutes"] {
            assert_eq!(resolve_flag(time).unwrap(), "-t");
        }
        for sentence in ["Be brief.", "3 tests for each change", "テストを書く"] {
            assert_eq!(resolve_flag(sentence).unwrap(), "--taskprompt");
        }
        for neither in ["30x", "2 dyas", "refactor", ""] {
            assert_eq!(resolve_flag(neither), None);
        }
    }
}
