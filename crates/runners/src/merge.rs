//! Merges the reports of several runners into one whose ids are the same in every run.

use std::path::Path;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use tickoff_core::testing::{TestCase, TestId, TestReport, TestStatus};
use tickoff_util::text::{compile_regex, strip_control_characters, truncate_line, truncate_middle};

const MAX_NAME_CHARACTERS: usize = 500;
const MAX_MESSAGE_BYTES: usize = 2_000;
const MAX_ERROR_COUNT: usize = 100;

/// The parts of a generated test name that differ between runs, and their replacements.
static VOLATILE_PATTERNS: LazyLock<[(Regex, &str); 4]> = LazyLock::new(|| {
    [
        ("0x[0-9a-f]{9,16}", "<address>"),
        ("id='[0-9]{9,}'", "id=<address>"),
        ("[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "<uuid>"),
        (
            r"(?-u:\B)(/private)?(/tmp|/var/tmp|/var/folders/[^/]+/[^/]+/T)/[0-9A-Za-z_.-]+",
            "<temporary>",
        ),
    ]
    .map(|(pattern, replacement)| (compile_regex(pattern), replacement))
});

/// Merges `reports`, whose cases can be in any order and can have equal ids and absolute paths.
pub fn merge_reports(reports: Vec<TestReport>, project_root: &Path) -> TestReport {
    let normalizer = Normalizer::new(project_root);
    let mut merged = TestReport::default();
    for report in reports {
        merged.cases.extend(report.cases.into_iter().map(|case| normalizer.normalize_case(case)));
        merged.errors.extend(report.errors.iter().map(|error| normalizer.normalize_message(error)));
        merged.explains_exit_code |= report.explains_exit_code;
    }
    number_duplicates(&mut merged.cases);
    merged.errors.sort();
    merged.errors.dedup();
    merged.errors.truncate(MAX_ERROR_COUNT);
    merged
}

/// Returns `id` without the number that [`merge_reports`] may have appended to it.
pub fn remove_duplicate_number(id: &TestId) -> TestId {
    let numbered_name = id.name.strip_suffix(']').and_then(|name| name.rsplit_once(" [#"));
    let name = match numbered_name {
        Some((name, number)) if number.parse::<usize>().is_ok() => name,
        _ => &id.name,
    };
    TestId { suite: id.suite.clone(), name: name.to_owned() }
}

/// Makes the ids unique, so that a known failure cannot hide a new one with the same name. Failed
/// cases get the lowest numbers, because the order of execution can differ between runs.
fn number_duplicates(cases: &mut Vec<TestCase>) {
    sort_cases(cases);
    for duplicates in cases.chunk_by_mut(|left, right| left.id == right.id) {
        for (number, case) in (1..).zip(duplicates).skip(1) {
            case.id.name.push_str(&format!(" [#{number}]"));
        }
    }
    // A test's own name can end in such a number.
    sort_cases(cases);
    cases.dedup_by(|later, earlier| later.id == earlier.id);
}

fn sort_cases(cases: &mut [TestCase]) {
    let get_rank = |case: &TestCase| match case.status {
        TestStatus::Failed => 0,
        TestStatus::Passed => 1,
        TestStatus::Skipped => 2,
    };
    cases.sort_by(|left, right| (&left.id, get_rank(left)).cmp(&(&right.id, get_rank(right))));
}

struct Normalizer {
    root_pattern: Regex,
}

impl Normalizer {
    fn new(project_root: &Path) -> Self {
        let root = regex::escape(&project_root.to_string_lossy());
        Self { root_pattern: compile_regex(&format!(r"(?:file://|(?-u:\B)){root}(/|(?-u:\b))")) }
    }

    fn normalize_case(&self, case: TestCase) -> TestCase {
        let mut name = self.make_paths_relative(&case.id.name);
        for (pattern, replacement) in VOLATILE_PATTERNS.iter() {
            name = pattern.replace_all(&name, *replacement).into_owned();
        }
        let id = TestId {
            suite: self.normalize_path(&case.id.suite),
            name: truncate_line(&name, MAX_NAME_CHARACTERS),
        };
        if case.status != TestStatus::Failed {
            return TestCase { id, status: case.status, message: String::new(), location: None };
        }
        let message = self.normalize_message(&case.message);
        let location = case.location.map(|location| self.normalize_path(&location));
        TestCase { id, status: case.status, message, location }
    }

    /// Keeps consecutive spaces, because a selection finds the file by this path.
    fn normalize_path(&self, path: &str) -> String {
        let path = strip_control_characters(&self.make_paths_relative(path));
        path.replace(['\n', '\t'], " ").chars().take(MAX_NAME_CHARACTERS).collect()
    }

    fn normalize_message(&self, message: &str) -> String {
        let message = self.make_paths_relative(&strip_control_characters(message));
        truncate_middle(message.trim(), MAX_MESSAGE_BYTES).into_owned()
    }

    fn make_paths_relative(&self, text: &str) -> String {
        let get_replacement = |captures: &Captures| if &captures[1] == "/" { "" } else { "." };
        self.root_pattern.replace_all(text, get_replacement).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use TestStatus::{Failed, Passed, Skipped};

    fn create_case(name: &str, status: TestStatus) -> TestCase {
        let id = TestId { suite: "/tmp/slots/1/a  b.py".into(), name: name.into() };
        TestCase { id, status, message: String::new(), location: None }
    }

    fn merge_cases(cases: Vec<TestCase>) -> Vec<TestCase> {
        let report = TestReport { cases, ..TestReport::default() };
        merge_reports(vec![report], Path::new("/tmp/slots/1")).cases
    }

    #[test]
    fn names_lose_the_parts_that_differ_between_runs() {
        for (name, expected) in [
            ("reads[/tmp/slots/1/data/a.json]", "reads[data/a.json]"),
            ("lists file:///tmp/slots/1", "lists ."),
            ("reads[/tmp/tmpx_1b/a.json]", "reads[<temporary>/a.json]"),
            ("reads /private/var/folders/ab/cd/T/jest-x1", "reads <temporary>"),
            ("calls[<function f at 0x7f3a5c2b1d00>]", "calls[<function f at <address>>]"),
            ("calls[<Mock id='140234567890'>]", "calls[<Mock id=<address>>]"),
            ("finds 123e4567-e89b-42d3-a456-426614174000", "finds <uuid>"),
            ("parses[0xdeadbeef-src/tmp/a]", "parses[0xdeadbeef-src/tmp/a]"),
            ("prints \u{1b}[31mred\ntext", "prints red text"),
        ] {
            let id = merge_cases(vec![create_case(name, Passed)]).remove(0).id;
            assert_eq!((id.suite.as_str(), id.name.as_str()), ("a  b.py", expected));
        }
    }

    #[test]
    fn equal_ids_are_numbered_independently_of_their_order() {
        let mut statuses = [Skipped, Failed, Passed, Failed];
        for _ in 0..statuses.len() {
            statuses.rotate_left(1);
            let cases = merge_cases(statuses.map(|status| create_case("a", status)).into());
            let actual: Vec<_> = cases.iter().map(|case| (&*case.id.name, case.status)).collect();
            assert_eq!(
                actual,
                [("a", Failed), ("a [#2]", Failed), ("a [#3]", Passed), ("a [#4]", Skipped)]
            );
            assert!(cases.iter().all(|case| remove_duplicate_number(&case.id).name == "a"));
        }
    }

    #[test]
    fn a_failure_survives_a_collision_with_a_numbered_name() {
        let cases = [("a", Passed), ("a", Passed), ("a [#2]", Failed)];
        let cases = merge_cases(cases.map(|(name, status)| create_case(name, status)).into());
        assert_eq!(cases.iter().map(|case| case.status).collect::<Vec<_>>(), [Passed, Failed]);
    }

    #[test]
    fn failure_details_are_relative_and_bounded() {
        let case = TestCase {
            message: format!("at /tmp/slots/1/a.py\n{}", "x".repeat(100_000)),
            location: Some("/tmp/slots/1/a.py:3".into()),
            ..create_case("a", Failed)
        };
        let case = merge_cases(vec![case]).remove(0);
        assert!(case.message.starts_with("at a.py\n") && case.message.len() < 2_100);
        assert_eq!(case.location.unwrap(), "a.py:3");
    }
}
