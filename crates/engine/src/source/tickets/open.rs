//! Recognizes the name of an outside tracker, and opens it.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result};
use tickoff_sys::git::{Git, Repo};
use tickoff_util::diagnostic::error_with_hint;

use super::beads::BeadsClient;
use super::client::{ReadScope, TicketClient};
use super::github::GitHubClient;
use super::history::HistoryReader;
use super::source::{TicketSource, TicketSourceConfig};
use crate::source::task_source::TaskSource;
use crate::state_paths;

pub const BEADS_DIRECTORY: &str = ".beads";
const BEADS_EXPORT: &str = ".beads/issues.jsonl";
const GITHUB_PREFIX: &str = "github:";

pub enum TicketLocation {
    Beads { directory: PathBuf },
    GitHub { label: String },
}

/// Where the work on tickets lands.
pub struct TicketProject<'a> {
    pub root: &'a Path,
    pub is_in_place: bool,
    /// `None` selects the checked-out branch.
    pub branch: Option<&'a str>,
}

impl TicketLocation {
    /// Parses a plan's name, or the [`TaskSource::path`] of a plan in the project `root`.
    pub fn parse(path: &Path, root: &Path) -> Option<Self> {
        let name = path.strip_prefix(root).unwrap_or(path).to_string_lossy();
        if let Some(label) = name.strip_prefix(GITHUB_PREFIX) {
            return Some(Self::GitHub { label: label.into() });
        }
        let directory = if path.ends_with(BEADS_EXPORT) { path.parent()? } else { path };
        directory.ends_with(BEADS_DIRECTORY).then(|| Self::Beads { directory: directory.into() })
    }

    /// Opens the tracker and reads its tickets. It writes nothing.
    pub async fn open_source(self, project: &TicketProject<'_>) -> Result<Rc<dyn TaskSource>> {
        Ok(Rc::new(self.open_tickets(project, ReadScope::All).await?))
    }

    /// Opens the tracker for [`TaskSource::add_task`] alone. The result can lack any ticket, because
    /// reading all takes three requests to GitHub for each 100.
    pub async fn open_for_adding(self, project: &TicketProject<'_>) -> Result<Rc<dyn TaskSource>> {
        Ok(Rc::new(self.open_tickets(project, ReadScope::Only(&[])).await?))
    }

    async fn open_tickets(
        self,
        project: &TicketProject<'_>,
        scope: ReadScope<'_>,
    ) -> Result<TicketSource> {
        let name = match &self {
            Self::Beads { directory } => directory.display().to_string(),
            Self::GitHub { label } => format!("{GITHUB_PREFIX}{label}"),
        };
        let open = async {
            let (path, client) = self.connect(project).await?;
            let (history, state_directory, branch) = open_history(project).await?;
            let lock_file = state_paths::get_ticket_lock_file(&state_directory);
            let config = TicketSourceConfig { name: name.clone(), path, branch, lock_file };
            TicketSource::open(config, client, history, scope).await
        };
        open.await.with_context(|| format!("cannot read the plan {name}"))
    }

    /// Returns the [`TaskSource::path`] and the client.
    async fn connect(
        self,
        project: &TicketProject<'_>,
    ) -> Result<(PathBuf, Box<dyn TicketClient>)> {
        Ok(match self {
            Self::Beads { directory } => {
                directory
                    .read_dir()
                    .map_err(|error| error_with_hint(error, "create it with `bd init`"))?;
                // A link of this name is not resolved, because the name identifies the tracker.
                let parent =
                    fs_err::canonicalize(std::path::absolute(directory)?.with_file_name("."))?;
                let directory = parent.join(BEADS_DIRECTORY);
                (directory.clone(), Box::new(BeadsClient::new(directory)?))
            }
            Self::GitHub { .. } if project.is_in_place => {
                return Err(error_with_hint(
                    "an issue is closed when its commit is pushed, and a run in place makes no commit",
                    "run it in a clone of the repository, without --in-place",
                ));
            }
            Self::GitHub { label } => {
                let path = project.root.join(format!("{GITHUB_PREFIX}{label}"));
                (path, Box::new(GitHubClient::connect(project.root, label).await?))
            }
        })
    }
}

/// Returns the history, the project's state directory and the name of the branch.
async fn open_history(project: &TicketProject<'_>) -> Result<(HistoryReader, PathBuf, String)> {
    if project.is_in_place {
        let state_directory = state_paths::get_in_place_state_directory(project.root)?;
        let log_file = state_paths::get_in_place_landing_log_file(&state_directory);
        return Ok((HistoryReader::for_log(log_file)?, state_directory, String::new()));
    }
    let branch = match project.branch {
        Some(branch) => branch.to_owned(),
        None => Git::new(project.root).command(["branch", "--show-current"]).read_text().await?,
    };
    let repo = Repo::open_clone(project.root).await?;
    if repo.common_dir.join("shallow").exists() {
        return Err(error_with_hint(
            "this clone is shallow, so it can lack the commits that show which tickets have landed",
            "run `git fetch --unshallow`",
        ));
    }
    let state_directory = repo.state_directory.clone();
    Ok((HistoryReader::for_branch(repo, format!("refs/heads/{branch}")), state_directory, branch))
}
