//! Per-test results from real test runners. `scripts/test` installs them.

mod cargo;
mod go;
mod jvm;
mod node;
mod python;

use tickoff_core::testing::{TestId, TestReport, TestStatus};
use tickoff_runners::{RecordOptions, Recorder};
use tickoff_sys::process::SpawnContext;

use crate::test_project::*;

/// The result of a command that has run under a [`Recorder`].
#[derive(Debug)]
struct RecordedRun {
    exit_code: Option<i32>,
    /// The standard output and the standard error.
    output: String,
    report: Option<TestReport>,
}

impl RecordedRun {
    #[track_caller]
    fn get_report(&self) -> &TestReport {
        self.report.as_ref().unwrap_or_else(|| panic!("no report: {}", self.output))
    }

    #[track_caller]
    fn assert_exit_code(&self, expected: i32) -> &Self {
        assert_eq!(self.exit_code, Some(expected), "{}", self.output);
        self
    }

    /// Asserts that the report is complete, and has the `expected` cases, each as `Status id`.
    #[track_caller]
    fn assert_cases(&self, expected: &[&str]) -> &Self {
        let report = self.get_report();
        let cases = report.cases.iter().map(|case| format!("{:?} {}", case.status, case.id));
        assert_eq!(cases.collect::<Vec<_>>(), expected, "{}", self.output);
        assert!(report.errors.is_empty(), "{:?}\n{}", report.errors, self.output);
        self
    }

    /// Asserts the location and a part of the message of the first failed case.
    #[track_caller]
    fn assert_first_failure(&self, location: &str, message_part: &str) -> &Self {
        let case = self.get_report().iter_with_status(TestStatus::Failed).next().unwrap();
        assert_eq!(case.location.as_deref(), Some(location));
        assert_contains(&case.message, message_part);
        self
    }

    #[track_caller]
    fn assert_error_contains(&self, expected: &str) -> &Self {
        assert_contains(&self.get_report().errors.join("\n"), expected);
        self
    }

    #[track_caller]
    fn assert_explains_exit_code(&self, expected: bool) -> &Self {
        assert_eq!(self.get_report().explains_exit_code, expected, "{}", self.output);
        self
    }
}

/// Runs the shell `script` in `project` as a check does.
fn run_recorded(project: &TestProject, script: &str, options: &RecordOptions) -> RecordedRun {
    tickoff_runners::register_executable(env!("CARGO_BIN_EXE_tickoff").into());
    let mut command = project.build_command("sh");
    command.args(["-c", script]).envs(project.env.iter().cloned());
    let env = ["NODE_OPTIONS", "PATH", "PYTHONPATH"].map(|name| {
        let variable = command.get_envs().find(|(other_name, _)| *other_name == name);
        (name, variable.and_then(|(_, value)| value.map(Into::into)))
    });
    let mut context = SpawnContext { env: env.into(), ..SpawnContext::default() };
    let directory = project.home.join("test results");
    let recorder = Recorder::prepare(&directory, &project.directory, options).unwrap();
    recorder.extend_environment(&mut context).unwrap();
    command.envs(context.env.into_iter().filter_map(|(name, value)| Some((name, value?))));

    let log_path = project.home.join("check.log");
    let log = std::fs::File::create(&log_path).unwrap();
    let status = command.stdout(log.try_clone().unwrap()).stderr(log).status().unwrap();
    RecordedRun {
        exit_code: status.code(),
        report: recorder.collect(status.success(), &log_path).unwrap(),
        output: String::from_utf8_lossy(&std::fs::read(&log_path).unwrap()).into_owned(),
    }
}

fn run_default(project: &TestProject, script: &str) -> RecordedRun {
    run_recorded(project, script, &RecordOptions::default())
}

fn run_continuing(project: &TestProject, script: &str) -> RecordedRun {
    let options = RecordOptions { continues_after_failures: true, ..RecordOptions::default() };
    run_recorded(project, script, &options)
}

/// Runs `script` with a selection of the tests `ids`, each as `suite::name`.
fn run_selection(project: &TestProject, script: &str, ids: &[&str]) -> RecordedRun {
    let ids = ids.iter().map(|id| id.split_once("::").unwrap());
    let ids = ids.map(|(suite, name)| TestId { suite: suite.into(), name: name.into() });
    let options = RecordOptions { selection: Some(ids.collect()), ..RecordOptions::default() };
    run_recorded(project, script, &options)
}
