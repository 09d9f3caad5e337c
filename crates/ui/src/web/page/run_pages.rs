//! The dashboard's pages about a whole run.

use anyhow::Result;
use askama::Template;
use tickoff_engine::status::TaskStatus;
use tickoff_util::text::format_count;

use super::attention::Attention;
use super::insights::Insights;
use super::links::PageContext;
use super::run_summary::{RunHeader, RunSummary};
use super::task_row::TaskRow;
use crate::report_content::group_by_section;
use crate::web::task_list::{TaskFilter, TaskList, TaskQuery};

/// The task list's filter shows any further ones.
const MAX_ACTIVE_ROWS: usize = 32;
/// The search also matches the names of sections, so it finds any further ones.
const MAX_SECTION_OPTIONS: usize = 500;

#[derive(Template)]
#[template(path = "task_list.html")]
struct TaskListPage<'a> {
    run: RunHeader<'a>,
    summary: RunSummary<'a>,
    attention: Attention<'a>,
    active_rows: Vec<TaskRow<'a>>,
    query: &'a TaskQuery,
    list: &'a TaskList<'a>,
    filter_links: Vec<FilterLink>,
    sections: Vec<(Option<&'a str>, Vec<TaskRow<'a>>)>,
    match_summary: String,
    /// The query strings of the adjacent pages.
    previous_page: Option<String>,
    next_page: Option<String>,
}

struct FilterLink {
    filter: TaskFilter,
    task_count: usize,
    query_string: String,
}

#[derive(Template)]
#[template(path = "insights_page.html")]
struct InsightsPage<'a> {
    run: RunHeader<'a>,
    summary: RunSummary<'a>,
    insights: Insights,
}

#[derive(Template)]
#[template(path = "not_found.html")]
struct NotFoundPage<'a> {
    run: RunHeader<'a>,
}

pub fn render_task_list(context: PageContext, query: &TaskQuery) -> Result<String> {
    let list = &TaskList::new(context.report, query);
    let active_tasks = context.report.filter_by_status(&[TaskStatus::Running, TaskStatus::Landing]);
    let filter_links = list.filter_counts.iter().map(|&(filter, task_count)| {
        let query_string = TaskQuery { filter, page: None, ..query.clone() }.format_query_string();
        FilterLink { filter, task_count, query_string }
    });
    let format_page_query = |number: usize| {
        let page_query = TaskQuery { page: Some(number), ..query.clone() };
        (1..=list.page_count).contains(&number).then(|| page_query.format_query_string())
    };
    let sections =
        group_by_section(list.tasks.iter().copied()).into_iter().map(|(title, tasks)| {
            (title, tasks.into_iter().map(|task| TaskRow::new(context, task)).collect())
        });
    let task_count = format_count(list.match_count, "task");
    let page = TaskListPage {
        run: RunHeader::new(context, None),
        summary: RunSummary::new(context),
        attention: Attention::new(context),
        active_rows: (active_tasks.take(MAX_ACTIVE_ROWS))
            .map(|task| TaskRow::new(context, task))
            .collect(),
        query,
        list,
        filter_links: filter_links.collect(),
        sections: sections.collect(),
        match_summary: match list.page_count {
            1 => task_count,
            count => format!("{task_count}, page {} of {count}", list.page_number),
        },
        previous_page: format_page_query(list.page_number - 1),
        next_page: format_page_query(list.page_number + 1),
    };
    Ok(page.render()?)
}

impl TaskListPage<'_> {
    fn is_selected_section(&self, name: &str) -> bool {
        self.query.section.as_deref() == Some(name)
    }
}

pub fn render_insights(context: PageContext) -> Result<String> {
    let page = InsightsPage {
        run: RunHeader::new(context, None),
        summary: RunSummary::new(context),
        insights: Insights::new(context),
    };
    Ok(page.render()?)
}

/// Renders the page of a task that the run does not have.
pub fn render_not_found(context: PageContext) -> Result<String> {
    Ok(NotFoundPage { run: RunHeader::new(context, None) }.render()?)
}
