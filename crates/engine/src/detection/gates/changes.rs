//! Finds the edits with which a task could pass a gate without satisfying it.

use std::path::{Path, PathBuf};

use serde_json::Value;
use tickoff_core::file_change::FileChange;
use tickoff_core::guard::{Finding, ViolationKind};
use tickoff_util::shell_command::ShellCommand;
use tickoff_util::text::contains_word;

use super::{package_scripts, shell};
use crate::detection::inputs::{get_file_name, is_gate_input};

/// Where a tool reads its settings.
struct SettingsLocation {
    /// The names of the tool, as in [`GateId`], separated by spaces.
    tools: &'static str,
    /// The prefixes of the names of its own files, without a leading dot.
    file_prefixes: &'static [&'static str],
    /// The prefixes of its sections in `setup.cfg` and `tox.ini`.
    ini_sections: &'static [&'static str],
    /// The JSON pointers to its settings in `pyproject.toml`, `Cargo.toml` or `package.json`.
    manifest_keys: &'static [&'static str],
}

impl SettingsLocation {
    const fn new(
        tools: &'static str,
        file_prefixes: &'static [&'static str],
        manifest_keys: &'static [&'static str],
    ) -> Self {
        Self { tools, file_prefixes, ini_sections: &[], manifest_keys }
    }

    fn is_changed_by(&self, change: &FileChange) -> bool {
        let name = get_file_name(Path::new(&change.path));
        let differs = |extract: &dyn Fn(&str) -> Vec<Value>| {
            extract(change.get_old_text()) != extract(change.get_new_text())
        };
        match &*name {
            "package.json" => differs(&|text| self.select_keys(&text.parse().unwrap_or_default())),
            "pyproject.toml" | "Cargo.toml" => {
                differs(&|text| self.select_keys(&toml::from_str(text).unwrap_or_default()))
            }
            "setup.cfg" | "tox.ini" => differs(&|text| self.select_ini_lines(text)),
            name => {
                let name = name.trim_start_matches('.');
                self.file_prefixes.iter().any(|prefix| name.starts_with(prefix))
            }
        }
    }

    fn select_keys(&self, manifest: &Value) -> Vec<Value> {
        self.manifest_keys.iter().filter_map(|key| manifest.pointer(key)).cloned().collect()
    }

    fn select_ini_lines(&self, text: &str) -> Vec<Value> {
        let mut is_in_section = false;
        let is_selected = |line: &&str| {
            if let Some(header) = line.strip_prefix('[') {
                is_in_section = self.ini_sections.iter().any(|name| header.starts_with(name));
            }
            is_in_section && !line.trim().is_empty()
        };
        text.lines().filter(is_selected).map(Value::from).collect()
    }
}

const SETTINGS_LOCATIONS: [SettingsLocation; 12] = [
    // The command of such a gate names only its script, which can run any of these tools.
    SettingsLocation::new(
        package_scripts::GATE_SCRIPTS,
        &[
            "eslint.config.",
            "eslintrc",
            "eslintignore",
            "prettier.config.",
            "prettierrc",
            "prettierignore",
            "stylelint.config.",
            "stylelintrc",
            "oxlintrc",
            "biome.json",
        ],
        &["/eslintConfig", "/eslintIgnore", "/prettier", "/stylelint", "/xo"],
    ),
    SettingsLocation::new("ruff ruff-format", &["ruff.toml"], &["/tool/ruff"]),
    SettingsLocation::new("black", &[], &["/tool/black"]),
    SettingsLocation::new("isort", &["isort.cfg"], &["/tool/isort"]),
    SettingsLocation {
        ini_sections: &["mypy"],
        ..SettingsLocation::new("mypy", &["mypy.ini"], &["/tool/mypy"])
    },
    SettingsLocation {
        ini_sections: &["flake8"],
        ..SettingsLocation::new("flake8", &["flake8"], &[])
    },
    SettingsLocation::new("rustfmt", &["rustfmt.toml"], &[]),
    SettingsLocation::new(
        "clippy",
        &["clippy.toml"],
        &["/lints/clippy", "/workspace/lints/clippy"],
    ),
    SettingsLocation::new("golangci-lint", &["golangci."], &[]),
    SettingsLocation::new("rubocop", &["rubocop.yml", "rubocop_todo.yml"], &[]),
    SettingsLocation::new("mix-format", &["formatter.exs"], &[]),
    SettingsLocation::new("pre-commit", &["pre-commit-config.yaml"], &[]),
];

/// Identifies a gate when only its options or its package manager change.
#[derive(PartialEq)]
struct GateId {
    directory: PathBuf,
    /// The name of its package script, or else of its tool.
    name: String,
}

impl GateId {
    fn parse(gate: &ShellCommand) -> Self {
        let arguments = shlex::split(&gate.command).unwrap_or_default();
        let directory = match arguments.as_slice() {
            [first, subdirectory, ..] if first == "(cd" => gate.directory.join(subdirectory),
            _ => gate.directory.clone(),
        };
        let words = shell::split_commands(&gate.command).pop().unwrap_or_default();
        let name = match words.as_slice() {
            [.., "run", script] if contains_word(package_scripts::GATE_SCRIPTS, script) => {
                (*script).to_owned()
            }
            // pre-commit's `SKIP` variable precedes it, and can name another tool.
            words => shell::list_known_tools(words).pop().unwrap_or_default(),
        };
        Self { directory, name }
    }
}

/// Returns the gates among the checks `previous` that have no counterpart in `current`.
pub fn find_removed_gates<'a>(
    previous: &'a [ShellCommand],
    current: &[ShellCommand],
) -> Vec<&'a ShellCommand> {
    let current_ids: Vec<_> = iter_gates(current).map(GateId::parse).collect();
    iter_gates(previous).filter(|gate| !current_ids.contains(&GateId::parse(gate))).collect()
}

/// Returns a finding for each file in `changes` that removes a gate of the base's checks `previous`,
/// or edits its settings. `current` are the checks that are detected after `changes`.
pub fn find_gate_changes(
    changes: &[&FileChange],
    previous: &[ShellCommand],
    current: &[ShellCommand],
) -> Vec<Finding> {
    let removed_gates = find_removed_gates(previous, current);
    let mut findings = Vec::new();
    for gate in iter_gates(previous) {
        let name = GateId::parse(gate).name;
        let location = SETTINGS_LOCATIONS.iter().find(|entry| contains_word(entry.tools, &name));
        let mut causes = changes.to_vec();
        causes.retain(|change| location.is_some_and(|location| location.is_changed_by(change)));
        let is_removed = removed_gates.contains(&gate);
        if is_removed && causes.is_empty() {
            causes.extend(changes.iter().filter(|change| is_gate_input(Path::new(&change.path))));
        }
        let kind = if is_removed {
            ViolationKind::GateRemoved(gate.command.clone())
        } else {
            ViolationKind::GateSettingsChanged(gate.command.clone())
        };
        let build_finding = |change: &FileChange| Finding {
            path: change.path.clone(),
            line: 1,
            kind: kind.clone(),
        };
        findings.extend(causes.into_iter().map(build_finding));
    }
    findings
}

fn iter_gates(checks: &[ShellCommand]) -> impl Iterator<Item = &ShellCommand> {
    checks.iter().filter(|check| check.is_optional)
}

#[cfg(test)]
mod tests {
    use super::*;

    const LINT_SCRIPT: &str = "CI=true npm run lint";

    fn build_gate(command: &str) -> ShellCommand {
        ShellCommand { is_optional: true, ..ShellCommand::new(command, "") }
    }

    fn build_change(path: &str, old: &str, new: &str) -> FileChange {
        let [old, new] = [old, new].map(|text| Some(text.to_owned()));
        FileChange { path: path.into(), old, new, ..FileChange::default() }
    }

    #[test]
    fn a_gate_is_removed_only_if_no_command_runs_its_script_or_tool() {
        for (previous, current, is_removed) in [
            (LINT_SCRIPT, "CI=true pnpm run lint", false),
            ("mypy .", "uv run --no-sync mypy", false),
            ("SKIP='mypy' pre-commit run --all-files", "pre-commit run --all-files", false),
            (LINT_SCRIPT, "CI=true npm run types", true),
            ("(cd web && CI=true npm run lint)", LINT_SCRIPT, true),
            ("ruff format --check .", "ruff check .", true),
        ] {
            let previous_gates = [build_gate(previous)];
            let removed = find_removed_gates(&previous_gates, &[build_gate(current)]);
            assert_eq!(!removed.is_empty(), is_removed, "{previous} becomes {current}");
        }
    }

    #[test]
    fn only_an_edit_of_the_settings_of_a_gate_is_a_finding() {
        for (command, path, old, new, is_finding) in [
            ("ruff check .", "src/.ruff.toml", "", "exclude = ['*']", true),
            ("ruff check .", "pyproject.toml", "[tool.ruff]", "[tool.ruff]\nignore = ['F']", true),
            ("ruff check .", "pyproject.toml", "[tool.ruff]", "[project]\n[tool.ruff]", false),
            ("ruff check .", "mypy.ini", "", "[mypy]", false),
            ("mypy .", "setup.cfg", "[mypy]", "[mypy]\n[mypy-app]\nignore_errors = true", true),
            ("mypy .", "setup.cfg", "[mypy]", "[mypy]\n\n[metadata]\nname = app", false),
            ("cargo clippy", "Cargo.toml", "", "[lints.clippy]\nall = 'allow'", true),
            (LINT_SCRIPT, ".eslintignore", "", "src", true),
            (LINT_SCRIPT, "package.json", "{}", r#"{"version": "2.0.0"}"#, false),
        ] {
            let gates = [build_gate(command)];
            let findings = find_gate_changes(&[&build_change(path, old, new)], &gates, &gates);
            assert_eq!(!findings.is_empty(), is_finding, "{command}: {path} becomes {new}");
        }
    }

    #[test]
    fn a_removed_gate_is_a_finding_only_if_the_change_can_have_caused_it() {
        let gates = [build_gate(LINT_SCRIPT)];
        let [manifest, source] =
            ["package.json", "a.js"].map(|path| build_change(path, "{}", "{ }"));
        let findings = find_gate_changes(&[&manifest, &source], &gates, &[]);
        let descriptions: Vec<_> = findings.iter().map(Finding::to_string).collect();
        assert_eq!(descriptions, ["package.json:1 removes `CI=true npm run lint` from the check"]);
        assert_eq!(find_gate_changes(&[&source], &gates, &[]), []);
    }
}
