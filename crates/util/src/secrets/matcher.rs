//! Finds secret values and secret formats in one pass over a text.

use std::borrow::Cow;
use std::collections::HashSet;
use std::mem::discriminant;
use std::ops::Range;

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use data_encoding::BASE64_NOPAD;
use encoding_rs::{Encoding, UTF_8};

use super::formats::{self, PEM_PREFIX, PUBLISHABLE_PREFIX, TOKEN_FORMATS, TokenFormat};
use super::strength::Strength;
use super::values::Secret;

const PLACEHOLDER: &str = "[redacted]";
/// A shorter prefix of a value, left by truncation, reveals little and occurs by chance.
const MIN_TRUNCATED_LENGTH: usize = 8;

#[derive(Clone, Debug, PartialEq)]
pub enum SecretKind {
    /// The value of the variable or file `name`.
    Value {
        name: String,
    },
    /// A word-like value, or an environment variable's line, which may be there by chance.
    Possible,
    /// A line of a dump of the process environment.
    Environment,
    Token,
    /// A kind of token that some projects commit by design.
    PublishableToken,
    PrivateKey,
}

pub struct SecretMatch {
    pub kind: SecretKind,
    /// The text that a commit contains if it already has this secret.
    pub identity: String,
    range: Range<usize>,
}

/// The meaning of one of the automaton's patterns.
enum Pattern {
    Value { secret_index: usize },
    TokenPrefix(&'static TokenFormat),
    PemPrefix,
}

pub struct Matcher {
    automaton: AhoCorasick,
    patterns: Vec<Pattern>,
    secrets: Vec<Secret>,
}

impl Matcher {
    pub fn new(secrets: &[Secret]) -> Self {
        let mut entries = vec![(PEM_PREFIX.to_owned(), Pattern::PemPrefix)];
        entries.extend(
            TOKEN_FORMATS.iter().map(|token_format| {
                (token_format.prefix.into(), Pattern::TokenPrefix(token_format))
            }),
        );
        for (secret_index, secret) in secrets.iter().enumerate() {
            let encodings = list_encodings(&secret.value).into_iter();
            entries.extend(encodings.map(|text| (text, Pattern::Value { secret_index })));
        }
        let (needles, patterns): (Vec<_>, Vec<_>) = entries.into_iter().unzip();
        // The default, a DFA, takes many times longer to build, and each run builds one.
        let automaton = AhoCorasick::builder()
            .kind(Some(AhoCorasickKind::ContiguousNFA))
            .build(needles)
            .expect("the limits on files keep the patterns far below 2^31 states");
        Self { automaton, patterns, secrets: secrets.to_vec() }
    }

    /// Returns all secrets in `text`, including values that were cut off with an ellipsis.
    pub fn find_in_message(&self, text: &str) -> Vec<SecretMatch> {
        let mut matches: Vec<_> = self.find_matches(text.as_bytes()).collect();
        for (end, _) in text.match_indices('…') {
            let before = text[..end].strip_suffix("\n[").unwrap_or(&text[..end]);
            matches.extend(self.secrets.iter().filter_map(|secret| {
                let length = (MIN_TRUNCATED_LENGTH..secret.value.len()).rev().find(|&length| {
                    secret.value.get(..length).is_some_and(|prefix| before.ends_with(prefix))
                })?;
                Some(match_value(secret, before.len() - length..before.len()))
            }));
        }
        matches
    }

    /// Returns the first occurrence of each secret in `content`, with its line number.
    pub fn find_in_file(&self, content: &[u8]) -> Vec<(usize, SecretMatch)> {
        let mut identities = HashSet::new();
        let mut located = Vec::new();
        let decoded = decode_wide_text(content);
        for text in std::iter::once(content).chain(decoded.as_deref()) {
            let mut matches: Vec<_> = self
                .find_matches(text)
                .filter(|secret_match| {
                    identities
                        .insert((secret_match.identity.clone(), discriminant(&secret_match.kind)))
                })
                .collect();
            matches.sort_by_key(|secret_match| secret_match.range.start);
            let mut line = 1;
            let mut offset = 0;
            for secret_match in matches {
                line += text[offset..secret_match.range.start]
                    .iter()
                    .filter(|&&byte| byte == b'\n')
                    .count();
                offset = secret_match.range.start;
                located.push((line, secret_match));
            }
        }
        located
    }

    fn find_matches(&self, text: &[u8]) -> impl Iterator<Item = SecretMatch> {
        self.automaton.find_overlapping_iter(text).filter_map(move |occurrence| {
            match self.patterns[occurrence.pattern().as_usize()] {
                Pattern::Value { secret_index } => {
                    match_occurrence(&self.secrets[secret_index], text, occurrence.range())
                }
                Pattern::TokenPrefix(token_format) => {
                    let range = token_format.match_at(text, occurrence.start())?;
                    let identity = String::from_utf8_lossy(&text[range.clone()]).into_owned();
                    let kind = match token_format.prefix {
                        PUBLISHABLE_PREFIX => SecretKind::PublishableToken,
                        _ => SecretKind::Token,
                    };
                    Some(SecretMatch { kind, identity, range })
                }
                Pattern::PemPrefix => {
                    let formats::PrivateKey { range, identity } =
                        formats::match_private_key(text, occurrence.start())?;
                    Some(SecretMatch { kind: SecretKind::PrivateKey, identity, range })
                }
            }
        })
    }
}

impl SecretMatch {
    /// Returns a match that is only reported, and so needs no range to redact.
    pub(super) fn new(kind: SecretKind, identity: String) -> Self {
        Self { kind, identity, range: 0..0 }
    }

    /// Returns whether the match is a registered value, as opposed to a known format.
    pub fn is_value(&self) -> bool {
        matches!(self.kind, SecretKind::Value { .. } | SecretKind::Possible)
    }
}

/// Classifies an occurrence of `secret` at `range` of `text`. The context decides for a value that
/// can occur by chance.
fn match_occurrence(secret: &Secret, text: &[u8], range: Range<usize>) -> Option<SecretMatch> {
    let (before, after) = (&text[..range.start], &text[range.end..]);
    let is_encoded = &text[range.clone()] != secret.value.as_bytes();
    let secret_match = match_value(secret, range);
    if secret.strength == Strength::Distinctive {
        return Some(secret_match);
    }
    let follows_escape = matches!(before, [.., b'\\', _]);
    let is_inside_word = after.first().is_some_and(u8::is_ascii_alphanumeric)
        || before.last().is_some_and(u8::is_ascii_alphanumeric) && !follows_escape;
    if is_inside_word && !is_encoded {
        return None;
    }
    let is_url_password = before.ends_with(b":") && after.starts_with(b"@");
    if is_url_password || ends_with_assignment(before, &secret.name) && !secret.may_be_identifier()
    {
        return Some(secret_match);
    }
    (secret.strength == Strength::WordLike)
        .then_some(SecretMatch { kind: SecretKind::Possible, ..secret_match })
}

/// Returns whether `text` ends with `name=`, `"name": "` or the like.
fn ends_with_assignment(text: &[u8], name: &str) -> bool {
    let separator = text.iter().rev().take_while(|byte| b" \t=:>\"'`\\".contains(byte));
    text[..text.len() - separator.count()].ends_with(name.as_bytes())
}

fn match_value(secret: &Secret, range: Range<usize>) -> SecretMatch {
    let kind = SecretKind::Value { name: secret.name.clone() };
    SecretMatch { kind, identity: secret.value.clone(), range }
}

/// Returns `value` as it is, in a JSON string, in a URL, and at each alignment in base64 data.
fn list_encodings(value: &str) -> HashSet<String> {
    let json = serde_json::Value::from(value).to_string();
    let escape_byte = |byte: u8| {
        if byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) {
            char::from(byte).to_string()
        } else {
            format!("%{byte:02X}")
        }
    };
    let mut encodings = HashSet::from([
        value.to_owned(),
        json[1..json.len() - 1].to_owned(),
        value.bytes().map(escape_byte).collect(),
    ]);
    // Only complete groups of three bytes have the same encoding in every context.
    let aligned = (0..3).map(|skipped| value.as_bytes()[skipped..].as_chunks::<3>().0);
    let long_enough = aligned.filter(|groups| groups.len() >= 3);
    encodings.extend(long_enough.map(|groups| BASE64_NOPAD.encode(groups.as_flattened())));
    encodings
}

/// Returns the text of UTF-16 `content`. Without a byte order mark, as inside a binary file,
/// dropping the NUL bytes recovers the ASCII characters.
fn decode_wide_text(content: &[u8]) -> Option<Vec<u8>> {
    match Encoding::for_bom(content) {
        Some((encoding, _)) if encoding != UTF_8 => {
            Some(encoding.decode(content).0.into_owned().into_bytes())
        }
        _ if content.contains(&0) => {
            Some(content.iter().copied().filter(|&byte| byte != 0).collect())
        }
        _ => None,
    }
}

/// Returns `text` with one placeholder for each group of overlapping `matches`.
pub fn replace_matches(text: &str, mut matches: Vec<SecretMatch>) -> Cow<'_, str> {
    if matches.is_empty() {
        return Cow::Borrowed(text);
    }
    matches.sort_by_key(|secret_match| secret_match.range.start);
    let mut redacted = String::new();
    let mut offset = 0;
    for SecretMatch { range, .. } in matches {
        if range.start >= offset {
            redacted.push_str(&text[offset..range.start]);
            redacted.push_str(PLACEHOLDER);
        }
        offset = offset.max(range.end);
    }
    Cow::Owned(redacted + &text[offset..])
}

#[cfg(test)]
mod tests {
    use data_encoding::BASE64;
    use proptest::prelude::*;

    use super::*;
    use crate::secrets::values::{Scope, extract_secrets};

    const VALUE: &str = "q7Zp\"2Lx9/Vb4é-Nc8Rt";
    const KEY_LINES: [&str; 2] = [
        "MIIBVQIBADANBgkqhkiG9w0BAQEFAASCAT8wggE7AgEAAkEAq7Zp2Lx9Vb4Nc8Rt",
        "1Ks6q7Zp2Lx9Vb4Nc8Rt1Ks6q7Zp2Lx9Vb4Nc8Rt1Ks6q7Zp2Lx9Vb4Nc8Rt1Ks6",
    ];

    fn build_matcher() -> Matcher {
        let variables =
            [("API_KEY", VALUE), ("DB_PASSWORD", "sunflower"), ("PIN_SECRET", "hunter2")];
        let secrets = variables.map(|(name, value)| extract_secrets(name, value, Scope::Named));
        Matcher::new(&secrets.concat())
    }

    fn redact(text: &str) -> String {
        replace_matches(text, build_matcher().find_in_message(text)).into_owned()
    }

    fn format_key(separator: &str) -> String {
        let [header, footer] = ["BEGIN", "END"].map(|word| format!("-----{word} PRIVATE KEY-----"));
        [&header, KEY_LINES[0], KEY_LINES[1], "AQ==", &footer].join(separator)
    }

    #[test]
    fn a_value_is_redacted_in_each_encoding() {
        assert_eq!(redact(&format!("a {VALUE}, {VALUE}.")), "a [redacted], [redacted].");
        assert_eq!(redact(&serde_json::json!([VALUE]).to_string()), r#"["[redacted]"]"#);
        assert_eq!(redact("?k=q7Zp%222Lx9%2FVb4%C3%A9-Nc8Rt&"), "?k=[redacted]&");
        for prefix in ["", "a", "me:", "user:"] {
            let encoded = BASE64.encode(format!("{prefix}{VALUE}\n").as_bytes());
            assert!(redact(&encoded).contains(PLACEHOLDER), "{prefix}");
        }
    }

    #[test]
    fn a_weak_value_is_matched_by_its_context() {
        assert_eq!(redact("sunflower, sunflowers, hunter2"), "[redacted], sunflowers, hunter2");
        assert_eq!(redact(r#""PIN_SECRET": "hunter2""#), r#""PIN_SECRET": "[redacted]""#);
        let matches = build_matcher().find_in_file(b"a sunflower\nDB_PASSWORD=sunflower");
        let kinds: Vec<_> =
            matches.into_iter().map(|(_, secret_match)| secret_match.kind).collect();
        assert_eq!(kinds, [SecretKind::Possible, SecretKind::Value { name: "DB_PASSWORD".into() }]);
    }

    #[test]
    fn a_truncated_value_is_redacted() {
        assert_eq!(redact(&crate::text::truncate_line(VALUE, 15)), "[redacted]…");
        assert_eq!(redact("q7Z… and more…"), "q7Z… and more…");
    }

    #[test]
    fn tokens_are_redacted_and_samples_are_not() {
        let token = ["ghp", "_a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"].concat();
        assert_eq!(redact(&format!("x={token}; \\n{token}")), "x=[redacted]; \\n[redacted]");
        let padded = format!("ghp_{}", "x".repeat(36));
        for sample in
            [&padded, "AKIAIOSFODNN7EXAMPLE", "npm_config_fetch_retry_maxtimeout_ms_value"]
        {
            assert_eq!(redact(sample), sample);
        }
    }

    #[test]
    fn a_private_key_is_redacted_in_any_layout() {
        for separator in ["\n", "\r\n", "\\n", " ", "\\n\" +\n    \"", "\n| "] {
            assert_eq!(redact(&format!("a {} b", format_key(separator))), "a [redacted] b");
        }
        let key = format_key("\n");
        assert_eq!(redact(key.split_once("\nAQ==").unwrap().0), "[redacted]");
    }

    #[test]
    fn a_pem_header_without_key_material_is_not_a_key() {
        let key = format_key("\n");
        let header = key.lines().next().unwrap();
        for text in [
            format!("if pem.startswith('{header}'):\n    return load(pem)\n"),
            format!("{header}\n...\n"),
            key.replace("PRIVATE", "PUBLIC"),
        ] {
            assert_eq!(redact(&text), text);
        }
    }

    #[test]
    fn a_value_is_found_in_binary_and_utf16_files() {
        let text = format!("\u{feff}first\nkey={VALUE}\n{VALUE}");
        let little_endian: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big_endian: Vec<_> = text.encode_utf16().flat_map(u16::to_be_bytes).collect();
        let binary = [b"\0\xff", text.as_bytes()].concat();
        for content in [little_endian, big_endian, binary] {
            let matches = build_matcher().find_in_file(&content);
            let lines: Vec<_> = matches.iter().map(|(line, _)| *line).collect();
            assert_eq!(lines, [2]);
        }
    }

    proptest! {
        #[test]
        fn no_surrounding_text_hides_a_value(
            before in "(\\PC|…|-----BEGIN PRIVATE KEY-----|\\\\|sk-|\n){0,12}",
            after in "(\\PC|…|-----END PRIVATE KEY-----|\\\\|\n){0,12}",
        ) {
            let redacted = redact(&[&before, VALUE, &after].concat());
            prop_assert!(!redacted.contains(VALUE));
        }
    }
}
