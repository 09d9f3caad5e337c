//! Detects the commands of a run, which may have been started in a subdirectory of the repository.

use std::path::Path;

use tickoff_util::shell_command::ShellCommand;

use super::gates::{GateLocation, detect_project_gates};
use super::project_commands::{detect_project_checks, detect_project_setup};
use super::project_files::ProjectFiles;

/// Returns the test commands and then the gates that are detected from the tracked files in
/// `root/prefix`, or in `root` if that subdirectory has no test command.
pub fn detect_checks(root: &Path, prefix: &Path) -> Vec<ShellCommand> {
    detect_checks_in_slot(root, prefix, root)
}

/// Like [`detect_checks`], for the slot `root` of the user's `checkout_root`.
pub fn detect_checks_in_slot(
    root: &Path,
    prefix: &Path,
    checkout_root: &Path,
) -> Vec<ShellCommand> {
    detect_commands(prefix, |directory| {
        let files = ProjectFiles::with_tracked_files(&root.join(directory));
        detect_tests_and_gates(&files, directory, GateLocation::Slot { checkout_root })
    })
}

/// Like [`detect_checks`], but includes untracked files, for an in-place run.
pub fn detect_checks_in_place(root: &Path, prefix: &Path) -> Vec<ShellCommand> {
    detect_commands(prefix, |directory| {
        let files = ProjectFiles::with_untracked_files(&root.join(directory));
        detect_tests_and_gates(&files, directory, GateLocation::InPlace)
    })
}

/// Returns the setup detected from the tracked files, with the search order of [`detect_checks`].
pub fn detect_setup(root: &Path, prefix: &Path) -> Option<ShellCommand> {
    let mut commands = detect_commands(prefix, |directory| {
        let setup = detect_project_setup(&ProjectFiles::with_tracked_files(&root.join(directory)));
        Vec::from_iter(setup.map(|command| ShellCommand::new(command, directory)))
    });
    commands.pop()
}

/// `directory` is that of `files`, relative to the project root.
fn detect_tests_and_gates(
    files: &ProjectFiles,
    directory: &Path,
    location: GateLocation<'_>,
) -> Vec<ShellCommand> {
    let tests = detect_project_checks(files);
    let gates = detect_project_gates(files, &tests, location).into_iter();
    let tests = tests.into_iter().map(|command| ShellCommand::new(command, directory));
    let build_gate =
        |command| ShellCommand { is_optional: true, ..ShellCommand::new(command, directory) };
    tests.chain(gates.map(build_gate)).collect()
}

/// Calls `detect` with `prefix`, and then with the empty path if it has found no command.
fn detect_commands(
    prefix: &Path,
    detect: impl Fn(&Path) -> Vec<ShellCommand>,
) -> Vec<ShellCommand> {
    let mut directories = vec![prefix, Path::new("")];
    directories.dedup();
    for directory in directories {
        let commands = detect(directory);
        if !commands.is_empty() {
            tracing::debug!(?directory, ?commands, "detected commands");
            return commands;
        }
    }
    Vec::new()
}
