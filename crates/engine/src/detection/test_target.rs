//! Detects a `test` target of make or just.

use std::collections::HashMap;
use std::path::Path;

use super::ProjectFiles;
use super::ecosystems::Ecosystem;
use super::inputs::get_file_name;
use tickoff_util::text::contains_word;

/// A target that uses one of these usually runs the project's tests in a container.
const CONTAINER_PROGRAMS: &str = "docker docker-compose podman";

pub struct TestTarget {
    pub command: &'static str,
    /// The content of the file that defines it.
    text: String,
}

impl TestTarget {
    pub fn detect(project: &ProjectFiles) -> Option<Self> {
        let find_target = |command, names: [&str; 3], is_target: fn(&str) -> bool| {
            let mut texts = names.iter().map(|name| project.read_text(name));
            texts.find(|text| text.lines().any(is_target)).map(|text| Self { command, text })
        };
        let justfiles = ["justfile", "Justfile", ".justfile"];
        find_target("make test", ["GNUmakefile", "makefile", "Makefile"], is_make_test_rule)
            .or_else(|| find_target("just test", justfiles, is_just_test_recipe))
    }

    /// Returns whether the target is assumed to run the tests of the subproject in `directory`.
    pub fn is_covering(&self, directory: &Path, ecosystem: &Ecosystem) -> bool {
        !self.is_independent_of(&format!("{} {}", get_file_name(directory), ecosystem.programs))
    }

    /// Returns whether the target has a recipe, and refers to no container and none of the
    /// space-separated `names`.
    pub fn is_independent_of(&self, names: &str) -> bool {
        let lines = self.list_reachable_lines();
        lines.iter().any(|line| is_recipe_line(line) || line.contains(';'))
            && !lines
                .into_iter()
                .flat_map(split_names)
                .any(|name| contains_word(names, name) || contains_word(CONTAINER_PROGRAMS, name))
    }

    /// Lists the lines of the target, and of the targets and variables that it names, transitively.
    pub fn list_reachable_lines(&self) -> Vec<&str> {
        let mut definitions: HashMap<&str, Vec<&str>> = HashMap::new();
        let mut current_name = "";
        for line in self.text.lines() {
            if line.trim().is_empty() || line.trim_start().starts_with('#') {
                continue;
            }
            if !is_recipe_line(line) {
                current_name = split_names(line).find(|name| *name != "export").unwrap_or_default();
            }
            definitions.entry(current_name).or_default().push(line);
        }
        let mut reachable = Vec::new();
        let mut pending = vec!["test"];
        while let Some(name) = pending.pop() {
            for line in definitions.remove(name).unwrap_or_default() {
                pending.extend(split_names(line));
                reachable.push(line);
            }
        }
        reachable
    }
}

fn is_recipe_line(line: &str) -> bool {
    line.starts_with(['\t', ' '])
}

fn split_names(line: &str) -> impl Iterator<Item = &str> {
    line.split(|character: char| !character.is_alphanumeric() && !"_-".contains(character))
        .map(|name| name.trim_matches('-'))
        .filter(|name| !name.is_empty())
}

fn is_make_test_rule(line: &str) -> bool {
    line.strip_prefix("test")
        .is_some_and(|rest| rest.trim_start().starts_with(':') && !rest.contains('='))
}

/// Returns whether `line` starts a recipe named `test` that has no required parameter.
fn is_just_test_recipe(line: &str) -> bool {
    let Some((header, rest)) = line.trim_start_matches('@').split_once(':') else { return false };
    let mut words = shlex::Shlex::new(header);
    header.starts_with("test")
        && !rest.starts_with('=')
        && words.next().is_some_and(|name| name == "test")
        && words.all(|parameter| parameter.starts_with('*') || parameter.contains('='))
}
