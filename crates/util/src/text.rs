//! Decodes text files, and formats text for console lines, prompts and names.

use std::borrow::Cow;
use std::time::Duration;

use anyhow::Result;
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use sha1::{Digest, Sha1};

use crate::diagnostic::error_with_hint;

/// The decoded text of a file, with the encoding and byte order mark that reproduce its bytes.
#[derive(Clone, Debug)]
pub struct Document {
    pub text: String,
    encoding: &'static Encoding,
    bom: Vec<u8>,
}

impl Document {
    /// Decodes UTF-8, or UTF-16 with a byte order mark. Fails on NUL bytes and invalid sequences.
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let (encoding, bom_length) = Encoding::for_bom(bytes).unwrap_or((UTF_8, 0));
        let (bom, body) = bytes.split_at(bom_length);
        let (text, is_malformed) = encoding.decode_without_bom_handling(body);
        if text.contains('\0') {
            return Err(error_with_hint(
                "the file contains NUL bytes, so it is binary, or UTF-16 without a byte order mark",
                "specify a text file with the UTF-8 encoding",
            ));
        }
        if is_malformed {
            let line = text.split('\u{fffd}').next().unwrap_or_default().matches('\n').count() + 1;
            let message = format!("line {line} is not valid {}", encoding.name());
            return Err(error_with_hint(message, "save the file with the UTF-8 encoding"));
        }
        Ok(Self { text: text.into_owned(), encoding, bom: bom.to_vec() })
    }

    /// Encodes `text` with this document's encoding and byte order mark.
    pub fn encode(&self, text: &str) -> Vec<u8> {
        let mut bytes = self.bom.clone();
        if self.encoding == UTF_16LE {
            bytes.extend(text.encode_utf16().flat_map(u16::to_le_bytes));
        } else if self.encoding == UTF_16BE {
            bytes.extend(text.encode_utf16().flat_map(u16::to_be_bytes));
        } else {
            bytes.extend(text.as_bytes());
        }
        bytes
    }
}

/// Compiles a regular expression. Panics if `source` is invalid, so it must be a constant.
pub fn compile_regex(source: &str) -> regex::Regex {
    regex::Regex::new(source).expect("the pattern is a constant")
}

/// Returns the runs of letters and digits in `text`.
pub fn split_words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty())
}

/// Returns `text` as a Markdown code block, whose fence is longer than any run of backticks in it.
pub fn enclose_in_fence(text: &str) -> String {
    let longest_run = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!("{fence}text\n{text}\n{fence}")
}

/// Returns whether the space-separated `list` contains `word`, ignoring ASCII case.
pub fn contains_word(list: &str, word: &str) -> bool {
    list.split(' ').any(|entry| entry.eq_ignore_ascii_case(word))
}

/// Returns the first ten hex digits of the SHA-1 of `text`. Refs and trailers store the result,
/// so the algorithm must not change.
pub fn compute_digest(text: &str) -> String {
    data_encoding::HEXLOWER.encode(&Sha1::digest(text)[..5])
}

/// Removes escape sequences and control characters from `text`, except line feeds and tabs.
pub fn strip_control_characters(text: &str) -> String {
    anstream::adapter::strip_str(text)
        .flat_map(str::chars)
        .filter(|&c| matches!(c, '\n' | '\t') || !(c.is_control() || is_bidi_control(c)))
        .collect()
}

/// Replaces the characters that [`strip_control_characters`] removes with visible ones, so that a
/// reviewer sees all of `text`. A carriage return becomes `␍`, and an escape `␛`.
pub fn escape_control_characters(text: &str) -> String {
    const FIRST_CONTROL_PICTURE: u32 = 0x2400;
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\n' | '\t' => escaped.push(c),
            ..' ' => escaped.extend(char::from_u32(FIRST_CONTROL_PICTURE + u32::from(c))),
            _ if c.is_control() || is_bidi_control(c) => escaped.extend(c.escape_unicode()),
            _ => escaped.push(c),
        }
    }
    escaped
}

fn is_bidi_control(c: char) -> bool {
    matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Returns the number of spaces and tabs with which `line` starts.
pub fn measure_indent(line: &str) -> usize {
    line.len() - line.trim_start_matches([' ', '\t']).len()
}

/// Returns `text` as one printable line of at most `max_characters` characters.
pub fn truncate_line(text: &str, max_characters: usize) -> String {
    let line = strip_control_characters(text).split_whitespace().collect::<Vec<_>>().join(" ");
    if line.chars().nth(max_characters).is_none() {
        return line;
    }
    let prefix: String = line.chars().take(max_characters - 1).collect();
    let whole_words =
        prefix.rsplit_once(' ').map(|(head, _)| head).filter(|head| head.len() > prefix.len() / 2);
    format!("{}…", whole_words.unwrap_or(&prefix))
}

/// Shortens `text` to about `max_bytes` by replacing its middle with a marker.
pub fn truncate_middle(text: &str, max_bytes: usize) -> Cow<'_, str> {
    if text.len() <= max_bytes {
        return text.into();
    }
    let head = text.floor_char_boundary(max_bytes / 2);
    let tail = text.ceil_char_boundary(text.len() - max_bytes / 2);
    format!("{}\n[… {} bytes left out …]\n{}", &text[..head], tail - head, &text[tail..]).into()
}

/// Formats `names` as "a, b, c and 4 more".
pub fn format_list<T: AsRef<str>>(names: &[T]) -> String {
    const MAX_LISTED_COUNT: usize = 8;
    let listed: Vec<_> = names.iter().take(MAX_LISTED_COUNT).map(AsRef::as_ref).collect();
    match names.len() - listed.len() {
        0 => listed.join(", "),
        omitted_count => format!("{} and {omitted_count} more", listed.join(", ")),
    }
}

/// Formats `number` and `noun` as "1 task" or "2 tasks".
pub fn format_count(number: usize, noun: &str) -> String {
    let plural_suffix = if noun.ends_with('x') { "es" } else { "s" };
    format!("{number} {noun}{}", if number == 1 { "" } else { plural_suffix })
}

/// Formats `duration` as "0.4s", "12s", "3m 05s" or "2h 10m".
pub fn format_duration(duration: Duration) -> String {
    match duration.as_secs() {
        0..10 => format!("{:.1}s", duration.as_secs_f64()).replace(".0s", "s"),
        seconds @ 10..60 => format!("{seconds}s"),
        seconds @ 60..3600 => format!("{}m {:02}s", seconds / 60, seconds % 60).replace(" 00s", ""),
        seconds => format!("{}h {:02}m", seconds / 3600, seconds / 60 % 60).replace(" 00m", ""),
    }
}

/// Parses a duration such as "90s" or "1h 30m". A number without a unit is in seconds.
pub fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    let with_unit = if text.parse::<f64>().is_ok() { format!("{text}s") } else { text.to_owned() };
    let parsed = with_unit
        .parse::<jiff::SignedDuration>()
        .ok()
        .and_then(|duration| duration.try_into().ok());
    parsed.ok_or("expected a duration such as 90s, 30m or 1h30m")
}

/// Parses a duration like [`parse_duration`], and returns `Duration::MAX` (no timeout) for 0.
pub fn parse_timeout(text: &str) -> Result<Duration, &'static str> {
    parse_duration(text).map(|duration| if duration.is_zero() { Duration::MAX } else { duration })
}

/// Quotes `word` so that a POSIX shell reads it as one argument.
pub fn quote_for_shell(word: &str) -> String {
    shlex::try_quote(&strip_control_characters(word)).map(Cow::into_owned).unwrap_or_default()
}

/// Removes `user:password@` from each URL in `text`.
pub fn remove_url_credentials(text: &str) -> String {
    let mut parts = text.split("://");
    let mut result = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let authority_length = part.find(['/', ' ']).unwrap_or(part.len());
        let host_start = part[..authority_length].rfind('@').map_or(0, |index| index + 1);
        result.push_str("://");
        result.push_str(&part[host_start..]);
    }
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_sequences_are_removed() {
        assert_eq!(truncate_line("a\x1b[2J\x1b]0;title\x07b\r\n\u{9b}c\u{202e}", 80), "ab c");
    }

    #[test]
    fn long_lines_are_truncated_at_a_word_boundary() {
        assert_eq!(truncate_line("alpha beta gamma delta", 18), "alpha beta gamma…");
        assert_eq!(truncate_line("日本語日本語", 4), "日本語…");
    }

    #[test]
    fn truncate_middle_keeps_both_ends() {
        assert_eq!(truncate_middle("éaaaaaaaaé", 6), "éa\n[… 6 bytes left out …]\naé");
    }

    #[test]
    fn invalid_utf8_is_reported_with_its_line() {
        let error = Document::decode(b"one\ncaf\xe9\n").unwrap_err().to_string();
        assert!(error.starts_with("line 2 is not valid UTF-8"), "{error}");
    }

    #[test]
    fn digests_are_stable() {
        assert_eq!(compute_digest("abc"), "a9993e3647");
    }
}
