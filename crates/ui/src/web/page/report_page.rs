//! The self-contained report, which has no script and no controls.

use anyhow::Result;
use askama::Template;
use tickoff_engine::status::StatusReport;

use super::assets::STYLE;
use super::attention::Attention;
use super::insights::Insights;
use super::links::PageContext;
use super::run_summary::{RunHeader, RunSummary};
use super::task_overview::TaskOverview;
use super::task_row::TaskRow;
use crate::report_content::list_sections;

#[derive(Template)]
#[template(path = "report.html")]
struct ReportPage<'a> {
    style: &'static str,
    run: RunHeader<'a>,
    summary: RunSummary<'a>,
    attention: Attention<'a>,
    sections: Vec<(Option<&'a str>, Vec<ReportEntry<'a>>)>,
    insights: Insights,
}

struct ReportEntry<'a> {
    row: TaskRow<'a>,
    overview: TaskOverview<'a>,
}

pub fn render_report(report: &StatusReport) -> Result<String> {
    let context = PageContext { report, base_url: None };
    let create_entry = |task| ReportEntry {
        // The overview has the full text of the row's detail.
        row: TaskRow { detail: String::new(), ..TaskRow::new(context, task) },
        overview: TaskOverview::new(context, task),
    };
    let sections = list_sections(report)
        .into_iter()
        .map(|(title, tasks)| (title, tasks.into_iter().map(create_entry).collect()));
    let page = ReportPage {
        style: STYLE,
        run: RunHeader::new(context, None),
        summary: RunSummary::new(context),
        attention: Attention::new(context),
        sections: sections.collect(),
        insights: Insights::new(context),
    };
    Ok(page.render()?)
}
