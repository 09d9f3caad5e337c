//! Detects a project's gates: the lint, format and type commands that it configures.
//!
//! A gate must not rewrite the user's files, watch, download a tool, or repeat what the tests or the
//! commit hook already run. Whether it passes is not decided here: the check loop drops one that fails.

mod changes;
mod commit_hook;
mod gate;
mod package_scripts;
mod pre_commit;
mod shell;
#[cfg(test)]
mod tests;
mod tools;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

pub use self::changes::{find_gate_changes, find_removed_gates};
use self::gate::Gate;
use self::package_scripts::PackageScripts;
use super::directories::wrap_in_directory;
use super::project_commands::find_subprojects;
use super::project_files::ProjectFiles;
use super::test_target::TestTarget;

#[derive(Clone, Copy)]
pub enum GateLocation<'a> {
    /// The user's own files, where nothing is committed.
    InPlace,
    /// A check slot, in which the commit hook of `checkout_root` runs too.
    Slot { checkout_root: &'a Path },
}

/// Returns the gates of the project at `root` and of its subprojects, whose test commands are `checks`.
pub fn detect_project_gates(
    root: &ProjectFiles,
    checks: &[String],
    location: GateLocation<'_>,
) -> Vec<String> {
    // Gates alone would hide that the work is untested.
    if checks.is_empty() {
        return Vec::new();
    }
    let mut paths = vec![PathBuf::new()];
    paths.extend(find_subprojects(root).into_iter().map(|(path, _)| path));
    paths.dedup();
    let candidates: Vec<_> = paths.iter().map(|path| list_candidates(&root.join(path))).collect();
    let uses_pre_commit = root.has_file(pre_commit::CONFIG_FILE_NAME);
    // Finding the commit hook starts a process.
    if !uses_pre_commit && candidates.iter().all(Vec::is_empty) {
        return Vec::new();
    }

    let mut shared_tools = list_check_tools(root, checks);
    if let GateLocation::Slot { checkout_root } = location {
        shared_tools.extend(commit_hook::list_tools(checkout_root, root));
    }
    let mut covered_tools = shared_tools.clone();
    let mut commands = Vec::new();
    for (path, gates) in paths.iter().zip(candidates) {
        let mut tools = shared_tools.clone();
        tools.extend(PackageScripts::read(&root.join(path)).list_tools("npm test"));
        for Gate { command, tools: gate_tools } in gates {
            if gate_tools.iter().all(|tool| tools.contains(tool)) {
                continue;
            }
            tools.extend(gate_tools);
            commands.push(wrap_in_directory(path, &command));
        }
        covered_tools.extend(tools);
    }
    // pre-commit's hooks can rewrite files, which is harmless only in a slot.
    if uses_pre_commit && matches!(location, GateLocation::Slot { .. }) {
        commands.extend(pre_commit::get_command(root, &covered_tools));
    }
    commands
}

fn list_candidates(project: &ProjectFiles) -> Vec<Gate> {
    let mut gates = package_scripts::list_gates(project);
    gates.extend(tools::list_gates(project));
    gates
}

/// Returns the tools that `checks` run, directly or through a `test` target.
fn list_check_tools(root: &ProjectFiles, checks: &[String]) -> HashSet<String> {
    let mut script = checks.join("\n");
    if let Some(target) = TestTarget::detect(root)
        && checks.iter().any(|check| check == target.command)
    {
        script = format!("{script}\n{}", target.list_reachable_lines().join("\n"));
    }
    PackageScripts::read(root).list_tools(&script).into_iter().collect()
}
