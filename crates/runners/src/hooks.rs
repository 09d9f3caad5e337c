//! Makes every Python and Node process of a command load a hook, which records the test runners.
//!
//! The hooks are in `hooks/`. Each starts with a small file that only detects a runner.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::environment::get_variable;
use tickoff_sys::process::SpawnContext;

macro_rules! embed_files {
    ($directory:literal: $($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("hooks/", $directory, "/", $name)))),*]
    };
}

/// Coverage tools ignore a directory of this name, so the hook does not affect a threshold.
const NODE_DIRECTORY: &str = "node_modules";
const NODE_FILES: &[(&str, &str)] = embed_files!("node":
    "hook.cjs",
    "jest.cjs",
    "jest-filter.cjs",
    "mocha.cjs",
    "node-test.cjs",
    "record.cjs",
    "vitest.cjs",
);
const PYTHON_DIRECTORY: &str = "python";
const PYTHON_FILES: &[(&str, &str)] = embed_files!("python":
    "sitecustomize.py",
    "_tickoff_finder.py",
    "_tickoff_pytest.py",
    "_tickoff_record.py",
    "_tickoff_unittest.py",
);

/// The programs that start an interpreter. Each has a shim, because a command such as
/// `PYTHONPATH=src pytest` replaces the variable that loads the hook.
const LAUNCHERS: [(&str, Interpreter); 7] = [
    ("coverage", Interpreter::Python),
    ("node", Interpreter::Node),
    ("poetry", Interpreter::Python),
    ("pytest", Interpreter::Python),
    ("python", Interpreter::Python),
    ("python3", Interpreter::Python),
    ("uv", Interpreter::Python),
];
/// With these options, Node refuses to read the hook.
const NODE_PERMISSION_OPTIONS: [&str; 2] = ["--experimental-permission", "--permission"];

#[derive(Clone, Copy)]
enum Interpreter {
    Node,
    Python,
}

impl Interpreter {
    fn get_variable_name(self) -> &'static str {
        match self {
            Self::Node => "NODE_OPTIONS",
            Self::Python => "PYTHONPATH",
        }
    }

    /// Returns the variable's `value`, changed so that it loads the hook in `directory` first.
    fn prepend_hook(self, directory: &Path, value: &OsStr) -> OsString {
        let (mut result, separator) = match self {
            Self::Node => (format_require_option(directory).into(), " "),
            Self::Python => (directory.join(PYTHON_DIRECTORY).into_os_string(), ":"),
        };
        if value.as_bytes().starts_with(result.as_bytes()) {
            return value.to_owned();
        }
        if !value.is_empty() {
            result.extend([OsStr::new(separator), value]);
        }
        result
    }
}

fn format_require_option(directory: &Path) -> String {
    let path = directory.join(NODE_DIRECTORY).join("hook.cjs");
    format!(r#"--require "{}""#, path.to_string_lossy().replace('\\', r"\\").replace('"', r#"\""#))
}

/// Writes the hooks into the recorder's `directory`.
pub fn install(directory: &Path) -> Result<()> {
    for (subdirectory, files) in [(NODE_DIRECTORY, NODE_FILES), (PYTHON_DIRECTORY, PYTHON_FILES)] {
        let hook_directory = directory.join(subdirectory);
        fs_err::create_dir(&hook_directory)?;
        for (name, content) in files {
            fs_err::write(hook_directory.join(name), content)?;
        }
    }
    Ok(())
}

pub fn extend_environment(directory: &Path, context: &mut SpawnContext) {
    for interpreter in [Interpreter::Node, Interpreter::Python] {
        let name = interpreter.get_variable_name();
        let value = get_variable(context, name).unwrap_or_default();
        context.env.push((name, Some(interpreter.prepend_hook(directory, &value))));
    }
}

pub fn list_launcher_names() -> impl Iterator<Item = &'static str> {
    LAUNCHERS.into_iter().map(|(name, _)| name)
}

/// Makes `command` load the hook in `directory`, if the shim `name` starts an interpreter.
pub fn restore_hook(name: &str, arguments: &[OsString], directory: &Path, command: &mut Command) {
    let Some((_, interpreter)) = LAUNCHERS.iter().find(|(launcher, _)| *launcher == name) else {
        return;
    };
    let variable_name = interpreter.get_variable_name();
    let value = std::env::var_os(variable_name).unwrap_or_default();
    let options = value.to_string_lossy();
    let mut words = options.split(' ').chain(arguments.iter().filter_map(|word| word.to_str()));
    if name == "node" && words.any(|word| NODE_PERMISSION_OPTIONS.contains(&word)) {
        command.env(variable_name, options.replace(&format_require_option(directory), ""));
    } else {
        command.env(variable_name, interpreter.prepend_hook(directory, &value));
    }
}
