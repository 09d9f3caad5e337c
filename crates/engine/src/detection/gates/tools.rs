//! The linters, formatters and type checkers that a project enables through a configuration file.

use std::path::Path;

use super::gate::Gate;
use super::{pre_commit, shell};
use crate::detection::inputs::{WORKFLOW_DIRECTORY, has_extension};
use crate::detection::project_files::ProjectFiles;
use crate::detection::python;

pub fn list_gates(project: &ProjectFiles) -> Vec<Gate> {
    let mut commands = list_cargo_commands(project);
    commands.extend(list_python_commands(project));
    let other_tools = [
        // A configuration file can enable fixes.
        (".golangci.yml .golangci.yaml .golangci.toml", "go.mod", "golangci-lint run --fix=false"),
        (".rubocop.yml", "Gemfile", "bundle exec rubocop"),
        (".formatter.exs", "mix.exs", "mix format --check-formatted"),
    ];
    for (config_files, manifest, command) in other_tools {
        if project.has_any_file(config_files) && project.has_file(manifest) {
            commands.push(command.into());
        }
    }
    let build_gate = |command: String| Gate { tools: shell::find_known_tools(&command), command };
    commands.into_iter().map(build_gate).collect()
}

fn list_cargo_commands(project: &ProjectFiles) -> Vec<String> {
    if !project.has_file("Cargo.toml") {
        return Vec::new();
    }
    let manifest = project.read_toml("Cargo.toml");
    let mut commands = Vec::new();
    if project.has_any_file("rustfmt.toml .rustfmt.toml") || is_run_by_workflow(project, "rustfmt")
    {
        commands.push("cargo fmt --all --check".into());
    }
    if project.has_any_file("clippy.toml .clippy.toml")
        || !manifest["lints"]["clippy"].is_null()
        || !manifest["workspace"]["lints"]["clippy"].is_null()
        || is_run_by_workflow(project, "clippy")
    {
        commands.push("cargo clippy --workspace --all-targets -- -D warnings".into());
    }
    commands
}

fn list_python_commands(project: &ProjectFiles) -> Vec<String> {
    let pyproject = project.read_toml("pyproject.toml");
    let settings = &pyproject["tool"];
    let ini_text = project.read_text("setup.cfg") + &project.read_text("tox.ini");
    let has_ini_section = |header: &str| ini_text.lines().any(|line| line.trim() == header);
    let ruff_text = project.read_text("ruff.toml") + &project.read_text(".ruff.toml");
    let has_ruff = project.has_any_file("ruff.toml .ruff.toml") || !settings["ruff"].is_null();
    // Most projects that configure Ruff's linter would fail its formatter, or use another one.
    let has_ruff_format = !settings["ruff"]["format"].is_null()
        || ruff_text.contains("[format]")
        || has_ruff && is_run_by_workflow(project, "ruff-format")
        || has_ruff && pre_commit::list_tools(project).iter().any(|tool| tool == "ruff-format");
    let has_mypy = project.has_any_file("mypy.ini .mypy.ini")
        || !settings["mypy"].is_null()
        || has_ini_section("[mypy]");
    let tools = [
        (has_ruff, "ruff check --no-fix --no-fix-only ."),
        (has_ruff_format, "ruff format --check ."),
        (!settings["black"].is_null(), "black --check ."),
        (project.has_file(".isort.cfg") || !settings["isort"].is_null(), "isort --check-only ."),
        (project.has_file(".flake8") || has_ini_section("[flake8]"), "flake8"),
        (has_mypy, if has_mypy_targets(project) { "mypy" } else { "mypy ." }),
    ];
    let configured_tools = tools.into_iter().filter(|&(is_configured, _)| is_configured);
    configured_tools.map(|(_, command)| python::format_tool_command(project, command)).collect()
}

/// Returns whether mypy's configuration names what to check. An argument would override that.
fn has_mypy_targets(project: &ProjectFiles) -> bool {
    const KEYS: [&str; 3] = ["files", "packages", "modules"];
    let settings = &project.read_toml("pyproject.toml")["tool"]["mypy"];
    let ini_text =
        ["mypy.ini", ".mypy.ini", "setup.cfg"].map(|name| project.read_text(name)).join("\n");
    let lines = ini_text.lines().skip_while(|line| line.trim() != "[mypy]").skip(1);
    let mut ini_keys = lines
        .take_while(|line| !line.starts_with('['))
        .filter_map(|line| line.split(['=', ':']).next());
    KEYS.iter().any(|key| !settings[key].is_null())
        || ini_keys.any(|key| KEYS.contains(&key.trim()))
}

/// Returns whether a GitHub workflow runs `tool`, which then needs no configuration file.
fn is_run_by_workflow(project: &ProjectFiles, tool: &str) -> bool {
    let is_workflow = |path: &Path| has_extension(path, "yml yaml");
    project.find_files(WORKFLOW_DIRECTORY, 1, is_workflow).iter().any(|path| {
        // A toolchain's list of components names a tool without running it.
        let text = project.read_text(path);
        let mut lines = text.lines().filter(|line| !line.contains("component"));
        lines.any(|line| shell::find_known_tools(line).iter().any(|name| name == tool))
    })
}
