//! Combines the commands of each ecosystem and subproject into the commands of one project.

use std::path::PathBuf;

use tickoff_util::text::contains_word;

use super::directories::{EXCLUDED_DIRECTORIES, wrap_in_directory};
use super::ecosystems::{ECOSYSTEMS, Ecosystem};
use super::inputs::{get_file_name, is_manifest};
use super::project_files::ProjectFiles;
use super::test_target::TestTarget;

/// Directories that support the root's project, if there is one.
const AUXILIARY_DIRECTORIES: &str = "hack scripts site test tests tools website www";
/// Directories that group subprojects.
const CONTAINER_DIRECTORIES: &str = "apps crates libs modules packages projects services";

/// Returns one command for each ecosystem of the project at `root` and of its subprojects, and
/// a `test` target unless it would repeat one of them.
pub fn detect_project_checks(root: &ProjectFiles) -> Vec<String> {
    let mut checks = Vec::new();
    let mut programs = Vec::new();
    for ecosystem in &ECOSYSTEMS {
        if let Some(check) = (ecosystem.get_check)(root) {
            checks.push(check);
            programs.push(ecosystem.programs);
        }
    }
    for (path, ecosystem) in find_subprojects(root) {
        let check = (ecosystem.get_check)(&root.join(&path));
        checks.extend(check.map(|command| wrap_in_directory(&path, &command)));
        programs.push(ecosystem.programs);
    }
    let target = TestTarget::detect(root)
        .filter(|target| checks.is_empty() || target.is_independent_of(&programs.join(" ")));
    checks.extend(target.map(|target| target.command.into()));
    checks
}

/// Returns the command that installs the dependencies of the project at `root` and of its
/// subprojects.
pub fn detect_project_setup(root: &ProjectFiles) -> Option<String> {
    let mut installs: Vec<_> =
        ECOSYSTEMS.iter().filter_map(|ecosystem| (ecosystem.get_setup)(root)).collect();
    for (path, ecosystem) in find_subprojects(root) {
        let install = (ecosystem.get_setup)(&root.join(&path));
        installs.extend(install.map(|command| wrap_in_directory(&path, &command)));
    }
    (!installs.is_empty()).then(|| installs.join(" && "))
}

/// Finds projects such as `backend` and `frontend` whose tests the root's check does not run.
pub(super) fn find_subprojects(root: &ProjectFiles) -> Vec<(PathBuf, &'static Ecosystem)> {
    if root.repository_root.as_ref().is_some_and(|path| *path != root.directory) {
        return Vec::new();
    }
    let candidates = list_directories_with_manifests(root);
    if candidates.is_empty() {
        return Vec::new();
    }
    let is_checked_at_root =
        ECOSYSTEMS.each_ref().map(|ecosystem| (ecosystem.get_check)(root).is_some());
    let has_root_check = is_checked_at_root.contains(&true);
    let target = if has_root_check { None } else { TestTarget::detect(root) };
    let mut subprojects = Vec::new();
    for path in candidates {
        if has_root_check && contains_word(AUXILIARY_DIRECTORIES, &path.to_string_lossy()) {
            continue;
        }
        let project = root.join(&path);
        for (ecosystem, is_checked_at_root) in ECOSYSTEMS.iter().zip(is_checked_at_root) {
            let is_covered = is_checked_at_root && !(ecosystem.is_standalone)(root, &project)
                || target.as_ref().is_some_and(|target| target.is_covering(&path, ecosystem));
            if !is_covered && (ecosystem.get_check)(&project).is_some() {
                subprojects.push((path.clone(), ecosystem));
            }
        }
    }
    subprojects
}

fn list_directories_with_manifests(root: &ProjectFiles) -> Vec<PathBuf> {
    let containers = CONTAINER_DIRECTORIES.split_whitespace();
    let mut directories = Vec::new();
    for parent in std::iter::once("").chain(containers) {
        if directories.contains(&PathBuf::from(parent)) {
            continue;
        }
        let children = root.list_directories(parent).into_iter();
        directories.extend(children.filter(|path| {
            !contains_word(EXCLUDED_DIRECTORIES, &get_file_name(path))
                && !root.join(path).list_files(is_manifest).is_empty()
        }));
    }
    directories
}
