//! Starts and ends the jobs whose results no scheduling pass needs: the base check, the creation of
//! slots, the primer and `git gc`.

use std::rc::Rc;

use tickoff_core::plan::{Plan, TaskKey};
use tickoff_sys::process::{CancelSource, CancelToken};
use tokio::task::{JoinError, JoinSet};

use super::dispatcher::Dispatcher;
use super::maintenance::{RunMaintenance, collect_garbage};
use super::primer::ForkDemand;
use crate::run::plan_run::PlanRun;
use crate::slots::TaskContext;
use crate::workspace::Workspace;

pub struct BackgroundJobs {
    plan_run: Rc<PlanRun>,
    jobs: JoinSet<()>,
    /// Cancels `jobs` and the planner at the end of the run.
    cancel_source: Rc<CancelSource>,
    /// Cancels the latest primer.
    primer_cancel_source: Option<Rc<CancelSource>>,
    /// Whether the current scheduling pass has started a task. Only then is a primer started.
    has_started_task: bool,
    /// `None` without `--wait`.
    maintenance: Option<RunMaintenance>,
}

impl BackgroundJobs {
    pub fn new(plan_run: Rc<PlanRun>) -> Self {
        Self {
            jobs: JoinSet::new(),
            cancel_source: plan_run.run.cancel_source.create_child(),
            primer_cancel_source: None,
            has_started_task: false,
            maintenance: plan_run.run.config.waits_for_work.then(RunMaintenance::default),
            plan_run,
        }
    }

    /// Returns a token that [`Self::cancel_and_join`] cancels.
    pub fn create_cancel_token(&self) -> CancelToken {
        self.cancel_source.create_token()
    }

    pub fn remove_ended_jobs(&mut self) {
        while let Some(result) = self.jobs.try_join_next() {
            unwrap_join_result(result);
        }
    }

    pub async fn cancel_and_join(self) {
        self.cancel_source.cancel_gracefully();
        self.jobs.join_all().await;
    }

    pub fn record_task_start(&mut self, task: &TaskKey, log_number: usize) {
        self.has_started_task = true;
        if let Some(maintenance) = &mut self.maintenance {
            maintenance.record_start(task.clone(), log_number);
        }
    }

    pub fn run_maintenance(&mut self, landed_task: &TaskKey) {
        let Some(maintenance) = &mut self.maintenance else { return };
        if let Err(error) = maintenance.delete_expired_data(&self.plan_run, landed_task) {
            tracing::debug!(%error, "cannot delete expired logs");
        }
        if maintenance.is_garbage_collection_due() {
            let plan_run = self.plan_run.clone();
            let cancel_token = self.cancel_source.create_token();
            self.jobs.spawn_local(async move {
                if let Some(workspace) = plan_run.workspace.as_git() {
                    collect_garbage(&plan_run.run, &workspace.target().repo, &cancel_token).await;
                }
            });
        }
    }

    /// Starts or cancels the primer. A planner that this pass has started holds the permit already.
    pub fn update_primer(&mut self, dispatcher: &Dispatcher, plan: &Plan) {
        let demand = ForkDemand { plan_run: &self.plan_run, dispatcher };
        if let Some(cancel_source) =
            self.primer_cancel_source.take_if(|_| demand.is_priming_useless())
        {
            cancel_source.cancel_gracefully();
        }
        if std::mem::take(&mut self.has_started_task)
            && let Some(permit) = demand.request_permit(plan)
        {
            let cancel_source = self.cancel_source.create_child();
            self.jobs.spawn_local(demand.create_primer_job(permit, &cancel_source));
            self.primer_cancel_source = Some(cancel_source);
        }
    }

    pub fn start_base_check(&mut self) {
        let plan_run = self.plan_run.clone();
        let cancel_token = self.cancel_source.create_token();
        self.jobs.spawn_local(async move {
            // Approved work whose measurement still holds needs no base check.
            let request = cancel_token.run_until_cancelled(plan_run.baseline.wait_for_request());
            if plan_run.run.config.requested_tasks.is_none() || request.await.is_some() {
                plan_run.wait_for_base_check(&cancel_token).await;
            }
        });
    }

    pub fn start_warm_up(&mut self, slot_count: usize) {
        let plan_run = self.plan_run.clone();
        let cancel_token = self.cancel_source.create_token();
        let Workspace::Git(workspace) = &plan_run.workspace else { return };
        if !workspace.is_slot_creation_slow() {
            return;
        }
        let workspace = workspace.clone();
        self.jobs.spawn_local(async move {
            let run = &plan_run.run;
            let warm_up = async |context: &TaskContext| {
                workspace.warm_up_slots(slot_count, context).await?;
                Ok(((), None))
            };
            let title = "preparing for later tasks";
            // A task that needs one of the slots gets the same error, and reports it.
            if let Err(error) = run.run_background_job("slots", title, &cancel_token, warm_up).await
            {
                tracing::debug!(%error, "cannot create slots in advance");
            }
        });
    }
}

pub fn unwrap_join_result<T>(result: Result<T, JoinError>) -> T {
    result.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
