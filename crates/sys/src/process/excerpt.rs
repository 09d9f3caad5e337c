//! Selects the lines of a log that explain a failure, and redacts them.

use std::sync::LazyLock;

use regex::bytes::Regex;

use tickoff_util::secrets::redact;
use tickoff_util::text::strip_control_characters;

const HEAD_BYTES: usize = 2_000;
const MIDDLE_BYTES: usize = 4_000;
const TAIL_BYTES: usize = 8_000;
const MAX_LINE_BYTES: usize = 1_000;
/// The length of the prefix that is searched for secrets. It contains any secret that starts within
/// [`MAX_LINE_BYTES`].
const REDACTED_LINE_BYTES: usize = 64 << 10;

/// A compiler may put colour codes between `error` and the character after it.
static FAILURE_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"FAIL|ERROR|Error|error(?:\x1b\[[0-9;]*m)*[:\[]|failed|panicked|not ok")
        .expect("the pattern is a constant")
});

/// Returns the start of `log`, its end, and the first failure lines between them.
pub fn build_excerpt(log: &[u8]) -> String {
    // Redaction comes first, because a private key is not recognised once some of its lines are omitted.
    let text = String::from_utf8_lossy(log);
    let text = redact(&text);
    let log = text.as_bytes();
    let mut lines = log.split_inclusive(|&byte| byte == b'\n');
    let (head, head_length) = format_lines(lines.by_ref(), HEAD_BYTES);
    let (tail, tail_length) = format_lines(lines.rev(), TAIL_BYTES);
    let middle = &log[head_length..log.len() - tail_length];
    let (failures, _) = format_lines(find_failure_lines(middle), MIDDLE_BYTES);
    let omitted_count = middle.iter().filter(|&&byte| byte == b'\n').count() - failures.len();
    let marker = (omitted_count > 0).then(|| format!("[… {omitted_count} lines left out …]\n"));
    head.into_iter().chain(failures).chain(marker).chain(tail.into_iter().rev()).collect()
}

/// Returns the lines of `text` that report a failure, with their line feeds.
pub(super) fn find_failure_lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut remaining = text;
    std::iter::from_fn(move || {
        // This avoids compiling `FAILURE_PATTERN` for a short log, whose middle is empty.
        if remaining.is_empty() {
            return None;
        }
        let (before, after) = remaining.split_at(FAILURE_PATTERN.find(remaining)?.start());
        let start = before.iter().rposition(|&byte| byte == b'\n').map_or(0, |index| index + 1);
        let length = after.iter().position(|&byte| byte == b'\n').map_or(after.len(), |n| n + 1);
        let (line, rest) = remaining.split_at(before.len() + length);
        remaining = rest;
        Some(&line[start..])
    })
}

/// Formats `lines` until the result has `limit` bytes. Also returns the input bytes consumed.
fn format_lines<'a>(
    mut lines: impl Iterator<Item = &'a [u8]>,
    limit: usize,
) -> (Vec<String>, usize) {
    let mut formatted = Vec::new();
    let mut formatted_bytes = 0;
    let mut consumed_bytes = 0;
    while formatted_bytes < limit
        && let Some(line) = lines.next()
    {
        let text = format_line(line) + "\n";
        formatted_bytes += text.len();
        consumed_bytes += line.len();
        formatted.push(text);
    }
    (formatted, consumed_bytes)
}

/// Returns `line` as printable text of at most [`MAX_LINE_BYTES`]. It is redacted after colour codes
/// are removed, because they can split a secret, and before it is truncated.
pub fn format_line(line: &[u8]) -> String {
    let line = line[..line.len().min(REDACTED_LINE_BYTES)].trim_ascii_end();
    let line = strip_control_characters(&String::from_utf8_lossy(line));
    let line = redact(&line);
    line[..line.floor_char_boundary(MAX_LINE_BYTES)].to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failures_in_the_middle_of_a_long_log_are_kept() {
        let noise = "test passes\n".repeat(20_000);
        let failures = "FAIL: one Error\n\x1b[31merror\x1b[0m: two\n";
        let text = build_excerpt(format!("first\n{noise}{failures}{noise}last").as_bytes());
        assert!(text.len() < 16_000);
        assert!(text.starts_with("first\n") && text.ends_with("\nlast\n"));
        let omitted_count = 40_004 - (text.lines().count() - 1);
        let middle =
            format!("\nFAIL: one Error\nerror: two\n[… {omitted_count} lines left out …]\n");
        assert!(text.contains(&middle), "{text}");
    }

    #[test]
    fn a_short_log_is_complete_and_only_its_long_lines_are_truncated() {
        assert_eq!(build_excerpt(b""), "");
        let log = format!("a\r\n\n{}\nb", "é".repeat(5_000));
        assert_eq!(build_excerpt(log.as_bytes()), format!("a\n\n{}\nb\n", "é".repeat(500)));
    }
}
