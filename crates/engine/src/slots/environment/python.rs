//! Gives each slot a virtual environment that inherits the user's packages, but not their code.
//!
//! The Python side is in `python/`. `_tickoff_hook.py` makes every interpreter import the slot's
//! code, and `environment.py` builds the virtual environment.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::manifests::find_manifests;
use super::query::query_tool;
use super::variables::{Variables, get_path_variable};
use crate::detection::is_python_manifest;
use crate::slots::TaskContext;
use sha1::{Digest, Sha1};
use tickoff_sys::fs;
use tickoff_sys::git;
use tickoff_sys::process::SpawnContext;
use tickoff_util::diagnostic::error_with_hint;

const BUILDER_FILE: &str = "_tickoff_environment.py";
const HOOK_FILES: [(&str, &str); 3] = [
    ("sitecustomize.py", include_str!("python/sitecustomize.py")),
    ("_tickoff_hook.py", include_str!("python/_tickoff_hook.py")),
    (BUILDER_FILE, include_str!("python/environment.py")),
];
/// Each of these would direct an installer or the interpreter outside the slot's environment.
const REMOVED_VARIABLES: [&str; 6] =
    ["PIP_PREFIX", "PIP_PYTHON", "PIP_ROOT", "PIP_TARGET", "PYTHONHOME", "UV_SYSTEM_PYTHON"];
const FIXED_VARIABLES: [(&str, &str); 4] = [
    ("PIP_USER", "0"),
    ("POETRY_VIRTUALENVS_CREATE", "true"),
    ("POETRY_VIRTUALENVS_IN_PROJECT", "true"),
    // Python reuses bytecode for a file of equal size that was replaced within the same second.
    ("PYTHONDONTWRITEBYTECODE", "1"),
];

#[derive(Default)]
pub struct PythonEnvironment {
    root: PathBuf,
    /// The user's virtual or conda environment for this project.
    user_environment: Option<PathBuf>,
    /// The directories with a Python manifest, relative to `root`.
    project_directories: Vec<PathBuf>,
    /// Whether Poetry creates `.venv` in the slot, instead of using the inheriting environment.
    is_poetry_in_project: bool,
    /// Whether uv creates `.venv` at the slot's root.
    has_uv_lock: bool,
    /// Whether `--link` supplies the `.venv` that uv or Poetry would otherwise install into.
    pub is_venv_linked: bool,
    /// A random id that makes each run rebuild the environments, because the user's packages can
    /// change between runs.
    run_id: String,
}

impl PythonEnvironment {
    /// Finds the user's environment for the checkout at `root`. `manifests` are relative to `root`.
    pub async fn inspect(root: &Path, manifests: &[PathBuf]) -> Self {
        let python_manifests = manifests.iter().filter(|path| is_python_manifest(path));
        let mut project_directories: Vec<_> =
            python_manifests.filter_map(|path| Some(path.parent()?.to_owned())).collect();
        project_directories.dedup();
        let directories = project_directories.iter().map(|directory| root.join(directory));
        let mut user_environment = get_active_environment().or_else(|| {
            std::iter::once(root.to_owned())
                .chain(directories)
                .find_map(|directory| find_local_environment(&directory))
        });
        let poetry_lock = manifests.iter().find(|path| path.ends_with("poetry.lock"));
        let poetry_directory = poetry_lock.and_then(|path| Some(root.join(path.parent()?)));
        if user_environment.is_none()
            && let Some(directory) = &poetry_directory
        {
            user_environment = query_poetry_environment(directory).await;
        }
        // Poetry prefers an active conda environment to `.venv`.
        let is_poetry_in_project = get_conda_environment().is_none()
            && poetry_directory.is_some_and(|directory| {
                user_environment.is_none() || is_in_project_configured(&directory)
            });
        Self {
            root: root.to_owned(),
            user_environment,
            project_directories,
            is_poetry_in_project,
            has_uv_lock: manifests.contains(&"uv.lock".into()),
            is_venv_linked: false,
            run_id: uuid::Uuid::new_v4().to_string(),
        }
    }

    /// Returns the directories that come first in `PATH`.
    pub fn get_program_directories(&self, slot: &Path, private_directory: &Path) -> Vec<PathBuf> {
        let has_own_venv = !self.is_venv_linked && (self.is_poetry_in_project || self.has_uv_lock);
        let mut directories = Vec::from_iter(has_own_venv.then(|| slot.join(".venv/bin")));
        directories.push(get_venv_directory(private_directory).join("bin"));
        directories.push(private_directory.join("python/launchers"));
        directories
    }

    pub fn get_variables(&self, slot: &Path, private_directory: &Path) -> Variables {
        let venv = get_venv_directory(private_directory);
        let active_venv = if !self.is_venv_linked && self.has_uv_lock {
            Some(slot.join(".venv"))
        } else if !self.is_venv_linked && self.is_poetry_in_project {
            None
        } else {
            // Even a missing `venv` prevents installers from selecting the user's environment.
            (self.user_environment.is_some() || !self.project_directories.is_empty())
                .then(|| venv.clone())
        };
        let mut variables: Variables = REMOVED_VARIABLES.map(|name| (name, None)).into();
        variables.extend(FIXED_VARIABLES.map(|(name, value)| (name, Some(value.into()))));
        // Poetry ignores `VIRTUAL_ENV` while conda's base environment is active.
        if active_venv.is_some() && get_conda_environment().is_none() {
            variables.push(("CONDA_DEFAULT_ENV", None));
        }
        // `uv pip` installs into an interpreter that is named by path.
        if get_path_variable("UV_PYTHON").is_some_and(|python| python.iter().count() > 1) {
            variables.push(("UV_PYTHON", None));
        }
        variables.push(("VIRTUAL_ENV", active_venv.map(Into::into)));
        variables.push(("UV_PROJECT_ENVIRONMENT", self.is_venv_linked.then(|| venv.into())));
        variables
    }

    /// Installs the hook, and builds the virtual environment if the slot has a Python project.
    /// In any other slot, the hook builds it when pip is first used.
    pub async fn prepare_slot(
        &self,
        spawn_context: SpawnContext,
        private_directory: &Path,
        context: &TaskContext<'_>,
    ) -> Result<()> {
        let mut manifests = find_manifests(&spawn_context.directory);
        manifests.retain(|path| is_python_manifest(path));
        let manifest_hash = self.hash_manifests(&spawn_context.directory, &manifests);
        let hash_file = private_directory.join("python/stamp");
        if std::fs::read(&hash_file).is_ok_and(|previous| previous == manifest_hash.as_bytes()) {
            return Ok(());
        }
        let is_needed = !manifests.is_empty()
            || !self.project_directories.is_empty()
            || find_local_environment(&self.root).is_some()
            || get_venv_directory(private_directory).exists();
        if is_needed {
            ensure_valid_path_entries([&spawn_context.directory, private_directory])?;
        }
        self.write_hook(&spawn_context.directory, private_directory)?;
        if is_needed && let Some(interpreter) = self.find_interpreter() {
            tracing::debug!(?interpreter, "building the slot's Python environment");
            let mut command = Command::new(&interpreter);
            command
                .args(["-E", "-B"])
                .arg(get_hook_directory(private_directory).join(BUILDER_FILE));
            // The shims of version managers select an interpreter by directory and `PATH`.
            command.arg("build").envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
            let spawn_context = SpawnContext { directory: self.root.clone(), ..spawn_context };
            context
                .run_command("python-environment", &command, spawn_context)
                .await?
                .ensure_passed(
                    &format!(
                        "creating the slot's Python environment with {}",
                        interpreter.display()
                    ),
                    "activate an environment that has Python 3.8 or later with the venv module",
                )?;
        }
        fs::write_atomically(&hash_file, manifest_hash.as_bytes())
    }

    /// Hashes the run's id and `manifests`, which determine the packages that `slot` inherits.
    fn hash_manifests(&self, slot: &Path, manifests: &[PathBuf]) -> String {
        let mut hasher = Sha1::new_with_prefix(&self.run_id);
        for path in manifests {
            hasher.update(path.as_os_str().as_bytes());
            hasher.update(std::fs::read(slot.join(path)).unwrap_or_default());
        }
        format!("{:x}", hasher.finalize())
    }

    fn write_hook(&self, slot: &Path, private_directory: &Path) -> Result<()> {
        let directory = get_hook_directory(private_directory);
        // A sandboxed command can write here, so existing symlinks must not be followed.
        let parent = private_directory.join("python");
        fs::remove_path(if parent.is_symlink() { &parent } else { &directory })?;
        fs_err::create_dir_all(&directory)?;
        for (name, source) in HOOK_FILES {
            fs_err::write(directory.join(name), source)?;
        }
        let paths =
            [self.root.clone(), slot.to_owned(), self.user_environment.clone().unwrap_or_default()];
        Ok(fs_err::write(directory.join("paths"), git::join_paths(&paths))?)
    }

    fn find_interpreter(&self) -> Option<PathBuf> {
        let interpreter = self.user_environment.as_ref().map(|path| path.join("bin/python"));
        interpreter.filter(|path| path.exists()).or_else(|| which::which("python3").ok())
    }
}

/// Returns the variables that activate the virtual environment in `directory`, unless another is
/// active.
pub fn get_activation_variables(directory: &Path) -> Variables {
    let mut variables = vec![("PYTHONDONTWRITEBYTECODE", Some("1".into()))];
    if get_active_environment().is_none()
        && let Some(venv) = find_local_environment(directory)
    {
        let mut path = OsString::from(venv.join("bin"));
        path.extend([":".into(), std::env::var_os("PATH").unwrap_or_default()]);
        variables.extend([("PATH", Some(path)), ("VIRTUAL_ENV", Some(venv.into()))]);
    }
    variables
}

pub fn get_hook_directory(private_directory: &Path) -> PathBuf {
    private_directory.join("python/hook")
}

/// Returns whether `directory` is the prefix of a virtual or conda environment.
pub fn is_environment(directory: &Path) -> bool {
    directory.join("pyvenv.cfg").exists() || directory.join("conda-meta").exists()
}

fn get_venv_directory(private_directory: &Path) -> PathBuf {
    private_directory.join("python/venv")
}

fn get_active_environment() -> Option<PathBuf> {
    get_path_variable("VIRTUAL_ENV").or_else(get_conda_environment)
}

/// Returns the active conda environment, unless it is `base`, which conda activates in every shell.
fn get_conda_environment() -> Option<PathBuf> {
    let is_base = std::env::var_os("CONDA_DEFAULT_ENV").is_some_and(|name| name == "base");
    if is_base { None } else { get_path_variable("CONDA_PREFIX") }
}

fn find_local_environment(directory: &Path) -> Option<PathBuf> {
    let names = [".venv", "venv", "env"].map(PathBuf::from);
    let candidates = get_path_variable("UV_PROJECT_ENVIRONMENT").into_iter().chain(names);
    candidates.map(|name| directory.join(name)).find(|path| is_environment(path))
}

async fn query_poetry_environment(directory: &Path) -> Option<PathBuf> {
    let output = query_tool(&["poetry", "env", "info", "--path"], directory).await?;
    Some(PathBuf::from(OsStr::from_bytes(output.trim_ascii()))).filter(|path| path.is_absolute())
}

/// Returns whether `poetry.toml` in `directory` requires a `.venv`, which scripts may rely on.
fn is_in_project_configured(directory: &Path) -> bool {
    let text = std::fs::read_to_string(directory.join("poetry.toml")).unwrap_or_default();
    let config: serde_json::Value = toml::from_str(&text).unwrap_or_default();
    config["virtualenvs"]["in-project"] == true
}

fn ensure_valid_path_entries(directories: [&Path; 2]) -> Result<()> {
    match directories.iter().find(|directory| std::env::join_paths([directory]).is_err()) {
        Some(directory) => Err(error_with_hint(
            format!("cannot put {} on PATH, because it contains a colon", directory.display()),
            "move the repository to a path without a colon, or use --in-place",
        )),
        None => Ok(()),
    }
}
