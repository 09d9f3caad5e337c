//! Where a plan's work is kept and landed: in a git repository, or in place in the user's directory.
//!
//! [`Workspace`] serves the run, and [`TaskWork`] one task. Both perform effects and report facts;
//! the task's state machine decides what follows from them.

mod git;
mod in_place;
mod status;
mod task_work;

use std::rc::Rc;

use anyhow::Result;
use tickoff_core::plan::Plan;
use tickoff_util::shell_command::ShellCommand;

pub use self::git::{ExecutorConfig, GitTaskWork, GitWorkspace};
use self::in_place::InPlaceTaskWork;
pub use self::in_place::{InPlaceConfig, InPlaceWorkspace};
pub use self::status::WorkStatus;
pub use self::task_work::TaskWork;
use crate::check::{CheckOutcome, CheckRunner};
use crate::executor::{ExecutorPool, ProjectReader};
use crate::slots::{MissingFiles, TaskContext};

pub enum Workspace {
    Git(Rc<GitWorkspace>),
    InPlace(Rc<InPlaceWorkspace>),
}

impl Workspace {
    /// Returns whether all tasks work in the user's own directory, without git.
    pub fn is_in_place(&self) -> bool {
        matches!(self, Self::InPlace(_))
    }

    pub fn as_git(&self) -> Option<&GitWorkspace> {
        match self {
            Self::Git(workspace) => Some(workspace),
            Self::InPlace(_) => None,
        }
    }

    /// Returns the current version of the plan.
    pub async fn read_plan(&self) -> Result<Rc<Plan>> {
        match self {
            Self::Git(workspace) => workspace.read_plan().await,
            Self::InPlace(workspace) => workspace.read_plan().await,
        }
    }

    pub fn has_conventional_commits(&self) -> bool {
        self.as_git().is_some_and(GitWorkspace::has_conventional_commits)
    }

    pub fn executor_pool(&self) -> &ExecutorPool {
        match self {
            Self::Git(workspace) => workspace.executor_pool(),
            Self::InPlace(workspace) => workspace.executor_pool(),
        }
    }

    pub fn create_reader(&self) -> Result<ProjectReader> {
        match self {
            Self::Git(workspace) => Ok(workspace.create_reader()),
            Self::InPlace(workspace) => workspace.create_reader(),
        }
    }

    /// Opens the work of the task in `context`, including what earlier runs have saved. Unless
    /// `is_guarded`, secrets in the work may be transferred between machines.
    pub async fn open_task(&self, is_guarded: bool, context: &TaskContext<'_>) -> Result<TaskWork> {
        Ok(match self {
            Self::Git(workspace) => {
                let work = GitTaskWork::open(workspace.clone(), is_guarded, context).await?;
                TaskWork::Git(Box::new(work))
            }
            Self::InPlace(workspace) => {
                let work = InPlaceTaskWork::open(workspace.clone(), context.logger.key)?;
                TaskWork::InPlace(Box::new(work))
            }
        })
    }

    /// Returns whether the baseline, the project without any unfinished work, is available.
    pub fn has_baseline(&self) -> bool {
        match self {
            Self::Git(_) => true,
            Self::InPlace(workspace) => workspace.has_baseline(),
        }
    }

    pub fn check_runner(&self) -> &CheckRunner {
        match self {
            Self::Git(workspace) => workspace.check_runner(),
            Self::InPlace(workspace) => workspace.check_runner(),
        }
    }

    pub async fn check_baseline(
        &self,
        checks: &[ShellCommand],
        context: &TaskContext<'_>,
    ) -> Result<CheckOutcome> {
        match self {
            Self::Git(workspace) => workspace.check_baseline(checks, context).await,
            Self::InPlace(workspace) => workspace.check_baseline(checks, context).await,
        }
    }

    /// Returns the checks detected in the last landed work, or `None` if the user gave the checks.
    pub fn get_detected_checks(&self) -> Option<Vec<ShellCommand>> {
        match self {
            Self::Git(workspace) => workspace.get_detected_checks(),
            Self::InPlace(workspace) => workspace.get_detected_checks(),
        }
    }

    /// Returns the files that are in the user's directory, but not in the check's.
    pub async fn find_missing_files(&self) -> Result<MissingFiles> {
        match self {
            Self::Git(workspace) => workspace.find_missing_files().await,
            Self::InPlace(_) => Ok(MissingFiles::default()),
        }
    }

    /// Removes the temporary refs and slots that no later run or other runner needs.
    pub async fn clean_up(&self, is_plan_finished: bool, is_only_runner: bool) -> Result<()> {
        match self {
            Self::Git(workspace) => workspace.clean_up(is_plan_finished, is_only_runner).await,
            Self::InPlace(_) => Ok(()),
        }
    }
}
