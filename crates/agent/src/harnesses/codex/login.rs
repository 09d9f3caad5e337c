//! The probe with which `tickoff doctor` tests the login of Codex.

use std::process::Command;

use tickoff_util::diagnostic::format_with_hint;

use super::{ERROR_CLASSIFIER, read_user_config};
use crate::options::AgentOptions;
use crate::probe::Probe;

/// `codex login status` reports only a stored login, and ignores these variables.
const CREDENTIAL_VARIABLES: [&str; 2] = ["CODEX_API_KEY", "CODEX_ACCESS_TOKEN"];
/// These keys of `config.toml` can select a provider that needs no stored login.
const PROVIDER_KEYS: [&str; 3] = ["model_provider", "openai_base_url", "profile"];

/// Returns `None` if Codex may authenticate without a stored login.
pub fn build_login_probe(options: &AgentOptions) -> Option<Probe> {
    let has_credential = CREDENTIAL_VARIABLES.iter().any(|name| std::env::var_os(name).is_some());
    let has_provider = read_user_config()
        .is_some_and(|config| PROVIDER_KEYS.iter().any(|key| config.contains_key(*key)));
    // An argument such as `--oss` or `-c` can select a provider too.
    if has_credential || has_provider || !options.arguments.is_empty() {
        return None;
    }
    let mut command = Command::new("codex");
    command.args(["login", "status"]);
    // The output is not shown, because it contains a part of an API key.
    let parse_output = |_: &str, has_succeeded: bool| {
        if has_succeeded {
            Ok("logged in; only a request can show that it is still valid".to_owned())
        } else {
            Err(format_with_hint("not logged in", ERROR_CLASSIFIER.login_hint))
        }
    };
    Some(Probe::new("login", command, Box::new(parse_output)))
}
