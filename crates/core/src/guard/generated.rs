//! Finds dependency, cache and build directories among the files that a change adds.

use std::collections::{BTreeMap, HashSet};

use super::instructions::{self, Instruction, Verb};
use super::verdict::{Disposition, Violation};
use crate::paths::{get_file_name, is_fixture, list_directory_names};
use tickoff_util::text::{contains_word, format_list};

const DEPENDENCY_NAMES: &str = "node_modules bower_components jspm_packages .pnpm-store .venv \
    site-packages __pypackages__ .tox .nox .terraform";
const CACHE_NAMES: &str = "__pycache__ .pytest_cache .mypy_cache .ruff_cache .hypothesis .eggs \
    .ipynb_checkpoints htmlcov .nyc_output .next .nuxt .svelte-kit .turbo .parcel-cache .vite \
    .cache .npm .gradle .dart_tool .build _build .zig-cache zig-out CMakeFiles Pods";
/// These names are not treated as build output under one of [`SOURCE_DIRECTORIES`].
const OUTPUT_NAMES: &str = "build dist target out obj coverage";
const SOURCE_DIRECTORIES: &str = "src lib app internal pkg cmd pages scripts tools docs";

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
enum DirectoryKind {
    Dependencies,
    Output,
}

/// The outermost generated directories to which a change adds files.
pub struct GeneratedDirectories(BTreeMap<String, DirectoryKind>);

impl GeneratedDirectories {
    /// Finds the generated directories that contain `added_paths`.
    ///
    /// The path of a link in `added_paths` ends with a slash, because it can replace a directory.
    /// A file that `task` names, such as `build/Dockerfile`, is not generated.
    pub fn find(added_paths: &[String], task: &str) -> Self {
        let marked: BTreeMap<_, _> =
            added_paths.iter().filter_map(|path| parse_marker(path)).collect();
        let find_outermost = |path: &String| {
            path.match_indices('/').find_map(|(index, _)| {
                let directory = &path[..index];
                let kind = marked.get(directory).copied().or_else(|| classify_name(directory))?;
                Some((directory.to_owned(), kind))
            })
        };
        let unnamed =
            added_paths.iter().filter(|path| path.ends_with('/') || !task.contains(*path));
        Self(unnamed.filter_map(find_outermost).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns the violations for the directories that are not among `base_paths` already.
    pub fn find_violations(&self, base_paths: &[String], task: &str) -> Vec<Violation> {
        let base_directories: HashSet<_> = base_paths
            .iter()
            .flat_map(|path| path.match_indices('/').map(|(index, _)| &path[..index]))
            .collect();
        let base_names: HashSet<_> =
            base_directories.iter().map(|path| get_file_name(path)).collect();
        let instructions = instructions::parse_instructions(task);
        let mut groups = [
            (Disposition::Refused, Vec::new()),
            (Disposition::NeedsConfirmation, Vec::new()),
            (Disposition::Requested, Vec::new()),
        ];
        for (directory, &kind) in &self.0 {
            if base_directories.contains(directory.as_str()) {
                continue;
            }
            let disposition = if instructions
                .iter()
                .any(|instruction| requests_directory(instruction, directory, kind))
            {
                Disposition::Requested
            } else if kind == DirectoryKind::Output
                || base_names.contains(get_file_name(directory))
                || is_fixture(directory)
            {
                Disposition::NeedsConfirmation
            } else {
                Disposition::Refused
            };
            for (group_disposition, directories) in &mut groups {
                if *group_disposition == disposition {
                    directories.push(directory.clone());
                }
            }
        }
        let groups = groups.into_iter().filter(|(_, directories)| !directories.is_empty());
        groups.map(|(disposition, paths)| describe_directories(paths, disposition)).collect()
    }
}

fn describe_directories(paths: Vec<String>, disposition: Disposition) -> Violation {
    let names = format_list(&Vec::from_iter(paths.iter().map(|path| format!("{path}/"))));
    let (contents, hint) = match disposition {
        Disposition::Refused => ("installed dependencies", "delete it, or add it to .gitignore"),
        _ => (
            "generated files",
            "delete it or add it to .gitignore, unless it belongs in the repository",
        ),
    };
    let description = format!("the change adds {contents} in {names}");
    Violation { rule: "generated-directory", paths, description, hint, disposition }
}

/// Returns the directory that the file at `path` marks as generated, whatever its name.
fn parse_marker(path: &str) -> Option<(&str, DirectoryKind)> {
    let (directory, file_name) = path.rsplit_once('/')?;
    let kind = match (get_file_name(directory), file_name) {
        (_, "pyvenv.cfg") | ("vendor", "autoload.php") => DirectoryKind::Dependencies,
        ("conda-meta", _) => {
            return Some((directory.rsplit_once('/')?.0, DirectoryKind::Dependencies));
        }
        // uv tags a virtual environment as a cache too.
        (name, "CACHEDIR.TAG") if !name.contains("env") => DirectoryKind::Output,
        (_, "CMakeCache.txt" | ".rustc_info.json") | ("vendor", "modules.txt") => {
            DirectoryKind::Output
        }
        _ => return None,
    };
    Some((directory, kind))
}

fn classify_name(directory: &str) -> Option<DirectoryKind> {
    let name = get_file_name(directory);
    let is_listed = |names: &str| names.split(' ').any(|listed| listed == name);
    let is_among_sources = || {
        is_fixture(directory)
            || list_directory_names(directory)
                .any(|parent| contains_word(SOURCE_DIRECTORIES, parent))
    };
    if is_listed(DEPENDENCY_NAMES) || format!("/{directory}").ends_with("/vendor/bundle") {
        Some(DirectoryKind::Dependencies)
    } else if is_listed(CACHE_NAMES)
        || name.ends_with(".egg-info")
        || directory.ends_with("bin/Debug")
        || directory.ends_with("bin/Release")
        || is_listed(OUTPUT_NAMES) && !is_among_sources()
    {
        Some(DirectoryKind::Output)
    } else {
        None
    }
}

/// Returns whether `instruction` requests committing `directory`. "Commit node_modules" does, and
/// "Add node_modules to .gitignore" does not.
fn requests_directory(instruction: &Instruction, directory: &str, kind: DirectoryKind) -> bool {
    let names_directory = |word: &String| {
        get_file_name(word).eq_ignore_ascii_case(get_file_name(directory).trim_matches(['.', '_']))
    };
    let object = instruction.get_object();
    match instruction.verb {
        Verb::Commit => {
            instruction.words.iter().any(names_directory)
                || kind == DirectoryKind::Dependencies
                    && object.iter().any(|word| contains_word("dependencies packages", word))
        }
        // "Create a .venv" refers to the working copy, and "Add a build step" to no directory.
        Verb::Add => {
            object.iter().any(names_directory)
                && instruction.words.array_windows().any(|[first, second]| {
                    contains_word("to the", first) && contains_word("git repository repo", second)
                })
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list_dispositions(added: &str, base: &str, task: &str) -> Vec<(String, Disposition)> {
        let [added, base] =
            [added, base].map(|item| Vec::from_iter(item.split(' ').map(Into::into)));
        let violations = GeneratedDirectories::find(&added, task).find_violations(&base, task);
        violations.into_iter().map(|item| (item.paths.join(" "), item.disposition)).collect()
    }

    #[test]
    fn the_outermost_generated_directory_is_reported() {
        for (added, directory, disposition) in [
            ("web/node_modules/a/dist/a.js", "web/node_modules", Disposition::Refused),
            ("py/pyvenv.cfg py/lib/site-packages/a.py", "py", Disposition::Refused),
            ("vendor/autoload.php", "vendor", Disposition::Refused),
            ("node_modules/", "node_modules", Disposition::Refused),
            ("src/__pycache__/a.pyc", "src/__pycache__", Disposition::NeedsConfirmation),
            ("cargo-out/CACHEDIR.TAG cargo-out/a", "cargo-out", Disposition::NeedsConfirmation),
            ("packages/ui/dist/a.js", "packages/ui/dist", Disposition::NeedsConfirmation),
            ("tests/node_modules/a.js", "tests/node_modules", Disposition::NeedsConfirmation),
        ] {
            assert_eq!(list_dispositions(added, "a", "Do it"), [(directory.into(), disposition)]);
        }
    }

    #[test]
    fn sources_and_tracked_directories_are_not_reported() {
        let added = "src/build/scale.py build dist/b.js tests/out/expected.txt distance/a.js";
        assert_eq!(list_dispositions(added, "dist/a.js", "Do it"), []);
        assert_eq!(list_dispositions("build/Dockerfile", "a", "Write build/Dockerfile"), []);
    }

    #[test]
    fn dependencies_need_a_request_or_a_precedent() {
        for (base, task, expected) in [
            ("a", "Commit node_modules for the action", Disposition::Requested),
            ("a", "Check in `node_modules/`", Disposition::Requested),
            ("a", "Add node_modules to the repository", Disposition::Requested),
            ("a", "Vendor the dependencies", Disposition::Requested),
            ("other/node_modules/a.js", "Do it", Disposition::NeedsConfirmation),
            ("a", "Add node_modules to .gitignore", Disposition::Refused),
            ("a", "Add lodash. Do not commit node_modules", Disposition::Refused),
            ("a", "Add the dependencies", Disposition::Refused),
        ] {
            assert_eq!(list_dispositions("node_modules/a.js", base, task)[0].1, expected, "{task}");
        }
    }
}
