//! The usual paths and variable names of credentials. Pure.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use tickoff_util::text::contains_word;

const HOME_CREDENTIAL_PATHS: &str = ".ssh .gnupg .netrc .git-credentials .config/git/credentials .config/gh \
    .config/glab-cli .aws .azure .config/gcloud .boto .s3cfg .oci .config/doctl .config/hcloud \
    .config/rclone .kube .docker .config/containers/auth.json .terraform.d .terraformrc .vault-token \
    .pgpass .npmrc .pypirc .cargo/credentials .cargo/credentials.toml .gem/credentials \
    .password-store .1password .config/op .local/share/keyrings Library/Keychains .config/tickoff";

/// Variables that name one or more credential files, directories or sockets.
const PATH_VARIABLES: &str = "SSH_AUTH_SOCK GNUPGHOME GH_CONFIG_DIR AWS_CONFIG_FILE \
    AWS_SHARED_CREDENTIALS_FILE AWS_WEB_IDENTITY_TOKEN_FILE AZURE_CONFIG_DIR CLOUDSDK_CONFIG \
    GOOGLE_APPLICATION_CREDENTIALS KUBECONFIG DOCKER_CONFIG XAUTHORITY";

const VARIABLE_PATTERNS: [&str; 8] =
    ["AWS_*", "AZURE_*", "ARM_*", "CLOUDSDK_*", "SSH_*", "VAULT_*", "OP_*", "DBUS_*"];
const SECRET_NAME_PARTS: &str = "KEY APIKEY TOKEN AUTHTOKEN SECRET PASSWORD PGPASSWORD PASSWD PASSPHRASE \
    CREDENTIALS PAT ASKPASS";

/// Returns the paths that may hold credentials, in `home` and wherever the environment relocates them.
pub fn list_credential_paths(
    home: &Path,
    get_variable: impl Fn(&str) -> Option<OsString>,
) -> Vec<PathBuf> {
    let mut paths: Vec<_> =
        HOME_CREDENTIAL_PATHS.split_whitespace().map(|name| home.join(name)).collect();
    if let Some(config) = get_variable("XDG_CONFIG_HOME") {
        let relocated = HOME_CREDENTIAL_PATHS
            .split_whitespace()
            .filter_map(|name| name.strip_prefix(".config/"));
        paths.extend(relocated.map(|name| Path::new(&config).join(name)));
    }
    paths.extend(get_variable("CARGO_HOME").map(|dir| Path::new(&dir).join("credentials.toml")));
    for value in PATH_VARIABLES.split_whitespace().filter_map(&get_variable) {
        paths.extend(std::env::split_paths(&value));
    }
    paths.retain(|path| path.is_absolute());
    paths
}

/// Returns whether the name `variable` suggests that it holds or locates a credential.
pub fn is_secret_variable(variable: &str) -> bool {
    let has_word = variable.split('_').any(|word| contains_word(SECRET_NAME_PARTS, word));
    // git refuses to run if one of its GIT_CONFIG_KEY_<n> is missing.
    has_word && !variable.starts_with("GIT_CONFIG_")
        || contains_word(PATH_VARIABLES, variable)
        || matches_any_pattern(variable, &VARIABLE_PATTERNS)
}

/// Returns whether `variable` matches one of `patterns`, in which `*` matches any text.
pub fn matches_any_pattern(variable: &str, patterns: &[impl AsRef<str>]) -> bool {
    patterns.iter().any(|pattern| match pattern.as_ref().split_once('*') {
        Some((start, end)) => variable.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => variable == pattern.as_ref(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_recognised_by_their_names() {
        let secret =
            "GH_TOKEN AWS_PROFILE KUBECONFIG SSH_AUTH_SOCK STRIPE_SECRET_KEY npm_config__authToken";
        let plain = "PATH HOME KEYMAP TOKENIZERS_PARALLELISM GIT_CONFIG_KEY_0 TICKOFF_MAX_TOKENS";
        assert_eq!(secret.split(' ').find(|name| !is_secret_variable(name)), None);
        assert_eq!(plain.split(' ').find(|name| is_secret_variable(name)), None);
    }

    #[test]
    fn credential_paths_follow_environment_variables() {
        let paths = list_credential_paths(Path::new("/h"), |name| match name {
            "XDG_CONFIG_HOME" => Some("/c".into()),
            "KUBECONFIG" => Some("/a::/b".into()),
            _ => None,
        });
        for path in ["/h/.ssh", "/h/.config/gh", "/c/gh", "/a", "/b"] {
            assert!(paths.contains(&path.into()), "{path}");
        }
        assert!(!paths.contains(&PathBuf::new()));
    }
}
