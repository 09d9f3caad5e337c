//! Searches, filters and pages a report's tasks, so that a page's size does not depend on the plan's.
//! Pure.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use tickoff_engine::status::{StatusReport, TaskStatus, TaskView};

/// `docs/dashboard.md` states this size.
const PAGE_SIZE: usize = 100;

/// The query string of the task list.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct TaskQuery {
    /// Words that a task must all contain, in any case.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub q: String,
    pub filter: TaskFilter,
    /// An empty name, which a form sends for "all sections", is equivalent to `None`.
    pub section: Option<String>,
    /// The first page is 1. A number that is out of range selects the nearest page.
    pub page: Option<usize>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskFilter {
    #[default]
    All,
    Attention,
    Review,
    Active,
    Waiting,
    Done,
}

/// One page of the tasks that match a [`TaskQuery`].
pub struct TaskList<'a> {
    /// In plan order, except that a task whose id is the search text is first.
    pub tasks: Vec<&'a TaskView>,
    /// The number of matching tasks on all pages.
    pub match_count: usize,
    pub page_number: usize,
    pub page_count: usize,
    /// The number of tasks that the query would match with each filter.
    pub filter_counts: Vec<(TaskFilter, usize)>,
    /// The plan's sections in order, each with its total number of tasks.
    pub sections: Vec<(&'a str, usize)>,
}

impl TaskQuery {
    /// Returns the encoded query, starting with `?`.
    pub fn format_query_string(&self) -> String {
        let encoded = serde_urlencoded::to_string(self).expect("every field is a scalar");
        format!("?{encoded}")
    }
}

impl TaskFilter {
    const ALL: [Self; 6] =
        [Self::All, Self::Attention, Self::Review, Self::Active, Self::Waiting, Self::Done];

    /// Returns the filter's value in a query string.
    pub fn get_name(self) -> &'static str {
        match self {
            Self::All => "all",
            Self::Attention => "attention",
            Self::Review => "review",
            Self::Active => "active",
            Self::Waiting => "waiting",
            Self::Done => "done",
        }
    }

    pub fn get_label(self) -> &'static str {
        match self {
            Self::All => "All",
            Self::Attention => "Needs you",
            Self::Review => "To review",
            Self::Active => "Running",
            Self::Waiting => "Waiting",
            Self::Done => "Done",
        }
    }

    fn matches_task(self, task: &TaskView) -> bool {
        use TaskStatus::{Done, Landed, Landing, NotRun, Pending, Running, Skipped, Waiting};
        match self {
            Self::All => true,
            Self::Attention => task.attention.is_some(),
            Self::Review => task.state == Pending,
            Self::Active => matches!(task.state, Running | Landing),
            Self::Waiting => matches!(task.state, Waiting | Skipped | NotRun),
            Self::Done => matches!(task.state, Landed | Done),
        }
    }
}

impl<'a> TaskList<'a> {
    pub fn new(report: &'a StatusReport, query: &TaskQuery) -> Self {
        let mut tasks = search_tasks(report, query);
        let filter_counts = TaskFilter::ALL
            .map(|filter| (filter, tasks.iter().filter(|task| filter.matches_task(task)).count()));
        tasks.retain(|task| query.filter.matches_task(task));
        // A search for `T1` also matches `T10` to `T1999`.
        tasks.sort_by_key(|task| !task.id.eq_ignore_ascii_case(query.q.trim()));

        let match_count = tasks.len();
        let page_count = match_count.div_ceil(PAGE_SIZE).max(1);
        let page_number = query.page.unwrap_or(1).clamp(1, page_count);
        Self {
            tasks: tasks.into_iter().skip((page_number - 1) * PAGE_SIZE).take(PAGE_SIZE).collect(),
            match_count,
            page_number,
            page_count,
            filter_counts: filter_counts.into(),
            sections: count_tasks_by_section(report),
        }
    }
}

/// Returns the tasks that match the section and the words of `query`.
fn search_tasks<'a>(report: &'a StatusReport, query: &TaskQuery) -> Vec<&'a TaskView> {
    let section = query.section.as_deref().filter(|section| !section.is_empty());
    let search_text = query.q.to_lowercase();
    let words: Vec<_> = search_text.split_whitespace().collect();
    let contains_words = |task: &TaskView| {
        let text = build_searchable_text(task);
        words.iter().all(|word| text.contains(word))
    };
    report
        .tasks
        .iter()
        .filter(|task| !task.is_background_job)
        .filter(|task| section.is_none() || task.section.as_deref() == section)
        .filter(|task| words.is_empty() || contains_words(task))
        .collect()
}

fn build_searchable_text(task: &TaskView) -> String {
    let optional_fields = [&task.section, &task.reason, &task.details.summary];
    let changed_paths = task.changes.iter().flat_map(|changes| &changes.files);
    let fields: Vec<&str> = [&task.id, &task.title]
        .into_iter()
        .chain(optional_fields.into_iter().flatten())
        .chain(changed_paths.map(|file| &file.path))
        .map(String::as_str)
        .collect();
    fields.join("\n").to_lowercase()
}

fn count_tasks_by_section(report: &StatusReport) -> Vec<(&str, usize)> {
    let mut sections = Vec::new();
    let mut indices_by_name = HashMap::new();
    for name in report.tasks.iter().filter_map(|task| task.section.as_deref()) {
        let index = *indices_by_name.entry(name).or_insert_with(|| {
            sections.push((name, 0));
            sections.len() - 1
        });
        sections[index].1 += 1;
    }
    sections
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns tasks `T1` to `T250` in sections of 100, of which every tenth has landed.
    fn create_report() -> StatusReport {
        let create_task = |number: usize| TaskView {
            id: format!("T{number}"),
            title: format!("Überprüfe module {number}"),
            section: Some(format!("Part {}", (number - 1) / 100)),
            state: if number.is_multiple_of(10) { TaskStatus::Landed } else { TaskStatus::Waiting },
            ..TaskView::default()
        };
        StatusReport { tasks: (1..=250).map(create_task).collect(), ..StatusReport::default() }
    }

    fn list_tasks<'a>(report: &'a StatusReport, query_string: &str) -> TaskList<'a> {
        TaskList::new(report, &serde_urlencoded::from_str(query_string).unwrap())
    }

    fn join_ids(list: &TaskList) -> String {
        Vec::from_iter(list.tasks.iter().map(|task| task.id.as_str())).join(" ")
    }

    #[test]
    fn a_page_number_out_of_range_selects_the_nearest_page() {
        let report = create_report();
        for (query, first_id, row_count) in [
            ("", "T1", 100),
            ("page=0", "T1", 100),
            ("page=2", "T101", 100),
            ("page=9", "T201", 50),
        ] {
            let list = list_tasks(&report, query);
            assert_eq!((list.tasks[0].id.as_str(), list.tasks.len()), (first_id, row_count));
            assert_eq!((list.match_count, list.page_count), (250, 3));
        }
        let list = list_tasks(&report, "q=absent&page=2");
        assert_eq!((list.match_count, list.page_number, list.page_count), (0, 1, 1));
    }

    #[test]
    fn a_search_requires_every_word_in_any_case() {
        assert_eq!(join_ids(&list_tasks(&create_report(), "q=177+überPRÜFE")), "T177");
    }

    #[test]
    fn a_task_whose_id_is_the_search_text_is_first() {
        let mut report = create_report();
        report.tasks[0].reason = Some("blocked by T25".into());
        assert_eq!(join_ids(&list_tasks(&report, "q=t25")), "T25 T1 T250");
    }

    #[test]
    fn filter_counts_depend_on_the_section_but_not_on_the_filter() {
        let report = create_report();
        let list = list_tasks(&report, "section=Part+2&filter=done");
        assert_eq!(join_ids(&list), "T210 T220 T230 T240 T250");
        assert!(list.filter_counts.contains(&(TaskFilter::Waiting, 45)));
        assert_eq!(list.sections, [("Part 0", 100), ("Part 1", 100), ("Part 2", 50)]);
        assert_eq!(list_tasks(&report, "section=").match_count, 250);
    }

    #[test]
    fn a_formatted_query_parses_to_the_same_query() {
        for filter in TaskFilter::ALL {
            let query =
                TaskQuery { q: "a&b #c".into(), filter, section: Some("?=".into()), page: Some(2) };
            let encoded = query.format_query_string();
            assert!(encoded.contains(&format!("filter={}", filter.get_name())));
            assert_eq!(serde_urlencoded::from_str(&encoded[1..]), Ok(query));
        }
    }
}
