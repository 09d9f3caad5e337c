//! Formats the summary at the end of a run: landed and unfinished tasks, cost and next steps. Pure.

use std::collections::BTreeMap;
use std::fmt::Write;

use jiff::Timestamp;
use tickoff_core::outcome::{IncompleteReason, LandingDetails, TaskResult, UsageTotals};
use tickoff_engine::journal::{RunEnded, RunMode, RunnerSummary};
use tickoff_engine::status::run_state::{RunState, TaskRunState, compute_elapsed};
use tickoff_util::text::{format_count, format_duration, format_list};

use super::landing_details::{format_row_prefix, format_row_suffix};
use super::style::{
    BOLD, DIM, ERROR, SUCCESS, WARNING, apply_style, format_labeled_line, indent_continuation,
};
use crate::labels::{format_counts, format_token_count, format_token_usage};

const MAX_TITLE_CHARS: usize = 100;

struct LandedTask<'a> {
    task: &'a TaskRunState,
    commit: Option<&'a str>,
    details: &'a LandingDetails,
}

struct UnfinishedTask<'a> {
    task: &'a TaskRunState,
    cause: IncompleteReason,
    reason: &'a str,
}

/// The tasks that have ended in a run, by result.
struct Summary<'a> {
    run_state: &'a RunState,
    ended: &'a RunEnded,
    landed_tasks: Vec<LandedTask<'a>>,
    unfinished_tasks: Vec<UnfinishedTask<'a>>,
}

pub fn format_summary(run_state: &RunState, ended: &RunEnded, now: Timestamp) -> String {
    let elapsed = format_duration(compute_elapsed(run_state.started_at, now));
    let stop_reason = match &ended.reason {
        Some(reason) => format!("\n{}", format_labeled_line(ERROR, "stopped:", reason, 1)),
        None => String::new(),
    };
    let usage = format_usage(&run_state.usage_totals);
    match run_state.mode() {
        Some(RunMode::Auxiliary) => format!("{stop_reason}{usage}\n"),
        Some(RunMode::Worker { .. }) => {
            format!("\nEnded after {} in {elapsed}.\n", run_state.format_progress())
        }
        _ => {
            let summary = Summary::new(run_state, ended);
            let sections = [
                summary.format_headline(&elapsed),
                summary.format_landed_tasks(),
                summary.format_pending_tasks(),
                summary.format_unfinished_tasks(),
                stop_reason,
                usage,
                format_runner_totals(&ended.runners),
                summary.format_next_steps(),
            ];
            sections.concat()
        }
    }
}

impl<'a> Summary<'a> {
    fn new(run_state: &'a RunState, ended: &'a RunEnded) -> Self {
        let mut landed_tasks = Vec::new();
        let mut unfinished_tasks = Vec::new();
        for task in run_state.tasks.iter().filter(|task| !task.is_background_job) {
            match &task.result {
                Some(TaskResult::Landed { commit, details }) => {
                    landed_tasks.push(LandedTask { task, commit: commit.as_deref(), details });
                }
                // Such a task is listed under the task that it waits for.
                Some(TaskResult::Open { cause: IncompleteReason::Deferred, .. })
                    if ended.skipped_tasks.iter().any(|skipped| skipped.id == task.id) => {}
                // `ended` lists these, together with those of earlier runs.
                Some(TaskResult::Open { cause: IncompleteReason::Pending, .. }) => {}
                Some(TaskResult::Open { cause, reason }) => {
                    unfinished_tasks.push(UnfinishedTask { task, cause: *cause, reason });
                }
                None => {}
            }
        }
        Self { run_state, ended, landed_tasks, unfinished_tasks }
    }

    fn format_headline(&self, elapsed: &str) -> String {
        let has_succeeded = matches!(self.ended.exit_code, 0 | RunEnded::PENDING_EXIT_CODE);
        let counts = self.run_state.count_landings();
        let tasks = format_count(counts.total, "task");
        let counts = format_counts(counts);
        let remaining = match self.run_state.open_count {
            0 if has_succeeded && self.ended.pending_tasks.is_empty() => {
                "; none is left".to_owned()
            }
            0 => String::new(),
            open_count => format!("; {open_count} left"),
        };
        let headline = match self.run_state.mode() {
            Some(RunMode::Loop { completion_phrase: completion, .. }) => {
                let iterations = format_count(self.landed_tasks.len(), "round");
                match completion {
                    None => format!("Ran {iterations} in {elapsed}."),
                    Some(_) if has_succeeded => {
                        format!("Complete after {iterations} in {elapsed}.")
                    }
                    Some(_) => format!("Not complete after {iterations} in {elapsed}."),
                }
            }
            Some(RunMode::Plan { branch: Some(branch), .. }) => {
                format!("Landed {tasks} on {branch} in {elapsed}{counts}{remaining}.")
            }
            _ => format!("Finished {tasks} in {elapsed}{counts}{remaining}."),
        };
        let style = if has_succeeded { SUCCESS } else { WARNING };
        format!("\n{}\n", apply_style(style, &headline))
    }

    fn format_landed_tasks(&self) -> String {
        let mut text = String::new();
        // The headline counts the iterations of a loop, and they have no titles to list.
        if let Some(RunMode::Loop { .. }) = self.run_state.mode() {
            return text;
        }
        if let count @ 1.. = self.run_state.evicted_counts.total {
            _ = writeln!(text, "  `tickoff report` lists {}", format_count(count, "earlier task"));
        }
        for &LandedTask { task, commit, details } in &self.landed_tasks {
            let name = task.format_name(MAX_TITLE_CHARS);
            _ = writeln!(
                text,
                "  {}{name}{}",
                format_row_prefix(commit),
                format_row_suffix(details)
            );
        }
        text
    }

    fn format_pending_tasks(&self) -> String {
        let ids = &self.ended.pending_tasks;
        if ids.is_empty() {
            return String::new();
        }
        let text = format!("{}\n{}", format_list(ids), format_review_hint(self.ended));
        format!("\n{}", format_labeled_line(WARNING, "pending:", &text, 9))
    }

    fn format_unfinished_tasks(&self) -> String {
        let mut skipped_by_dependency: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for skipped in &self.ended.skipped_tasks {
            skipped_by_dependency.entry(&skipped.blocked_by).or_default().push(&skipped.id);
        }
        let mut text = String::new();
        for unfinished in &self.unfinished_tasks {
            let skipped_ids = skipped_by_dependency.remove(&unfinished.task.id).unwrap_or_default();
            text += &format_unfinished_task(unfinished, &skipped_ids);
        }
        for (dependency_id, skipped_ids) in skipped_by_dependency {
            _ = writeln!(
                text,
                "\nWaiting for {}, which is not run, skipped, or abandoned by another runner: {}",
                indent_continuation(dependency_id, 0),
                format_list(&skipped_ids)
            );
        }
        text
    }

    fn format_next_steps(&self) -> String {
        let mut text = String::new();
        let is_unfinished = self.run_state.open_count > self.ended.pending_tasks.len()
            || !self.unfinished_tasks.is_empty();
        if is_unfinished && let Some(run) = &self.run_state.run {
            let mut hints: Vec<_> = self
                .unfinished_tasks
                .iter()
                .filter_map(|unfinished| get_hint(unfinished.cause))
                .collect();
            hints.sort_unstable();
            hints.dedup();
            let hint_prefix = if hints.is_empty() {
                String::new()
            } else {
                format!("{}; then ", hints.join("; "))
            };
            let label = apply_style(BOLD, "Next:");
            let command = indent_continuation(&run.command, 0);
            _ = writeln!(text, "{label} {hint_prefix}continue with `{command}`");
        }
        // This line comes last, where it is most visible.
        if let Some(unfinished) = self.unfinished_tasks.last()
            && let Some(command) = &unfinished.task.reopen_command
        {
            text += &format_labeled_line(BOLD, "Reopen:", command, 0);
        }
        text
    }
}

fn format_review_hint(ended: &RunEnded) -> &'static str {
    if ended.has_pull_requests {
        "review and merge the pull requests"
    } else {
        "review with `tickoff diff TASK`, then `tickoff approve TASK` or `tickoff revise TASK TEXT`"
    }
}

fn format_usage(totals: &UsageTotals) -> String {
    if totals.attempt_count == 0 {
        return String::new();
    }
    let label = apply_style(BOLD, "Spent:");
    let attempts = format_count(totals.attempt_count, "attempt");
    let tokens = format_token_usage(totals.usage);
    format!("\n{label} {attempts}, {}. Tokens: {tokens}.\n", totals.format_cost())
}

/// Returns the total of `runners` and a row for each, or nothing if there is only one runner.
fn format_runner_totals(runners: &[RunnerSummary]) -> String {
    if runners.len() < 2 {
        return String::new();
    }
    let label = apply_style(BOLD, &format!("Total of {} runners:", runners.len()));
    let landed_count = runners.iter().map(|runner| runner.landed_count).sum();
    let total = format_runner_stats(landed_count, &RunnerSummary::sum_usage(runners));
    let mut text = format!("{label} {total}\n");
    for runner in runners {
        let stats = format_runner_stats(runner.landed_count, &runner.usage_totals);
        _ = writeln!(text, "  {} ({}): {stats}", runner.runner_name, runner.id);
    }
    text
}

fn format_runner_stats(landed_count: usize, totals: &UsageTotals) -> String {
    let tasks = format_count(landed_count, "task");
    if totals.attempt_count == 0 {
        return format!("{tasks}, no attempt has ended");
    }
    let tokens = format_token_count(totals.usage.count_tokens());
    format!("{tasks}, {}, {tokens} tokens", totals.format_cost())
}

/// Formats the details of `unfinished`. `skipped_ids` are the dependent tasks that did not run.
fn format_unfinished_task(unfinished: &UnfinishedTask, skipped_ids: &[&String]) -> String {
    let &UnfinishedTask { task, cause, reason } = unfinished;
    let status = match cause {
        // At the end of the run, no task remains that could make a red task pass.
        IncompleteReason::Red => IncompleteReason::Blocked.get_status_label(),
        _ => cause.get_status_label(),
    };
    let saved_work = match &task.work_location {
        Some(ref_name) if ref_name.starts_with("refs/") => {
            format!("git show --first-parent {ref_name}")
        }
        Some(directory) => format!("in {directory}"),
        None => String::new(),
    };
    let rows = [
        ("why", reason),
        ("work", &saved_work),
        ("session", task.reopen_command.as_deref().unwrap_or_default()),
        ("blocks", &format_list(skipped_ids)),
    ];
    let status = apply_style(ERROR, &format!("{status}:"));
    let mut text = format!("\n{status} {}\n", task.format_name(MAX_TITLE_CHARS));
    for (label, value) in rows {
        if !value.is_empty() {
            _ = write!(text, "  {}", format_labeled_line(DIM, &format!("{label:<7}"), value, 10));
        }
    }
    text
}

fn get_hint(cause: IncompleteReason) -> Option<&'static str> {
    match cause {
        IncompleteReason::Blocked | IncompleteReason::DeferredBlocked => {
            Some("remove what blocks each task, or answer it with `tickoff say TASK TEXT`")
        }
        IncompleteReason::Failed | IncompleteReason::Halted => Some("fix the error"),
        IncompleteReason::MergeConflict => Some("stop the other changes to the conflicting files"),
        IncompleteReason::TimedOut => Some("raise --timeout or split the task"),
        IncompleteReason::CheckoutConflict => {
            Some("commit or move the conflicting files (finished work then lands with no agent)")
        }
        IncompleteReason::TaskBudgetExceeded => Some("raise --max-task-cost or split the task"),
        IncompleteReason::Red => Some("add a later task that makes the failing test pass"),
        IncompleteReason::Skipped => Some("`tickoff retry` the skipped tasks"),
        IncompleteReason::Manual => Some("do and tick the manual tasks"),
        IncompleteReason::Removed
        | IncompleteReason::Pending
        | IncompleteReason::Deferred
        | IncompleteReason::Interrupted
        | IncompleteReason::RunBudgetExceeded => None,
    }
}
