//! A task's failing tests, the tests that its evidence names, and its logs.

use askama::Template;
use tickoff_engine::status::{FailedTest, TaskView};
use tickoff_util::text::format_count;

use super::links::{Link, PageContext, encode_path_segment};

const MAX_LISTED_TESTS: usize = 200;

#[derive(Template)]
#[template(path = "failures.html")]
pub struct Failures<'a> {
    heading: String,
    tests: &'a [FailedTest],
    omitted_count: usize,
    log_url: Option<String>,
}

#[derive(Template)]
#[template(path = "task_checks.html")]
pub struct TaskChecks<'a> {
    failures: Option<Failures<'a>>,
    test_lists: Vec<TestList<'a>>,
    /// The text that is shown if no test is.
    status: String,
    logs: Vec<Link>,
}

struct TestList<'a> {
    heading: &'static str,
    /// The CSS classes of the icon.
    icon: &'static str,
    names: &'a [String],
    test_count: usize,
}

impl<'a> Failures<'a> {
    /// Returns `None` unless the last check of `task` has failed.
    pub fn new(context: PageContext, task: &'a TaskView) -> Option<Self> {
        let failure = task.failure.as_ref()?;
        let has_log = context.is_live() && failure.log_path.is_some();
        Some(Self {
            heading: match failure.test_count {
                0 => "The check failed".into(),
                count => format_count(count, "failing test"),
            },
            tests: &failure.tests,
            omitted_count: failure.test_count.saturating_sub(failure.tests.len()),
            log_url: has_log.then(|| format!("{}/check-log", context.format_task_url(task))),
        })
    }
}

impl<'a> TaskChecks<'a> {
    pub fn new(context: PageContext, task: &'a TaskView, log_names: &[String]) -> Self {
        let evidence = &task.details.evidence;
        let test_lists = [
            (
                "Fail without the change, and pass with it",
                "check success",
                &evidence.fail_to_pass,
                0,
            ),
            ("Existing tests that the task changes", "eye warning", &evidence.changed_tests, 0),
            ("Flaky tests", "question warning", &evidence.flaky, 0),
            (
                "Fail with and without the change",
                "failed idle",
                &evidence.known_failures,
                evidence.omitted_known_failure_count,
            ),
        ];
        let test_lists = test_lists.map(|(heading, icon, names, omitted_count)| TestList {
            heading,
            icon,
            names: &names[..names.len().min(MAX_LISTED_TESTS)],
            test_count: names.len() + omitted_count,
        });
        let task_url = context.format_task_url(task);
        let logs = log_names.iter().map(|name| Link {
            text: name.clone(),
            url: format!("{task_url}/logs/{}", encode_path_segment(name)),
        });
        Self {
            failures: Failures::new(context, task),
            test_lists: test_lists.into_iter().filter(|list| list.test_count > 0).collect(),
            status: evidence
                .format_line()
                .unwrap_or_else(|| "This task has no test results.".into()),
            logs: logs.collect(),
        }
    }
}
