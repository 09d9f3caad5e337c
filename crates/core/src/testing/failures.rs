//! The failing tests of a rejected check, as the agent and the user see them.

use std::fmt::Write;

use serde::{Deserialize, Serialize};
use tickoff_util::secrets::redact_line;
use tickoff_util::text::{format_count, format_list, truncate_line, truncate_middle};

use super::baseline::Baseline;
use super::check_run::CheckRun;
use super::report::{TestCase, TestId};

const MAX_LISTED_COUNT: usize = 20;
const MAX_ERROR_COUNT: usize = 5;
const MAX_MESSAGE_BYTES: usize = 1_000;
/// Later cases have no message in a prompt, because many failures usually have one cause.
const MAX_PROMPT_MESSAGE_COUNT: usize = 8;
const MAX_SUMMARY_CASE_COUNT: usize = 5;
const MAX_FIELD_CHARS: usize = 160;

/// The failing tests of one run, with truncated messages. The default describes a check without
/// per-test results.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct TestFailures {
    /// The tests that have caused the rejection.
    pub new_failures: Vec<TestId>,
    /// The details of the first `MAX_LISTED_COUNT` of `new_failures`.
    pub cases: Vec<TestCase>,
    /// The `new_failures` that have also passed, and are not flaky without the change.
    pub unstable: Vec<TestId>,
    /// The reasons why the results are incomplete.
    pub errors: Vec<String>,
    /// The tests that fail without the change too.
    pub known_failures: Vec<TestId>,
}

impl TestFailures {
    /// Describes the failures of `ids` in `run`, which was compared with `baseline`.
    pub fn new(run: &CheckRun, ids: Vec<TestId>, baseline: &Baseline) -> Self {
        let truncate = |text: &str| truncate_middle(text, MAX_MESSAGE_BYTES).into_owned();
        let find_case = |id| {
            let case = run.tests.as_ref()?.find_case(id)?;
            Some(TestCase { message: truncate(&case.message), ..case.clone() })
        };
        let mut errors: Vec<_> =
            run.errors().iter().take(MAX_ERROR_COUNT).map(|error| truncate(error)).collect();
        let comparison = baseline.compare_run(run);
        if ids.is_empty() && run.is_explained_by_failures() && !comparison.vanished.is_empty() {
            errors.push(format!("no result for {}", format_test_names(&comparison.vanished)));
        }
        let cases = ids.iter().filter_map(find_case).take(MAX_LISTED_COUNT).collect();
        Self {
            new_failures: ids,
            cases,
            unstable: Vec::new(),
            errors,
            known_failures: comparison.known_failures,
        }
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Returns a printable line, with its line feed, for each of the first failures and errors.
    pub fn format_summary(&self) -> String {
        self.format_case_lines() + &self.format_error_lines()
    }

    /// Puts the failing tests before `headline`, because views may show only the first line, and
    /// the errors after it.
    pub fn format_with_headline(&self, headline: &str) -> String {
        let text = format!("{}{headline}\n{}", self.format_case_lines(), self.format_error_lines());
        text.trim_end().to_owned()
    }

    /// Returns the paragraphs that precede the command's output in a repair prompt.
    pub fn format_prompt(&self) -> String {
        let mut text = String::new();
        if !self.cases.is_empty() || !self.errors.is_empty() {
            _ = write!(text, "<failures>\n{}</failures>\n\n", self.format_details());
        }
        if !self.unstable.is_empty() {
            text += "A test that fails intermittently has also passed on the same files, alone. It does \
                not fail like this without your work. Look for timing, randomness, or state that tests \
                share. It now has to pass many runs in a row.\n\n";
        }
        if !self.known_failures.is_empty() {
            _ = write!(text, "{}\n\n", format_known_failures_notice(&self.known_failures));
        }
        text
    }

    fn format_case_lines(&self) -> String {
        let mut text = String::new();
        for case in self.cases.iter().take(MAX_SUMMARY_CASE_COUNT) {
            text += &self.format_heading(case);
            if !case.message.is_empty() {
                _ = write!(text, ": {}", format_field(&case.message));
            }
            text.push('\n');
        }
        text + &self.format_omitted_count(MAX_SUMMARY_CASE_COUNT)
    }

    fn format_error_lines(&self) -> String {
        self.errors.iter().map(|error| truncate_line(error, 2 * MAX_FIELD_CHARS) + "\n").collect()
    }

    /// Returns the first failures with their whole messages, and the errors.
    pub fn format_details(&self) -> String {
        let mut text = String::new();
        for (index, case) in self.cases.iter().enumerate() {
            _ = writeln!(text, "{}", self.format_heading(case));
            if index < MAX_PROMPT_MESSAGE_COUNT {
                text.extend(case.message.lines().map(|line| format!("  {line}\n")));
            }
        }
        text += &self.format_omitted_count(MAX_LISTED_COUNT);
        text.extend(self.errors.iter().map(|error| format!("{error}\n")));
        text
    }

    fn format_heading(&self, case: &TestCase) -> String {
        let verb = if self.unstable.contains(&case.id) { "fails intermittently" } else { "failed" };
        let mut line = format!("{} {verb}", format_field(&case.id.to_string()));
        if let Some(location) = &case.location {
            _ = write!(line, " at {}", format_field(location));
        }
        line
    }

    fn format_omitted_count(&self, listed_count: usize) -> String {
        match self.new_failures.len().saturating_sub(listed_count) {
            0 => String::new(),
            count => format!("and {}\n", format_count(count, "more failing test")),
        }
    }
}

/// Returns the paragraph that keeps an agent from investigating the known failures `ids`.
pub fn format_known_failures_notice(ids: &[TestId]) -> String {
    let mut text =
        "These tests fail without your work too, and the check tolerates them. Leave them \
        as they are, unless your task is about them:"
            .to_owned();
    for id in ids.iter().take(MAX_LISTED_COUNT) {
        _ = write!(text, "\n- {}", format_field(&id.to_string()));
    }
    if ids.len() > MAX_LISTED_COUNT {
        _ = write!(text, "\n- and {} more", ids.len() - MAX_LISTED_COUNT);
    }
    text
}

/// Formats `ids` as one printable line, such as "a, b, c and 4 more".
pub fn format_test_names(ids: &[TestId]) -> String {
    let names: Vec<_> = ids.iter().map(|id| format_field(&id.to_string())).collect();
    format_list(&names)
}

/// A test's parameters, and therefore its name, can contain a secret.
fn format_field(text: &str) -> String {
    redact_line(text, MAX_FIELD_CHARS)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::fixtures::{build_run, parse_ids};

    fn describe_run(parent: &str, run: &CheckRun) -> TestFailures {
        let baseline = Baseline::from_run(&build_run(0, parent)).unwrap();
        TestFailures::new(run, baseline.find_new_failures(run), &baseline)
    }

    #[test]
    fn summary_has_one_printable_line_for_each_new_failure() {
        let mut run = build_run(1, "!calc/adds !calc/divides !calc/old");
        let case = &mut run.tests.as_mut().unwrap().cases[0];
        case.message = "\x1b[31mleft: 5\n right: 6".into();
        case.location = Some("a.rs:3".into());
        let mut failures = describe_run("!calc/old", &run);
        failures.unstable = parse_ids("calc/divides");
        assert_eq!(
            failures.format_summary(),
            "calc::adds failed at a.rs:3: left: 5 right: 6\ncalc::divides fails intermittently\n"
        );
        assert!(failures.format_prompt().ends_with("is about them:\n- calc::old\n\n"));
    }

    #[test]
    fn many_long_failures_give_a_bounded_prompt() {
        let mut run =
            build_run(1, &String::from_iter((0..1000).map(|index| format!("!t{index} "))));
        for case in &mut run.tests.as_mut().unwrap().cases {
            case.message = "x".repeat(2000);
        }
        let failures = describe_run("", &run);
        assert!(failures.format_summary().ends_with("\nand 995 more failing tests\n"));
        let prompt = failures.format_prompt();
        assert!(prompt.contains("and 980 more failing tests") && prompt.len() < 10_000, "{prompt}");
    }

    #[test]
    fn run_that_stops_at_a_known_failure_names_the_missing_tests() {
        let failures = describe_run("!a b c", &build_run(1, "!a"));
        assert_eq!(failures.format_summary(), "no result for b, c\n");
        assert_eq!(failures.format_with_headline("it failed"), "it failed\nno result for b, c");
    }

    #[test]
    fn check_without_results_adds_nothing_to_a_prompt() {
        assert_eq!(describe_run("a", &CheckRun::default()).format_prompt(), "");
    }
}
