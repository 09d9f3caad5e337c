//! Prepares the environment of one run of a command, and collects its results.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::error::ReportError;
use crate::hooks;
use crate::junit::JunitCollector;
use crate::limits::{MAX_CASE_COUNT, ReadBudget};
use crate::merge::{merge_reports, remove_duplicate_number};
use crate::record::{DIRECTORY_VARIABLE, RECORDS_DIRECTORY, read_records};
use crate::settings::RecordSettings;
use crate::shim::install_shims;
use tickoff_core::testing::{TestId, TestReport};
use tickoff_sys::fs;
use tickoff_sys::process::{PathAccess, SpawnContext};

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct RecordOptions {
    /// Patterns for the JUnit XML files that the command writes.
    pub report_globs: Vec<String>,
    /// The tests to run. A runner may run more, and exits with 0 if it has none of them.
    pub selection: Option<Vec<TestId>>,
    /// Whether runners run every test, and exit with 0 if failing tests are the only failure. The
    /// rest of a command such as `pytest && mypy` then runs, and decides the exit code.
    pub continues_after_failures: bool,
    /// Whether the command's environment stays unchanged, so that only JUnit XML is recorded.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub disables_instrumentation: bool,
}

/// Records one run of a command. Call `prepare`, `extend_environment`, and then `collect`.
pub struct Recorder {
    directory: PathBuf,
    project_root: PathBuf,
    junit_collector: JunitCollector,
    disables_instrumentation: bool,
}

impl Recorder {
    /// Replaces the content of `directory`, which must be outside the work tree at `project_root`.
    /// `directory` becomes part of `PATH`, so a different one in each run would invalidate build caches.
    pub fn prepare(directory: &Path, project_root: &Path, options: &RecordOptions) -> Result<Self> {
        fs::remove_path(directory)?;
        fs::create_private_dir(&directory.join(RECORDS_DIRECTORY))?;
        let directory = fs_err::canonicalize(directory)?;
        let selection = options.selection.as_ref();
        let settings = RecordSettings {
            project_root: fs_err::canonicalize(project_root)?,
            selection: selection.map(|ids| ids.iter().map(remove_duplicate_number).collect()),
            continues_after_failures: options.continues_after_failures,
        };
        settings.save(&directory)?;
        hooks::install(&directory)?;
        let junit_collector = JunitCollector::prepare(&options.report_globs, &settings)?;
        Ok(Self {
            directory,
            project_root: settings.project_root,
            junit_collector,
            disables_instrumentation: options.disables_instrumentation,
        })
    }

    /// Instruments the runners that start in `context`, whose other variables must already be set.
    pub fn extend_environment(&self, context: &mut SpawnContext) -> Result<()> {
        if self.disables_instrumentation {
            return Ok(());
        }
        context.env.push((DIRECTORY_VARIABLE, Some(self.directory.clone().into())));
        hooks::extend_environment(&self.directory, context);
        install_shims(&self.directory, context)?;
        self.junit_collector.extend_environment(context);
        let sandbox = context.sandbox.take();
        context.sandbox =
            sandbox.map(|sandbox| sandbox.with_access(PathAccess::Write, [&self.directory]));
        Ok(())
    }

    /// Returns the results after the command has ended, or `None` if no runner has recorded any.
    /// `log` has the command's output, and is missing if there was none.
    pub fn collect(
        &self,
        has_command_passed: bool,
        log: &Path,
    ) -> Result<Option<TestReport>, ReportError> {
        let mut budget = ReadBudget::default();
        let mut reports = read_records(&self.directory, &mut budget)?;
        reports.extend(self.junit_collector.collect(has_command_passed, log, &mut budget)?);
        let case_count: usize = reports.iter().map(|report| report.cases.len()).sum();
        if case_count > MAX_CASE_COUNT {
            let cause = format!("{case_count} tests exceed the limit of {MAX_CASE_COUNT}");
            return Err(ReportError::new(&self.directory, cause));
        }
        Ok((!reports.is_empty()).then(|| merge_reports(reports, &self.project_root)))
    }
}
