//! `tickoff add`: appends one task to the current plan.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use tickoff_sys::fs;
use tickoff_util::diagnostic::error_with_hint;
use tickoff_util::text::{format_list, strip_control_characters};

use crate::journal::RunMode;
use crate::project::{BranchAccess, ProjectConfig, ProjectLocation, open_project};
use crate::source::{TicketLocation, open_source};
use crate::status::{ProjectState, RunHistory};

const MAX_TEXT_BYTES: usize = 60_000;

/// The plan to which a task is added.
pub struct CurrentPlan {
    pub name: String,
    /// Whether a run is working on the plan, and so will start the task.
    pub is_running: bool,
    path: PathBuf,
    project_config: ProjectConfig,
}

impl CurrentPlan {
    /// Returns the plan of the run that `run_name` selects, or of the active or latest run. If no run
    /// has that name, it is the path of a plan.
    pub async fn find(run_name: Option<&str>) -> Result<Self> {
        let project_state = ProjectState::from_current_directory().await?;
        let histories = match (project_state.list_histories(run_name), run_name) {
            (Err(_), Some(path)) => return Self::from_path(path),
            (histories, _) => histories?,
        };
        let mut plans: Vec<_> = histories.iter().filter_map(Self::from_history).collect();
        if plans.len() > 1 {
            let names: Vec<_> = plans.iter().map(|plan| &plan.name).collect();
            let message = format!("several plans are running: {}", format_list(&names));
            return Err(error_with_hint(message, "select one with --run"));
        }
        match (plans.pop(), run_name) {
            (Some(plan), _) => Ok(plan),
            (None, Some(path)) => Self::from_path(path),
            (None, None) => Err(error_with_hint(
                "there is no current plan: nothing has run here, or the latest run had no plan",
                "specify the plan, as in `tickoff add --run plan.md TEXT`",
            )),
        }
    }

    /// Returns the plan of `history`, or `None` for a loop.
    pub fn from_history(history: &RunHistory) -> Option<Self> {
        let RunMode::Plan { plan, branch, .. } = &history.get_latest_run()?.mode else {
            return None;
        };
        // A run writes its task index just after it has started.
        let indexed_path =
            history.task_index.as_ref().map(|index| index.landing_config.plan.clone());
        Some(Self {
            name: plan.clone(),
            is_running: !history.list_live_runners().is_empty(),
            path: indexed_path.unwrap_or_else(|| plan.into()),
            project_config: ProjectConfig {
                root: history.root.clone(),
                is_in_place: branch.is_none(),
                branch: branch.clone(),
            },
        })
    }

    fn from_path(path: &str) -> Result<Self> {
        let ProjectLocation { root, is_repository, .. } =
            ProjectLocation::from_current_directory()?;
        Ok(Self {
            name: path.into(),
            is_running: false,
            path: path.into(),
            project_config: ProjectConfig { root, is_in_place: !is_repository, branch: None },
        })
    }

    /// Appends a task whose title is the first line of `text`, and returns its id.
    pub async fn add_task(&self, text: &str) -> Result<String> {
        let text = strip_control_characters(text);
        let text = text.trim();
        ensure!(
            (1..=MAX_TEXT_BYTES).contains(&text.len()),
            "a task's text must have 1 to {MAX_TEXT_BYTES} bytes, got {}",
            text.len()
        );
        let project = open_project(&self.project_config, BranchAccess::ReadOnly).await?;
        let ticket_location = TicketLocation::parse(&self.path, &project.root);
        // A landing removes and rewrites the plan's files while it holds this lock.
        let _branch_lock = match &project.repo {
            Some(repo) if ticket_location.is_none() => {
                fs::create_private_dir(&repo.state_directory)?;
                Some(repo.branch_lock.acquire().await?)
            }
            _ => None,
        };
        let source = match ticket_location {
            Some(location) => {
                location.open_for_adding(&self.project_config.as_ticket_project()).await?
            }
            None => open_source(&self.path)?,
        };
        // Without a run, the checked-out version is the one that the next run is most likely to read.
        if self.is_running && project.reads_committed_plan(&*source).await? {
            let branch = project.get_branch_name().unwrap_or_default();
            return Err(error_with_hint(
                format!(
                    "cannot add a task, because the run reads {} from the branch {branch}, which is not checked out here",
                    self.name
                ),
                format!("commit the task on {branch}, or use a plan that is not committed"),
            ));
        }
        source.add_task(text).await.with_context(|| format!("cannot add a task to {}", self.name))
    }
}
