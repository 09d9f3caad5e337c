//! Decides which journal events cause a notification, and formats its text.

use std::fmt::Write;

use jiff::tz::TimeZone;
use serde::Serialize;
use tickoff_core::outcome::{IncompleteReason, LandingDetails, TaskResult};
use tickoff_core::scheduler::PauseReason;
use tickoff_engine::journal::{Event, JournalRecord, RunEnded, RunMode};
use tickoff_engine::status::run_state::RunState;
use tickoff_util::text::{format_list, truncate_line};

use crate::labels::{format_counts, format_pause};

const MAX_MESSAGE_CHARS: usize = 600;

/// The JSON payload that a command or a webhook receives. The field names are documented.
#[derive(Clone, Serialize)]
pub struct Notification {
    /// `finished`, `blocked`, `paused`, `waiting`, `pending` or `failed`.
    pub(super) event: &'static str,
    /// The name of the runner.
    run: String,
    plan: Option<String>,
    /// The id of the task, if the notification is about one.
    task: Option<String>,
    pub(super) message: String,
}

/// Returns the notification for `record`, if it needs one. It must already be applied to `run_state`.
pub fn build_notification(record: &JournalRecord, run_state: &RunState) -> Option<Notification> {
    let run = run_state.run.as_ref()?;
    let plan = match &run.mode {
        RunMode::Plan { plan, .. } => Some(plan),
        RunMode::Loop { .. } => None,
        RunMode::Auxiliary | RunMode::Worker { .. } => return None,
    };
    let build_for_run = |event, text: &str| {
        let subject = plan.unwrap_or(&run.runner_name);
        let message = truncate_line(&format!("{subject}: {text}"), MAX_MESSAGE_CHARS);
        Notification {
            event,
            run: run.runner_name.clone(),
            plan: plan.cloned(),
            task: None,
            message,
        }
    };
    let build_for_task = |event, key, description: &str| {
        let task = run_state.get_task(key)?;
        let text = format!("{} {description}", task.format_name(100));
        Some(Notification { task: Some(task.id.clone()), ..build_for_run(event, &text) })
    };
    match &record.event {
        Event::ManualTaskReached { task, .. } => {
            build_for_task("blocked", task, "is a manual task")
        }
        Event::TaskEnded { task, result: TaskResult::Open { cause, reason }, .. } => match cause {
            IncompleteReason::Blocked
            | IncompleteReason::MergeConflict
            | IncompleteReason::DeferredBlocked
            | IncompleteReason::CheckoutConflict => {
                build_for_task("blocked", task, &format!("is blocked: {reason}"))
            }
            IncompleteReason::Failed
            | IncompleteReason::TimedOut
            | IncompleteReason::TaskBudgetExceeded
            | IncompleteReason::Halted => {
                build_for_task("failed", task, &format!("has failed: {reason}"))
            }
            _ => None,
        },
        &Event::Paused { until, reason } if reason != PauseReason::Outage => {
            let text = format_pause(until, reason, record.at, &TimeZone::system());
            Some(build_for_run("paused", &text))
        }
        Event::WaitingForWork { text } => {
            Some(build_for_run("waiting", &format!("{}, {text}", run_state.format_progress())))
        }
        Event::RunEnded(ended) => {
            let (event, result) = match ended.exit_code {
                0 => ("finished", "finished"),
                RunEnded::PENDING_EXIT_CODE => ("pending", "is ready for review"),
                1 => ("failed", "ended unfinished"),
                _ => return None,
            };
            Some(build_for_run(event, &format!("{result}: {}", describe_run(run_state, ended))))
        }
        _ => None,
    }
}

/// Returns the progress, the cost and the stop reason of a run, its agents' text and its evidence.
fn describe_run(run_state: &RunState, ended: &RunEnded) -> String {
    let progress = run_state.format_progress();
    let cost = run_state.usage_totals.format_cost();
    let counts = format_counts(run_state.count_landings());
    let reason = ended.reason.as_deref().unwrap_or_default();
    let agent_text = format_task_lines(run_state, LandingDetails::format_lines);
    let evidence = format_task_lines(run_state, |details| {
        Vec::from_iter(details.evidence.format_notable_line())
    });
    let pending = match &ended.pending_tasks[..] {
        [] => String::new(),
        ids => format!("Pending: {}. ", format_list(ids)),
    };
    format!("{progress}, {cost}{counts}. {pending}{reason}{agent_text}{evidence}")
}

/// Returns the lines that `list_lines` gives for each landed task, each after its task's id.
fn format_task_lines(
    run_state: &RunState,
    list_lines: fn(&LandingDetails) -> Vec<String>,
) -> String {
    let mut text = String::new();
    for (task, details) in run_state.iter_landed() {
        for line in list_lines(details) {
            _ = write!(text, " [{}] {line}", task.id);
        }
    }
    text
}
