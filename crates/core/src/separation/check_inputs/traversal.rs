//! Follows the check's commands through scripts, package scripts and make rules.

use std::collections::{HashSet, VecDeque};

use tickoff_util::shell_command::ShellCommand;
use tickoff_util::text::contains_word;

use super::inputs::CheckInputs;
use super::makefile::Makefile;
use super::shell::{SimpleCommand, has_assertions, parse_commands};
use crate::paths::{get_directory, get_file_name, join_path};
use crate::separation::base_files::BaseFiles;
use crate::separation::conventions::{self, has_check_name, has_shell_extension};
use crate::separation::json::parse_json;

const MAX_SCRIPT_COUNT: usize = 500;
const INTERPRETERS: &str = "sh bash dash zsh . source python python3 node tsx ts-node bun deno ruby \
    perl php run";
const PACKAGE_MANAGERS: &str =
    "npm pnpm yarn bun turbo lerna nx run-s run-p npm-run-all concurrently";
const WORKSPACE_WORDS: &str = "-r --recursive -w -ws --workspace --workspaces workspace workspaces \
    -F --filter turbo lerna nx";
const DIRECTORY_OPTIONS: &str = "-C --directory --prefix --dir --cwd";
const FILE_OPTIONS: &str = "-c --config --config-file --rcfile --require --import --ignore-path";
/// The programs that only a check starts, and those that do so with the argument `test`.
const RUNNERS: &str = "pytest unittest tox nox jest vitest mocha ava nextest rspec phpunit bats \
    ctest prove ruff mypy eslint shellcheck clippy pre-commit --test";
const BUILD_TOOLS: &str =
    "cargo go npm pnpm yarn bun deno make just mvn mvnw gradle gradlew dotnet mix";

/// Returns what `checks` reach in `base`. `workspace_manifests` are the `package.json` files to
/// examine if a command runs a script in several packages.
pub fn find_check_inputs(
    checks: &[ShellCommand],
    workspace_manifests: &[&str],
    base: &BaseFiles,
) -> CheckInputs {
    let mut traversal = Traversal {
        base,
        workspace_manifests,
        inputs: CheckInputs::default(),
        pending: VecDeque::new(),
    };
    for check in checks {
        let directory = join_path("", &check.directory.to_string_lossy()).unwrap_or_default();
        traversal.enqueue_commands(&check.command, &directory);
    }
    for _ in 0..MAX_SCRIPT_COUNT {
        let Some(script) = traversal.pending.pop_front() else { break };
        traversal.visit_script(script);
    }
    traversal.inputs
}

struct Traversal<'a> {
    base: &'a BaseFiles,
    workspace_manifests: &'a [&'a str],
    inputs: CheckInputs,
    pending: VecDeque<Script>,
}

/// Commands that the check runs.
struct Script {
    text: String,
    working_directory: String,
    /// The directory of the script's file, to which paths are often relative.
    file_directory: String,
    /// Whether the script is a test, so that the programs which it starts are under test.
    is_test: bool,
}

impl Traversal<'_> {
    fn enqueue_commands(&mut self, text: &str, directory: &str) {
        self.pending.push_back(Script {
            text: text.into(),
            working_directory: directory.into(),
            file_directory: directory.into(),
            is_test: has_assertions(text),
        });
    }

    fn visit_script(&mut self, mut script: Script) {
        for command in parse_commands(&script.text) {
            match &command.words[..] {
                // A computed directory is usually the project's root.
                [program, directory, ..] if program == "cd" => {
                    let path = join_path(&script.working_directory, directory);
                    script.working_directory =
                        path.filter(|path| !path.contains('$')).unwrap_or_default();
                }
                [program, ..] if contains_word("echo printf", program) => {}
                _ => self.visit_command(&command, &script),
            }
        }
    }

    fn visit_command(&mut self, command: &SimpleCommand, caller: &Script) {
        let directory = &caller.working_directory;
        let words: Vec<_> = command.words.iter().flat_map(|word| word.split('=')).collect();
        let mut expects_script = true;
        for (index, &word) in words.iter().enumerate() {
            let name = get_file_name(word).trim_start_matches('-');
            let arguments = &words[index + 1..];
            self.record_word(name, directory);
            if contains_word(PACKAGE_MANAGERS, name) {
                self.visit_package_command(&words[index..], directory);
            } else if name == "make" || name == "just" {
                self.visit_make_command(name, arguments, directory);
            }
            match words[..index] {
                [.., "-m"] => self.visit_callee(
                    &format!("{}.py", word.replace('.', "/")),
                    &[],
                    command,
                    caller,
                ),
                _ if word.starts_with('-') => continue,
                _ if expects_script => self.visit_callee(word, arguments, command, caller),
                [.., option] if contains_word(FILE_OPTIONS, option) && word.contains('.') => {
                    self.inputs.option_files.extend(join_path(directory, word));
                }
                _ if has_shell_extension(word)
                    && contains_word("timeout nice xvfb-run", words[0]) =>
                {
                    self.visit_callee(word, arguments, command, caller);
                }
                _ => {}
            }
            expects_script = contains_word(INTERPRETERS, name);
        }
    }

    fn record_word(&mut self, word: &str, directory: &str) {
        self.inputs.words.insert(word.into());
        let path = conventions::get_command_list(word).and_then(|name| join_path(directory, name));
        if let Some(text) = path.and_then(|path| self.base.get_text(&path)) {
            let words = text.split(|c: char| !c.is_alphanumeric() && c != '-');
            self.inputs.words.extend(words.map(String::from));
        }
    }

    /// Follows `word` if it names a script that is part of the check, and not a program under test.
    fn visit_callee(
        &mut self,
        word: &str,
        arguments: &[&str],
        command: &SimpleCommand,
        caller: &Script,
    ) {
        // The rest of a path such as `$ROOT/a.sh` or `$(dirname "$0")/a.sh` is relative.
        let relative_path = match word.split_once('/') {
            Some((prefix, rest)) if prefix.contains('$') => rest,
            None if !word.contains('.') && word == command.words[0] => return,
            _ => word,
        };
        let base = self.base;
        let read_script = |directory: &str| {
            let path = join_path(directory, relative_path)?;
            Some((base.get_text(&path)?, path))
        };
        let directories = [&caller.working_directory, &caller.file_directory, ""];
        // All candidates are requested at once.
        let candidates = directories.map(read_script);
        let Some((text, path)) = candidates.into_iter().flatten().next() else { return };
        let is_shell = has_shell_extension(&path)
            || text
                .lines()
                .next()
                .is_some_and(|line| line.starts_with("#!") && line.contains("sh"));
        let is_check_script = if conventions::is_test(&path) {
            true
        } else if caller.is_test && command.is_captured {
            false
        } else if has_check_name(&path) || is_shell && starts_runner(text) {
            true
        } else {
            // Only the exit code of such a call is used, so the callee decides the result.
            let is_plain_call =
                is_shell && arguments.iter().all(|word| word.starts_with(['-', '$']));
            is_plain_call && !caller.is_test
        };
        if is_check_script && self.inputs.scripts.insert(path.clone()) {
            self.pending.push_back(Script {
                text: if is_shell { text.into() } else { extract_strings(text) },
                working_directory: caller.working_directory.clone(),
                file_directory: get_directory(&path).into(),
                is_test: !is_shell || has_assertions(text),
            });
        }
    }

    /// `words` start with the name of a package manager or a task runner.
    fn visit_package_command(&mut self, words: &[&str], directory: &str) {
        let directory = apply_directory_option(words, directory);
        let mut paths = Vec::from_iter(join_path(&directory, "package.json"));
        if words.iter().any(|word| contains_word(WORKSPACE_WORDS, word)) {
            paths.extend(self.workspace_manifests.iter().map(|&path| path.to_owned()));
        }
        for path in paths {
            let Some(manifest) = self.base.get_text(&path).and_then(parse_json) else { continue };
            let Some(scripts) = manifest["scripts"].as_object() else { continue };
            let patterns = words[1..].iter().map(|&word| match word {
                "t" => "test",
                _ => word.trim_start_matches("npm:"),
            });
            let is_named = |name: &&String| {
                patterns.clone().any(|pattern| match pattern.split_once('*') {
                    Some((prefix, _)) => name.starts_with(prefix),
                    None => *name == pattern,
                })
            };
            let names = scripts.keys().filter(is_named);
            for name in
                names.flat_map(|name| ["pre", "", "post"].map(|prefix| format!("{prefix}{name}")))
            {
                let command = scripts.get(&name).and_then(|command| command.as_str());
                if self.inputs.package_scripts.entry(path.clone()).or_default().insert(name) {
                    self.enqueue_commands(command.unwrap_or_default(), get_directory(&path));
                }
            }
        }
    }

    fn visit_make_command(&mut self, program: &str, arguments: &[&str], directory: &str) {
        let directory = apply_directory_option(arguments, directory);
        let names = match (find_option_value(arguments, "-f --file"), program) {
            (Some(name), _) => vec![name],
            (None, "make") => vec!["GNUmakefile", "makefile", "Makefile"],
            (None, _) => vec!["justfile", "Justfile", ".justfile"],
        };
        let base = self.base;
        let mut paths: Vec<_> =
            names.iter().filter_map(|name| join_path(&directory, name)).collect();
        let texts: Vec<_> = paths.iter().filter_map(|path| base.get_text(path)).collect();
        let Some(main_file) = texts.first().map(|text| Makefile::parse(text)) else { return };
        let included_paths = main_file.list_included_paths().into_iter();
        paths.extend(included_paths.filter_map(|path| join_path(&directory, path)));
        let texts: Vec<_> = paths.iter().filter_map(|path| base.get_text(path)).collect();
        let text = texts.join("\n");
        let makefile = Makefile::parse(&text);

        let is_target = |word: &&&str| !makefile.list_expanded_rules(word).is_empty();
        let mut pending: Vec<_> =
            arguments.iter().filter(is_target).map(|&word| word.to_owned()).collect();
        if pending.is_empty() {
            pending.extend(main_file.find_default_target().map(String::from));
        }
        let mut targets = self.inputs.make_targets.get(&paths[0]).cloned().unwrap_or_default();
        while let Some(target) = pending.pop() {
            if targets.insert(target.clone()) {
                for (prerequisites, recipe) in makefile.list_expanded_rules(&target) {
                    pending.extend(prerequisites.split_whitespace().map(String::from));
                    // Each line of a recipe has its own shell.
                    for line in recipe.replace("\\\n", " ").lines() {
                        self.enqueue_commands(
                            line.trim_start_matches(['\t', ' ', '@', '-']),
                            &directory,
                        );
                    }
                }
            }
        }
        // A makefile that is added under a name with higher precedence replaces the existing one.
        for path in paths {
            self.inputs.make_targets.entry(path).or_default().extend(targets.clone());
        }
    }
}

fn find_option_value<'a>(words: &[&'a str], options: &str) -> Option<&'a str> {
    let is_option = |word: &str| options.split(' ').any(|option| option == word);
    words.array_windows().find(|[word, _]| is_option(word)).map(|[_, value]| *value)
}

fn apply_directory_option(words: &[&str], directory: &str) -> String {
    let value = find_option_value(words, DIRECTORY_OPTIONS).unwrap_or_default();
    join_path(directory, value).unwrap_or_default()
}

/// Returns whether the shell script `text` starts a test runner, a linter or a test.
fn starts_runner(text: &str) -> bool {
    parse_commands(text).iter().any(|SimpleCommand { words, .. }| {
        let names: HashSet<_> = words.iter().map(|word| get_file_name(word)).collect();
        let contains_any = |list: &str| list.split(' ').any(|name| names.contains(name));
        let is_test_script =
            |word: &String| has_shell_extension(word) && conventions::is_test(word);
        !contains_word("echo printf", &words[0])
            && (contains_any(RUNNERS)
                || contains_any(BUILD_TOOLS) && names.contains("test")
                || words.iter().any(is_test_script))
    })
}

/// Returns the strings in a script of an unknown language, each on one line, as possible commands.
fn extract_strings(text: &str) -> String {
    let strings = text.lines().flat_map(|line| line.split(['"', '\'', '`']).skip(1).step_by(2));
    Vec::from_iter(strings).join("\n")
}
