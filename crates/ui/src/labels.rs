//! Formats the labels and statistics that several views show, without any styling.

use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use tickoff_core::outcome::{IncompleteReason, Usage};
use tickoff_core::scheduler::PauseReason;
use tickoff_engine::journal::WorkerSummary;
use tickoff_engine::status::run_state::compute_elapsed;
use tickoff_engine::status::{
    LandingCounts, RunPhase, StatusReport, TaskChanges, TaskStatus, TaskView, UndoAttempt,
};
use tickoff_util::text::{format_count, format_duration, format_list, truncate_line};

const MAX_TEST_NAME_CHARS: usize = 100;

pub fn get_phase_label(phase: RunPhase) -> &'static str {
    match phase {
        RunPhase::Running => "running",
        RunPhase::Paused => "paused",
        RunPhase::Draining => "draining",
        RunPhase::Finished => "finished",
        RunPhase::Unfinished => "unfinished",
        RunPhase::Stopped => "stopped",
        RunPhase::Killed => "killed",
    }
}

pub fn get_state_label(task: &TaskView) -> &'static str {
    match (task.state, task.cause) {
        (TaskStatus::NeedsYou, Some(IncompleteReason::CheckoutConflict)) => "in the way",
        (TaskStatus::NeedsYou, Some(cause))
        | (
            TaskStatus::Waiting,
            Some(
                cause @ (IncompleteReason::Red
                | IncompleteReason::Deferred
                | IncompleteReason::DeferredBlocked),
            ),
        ) => cause.get_status_label(),
        (TaskStatus::NeedsYou, None) => "blocked",
        (TaskStatus::Pending, _) => "pending",
        (TaskStatus::Running, _) => "running",
        (TaskStatus::Landing, _) => "landing",
        (TaskStatus::Waiting, _) => "waiting",
        (TaskStatus::Skipped, _) if task.undone.is_some() => "undone",
        (TaskStatus::Landed, _)
            if matches!(task.undo_attempt, Some(UndoAttempt::Running { .. })) =>
        {
            "undoing"
        }
        (TaskStatus::Skipped, _) => "skipped",
        (TaskStatus::NotRun, _) => "not run",
        (TaskStatus::Landed, _) if task.details.unchanged.is_some() => "unchanged",
        (TaskStatus::Landed, _) if task.commit.is_some() => "landed",
        (TaskStatus::Landed | TaskStatus::Done, _) => "done",
    }
}

/// Returns [`get_state_label`], followed by the label of the task's evidence if it has any.
pub fn format_full_state(task: &TaskView) -> String {
    let state = get_state_label(task);
    match task.details.evidence.status.get_label() {
        Some(label) => format!("{state}, {label}"),
        None => state.to_owned(),
    }
}

/// Returns text such as "3/8 done, 4m 10s, $0.40, 2 unchecked".
pub fn format_stats(report: &StatusReport) -> String {
    let cost = if report.usage_summary.attempt_count == 0 {
        String::new()
    } else {
        format!(", {}", report.usage_summary.format_cost())
    };
    let counts = format_counts(report.count_landings());
    format!(
        "{}, {}{cost}{counts}",
        report.progress,
        format_whole_seconds(Duration::from_secs_f64(report.active_seconds))
    )
}

/// Returns the reason why no task can start, if there is one.
pub fn format_alert(report: &StatusReport) -> Option<String> {
    match (report.phase, report.wait) {
        (RunPhase::Paused, _) => {
            Some("The run is paused: no agent starts until you resume.".into())
        }
        (RunPhase::Draining, _) => Some("The run stops once the running tasks have landed.".into()),
        (_, Some(wait)) => {
            Some(format_pause(wait.until, wait.reason, report.at, &TimeZone::system()))
        }
        (_, None) => report.reason.clone(),
    }
}

/// Formats `time` in whole seconds, so that a live display does not flicker.
pub fn format_whole_seconds(time: Duration) -> String {
    format_duration(Duration::from_secs(time.as_secs()))
}

/// Returns text such as ", 3 proved, 2 unproved, 1 unchanged", without the counts that are 0.
pub fn format_counts(counts: LandingCounts) -> String {
    let counts = [
        (counts.proved, "proved"),
        (counts.unproved, "unproved"),
        (counts.unchecked, "unchecked"),
        (counts.unchanged, "unchanged"),
    ];
    let nonzero_counts = counts.into_iter().filter(|&(count, _)| count > 0);
    nonzero_counts.map(|(count, label)| format!(", {count} {label}")).collect()
}

/// Returns one printable line that counts `known_failures` and names the first ones, if there are any.
pub fn format_known_failures(known_failures: &[String]) -> Option<String> {
    let names: Vec<_> =
        known_failures.iter().map(|name| truncate_line(name, MAX_TEST_NAME_CHARS)).collect();
    let count = format_count(names.len(), "known failure");
    (!names.is_empty()).then(|| format!("{count} on the base, tolerated: {}", format_list(&names)))
}

/// Returns the names of `workers` and their total capacity.
pub fn format_fleet(workers: &[WorkerSummary]) -> String {
    let names: Vec<_> = workers.iter().map(|worker| &worker.name).collect();
    match workers.iter().map(|worker| worker.job_count).sum() {
        0 => "no worker takes tasks; start one in a clone with `tickoff worker --nats URL`".into(),
        capacity => format!(
            "{} with capacity for {}: {}",
            format_count(names.len(), "worker"),
            format_count(capacity, "job"),
            format_list(&names)
        ),
    }
}

/// Describes a pause of all agents that ends at `until`.
pub fn format_pause(
    until: Timestamp,
    reason: PauseReason,
    now: Timestamp,
    zone: &TimeZone,
) -> String {
    let description = match reason {
        PauseReason::UsageLimit => "the usage limit is reached",
        PauseReason::Overage => "paid overage has begun, and --allow-overage is not given",
        PauseReason::Outage => "the API is failing",
    };
    let end = until.to_zoned_datetime(zone.clone());
    let is_today = end.date() == zone.to_datetime(now).date();
    let time = end.strftime(if is_today { "%a %T %Z" } else { "%a %T %Z on %F" });
    let delay = format_duration(compute_elapsed(now, until));
    format!("{description}; agents resume at {time}, in {delay}; `tickoff retry` ends the wait")
}

/// Returns text such as "950", "12.4k" or "5.8M".
pub fn format_token_count(count: u64) -> String {
    match count {
        0..1_000 => count.to_string(),
        1_000..999_950 => format!("{:.1}k", count as f64 / 1e3),
        _ => format!("{:.1}M", count as f64 / 1e6),
    }
}

/// Returns the token count of each kind, or "n/a" if the harness reported none.
pub fn format_token_usage(usage: Usage) -> String {
    if usage.count_tokens() == 0 {
        return "n/a".into();
    }
    let [input, output, cache_write, cache_read] =
        [usage.input, usage.output, usage.cache_write, usage.cache_read].map(format_token_count);
    format!("{input} in, {output} out, {cache_write} cache write, {cache_read} cache read")
}

/// Like [`format_token_count`], but shows 0 as "n/a", because it means that no usage was reported.
pub fn format_known_token_count(count: u64) -> String {
    if count == 0 { "n/a".into() } else { format_token_count(count) }
}

/// Returns the number of attempts and the token usage of the whole run.
pub fn format_totals(report: &StatusReport) -> String {
    let attempts = format_count(report.usage_summary.attempt_count, "attempt");
    format!("{attempts}. Tokens: {}.", format_token_usage(report.usage_summary.usage))
}

/// Returns text such as "3 files, +40 -2".
pub fn format_diffstat(changes: &TaskChanges) -> String {
    match changes.file_count {
        0 => "no files".into(),
        count => format!(
            "{}, +{} -{}",
            format_count(count, "file"),
            changes.added_count,
            changes.deleted_count
        ),
    }
}

pub fn abbreviate_commit(commit_id: &str) -> String {
    format!("{commit_id:.7}")
}
