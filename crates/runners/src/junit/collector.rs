//! Collects the JUnit reports of one run of a check command.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::file_snapshot::FileSnapshot;
use super::jvm::{self, JvmReports};
use super::parser::parse_report;
use crate::error::ReportError;
use crate::limits::{MAX_CASE_COUNT, ReadBudget};
use crate::settings::RecordSettings;
use tickoff_core::testing::{TestCase, TestReport, TestStatus};
use tickoff_sys::process::SpawnContext;

pub struct JunitCollector {
    settings: RecordSettings,
    /// Each `--check-report` glob, with its files before the run.
    snapshots: Vec<(String, FileSnapshot)>,
    jvm_reports: Option<JvmReports>,
}

impl JunitCollector {
    /// Records the report files that exist before the command runs, so that `collect` omits them.
    pub fn prepare(report_globs: &[String], settings: &RecordSettings) -> Result<Self> {
        let take_snapshot = |glob: &String| {
            let snapshot = FileSnapshot::take(&settings.project_root, glob);
            Ok((glob.clone(), snapshot.context("invalid --check-report")?))
        };
        Ok(Self {
            snapshots: report_globs.iter().map(take_snapshot).collect::<Result<_>>()?,
            jvm_reports: JvmReports::prepare(&settings.project_root)?,
            settings: settings.clone(),
        })
    }

    pub fn extend_environment(&self, context: &mut SpawnContext) {
        if self.jvm_reports.is_some() {
            jvm::extend_environment(&self.settings, context);
        }
    }

    /// Returns a report for each file that the command has written.
    pub fn collect(
        &self,
        has_command_passed: bool,
        log: &Path,
        budget: &mut ReadBudget,
    ) -> Result<Vec<TestReport>, ReportError> {
        let mut reports = Vec::new();
        let mut case_count = 0;
        for path in self.list_fresh_files(has_command_passed)? {
            let mut report = read_report(&path, budget)?;
            case_count += report.cases.len();
            if case_count > MAX_CASE_COUNT {
                let cause = format!("the reports exceed the limit of {MAX_CASE_COUNT} tests");
                return Err(ReportError::new(path, cause));
            }
            let is_maven_report = jvm::is_maven_report(&path);
            if has_command_passed && !is_maven_report {
                remove_retried_failures(&mut report.cases);
            }
            let keeps_exit_code = !(is_maven_report && self.settings.continues_after_failures);
            for case in report.cases.iter_mut().filter(|case| case.status == TestStatus::Failed) {
                report.explains_exit_code = keeps_exit_code;
                let stack_location =
                    jvm::find_stack_location(case, &path, &self.settings.project_root);
                case.location = stack_location.or(case.location.take());
            }
            reports.push(report);
        }
        // A passing command hides a failure only if Maven was configured to ignore it.
        if self.jvm_reports.is_some()
            && (!has_command_passed || self.settings.continues_after_failures)
        {
            let errors = jvm::find_build_errors(&String::from_utf8_lossy(
                &fs_err::read(log).unwrap_or_default(),
            ));
            reports.extend(
                (!errors.is_empty()).then(|| TestReport { errors, ..TestReport::default() }),
            );
        }
        Ok(reports)
    }

    fn list_fresh_files(&self, has_command_passed: bool) -> Result<BTreeSet<PathBuf>, ReportError> {
        let mut paths: BTreeSet<_> =
            self.jvm_reports.iter().flat_map(JvmReports::list_fresh_files).collect();
        // A runner that has no selected test may not start at all.
        let requires_reports = has_command_passed && self.settings.selection.is_none();
        for (glob, snapshot) in &self.snapshots {
            let fresh_files = snapshot.list_fresh_files();
            if fresh_files.is_empty() && requires_reports {
                return Err(ReportError::new(
                    Path::new(glob),
                    "the check passed, but wrote no file that matches this --check-report pattern, \
                     which is relative to the project's root",
                ));
            }
            paths.extend(fresh_files);
        }
        Ok(paths)
    }
}

pub fn read_report(path: &Path, budget: &mut ReadBudget) -> Result<TestReport, ReportError> {
    parse_report(&budget.read_file(path)?)
        .map_err(|error| ReportError::new(path, format!("{error:#}")))
}

/// Removes each failure that a passing case with the same id follows. Gradle and gotestsum list every
/// attempt of a retried test, which only a passing command distinguishes from a duplicate name.
fn remove_retried_failures(cases: &mut Vec<TestCase>) {
    let mut passed_ids = HashSet::new();
    cases.reverse();
    cases.retain(|case| {
        if case.status == TestStatus::Passed {
            passed_ids.insert(case.id.clone());
        }
        case.status != TestStatus::Failed || !passed_ids.contains(&case.id)
    });
    cases.reverse();
}
