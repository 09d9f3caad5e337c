//! One reconciliation: reads the pending work and the state on GitHub, and performs the steps that
//! follow from them.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use anyhow::{Context, Result, bail};
use tickoff_core::github::PullRequestState;
use tickoff_core::pending::{PendingState, PendingWork};
use tickoff_core::plan::{Plan, TaskKey};
use tickoff_core::pull_requests::{
    Proposal, PullRequestRecord, Reconciliation, format_failure_notice,
};

use super::branch_builder::BranchBuilder;
use super::store::{PullRequestStore, RecordKind};
use crate::coordination::UserOverrides;
use crate::journal::TaskLogger;
use crate::landing::BranchTarget;
use crate::run::plan_run::PlanRun;
use crate::run::pull_request_connection::PullRequestConnection;
use crate::service::Outage;
use crate::slots::TaskContext;

/// The stem of the log files.
const LOG_NAME: &str = "pull-requests";
/// Far more steps than one task needs. It turns a defect into an error instead of endless requests.
const MAX_STEPS: usize = 50;

pub struct Pass<'a> {
    pub connection: &'a PullRequestConnection,
    pub plan_run: &'a PlanRun,
    pub target: &'a BranchTarget,
    pub store: &'a PullRequestStore,
    pub builder: BranchBuilder<'a>,
    pub context: &'a TaskContext<'a>,
    pub plan: Rc<Plan>,
    pub pending: PendingState,
    pub state: Reconciliation,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Trigger {
    Request,
    /// The poll interval has passed. Another runner's recent poll makes this one unnecessary.
    Timer,
    RunEnd,
}

/// Whether a task has further steps in this pass.
#[derive(PartialEq)]
pub enum Progress {
    Continue,
    Stop,
}

impl Pass<'_> {
    pub async fn run(
        connection: &PullRequestConnection,
        plan_run: &PlanRun,
        trigger: Trigger,
    ) -> Result<()> {
        let run = &plan_run.run;
        let Some(workspace) = plan_run.workspace.as_git() else { return Ok(()) };
        let target = workspace.target();
        let store = PullRequestStore::new(&run.state_directory, &target.scope);
        let Some(lock) = run.cancel_token.run_until_cancelled(store.acquire_lock()).await else {
            return Ok(());
        };
        let lock = lock?;
        if trigger == Trigger::Timer
            && store.was_polled_within(connection.client.get_poll_interval())
        {
            return Ok(());
        }
        store.record_poll(&lock)?;

        let log_key = TaskKey::from_name(LOG_NAME);
        let logger = TaskLogger::new(&run.journal, &log_key, &run.log_directory, LOG_NAME.into());
        let context = TaskContext {
            logger: &logger,
            cancel_token: &run.cancel_token,
            timeout: run.config.command_timeout,
            env: Vec::new(),
        };
        let mut pass = Pass {
            connection,
            plan_run,
            target,
            store: &store,
            builder: BranchBuilder { repo: &target.repo },
            context: &context,
            plan: plan_run.source.get_cached_plan(),
            pending: PendingState::default(),
            state: Reconciliation {
                target_branch: target.repo.branch_name().to_owned(),
                records: store.read_records(RecordKind::Task)?,
                questions: store.read_records(RecordKind::Question)?,
                max_repairs: run.config.retry_limits.max_repairs,
                accepts_feedback: trigger != Trigger::RunEnd,
                ..Reconciliation::default()
            },
        };
        match run.cancel_token.run_until_cancelled(pass.read_remote_state()).await {
            Some(result) => result?,
            None => return Ok(()),
        }
        pass.reconcile().await
    }

    /// Reads the branches last, so that they have every merge that the pull requests report.
    async fn read_remote_state(&mut self) -> Result<()> {
        let PullRequestConnection { client, remote, .. } = self.connection;
        let records = self.state.records.values().chain(self.state.questions.values());
        let numbers = records.filter_map(|record| record.number);
        let numbers: Vec<_> = numbers.chain(self.store.read_ticks()?.number).collect();
        let requests = client.read_pull_requests(&numbers).await?;
        self.state.pull_requests =
            requests.into_iter().map(|request| (request.number, request)).collect();
        self.state.remote_heads = remote.list_heads().await?;
        let branch = &self.state.target_branch;
        let tip = self.state.remote_heads.get(branch);
        self.state.target_tip =
            tip.with_context(|| format!("{} has no branch {branch}", remote.name))?.clone();
        remote.fetch_target(&self.state.target_tip).await
    }

    /// Finds the branch that has each merge commit. That a pull request is merged does not prove it.
    async fn locate_merges(&mut self) -> Result<()> {
        let state = &self.state;
        let owners: HashMap<_, _> =
            state.records.iter().map(|(key, record)| (&record.branch, key)).collect();
        let (mut merged_into_target, mut merged_into_task) = (HashSet::new(), HashMap::new());
        for request in state.pull_requests.values() {
            let Some(commit) = &request.merge_commit else { continue };
            if self.builder.is_ancestor(commit, &state.target_tip).await? {
                merged_into_target.insert(request.number);
            } else if let Some(&owner) = owners.get(&request.base_branch)
                && let Some(head) = state.get_head(owner)
            {
                self.connection.remote.fetch_commit(head).await?;
                if self.builder.is_ancestor(commit, head).await? {
                    merged_into_task.insert(request.number, owner.clone());
                }
            }
        }
        self.state.merged_into_target = merged_into_target;
        self.state.merged_into_task = merged_into_task;
        Ok(())
    }

    /// Returns the first error. One task's error does not hold up the others, unless it is an outage.
    async fn reconcile(&mut self) -> Result<()> {
        let mut errors = Vec::from_iter(self.update_local_branch().await.err());
        self.read_proposals().await?;
        self.rename_records()?;
        self.locate_merges().await?;
        for (key, new_record) in self.state.list_updated_records() {
            self.update_record(&key, |record| *record = new_record)?;
        }
        self.queue_failure_notices()?;
        let order = self.state.list_tasks();
        let mut restack_count = None;
        // A task can request that those before it are rebased.
        while restack_count.replace(self.state.restacked_tasks.len())
            != Some(self.state.restacked_tasks.len())
        {
            for key in &order {
                match self.reconcile_task(key).await {
                    Err(error) if error.is::<Outage>() => return Err(error),
                    result => errors.extend(result.err()),
                }
            }
        }
        for key in Vec::from_iter(self.state.questions.keys().cloned()) {
            match Box::pin(self.reconcile_question(&key)).await {
                Err(error) if error.is::<Outage>() => return Err(error),
                result => errors.extend(result.err()),
            }
        }
        if !self.context.cancel_token.is_cancelled() {
            errors.extend(self.reconcile_ticks().await.err());
        }
        errors.into_iter().next().map_or(Ok(()), Err)
    }

    async fn reconcile_task(&mut self, key: &TaskKey) -> Result<()> {
        if let Some(blocker) = self.state.describe_blocker(key) {
            self.connection.warn_once(&self.plan_run.run, blocker);
        }
        for _ in 0..MAX_STEPS {
            let action = self.state.get_next_action(key);
            let Some(action) = action.filter(|_| !self.context.cancel_token.is_cancelled()) else {
                return Ok(());
            };
            tracing::debug!(%key, ?action, "reconciling a pull request");
            if Box::pin(self.perform_action(key, action)).await? == Progress::Stop {
                return Ok(());
            }
        }
        bail!("the pull request of {key} is not up to date after {MAX_STEPS} steps")
    }

    /// Must precede [`Self::locate_merges`], whose results have the keys of records.
    fn rename_records(&mut self) -> Result<()> {
        for [old_key, new_key] in self.state.list_renamed_tasks() {
            self.store.rename_record(&old_key, &new_key)?;
            let record = self.state.records.remove(&old_key).unwrap_or_default();
            self.state.records.insert(new_key, record);
        }
        Ok(())
    }

    /// Reads the claims before the work, so that a task which ends in between counts as running.
    async fn read_proposals(&mut self) -> Result<()> {
        let PlanRun { run, state_store, .. } = self.plan_run;
        let running_tasks = run.registry.list_running_tasks();
        self.plan = self.target.read_tip_and_plan().await?.1;
        self.pending = state_store.read_pending();
        let overrides = state_store.read_overrides();
        for (key, work) in &self.pending.work {
            if let Some(proposal) = self.build_proposal(work, &overrides).await? {
                let proposal = Proposal { is_running: running_tasks.contains(key), ..proposal };
                self.state.proposals.insert(key.clone(), proposal);
            }
        }
        Ok(())
    }

    /// Returns `None` if the user has removed or ticked the task.
    async fn build_proposal(
        &self,
        work: &PendingWork,
        overrides: &UserOverrides,
    ) -> Result<Option<Proposal>> {
        let key = &work.task;
        let is_merged = (self.state.get_pull_request(key))
            .is_some_and(|request| request.state == PullRequestState::Merged);
        let is_required = is_merged || self.pending.follow_ups.contains_key(key);
        let Some(task) = self.plan.get_task(key).filter(|task| !task.is_done || is_required) else {
            return Ok(None);
        };
        let commit = self.target.repo.objects.read_object(&work.commit).await?;
        let commit = String::from_utf8_lossy(&commit);
        let has_new_parent = work.parents.iter().any(|parent| {
            self.pending.work.get(&parent.task).is_some_and(|work| work.commit != parent.commit)
        });
        let message_count = overrides.messages.get(key).map_or(0, Vec::len);
        Ok(Some(Proposal {
            id: task.id.clone(),
            text: self.plan.get_text(task),
            commit: work.commit.clone(),
            original_commit: work.original_commit.clone(),
            message: commit.split_once("\n\n").unwrap_or_default().1.to_owned(),
            summaries: work.details.format_lines(),
            evidence: work.details.evidence.format_line(),
            parents: work.parents.iter().map(|parent| parent.task.clone()).collect(),
            is_running: false,
            is_outdated: work.is_outdated
                || !work.is_pull_request
                || has_new_parent
                || work.is_revision_requested(message_count),
        }))
    }

    fn queue_failure_notices(&mut self) -> Result<()> {
        for (key, result) in self.connection.task_results.take() {
            let message_count = self.plan_run.state_store.read_messages(&key).len();
            let Some(notice) = format_failure_notice(&result, message_count) else { continue };
            if self.state.get_pull_request(&key).is_some() {
                self.update_record(&key, |record| record.add_notice(notice))?;
            } else {
                let record = self.state.add_question(&key, notice);
                self.store.write_record(RecordKind::Question, &key, record)?;
            }
        }
        Ok(())
    }

    /// Applies `change` to the record of `key`, and stores it.
    pub fn update_record(
        &mut self,
        key: &TaskKey,
        change: impl FnOnce(&mut PullRequestRecord),
    ) -> Result<()> {
        let record = self.state.records.entry(key.clone()).or_default();
        change(record);
        self.store.write_record(RecordKind::Task, key, record)
    }
}
