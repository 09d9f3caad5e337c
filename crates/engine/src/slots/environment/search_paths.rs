//! Rewrites the entries of search path variables that point into the checkout.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::python::is_environment;
use super::variables::{Variables, get_path_variable};

const VARIABLES: [&str; 12] = [
    "BUNDLE_GEMFILE",
    "CLASSPATH",
    "CPATH",
    "DYLD_LIBRARY_PATH",
    "GOBIN",
    "LD_LIBRARY_PATH",
    "MYPYPATH",
    "NODE_PATH",
    "PATH",
    "PERL5LIB",
    "PYTHONPATH",
    "RUBYLIB",
];

/// The user's values of `VARIABLES`.
#[derive(Default)]
pub struct SearchPaths(Vec<(&'static str, Vec<SearchPathEntry>)>);

#[derive(Debug, PartialEq)]
enum SearchPathEntry {
    Unchanged(PathBuf),
    /// A path that was inside the checkout, relative to the slot.
    InSlot(PathBuf),
}

impl SearchPaths {
    pub fn inspect(root: &Path) -> Self {
        let variables = VARIABLES.into_iter().filter_map(|name| {
            let value = get_path_variable(name)?;
            let entries = std::env::split_paths(&value).flat_map(|path| classify_entry(path, root));
            Some((name, entries.collect()))
        });
        Self(variables.collect())
    }

    /// Returns the variables that differ in the slot. `prefixes` has directories to prepend, by
    /// variable name.
    pub fn get_variables(
        &self,
        slot_directory: &Path,
        prefixes: &[(&str, Vec<PathBuf>)],
    ) -> Variables {
        let mut variables = Variables::new();
        for name in VARIABLES {
            let entries = find_values(&self.0, name);
            let prefix = find_values(prefixes, name);
            if prefix.is_empty()
                && entries.iter().all(|entry| matches!(entry, SearchPathEntry::Unchanged(_)))
            {
                continue;
            }
            let paths = entries.iter().map(|entry| match entry {
                SearchPathEntry::Unchanged(path) => path.clone(),
                SearchPathEntry::InSlot(path) => slot_directory.iter().chain(path).collect(),
            });
            // `PythonEnvironment::prepare_slot` rejects directories whose names have a separator.
            if let Ok(value) = std::env::join_paths(prefix.iter().cloned().chain(paths)) {
                variables.push((name, Some(value)));
            }
        }
        variables
    }
}

fn find_values<'a, T>(variables: &'a [(&str, Vec<T>)], name: &str) -> &'a [T] {
    variables.iter().find(|(other, _)| *other == name).map_or(&[], |(_, values)| values)
}

/// Returns the entries that replace `path` in a slot.
fn classify_entry(path: PathBuf, root: &Path) -> Vec<SearchPathEntry> {
    let Some(relative_path) = get_relative_path(&path, root) else {
        return vec![SearchPathEntry::Unchanged(path)];
    };
    let mut directories = relative_path.ancestors().map(|directory| root.join(directory));
    if directories.any(|directory| is_environment(&directory)) {
        return vec![SearchPathEntry::Unchanged(path)];
    }
    // Tools such as direnv and Nix install toolchains in a hidden directory, which no slot has.
    if relative_path.as_os_str().as_bytes().starts_with(b".") {
        return vec![SearchPathEntry::InSlot(relative_path), SearchPathEntry::Unchanged(path)];
    }
    vec![SearchPathEntry::InSlot(relative_path)]
}

/// Returns `path` relative to `root`, if it is absolute and resolves to a path inside `root`.
pub fn get_relative_path(path: &Path, root: &Path) -> Option<PathBuf> {
    if !path.is_absolute() {
        return None;
    }
    let resolved = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    Some(resolved.strip_prefix(root).ok()?.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn source_directories_move_to_the_slot_and_toolchains_stay() {
        let temporary = tempfile::tempdir().unwrap();
        let parent = temporary.path().canonicalize().unwrap();
        let root = parent.join("checkout");
        std::fs::create_dir_all(root.join("env/conda-meta")).unwrap();
        std::fs::create_dir_all(root.join("src")).unwrap();
        std::os::unix::fs::symlink(&root, parent.join("alias")).unwrap();
        let in_slot = |path: &str| SearchPathEntry::InSlot(path.into());
        let unchanged = |path: &str| SearchPathEntry::Unchanged(parent.join(path));
        for (path, expected) in [
            ("checkout/node_modules/.bin", vec![in_slot("node_modules/.bin")]),
            ("alias/src", vec![in_slot("src")]),
            ("checkout-2/src", vec![unchanged("checkout-2/src")]),
            ("checkout/env/bin", vec![unchanged("checkout/env/bin")]),
            ("checkout/.tools", vec![in_slot(".tools"), unchanged("checkout/.tools")]),
        ] {
            assert_eq!(classify_entry(parent.join(path), &root), expected);
        }
    }
}
