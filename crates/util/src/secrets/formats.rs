//! Recognises access tokens and private keys by their format.

use std::collections::HashSet;
use std::ops::Range;

pub const PEM_PREFIX: &str = "-----BEGIN ";
const MAX_TOKEN_LENGTH: usize = 512;
/// The minimum number of distinct bytes in a token. Samples such as `ghp_xxxx…` have fewer.
const MIN_DISTINCT_BYTES: usize = 12;
/// The maximum length of a private key, which is enough for an armoured PGP key with subkeys.
pub const MAX_KEY_LENGTH: usize = 32 << 10;
const MAX_PEM_LABEL_LENGTH: usize = 40;
const MIN_KEY_LINE_LENGTH: usize = 40;
/// The maximum bytes between two key lines: quotes and indentation, or an encrypted key's headers.
const MAX_KEY_LINE_GAP: usize = 160;

pub struct TokenFormat {
    pub prefix: &'static str,
    min_body_length: usize,
    /// The bytes that the body may contain besides letters and digits.
    punctuation: &'static [u8],
}

const fn define_token(
    prefix: &'static str,
    min_body_length: usize,
    punctuation: &'static [u8],
) -> TokenFormat {
    TokenFormat { prefix, min_body_length, punctuation }
}

/// Web and mobile clients publish Google API keys by design, so those may be committed.
pub const PUBLISHABLE_PREFIX: &str = "AIza";

pub const TOKEN_FORMATS: &[TokenFormat] = &[
    define_token("sk-ant-", 40, b"_-"),
    define_token("sk-proj-", 40, b"_-"),
    define_token("sk-svcacct-", 40, b"_-"),
    define_token("sk-or-v1-", 40, b""),
    define_token("sk-", 48, b""),
    define_token("ghp_", 36, b""),
    define_token("gho_", 36, b""),
    define_token("ghu_", 36, b""),
    define_token("ghs_", 36, b""),
    define_token("ghr_", 36, b""),
    define_token("github_pat_", 60, b"_"),
    define_token("glpat-", 20, b"_-"),
    define_token("AKIA", 16, b""),
    define_token("xoxb-", 30, b"-"),
    define_token("xoxp-", 30, b"-"),
    define_token("hooks.slack.com/services/", 40, b"/"),
    define_token("sk_live_", 24, b""),
    define_token("rk_live_", 24, b""),
    define_token("npm_", 36, b""),
    define_token("pypi-AgE", 50, b"_-"),
    define_token("hf_", 34, b""),
    define_token("AGE-SECRET-KEY-1", 58, b""),
    define_token(PUBLISHABLE_PREFIX, 35, b"_-"),
];

impl TokenFormat {
    /// Returns the range of the token, if the prefix at `start` of `text` begins one.
    pub fn match_at(&self, text: &[u8], start: usize) -> Option<Range<usize>> {
        let is_word_start = match text[..start] {
            [.., b'\\', b'n' | b'r' | b't'] | [] => true,
            [.., previous] => !previous.is_ascii_alphanumeric(),
        };
        if !is_word_start {
            return None;
        }
        let body_start = start + self.prefix.len();
        let is_body = |byte: &&u8| byte.is_ascii_alphanumeric() || self.punctuation.contains(byte);
        let body_length =
            text[body_start..].iter().take(MAX_TOKEN_LENGTH).take_while(is_body).count();
        let range = start..body_start + body_length;
        let token = &text[range.clone()];
        let body = &text[body_start..range.end];
        // These four capitals also occur in base64 data, so an AWS key must have its exact form.
        let is_aws_key =
            || body_length == self.min_body_length && !body.iter().any(u8::is_ascii_lowercase);
        let is_token = body_length >= self.min_body_length
            && (self.prefix != "AKIA" || is_aws_key())
            && HashSet::<&u8>::from_iter(token).len() >= MIN_DISTINCT_BYTES
            && find_bytes(&token.to_ascii_uppercase(), b"EXAMPLE").is_none()
            && find_bytes(&token.to_ascii_uppercase(), b"XXXXXXXX").is_none();
        is_token.then_some(range)
    }
}

pub struct PrivateKey {
    /// The bytes from the header to the footer, or to the last line of a truncated key.
    pub range: Range<usize>,
    /// A line from the middle. The first line is the same in all keys of some formats.
    pub identity: String,
}

/// Returns the private key, if the [`PEM_PREFIX`] at `start` of `text` begins one. A header without
/// key material, as in a parser or a manual, does not match.
pub fn match_private_key(text: &[u8], start: usize) -> Option<PrivateKey> {
    let label_start = start + PEM_PREFIX.len();
    let label_length = find_bytes(slice_at(text, label_start, MAX_PEM_LABEL_LENGTH), b"-----")?;
    let label = &text[label_start..label_start + label_length];
    find_bytes(label, b"PRIVATE KEY")?;
    let body_start = label_start + label_length + "-----".len();
    let footer = [b"-----END ", label, b"-----"].concat();

    let body = slice_at(text, body_start, MAX_KEY_LENGTH);
    let mut lines = Vec::new();
    let mut end = 0;
    let mut offset = 0;
    for run in body.chunk_by(|left, right| is_base64(left) && is_base64(right)) {
        if body[offset..].starts_with(&footer) {
            end = offset + footer.len();
            break;
        }
        if offset - end > MAX_KEY_LINE_GAP {
            break;
        }
        let (before, after) = (&body[..offset], &body[offset + run.len()..]);
        // The `n` of an escaped line feed is a base64 digit too.
        let line = if before.ends_with(b"\\") { &run[1..] } else { run };
        let is_whole_first_line = line.len() > 1
            && before.ends_with(b"\n")
            && before.trim_ascii().is_empty()
            && matches!(after, [] | [b'\r' | b'\n', ..]);
        offset += run.len();
        if is_whole_first_line || is_key_material(line) {
            lines.push(line);
            end = offset;
        }
    }
    let identity = String::from_utf8_lossy(lines.get(lines.len() / 2)?).into_owned();
    Some(PrivateKey { range: start..body_start + end, identity })
}

/// Returns the [`PrivateKey::identity`] of each private key in `text`.
pub fn identify_private_keys(text: &str) -> Vec<String> {
    let keys = text.match_indices(PEM_PREFIX);
    let keys = keys.filter_map(|(start, _)| match_private_key(text.as_bytes(), start));
    keys.map(|key| key.identity).collect()
}

pub fn is_base64(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'=')
}

fn is_key_material(line: &[u8]) -> bool {
    let classes = [u8::is_ascii_uppercase, u8::is_ascii_lowercase, u8::is_ascii_digit];
    line.len() >= MIN_KEY_LINE_LENGTH && classes.iter().all(|class| line.iter().any(class))
}

fn slice_at(text: &[u8], start: usize, max_length: usize) -> &[u8] {
    &text[start..text.len().min(start + max_length)]
}

fn find_bytes(haystack: &[u8], needle: &[u8]) -> Option<usize> {
    haystack.windows(needle.len()).position(|window| window == needle)
}
