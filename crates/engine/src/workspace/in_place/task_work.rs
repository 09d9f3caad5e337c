//! One task's work in the user's own directory.

use std::rc::Rc;

use anyhow::Result;
use tickoff_core::lifecycle::TaskProgress;
use tickoff_core::outcome::{ChangeSummary, LandingResult};
use tickoff_core::plan::{Plan, StatusChange, TaskKey, TaskSelector};
use tickoff_core::testing::format_test_names;
use tickoff_sys::fs::FORMAT_VERSION;

use super::directory::InPlaceWorkspace;
use crate::check::{CheckOutcome, CheckReport, CheckRequest};
use crate::executor::{AgentExecutor, DirectoryExecutor};
use crate::landing::LandingRequirements;
use crate::slots::{InPlaceRecord, PortRange, TaskContext};
use crate::workspace::status::{PLAN_MOVED_NOTE, WorkStatus};

/// The slot number that the journal shows for an attempt in place.
const SLOT_NUMBER: usize = 1;
/// The stored fingerprint of an unfinished task that has changed no file.
const NO_CHANGES: u64 = 0;

/// See [`crate::workspace::TaskWork`] for the public methods.
pub struct InPlaceTaskWork {
    workspace: Rc<InPlaceWorkspace>,
    key: TaskKey,
    ports: PortRange,
    /// `None` until the first agent of this run.
    executor: Option<Rc<DirectoryExecutor>>,
    pub progress: TaskProgress,
    plan_before_attempt: Rc<Plan>,
    /// The fingerprint of the files before the task's first attempt in this run.
    initial_fingerprint: Option<u64>,
    /// The fingerprint of the files after the task's last attempt, in any run.
    latest_fingerprint: u64,
    has_changes_in_this_run: bool,
    has_changes_in_earlier_run: bool,
    is_resumed: bool,
    was_modified_externally: bool,
}

impl InPlaceTaskWork {
    pub fn open(workspace: Rc<InPlaceWorkspace>, key: &TaskKey) -> Result<Self> {
        let record = workspace.records.read_record(key)?;
        let mut work = Self {
            key: key.clone(),
            ports: PortRange::reserve()?,
            executor: None,
            progress: TaskProgress::default(),
            plan_before_attempt: workspace.source.get_cached_plan(),
            initial_fingerprint: None,
            latest_fingerprint: NO_CHANGES,
            has_changes_in_this_run: false,
            has_changes_in_earlier_run: false,
            is_resumed: record.is_some(),
            was_modified_externally: false,
            workspace,
        };
        if let Some(record) = record {
            // A killed attempt is assumed to have changed files.
            work.has_changes_in_earlier_run = record.in_attempt || record.fingerprint != NO_CHANGES;
            if work.has_changes_in_earlier_run {
                work.latest_fingerprint = work.workspace.compute_fingerprint();
            }
            // The user may have edited or reverted the work since it was saved.
            work.was_modified_externally = record.progress.is_finished
                && record.fingerprint != work.latest_fingerprint
                && !record.matches_directory(&work.workspace.root);
            work.progress = record.progress;
        }
        Ok(work)
    }

    pub fn get_status(&self) -> WorkStatus {
        WorkStatus {
            has_work: self.has_changes_in_this_run || self.is_resumed,
            location: self.has_changes().then(|| self.workspace.root.display().to_string()),
            blocker: None,
            was_modified_externally: self.was_modified_externally,
        }
    }

    /// The files of `red_task` are already in the directory, so only its progress is included.
    pub fn stack_on(&mut self, red_task: &TaskKey) -> Result<()> {
        if let Some(record) = self.workspace.records.read_record(red_task)? {
            self.progress.stack_on(red_task, record.progress, String::new());
        }
        Ok(())
    }

    pub async fn acquire_executor(
        &mut self,
        context: &TaskContext<'_>,
    ) -> Result<Rc<dyn AgentExecutor>> {
        self.workspace.run_setup_once(&self.ports, context).await?;
        let executor = self.executor.get_or_insert_with(|| {
            let spawn_context = self.workspace.get_spawn_context(&self.ports);
            Rc::new(DirectoryExecutor::new(spawn_context, SLOT_NUMBER))
        });
        Ok(executor.clone())
    }

    pub async fn prepare_attempt(&mut self) -> Result<()> {
        if self.initial_fingerprint.is_none() {
            let cached = self.workspace.take_cached_fingerprint();
            self.initial_fingerprint =
                Some(cached.unwrap_or_else(|| self.workspace.compute_fingerprint()));
        }
        self.plan_before_attempt = self.workspace.read_plan().await?;
        let record = InPlaceRecord { in_attempt: true, ..self.create_record() };
        self.workspace.records.write_record(&self.key, &record)
    }

    pub async fn collect_changes(&mut self, context: &TaskContext<'_>) -> Result<ChangeSummary> {
        let source = &self.workspace.source;
        if let Some(source) = source.as_versioned()
            && source.restore_if_missing()?
        {
            context.logger.warn("the plan was moved or deleted; it is restored");
            self.progress.add_note(PLAN_MOVED_NOTE.into());
        }
        self.latest_fingerprint = self.workspace.compute_fingerprint();
        self.has_changes_in_this_run = self.initial_fingerprint != Some(self.latest_fingerprint);

        let plan = source.load_tasks().await?;
        let count_other_ticks =
            |plan: &Plan| plan.get_task(&self.key).map(|task| plan.count_ticks_outside(task));
        if count_other_ticks(&plan) > count_other_ticks(&self.plan_before_attempt) {
            context.logger.warn(
                "other boxes were ticked meanwhile; they stay ticked, as the ticks may be yours",
            );
        }
        // The agent's tick is reverted, because the work has not passed the check yet.
        let has_ticked_own_task = plan.get_task(&self.key).is_some_and(|task| task.is_done);
        let revert = StatusChange::RevertTo(&self.plan_before_attempt);
        source.update_status(TaskSelector::Key(&self.key), revert).await?;
        Ok(ChangeSummary {
            has_changes: self.has_changes(),
            has_ticked_own_task,
            ..ChangeSummary::default()
        })
    }

    pub fn save(&self) -> Result<()> {
        self.workspace.records.write_record(&self.key, &self.create_record())
    }

    pub async fn land(
        &mut self,
        requirements: &LandingRequirements<'_>,
        context: &TaskContext<'_>,
    ) -> Result<LandingResult> {
        let workspace = &self.workspace;
        // A resumed finished task lands without an agent.
        workspace.run_setup_once(&self.ports, context).await?;
        let plan = workspace.read_plan().await?;
        let updates = self.progress.get_status_updates(&self.key, &plan);
        let checks = match &workspace.detected_checks {
            Some(detected_checks) => detected_checks.detect_in_place(&workspace.root, context),
            None => requirements.checks.into(),
        };
        let requirements = LandingRequirements { checks: &checks, ..*requirements };
        let landing_tasks: Vec<_> = updates.iter().map(|update| &update.task).collect();
        let due_checks = requirements.select_due_checks(&plan, &landing_tasks);
        if !due_checks.checks.is_empty() {
            // A check can write files.
            workspace.take_cached_fingerprint();
        }
        let request = CheckRequest {
            expects_failure: self.progress.red_reason.is_some(),
            unstable_tests: &self.progress.unstable_tests,
            ..due_checks.to_request()
        };
        let subject = &mut workspace.create_check_subject(&self.ports);
        let report = match workspace.check_runner().check_change(subject, &request, context).await?
        {
            CheckOutcome::Passed(report) => report,
            CheckOutcome::Failed(rejection) => return Ok(LandingResult::Rejected(rejection)),
            CheckOutcome::Cancelled => return Ok(LandingResult::INTERRUPTED),
        };
        workspace.check_runner().record_landing(&report);
        report_lost_tests(&report, context);
        if let Some(detected_checks) = &workspace.detected_checks {
            detected_checks.set_landed_checks(checks.clone());
        }
        for update in updates {
            let task = TaskSelector::Key(&update.task);
            workspace.source.update_status(task, update.to_change()).await?;
            workspace.records.remove_record(&update.task)?;
        }
        Ok(LandingResult::Landed {
            commit: None,
            evidence: report.to_evidence(),
            has_passed_project_checks: due_checks.includes_project_checks(),
        })
    }

    fn has_changes(&self) -> bool {
        self.has_changes_in_this_run || self.has_changes_in_earlier_run
    }

    fn create_record(&self) -> InPlaceRecord {
        let has_fingerprint = self.has_changes() || self.progress.is_finished;
        InPlaceRecord {
            plan: self.workspace.records.plan_path.clone(),
            progress: TaskProgress { format_version: FORMAT_VERSION, ..self.progress.clone() },
            in_attempt: false,
            fingerprint: if has_fingerprint { self.latest_fingerprint } else { NO_CHANGES },
        }
    }
}

/// Without a diff, no reviewer can decide whether the task asks for this, so it is only reported.
fn report_lost_tests(report: &CheckReport, context: &TaskContext<'_>) {
    let comparison = report.merge_comparisons();
    let lost_tests = [comparison.vanished, comparison.skipped].concat();
    if !lost_tests.is_empty() {
        let names = format_test_names(&lost_tests);
        context.logger.warn(format!("these tests no longer run: {names}"));
    }
}
