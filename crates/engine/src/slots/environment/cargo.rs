//! Gives each slot its own Cargo target and build directories.
//!
//! Cargo identifies a workspace's packages by relative path and modification time, so in a shared
//! directory it would reuse one slot's artifacts for another slot.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::query::query_tool;
use super::variables::{Variables, get_path_variable};
use tickoff_sys::sandbox::SandboxRequirements;

#[derive(Default)]
pub struct CargoDirectories {
    target: DirectoryLocation,
    build: DirectoryLocation,
}

#[derive(Debug, Default, PartialEq)]
enum DirectoryLocation {
    /// Cargo's default, which is inside each workspace.
    #[default]
    Default,
    /// A path relative to the slot, equal to the configured path relative to the checkout.
    InSlot(PathBuf),
    /// In the slot's private directory.
    Private,
}

#[derive(Deserialize)]
struct CargoMetadata {
    workspace_root: PathBuf,
    target_directory: PathBuf,
    /// Reported since Cargo 1.91.
    build_directory: Option<PathBuf>,
}

impl CargoDirectories {
    /// Reads Cargo's configuration for the checkout at `root`. `manifests` are relative to `root`.
    pub async fn inspect(root: &Path, manifests: &[PathBuf]) -> Self {
        let manifest = manifests.iter().find(|path| path.ends_with("Cargo.toml"));
        let metadata = match manifest.and_then(|path| path.parent()) {
            Some(directory) => read_metadata(&root.join(directory)).await,
            None => None,
        };
        let mut directories = match metadata {
            Some(metadata) => Self::from_metadata(&metadata, root),
            // A task may still create a Cargo project.
            None => Self::from_user_config(),
        };
        // A directory that only a variable names may not be ignored by git.
        if ["CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR"].into_iter().any(is_variable_set) {
            directories.target = DirectoryLocation::Private;
        }
        if is_variable_set("CARGO_BUILD_BUILD_DIR") {
            directories.build = DirectoryLocation::Private;
        }
        directories
    }

    pub fn get_variables(&self, slot_directory: &Path, private_directory: &Path) -> Variables {
        let settings = [
            ("CARGO_TARGET_DIR", &self.target, "cargo-target"),
            ("CARGO_BUILD_BUILD_DIR", &self.build, "cargo-build"),
        ];
        let variables = settings.into_iter().filter_map(|(name, location, private_name)| {
            let directory = match location {
                DirectoryLocation::Default => return None,
                DirectoryLocation::InSlot(path) => slot_directory.join(path),
                DirectoryLocation::Private => private_directory.join(private_name),
            };
            Some((name, Some(directory.into())))
        });
        variables.collect()
    }

    fn from_metadata(metadata: &CargoMetadata, root: &Path) -> Self {
        let select_location = |directory: &Path, default: &Path| match directory.strip_prefix(root)
        {
            _ if directory == default => DirectoryLocation::Default,
            Ok(path) if !path.iter().any(|name| name == "..") => {
                DirectoryLocation::InSlot(path.to_owned())
            }
            _ => DirectoryLocation::Private,
        };
        let target = &metadata.target_directory;
        // An absolute setting can name the checkout's default directory, so it is always replaced.
        let is_configured = is_target_directory_configured(&metadata.workspace_root);
        let default =
            if is_configured { PathBuf::new() } else { metadata.workspace_root.join("target") };
        Self {
            target: select_location(target, &default),
            build: select_location(metadata.build_directory.as_ref().unwrap_or(target), target),
        }
    }

    fn from_user_config() -> Self {
        let home = SandboxRequirements::resolve_directory("CARGO_HOME", ".cargo");
        let select_location = |key| {
            if home.as_ref().is_some_and(|home| has_build_setting(home, key)) {
                DirectoryLocation::Private
            } else {
                DirectoryLocation::Default
            }
        };
        Self { target: select_location("target-dir"), build: select_location("build-dir") }
    }
}

async fn read_metadata(directory: &Path) -> Option<CargoMetadata> {
    let argv = ["cargo", "metadata", "--format-version=1", "--no-deps", "--offline"];
    serde_json::from_slice(&query_tool(&argv, directory).await?).ok()
}

fn is_target_directory_configured(workspace_root: &Path) -> bool {
    let directories = workspace_root.ancestors().map(|directory| directory.join(".cargo"));
    directories
        .chain(SandboxRequirements::resolve_directory("CARGO_HOME", ".cargo"))
        .any(|directory| has_build_setting(&directory, "target-dir"))
}

/// Returns whether the configuration file in `directory` sets `key` in its `build` table.
fn has_build_setting(directory: &Path, key: &str) -> bool {
    ["config.toml", "config"].iter().any(|name| {
        let text = std::fs::read_to_string(directory.join(name)).unwrap_or_default();
        let config = text.parse::<toml::Table>().unwrap_or_default();
        config.get("build").is_some_and(|build| build.get(key).is_some())
    })
}

fn is_variable_set(name: &str) -> bool {
    get_path_variable(name).is_some()
}
