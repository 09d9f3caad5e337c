//! The state that the tasks of a plan share during a run.

use std::rc::Rc;

use tickoff_core::plan::TaskOrder;
use tickoff_sys::process::CancelToken;
use tickoff_util::shell_command::ShellCommand;

use super::baseline::{BaselineCheck, get_current_checks};
use super::budget_tracker::BudgetTracker;
use super::config::CheckAt;
use super::context::RunContext;
use super::priming::SharedPrimingPolicy;
use super::proof_queue::ProofQueue;
use super::pull_request_connection::PullRequestConnection;
use super::ticket_sync::TicketSynchronizer;
use crate::coordination::PlanStateStore;
use crate::source::TaskSource;
use crate::workspace::{GitWorkspace, Workspace};

pub struct PlanRun {
    pub run: RunContext,
    pub source: Rc<dyn TaskSource>,
    pub workspace: Workspace,
    pub state_store: PlanStateStore,
    pub baseline: BaselineCheck,
    /// `None` without `--pr-per-task`.
    pub pull_requests: Option<PullRequestConnection>,
    pub(super) proof_queue: ProofQueue,
    pub(super) priming: SharedPrimingPolicy,
}

impl PlanRun {
    pub fn new(
        mut run: RunContext,
        source: Rc<dyn TaskSource>,
        workspace: Workspace,
        state_store: PlanStateStore,
    ) -> Self {
        if let Some(tracker) = source.as_outside_tracker() {
            run.agent_variables = tracker.list_agent_variables();
        }
        Self {
            run,
            source,
            workspace,
            state_store,
            baseline: BaselineCheck::default(),
            pull_requests: None,
            proof_queue: ProofQueue::default(),
            priming: Rc::default(),
        }
    }

    pub fn with_pull_requests(self, pull_requests: Option<PullRequestConnection>) -> Self {
        Self { pull_requests, ..self }
    }

    pub(super) fn get_ticket_synchronizer(&self) -> TicketSynchronizer<'_> {
        TicketSynchronizer { run: &self.run, source: &*self.source, state_store: &self.state_store }
    }

    /// Returns the project's checks as they apply to the branch tip.
    pub(super) fn get_checks(&self) -> Vec<ShellCommand> {
        get_current_checks(&self.run, &self.workspace)
    }

    /// Returns the workspace if tasks may start on the commits in its merge queue. Without a check
    /// for each task a landing takes no time, an interactive session needs the terminal, and work
    /// that needs approval starts on pending commits instead.
    pub(super) fn get_speculative_workspace(&self) -> Option<&GitWorkspace> {
        let config = &self.run.config;
        let is_enabled = config.order != TaskOrder::File
            && config.check_at == CheckAt::Each
            && !config.agent.options.is_interactive
            && !config.requires_approval
            && !self.get_checks().is_empty();
        self.workspace.as_git().filter(|_| is_enabled)
    }

    /// Returns why no further agent may start on any host, if a budget limit has been reached.
    pub(super) fn find_exhausted_budget(&self) -> Option<String> {
        let hosts = self.workspace.executor_pool().list_hosts(None);
        BudgetTracker::new(&self.run).find_exhausted_budget(&hosts)
    }

    /// Returns when the base has been checked. If it has failed the check, the run has been aborted.
    pub(super) async fn wait_for_base_check(&self, cancel_token: &CancelToken) {
        self.baseline.wait_for_initial_check(&self.run, &self.workspace, cancel_token).await;
    }

    /// Waits for the base check. If other tasks can start on the run's first commit, that commit
    /// waits in the merge queue instead.
    pub(super) async fn wait_before_queueing(&self) {
        if self.get_speculative_workspace().is_none() || !self.baseline.claim_first_commit() {
            self.wait_for_base_check(&self.run.cancel_token).await;
        }
    }

    /// Returns the setup that the workspace runs. A detected setup is omitted if it would install
    /// into a linked directory.
    pub fn get_setup(&self) -> Option<&ShellCommand> {
        match self.workspace.as_git() {
            Some(workspace) => workspace.slots().provisioning().setup.command.as_ref(),
            None => self.run.config.setup.as_ref(),
        }
    }
}
