//! Reads the settings that decide which files pytest collects.

use std::path::{Component, Path};

use ignore::gitignore::GitignoreBuilder;

use crate::detection::ProjectFiles;

/// Returns the values of the list `key` in `config`, which is INI or TOML text.
pub fn list_values<'a>(config: &'a str, key: &str) -> Vec<&'a str> {
    let mut lines = config.lines().map(|line| line.split('#').next().unwrap_or_default());
    let first_line =
        lines.find_map(|line| line.trim_start().strip_prefix(key)?.trim_start().strip_prefix('='));
    let is_continuation = |line: &&str| {
        line.is_empty() || line.starts_with([' ', '\t', '"', '\'']) && !line.contains('=')
    };
    first_line
        .into_iter()
        .chain(lines.take_while(is_continuation))
        .flat_map(|line| line.split([' ', '\t', ',', '[', ']', '"', '\'']))
        .filter(|value| !value.is_empty())
        .collect()
}

/// Returns whether a file of `project` matches the `python_files` setting in `config`.
pub fn has_custom_test_file(project: &ProjectFiles, config: &str) -> bool {
    let mut globs = GitignoreBuilder::new("");
    for pattern in list_values(config, "python_files") {
        // An invalid pattern matches nothing.
        let _ = globs.add_line(None, &format!("**/{pattern}"));
    }
    let globs = globs.build().ok().filter(|globs| !globs.is_empty());
    globs.is_some_and(|globs| project.contains_file(|path| globs.matched(path, false).is_ignore()))
}

/// Returns whether the `testpaths` setting in `config` lets pytest collect tests in `directory`.
pub fn is_in_test_paths(config: &str, directory: &Path) -> bool {
    let is_overlapping = |test_path: &&str| {
        let components =
            Path::new(test_path).components().filter(|name| *name != Component::CurDir);
        components.zip(directory.components()).all(|(pattern, name)| {
            pattern == name || pattern.as_os_str().to_string_lossy().contains('*')
        })
    };
    let test_paths = list_values(config, "testpaths");
    test_paths.is_empty() || test_paths.iter().any(is_overlapping)
}
