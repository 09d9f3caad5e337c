//! Locates and opens the project that a command works on: a git repository, or a plain directory.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result};
use tickoff_core::plan::Plan;
use tickoff_sys::git::{Git, Repo};
use tickoff_util::text::compute_digest;

use crate::landing::{compute_plan_scope, load_plan_from_branch};
use crate::run::RunConfig;
use crate::slots::{Provisioning, SetupSpec};
use crate::source::{TaskSource, TicketLocation, TicketProject, open_source};
use crate::state_paths::get_in_place_state_directory;

/// The position of the current directory in its project.
pub struct ProjectLocation {
    /// The repository's root, or the current directory if it is in no repository.
    pub root: PathBuf,
    /// The current directory, relative to `root`.
    pub subdirectory: PathBuf,
    pub is_repository: bool,
}

impl ProjectLocation {
    /// Runs no git process, because a run in place does not require git.
    pub fn from_current_directory() -> Result<Self> {
        let directory =
            std::env::current_dir().context("cannot determine the current directory")?;
        let repository_root = Repo::find_root(&directory);
        let root = repository_root.unwrap_or(&directory);
        Ok(Self {
            root: root.to_owned(),
            subdirectory: directory.strip_prefix(root)?.to_owned(),
            is_repository: repository_root.is_some(),
        })
    }
}

pub struct ProjectConfig {
    pub root: PathBuf,
    /// Whether git is not used, because of `--in-place` or because `root` is not a repository.
    pub is_in_place: bool,
    /// The branch on which work lands. `None` selects the checked-out branch.
    pub branch: Option<String>,
}

impl ProjectConfig {
    pub(crate) fn as_ticket_project(&self) -> TicketProject<'_> {
        let Self { root, is_in_place, branch } = self;
        TicketProject { root, is_in_place: *is_in_place, branch: branch.as_deref() }
    }
}

/// What a command needs of [`ProjectConfig::branch`].
#[derive(Clone, Copy, Debug)]
pub enum BranchAccess {
    /// Work lands on the branch, which is created at `HEAD` if it does not exist.
    CreateIfMissing,
    /// Work lands on the branch, which must exist.
    RequireExisting,
    /// The branch is only read. If it does not exist, the checked-out branch is read instead,
    /// because a run would create it from that.
    ReadOnly,
    /// No branch is used, so `HEAD` may be detached.
    Unused,
}

pub struct Project {
    pub root: PathBuf,
    pub state_directory: PathBuf,
    /// `None` for a run in place, which does not use git.
    pub repo: Option<Rc<Repo>>,
    /// The value of [`ProjectConfig::branch`].
    branch: Option<String>,
}

pub async fn open_project(config: &ProjectConfig, access: BranchAccess) -> Result<Project> {
    let repo = if config.is_in_place { None } else { Some(open_repo(config, access).await?) };
    let state_directory = match &repo {
        Some(repo) => repo.state_directory.clone(),
        None => get_in_place_state_directory(&config.root)?,
    };
    tracing::debug!(
        root = %config.root.display(),
        state_directory = %state_directory.display(),
        branch = repo.as_ref().map(Repo::branch_name),
        ?access,
        "opened the project"
    );
    Ok(Project {
        root: config.root.clone(),
        state_directory,
        repo: repo.map(Rc::new),
        branch: config.branch.clone(),
    })
}

/// Opens the plan at `path` or the outside tracker that it names, and loads its tasks.
pub async fn open_plan(config: &ProjectConfig, path: &Path) -> Result<Rc<dyn TaskSource>> {
    let Some(location) = TicketLocation::parse(path, &config.root) else {
        return open_source(path);
    };
    location.open_source(&config.as_ticket_project()).await
}

async fn open_repo(config: &ProjectConfig, access: BranchAccess) -> Result<Repo> {
    let root = &config.root;
    let branch = match (access, config.branch.as_deref()) {
        (BranchAccess::Unused, _) => return Repo::open_clone(root).await,
        (BranchAccess::CreateIfMissing, Some(branch)) => {
            Repo::ensure_branch(root, branch).await?;
            Some(branch)
        }
        (BranchAccess::ReadOnly, Some(branch)) if !has_branch(root, branch).await => None,
        (_, branch) => branch,
    };
    Repo::open_on_branch(root, branch).await
}

async fn has_branch(root: &Path, branch: &str) -> bool {
    let reference = format!("refs/heads/{branch}");
    Git::new(root).command(["show-ref", "--verify", "--quiet", &reference]).run().await.is_ok()
}

impl Project {
    /// Fails if the project was opened for a run in place.
    pub fn require_repo(&self) -> Result<Rc<Repo>> {
        self.repo
            .clone()
            .with_context(|| format!("{} is not a git repository", self.root.display()))
    }

    /// Returns the branch on which work lands, even if it does not exist yet. Returns `None` for
    /// a run in place.
    pub fn get_branch_name(&self) -> Option<&str> {
        let repo = self.repo.as_ref()?;
        Some(self.branch.as_deref().unwrap_or(repo.branch_name()))
    }

    /// Returns the id under which the state and the saved work of the plan at `plan_path` are stored.
    pub fn compute_plan_scope(&self, plan_path: &Path) -> String {
        match (&self.repo, self.get_branch_name()) {
            (Some(repo), Some(branch)) => {
                compute_plan_scope(&format!("refs/heads/{branch}"), &repo.root, plan_path)
            }
            _ => compute_digest(&plan_path.to_string_lossy()),
        }
    }

    /// Returns whether a run reads `source` from the branch, because that is not checked out.
    pub async fn reads_committed_plan(&self, source: &dyn TaskSource) -> Result<bool> {
        let Some(repo) = &self.repo else { return Ok(false) };
        Ok(load_plan_from_branch(repo, &repo.read_branch().await?, source).await?.is_some())
    }

    /// Returns the version of the plan that a run would use: the committed one if the branch
    /// contains the plan and is not checked out, otherwise the cached one.
    pub async fn load_plan(&self, source: &dyn TaskSource) -> Result<Rc<Plan>> {
        if let Some(repo) = &self.repo
            && let Some(plan) =
                load_plan_from_branch(repo, &repo.read_branch().await?, source).await?
        {
            return Ok(plan);
        }
        Ok(source.get_cached_plan())
    }
}

/// Returns the files that `config` adds to each slot. The result has no setup.
pub async fn resolve_slot_files(repo: &Repo, config: &RunConfig) -> Result<Provisioning> {
    let mut provisioning =
        Provisioning::resolve(repo, &config.links, config.slot_directory.as_deref()).await?;
    provisioning.sandbox_policy.clone_from(&config.sandbox);
    Ok(provisioning)
}

/// Like [`resolve_slot_files`], but with the setup that runs in each slot.
pub async fn resolve_provisioning(repo: &Repo, config: &RunConfig) -> Result<Provisioning> {
    let mut provisioning = resolve_slot_files(repo, config).await?;
    // A detected install command would replace the user's own packages through the link.
    if config.is_setup_detected && provisioning.has_packages() {
        tracing::debug!("skipping setup detection, because slots get the checkout's packages");
    } else {
        provisioning.setup = SetupSpec {
            command: config.setup.clone(),
            detection_prefix: config.is_setup_detected.then(|| config.subdirectory.clone()),
        };
    }
    provisioning
        .toolchains
        .ensure_isolation(&config.checks, provisioning.setup.command.as_ref())?;
    Ok(provisioning)
}
