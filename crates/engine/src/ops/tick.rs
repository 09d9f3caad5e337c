//! `tickoff tick`: marks a task that no agent runs as done, in any task source.

use std::rc::Rc;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use tickoff_core::plan::{Exclusion, StatusChange, TaskKey, TaskSelector};
use tickoff_sys::fs;
use tickoff_sys::git::has_checked_out;
use tickoff_util::diagnostic::error_with_hint;

use super::recorded_landing::RecordedLanding;
use crate::journal::TaskIndex;
use crate::run::{RunConfig, RunContext, TicketSynchronizer, complete_manual_task};
use crate::slots::TaskContext;
use crate::source::TaskSource;
use crate::status::{RunHistory, TaskStatus};
use crate::workspace::GitWorkspace;

/// A tick that is ready to be written.
pub struct ManualTick<'a> {
    pub task_id: String,
    /// The task's key in the history's index, which keeps the key of a reworded task.
    indexed_key: TaskKey,
    landing: RecordedLanding<'a>,
    source: Rc<dyn TaskSource>,
    /// `None` for a run in place.
    workspace: Option<Rc<GitWorkspace>>,
}

impl<'a> ManualTick<'a> {
    /// Fails unless `task_name` is a manual task in `history`. Also returns the configuration of the
    /// run in which [`Self::complete_task`] must be called.
    pub async fn prepare(
        history: &'a RunHistory,
        task_name: &str,
        restored_config: Option<RunConfig>,
    ) -> Result<(Self, RunConfig)> {
        let report = history.build_report(Timestamp::now());
        let task = report.find_task(task_name)?;
        if !task.is_manual && task.state != TaskStatus::Done {
            return Err(error_with_hint(
                format!("{} is not a manual task, so it is ticked when its work lands", task.id),
                "`tickoff skip TASK` lets the run continue without it",
            ));
        }
        if let Some(exclusion @ Exclusion::Parent) = &task.exclusion {
            bail!("{} is {exclusion}", task.id);
        }
        let landing = RecordedLanding::find(history)?;
        let config = landing.build_run_config(restored_config)?;
        let source = landing.open_source().await?;
        let workspace = match report.branch {
            Some(_) => Some(landing.open_workspace(&source, &config).await?),
            None => None,
        };
        let (task_id, indexed_key) = (task.id.clone(), task.key.clone());
        Ok((Self { task_id, indexed_key, landing, source, workspace }, config))
    }

    /// Ticks the task, unless it is done already.
    pub async fn complete_task(&self, run: &RunContext) -> Result<()> {
        let job = async |context: &TaskContext| Ok((self.write_tick(context).await?, None));
        let title = format!("ticking {}", self.task_id);
        run.run_background_job("tick", &title, &run.cancel_token, job).await?;
        let state_store = &self.landing.state_store;
        TicketSynchronizer { run, source: &*self.source, state_store }.finish().await;
        self.update_task_index()
    }

    async fn write_tick(&self, context: &TaskContext<'_>) -> Result<()> {
        let plan = match &self.workspace {
            Some(workspace) => workspace.read_plan().await?,
            None => self.source.load_tasks().await?,
        };
        let task = plan.get_task(&self.indexed_key).or_else(|| plan.find_task(&self.task_id));
        let task = task
            .filter(|task| task.is_manual || task.is_done)
            .with_context(|| format!("the plan no longer has the manual task {}", self.task_id))?;
        match &self.workspace {
            Some(workspace) if self.landing.uses_pull_requests() => {
                complete_manual_task(workspace.target(), &task.key).await
            }
            Some(workspace) => workspace.land_tick(&task.key, context).await,
            None => {
                let change = StatusChange::Complete { notes: &[] };
                self.source.update_status(TaskSelector::Key(&task.key), change).await
            }
        }
    }

    /// Shows the tick in the views, which read neither a tracker nor another branch's plan. A live
    /// runner does that itself.
    fn update_task_index(&self) -> Result<()> {
        let history = self.landing.history;
        let report = history.build_report(Timestamp::now());
        let is_plan_on_disk = self.source.as_versioned().is_some()
            && report.branch.is_none_or(|branch| has_checked_out(&history.root, &branch));
        if is_plan_on_disk || report.phase.is_live() {
            return Ok(());
        }
        let path = TaskIndex::get_path(&history.state_directory, &history.history_id);
        let Some(mut index) = fs::read_record::<TaskIndex>(&path)? else { return Ok(()) };
        match index.tasks.iter_mut().find(|task| task.key == self.indexed_key) {
            Some(task) => task.is_done = true,
            None => return Ok(()),
        }
        index.indexed_at = Timestamp::now();
        fs::write_record(&path, &index)
    }
}
