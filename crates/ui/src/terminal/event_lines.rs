//! Formats journal events as console lines. Pure.

use std::time::Duration;

use anstyle::Style;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use tickoff_core::merge::MergeRule;
use tickoff_core::outcome::{EvidenceStatus, IncompleteReason, TaskResult};
use tickoff_engine::journal::{
    AgentRole, ControlRequest, Event, FollowUpKind, JournalRecord, PullRequestChange, Stage,
};
use tickoff_engine::status::run_state::{RunState, TaskRunState, compute_elapsed};
use tickoff_util::text::{format_duration, format_list};

use super::header::format_header;
use super::style::{ACTIVE, DIM, ERROR, SUCCESS, WARNING, apply_style, format_labeled_line};
use super::summary::format_summary;
use crate::labels::{abbreviate_commit, format_fleet, format_known_failures, format_pause};

const MAX_TITLE_CHARS: usize = 100;
const LABEL_COLUMNS: usize = 8;
/// The column at which the text starts, after the time and the label.
pub const TEXT_COLUMN: usize = "12:00:00 ".len() + LABEL_COLUMNS + 1;

/// A console line without its time.
struct EventLine<'a> {
    style: Style,
    label: &'a str,
    text: String,
}

impl<'a> EventLine<'a> {
    fn new(style: Style, label: &'a str, text: impl Into<String>) -> Self {
        Self { style, label, text: text.into() }
    }
}

/// Returns the text for `record`, if it has any. `record` must already be applied to `run_state`.
pub fn format_event(
    record: &JournalRecord,
    run_state: &RunState,
    zone: &TimeZone,
) -> Option<String> {
    let line = match &record.event {
        Event::RunStarted(run) => return format_header(run),
        Event::RunEnded(ended) => return Some(format_summary(run_state, ended, record.at)),
        _ => describe_run_event(record, zone).or_else(|| describe_task_event(record, run_state))?,
    };
    let time = record.at.to_zoned_datetime(zone.clone()).strftime("%T").to_string();
    let label = format!("{:>LABEL_COLUMNS$}", line.label);
    let message = format_labeled_line(line.style, &label, &line.text, TEXT_COLUMN);
    Some(format!("{} {message}", apply_style(DIM, &time)))
}

/// Describes an event that concerns the whole run.
fn describe_run_event(record: &JournalRecord, zone: &TimeZone) -> Option<EventLine<'static>> {
    let line = match &record.event {
        Event::Warned { task: None, text } => EventLine::new(WARNING, "warning", text),
        &Event::Paused { until, reason } => {
            EventLine::new(WARNING, "paused", format_pause(until, reason, record.at, zone))
        }
        Event::ControlRequested(request) => describe_control_request(request)?,
        Event::FleetChanged { workers } => EventLine::new(DIM, "fleet", format_fleet(workers)),
        Event::KnownFailuresFound { tests } => {
            EventLine::new(WARNING, "base", format_known_failures(tests)?)
        }
        Event::WaitingForWork { text } => EventLine::new(WARNING, "idle", text),
        Event::PullRequestChanged { id, url, change, .. } => {
            let label = match change {
                PullRequestChange::Opened => "opened",
                PullRequestChange::Updated => "pushed",
                PullRequestChange::Merged => "merged",
            };
            EventLine::new(DIM, label, format!("{id} {url}"))
        }
        Event::WaitingForPeers => EventLine::new(DIM, "idle", "waiting for the other runners"),
        _ => return None,
    };
    Some(line)
}

fn describe_control_request(request: &ControlRequest) -> Option<EventLine<'static>> {
    let line = match request {
        ControlRequest::Drain => {
            EventLine::new(WARNING, "drain", "running tasks land, and no other starts")
        }
        ControlRequest::Pause => {
            EventLine::new(WARNING, "paused", "no agent starts until `tickoff resume`")
        }
        ControlRequest::Resume => EventLine::new(ACTIVE, "resumed", "agents start again"),
        ControlRequest::Say { id, text, .. } => {
            EventLine::new(DIM, "you", format!("to {id}: {text}"))
        }
        ControlRequest::Approve { id, .. } => EventLine::new(DIM, "you", format!("approve {id}")),
        ControlRequest::Skip { id, .. } => EventLine::new(DIM, "you", format!("skip {id}")),
        ControlRequest::Retry { ends_waits: true, .. } => {
            EventLine::new(DIM, "you", "end the wait")
        }
        ControlRequest::Retry { .. } | ControlRequest::Stop | ControlRequest::Undone { .. } => {
            return None;
        }
    };
    Some(line)
}

/// Describes an event that concerns one task or background job.
fn describe_task_event<'a>(
    record: &'a JournalRecord,
    run_state: &'a RunState,
) -> Option<EventLine<'a>> {
    let get_id = |key| run_state.get_task(key).map_or("", |task| task.id.as_str());
    let format_name = |key| Some(run_state.get_task(key)?.format_name(MAX_TITLE_CHARS));
    let line = match &record.event {
        Event::ManualTaskReached { task, .. } => {
            EventLine::new(WARNING, "manual", format_name(task)? + "; tick it when it is done")
        }
        Event::BackgroundJobStarted { task, title: text }
        | Event::BackgroundJobEnded { task, result: Some(text) } => {
            EventLine::new(DIM, get_id(task), text)
        }
        Event::TaskStarted { task, .. } => {
            let parent_ids = &run_state.get_task(task)?.parent_ids;
            let mut text = format_name(task)?;
            if !parent_ids.is_empty() {
                text += &format!(" (on the unchecked work of {})", format_list(parent_ids));
            }
            EventLine::new(ACTIVE, "start", text)
        }
        Event::TaskPlaced { task, worker } => {
            let host = worker.as_deref().unwrap_or("this machine");
            EventLine::new(DIM, "worker", format!("{} goes to {host}", get_id(task)))
        }
        Event::StageReached { task, stage: Stage::Resuming } => {
            EventLine::new(ACTIVE, "resume", format!("{} from its saved work", get_id(task)))
        }
        Event::AttemptStarted { task, fallback: Some(agent), .. } => {
            EventLine::new(WARNING, "fallback", format!("{} goes to {agent}", get_id(task)))
        }
        Event::AttemptStarted { task, role: AgentRole::Reviewer, attempt_number: 1, .. } => {
            EventLine::new(ACTIVE, "review", get_id(task))
        }
        Event::SessionOpened { task, reopen_command: Some(command), .. } => {
            EventLine::new(DIM, "session", format!("{} {command}", get_id(task)))
        }
        Event::FinalMessageReceived { task, text } if !text.is_empty() => {
            let lines: Vec<_> = text.lines().filter(|line| !line.trim().is_empty()).collect();
            EventLine::new(DIM, "said", format!("{} {}", get_id(task), lines.join("\n")))
        }
        Event::CompletionConfirmed { task, count, required_count: required_count @ 2.. } => {
            let text =
                format!("{} confirms completion ({count} of {required_count})", get_id(task));
            EventLine::new(SUCCESS, "complete", text)
        }
        Event::FollowUpScheduled {
            task,
            action: action @ FollowUpKind::Retry,
            reason,
            delay_ms,
        } => {
            let delay = format_duration(Duration::from_millis(*delay_ms));
            EventLine::new(
                WARNING,
                action.as_str(),
                format!("{} in {delay}: {reason}", get_id(task)),
            )
        }
        Event::FollowUpScheduled { task, action, reason, .. } => {
            EventLine::new(WARNING, action.as_str(), format!("{} {reason}", get_id(task)))
        }
        Event::TaskEnded { task, result: TaskResult::Landed { commit, .. }, .. } => {
            describe_landed_task(run_state.get_task(task)?, commit.as_deref(), record.at)?
        }
        Event::ConflictResolved { task, path, rules } => {
            let resolution = MergeRule::format_resolution(path, rules);
            EventLine::new(DIM, "merged", format!("{} {resolution}", get_id(task)))
        }
        Event::EvidenceMeasured { task, .. } => {
            let evidence = &run_state.get_task(task)?.get_landing_details()?.evidence;
            let style = if evidence.status == EvidenceStatus::Proved { SUCCESS } else { WARNING };
            EventLine::new(
                style,
                "evidence",
                format!("{} {}", get_id(task), evidence.format_line()?),
            )
        }
        Event::TaskEnded { task, result: TaskResult::Open { cause, reason }, .. } => {
            let text = format!("{} {}", get_id(task), reason.lines().next().unwrap_or_default());
            EventLine::new(get_incomplete_style(*cause), cause.get_status_label(), text)
        }
        Event::Warned { task: Some(task), text } => {
            EventLine::new(WARNING, "warning", format!("{} {text}", get_id(task)))
        }
        _ => return None,
    };
    Some(line)
}

fn describe_landed_task(
    task: &TaskRunState,
    commit: Option<&str>,
    now: Timestamp,
) -> Option<EventLine<'static>> {
    let details = task.get_landing_details()?;
    let mut stats = Vec::from_iter(commit.map(abbreviate_commit));
    stats.push(format_duration(compute_elapsed(task.started_at, now)));
    stats.push(task.usage_totals.format_cost());
    // Without a commit, no measurement follows. Otherwise the evidence gets its own line then.
    let evidence = Some(&details.evidence)
        .filter(|evidence| evidence.status != EvidenceStatus::Unmeasured || commit.is_none());
    stats.extend(evidence.and_then(|evidence| evidence.status.get_label()).map(str::to_owned));
    let mut lines = vec![format!("{} ({})", task.format_name(MAX_TITLE_CHARS), stats.join(", "))];
    lines.extend(evidence.and_then(|evidence| evidence.format_notable_line()));
    lines.extend(details.format_lines());
    let (style, label) = match commit {
        _ if details.unchanged.is_some() => (WARNING, "unchanged"),
        Some(_) => (SUCCESS, "landed"),
        None => (SUCCESS, "done"),
    };
    Some(EventLine::new(style, label, lines.join("\n")))
}

fn get_incomplete_style(cause: IncompleteReason) -> Style {
    match cause {
        IncompleteReason::Red
        | IncompleteReason::Pending
        | IncompleteReason::Deferred
        | IncompleteReason::DeferredBlocked
        | IncompleteReason::Skipped => WARNING,
        _ => ERROR,
    }
}
