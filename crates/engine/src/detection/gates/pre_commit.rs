//! Reads the hooks of the pre-commit framework, and formats the gate that runs them.

use std::collections::HashSet;

use tickoff_util::text::{contains_word, quote_for_shell};

use super::package_scripts::PackageScripts;
use crate::detection::project_files::ProjectFiles;

pub const CONFIG_FILE_NAME: &str = ".pre-commit-config.yaml";
/// pre-commit clones a hook's repository and installs its packages on first use. These variables make
/// that fail, so the gate runs only with the environments that the user already has.
const OFFLINE_VARIABLES: &str = "GIT_ALLOW_PROTOCOL=file PIP_NO_INDEX=1";
/// For a local hook in any other language, pre-commit may download a toolchain.
const OFFLINE_LANGUAGES: &str = "system script unsupported unsupported_script python pygrep fail";
/// This hook fails on the target branch, whatever the files contain.
const BRANCH_HOOK_ID: &str = "no-commit-to-branch";

struct Hook {
    id: String,
    tools: Vec<String>,
    needs_toolchain: bool,
}

/// Returns the command that runs the hooks of `project`, except those whose tools are all in
/// `covered_tools`. Returns `None` if no hook remains.
pub fn get_command(project: &ProjectFiles, covered_tools: &HashSet<String>) -> Option<String> {
    let hooks = read_hooks(project);
    let is_skipped = |hook: &&Hook| {
        hook.id == BRANCH_HOOK_ID
            || hook.needs_toolchain
            || hook.tools.iter().all(|tool| covered_tools.contains(tool))
    };
    let skipped_ids: Vec<_> = hooks.iter().filter(is_skipped).map(|hook| &*hook.id).collect();
    if skipped_ids.len() == hooks.len() || covered_tools.contains("pre-commit") {
        return None;
    }
    let skip_variable = match skipped_ids.as_slice() {
        [] => String::new(),
        ids => format!(" SKIP={}", quote_for_shell(&ids.join(","))),
    };
    Some(format!("{OFFLINE_VARIABLES}{skip_variable} pre-commit run --all-files"))
}

/// Returns the tools of all hooks of `project`.
pub fn list_tools(project: &ProjectFiles) -> Vec<String> {
    read_hooks(project).into_iter().flat_map(|hook| hook.tools).collect()
}

/// Reads the configuration by lines. It assumes block style with `id` as a hook's first key.
fn read_hooks(project: &ProjectFiles) -> Vec<Hook> {
    let config = project.read_text(CONFIG_FILE_NAME);
    let scripts = PackageScripts::read(project);
    let mut hooks: Vec<Hook> = Vec::new();
    for (key, value) in config.lines().filter_map(parse_entry) {
        match (key, hooks.last_mut()) {
            ("id", _) => {
                let tools = scripts.list_tools(value);
                hooks.push(Hook { id: value.into(), tools, needs_toolchain: false });
            }
            ("entry", Some(hook)) => hook.tools = scripts.list_tools(value),
            ("language", Some(hook)) => {
                hook.needs_toolchain = !contains_word(OFFLINE_LANGUAGES, value);
            }
            _ => {}
        }
    }
    hooks
}

/// Returns the key and the value in a line of YAML, unless the value is on the following lines.
fn parse_entry(line: &str) -> Option<(&str, &str)> {
    let (key, value) = line.split(" #").next()?.split_once(": ")?;
    let value = value.trim_matches([' ', '"', '\'']);
    let is_inline = !value.is_empty() && !value.starts_with(['|', '>']);
    is_inline.then(|| (key.trim_start_matches([' ', '-']), value))
}
