//! The files, package scripts, make targets and tools that the check reaches.

use std::collections::{BTreeSet, HashMap, HashSet};

use serde_json::Value;

use super::makefile::Makefile;
use super::shell;
use crate::separation::conventions;
use crate::separation::json::parse_json;
use crate::separation::sections::SectionedText;

#[derive(Default)]
pub struct CheckInputs {
    /// The scripts that verify something, but not the programs that they verify.
    pub(super) scripts: HashSet<String>,
    /// The files that are passed to options such as `--config`.
    pub(super) option_files: HashSet<String>,
    /// For each `package.json`, the names of the scripts that the check would run if they exist.
    pub(super) package_scripts: HashMap<String, BTreeSet<String>>,
    /// For each makefile, the targets that the check makes.
    pub(super) make_targets: HashMap<String, BTreeSet<String>>,
    /// The file names of all words in the commands that the check reaches.
    pub(super) words: HashSet<String>,
}

/// The commands that the check runs from one version of a file.
pub struct CheckCommands {
    /// One command or prerequisite on each line.
    pub text: String,
    /// Whether the commands compare values themselves, as a test does, and do not only start others.
    pub has_assertions: bool,
}

impl CheckInputs {
    pub fn starts_tool(&self, name: &str) -> bool {
        self.words.contains(name)
    }

    pub fn runs_script(&self, path: &str) -> bool {
        self.scripts.contains(path)
    }

    /// Returns whether the whole file at `path` is a script or a setting of the check.
    pub fn contains_file(&self, path: &str) -> bool {
        self.runs_script(path)
            || self.option_files.contains(path)
            || conventions::is_setting(path, |tool| self.starts_tool(tool))
    }

    /// Returns the check's scripts in `manifest`, which is a version of the file at `path`.
    pub fn list_package_scripts<'a>(&self, path: &str, manifest: &'a Value) -> Vec<&'a str> {
        let names = self.package_scripts.get(path).into_iter().flatten();
        names.filter_map(|name| manifest["scripts"][name].as_str()).collect()
    }

    /// Returns the check's rules and variables in `text`, if `path` is a makefile of the check.
    pub fn find_make_sections<'a>(&self, path: &str, text: &'a str) -> Option<SectionedText<'a>> {
        let targets = self.make_targets.get(path)?;
        Some(SectionedText::new(text, Makefile::parse(text).list_sections(targets)))
    }

    /// Returns the commands in `text`, a version of the file at `path`, if the check runs any.
    pub fn extract_commands(&self, path: &str, text: &str) -> Option<CheckCommands> {
        if self.runs_script(path) {
            let has_assertions = shell::has_assertions(text);
            return Some(CheckCommands { text: text.into(), has_assertions });
        }
        let text = if let Some(targets) = self.make_targets.get(path) {
            Makefile::parse(text).format_rules(targets)
        } else if self.package_scripts.contains_key(path) {
            let manifest = parse_json(text).unwrap_or_default();
            self.list_package_scripts(path, &manifest).join("\n").replace("&&", "\n")
        } else {
            return None;
        };
        Some(CheckCommands { text, has_assertions: false })
    }
}
