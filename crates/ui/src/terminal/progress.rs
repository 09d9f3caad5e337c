//! The progress display at the bottom of a terminal: one row for each running task, and a total.

use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};
use jiff::Timestamp;
use tickoff_engine::status::run_state::{RunState, TaskRunState, compute_elapsed};
use tickoff_util::text::truncate_line;
use unicode_width::UnicodeWidthStr;

use crate::labels::{format_token_count, format_whole_seconds};

const NAME_COLUMNS: usize = 30;
const BAR_COLUMNS: usize = 20;

pub struct ProgressDisplay {
    bars: MultiProgress,
    rows: Vec<ProgressBar>,
}

impl ProgressDisplay {
    /// Returns `None` unless standard output is a terminal that supports redrawing.
    pub fn for_stdout() -> Option<Self> {
        let bars = MultiProgress::with_draw_target(ProgressDrawTarget::stdout());
        (!bars.is_hidden()).then_some(Self { bars, rows: Vec::new() })
    }

    /// Calls `print` with the display cleared, so that its output appears above the display.
    pub fn print_above(&self, print: impl FnOnce()) {
        // `suspend` would panic on a terminal that has been closed.
        _ = self.bars.clear();
        print();
    }

    pub fn draw(&mut self, run_state: &RunState, now: Timestamp) {
        let lines: Vec<_> =
            format_task_rows(run_state, now).chain([format_total_row(run_state, now)]).collect();
        self.resize(lines.len());
        for (row, line) in self.rows.iter().zip(lines) {
            row.set_message(line);
        }
    }

    pub fn resize(&mut self, row_count: usize) {
        for row in self.rows.drain(row_count.min(self.rows.len())..) {
            row.finish_and_clear();
            self.bars.remove(&row);
        }
        let style =
            || ProgressStyle::with_template("{wide_msg}").expect("the template is a constant");
        self.rows
            .resize_with(row_count, || self.bars.add(ProgressBar::no_length().with_style(style())));
    }
}

fn format_task_rows(run_state: &RunState, now: Timestamp) -> impl Iterator<Item = String> {
    run_state
        .tasks
        .iter()
        .filter(|task| task.result.is_none())
        .map(move |task| format_task_row(task, now))
}

fn format_task_row(task: &TaskRunState, now: Timestamp) -> String {
    // A character can be two columns wide, so the limit is lowered until the name fits.
    let mut names = (2..=NAME_COLUMNS).rev().map(|limit| task.format_name(limit));
    let name = names.find(|name| name.width() <= NAME_COLUMNS).unwrap_or_default();
    let padding = NAME_COLUMNS - name.width();
    let context = task
        .context_tokens
        .map(|count| format!("{} ctx", format_token_count(count)))
        .unwrap_or_default();
    format!(
        "  {name}{:padding$} {:>7} {context:>10}  {}",
        "",
        format_elapsed(task.started_at, now),
        truncate_line(&task.format_activity(), 200)
    )
}

fn format_total_row(run_state: &RunState, now: Timestamp) -> String {
    match (BAR_COLUMNS * run_state.done_count)
        .checked_div(run_state.open_count + run_state.done_count)
    {
        Some(filled) => {
            format!("[{:<BAR_COLUMNS$}] {}", "=".repeat(filled), format_stats(run_state, now))
        }
        None => format_stats(run_state, now),
    }
}

/// Returns text such as "3/8 done, 4m 10s, $0.40".
fn format_stats(run_state: &RunState, now: Timestamp) -> String {
    let mut parts = vec![run_state.format_progress(), format_elapsed(run_state.started_at, now)];
    if run_state.usage_totals.attempt_count > 0 {
        parts.push(run_state.usage_totals.format_cost());
    }
    if let Some((until, _)) = run_state.latest_pause
        && until > now
    {
        parts.push(format!("paused for {}", format_elapsed(now, until)));
    }
    parts.join(", ")
}

fn format_elapsed(from: Timestamp, now: Timestamp) -> String {
    format_whole_seconds(compute_elapsed(from, now))
}
