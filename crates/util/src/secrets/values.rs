//! Decides which parts of a `name=value` pair are secret.

use super::formats;
use super::strength::{MIN_RANDOM_LENGTH, Strength, is_random, is_word_like, rate_value};
use crate::text::{contains_word, split_words};

/// These words also count at the end of a word, as in `PGPASSWORD`.
const SECRET_SUFFIXES: [&str; 8] =
    ["password", "passwd", "passphrase", "secret", "token", "apikey", "secretkey", "accesskey"];
const SECRET_WORDS: &str = "key keys secrets pass pwd pw pat auth authorization credential \
    credentials salt cookie";
/// These words may follow the secret word, as in `DB_PASSWORD_PROD`.
const VARIANT_WORDS: &str = "base value prod production live staging dev test old new b64 base64";
const PUBLIC_WORDS: &str = "public publishable pub";
/// These words before `key` indicate a lookup key.
const KEY_QUALIFIERS: &str = "sort cache primary foreign partition storage routing config";
/// A name that ends with one of these describes a secret and is not one, like `TOKEN_FILE`.
const DESCRIPTORS: &str = "file path dir directory name id type header prefix algorithm ttl \
    expiry length sock command cmd helper provider method mode scope scopes user username email \
    host domain issuer audience region sha commit version url uri endpoint store backend";
/// The value of a name that ends with one of these is often an identifier, such as a cookie's name.
const IDENTIFIER_WORDS: &str = "key keys auth authorization cookie salt";

#[derive(Clone, Eq, Hash, PartialEq)]
pub struct Secret {
    /// The variable or file that holds `value`.
    pub name: String,
    pub value: String,
    pub strength: Strength,
}

impl Secret {
    /// Returns whether the value may be an identifier, like `SESSION_COOKIE=shop_session`.
    pub fn may_be_identifier(&self) -> bool {
        is_word_like(&self.value)
            && split_name(&self.name)
                .last()
                .is_some_and(|word| contains_word(IDENTIFIER_WORDS, word))
    }
}

/// Which values of a source are secret, apart from credentials in URLs and private keys.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    /// Values with a secret name. Other random values include commit hashes and session identifiers.
    Named,
    /// Also values that look random, because the purpose of the source is to store credentials.
    NamedOrRandom,
}

#[derive(PartialEq)]
enum NameClass {
    /// The name ends with a secret word.
    Secret,
    /// The name has a secret word elsewhere, like `API_KEY_MAPS` and `PASSWORD_HASHER`.
    Ambiguous,
    Descriptive,
    Unknown,
}

/// Returns the secrets in the `value` of the variable or setting `name`.
pub fn extract_secrets(name: &str, value: &str, scope: Scope) -> Vec<Secret> {
    let value = value.trim();
    let mut parts = formats::identify_private_keys(value);
    parts.extend(find_embedded_credentials(value));
    let name_class = classify_name(name);
    let accepts_random = name_class == NameClass::Ambiguous
        || scope == Scope::NamedOrRandom && name_class == NameClass::Unknown;
    if let Some((_, address)) = value.split_once("://") {
        let may_be_secret_url =
            accepts_random || name_class == NameClass::Secret || has_word(name, "webhook");
        if may_be_secret_url
            && address.split_once('/').is_some_and(|(_, path)| has_random_part(path))
        {
            parts.push(value.to_owned());
        }
    } else if name_class == NameClass::Secret {
        parts.push(value.to_owned());
        // The credential of a header such as `Bearer TOKEN` also occurs by itself.
        let credential = value.split_once(' ').map(|(_, credential)| credential);
        parts.extend(credential.filter(|text| is_random(text)).map(str::to_owned));
    } else if accepts_random && is_random(value)
        || name_class == NameClass::Ambiguous && is_long_with_digit(value)
    {
        parts.push(value.to_owned());
    }
    let create_secret = |value: String| {
        let secret = Secret { name: name.to_owned(), strength: rate_value(&value)?, value };
        (secret.strength != Strength::Short || !secret.may_be_identifier()).then_some(secret)
    };
    parts.into_iter().filter_map(create_secret).collect()
}

pub fn is_secret_name(name: &str) -> bool {
    matches!(classify_name(name), NameClass::Secret | NameClass::Ambiguous)
}

fn classify_name(name: &str) -> NameClass {
    let name_words = split_name(name);
    let is_secret_word = |word: &String| {
        contains_word(SECRET_WORDS, word)
            || SECRET_SUFFIXES.iter().any(|suffix| word.ends_with(suffix))
    };
    let is_variant = |word: &str| contains_word(VARIANT_WORDS, word) || word.parse::<u32>().is_ok();
    // A bare `key` is half of a key-value pair in data, and a credential as a variable.
    let is_lookup_key = matches!(name, "key" | "Key" | "keys")
        || name_words
            .array_windows()
            .any(|[qualifier, word]| word == "key" && contains_word(KEY_QUALIFIERS, qualifier));
    if is_lookup_key
        || name == "PWD"
        || name_words.iter().any(|word| contains_word(PUBLIC_WORDS, word))
        || name_words.last().is_some_and(|word| contains_word(DESCRIPTORS, word))
    {
        NameClass::Descriptive
    } else if name_words.iter().rfind(|word| !is_variant(word)).is_some_and(is_secret_word) {
        NameClass::Secret
    } else if name_words.iter().any(is_secret_word) {
        NameClass::Ambiguous
    } else {
        NameClass::Unknown
    }
}

/// Splits `API_KEY`, `api-key` and `apiKey` into lower-case words.
fn split_name(name: &str) -> Vec<String> {
    let mut spaced = String::with_capacity(name.len());
    let mut follows_lowercase = false;
    for character in name.chars() {
        if follows_lowercase && character.is_uppercase() {
            spaced.push(' ');
        }
        follows_lowercase = character.is_lowercase();
        spaced.push(character.to_ascii_lowercase());
    }
    split_words(&spaced).map(str::to_owned).collect()
}

fn has_word(name: &str, expected: &str) -> bool {
    split_name(name).iter().any(|word| word == expected)
}

/// Returns the passwords of URLs, and secret parameters of queries and connection strings.
fn find_embedded_credentials(value: &str) -> Vec<String> {
    let mut credentials = Vec::new();
    for address in value.split("://").skip(1) {
        let authority = address.split(['/', ' ']).next().unwrap_or_default();
        let Some((user_info, _)) = authority.rsplit_once('@') else { continue };
        let (user, password) = user_info.split_once(':').unwrap_or((user_info, ""));
        if password != user {
            credentials.extend([password.to_owned(), decode_percent_escapes(password)]);
        }
        credentials.extend(is_random(user).then(|| user.to_owned()));
    }
    let parameters = value.split(['?', '&', ';', ' ', ',']).filter_map(|part| part.split_once('='));
    let secret_parameters = parameters.filter(|(name, _)| is_secret_name(name));
    credentials.extend(secret_parameters.map(|(_, credential)| credential.to_owned()));
    credentials
}

fn decode_percent_escapes(text: &str) -> String {
    let mut parts = text.split('%');
    let mut decoded = Vec::from(parts.next().unwrap_or_default());
    for part in parts {
        match part.get(..2).and_then(|digits| u8::from_str_radix(digits, 16).ok()) {
            Some(byte) => decoded.extend([&[byte], &part.as_bytes()[2..]].concat()),
            None => decoded.extend([b"%", part.as_bytes()].concat()),
        }
    }
    String::from_utf8_lossy(&decoded).into_owned()
}

fn is_long_with_digit(value: &str) -> bool {
    value.len() >= MIN_RANDOM_LENGTH && value.contains(|c: char| c.is_ascii_digit())
}

fn has_random_part(url_path: &str) -> bool {
    url_path.split(['/', '?', '&', '=']).any(is_random)
}

#[cfg(test)]
mod tests {
    use super::*;

    const RANDOM: &str = "q7Zp2Lx9Vb4Nc8Rt1Ks6";

    fn extract_values(name: &str, value: &str, scope: Scope) -> Vec<String> {
        let mut values: Vec<_> =
            extract_secrets(name, value, scope).into_iter().map(|secret| secret.value).collect();
        values.dedup();
        values
    }

    #[test]
    fn a_value_with_a_secret_name_is_secret() {
        for name in "API_KEY PGPASSWORD npm_config__authToken clientSecret DB_PASS_2 KEY".split(' ')
        {
            for value in [RANDOM, "hunter2!", "correct horse battery", "/q7Zp2Lx9Vb4+Nc8Rt1Ks6"] {
                assert_eq!(extract_values(name, value, Scope::Named), [value], "{name}");
            }
        }
    }

    #[test]
    fn short_common_and_placeholder_values_and_paths_are_not_secret() {
        let values = "true 3000 localhost development Postgres 86400000 127.0.0.1 dev-secret \
            your-api-key-here <paste-it> ${OTHER_KEY} /run/secrets/db ./certs/a certs/server.pem";
        for value in values.split(' ') {
            assert_eq!(extract_values("API_KEY", value, Scope::NamedOrRandom), [""; 0], "{value}");
        }
    }

    #[test]
    fn names_that_only_resemble_secret_names_are_not_secret() {
        let names = "KEYMAP TOKENIZERS_MODE SORT_KEY GIT_CONFIG_KEY_0 NEXT_PUBLIC_KEY TOKEN_FILE \
            KEY_ID AUTHOR MAX_TOKENS PWD key GITHUB_SHA";
        for name in names.split(' ') {
            assert_eq!(extract_values(name, RANDOM, Scope::Named), [""; 0], "{name}");
        }
    }

    #[test]
    fn a_secret_word_inside_a_name_needs_a_generated_value() {
        assert_eq!(extract_values("API_KEY_MAPS", RANDOM, Scope::Named), [RANDOM]);
        assert_eq!(extract_values("PASSWORD_HASHER", "argon2id", Scope::Named), [""; 0]);
        assert_eq!(extract_values("AUTH_STRATEGY", "oauth2-proxy", Scope::Named), [""; 0]);
    }

    #[test]
    fn only_the_credential_of_a_url_or_connection_string_is_secret() {
        for (value, expected) in [
            ("postgres://app:p%40ss-w0rd@db.internal/app", &["p%40ss-w0rd", "p@ss-w0rd"][..]),
            (&format!("https://{RANDOM}@sentry.invalid/1"), &[RANDOM]),
            ("https://api.invalid/v1?api_key=k3y-v4lue&page=2", &["k3y-v4lue"]),
            ("Server=db;User Id=app;Password=Tr0ub4dor&;", &["Tr0ub4dor"]),
            ("postgres://shop_app:shop_app@localhost/shop", &[]),
            ("https://registry.invalid/simple", &[]),
        ] {
            assert_eq!(extract_values("SERVICE", value, Scope::Named), expected, "{value}");
        }
        let webhook = format!("https://chat.invalid/hooks/{RANDOM}");
        assert_eq!(extract_values("CHAT_WEBHOOK_URL", &webhook, Scope::Named), [&*webhook]);
    }

    #[test]
    fn a_credentials_file_also_yields_random_values_with_other_names() {
        assert_eq!(extract_values("STRIPE", RANDOM, Scope::NamedOrRandom), [RANDOM]);
        assert_eq!(extract_values("STRIPE", RANDOM, Scope::Named), [""; 0]);
        for value in ["claude-sonnet-4-5-20250929", "myLongDatabaseName", "https://api.invalid/v2"]
        {
            assert_eq!(extract_values("SETTING", value, Scope::NamedOrRandom), [""; 0], "{value}");
        }
    }
}
