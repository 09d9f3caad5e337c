//! Parses the line with which Rust's panic handler starts a message.

use std::sync::LazyLock;

use regex::Regex;

use crate::source_location::SourceLocation;
use tickoff_util::text::compile_regex;

/// Returns the thread's name and the location from a line such as
/// `thread 'adds' (91) panicked at src/lib.rs:18:34:`.
pub fn parse_panic_line(line: &str) -> Option<(&str, SourceLocation)> {
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| {
        compile_regex(r"thread '(.*)'(?: \([0-9]+\))? panicked at (.+):([0-9]+):[0-9]+:$")
    });
    let (_, [thread, path, line_number]) = PATTERN.captures(line)?.extract();
    Some((thread, SourceLocation::parse(path, line_number)?))
}
