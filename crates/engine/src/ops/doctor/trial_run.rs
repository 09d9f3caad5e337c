//! Runs the setup and the checks on the branch's tip in a check slot, as a run would.

use std::path::Path;

use anyhow::{Result, bail};
use tickoff_core::outcome::Rejection;
use tickoff_core::plan::TaskKey;
use tickoff_core::testing::format_test_names;
use tickoff_sys::fs;
use tickoff_sys::git::{Oid, format_tree_revision};
use tickoff_sys::process::CancelToken;
use tickoff_util::shell_command::ShellCommand;

use super::report::DoctorReport;
use crate::check::{
    CheckLimiter, CheckReport, CheckRunner, CommitKind, CommitSubject, LocalCheckHost,
};
use crate::journal::{Event, EventSink, Journal, JournalRecord, TaskLogger};
use crate::ops::finding::{Finding, FindingSink};
use crate::run::{CheckFailure, RunConfig, list_base_warnings};
use crate::slots::{MissingFiles, Slot, SlotPool, TaskContext};
use crate::state_paths;

pub struct TrialRun<'a> {
    pub config: &'a RunConfig,
    pub slots: &'a SlotPool,
    pub plan_path: Option<&'a Path>,
    pub report: &'a DoctorReport,
}

impl TrialRun<'_> {
    /// Adds a finding for the setup and for each check. Fails if the slot cannot be set up.
    pub async fn run_commands(&self, cancel_token: &CancelToken) -> Result<()> {
        if self.config.checks.is_empty() {
            self.report.add_missing_check();
            if self.get_setup().is_none() {
                return Ok(());
            }
        }
        let log_directory = state_paths::get_doctor_directory(&self.slots.repo().state_directory);
        fs::remove_path(&log_directory)?;
        fs::create_private_dir(&log_directory)?;
        let sink = Box::new(WarningForwarder(self.report.sink));
        let journal = Journal::create(&state_paths::get_journal_file(&log_directory), sink)?;
        let key = TaskKey::from_name("base");
        let context = TaskContext {
            logger: &TaskLogger::new(&journal, &key, &log_directory, "base".into()),
            cancel_token,
            timeout: self.config.command_timeout,
            env: Vec::new(),
        };

        let runner = CheckRunner::new(self.config.get_check_config(), &log_directory);
        let had_slots = !self.slots.list_slots().is_empty();
        let result = self.run_setup_and_checks(&runner, &context).await;
        if !had_slots {
            self.slots.remove_unused_slots().await?;
        }
        result
    }

    fn get_setup(&self) -> Option<&ShellCommand> {
        self.slots.provisioning().setup.command.as_ref()
    }

    async fn run_setup_and_checks(
        &self,
        runner: &CheckRunner,
        context: &TaskContext<'_>,
    ) -> Result<()> {
        let tip = self.slots.repo().read_branch().await?.tip;
        let reset_slot =
            async |slot: &mut Slot| slot.reset(&tip, &format_tree_revision(&tip), context).await;
        if let Some(Rejection::Check { command, output, .. }) =
            self.slots.with_check_slot(None, reset_slot).await?
        {
            bail!("the setup `{command}` failed ({})\n{}", output.status, output.format_tail());
        }
        if let Some(setup) = self.get_setup() {
            let message = format!("{} (passes in a slot)", setup.command);
            self.report.add_finding(Finding::ok("setup", message));
        }
        let mut base_report = CheckReport::default();
        for check in &self.config.checks {
            let command = &check.command;
            let finding = match self.run_check(runner, check, &tip, context).await? {
                // The runner has warned about it.
                Ok(_) if runner.is_dropped(check) => continue,
                Ok(report) => {
                    let finding = describe_passed_check(command, &report);
                    base_report.results.extend(report.results);
                    finding
                }
                Err(failure) if self.config.has_base_check() => {
                    let error = failure.describe_on_base(&self.find_missing_files().await?);
                    Finding::error("check", &error)
                }
                Err(_) => Finding::warning(
                    "check",
                    format!("{command} fails now, so the plan has to make it pass"),
                ),
            };
            self.report.add_finding(finding);
        }
        for warning in list_base_warnings(&base_report) {
            self.report.add_finding(Finding::warning("check", warning));
        }
        Ok(())
    }

    async fn run_check(
        &self,
        runner: &CheckRunner,
        check: &ShellCommand,
        commit: &Oid,
        context: &TaskContext<'_>,
    ) -> Result<Result<CheckReport, CheckFailure>> {
        let limiter = CheckLimiter::new(1);
        let mut subject = CommitSubject {
            host: &mut LocalCheckHost {
                pool: self.slots,
                limiter: &limiter,
                ports: None,
                setup: None,
            },
            objects: &self.slots.repo().objects,
            commit: commit.clone(),
            parent: None,
            kind: CommitKind::Base,
        };
        let outcome = runner.check_base(&mut subject, std::slice::from_ref(check), context).await?;
        CheckFailure::from_outcome(outcome)
    }

    async fn find_missing_files(&self) -> Result<MissingFiles> {
        let repo = self.slots.repo();
        // An uncommitted plan is expected, so the default one is not reported as missing either.
        let plan_path = self.plan_path.unwrap_or(Path::new("plan.md")).canonicalize().ok();
        let plan_path = plan_path.as_ref().and_then(|path| path.strip_prefix(&repo.root).ok());
        let find_in_slot =
            async |slot: &mut Slot| MissingFiles::find(repo, slot.directory(), plan_path).await;
        self.slots.with_check_slot(None, find_in_slot).await
    }
}

fn describe_passed_check(command: &str, report: &CheckReport) -> Finding {
    let known_failures = report.merge_comparisons().known_failures;
    if known_failures.is_empty() {
        return Finding::ok("check", format!("{command} (passes in a slot)"));
    }
    let names = format_test_names(&known_failures);
    Finding::warning(
        "check",
        format!("{command} has known failures, which a run tolerates: {names}"),
    )
}

/// Reports the warnings of the setup and the checks as findings.
struct WarningForwarder(FindingSink);

impl EventSink for WarningForwarder {
    fn handle_record(&mut self, record: &JournalRecord, _json: &str) {
        if let Event::Warned { text, .. } = &record.event {
            (self.0)(&Finding::warning("check", text));
        }
    }

    fn refresh_display(&mut self) {}
}
