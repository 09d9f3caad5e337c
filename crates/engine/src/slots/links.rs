//! Validates the paths given to `--link`, which every slot shares with the user's checkout.

use std::path::{Component, Path, PathBuf};

use anyhow::Result;
use ignore::WalkBuilder;
use tickoff_sys::git::Repo;
use tickoff_util::diagnostic::error_with_hint;

use super::location::LEGACY_SLOT_PARENT;

/// A linked directory's name, a marker file beside it, and the command that installs it. The first
/// match applies.
const INSTALL_COMMANDS: [(&str, &str, &str); 8] = [
    ("node_modules", "pnpm-lock.yaml", "pnpm install"),
    ("node_modules", "yarn.lock", "yarn install"),
    ("node_modules", "bun.lock", "bun install"),
    ("node_modules", "package-lock.json", "npm ci"),
    ("node_modules", "package.json", "npm install"),
    ("vendor", "composer.json", "composer install"),
    (".venv", "uv.lock", "uv sync"),
    (".venv", "poetry.lock", "poetry install"),
];

/// Returns `name` without `.` components. Fails unless it is an untracked path in the checkout that
/// does not refer to tracked files.
pub async fn validate_link(repo: &Repo, name: &Path) -> Result<PathBuf> {
    let name: PathBuf = name.components().filter(|part| *part != Component::CurDir).collect();
    let is_relative = name.components().all(|part| matches!(part, Component::Normal(_)));
    if !is_relative
        || name.starts_with(".git")
        || name.starts_with(LEGACY_SLOT_PARENT)
        || !repo.root.join(&name).exists()
    {
        return Err(error_with_hint(
            "no such file or directory in the checkout",
            "pass --link a path that is relative to the repository root",
        ));
    }
    if is_tracked(repo, &name).await? {
        return Err(error_with_hint(
            "git tracks it, so every slot has its own copy",
            "pass --link only untracked or ignored paths",
        ));
    }
    match find_linked_source(repo, &name).await? {
        Some(source) => Err(error_with_hint(
            format!("it refers to your checkout's {source}, so a check would test the wrong code"),
            format_install_hint(&repo.root.join(&name)),
        )),
        None => Ok(name),
    }
}

/// Returns the alternative to linking the dependencies in `directory`.
fn format_install_hint(directory: &Path) -> String {
    let is_virtual_environment = directory.join("pyvenv.cfg").exists();
    let command = INSTALL_COMMANDS.iter().find(|(name, marker, _)| {
        (directory.ends_with(name) || is_virtual_environment && *name == ".venv")
            && directory.with_file_name(marker).exists()
    });
    match command {
        Some((.., command)) => format!("install in each slot instead, as with --setup '{command}'"),
        None if is_virtual_environment => {
            "omit the link, as each slot gets a separate Python environment".into()
        }
        None => "install in each slot instead, by passing the install command to --setup".into(),
    }
}

async fn is_tracked(repo: &Repo, path: &Path) -> Result<bool> {
    let command = repo.git.command(["ls-files", "--"]).arg(Path::new(".").join(path));
    Ok(!command.read_bytes().await?.is_empty())
}

/// Returns the tracked path that a workspace link or an editable Python install under `name`
/// points to.
async fn find_linked_source(repo: &Repo, name: &Path) -> Result<Option<String>> {
    let Ok(link_target) = repo.root.join(name).canonicalize() else { return Ok(None) };
    // Deep enough for `@scope/package`, and for `lib/python3.x/site-packages/x.pth`.
    let depth = if link_target.join("pyvenv.cfg").exists() { 4 } else { 2 };
    let mut targets = vec![link_target.clone()];
    let walk =
        WalkBuilder::new(&link_target).standard_filters(false).max_depth(Some(depth)).build();
    for entry in walk.flatten() {
        let name = entry.file_name().to_string_lossy();
        if entry.path_is_symlink() {
            let target = entry.path().canonicalize().ok();
            targets.extend(target.filter(|target| !target.starts_with(&link_target)));
        } else if name.ends_with(".pth")
            || name.ends_with(".egg-link")
            || name.starts_with("__editable__")
        {
            let text = std::fs::read_to_string(entry.path()).unwrap_or_default();
            targets.extend(text.split(['\n', '\'', '"']).map(PathBuf::from));
        }
    }
    for relative_path in targets.iter().filter_map(|target| target.strip_prefix(&repo.root).ok()) {
        if is_tracked(repo, relative_path).await? {
            return Ok(Some(Path::new(".").join(relative_path).display().to_string()));
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_install_hint_fits_the_linked_directory() {
        let root = tempfile::tempdir().unwrap();
        let create_file = |path| fs_err::write(root.path().join(path), "").unwrap();
        let get_hint = |name| format_install_hint(&root.path().join(name));
        fs_err::create_dir(root.path().join("env")).unwrap();
        create_file("env/pyvenv.cfg");
        create_file("yarn.lock");
        assert!(get_hint("node_modules").contains("'yarn install'"));
        assert!(get_hint("env").contains("Python environment"));
        create_file("uv.lock");
        assert!(get_hint("env").contains("'uv sync'"));
    }
}
