//! The arguments that select a run or its runners.

use anyhow::Result;
use tickoff_engine::ops::control::find_history_with_task;
use tickoff_engine::status::{ProjectState, RunHistory};

/// Selects one run by a positional argument.
#[derive(clap::Args)]
pub struct RunSelector {
    /// Run name, run id or plan file [default: the active run, otherwise the latest]
    name: Option<String>,
}

impl RunSelector {
    pub async fn find_history(&self) -> Result<RunHistory> {
        ProjectState::from_current_directory().await?.find_history(self.name.as_deref())
    }
}

/// Selects one run by `--run`, for a command whose positional argument is a task.
#[derive(clap::Args)]
pub struct TaskRunSelector {
    /// Run name, run id or plan file [default: the active run, otherwise the latest]
    #[arg(long = "run", value_name = "NAME")]
    name: Option<String>,
}

impl TaskRunSelector {
    pub async fn find_history(&self, task_name: &str) -> Result<RunHistory> {
        let project_state = ProjectState::from_current_directory().await?;
        find_history_with_task(&project_state, self.name.as_deref(), task_name)
    }

    /// Like [`Self::find_history`], for a command that names no task.
    pub async fn find_default_history(&self) -> Result<RunHistory> {
        ProjectState::from_current_directory().await?.find_history(self.name.as_deref())
    }
}

/// Selects live runners by a positional argument.
#[derive(clap::Args)]
pub struct RunnerSelector {
    /// Run name, run id or plan file [default: every active run in this project]
    pub name: Option<String>,
}
