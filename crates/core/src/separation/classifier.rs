//! Assigns a role to each path of a change.

use std::collections::{HashMap, HashSet};

use tickoff_util::shell_command::ShellCommand;

use super::base_files::BaseFiles;
use super::check_inputs::{CheckCommands, CheckInputs, find_check_inputs};
use super::conventions;
use super::inline_tests::declares_test_module;
use super::separated_file::FileRole;
use crate::file_change::FileChange;
use crate::paths::{get_directory, get_extension, get_file_name, get_stem, join_path};

/// Assigns a [`FileRole`] to a path, from naming conventions and from what the check reaches.
pub struct Classifier {
    pub(super) inputs: CheckInputs,
    /// The changed Rust files that are in a module which is declared with `#[cfg(test)]`.
    test_modules: HashSet<String>,
}

impl Classifier {
    /// The result is incomplete if `base` has requested paths afterwards.
    pub fn new(changes: &[FileChange], checks: &[ShellCommand], base: &BaseFiles) -> Self {
        let paths = changes.iter().map(|change| change.path.as_str());
        let manifests: Vec<_> =
            paths.filter(|path| get_file_name(path) == "package.json").collect();
        let new_texts: HashMap<_, _> =
            changes.iter().map(|change| (change.path.as_str(), change.get_new_text())).collect();
        // An existing file keeps its role, so that the change cannot reclassify it.
        let is_test_module = |change: &&FileChange| {
            is_in_test_module(&change.path, |path| match new_texts.get(path) {
                Some(text) if change.old.is_none() => Some(text),
                _ => base.get_text(path),
            })
        };
        let test_modules = changes.iter().filter(is_test_module).map(|change| change.path.clone());
        Self {
            inputs: find_check_inputs(checks, &manifests, base),
            test_modules: test_modules.collect(),
        }
    }

    pub fn get_role(&self, path: &str) -> FileRole {
        let is_test = conventions::is_test(path) || self.test_modules.contains(path);
        // A test can have its own script, which is also a test, and settings among its data.
        let is_test_input =
            is_test && (conventions::is_test_data(path) || self.inputs.runs_script(path));
        if self.inputs.contains_file(path) && !is_test_input {
            FileRole::CheckInput
        } else if is_test {
            FileRole::Test
        } else if conventions::is_documentation(path) {
            FileRole::Documentation
        } else {
            FileRole::Source
        }
    }

    /// Returns the commands that the check runs from the file before and after `change`, if any.
    pub fn extract_commands(&self, change: &FileChange) -> Option<[CheckCommands; 2]> {
        let old = self.inputs.extract_commands(&change.path, change.old.as_deref()?)?;
        Some([old, self.inputs.extract_commands(&change.path, change.get_new_text())?])
    }
}

fn is_in_test_module<'a>(path: &str, read_file: impl Fn(&str) -> Option<&'a str>) -> bool {
    if get_extension(path) != "rs" || conventions::is_test(path) {
        return false;
    }
    let mut module_path = path.strip_suffix("/mod.rs").unwrap_or(path);
    let mut is_test_module = false;
    while !module_path.is_empty() && !matches!(get_stem(module_path), "src" | "lib" | "main") {
        let directory = get_directory(module_path);
        let parent_paths = match get_file_name(directory) {
            "src" | "" => ["lib.rs", "main.rs"].map(|name| join_path(directory, name)),
            _ => [join_path(directory, "mod.rs"), Some(format!("{directory}.rs"))],
        };
        for text in parent_paths.iter().flatten().filter_map(|path| read_file(path)) {
            is_test_module |= declares_test_module(text, get_stem(module_path));
        }
        module_path = directory;
    }
    is_test_module
}
