//! Separate caches for sandboxed commands. The user's caches hold code that runs outside the sandbox.

use std::path::PathBuf;

use anyhow::Result;
use etcetera::BaseStrategy;

use crate::fs;

/// The variable that relocates each cache, and the name of its directory.
const CACHES: [(&str, &str); 8] = [
    ("BUN_INSTALL_CACHE_DIR", "bun"),
    ("CARGO_HOME", "cargo"),
    ("GOCACHE", "go-build"),
    ("GOMODCACHE", "go-modules"),
    ("GRADLE_USER_HOME", "gradle"),
    ("XDG_CACHE_HOME", "other"),
    ("YARN_GLOBAL_FOLDER", "yarn"),
    ("npm_config_cache", "npm"),
];

/// Returns the variable and the directory of each cache.
pub fn list_directories() -> Result<Vec<(&'static str, PathBuf)>> {
    let root = get_root_directory()?;
    Ok(CACHES.map(|(variable, name)| (variable, root.join(name))).into())
}

pub fn create_directories() -> Result<()> {
    list_directories()?.iter().try_for_each(|(_, directory)| fs::create_private_dir(directory))?;
    // Cargo keeps its settings, such as a registry mirror, in the same directory as its cache.
    let cargo_home = super::SandboxRequirements::resolve_directory("CARGO_HOME", ".cargo");
    if let Some(settings) =
        cargo_home.map(|directory| directory.join("config.toml")).filter(|file| file.exists())
    {
        // The link already exists after the first run.
        _ = std::os::unix::fs::symlink(settings, get_root_directory()?.join("cargo/config.toml"));
    }
    Ok(())
}

fn get_root_directory() -> Result<PathBuf> {
    Ok(etcetera::choose_base_strategy()?.cache_dir().join("tickoff/sandbox"))
}
