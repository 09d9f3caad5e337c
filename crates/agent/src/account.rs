//! Computes the id of an account: a harness, a model and a login, which together have one usage limit.
//!
//! The id names pause records on disk, which other runners and other versions of tickoff read. The
//! hashed text, including each built-in harness's label, is therefore a stored format.

use std::ffi::{OsStr, OsString};
use std::fmt::Write;

use tickoff_util::text::compute_digest;

use crate::harness::Harness;

pub fn compute_account_id(label: &str, model: Option<&str>, login: &str) -> String {
    compute_digest(&format!("{label} {} {login}", encode_optional(model)))
}

/// Returns text that differs for each login that the environment can select. It contains the name
/// of the API key's variable, never its value.
pub fn identify_login(
    harness: &dyn Harness,
    get_variable: impl Fn(&str) -> Option<OsString>,
) -> String {
    let api_key_variable = encode_optional(find_api_key_variable(harness, &get_variable));
    match harness.config_directory_variable() {
        Some(name) => format!("{api_key_variable} {}", encode_optional(get_variable(name))),
        None => api_key_variable,
    }
}

/// Returns the first API key variable of `harness` that has a non-empty value.
pub fn find_api_key_variable(
    harness: &dyn Harness,
    get_variable: impl Fn(&str) -> Option<OsString>,
) -> Option<&'static str> {
    let is_set = |name: &&str| get_variable(name).is_some_and(|value| !value.is_empty());
    harness.api_key_variables().iter().copied().find(is_set)
}

/// Returns `None` or `Some("value")`. This reproduces the `Debug` format, which Rust does not keep stable.
fn encode_optional(value: Option<impl AsRef<OsStr>>) -> String {
    let Some(value) = value else {
        return "None".to_owned();
    };
    let mut escaped = String::new();
    for chunk in value.as_ref().as_encoded_bytes().utf8_chunks() {
        for character in chunk.valid().chars() {
            match character {
                '\'' => escaped.push(character),
                _ => escaped.extend(character.escape_debug()),
            }
        }
        for byte in chunk.invalid() {
            _ = write!(escaped, "\\x{byte:02X}");
        }
    }
    format!("Some(\"{escaped}\")")
}

#[cfg(test)]
mod tests {
    use std::os::unix::ffi::OsStrExt;

    use super::*;
    use crate::harnesses::HarnessRegistry;
    use crate::options::AgentOptions;

    fn compute_id(harness_name: &str, model: Option<&str>, environment: &[(&str, &str)]) -> String {
        let registry = HarnessRegistry::default();
        let harness = registry.create_agent(harness_name, AgentOptions::default()).unwrap().harness;
        let get_variable = |name: &str| {
            environment.iter().find(|(key, _)| *key == name).map(|(_, value)| value.into())
        };
        compute_account_id(harness.label(), model, &identify_login(&*harness, get_variable))
    }

    #[test]
    fn account_ids_are_stable() {
        let claude_login = [("ANTHROPIC_AUTH_TOKEN", "key"), ("CLAUDE_CONFIG_DIR", "/home/a/work")];
        let codex_login = [("CODEX_API_KEY", "key"), ("CODEX_HOME", "/codex")];
        let gemini_login = [("GEMINI_API_KEY", ""), ("GOOGLE_API_KEY", "key")];
        assert_eq!(compute_id("claude", None, &[]), "bc1cfb8344");
        assert_eq!(compute_id("claude", Some("opus"), &claude_login), "0bf74b5863");
        assert_eq!(compute_id("codex", None, &codex_login), "4776ac3778");
        assert_eq!(compute_id("gemini", None, &gemini_login), "ec584b5811");
        assert_eq!(compute_id("opencode", Some("ollama/qwen:7b"), &[]), "149e904b2a");
        assert_eq!(compute_account_id("Claude Code", None, "team"), "ebf6d24b15");
    }

    #[test]
    fn special_characters_have_a_stable_encoding() {
        let text = "a'b\"c\\d\n\u{1b}é e\u{301}";
        assert_eq!(encode_optional(Some(text)), r#"Some("a'b\"c\\d\n\u{1b}é e\u{301}")"#);
        assert_eq!(encode_optional(Some(OsStr::from_bytes(b"/a\xff"))), r#"Some("/a\xFF")"#);
    }
}
