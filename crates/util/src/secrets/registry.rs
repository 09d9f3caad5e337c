//! The process-wide set of secret values, and the searches that use it.

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use super::matcher::{self, Matcher, SecretMatch};
use super::values::{self, Scope, Secret};
use super::{environment_dump, files};

/// The registry is process-wide, like the environment, so that every output path can use it.
static REGISTRY: LazyLock<Mutex<Registry>> = LazyLock::new(|| Mutex::new(Registry::from_env()));

type CommitLookup = Box<dyn Fn(&str) -> bool + Send>;

struct Registry {
    secrets: Vec<Secret>,
    /// The whole process environment.
    variables: HashMap<String, String>,
    /// Built on first use, and again after `secrets` has grown.
    matcher: Option<Matcher>,
    is_committed: CommitLookup,
    /// The cached results of `is_committed`.
    committed_values: HashMap<String, bool>,
}

impl Registry {
    fn from_env() -> Self {
        let variables: HashMap<String, String> = std::env::vars_os()
            .map(|(name, value)| (name.to_string_lossy().into(), value.to_string_lossy().into()))
            .collect();
        let secrets = variables
            .iter()
            .flat_map(|(name, value)| values::extract_secrets(name, value, Scope::Named));
        Self {
            secrets: secrets.collect(),
            variables,
            matcher: None,
            is_committed: Box::new(|_| false),
            committed_values: HashMap::new(),
        }
    }

    fn add_secrets(&mut self, secrets: Vec<Secret>) {
        if !secrets.is_empty() {
            self.secrets.extend(secrets);
            self.matcher = None;
        }
    }

    fn get_matcher(&mut self) -> &Matcher {
        self.matcher.get_or_insert_with(|| Matcher::new(&self.secrets))
    }

    /// Returns whether `secret_match` is a value that is already committed to the repository.
    fn is_committed_value(&mut self, secret_match: &SecretMatch) -> bool {
        secret_match.is_value()
            && *self
                .committed_values
                .entry(secret_match.identity.clone())
                .or_insert_with_key(|value| (self.is_committed)(value))
    }
}

fn lock_registry() -> MutexGuard<'static, Registry> {
    REGISTRY.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Registers the secret values in the provisioned files and directories at `paths`.
pub fn register_files(paths: impl IntoIterator<Item = PathBuf>) {
    lock_registry().add_secrets(files::read_provisioned_files(paths));
}

/// Registers the secret values in the `.env*` files and well-known credential files under `root`.
///
/// [`redact`] keeps a value for which `is_committed` returns true. That is called at most once for
/// each value, and only when the value occurs in some text.
pub fn register_checkout(root: &Path, is_committed: impl Fn(&str) -> bool + Send + 'static) {
    let mut registry = lock_registry();
    registry.add_secrets(files::read_checkout_files(root));
    registry.is_committed = Box::new(is_committed);
    registry.committed_values.clear();
}

/// Returns `text` with each secret replaced by a placeholder.
pub fn redact(text: &str) -> Cow<'_, str> {
    let mut registry = lock_registry();
    let mut matches = registry.get_matcher().find_in_message(text);
    matches.retain(|secret_match| !registry.is_committed_value(secret_match));
    matcher::replace_matches(text, matches)
}

/// Returns the first occurrence of each secret in a file's `content`, with its line number.
pub fn find_in_file(content: &[u8]) -> Vec<(usize, SecretMatch)> {
    let mut registry = lock_registry();
    let mut matches = registry.get_matcher().find_in_file(content);
    matches.extend(environment_dump::find_environment_lines(content, &registry.variables));
    matches
}
