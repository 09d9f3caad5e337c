//! Detects the check and the setup of a Python project.
//!
//! The commands name no environment: they use the one that is active, which in a slot is its own.

mod dependencies;
mod pytest_config;
mod runner;

use std::path::Path;

use serde_json::Value;

use self::dependencies::{TestDependencies, is_uv_workspace};
use self::runner::TestRunner;
use super::inputs::{has_extension, is_python_manifest};
use super::project_files::ProjectFiles;
use tickoff_util::text::quote_for_shell;

const PIP_INSTALL: &str = "python3 -m pip install";
/// A program in the slot's environment that runs after a failed install. Building a project
/// downloads its build backend, so it fails offline. This program succeeds if no package index is
/// reachable and the user's packages already satisfy the project.
pub const OFFLINE_FALLBACK: &str = "tickoff-verify-packages";

enum Installer {
    Pip,
    Poetry,
    Uv,
}

pub fn get_check(project: &ProjectFiles) -> Option<String> {
    let pyproject = project.read_toml("pyproject.toml");
    let runner = TestRunner::detect(project, &pyproject)?;
    let interpreter = match get_installer(project, &pyproject) {
        Installer::Uv => {
            let dependencies = TestDependencies::select(project, &pyproject);
            let is_pytest_missing = runner.is_pytest() && !dependencies.has_pytest;
            let with_pytest = if is_pytest_missing { " --with pytest" } else { "" };
            format!("uv run {}{with_pytest} python", format_uv_options(&pyproject, &dependencies))
        }
        Installer::Poetry => "poetry run python".into(),
        // A project that is not installed has no other way to import from `src`.
        Installer::Pip if has_source_directory(project) => {
            r#"PYTHONPATH="$PWD/src${PYTHONPATH:+:$PYTHONPATH}" python3"#.into()
        }
        Installer::Pip => "python3".into(),
    };
    let commands = runner.get_arguments().into_iter();
    Some(
        commands
            .map(|arguments| format!("{interpreter} {arguments}"))
            .collect::<Vec<_>>()
            .join(" && "),
    )
}

pub fn get_setup(project: &ProjectFiles) -> Option<String> {
    if !has_manifest(project) {
        return None;
    }
    let pyproject = project.read_toml("pyproject.toml");
    let dependencies = TestDependencies::select(project, &pyproject);
    match get_installer(project, &pyproject) {
        Installer::Uv => Some(format!("uv sync {}", format_uv_options(&pyproject, &dependencies))),
        Installer::Poetry => Some(format_poetry_setup(project, &pyproject, &dependencies)),
        Installer::Pip => {
            // Without tests, a manifest usually lists tools, such as a documentation generator.
            let runner = TestRunner::detect(project, &pyproject)?;
            let is_pytest_missing = runner.is_pytest() && !dependencies.has_pytest;
            format_pip_setup(project, &pyproject, &dependencies, is_pytest_missing)
        }
    }
}

/// Returns `command` so that it finds a tool in the project's environment, and installs nothing.
pub fn format_tool_command(project: &ProjectFiles, command: &str) -> String {
    match get_installer(project, &project.read_toml("pyproject.toml")) {
        Installer::Uv => format!("uv run --no-sync {command}"),
        Installer::Poetry => format!("poetry run {command}"),
        Installer::Pip => command.into(),
    }
}

pub fn is_standalone(root: &ProjectFiles, subproject: &ProjectFiles) -> bool {
    let runner = TestRunner::detect(root, &root.read_toml("pyproject.toml"));
    let path = subproject.directory.strip_prefix(&root.directory).ok();
    !runner.zip(path).is_some_and(|(runner, path)| runner.is_collecting(root, path))
}

fn has_manifest(project: &ProjectFiles) -> bool {
    !project.list_files(is_python_manifest).is_empty()
        || !dependencies::list_requirements_files(project).is_empty()
}

fn has_source_directory(project: &ProjectFiles) -> bool {
    let is_python = |path: &Path| has_extension(path, "py");
    !project.has_file("src/__init__.py") && !project.find_files("src", 3, is_python).is_empty()
}

fn get_installer(project: &ProjectFiles, pyproject: &Value) -> Installer {
    let poetry = &pyproject["tool"]["poetry"];
    let uses_poetry = project.has_file("poetry.lock")
        || !poetry["dependencies"].is_null()
        || !poetry["group"].is_null();
    if has_uv_lock(project) && (project.has_program)("uv") {
        Installer::Uv
    } else if uses_poetry && (project.has_program)("poetry") {
        Installer::Poetry
    } else {
        Installer::Pip
    }
}

/// Returns whether `project` has a `uv.lock`, or belongs to a uv workspace whose root has one.
fn has_uv_lock(project: &ProjectFiles) -> bool {
    let mut ancestors = project.directory.ancestors().map(|directory| project.join(directory));
    project.has_file("uv.lock")
        || project.has_file("pyproject.toml")
            && ancestors.any(|root| {
                root.has_file("uv.lock") && is_uv_workspace(&root.read_toml("pyproject.toml"))
            })
}

fn format_uv_options(pyproject: &Value, dependencies: &TestDependencies) -> String {
    let default_groups = &pyproject["tool"]["uv"]["default-groups"];
    let is_default = |group: &String| match default_groups {
        Value::Null => group == "dev",
        Value::Array(groups) => groups.iter().any(|default| default == group),
        _ => true,
    };
    let groups = dependencies.groups.iter().filter(|group| !is_default(group));
    format!(
        "--locked{}{}{}",
        if is_uv_workspace(pyproject) { " --all-packages" } else { "" },
        format_options("--extra", &dependencies.extras),
        format_options("--group", groups),
    )
}

fn format_poetry_setup(
    project: &ProjectFiles,
    pyproject: &Value,
    dependencies: &TestDependencies,
) -> String {
    let poetry = &pyproject["tool"]["poetry"];
    let groups = dependencies.groups.iter().chain(&dependencies.poetry_groups);
    let optional_groups = groups.filter(|group| poetry["group"][group]["optional"] == true);
    format!(
        "{}poetry install --no-interaction{}{}{}",
        if project.has_file("poetry.lock") { "poetry check --lock && " } else { "" },
        if is_poetry_package_missing(project, pyproject) { " --no-root" } else { "" },
        format_options("--extras", &dependencies.extras),
        format_options("--with", optional_groups),
    )
}

/// Returns whether `poetry install` would fail, because no module has the project's name.
fn is_poetry_package_missing(project: &ProjectFiles, pyproject: &Value) -> bool {
    let poetry = &pyproject["tool"]["poetry"];
    let name = pyproject["project"]["name"].as_str().or(poetry["name"].as_str());
    let module = name.unwrap_or_default().to_lowercase().replace(['-', '.'], "_");
    let has_module = ["", "src"].iter().any(|parent| {
        let path = project.directory.join(parent).join(&module);
        path.is_dir() || path.with_extension("py").is_file()
    });
    !has_module && poetry["packages"].is_null() && poetry["package-mode"] != false
}

fn format_pip_setup(
    project: &ProjectFiles,
    pyproject: &Value,
    dependencies: &TestDependencies,
    is_pytest_missing: bool,
) -> Option<String> {
    let files = &dependencies.requirements_files;
    let is_declared_in_pyproject = !pyproject["project"].is_null() && files.is_empty();
    // Without `[tool.setuptools]`, setuptools refuses to build several top-level packages.
    let has_setuptools_config = !pyproject["tool"]["setuptools"].is_null();
    let is_package = project.has_file("setup.py")
        || !pyproject["build-system"].is_null()
            && pyproject["tool"]["poetry"]["package-mode"] != false
        || has_setuptools_config && is_declared_in_pyproject;
    // Each source gets its own command, because pip rejects other requirements beside a file with
    // hashes.
    let mut arguments = Vec::new();
    if !files.is_empty() {
        arguments.push(format_options("-r", files));
    }
    if is_package {
        let extras = dependencies.extras.join(",");
        let target = if extras.is_empty() { ".".into() } else { format!(".[{extras}]") };
        arguments.push(format_options("-e", [target]));
    } else if is_declared_in_pyproject {
        let specifiers = dependencies::list_specifiers(pyproject, &dependencies.extras);
        let quoted_specifiers: String =
            specifiers.iter().map(|text| format!(" {}", quote_for_shell(text))).collect();
        if !quoted_specifiers.is_empty() {
            arguments.push(quoted_specifiers);
        }
    }
    if !dependencies.groups.is_empty() {
        arguments.push(" 'pip>=25.1'".into());
        arguments.push(format_options("--group", &dependencies.groups));
    }
    if arguments.is_empty() && !is_declared_in_pyproject {
        return None;
    }
    // pip does not read Poetry's groups.
    if is_pytest_missing || !dependencies.poetry_groups.is_empty() {
        arguments.push(" pytest".into());
    }
    let commands: Vec<_> = arguments.iter().map(|rest| format!("{PIP_INSTALL}{rest}")).collect();
    let command = commands.join(" && ");
    let always_needs_index = is_package || !dependencies.groups.is_empty();
    let command =
        if always_needs_index { format!("({command} || {OFFLINE_FALLBACK})") } else { command };
    (!command.is_empty()).then_some(command)
}

fn format_options(option: &str, values: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    values
        .into_iter()
        .map(|value| format!(" {option} {}", quote_for_shell(value.as_ref())))
        .collect()
}
