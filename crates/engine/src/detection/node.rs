//! Detects the check and the setup of a Node package. Workspace members use those of their root.

use std::path::{Path, PathBuf};

use ignore::gitignore::GitignoreBuilder;
use serde_json::Value;

use super::directories::wrap_in_directory;
use super::project_files::ProjectFiles;
use tickoff_util::text::quote_for_shell;

const LOCK_FILES: &str =
    "package-lock.json npm-shrinkwrap.json pnpm-lock.yaml yarn.lock bun.lock bun.lockb";

#[derive(Clone, Copy, PartialEq)]
enum PackageManager {
    Npm,
    Pnpm,
    YarnClassic,
    /// Yarn 2 and later.
    Yarn,
    Bun,
}

pub fn get_check(project: &ProjectFiles) -> Option<String> {
    get_workspace_command(project, get_package_check).or_else(|| get_package_check(project))
}

pub fn get_setup(project: &ProjectFiles) -> Option<String> {
    get_workspace_command(project, get_package_setup).or_else(|| get_package_setup(project))
}

pub fn is_standalone(root: &ProjectFiles, subproject: &ProjectFiles) -> bool {
    !list_members(root).iter().any(has_same_directory(subproject))
}

/// Lists the packages of the workspace at `root`.
pub fn list_members(root: &ProjectFiles) -> Vec<ProjectFiles> {
    let workspaces = &root.read_json("package.json")["workspaces"];
    let npm_patterns = workspaces.as_array().or(workspaces["packages"].as_array());
    let pnpm_config = root.read_text("pnpm-workspace.yaml");
    let pnpm_patterns = pnpm_config.lines().filter_map(|line| line.trim().strip_prefix("- "));
    let mut globs = GitignoreBuilder::new(&root.directory);
    for pattern in npm_patterns.into_iter().flatten().filter_map(Value::as_str).chain(pnpm_patterns)
    {
        let pattern = pattern.split(" #").next().unwrap_or_default().trim_matches(['\'', '"', ' ']);
        let (sign, pattern) = pattern.split_at(usize::from(pattern.starts_with('!')));
        // An invalid pattern matches nothing.
        let _ = globs.add_line(None, &format!("{sign}/{}", pattern.trim_start_matches("./")));
    }
    let Some(globs) = globs.build().ok().filter(|globs| !globs.is_empty()) else {
        return Vec::new();
    };
    root.find_files("", 4, |path| path.ends_with("package.json"))
        .iter()
        .filter_map(|manifest| Some(root.join(manifest.parent()?)))
        .filter(|member| {
            member.directory != root.directory && globs.matched(&member.directory, true).is_ignore()
        })
        .collect()
}

fn has_same_directory(project: &ProjectFiles) -> impl Fn(&ProjectFiles) -> bool {
    move |other| other.directory == project.directory
}

/// Returns the command of the workspace that `member` belongs to, to be run from `member`.
fn get_workspace_command(
    member: &ProjectFiles,
    get_command: fn(&ProjectFiles) -> Option<String>,
) -> Option<String> {
    let (root, path_to_root) = find_workspace_root(member)?;
    Some(wrap_in_directory(&path_to_root, &get_command(&root)?))
}

/// Returns the root of the workspace that `member` belongs to, and its path from `member`.
fn find_workspace_root(member: &ProjectFiles) -> Option<(ProjectFiles, PathBuf)> {
    if !member.has_file("package.json") {
        return None;
    }
    // The search ends at the repository root, because a slot has nothing above it.
    let repository_root = member.repository_root.as_ref()?;
    let ancestors =
        member.directory.ancestors().skip(1).take_while(|path| path.starts_with(repository_root));
    let root = ancestors
        .map(|path| member.join(path))
        .find(|root| list_members(root).iter().any(has_same_directory(member)))?;
    let path_to_root: PathBuf =
        member.directory.strip_prefix(&root.directory).ok()?.iter().map(|_| "..").collect();
    Some((root, path_to_root))
}

/// Returns the package whose scripts apply to `project`, and its path from `project`.
pub fn find_script_directory(project: &ProjectFiles) -> (ProjectFiles, PathBuf) {
    find_workspace_root(project).unwrap_or_else(|| (project.clone(), PathBuf::new()))
}

/// Returns the command that runs the script `name` of `package`, which is at the relative `path`.
pub fn format_run_command(package: &ProjectFiles, path: &Path, name: &str) -> Option<String> {
    let command = format!("CI=true {} run {name}", get_package_manager(package)?.get_program());
    Some(wrap_in_directory(path, &command))
}

/// Returns the check of the package itself. It sets `CI`, so that no test runner enters watch mode.
fn get_package_check(project: &ProjectFiles) -> Option<String> {
    let manager = get_package_manager(project)?;
    if has_test_script(project) {
        let program =
            if manager == PackageManager::Bun { "bun run" } else { manager.get_program() };
        return Some(format!("CI=true {program} test"));
    }
    let members: Vec<_> = list_members(project).into_iter().filter(has_test_script).collect();
    if members.is_empty() {
        return None;
    }
    let command = match manager {
        // Yarn 1 fails on a member without the script, and npm can run what Yarn 1 installs.
        PackageManager::Npm | PackageManager::YarnClassic => "npm test --workspaces --if-present",
        PackageManager::Pnpm => "pnpm --recursive --if-present test",
        PackageManager::Bun => "bun run --filter '*' test",
        PackageManager::Yarn if has_yarn_foreach(project) => {
            "yarn workspaces foreach --all run test"
        }
        PackageManager::Yarn => {
            let commands = members.iter().filter_map(|member| {
                let path = member.directory.strip_prefix(&project.directory).ok()?;
                Some(format!(
                    "CI=true yarn --cwd {} test",
                    quote_for_shell(&path.to_string_lossy())
                ))
            });
            return Some(commands.collect::<Vec<_>>().join(" && "));
        }
    };
    Some(format!("CI=true {command}"))
}

fn has_test_script(project: &ProjectFiles) -> bool {
    let script = &project.read_json("package.json")["scripts"]["test"];
    script.as_str().is_some_and(|script| !script.contains("no test specified"))
}

/// Returns whether `yarn workspaces foreach` is available. Yarn 2 and 3 need a plugin for it.
fn has_yarn_foreach(project: &ProjectFiles) -> bool {
    let config = project.read_text(".yarnrc.yml") + &project.read_text("package.json");
    config.contains("workspace-tools")
        || !["yarn@2.", "yarn@3.", "yarn-2.", "yarn-3."].iter().any(|text| config.contains(text))
}

fn get_package_setup(project: &ProjectFiles) -> Option<String> {
    let manager = get_package_manager(project)?;
    let is_locked = project.has_any_file(LOCK_FILES);
    let manifest = project.read_json("package.json");
    let has_dependencies = project.has_file("pnpm-workspace.yaml")
        || ["dependencies", "devDependencies", "workspaces"]
            .iter()
            .any(|key| !manifest[key].is_null());
    let command = match (manager, is_locked) {
        (_, false) if !has_dependencies => return None,
        (PackageManager::Npm, true) => "npm ci --no-audit --no-fund",
        (PackageManager::Npm, false) => "npm install --no-package-lock --no-audit --no-fund",
        (PackageManager::Pnpm, true) => "pnpm install --frozen-lockfile",
        (PackageManager::Pnpm, false) => "pnpm install --no-lockfile",
        (PackageManager::YarnClassic, true) => "yarn install --frozen-lockfile",
        (PackageManager::YarnClassic, false) => "yarn install --no-lockfile",
        (PackageManager::Yarn, true) => "yarn install --immutable",
        (PackageManager::Yarn, false) => "yarn install",
        (PackageManager::Bun, true) => "bun install --frozen-lockfile",
        (PackageManager::Bun, false) => "bun install --no-save",
    };
    (project.has_program)(manager.get_program()).then(|| command.into())
}

/// Returns the package manager of `project`. The `packageManager` field takes precedence, because a
/// stale lock file of another manager may remain.
fn get_package_manager(project: &ProjectFiles) -> Option<PackageManager> {
    let manifest = project.read_json("package.json");
    let declared = manifest.as_object()?.get("packageManager").and_then(Value::as_str);
    let yarn = if project.has_file(".yarnrc.yml") {
        PackageManager::Yarn
    } else {
        PackageManager::YarnClassic
    };
    Some(match declared.and_then(|value| value.split_once('@')) {
        Some(("npm", _)) => PackageManager::Npm,
        Some(("pnpm", _)) => PackageManager::Pnpm,
        Some(("bun", _)) => PackageManager::Bun,
        Some(("yarn", version)) if version.starts_with("1.") => PackageManager::YarnClassic,
        Some(("yarn", _)) => PackageManager::Yarn,
        _ if project.has_any_file("pnpm-lock.yaml pnpm-workspace.yaml") => PackageManager::Pnpm,
        _ if project.has_file("yarn.lock") => yarn,
        _ if project.has_any_file("bun.lock bun.lockb") => PackageManager::Bun,
        _ => PackageManager::Npm,
    })
}

impl PackageManager {
    fn get_program(self) -> &'static str {
        match self {
            Self::Npm => "npm",
            Self::Pnpm => "pnpm",
            Self::YarnClassic | Self::Yarn => "yarn",
            Self::Bun => "bun",
        }
    }
}
