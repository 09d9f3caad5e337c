//! `tickoff approve`.

use anyhow::{Context, Result};
use jiff::Timestamp;
use tickoff_engine::ops::review::{compute_exit_code, wait_for_landings};
use tickoff_engine::status::controller::Approval;
use tickoff_engine::status::{StatusReport, TaskStatus, TaskView};
use tickoff_ui::terminal;
use tickoff_util::text::strip_control_characters;

use super::requested_run::{RequestSettings, run_requested_tasks};
use crate::args::selectors::TaskRunSelector;
use crate::args::setting_flags::SettingFlags;

/// git abbreviates a hash to at least this many digits by default.
const MIN_COMMIT_DIGITS: usize = 7;

/// Land the pending work of tasks, through the merge queue and the check
#[derive(clap::Args)]
pub struct ApproveArgs {
    /// Task id, or part of the task's title; TASK@COMMIT fails if the work has changed since COMMIT
    #[arg(value_name = "TASK", required_unless_present = "all")]
    tasks: Vec<String>,

    /// Approve every pending task
    #[arg(long, conflicts_with = "tasks")]
    all: bool,

    #[command(flatten)]
    run: TaskRunSelector,

    #[command(flatten)]
    settings: SettingFlags<RequestSettings>,
}

pub async fn run_command(args: ApproveArgs) -> Result<u8> {
    let mut history = match args.tasks.first() {
        Some(argument) => args.run.find_history(split_commit(argument).0).await?,
        None => args.run.find_default_history().await?,
    };
    let controller = history.create_controller();
    let approvals = if args.all {
        controller.list_all_approvals()?
    } else {
        parse_approvals(&history.build_report(Timestamp::now()), &args.tasks)?
    };
    if approvals.is_empty() {
        terminal::print("No task is pending.\n");
        return Ok(0);
    }
    let request = controller.approve_tasks(&approvals).await?;
    terminal::print(&strip_control_characters(&format!("{}\n", request.confirmation)));

    let mut run_exit_code = None;
    if !request.is_accepted && !request.tasks.is_empty() {
        run_exit_code =
            run_requested_tasks(&mut history, &request.tasks, args.settings.values, false)
                .await
                .context("the approval is stored, but no run has started")?;
    }
    let report = wait_for_landings(&mut history, &request.tasks).await;
    let views: Vec<_> =
        report.tasks.iter().filter(|view| request.tasks.contains(&view.key)).collect();
    // A run in this process has printed its own summary.
    if run_exit_code.is_none() {
        let lines: String = views.iter().map(|view| format_result(view)).collect();
        terminal::print(&strip_control_characters(&lines));
    }
    Ok(run_exit_code.filter(|&code| code != 0).unwrap_or_else(|| compute_exit_code(&views)))
}

/// Returns the approvals that `arguments` name.
fn parse_approvals(report: &StatusReport, arguments: &[String]) -> Result<Vec<Approval>> {
    let parse_approval = |argument: &String| {
        let (name, commit) = split_commit(argument);
        Ok(Approval { task: report.find_task(name)?.key.clone(), commit: commit.map(Into::into) })
    };
    arguments.iter().map(parse_approval).collect()
}

/// Splits `TASK@COMMIT`. Any other `@` is part of a title.
fn split_commit(argument: &str) -> (&str, Option<&str>) {
    let is_hash = |text: &str| {
        text.len() >= MIN_COMMIT_DIGITS && text.bytes().all(|byte| byte.is_ascii_hexdigit())
    };
    match argument.rsplit_once('@') {
        Some((name, commit)) if is_hash(commit) => (name, Some(commit)),
        _ => (argument, None),
    }
}

fn format_result(view: &TaskView) -> String {
    let id = &view.id;
    match (view.state, &view.commit) {
        (TaskStatus::Landed, Some(commit)) => format!("{id} has landed as {commit:.7}.\n"),
        (TaskStatus::Landed | TaskStatus::Done, _) => format!("{id} has landed.\n"),
        (TaskStatus::Pending, _) if !view.is_approved() => {
            let reason = view.get_reapproval_reason().unwrap_or("An agent had to change it");
            format!("{id} needs your approval again. {reason}\n")
        }
        _ => match (&view.wait_reason, &view.reason) {
            (Some(clause), _) => format!("{id} has not landed: it {clause}.\n"),
            (None, Some(reason)) => format!("{id} has not landed: {reason}\n"),
            (None, None) => format!("{id} has not landed.\n"),
        },
    }
}
