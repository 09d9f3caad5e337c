//! Restricts an agent's file tools to its project, for harnesses that have no such mode.
//!
//! Before each edit, the harness runs this binary with [`SUBCOMMAND`] and the tool call as JSON on
//! standard input. This prevents a mistaken path. It is no sandbox, because commands are not restricted.

use std::env;
use std::path::{Component, Path, PathBuf};
use std::process::{Command, ExitCode};
use std::sync::LazyLock;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::json::get_str;
use crate::request::LaunchRequest;
use crate::slot_paths::find_repository_root;

/// The first argument that makes the binary run as the hook.
pub const SUBCOMMAND: &str = "__check-edit";
pub(crate) const EXECUTABLE_VARIABLE: &str = "TICKOFF_EDIT_HOOK";
/// Starts the reason that the agent receives as the tool's result.
pub(crate) const DENIAL_PREFIX: &str = "tickoff denied the edit of ";
/// A JSON array of canonical paths. The first is the project's.
const DIRECTORIES_VARIABLE: &str = "TICKOFF_EDITABLE_DIRECTORIES";
const PATH_PARAMETERS: [&str; 3] = ["file_path", "notebook_path", "path"];
const DENIAL_EXIT_CODE: u8 = 2;

/// After an upgrade, Linux appends a suffix to the path, which itself names the newer binary.
static EXECUTABLE_PATH: LazyLock<Option<String>> = LazyLock::new(|| {
    Some(env::current_exe().ok()?.to_str()?.trim_end_matches(" (deleted)").to_owned())
});

/// Sets the hook's variables on `command`. `added_directories` are editable too. Returns false if the
/// hook must not be installed. The sandbox has its own rules, which include `--sandbox-write`.
pub(crate) fn set_hook_variables(
    command: &mut Command,
    request: &LaunchRequest,
    added_directories: &[&str],
) -> bool {
    let directories = serde_json::to_string(&list_editable_directories(request, added_directories));
    match (&*EXECUTABLE_PATH, directories) {
        (Some(executable), Ok(directories)) if !request.options.is_sandboxed => {
            command.env(EXECUTABLE_VARIABLE, executable).env(DIRECTORIES_VARIABLE, directories);
            true
        }
        _ => false,
    }
}

/// Returns the canonical paths of the project, of linked and `added_directories`, and of the temporary
/// directories.
pub(crate) fn list_editable_directories(
    request: &LaunchRequest,
    added_directories: &[&str],
) -> Vec<PathBuf> {
    let resolve = |path: &Path| resolve_path(request.directory, path);
    let project_root = find_repository_root(request.directory).unwrap_or(request.directory);
    let repositories = [Some(project_root), request.options.checkout_root.as_deref()];
    let repositories: Vec<_> = repositories.into_iter().flatten().filter_map(resolve).collect();
    // A temporary directory around a repository would include the user's files or other slots.
    let temp_directories = [env::temp_dir(), "/tmp".into()]
        .into_iter()
        .filter_map(|directory| resolve(&directory))
        .filter(|directory| !repositories.iter().any(|root| root.starts_with(directory)));
    std::iter::once(project_root)
        .chain(request.options.linked_directories.iter().map(PathBuf::as_path))
        .chain(added_directories.iter().map(Path::new))
        .filter_map(resolve)
        .chain(temp_directories)
        .collect()
}

/// Runs this process as the hook. It prints the reason for a denial on standard error.
pub fn main() -> Result<ExitCode> {
    let describe_usage = || format!("{SUBCOMMAND} is internal");
    let directories = env::var(DIRECTORIES_VARIABLE).with_context(describe_usage)?;
    let directories: Vec<PathBuf> = serde_json::from_str(&directories)?;
    let call = serde_json::from_reader(std::io::stdin().lock()).with_context(describe_usage)?;
    let Some(path) = find_denied_path(&call, &directories) else {
        return Ok(ExitCode::SUCCESS);
    };
    let project_root = directories.first().with_context(describe_usage)?.display();
    eprintln!("{DENIAL_PREFIX}{path}: it is outside the project. Edit files in {project_root}.");
    Ok(ExitCode::from(DENIAL_EXIT_CODE))
}

/// Returns the path that `call` would edit, unless it is in one of `directories`.
fn find_denied_path<'a>(call: &'a Value, directories: &[PathBuf]) -> Option<&'a str> {
    let is_editable = |path: &str| {
        let path = Path::new(path.trim().trim_start_matches("file://"));
        resolve_path(Path::new(get_str(&call["cwd"])), path)
            .is_some_and(|path| directories.iter().any(|directory| path.starts_with(directory)))
    };
    let mut paths = PATH_PARAMETERS.iter().filter_map(|name| call["tool_input"][name].as_str());
    paths.find(|path| !is_editable(path))
}

/// Expands `~` in `path`, joins it to `directory`, and resolves `..` and symbolic links. The path
/// need not exist. Returns `None` if it contains a dangling link.
fn resolve_path(directory: &Path, path: &Path) -> Option<PathBuf> {
    let path = match path.strip_prefix("~") {
        Ok(suffix) => env::home_dir()?.join(suffix),
        Err(_) => directory.join(path),
    };
    let mut resolved = PathBuf::new();
    for component in path.components() {
        if component == Component::ParentDir {
            resolved.pop();
            continue;
        }
        resolved.push(component);
        if resolved.symlink_metadata().is_ok() {
            resolved = resolved.canonicalize().ok()?;
        }
    }
    Some(resolved)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use serde_json::json;

    use super::*;
    use crate::options::AgentOptions;
    use crate::request::SessionState;

    #[test]
    fn only_paths_that_resolve_into_an_editable_directory_are_allowed() {
        let temp_directory = tempfile::tempdir().unwrap();
        let root = temp_directory.path();
        for path in ["slot-1/.git", "slot-1/app", "slot-10", "checkout/data", "added"] {
            std::fs::create_dir_all(root.join(path)).unwrap();
        }
        let directory = root.join("slot-1/app");
        for (name, target) in
            [("data", "checkout/data"), ("link", "checkout"), ("dangling", "checkout/missing")]
        {
            symlink(root.join(target), directory.join(name)).unwrap();
        }
        let options = AgentOptions {
            checkout_root: Some(root.join("checkout")),
            linked_directories: vec![root.join("checkout/data")],
            ..AgentOptions::default()
        };
        let session = SessionState::generate();
        let placeholders = LaunchRequest::with_placeholders(&options, &session);
        let request = LaunchRequest { directory: &directory, ..placeholders };
        let directories = list_editable_directories(&request, &["../../added"]);

        let is_allowed = |path: &str| {
            let call = json!({"cwd": directory, "tool_input": {"file_path": path}});
            find_denied_path(&call, &directories).is_none()
        };
        let slot_path = directory.join("new/file").display().to_string();
        for path in ["file", "../file", "data/file", "../../added/file", &slot_path] {
            assert!(is_allowed(path), "{path}");
        }
        let checkout_url = format!("file://{}/checkout/file", root.display());
        for path in
            ["../../slot-10/file", "missing/../../../file", "link/file", "dangling", &checkout_url]
        {
            assert!(!is_allowed(path), "{path}");
        }
    }

    #[test]
    fn a_tilde_is_the_home_directory() {
        let resolve = |path: &Path| resolve_path(Path::new("/slot"), path);
        assert_eq!(resolve(Path::new("~/file")), resolve(&env::home_dir().unwrap().join("file")));
    }
}
