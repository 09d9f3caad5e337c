//! The tasks that need the user, grouped by the reason.

use askama::Template;
use tickoff_engine::status::{AttentionKind, TaskView};

use super::links::PageContext;
use super::task_row::TaskRow;

/// The dashboard links to a filtered list for further tasks. The report has all of them.
const MAX_LIVE_GROUP_ROWS: usize = 5;

#[derive(Template)]
#[template(path = "attention.html")]
pub struct Attention<'a> {
    groups: Vec<AttentionGroup<'a>>,
}

struct AttentionGroup<'a> {
    kind: AttentionKind,
    task_count: usize,
    rows: Vec<TaskRow<'a>>,
}

impl<'a> Attention<'a> {
    pub fn new(context: PageContext<'a>) -> Self {
        let row_limit = if context.is_live() { MAX_LIVE_GROUP_ROWS } else { usize::MAX };
        let create_row = |task: &'a TaskView| TaskRow {
            url: context.format_review_url(task),
            ..TaskRow::new(context, task)
        };
        let groups =
            context.report.list_attention().into_iter().map(|(kind, tasks)| AttentionGroup {
                kind,
                task_count: tasks.len(),
                rows: tasks.into_iter().take(row_limit).map(create_row).collect(),
            });
        Self { groups: groups.collect() }
    }
}

impl AttentionGroup<'_> {
    /// In a project without tests, every landed task is unproved.
    fn is_expanded(&self) -> bool {
        self.kind != AttentionKind::Unproved
    }

    fn get_list_query(&self) -> &'static str {
        if self.kind == AttentionKind::Approval { "?filter=review" } else { "?filter=attention" }
    }
}
