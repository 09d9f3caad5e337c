//! Parses the text that libtest, Rust's test harness, prints. Its JSON format is unstable.
//!
//! Tests and their child processes write to the same stream, so the status on a result line is not
//! reliable. The failures are read from the list that precedes the summary, which libtest prints
//! after all tests have ended, and the list is verified against the summary's counts.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;

use super::panic_location::parse_panic_line;
use crate::limits::MAX_CASE_COUNT;
use crate::message_buffer::MessageBuffer;
use crate::source_location::SourceLocation;
use tickoff_core::testing::TestStatus;
use tickoff_util::text::compile_regex;

/// The suffixes that follow a name on its result line only.
const TEST_MODES: [&str; 3] = [" - should panic", " - compile fail", " - compile"];

#[derive(Debug, Default)]
pub struct LibtestCase {
    is_ignored: bool,
    is_failed: bool,
    pub message: MessageBuffer,
    pub panic_location: Option<SourceLocation>,
}

impl LibtestCase {
    pub fn get_status(&self) -> TestStatus {
        match self {
            Self { is_failed: true, .. } => TestStatus::Failed,
            Self { is_ignored: true, .. } => TestStatus::Skipped,
            _ => TestStatus::Passed,
        }
    }
}

/// The output from `running N tests` to the summary.
#[derive(Debug, Default)]
pub struct LibtestRun {
    pub test_count: usize,
    /// The tests by name. There are more than `test_count` if a test has printed result lines.
    pub cases: BTreeMap<String, LibtestCase>,
    /// Whether a summary accounts for all tests, and the failures are known by name.
    pub is_complete: bool,
    /// The failures that the latest summary has confirmed.
    failed_names: Vec<String>,
}

#[derive(Debug, Default)]
enum Context {
    #[default]
    Results,
    /// The result line of this test has been interrupted before its status.
    PendingResult(String),
    /// The lines are the output of this test.
    Message(String),
    /// The lines are indented names of failed tests.
    FailureList,
}

#[derive(Debug, Default)]
pub struct LibtestParser {
    /// rustdoc starts the harness several times. In a test binary, a second run is a test's output.
    allows_several_runs: bool,
    runs: Vec<LibtestRun>,
    context: Context,
    listed_names: Vec<String>,
    follows_summary: bool,
}

impl LibtestParser {
    pub fn new(allows_several_runs: bool) -> Self {
        Self { allows_several_runs, ..Self::default() }
    }

    pub fn parse_line(&mut self, line: &str) {
        if line.is_empty() {
            return;
        }
        let follows_summary = std::mem::take(&mut self.follows_summary);
        if self.runs.is_empty() || (self.allows_several_runs && follows_summary) {
            match parse_header(line) {
                Some(test_count) => self.runs.push(LibtestRun { test_count, ..Default::default() }),
                // rustdoc may print its timing between two runs.
                None => self.follows_summary = follows_summary,
            }
            return;
        }
        self.parse_run_line(line);
        if let Some(summary) = parse_summary(line) {
            self.apply_summary(&summary);
        }
    }

    /// Returns no run if the program does not use libtest.
    pub fn finish(mut self) -> Vec<LibtestRun> {
        for run in &mut self.runs {
            for name in std::mem::take(&mut run.failed_names) {
                run.cases.entry(name).or_default().is_failed = true;
            }
        }
        self.runs
    }

    fn apply_summary(&mut self, summary: &Summary) {
        let mut failed_names = std::mem::take(&mut self.listed_names);
        self.context = Context::Results;
        let Some(run) = self.runs.last_mut().filter(|run| run.test_count == summary.test_count)
        else {
            return;
        };
        if summary.failed_count == 0 {
            failed_names.clear();
        }
        run.is_complete = failed_names.len() == summary.failed_count;
        run.failed_names = failed_names;
        self.follows_summary = true;
    }

    fn parse_run_line(&mut self, line: &str) {
        let Some(run) = self.runs.last_mut() else { return };
        let context = std::mem::take(&mut self.context);
        self.context = match (context, line.strip_prefix("    ")) {
            _ if line == "failures:" => {
                self.listed_names.clear();
                Context::FailureList
            }
            (Context::FailureList, Some(name)) if self.listed_names.len() < MAX_CASE_COUNT => {
                self.listed_names.push(name.to_owned());
                Context::FailureList
            }
            (context, _) => run.apply_line(context, line),
        };
    }
}

impl LibtestRun {
    /// Returns the context for the next line.
    fn apply_line(&mut self, context: Context, line: &str) -> Context {
        if let Some((name, status)) = parse_result_line(line) {
            if self.cases.len() < MAX_CASE_COUNT {
                self.cases.entry(name.to_owned()).or_default().is_ignored |= is_ignored(status);
            }
            let has_status = matches!(status, "ok" | "FAILED") || is_ignored(status);
            return if has_status { Context::Results } else { Context::PendingResult(name.into()) };
        }
        if let Some(name) = line.strip_prefix("---- ").and_then(|s| s.strip_suffix(" stdout ----"))
        {
            return Context::Message(name.to_owned());
        }
        if let Some((thread, location)) = parse_panic_line(line) {
            // With `--nocapture`, only the thread's name identifies the test.
            let name = match context {
                Context::Message(name) if !self.cases.contains_key(thread) => name,
                _ => thread.to_owned(),
            };
            if self.cases.contains_key(&name)
                || self.cases.len() < self.test_count.min(MAX_CASE_COUNT)
            {
                let case = self.cases.entry(name.clone()).or_default();
                case.message = MessageBuffer::default();
                case.panic_location = Some(location);
            }
            return Context::Message(name);
        }
        match context {
            Context::PendingResult(name) if is_ignored(line) => {
                self.cases.entry(name).and_modify(|case| case.is_ignored = true);
                Context::Results
            }
            Context::Message(_) if is_backtrace_start(line) => Context::Results,
            Context::Message(name) => {
                if let Some(case) = self.cases.get_mut(&name) {
                    case.message.push_text(line);
                    case.message.push_text("\n");
                }
                Context::Message(name)
            }
            Context::FailureList => Context::Results,
            context => context,
        }
    }
}

struct Summary {
    test_count: usize,
    failed_count: usize,
}

fn parse_header(line: &str) -> Option<usize> {
    let (count, noun) = line.strip_prefix("running ")?.split_once(' ')?;
    matches!(noun, "test" | "tests").then(|| count.parse().ok())?
}

fn parse_summary(line: &str) -> Option<Summary> {
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| {
        compile_regex(
            r"test result: (?:ok|FAILED)\. ([0-9]{1,9}) passed; ([0-9]{1,9}) failed; ([0-9]{1,9}) ignored(?:; ([0-9]{1,9}) measured)?",
        )
    });
    // wasm-bindgen-test omits the last count.
    let captures = PATTERN.captures(line)?;
    let counts = captures.iter().skip(1).flatten().filter_map(|count| count.as_str().parse().ok());
    let counts: Vec<usize> = counts.collect();
    Some(Summary { test_count: counts.iter().sum(), failed_count: counts[1] })
}

/// Returns the name and the remaining text of `test NAME ... STATUS`. The line may start with
/// output that had no line feed.
fn parse_result_line(line: &str) -> Option<(&str, &str)> {
    let (prefix, text) = line.split_once("test ")?;
    let (name, status) = text.split_once(" ...")?;
    let name = name.trim_end();
    let name = TEST_MODES.iter().find_map(|mode| name.strip_suffix(mode)).unwrap_or(name);
    let name = match name.rsplit_once("test ") {
        Some((_, last_name)) if !prefix.is_empty() => last_name,
        _ => name,
    };
    (!name.is_empty()).then_some((name, status.trim_start()))
}

fn is_ignored(status: &str) -> bool {
    status == "ignored" || status.starts_with("ignored, ")
}

fn is_backtrace_start(line: &str) -> bool {
    line == "stack backtrace:" || line.starts_with("note: run with `RUST_BACKTRACE=1`")
}
