//! Gives each slot its own language environments and build directories.

mod cargo;
mod commands;
mod manifests;
mod python;
mod query;
mod search_paths;
mod variables;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;

use self::cargo::CargoDirectories;
use self::manifests::find_manifests;
use self::python::PythonEnvironment;
use self::search_paths::SearchPaths;
use self::variables::{Variables, get_path_variable};
use super::{PortRange, TaskContext};
use tickoff_sys::process::SpawnContext;
use tickoff_util::shell_command::ShellCommand;

/// The value of `TICKOFF_SLOT` in an in-place run.
const IN_PLACE_SLOT_NUMBER: usize = 1;

/// The user's toolchain configuration that slots would otherwise share.
#[derive(Default)]
pub struct Toolchains {
    root: PathBuf,
    search_paths: SearchPaths,
    cargo: CargoDirectories,
    python: PythonEnvironment,
    has_gemfile: bool,
}

impl Toolchains {
    /// Inspects the checkout at `root` and the process environment, once for each run.
    pub async fn inspect(root: &Path) -> Result<Self> {
        let manifests = find_manifests(root);
        Ok(Self {
            root: root.to_owned(),
            search_paths: SearchPaths::inspect(root),
            cargo: CargoDirectories::inspect(root, &manifests).await,
            python: PythonEnvironment::inspect(root, &manifests).await,
            has_gemfile: manifests.iter().any(|path| path.ends_with("Gemfile")),
        })
    }

    /// Applies the `--link` paths in `links`, which are relative to the checkout.
    pub fn with_links(mut self, links: &[PathBuf]) -> Self {
        self.python.is_venv_linked = links.iter().any(|path| path.ends_with(".venv"));
        self
    }

    /// Fails if `checks` or `setup` would test the checkout's code or modify the user's
    /// environment.
    pub fn ensure_isolation(
        &self,
        checks: &[ShellCommand],
        setup: Option<&ShellCommand>,
    ) -> Result<()> {
        for check in checks {
            commands::ensure_isolation("--check", check, &self.root)?;
        }
        setup.map_or(Ok(()), |setup| commands::ensure_isolation("--setup", setup, &self.root))
    }

    /// Returns the variables for every command in the slot. `None` removes a variable.
    /// The slot may not exist yet, so the result does not depend on its files.
    pub fn get_variables(&self, slot_directory: &Path, private_directory: &Path) -> Variables {
        let mut program_directories =
            self.python.get_program_directories(slot_directory, private_directory);
        let mut variables = self.python.get_variables(slot_directory, private_directory);
        variables.extend(self.cargo.get_variables(slot_directory, private_directory));
        variables.extend(self.get_go_workspace_variable(slot_directory));
        if self.has_gemfile {
            let gem_home = private_directory.join("gems");
            program_directories.push(gem_home.join("bin"));
            variables.extend(get_gem_variables(gem_home));
        }
        let prefixes = [
            ("PATH", program_directories),
            ("PYTHONPATH", vec![python::get_hook_directory(private_directory)]),
        ];
        variables.extend(self.search_paths.get_variables(slot_directory, &prefixes));
        variables
    }

    /// Returns the variables for commands that run in the user's `directory`, with no slot.
    pub fn get_in_place_variables(directory: &Path, ports: &PortRange) -> Variables {
        let mut variables = Vec::from(ports.get_variables(IN_PLACE_SLOT_NUMBER));
        variables.extend(python::get_activation_variables(directory));
        variables
    }

    /// Creates the slot's environments if they are missing. `spawn_context` is for the slot's root.
    pub async fn prepare_slot(
        &self,
        spawn_context: SpawnContext,
        private_directory: &Path,
        context: &TaskContext<'_>,
    ) -> Result<()> {
        self.python.prepare_slot(spawn_context, private_directory, context).await
    }

    /// Returns the override for `GOWORK`, if the slot needs one. A `go.work` outside the slot lists
    /// the checkout's modules instead of the slot's.
    fn get_go_workspace_variable(
        &self,
        slot_directory: &Path,
    ) -> Option<(&'static str, Option<OsString>)> {
        let configured_file = get_path_variable("GOWORK");
        if let Some(file) = &configured_file {
            // A relative value is `off` or `auto`.
            match search_paths::get_relative_path(file, &self.root) {
                _ if file.is_relative() => return None,
                Some(path) if path.ends_with("go.work") => return Some(("GOWORK", None)),
                Some(path) => return Some(("GOWORK", Some(slot_directory.join(path).into()))),
                None => {}
            }
        }
        let has_workspace = |directory: &Path| directory.join("go.work").exists();
        if has_workspace(&self.root) {
            return configured_file.map(|_| ("GOWORK", None));
        }
        let is_outside_workspace_active =
            configured_file.is_some() || slot_directory.ancestors().skip(1).any(has_workspace);
        is_outside_workspace_active.then(|| ("GOWORK", Some("off".into())))
    }
}

/// Returns the variables that install gems in `gem_home` and keep the user's gems readable.
fn get_gem_variables(gem_home: PathBuf) -> Variables {
    let mut gem_path = OsString::new();
    // The trailing separator makes RubyGems append its default directories.
    for directories in ["GEM_HOME", "GEM_PATH"].into_iter().filter_map(get_path_variable) {
        gem_path.extend([directories.into_os_string(), ":".into()]);
    }
    vec![
        ("GEM_HOME", Some(gem_home.into())),
        ("GEM_PATH", (!gem_path.is_empty()).then_some(gem_path)),
    ]
}
