//! Decides which of a commit's checks still apply to its child, whose files suggest other checks.

use std::path::{Path, PathBuf};

use super::directories::normalize_path;
use super::ecosystems::{ECOSYSTEMS, Ecosystem};
use super::project_files::ProjectFiles;
use super::test_target::TestTarget;
use tickoff_util::shell_command::ShellCommand;
use tickoff_util::text::contains_word;

/// The code that a detected check tests. It identifies the check when its command changes, as it
/// does with a new package manager.
#[derive(PartialEq)]
struct CheckScope {
    /// Relative to the repository root.
    directory: PathBuf,
    /// An index into `ECOSYSTEMS`, or `None` for a `test` target.
    ecosystem_index: Option<usize>,
}

impl CheckScope {
    fn parse(check: &ShellCommand) -> Self {
        let words = shlex::split(&check.command).unwrap_or_default();
        let (subdirectory, argv) = match words.as_slice() {
            [first, subdirectory, argv @ ..] if first == "(cd" => (subdirectory.as_str(), argv),
            argv => ("", argv),
        };
        let find_ecosystem = |word: &String| {
            let program = word.trim_end_matches(')').rsplit('/').next().unwrap_or_default();
            ECOSYSTEMS.iter().position(|ecosystem| contains_word(ecosystem.programs, program))
        };
        Self {
            directory: normalize_path(&check.directory.join(subdirectory)),
            ecosystem_index: argv.iter().find_map(find_ecosystem),
        }
    }

    fn is_below(&self, other: &Self) -> bool {
        self.directory != other.directory && self.directory.starts_with(&other.directory)
    }
}

/// Returns the `detected` checks of the repository `root`, followed by those of the parent commit's
/// `previous` checks that are neither replaced nor obsolete. The detected gates come last, and no
/// other gate is retained.
pub fn update_checks(
    root: &ProjectFiles,
    previous: &[ShellCommand],
    detected: Vec<ShellCommand>,
) -> Vec<ShellCommand> {
    let (gates, mut checks): (Vec<_>, Vec<_>) =
        detected.into_iter().partition(|check| check.is_optional);
    let previous: Vec<_> = previous.iter().filter(|check| !check.is_optional).cloned().collect();
    checks.extend(select_retained_checks(root, &previous, &checks));
    checks.extend(gates);
    checks
}

/// Selects the checks of `previous` that are neither obsolete nor replaced by one of those
/// `detected` in the repository `root`.
pub fn select_retained_checks(
    root: &ProjectFiles,
    previous: &[ShellCommand],
    detected: &[ShellCommand],
) -> Vec<ShellCommand> {
    let mut retained = Vec::new();
    let previous_scopes: Vec<_> = previous.iter().map(CheckScope::parse).collect();
    let scopes: Vec<_> = detected.iter().map(CheckScope::parse).collect();
    let has_new_scope = scopes.iter().any(|scope| !previous_scopes.contains(scope));
    for (check, scope) in previous.iter().zip(&previous_scopes) {
        let is_obsolete = scopes.contains(scope)
            || is_directory_removed(root, scope)
            || is_covered(root, scope, &scopes)
            || has_new_scope && is_code_migrated(root, scope, &scopes);
        if !is_obsolete {
            retained.push(check.clone());
        }
    }
    retained
}

fn is_directory_removed(root: &ProjectFiles, scope: &CheckScope) -> bool {
    !scope.directory.as_os_str().is_empty() && !root.join(&scope.directory).contains_file(|_| true)
}

/// Returns whether a check in `scopes` takes over the tests of `scope`.
fn is_covered(root: &ProjectFiles, scope: &CheckScope, scopes: &[CheckScope]) -> bool {
    let project = root.join(&scope.directory);
    let Some(ecosystem) = get_ecosystem(scope) else {
        return TestTarget::detect(&project).is_none()
            && scopes.iter().any(|other| other.directory == scope.directory);
    };
    let covers_project = |parent: &CheckScope| match parent.ecosystem_index {
        None => TestTarget::detect(&root.join(&parent.directory))
            .is_some_and(|target| target.is_covering(&scope.directory, ecosystem)),
        index => {
            index == scope.ecosystem_index
                && !(ecosystem.is_standalone)(&root.join(&parent.directory), &project)
        }
    };
    (ecosystem.get_check)(&project).is_some()
        && scopes.iter().any(|parent| scope.is_below(parent) && covers_project(parent))
}

/// Returns whether all the code of `scope` was deleted, or is in subprojects that have their own
/// checks.
fn is_code_migrated(root: &ProjectFiles, scope: &CheckScope, scopes: &[CheckScope]) -> bool {
    let Some(ecosystem) = get_ecosystem(scope) else { return false };
    let is_in_subproject = |path: &Path| {
        let path = scope.directory.join(path);
        scopes.iter().any(|other| other.is_below(scope) && path.starts_with(&other.directory))
    };
    !root
        .join(&scope.directory)
        .contains_file(|path| ecosystem.is_source(path) && !is_in_subproject(path))
}

fn get_ecosystem(scope: &CheckScope) -> Option<&'static Ecosystem> {
    scope.ecosystem_index.map(|index| &ECOSYSTEMS[index])
}
