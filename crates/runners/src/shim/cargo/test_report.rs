//! Converts the parsed output of `cargo test` to a report.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::libtest::LibtestCase;
use super::output::{CargoOutput, TargetExit, TargetOutput, TestTarget};
use crate::source_location::{SourceLocation, find_source_file};
use tickoff_core::testing::{TestCase, TestId, TestReport, TestStatus};
use tickoff_util::text::compile_regex;

/// The name of the one case of a target with `harness = false`.
pub const CUSTOM_HARNESS_NAME: &str = "(custom harness)";
/// The first word in the name of a doctest. The path of the documented item follows, if any.
pub const DOCTEST_PREFIX: &str = "doctest";

/// Returns `None` if Cargo has succeeded, and its output does not show each target's results.
pub fn build_report(
    output: CargoOutput,
    has_succeeded: bool,
    project_root: &Path,
) -> Option<TestReport> {
    let mut report = TestReport::default();
    match output {
        CargoOutput::BuildFailed(_) if has_succeeded => return None,
        CargoOutput::BuildFailed(message) => {
            let separator = if message.is_empty() { "" } else { ": " };
            report.errors.push(format!("cargo test did not build the tests{separator}{message}"));
        }
        CargoOutput::Built { targets, unstarted_targets } => {
            // The setting `term.quiet` suppresses the lines that announce the targets.
            if targets.is_empty() || (has_succeeded && !unstarted_targets.is_empty()) {
                return None;
            }
            for target in targets {
                add_target(&mut report, target, project_root);
            }
            let paths = unstarted_targets.iter().map(|target| format_suite(target, project_root));
            report.errors.extend(paths.map(|path| format!("cargo test did not run {path}")));
        }
    }
    Some(report)
}

fn add_target(report: &mut TestReport, output: TargetOutput, project_root: &Path) {
    let TargetOutput { target, runs, exit } = output;
    let suite = format_suite(&target, project_root);
    let is_doctest = target.executable.is_none();
    let directory = target.source_path.parent().unwrap_or(project_root);
    let first_index = report.cases.len();
    for run in &runs {
        for (name, case) in &run.cases {
            if is_doctest {
                report.cases.extend(convert_doctest(name, case, directory, project_root));
            } else {
                let id = TestId { suite: suite.clone(), name: name.clone() };
                let location = || case.panic_location.as_ref()?.resolve(directory, project_root);
                report.cases.push(convert_case(id, case, location));
            }
        }
    }
    let has_failures =
        report.cases[first_index..].iter().any(|case| case.status == TestStatus::Failed);
    let subject = if is_doctest { "the doctests" } else { "the tests" };
    if runs.is_empty() && !is_doctest && exit == TargetExit::Success {
        let id = TestId { suite, name: CUSTOM_HARNESS_NAME.into() };
        report.cases.push(convert_case(id, &LibtestCase::default(), || None));
    } else if runs.iter().any(|run| !run.is_complete) || exit == TargetExit::Signal {
        report.errors.push(format!("{subject} of {suite} did not finish"));
    } else if exit == TargetExit::Failure && !has_failures {
        report.errors.push(format!("{subject} of {suite} failed without naming a failing test"));
    }
}

fn format_suite(target: &TestTarget, project_root: &Path) -> String {
    let path = &target.source_path;
    path.strip_prefix(project_root).unwrap_or(path).to_string_lossy().into_owned()
}

/// Converts a doctest with a name such as `src/lib.rs - parse (line 4)`. The id omits the line.
fn convert_doctest(
    name: &str,
    case: &LibtestCase,
    directory: &Path,
    project_root: &Path,
) -> Option<TestCase> {
    static PATTERN: LazyLock<Regex> =
        LazyLock::new(|| compile_regex(r"^(.+?) -(.*) \(line ([0-9]+)\)"));
    let (_, [path, item, line_number]) = PATTERN.captures(name)?.extract();
    let suite = find_source_file(Path::new(path), directory, project_root);
    let id = TestId {
        suite: suite.unwrap_or_else(|| path.to_owned()),
        name: format!("{DOCTEST_PREFIX}{item}"),
    };
    let location = || SourceLocation::parse(path, line_number)?.resolve(directory, project_root);
    Some(convert_case(id, case, location))
}

fn convert_case(
    id: TestId,
    case: &LibtestCase,
    find_location: impl Fn() -> Option<String>,
) -> TestCase {
    match case.get_status() {
        status @ TestStatus::Failed => TestCase {
            id,
            status,
            message: case.message.as_str().into(),
            location: find_location(),
        },
        status => TestCase { id, status, message: String::new(), location: None },
    }
}
