//! Builds the sandbox for each directory in which commands run.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use super::requirements::SandboxRequirements;
use super::{caches, secrets};
use crate::process::{
    CancelToken, CommandResult, CurrentPlatform, PathAccess, Platform, Sandbox, SpawnContext,
    run_logged,
};
use tickoff_util::diagnostic::error_with_hint;
use tickoff_util::text::truncate_line;

/// The additional access that the user has granted. Paths are absolute.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct SandboxAllowlist {
    pub write: Vec<PathBuf>,
    pub read: Vec<PathBuf>,
    /// Patterns for the secret variables that commands inherit nevertheless.
    pub env: Vec<String>,
}

/// The rules that apply to all commands of a run, in any directory.
#[derive(Clone, Debug)]
pub struct SandboxPolicy {
    pub allowlist: SandboxAllowlist,
    base_sandbox: Sandbox,
}

impl SandboxPolicy {
    /// `harnesses` lists every known harness, so that the credentials of each are hidden from all other commands.
    pub fn new(
        allowlist: SandboxAllowlist,
        harnesses: impl IntoIterator<Item = SandboxRequirements>,
    ) -> Result<Self> {
        let home = std::env::home_dir().context("--sandbox cannot determine the home directory")?;
        let credential_paths = secrets::list_credential_paths(&home, |name| std::env::var_os(name));
        let harness_directories =
            harnesses.into_iter().flat_map(|harness| harness.state_directories);
        let caches = caches::list_directories()?;
        let mut base = Sandbox::default()
            .with_access(PathAccess::Hidden, credential_paths)
            .with_access(PathAccess::Hidden, harness_directories)
            .with_access(PathAccess::Write, caches.iter().map(|(_, directory)| directory))
            .with_access(PathAccess::Read, &allowlist.read)
            .with_access(PathAccess::Write, &allowlist.write);
        base.env
            .extend(caches.into_iter().map(|(variable, directory)| (variable, directory.into())));
        base.removed_variables.extend(std::env::vars_os().map(|(name, _)| name).filter(|name| {
            let name = name.to_string_lossy();
            secrets::is_secret_variable(&name)
                && !secrets::matches_any_pattern(&name, &allowlist.env)
        }));
        Ok(Self { allowlist, base_sandbox: base })
    }

    pub fn with_hidden_paths<'a>(self, secrets: impl Iterator<Item = &'a PathBuf>) -> Self {
        Self { base_sandbox: self.base_sandbox.with_access(PathAccess::Hidden, secrets), ..self }
    }

    /// Returns the sandbox for commands that run in the user's directory `root`.
    pub fn build_in_place_sandbox(&self, root: &Path) -> Sandbox {
        // The entries inside `.git` stay read-only even if the user makes `.git` writable.
        let read_only_entries =
            [".git", ".git/config", ".git/hooks", ".git/tickoff", ".tickoff", "tickoff.toml"];
        let sandbox = self.base_sandbox.clone().with_access(PathAccess::Write, [root]);
        sandbox.with_access(PathAccess::Read, read_only_entries.map(|name| root.join(name)))
    }

    /// Returns the sandbox for the slot `directory`. `read_only_paths` are the user's checkout and its git
    /// directory. `writable_paths` are the linked paths and the build directory.
    pub fn build_slot_sandbox(
        &self,
        directory: &Path,
        read_only_paths: [&Path; 2],
        writable_paths: &[PathBuf],
    ) -> Sandbox {
        let sandbox = self
            .base_sandbox
            .clone()
            .with_access(PathAccess::Write, [directory])
            .with_access(PathAccess::Write, writable_paths);
        sandbox
            .with_access(PathAccess::Read, read_only_paths)
            .with_access(PathAccess::Read, [directory.join(".git")])
    }

    /// Creates the caches and runs one sandboxed command, so that a broken sandbox fails at startup.
    /// Returns a description of the sandbox.
    pub async fn prepare(&self) -> Result<String> {
        for path in self.allowlist.write.iter().chain(&self.allowlist.read) {
            path.metadata().map_err(|error| {
                let message = format!("cannot access the sandbox path {}: {error}", path.display());
                error_with_hint(
                    message,
                    "create it, or remove it from --sandbox-write and --sandbox-read",
                )
            })?;
        }
        caches::create_directories()?;
        let tool = CurrentPlatform::SANDBOX_TOOL;
        self.probe().await.map_err(|error| {
            let message = format!("--sandbox needs {tool}, which does not work here: {error:#}");
            error_with_hint(message, CurrentPlatform::SANDBOX_HINT)
        })?;
        Ok(format!("{tool} confines agents, checks, setup commands and hooks"))
    }

    /// Runs `true` in the sandbox, and fails with its output unless it passes.
    async fn probe(&self) -> Result<()> {
        const TIMEOUT: Duration = Duration::from_secs(30);
        let spawn_context = SpawnContext {
            directory: "/".into(),
            sandbox: Some(self.base_sandbox.clone()),
            ..SpawnContext::default()
        };
        let command = Command::new("true");
        let log = tempfile::NamedTempFile::new()?;
        let cancel_token = CancelToken::never();
        let result =
            run_logged(&command, Stdio::null(), &spawn_context, log.path(), TIMEOUT, &cancel_token)
                .await?;
        match result {
            CommandResult::Failed(_, output) => {
                bail!("{} ({})", truncate_line(&output.excerpt, 300), output.status)
            }
            CommandResult::Passed | CommandResult::Interrupted => Ok(()),
        }
    }
}
