//! The cost table, the timeline and the dependency graph of a run.

use askama::Template;
use tickoff_engine::status::TaskView;
use tickoff_util::text::{format_duration, truncate_line};

use super::graph_layout::{GraphLayout, NODE_HEIGHT, NODE_WIDTH, Point, compute_graph_layout};
use super::links::PageContext;
use super::task_row::StateBadge;
use crate::cost_table::{CostRow, list_cost_rows};
use crate::labels::{format_full_state, format_totals};
use crate::report_content::should_draw_graph;
use crate::timeline::{TimelineSpan, build_timeline};

/// The minimum width of a bar, as a percentage of the timeline.
const MIN_BAR_PERCENT: f64 = 0.15;
/// Adjacent bars are merged if together they are narrower than this.
const MAX_MERGED_BAR_PERCENT: f64 = 4.0 * MIN_BAR_PERCENT;
/// A narrower bar has no label.
const MIN_LABELED_BAR_PERCENT: f64 = 4.0;

#[derive(Template)]
#[template(path = "insights.html")]
pub struct Insights {
    cost_rows: Vec<CostRow>,
    totals: String,
    /// The name and the bars of each row.
    timeline_rows: Vec<(String, Vec<TimelineBar>)>,
    graph: Option<Graph>,
}

struct TimelineBar {
    tooltip: String,
    label: String,
    css_class: &'static str,
    x_percent: f64,
    width_percent: f64,
}

struct Graph {
    layout: GraphLayout,
    nodes: Vec<GraphNode>,
}

struct GraphNode {
    label: String,
    tooltip: String,
    url: String,
    css_class: &'static str,
    position: Point,
}

impl Insights {
    pub fn new(context: PageContext) -> Self {
        let report = context.report;
        let tasks: Vec<_> = report.tasks.iter().filter(|task| !task.is_background_job).collect();
        let timeline = build_timeline(report).into_iter();
        Self {
            cost_rows: list_cost_rows(report),
            totals: format_totals(report),
            timeline_rows: timeline.map(|row| (row.name, build_bars(&row.spans))).collect(),
            graph: should_draw_graph(tasks.len()).then(|| build_graph(context, &tasks)),
        }
    }
}

/// Returns the bars for `spans`. Adjacent spans that are too short to see share one bar.
fn build_bars(spans: &[TimelineSpan]) -> Vec<TimelineBar> {
    let mut bars: Vec<TimelineBar> = Vec::new();
    for &TimelineSpan { task, start, end } in spans {
        let css_class = StateBadge::new(task).css_class;
        let x_percent = 100.0 * start;
        let width_percent = 100.0 * (end - start);
        if let Some(previous) = bars.last_mut() {
            let merged_width = x_percent + width_percent - previous.x_percent;
            if previous.css_class == css_class && merged_width < MAX_MERGED_BAR_PERCENT {
                previous.width_percent = merged_width;
                previous.tooltip = "several tasks".into();
                continue;
            }
        }
        let has_label = width_percent > MIN_LABELED_BAR_PERCENT;
        bars.push(TimelineBar {
            tooltip: format!("{} ({})", task.format_name(80), format_duration(task.duration())),
            label: if has_label { truncate_line(&task.id, 12) } else { String::new() },
            css_class,
            x_percent,
            width_percent: width_percent.max(MIN_BAR_PERCENT),
        });
    }
    bars
}

fn build_graph(context: PageContext, tasks: &[&TaskView]) -> Graph {
    let layout = compute_graph_layout(tasks);
    let nodes = tasks.iter().zip(&layout.positions).map(|(task, &position)| GraphNode {
        label: task.format_name(26),
        tooltip: format!("{}: {}", task.format_full_name(), format_full_state(task)),
        url: context.format_task_url(task),
        css_class: StateBadge::new(task).css_class,
        position,
    });
    Graph { nodes: nodes.collect(), layout }
}
