//! Lays out the time spans in which tasks ran as rows of bars. Pure.

use jiff::Timestamp;
use tickoff_engine::status::run_state::compute_elapsed;
use tickoff_engine::status::{StatusReport, TaskView};

/// Spans that do not overlap, in order of time.
pub struct TimelineRow<'a> {
    pub name: String,
    pub spans: Vec<TimelineSpan<'a>>,
    /// The time at which the last of `spans` ends.
    last_span_end: Timestamp,
}

/// A period in which `task` ran. `start` and `end` are fractions of the timeline, from 0 to 1.
pub struct TimelineSpan<'a> {
    pub task: &'a TaskView,
    pub start: f64,
    pub end: f64,
}

/// Assigns each time span in `report` to the first free row. Time in which no task ran is omitted.
pub fn build_timeline(report: &StatusReport) -> Vec<TimelineRow<'_>> {
    let mut spans: Vec<_> = report
        .tasks
        .iter()
        .flat_map(|task| task.spans.iter().map(move |span| (task, span)))
        .collect();
    spans.sort_by_key(|(_, span)| span.started_at);

    let mut rows: Vec<TimelineRow> = Vec::new();
    // The end of the timeline so far, as a timestamp and as an offset in seconds.
    let mut latest_end = Timestamp::MIN;
    let mut total_seconds = 0.0;
    for (task, span) in spans {
        let overlap = compute_elapsed(span.started_at, latest_end.max(span.started_at));
        let start = total_seconds - overlap.as_secs_f64();
        let end = start + compute_elapsed(span.started_at, span.ended_at).as_secs_f64();
        latest_end = latest_end.max(span.ended_at);
        total_seconds = f64::max(total_seconds, end);

        let index =
            rows.iter().position(|row| row.last_span_end <= span.started_at).unwrap_or(rows.len());
        if index == rows.len() {
            let name = format!("lane {}", index + 1);
            rows.push(TimelineRow { name, spans: Vec::new(), last_span_end: span.ended_at });
        }
        rows[index].last_span_end = span.ended_at;
        rows[index].spans.push(TimelineSpan { task, start, end });
    }

    // The minimum avoids a division by zero if all spans are empty.
    let total_seconds = total_seconds.max(1e-9);
    for span in rows.iter_mut().flat_map(|row| &mut row.spans) {
        span.start /= total_seconds;
        span.end /= total_seconds;
    }
    rows
}
