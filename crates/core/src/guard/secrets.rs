//! Decides which secrets in a file, and which files of credentials, must not land.

use super::verdict::{Disposition, Violation};
use crate::file_change::FileChange;
use crate::paths::is_fixture;
use tickoff_util::secrets::{SecretKind, Strength, is_dotenv_name, rate_assignment};

/// Returns the violation for a secret of `kind`, or `None` if it is allowed in the file at `path`.
pub fn find_secret_violation(path: &str, line: usize, kind: &SecretKind) -> Option<Violation> {
    let detail = match kind {
        SecretKind::Value { name } => format!("the value of {name}"),
        SecretKind::Possible => return Some(describe_possible_secret(path, line)),
        SecretKind::Environment => "a dump of the environment".into(),
        SecretKind::Token => "an access token".into(),
        SecretKind::PublishableToken => return None,
        // Tests need private keys of their own, but never a service's token or the user's key.
        SecretKind::PrivateKey if is_fixture(path) => return None,
        SecretKind::PrivateKey => "a private key".into(),
    };
    let hint = "replace it with a placeholder or read it from the environment, or delete the file";
    Some(describe_secret(path, line, &detail, hint))
}

/// Returns the violation for a new file whose name indicates that it contains credentials.
pub fn find_credentials_file(change: &FileChange) -> Option<Violation> {
    const NAMES: [&str; 7] =
        [".netrc", ".pypirc", ".pgpass", ".git-credentials", "id_rsa", "id_ecdsa", "id_ed25519"];
    if change.old.is_some() {
        return None;
    }
    let name = change.get_file_name();
    let is_private = name == ".env"
        || is_dotenv_name(name) && name.ends_with(".local")
        || NAMES.contains(&name) && !is_fixture(&change.path)
        || change.path.ends_with(".aws/credentials");
    let hint = "delete the file, or add it to .gitignore";
    let refuse_line = |line| describe_secret(&change.path, line, "a file of credentials", hint);
    if is_private {
        return Some(refuse_line(1));
    }
    if !is_dotenv_name(name) {
        return None;
    }
    // A file such as `.env.test` is commonly committed, so its content decides.
    let mut violation = None;
    for (line, text) in change.iter_added_lines() {
        let strengths = rate_assignment(text);
        if strengths.contains(&Strength::Distinctive) {
            return Some(refuse_line(line));
        }
        if !strengths.is_empty() {
            violation.get_or_insert_with(|| describe_possible_secret(&change.path, line));
        }
    }
    violation
}

fn describe_secret(path: &str, line: usize, detail: &str, hint: &'static str) -> Violation {
    Violation {
        rule: "secret",
        paths: vec![path.to_owned()],
        description: format!("{path}:{line} adds a secret ({detail})"),
        hint,
        disposition: Disposition::Refused,
    }
}

/// Omits the variable name, because in a commit message that would reveal the variable's value.
fn describe_possible_secret(path: &str, line: usize) -> Violation {
    Violation {
        rule: "possible-secret",
        paths: vec![path.to_owned()],
        description: format!("{path}:{line} adds a value that may be private"),
        hint: "if it is a real credential or was copied from the environment, replace it with a \
            placeholder, and otherwise keep it",
        disposition: Disposition::NeedsConfirmation,
    }
}
