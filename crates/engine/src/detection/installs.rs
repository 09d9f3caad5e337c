//! Decides whether a setup command must run again after a change to source files.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::inputs::is_requirements_file;
use super::{ProjectFiles, node, python};
use tickoff_util::text::contains_word;

const NODE_INSTALL_SCRIPTS: &str =
    "preinstall install postinstall prepublish preprepare prepare postprepare";
/// Scripts that install git hooks, patch dependencies or verify the package manager.
const SOURCE_INDEPENDENT_SCRIPTS: [&str; 7] = [
    "husky",
    "husky install",
    "is-ci || husky",
    "lefthook install",
    "simple-git-hooks",
    "patch-package",
    "npx only-allow pnpm",
];
/// Text in a Python manifest that indicates compilation, code generation or a copied package.
const PYTHON_BUILD_MARKERS: &str = "ext_modules ext-modules cmdclass cffi_modules rust_extensions \
    maturin mesonpy scikit_build setuptools-rust .hooks. force-include tool.poetry.build build.py \
    backend-path";

/// Returns whether the result of the setup `command`, run in `directory`, depends only on
/// manifests. Returns false for every command that it does not recognize.
pub fn is_dependency_install(command: &str, directory: &Path) -> bool {
    let Some(commands) = split_commands(command) else { return false };
    let root = ProjectFiles::with_untracked_files(directory);
    commands.iter().all(|(path, argv)| {
        let argv: Vec<_> = argv.iter().map(String::as_str).collect();
        is_install_command(&root.join(path), &argv)
    })
}

/// Splits a list of simple commands into each one's working directory and argv.
fn split_commands(command: &str) -> Option<Vec<(PathBuf, Vec<String>)>> {
    if command.contains(['`', '$', '#']) {
        return None;
    }
    // A quoted operator is split too, which yields an invalid or unrecognized command.
    let separated = command.replace("||", "&&").replace([';', '\n', '|'], "&&");
    let mut commands = Vec::new();
    let mut directories = vec![PathBuf::new()];
    for text in separated.split('&').map(str::trim) {
        let body = text.trim_start_matches('(');
        for _ in body.len()..text.len() {
            directories.push(directories.last()?.clone());
        }
        let words = shlex::split(body.trim_end_matches(')'))?;
        let argv: Vec<_> = words.into_iter().skip_while(|word| word.contains('=')).collect();
        match argv.as_slice() {
            [] => {}
            [program, path] if program == "cd" => directories.last_mut()?.push(path),
            _ => commands.push((directories.last()?.clone(), argv)),
        }
        for _ in body.trim_end_matches(')').len()..body.len() {
            directories.pop();
        }
    }
    Some(commands)
}

fn is_install_command(project: &ProjectFiles, argv: &[&str]) -> bool {
    let Some((program, arguments)) = argv.split_first() else { return true };
    let program = program.rsplit('/').next().unwrap_or_default();
    // These run the install in a directory that is not inspected here.
    let has_directory_option = arguments.iter().any(|argument| {
        let option = argument.split('=').next().unwrap_or_default();
        contains_word("--prefix --cwd --dir -C --directory --project --working-dir", option)
    });
    match (program, arguments) {
        _ if has_directory_option => false,
        (program, ["-m", rest @ ..]) if program.starts_with("python") => {
            rest.first() == Some(&"venv") || is_install_command(project, rest)
        }
        ("pip" | "pip3", ["install", rest @ ..]) | ("uv", ["pip", "install", rest @ ..]) => {
            are_requirements_source_independent(project, rest)
        }
        ("uv", ["sync", rest @ ..]) | ("poetry", ["install" | "sync", rest @ ..]) => {
            !rest.contains(&"--no-editable") && is_pure_python(project)
        }
        ("npm" | "pnpm" | "yarn" | "bun", ["ci" | "install" | "i", rest @ ..]) => {
            is_node_install_source_independent(project, rest.contains(&"--ignore-scripts"))
        }
        ("yarn", []) => is_node_install_source_independent(project, false),
        ("composer", ["install", rest @ ..]) => {
            let manifest = project.read_text("composer.json");
            rest.iter().all(|argument| !argument.contains("-o") && !argument.contains("classmap"))
                && ["classmap", "optimize-autoloader", "\"post-", "\"pre-"]
                    .iter()
                    .all(|marker| !manifest.contains(marker))
        }
        ("poetry", ["check", ..])
        | ("uv", ["venv", ..])
        | ("bundle" | "deno", ["install", ..])
        | ("mix", ["deps.get", ..])
        | ("go", ["mod", "download", ..])
        | ("cargo", ["fetch", ..])
        | ("dotnet", ["restore", ..])
        | (python::OFFLINE_FALLBACK, []) => true,
        _ => false,
    }
}

/// Returns whether `pip install` with `arguments` reads no source file. A local package qualifies
/// only if it is editable.
fn are_requirements_source_independent(project: &ProjectFiles, arguments: &[&str]) -> bool {
    let mut arguments = arguments.iter().copied();
    while let Some(argument) = arguments.next() {
        let is_independent = match argument {
            "-e" | "--editable" => {
                let target = arguments.next().and_then(|target| target.split('[').next());
                is_pure_python(&project.join(target.unwrap_or_default()))
            }
            "-r" | "--requirement" => {
                let path = Path::new(arguments.next().unwrap_or_default());
                is_requirements_file(path) && !has_local_requirement(&project.read_text(path))
            }
            "-f" | "--find-links" | "-i" | "--index-url" | "--extra-index-url" => {
                arguments.next().is_some()
            }
            _ => !is_local_path(argument),
        };
        if !is_independent {
            return false;
        }
    }
    true
}

fn has_local_requirement(requirements: &str) -> bool {
    requirements.lines().map(str::trim).any(|line| {
        let requirement = line.split(" #").next().unwrap_or_default();
        !line.starts_with(['#', '-']) && is_local_path(requirement) || line.starts_with("-e")
    })
}

fn is_local_path(requirement: &str) -> bool {
    requirement.starts_with('.')
        || requirement.contains("file:")
        || requirement.contains('/') && !requirement.contains("://")
}

/// Returns whether an editable install of the project and its local dependencies only links their
/// sources.
fn is_pure_python(project: &ProjectFiles) -> bool {
    let pyproject = project.read_toml("pyproject.toml");
    let tool = &pyproject["tool"];
    let is_copied = |source: &Value| {
        !source["path"].is_null() && source["editable"] != true && source["develop"] != true
    };
    let has_copied_dependency = [&tool["uv"]["sources"], &tool["poetry"]["dependencies"]]
        .iter()
        .filter_map(|table| table.as_object())
        .any(|table| table.values().any(is_copied));
    let manifests = project
        .find_files("", 3, |path| path.ends_with("pyproject.toml") || path.ends_with("setup.py"));
    !has_copied_dependency
        && manifests.iter().map(|path| project.read_text(path)).all(|text| {
            PYTHON_BUILD_MARKERS.split_whitespace().all(|marker| !text.contains(marker))
        })
}

fn is_node_install_source_independent(project: &ProjectFiles, ignores_scripts: bool) -> bool {
    let packages = std::iter::once(project.clone()).chain(node::list_members(project));
    packages.into_iter().all(|package| {
        let text = package.read_text("package.json");
        let scripts = &package.read_json("package.json")["scripts"];
        let runs_build = package.has_file("binding.gyp")
            // Prisma generates its client from the schema when it is installed.
            || text.contains("\"@prisma/client\"")
            || NODE_INSTALL_SCRIPTS
                .split_whitespace()
                .filter_map(|name| scripts[name].as_str())
                .any(|script| !SOURCE_INDEPENDENT_SCRIPTS.contains(&script));
        let has_copied_dependency = text.contains("\"file:") || text.contains("\"injected\"");
        !has_copied_dependency && (ignores_scripts || !runs_build)
    })
}
