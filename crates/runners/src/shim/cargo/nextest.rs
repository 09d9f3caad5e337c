//! Runs and records `cargo nextest run`, through its JUnit report.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;

use super::command_line::CommandLine;
use super::panic_location::parse_panic_line;
use crate::junit::{FileSnapshot, read_report};
use crate::limits::ReadBudget;
use crate::shim::invocation::{Invocation, Runner};
use crate::shim::process::run_unfiltered;
use tickoff_core::testing::{TestId, TestReport};

const RUNNER: Runner = Runner { name: "cargo nextest", failure_exit_code: 100 };
/// The exit code for a failed build.
const BUILD_FAILURE_EXIT_CODE: i32 = 101;

pub async fn run_tests(
    mut invocation: Invocation<'_>,
    mut command_line: CommandLine,
) -> Result<Option<ExitCode>> {
    invocation.disable_nested_recording();
    let operand_index =
        command_line.options.find_operand("--color --manifest-path --config-file -P --profile");
    let is_run = operand_index
        .is_some_and(|index| matches!(command_line.options.0[index].as_str(), "run" | "r"));
    if !is_run || command_line.runs_no_tests() {
        return Ok(None);
    }
    let Ok(files) = ReportFiles::prepare(&invocation) else { return Ok(None) };
    let Some(recording) = invocation.start_record(RUNNER) else { return Ok(None) };

    let options = &mut command_line.options;
    options.remove_flags("--fail-fast --ff --no-fail-fast --nff");
    options.take_values("--max-fail");
    options.0.push("--no-fail-fast".into());
    options.0.push(format!("--tool-config-file=tickoff:{}", files.config_path.display()));
    // nextest runs the union of several filtersets.
    let has_filterset = options.has_option("--filterset --filter-expr")
        || options.0.iter().any(|option| option.starts_with("-E"));
    if let Some(selection) = invocation.get_selection().filter(|_| !has_filterset) {
        options.0.extend(["-E".into(), format_filterset(selection)]);
        options.take_values("--no-tests");
        invocation.command.env("NEXTEST_NO_TESTS", "pass");
    }
    let status = run_unfiltered(invocation.command.args(command_line.into_arguments())).await?;

    let report = match files.find_report().map(|path| read_results(&path, &invocation)) {
        Some(Ok(report)) => Some(report),
        Some(Err(error)) => Some(build_error_report(error.to_string())),
        None if status.code() == Some(BUILD_FAILURE_EXIT_CODE) => {
            Some(build_error_report("cargo nextest did not build the tests".into()))
        }
        None => (!status.success()).then(TestReport::default),
    };
    recording.finish(report, status).map(Some)
}

struct ReportFiles {
    config_path: PathBuf,
    report_path: PathBuf,
    /// The project's own `junit.path` takes precedence, and is relative to `target/nextest/PROFILE`.
    project_reports: Vec<FileSnapshot>,
    _directory: tempfile::TempDir,
}

impl ReportFiles {
    fn prepare(invocation: &Invocation) -> Result<Self> {
        let directory = tempfile::tempdir_in(&invocation.record_directory)?;
        let config_path = directory.path().join("nextest.toml");
        let report_path = directory.path().join("junit.xml");
        let path_value = toml::Value::try_from(&report_path)?;
        fs_err::write(&config_path, format!("profile.default.junit.path = {path_value}\n"))?;
        let project_reports = (invocation.working_directory.ancestors())
            .take_while(|path| path.starts_with(&invocation.settings.project_root))
            .map(|path| FileSnapshot::take(path, "target/nextest/**/*.xml"))
            .collect::<Result<_>>()?;
        Ok(Self { config_path, report_path, project_reports, _directory: directory })
    }

    fn find_report(&self) -> Option<PathBuf> {
        if self.report_path.exists() {
            return Some(self.report_path.clone());
        }
        self.project_reports.iter().flat_map(FileSnapshot::list_fresh_files).next()
    }
}

fn read_results(path: &Path, invocation: &Invocation) -> Result<TestReport> {
    let mut report = read_report(path, &mut ReadBudget::default())?;
    for case in &mut report.cases {
        let location = case.message.lines().find_map(parse_panic_line);
        case.location = location.and_then(|(_, location)| {
            location.resolve(&invocation.working_directory, &invocation.settings.project_root)
        });
    }
    Ok(report)
}

fn build_error_report(error: String) -> TestReport {
    TestReport { errors: vec![error], ..TestReport::default() }
}

/// Returns an expression that matches the tests with the names in `selection`, in any binary.
fn format_filterset(selection: &[TestId]) -> String {
    let escape_character = |character: char| match character {
        'a'..='z' | 'A'..='Z' | '0'..='9' | '_' | ':' => character.to_string(),
        _ => character.escape_unicode().to_string(),
    };
    let mut expression = String::from("none()");
    for id in selection.iter().filter(|id| !id.name.is_empty()) {
        let name: String = id.name.chars().map(escape_character).collect();
        expression.push_str(&format!("|test(={name})"));
    }
    expression
}
