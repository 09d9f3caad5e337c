//! Selects the scripts of a `package.json` that are safe to run as gates.

use std::collections::HashSet;

use serde_json::Value;
use tickoff_util::text::contains_word;

use super::gate::Gate;
use super::shell;
use crate::detection::node;
use crate::detection::project_files::ProjectFiles;

/// The conventional names. A script that only repeats earlier ones is omitted.
pub const GATE_SCRIPTS: &str = "lint typecheck type-check check-types check:types types tsc \
    format:check format-check check:format check-format fmt:check prettier:check format fmt \
    prettier check";
/// The programs whose arguments can name other scripts.
const SCRIPT_RUNNERS: &str =
    "npm pnpm yarn bun --run run-s run-p npm-run-all concurrently turbo lerna nx";
/// The words of commands that rewrite files, never exit, or install packages or hooks.
const UNSAFE_WORDS: &str = "--fix fix --write -w --apply --apply-unsafe --watch watch nodemon \
    install dlx husky lint-staged";
/// The commands that rewrite files, unless one of `CHECK_OPTIONS` is given.
const FORMAT_COMMANDS: &str = "format fmt";
const CHECK_OPTIONS: &str = "--check -c --list-different -l check";

pub fn list_gates(project: &ProjectFiles) -> Vec<Gate> {
    let (root, path_to_root) = node::find_script_directory(project);
    let scripts = PackageScripts::read(&root);
    let names = GATE_SCRIPTS.split_whitespace().filter(|name| scripts.is_gate(name, &root));
    let build_gate = |name| {
        let command = node::format_run_command(&root, &path_to_root, name)?;
        Some(Gate { command, tools: scripts.list_tools(&format!("npm run {name}")) })
    };
    names.filter_map(build_gate).collect()
}

/// The manifests of a package and of the members of its workspace, with the package's own first.
pub struct PackageScripts {
    manifests: Vec<Value>,
}

/// What a shell script runs, after each reference to a package script is replaced with its commands.
#[derive(Default)]
struct Expansion<'a> {
    script_names: HashSet<&'a str>,
    /// The words of each command that runs no other script.
    commands: Vec<Vec<&'a str>>,
    /// The words of the other commands, which can pass options to those scripts.
    runner_words: Vec<&'a str>,
}

impl PackageScripts {
    pub fn read(project: &ProjectFiles) -> Self {
        let packages = std::iter::once(project.clone()).chain(node::list_members(project));
        Self { manifests: packages.map(|package| package.read_json("package.json")).collect() }
    }

    /// Returns the tools that `shell_script` runs, directly or through package scripts.
    pub fn list_tools(&self, shell_script: &str) -> Vec<String> {
        let commands = self.expand_script(shell_script).commands;
        commands.iter().flat_map(|words| shell::list_tools(words)).collect()
    }

    fn is_gate(&self, name: &str, project: &ProjectFiles) -> bool {
        if !self.manifests[0]["scripts"][name].is_string() {
            return false;
        }
        let shell_script = format!("npm run {name}");
        let Expansion { script_names, commands, runner_words } = self.expand_script(&shell_script);
        let is_check_only = || commands.iter().all(|words| has_any_word(words, CHECK_OPTIONS));
        !script_names.contains("test")
            && !has_any_word(&runner_words, UNSAFE_WORDS)
            && commands.iter().all(|words| self.is_safe_command(words, project))
            && (!contains_word(FORMAT_COMMANDS, name) || is_check_only())
    }

    fn is_safe_command(&self, words: &[&str], project: &ProjectFiles) -> bool {
        let formats_files =
            has_any_word(words, FORMAT_COMMANDS) && !has_any_word(words, CHECK_OPTIONS);
        let emits_files = has_any_word(words, "tsc vue-tsc")
            && !has_any_word(words, "--noEmit")
            && !disables_emit(project);
        !has_any_word(words, UNSAFE_WORDS)
            && !formats_files
            && !emits_files
            && !self.downloads_program(words)
    }

    /// Returns whether `words` pass `npx` a program that is not a dependency, which it downloads.
    fn downloads_program(&self, words: &[&str]) -> bool {
        let mut arguments = words.iter().skip_while(|word| !contains_word("npx bunx pnpx", word));
        let Some(&program) = arguments.by_ref().skip(1).find(|word| !word.starts_with('-')) else {
            return false;
        };
        let package = match program {
            "tsc" => "typescript",
            "biome" => "@biomejs/biome",
            program => program,
        };
        !self.manifests.iter().any(|manifest| {
            ["dependencies", "devDependencies"].iter().any(|key| !manifest[key][package].is_null())
        })
    }

    /// A name stands for that script in every member of the workspace, because it is unknown which of
    /// them a runner selects.
    fn expand_script<'a>(&'a self, shell_script: &'a str) -> Expansion<'a> {
        let mut expansion = Expansion::default();
        let mut pending = shell::split_commands(shell_script);
        while let Some(words) = pending.pop() {
            let scripts = self.find_called_scripts(&words);
            if scripts.is_empty() {
                expansion.commands.push(words);
                continue;
            }
            for &(name, text) in &scripts {
                if !expansion.script_names.contains(name) {
                    pending.extend(shell::split_commands(text));
                }
            }
            expansion.script_names.extend(scripts.iter().map(|&(name, _)| name));
            expansion.runner_words.extend(words);
        }
        expansion
    }

    /// Returns the name and the text of each script that the command `words` calls.
    fn find_called_scripts(&self, words: &[&str]) -> Vec<(&str, &str)> {
        let Some(runner_index) = words.iter().position(|word| contains_word(SCRIPT_RUNNERS, word))
        else {
            return Vec::new();
        };
        let arguments = &words[runner_index + 1..];
        let tables = self.manifests.iter().filter_map(|manifest| manifest["scripts"].as_object());
        tables
            .flatten()
            .filter(|(name, _)| arguments.iter().any(|argument| selects_script(argument, name)))
            .filter_map(|(name, text)| Some((name.as_str(), text.as_str()?)))
            .collect()
    }
}

/// Returns whether a runner's `argument` runs the script `name`, also as a `pre` or `post` script, or
/// through a pattern such as `lint:*`.
fn selects_script(argument: &str, name: &str) -> bool {
    let argument = argument.trim_start_matches("npm:");
    match argument.split_once('*') {
        Some((prefix, _)) => !prefix.is_empty() && name.starts_with(prefix),
        None => name.strip_suffix(argument).is_some_and(|rest| matches!(rest, "" | "pre" | "post")),
    }
}

/// Searches the text, because `tsconfig.json` may contain comments.
fn disables_emit(project: &ProjectFiles) -> bool {
    let config = project.read_text("tsconfig.json");
    config.lines().any(|line| {
        !line.trim_start().starts_with("//") && line.replace(' ', "").contains(r#""noEmit":true"#)
    })
}

fn has_any_word(words: &[&str], list: &str) -> bool {
    words.iter().any(|word| contains_word(list, word))
}
