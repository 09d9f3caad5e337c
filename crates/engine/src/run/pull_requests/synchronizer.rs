//! Decides when pull requests are reconciled: at the start of a run, after each task, at each poll
//! and at the end. An error of GitHub never ends the run.

use std::convert::Infallible;

use anyhow::{Context, Result};
use tickoff_core::pending::PendingState;

use super::pass::{Pass, Trigger};
use crate::run::plan_run::PlanRun;
use crate::run::pull_request_connection::PullRequestConnection;
use crate::service::{Outage, compute_retry_delay, retry_briefly};

pub struct PullRequestSynchronizer<'a> {
    connection: &'a PullRequestConnection,
    plan_run: &'a PlanRun,
}

impl<'a> PullRequestSynchronizer<'a> {
    /// Returns `None` without `--pr-per-task`.
    pub fn new(plan_run: &'a PlanRun) -> Option<Self> {
        Some(Self { connection: plan_run.pull_requests.as_ref()?, plan_run })
    }

    /// Does nothing without `--pr-per-task`.
    pub async fn run_in_background(plan_run: &'a PlanRun) -> Infallible {
        match Self::new(plan_run) {
            Some(synchronizer) => Box::pin(synchronizer.reconcile_repeatedly()).await,
            None => std::future::pending().await,
        }
    }

    /// Applies the merges and the feedback since the last run, before any task starts.
    pub async fn start(&self) {
        // The commits of a run with `--require-approval` have ticks, so they are created again.
        let convert_work = |state: &mut PendingState| {
            for work in state.work.values_mut().filter(|work| !work.is_pull_request) {
                work.is_approved = false;
                work.is_outdated = true;
            }
        };
        if let Err(error) = self.plan_run.state_store.update_pending(convert_work).await {
            self.report_error(&error);
        }
        if let Err(error) = retry_briefly(async || self.reconcile(Trigger::Request).await).await {
            self.report_error(&error);
        }
    }

    async fn reconcile_repeatedly(&self) -> Infallible {
        let mut failure_count = 0;
        loop {
            let interval = self.connection.client.get_poll_interval();
            let trigger =
                match tokio::time::timeout(interval, self.connection.request.notified()).await {
                    Err(_) if failure_count == 0 => Trigger::Timer,
                    _ => Trigger::Request,
                };
            let Err(error) = self.reconcile(trigger).await else {
                failure_count = 0;
                continue;
            };
            self.report_error(&error);
            if error.is::<Outage>() {
                tokio::time::sleep(compute_retry_delay(&error, failure_count)).await;
                failure_count = failure_count.saturating_add(1);
            }
        }
    }

    /// Publishes the last work of a run. A cancelled run only waits for the current step.
    pub async fn finish(&self) -> Result<()> {
        let cancel_token = &self.plan_run.run.cancel_token;
        let reconcile = retry_briefly(async || self.reconcile(Trigger::RunEnd).await);
        let result = cancel_token.ignoring_first_request().run_until_cancelled(reconcile).await;
        self.connection.is_finished.set(true);
        let result = result.filter(|_| !cancel_token.is_cancelled()).unwrap_or(Ok(()));
        result.context("cannot update the pull requests; the next run continues")
    }

    async fn reconcile(&self, trigger: Trigger) -> Result<()> {
        let _pass_lock = self.connection.pass_lock.lock().await;
        if self.connection.is_finished.get() || self.plan_run.run.cancel_token.is_cancelled() {
            return Ok(());
        }
        let result = Box::pin(Pass::run(self.connection, self.plan_run, trigger)).await;
        self.connection.is_finished.set(trigger == Trigger::RunEnd && result.is_ok());
        result
    }

    fn report_error(&self, error: &anyhow::Error) {
        let run = &self.plan_run.run;
        if !run.cancel_token.is_cancelled() {
            self.connection
                .warn_once(run, format!("cannot update the pull requests; retrying: {error:#}"));
        }
    }
}
