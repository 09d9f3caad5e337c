//! Parses the events of `go test -json`, and converts them back to text for the log.

use std::collections::{BTreeMap, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;

use crate::limits::MAX_CASE_COUNT;
use crate::message_buffer::MessageBuffer;
use crate::shim::process::OutputFilter;
use crate::source_location::SourceLocation;
use tickoff_core::testing::{TestCase, TestId, TestReport, TestStatus};
use tickoff_util::text::compile_regex;

/// The output that is buffered for one test or package until its result is known.
const MAX_BUFFERED_BYTES: usize = 1024 * 1024;
/// The lines that only `-v` prints.
const PROGRESS_PREFIXES: [&str; 4] = ["=== RUN", "=== PAUSE", "=== CONT", "=== NAME"];

/// The format that the user's own command line would have printed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LogFormat {
    Failures,
    Verbose,
    Json,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Event {
    action: String,
    #[serde(default)]
    package: String,
    test: Option<String>,
    #[serde(default)]
    output: String,
}

/// The last lines of some output.
#[derive(Default)]
struct OutputTail {
    lines: VecDeque<String>,
    byte_count: usize,
}

impl OutputTail {
    fn push_line(&mut self, line: &str) {
        self.byte_count += line.len();
        self.lines.push_back(line.to_owned());
        while self.byte_count > MAX_BUFFERED_BYTES {
            self.byte_count -= self.lines.pop_front().map_or(self.byte_count, |line| line.len());
        }
    }

    fn take_lines(&mut self) -> VecDeque<String> {
        std::mem::take(self).lines
    }
}

#[derive(Default)]
struct TestState {
    /// `None` until the test has ended.
    status: Option<TestStatus>,
    output: OutputTail,
    message: MessageBuffer,
}

#[derive(Default)]
struct PackageState {
    tests: BTreeMap<String, TestState>,
    output: OutputTail,
    /// The line `PASS` or `FAIL`, which a test binary prints only if it has run all tests.
    harness_status: Option<TestStatus>,
    /// The result according to the binary's exit code.
    status: Option<TestStatus>,
    is_build_failed: bool,
}

pub struct EventParser {
    log_format: LogFormat,
    packages: BTreeMap<String, PackageState>,
    test_count: usize,
}

impl EventParser {
    pub fn new(log_format: LogFormat) -> Self {
        Self { log_format, packages: BTreeMap::new(), test_count: 0 }
    }

    pub fn finish(self, working_directory: &Path, project_root: &Path) -> TestReport {
        let mut report = TestReport::default();
        if self.test_count > MAX_CASE_COUNT {
            report.errors.push(format!("go test ran more than {MAX_CASE_COUNT} tests"));
        }
        for (import_path, package) in &self.packages {
            let import_path = &make_import_path_relative(import_path, project_root);
            report.errors.extend(
                package.find_error().map(|error| format!("the tests of {import_path} {error}")),
            );
            for (name, test) in &package.tests {
                let Some(status) = package.get_test_status(test) else { continue };
                let message = if status == TestStatus::Failed { test.message.as_str() } else { "" };
                report.cases.push(TestCase {
                    id: TestId { suite: import_path.clone(), name: name.clone() },
                    status,
                    message: message.to_owned(),
                    location: find_location(message, import_path, working_directory, project_root)
                        .or_else(|| find_panic_location(message, project_root)),
                });
            }
        }
        report
    }

    /// Appends the text that `go test` would print without `-v` to `failure_log`.
    fn apply_event(&mut self, event: &Event, failure_log: &mut Vec<u8>) {
        if event.package.is_empty() {
            // Since Go 1.24, the compiler's output is an event without a package.
            failure_log.extend(event.output.as_bytes());
            return;
        }
        let package = self.packages.entry(event.package.clone()).or_default();
        match (event.action.as_str(), &event.test) {
            ("run", Some(name)) if !package.tests.contains_key(name) => {
                self.test_count += 1;
                if self.test_count <= MAX_CASE_COUNT {
                    package.tests.insert(name.clone(), TestState::default());
                }
            }
            ("output", name) => package.apply_output(name.as_deref(), &event.output),
            (action, name) => match (parse_status(action), name) {
                (Some(status), Some(name)) => package.end_test(name, status, failure_log),
                (Some(status), None) => package.end_package(status, failure_log),
                (None, _) => {}
            },
        }
    }
}

impl OutputFilter for EventParser {
    fn filter_line(&mut self, line: &[u8], log: &mut Vec<u8>) {
        let Ok(event) = serde_json::from_slice::<Event>(line) else {
            // Before Go 1.24, a failed build is reported as text.
            if let Some(import_path) = parse_build_failure(&String::from_utf8_lossy(line)) {
                self.packages.entry(import_path.to_owned()).or_default().is_build_failed = true;
            }
            log.extend(line);
            return;
        };
        let mut failure_log = Vec::new();
        self.apply_event(&event, &mut failure_log);
        log.extend(match self.log_format {
            LogFormat::Failures => &failure_log,
            LogFormat::Verbose => event.output.as_bytes(),
            LogFormat::Json => line,
        });
    }

    fn flush(&mut self, log: &mut Vec<u8>) {
        if self.log_format == LogFormat::Failures {
            self.packages.values_mut().for_each(|package| package.write_buffered_output(log));
        }
    }
}

impl PackageState {
    fn apply_output(&mut self, test_name: Option<&str>, line: &str) {
        // Before Go 1.20, a result has no event if the test's output lacks a final line feed.
        if let Some((name, status)) = parse_result_line(line)
            && let Some(test) = self.tests.get_mut(name)
        {
            test.status.get_or_insert(status);
        }
        if PROGRESS_PREFIXES.iter().any(|prefix| line.starts_with(prefix)) {
            return;
        }
        if let Some(test) = test_name.and_then(|name| self.tests.get_mut(name)) {
            test.output.push_line(line);
            return;
        }
        if test_name.is_none() {
            self.is_build_failed |= parse_build_failure(line).is_some();
            match line {
                "PASS\n" => self.harness_status = Some(TestStatus::Passed),
                "FAIL\n" => self.harness_status = Some(TestStatus::Failed),
                _ => {}
            }
        }
        self.output.push_line(line);
    }

    fn end_test(&mut self, name: &str, status: TestStatus, log: &mut Vec<u8>) {
        // A test without a `run` event is only a line that another test has printed.
        let Some(test) = self.tests.get_mut(name) else { return };
        // With `-count`, one failure among the repetitions counts.
        if test.status != Some(TestStatus::Failed) {
            test.status = Some(status);
        }
        if status == TestStatus::Failed {
            test.write_failure(log);
        }
        test.output = OutputTail::default();
    }

    fn end_package(&mut self, status: TestStatus, log: &mut Vec<u8>) {
        self.status = Some(status);
        if status == TestStatus::Failed {
            self.write_buffered_output(log);
            return;
        }
        // The last line is the package's summary.
        log.extend(self.output.take_lines().pop_back().unwrap_or_default().as_bytes());
        self.tests.values_mut().for_each(|test| test.output = OutputTail::default());
    }

    /// Writes the output of the tests that had no result event, and of the package.
    fn write_buffered_output(&mut self, log: &mut Vec<u8>) {
        self.tests.values_mut().for_each(|test| test.write_failure(log));
        log.extend(self.output.take_lines().iter().flat_map(|line| line.bytes()));
    }

    fn get_test_status(&self, test: &TestState) -> Option<TestStatus> {
        match (test.status, self.harness_status) {
            // The binary would not print `PASS` after a failure, so a test has printed the result.
            (Some(TestStatus::Failed), Some(TestStatus::Passed)) => None,
            (status, _) => status,
        }
    }

    fn find_error(&self) -> Option<&'static str> {
        let has_status =
            |status| self.tests.values().any(|test| self.get_test_status(test) == status);
        let is_failed = self.status == Some(TestStatus::Failed);
        let has_stopped_early = self.harness_status.is_none() && (is_failed || has_status(None));
        if self.is_build_failed {
            Some("did not build, or go vet rejected them")
        } else if self.status.is_none() || has_stopped_early {
            Some("did not finish")
        } else if is_failed && !has_status(Some(TestStatus::Failed)) {
            Some("failed without naming a failing test")
        } else {
            None
        }
    }
}

impl TestState {
    fn write_failure(&mut self, log: &mut Vec<u8>) {
        let lines = self.output.take_lines();
        // The result line follows the messages with `-v`, and precedes them without it.
        let (results, messages): (Vec<_>, Vec<_>) =
            lines.iter().partition(|line| line.trim_start().starts_with("--- FAIL: "));
        log.extend(results.iter().chain(&messages).flat_map(|line| line.bytes()));
        for line in messages {
            self.message.push_text(line.strip_prefix("    ").unwrap_or(line));
        }
    }
}

/// Outside a module, a package is named `_` and its absolute directory, which differs between
/// slots. Go replaces special characters in that name, so the root is removed by its depth.
pub fn make_import_path_relative(import_path: &str, project_root: &Path) -> String {
    if !import_path.starts_with("_/") {
        return import_path.to_owned();
    }
    let segments = import_path.split('/').skip(project_root.components().count());
    Vec::from_iter(std::iter::once(".").chain(segments)).join("/")
}

fn parse_status(word: &str) -> Option<TestStatus> {
    match word {
        "pass" | "PASS" => Some(TestStatus::Passed),
        "fail" | "FAIL" => Some(TestStatus::Failed),
        "skip" | "SKIP" => Some(TestStatus::Skipped),
        _ => None,
    }
}

/// Parses `--- PASS: TestName (0.00s)` at the end of `line`.
fn parse_result_line(line: &str) -> Option<(&str, TestStatus)> {
    let (_, result) = line.strip_suffix("s)\n")?.rsplit_once("--- ")?;
    let (status, rest) = result.split_once(": ")?;
    Some((rest.split_once(" (")?.0, parse_status(status)?))
}

/// Returns the import path in `FAIL\tPATH [build failed]`.
fn parse_build_failure(line: &str) -> Option<&str> {
    let (import_path, cause) = line.strip_prefix("FAIL\t")?.trim_end().split_once(" [")?;
    matches!(cause, "build failed]" | "setup failed]").then_some(import_path)
}

/// Returns the innermost frame of the stack trace in `message` that is under `project_root`.
fn find_panic_location(message: &str, project_root: &Path) -> Option<String> {
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"(?m)^\t(/.+\.go):([0-9]+)"));
    PATTERN.captures_iter(message).find_map(|captures| {
        let (_, [path, line_number]) = captures.extract();
        SourceLocation::parse(path, line_number)?.resolve(project_root, project_root)
    })
}

/// Resolves the first `name.go:line:` in `message`. Go prints only the file's name, and the
/// package's directory is a suffix of its `import_path`.
fn find_location(
    message: &str,
    import_path: &str,
    working_directory: &Path,
    project_root: &Path,
) -> Option<String> {
    static PATTERN: LazyLock<Regex> =
        LazyLock::new(|| compile_regex(r"(?m)^\s*(\S+\.go):([0-9]+):"));
    let (_, [file_name, line_number]) = PATTERN.captures(message)?.extract();
    let location = SourceLocation::parse(file_name, line_number)?;
    let segments: Vec<_> = import_path.split('/').collect();
    (0..=segments.len()).find_map(|start| {
        let path = PathBuf::from_iter(&segments[start..]).join(&location.path);
        SourceLocation { path, ..location.clone() }.resolve(working_directory, project_root)
    })
}
