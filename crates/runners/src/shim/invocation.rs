//! One start of a wrapped program, and the rules for its record and its exit code.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{ExitCode, ExitStatus};

use anyhow::Result;
use tokio::process::Command;

use super::process::propagate_status;
use crate::record::{DIRECTORY_VARIABLE, RecordWriter};
use crate::settings::RecordSettings;
use tickoff_core::testing::{TestId, TestReport, TestStatus};

/// Linux limits one argument to 128 KiB. A larger selection runs all tests.
const MAX_SELECTION_BYTES: usize = 16 * 1024;

pub struct Invocation<'a> {
    /// The real program, without arguments.
    pub command: &'a mut Command,
    pub arguments: Vec<String>,
    pub working_directory: PathBuf,
    pub record_directory: PathBuf,
    pub settings: RecordSettings,
}

impl<'a> Invocation<'a> {
    /// Returns `None` if the program cannot be recorded.
    pub fn load(
        command: &'a mut Command,
        arguments: &[OsString],
        record_directory: PathBuf,
    ) -> Option<Self> {
        let arguments = arguments.iter().map(|argument| argument.to_str().map(str::to_owned));
        Some(Self {
            command,
            arguments: arguments.collect::<Option<_>>()?,
            working_directory: std::env::current_dir().ok()?,
            settings: RecordSettings::load(&record_directory).ok()?,
            record_directory,
        })
    }

    /// Prevents the recording of any runner that a test starts.
    pub fn disable_nested_recording(&mut self) {
        self.command.env_remove(DIRECTORY_VARIABLE);
    }

    /// Returns the tests to run, or `None` for all.
    pub fn get_selection(&self) -> Option<&[TestId]> {
        let selection = self.settings.selection.as_deref()?;
        let byte_count: usize = selection.iter().map(|id| id.name.len()).sum();
        (byte_count <= MAX_SELECTION_BYTES).then_some(selection)
    }

    /// Returns `None` if the record cannot be created. The program must then run unchanged.
    pub fn start_record(&self, runner: Runner) -> Option<Recording> {
        Some(Recording {
            writer: RecordWriter::start(&self.record_directory, runner.name).ok()?,
            runner,
            continues_after_failures: self.settings.continues_after_failures,
        })
    }
}

#[derive(Clone, Copy)]
pub struct Runner {
    pub name: &'static str,
    /// The exit code with which the runner reports failing tests.
    pub failure_exit_code: i32,
}

/// A record that has been started. It reports an unfinished run unless `finish` is called.
pub struct Recording {
    writer: RecordWriter,
    runner: Runner,
    continues_after_failures: bool,
}

impl Recording {
    /// Writes `report` for a runner that ended with `status`, and returns the shim's exit code.
    /// If `report` is `None`, the output had an unknown format, and the record is deleted.
    pub fn finish(self, report: Option<TestReport>, status: ExitStatus) -> Result<ExitCode> {
        let Some(mut report) = report else {
            // A record that remains only reports an unfinished run.
            _ = self.writer.discard();
            return propagate_status(status);
        };
        let has_only_test_failures = check_exit_status(&mut report, self.runner, status);
        let is_tolerated = has_only_test_failures && self.continues_after_failures;
        report.explains_exit_code = has_only_test_failures && !is_tolerated;
        match self.writer.finish(report) {
            Ok(()) if is_tolerated => return Ok(ExitCode::SUCCESS),
            Ok(()) => {}
            Err(error) => eprintln!("tickoff: cannot record the test results: {error:#}"),
        }
        propagate_status(status)
    }
}

/// Returns whether failing tests are the only cause of a nonzero `status`. If `report` names no
/// cause for it, this adds an error.
fn check_exit_status(report: &mut TestReport, runner: Runner, status: ExitStatus) -> bool {
    if status.success() || !report.errors.is_empty() {
        return false;
    }
    let has_failures = report.iter_with_status(TestStatus::Failed).next().is_some();
    let cause = match status.code() {
        Some(code) if has_failures && code == runner.failure_exit_code => return true,
        Some(code) => format!("failed with exit code {code}"),
        None => format!("was terminated by signal {}", status.signal().unwrap_or_default()),
    };
    report.errors.push(format!("{} {cause}", runner.name));
    false
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_support::build_case;

    #[test]
    fn only_the_failure_exit_code_of_a_complete_run_is_attributed_to_tests() {
        let runner = Runner { name: "go test", failure_exit_code: 1 };
        let exit_with = |code: i32| ExitStatus::from_raw(code << 8);
        for (test_status, status, expected, expected_errors) in [
            (TestStatus::Failed, exit_with(1), true, ""),
            (TestStatus::Failed, exit_with(0), false, ""),
            (TestStatus::Failed, exit_with(2), false, "go test failed with exit code 2"),
            (TestStatus::Passed, exit_with(1), false, "go test failed with exit code 1"),
            (
                TestStatus::Failed,
                ExitStatus::from_raw(9),
                false,
                "go test was terminated by signal 9",
            ),
        ] {
            let cases = vec![build_case("TestA", test_status)];
            let mut report = TestReport { cases, ..TestReport::default() };
            assert_eq!(check_exit_status(&mut report, runner, status), expected, "{status}");
            assert_eq!(report.errors.concat(), expected_errors);
        }
    }
}
