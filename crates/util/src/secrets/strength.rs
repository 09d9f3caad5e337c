//! Rates how likely an occurrence of a value in other text is to be a copy of that value.

use super::formats;
use crate::text::{contains_word, split_words};

const MIN_VALUE_LENGTH: usize = 4;
/// A shorter value occurs in unrelated text by chance.
const MIN_STANDALONE_LENGTH: usize = 8;
/// A shorter number is assumed to be a port or a limit.
const MIN_NUMBER_LENGTH: usize = 6;
const MIN_DISTINCTIVE_NUMBER_LENGTH: usize = 10;
pub const MIN_RANDOM_LENGTH: usize = 16;
/// A longer sequence of uncommon words is assumed to be a passphrase.
const MAX_IDENTIFIER_LENGTH: usize = 20;
const MAX_CONSONANT_RUN: usize = 5;
const MAX_DIGIT_RUN: usize = 4;
/// Bounds the search for the words in a compound such as `supersecret`.
const MAX_COMPOUND_LENGTH: usize = 32;

const COMMON_WORDS: &str = "a access admin api app auth basic bearer change changeme cookie db \
    default dev development disabled enabled false guest here id it jwt key local localhost me \
    minio mongo my mysql none not null pass password placeholder please postgres production pw \
    rabbitmq redacted redis refresh required root sample secret session set staging super testing \
    this todo token true unset user very";
/// A word-like value with one of these is a placeholder.
const SAMPLE_WORDS: &str = "test example dummy fake changeme changethis";
const PLACEHOLDER_FIRST_WORDS: &str = "your change replace insert";
const PLACEHOLDER_PREFIXES: [&str; 6] = ["<", "${", "$(", "{{", "xxxx", "****"];
const FILE_EXTENSIONS: &str = "pem key crt json p8 p12 pfx jks txt yml yaml toml sock";

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Strength {
    /// The value matches only where it is assigned to its name.
    Short,
    /// The value may also occur as an ordinary word, like `sunflower` or `shop_session`.
    WordLike,
    /// Any occurrence is a copy.
    Distinctive,
}

/// Returns `None` for a common word, an ordinary number, a placeholder or a path.
pub fn rate_value(value: &str) -> Option<Strength> {
    if value.len() < MIN_VALUE_LENGTH
        || is_ordinary_number(value)
        || is_placeholder(value)
        || is_path(value)
    {
        None
    } else if value.len() < MIN_STANDALONE_LENGTH {
        Some(Strength::Short)
    } else if is_word_like(value) {
        Some(Strength::WordLike)
    } else {
        Some(Strength::Distinctive)
    }
}

fn is_ordinary_number(value: &str) -> bool {
    value.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.')
        && (value.len() < MIN_NUMBER_LENGTH
            || value.contains('.')
            || value.len() < MIN_DISTINCTIVE_NUMBER_LENGTH && value.ends_with("00"))
}

fn is_placeholder(value: &str) -> bool {
    let lowercase = value.to_lowercase();
    let mut value_words = split_words(&lowercase).map(strip_counting_suffix);
    let starts_as_placeholder =
        PLACEHOLDER_PREFIXES.iter().any(|prefix| lowercase.starts_with(prefix))
            || split_words(value)
                .next()
                .is_some_and(|word| contains_word(PLACEHOLDER_FIRST_WORDS, word))
                && split_words(value).all(is_plain_word);
    starts_as_placeholder && !is_random(value)
        || is_word_like(value) && split_words(value).any(|word| contains_word(SAMPLE_WORDS, word))
        || value_words.all(|word| word.len() <= MAX_COMPOUND_LENGTH && is_common_compound(word))
}

/// Returns `password` for `password123`.
fn strip_counting_suffix(word: &str) -> &str {
    let stem = word.trim_end_matches(|c: char| c.is_ascii_digit());
    if "1234567890".starts_with(&word[stem.len()..]) { stem } else { word }
}

/// Returns whether the lower-case `word` is a concatenation of common words.
fn is_common_compound(word: &str) -> bool {
    let known_words = COMMON_WORDS.split(' ').chain(SAMPLE_WORDS.split(' ')).chain(["your"]);
    word.is_empty()
        || known_words.filter_map(|known| word.strip_prefix(known)).any(is_common_compound)
}

/// Returns whether `value` could be an identifier, a word or a number in unrelated text.
pub fn is_word_like(value: &str) -> bool {
    if value.bytes().all(|byte| byte.is_ascii_digit()) {
        return value.len() < MIN_DISTINCTIVE_NUMBER_LENGTH;
    }
    let is_common = |word| contains_word(COMMON_WORDS, word) || contains_word(SAMPLE_WORDS, word);
    value.split(['-', '_', '.']).all(is_plain_word)
        && !is_random(value)
        && (value.len() <= MAX_IDENTIFIER_LENGTH || split_words(value).any(is_common))
}

/// Accepts pronounceable letters, also in camel case, followed by a few digits.
fn is_plain_word(word: &str) -> bool {
    let letters = word.trim_end_matches(|c: char| c.is_ascii_digit());
    let mut consonant_runs = letters.split(|c| "aeiouyAEIOUY".contains(c));
    let capital_count = letters.bytes().skip(1).filter(u8::is_ascii_uppercase).count();
    word.len() - letters.len() <= MAX_DIGIT_RUN
        && letters.bytes().all(|byte| byte.is_ascii_alphabetic())
        && (capital_count <= letters.len() / 5 || !letters.contains(char::is_lowercase))
        && consonant_runs.all(|run| run.len() <= MAX_CONSONANT_RUN)
}

fn is_path(value: &str) -> bool {
    // One base64 value in 64 starts with a slash.
    let is_base64 = value.bytes().all(|byte| formats::is_base64(&byte)) && is_random(value);
    value.starts_with('/') && !is_base64
        || ["./", "../", "~/"].iter().any(|prefix| value.starts_with(prefix))
        || value
            .rsplit_once('.')
            .is_some_and(|(_, extension)| contains_word(FILE_EXTENSIONS, extension))
}

/// Returns whether `text` looks generated: it alternates between letters, digits and cases far more
/// often than a name does.
pub fn is_random(text: &str) -> bool {
    let is_transition = |[left, right]: &&[u8; 2]| {
        left.is_ascii_alphabetic() && right.is_ascii_digit()
            || left.is_ascii_digit() && right.is_ascii_alphabetic()
            || left.is_ascii_lowercase() && right.is_ascii_uppercase()
    };
    let transition_count = text.as_bytes().array_windows().filter(is_transition).count();
    text.len() >= MIN_RANDOM_LENGTH
        && !text.contains(char::is_whitespace)
        && transition_count >= (text.len() / 5).max(5)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_rated_by_how_likely_they_are_to_occur_by_chance() {
        for (values, expected) in [
            ("secret password123 supersecret minioadmin access_token session_id 12345678", None),
            ("change-in-production YOUR_STRIPE_KEY yourpassword test-signing-value 3600", None),
            ("hunter2 x9f2k1 482193", Some(Strength::Short)),
            ("sunflower Summer2024 shop_session authState 83920174", Some(Strength::WordLike)),
            (
                "xkqjvmwpzt Changeling#2024x yourself!42 83920174655 f81d4fae7dec Tr0ub4dor-3 \
                 correct-horse-battery-staple",
                Some(Strength::Distinctive),
            ),
        ] {
            for value in values.split(' ') {
                assert_eq!(rate_value(value), expected, "{value}");
            }
        }
    }
}
