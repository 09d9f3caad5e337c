//! `tickoff diff`.

use anyhow::Result;
use jiff::Timestamp;
use tickoff_engine::status::diff::{DiffRequest, read_task_diff};
use tickoff_engine::status::{StatusReport, TaskStatus, TaskView};
use tickoff_ui::terminal::diff::format_diff;
use tickoff_ui::terminal::pager::print_paged;
use tickoff_util::diagnostic::error_with_hint;

use crate::args::selectors::TaskRunSelector;

const MAX_DIFF_BYTES: usize = 64 << 20;

/// Show the changes of a task that has landed, is pending, has saved work or is running
#[derive(clap::Args)]
pub struct DiffArgs {
    /// Task id, or part of the task's title
    task: String,

    /// Do not use git's pager
    #[arg(long)]
    no_pager: bool,

    #[command(flatten)]
    run: TaskRunSelector,
}

pub async fn run_command(args: DiffArgs) -> Result<u8> {
    let mut history = args.run.find_history(&args.task).await?;
    let key = history.build_report(Timestamp::now()).find_task(&args.task)?.key.clone();
    history.load_selected_changes(|task| *task == key).await;
    let report = history.build_report(Timestamp::now());
    let task = report.find_task(&args.task)?;
    let diff = read_task_diff(&DiffRequest::new(&report, task, MAX_DIFF_BYTES)).await?;
    if diff.parts.is_empty() {
        return Err(explain_missing_diff(&report, task));
    }
    print_paged(&report.root, &format_diff(task, &diff), !args.no_pager).await?;
    Ok(0)
}

fn explain_missing_diff(report: &StatusReport, task: &TaskView) -> anyhow::Error {
    let (reason, hint) = match (task.state, &task.work_location) {
        _ if report.branch.is_none() => (
            "its agent works in place, where tickoff makes no commits".into(),
            "in a repository, use `git diff`",
        ),
        (TaskStatus::Done, _) => (
            "it was not landed by the runs that `tickoff report` shows".into(),
            "`git log --grep Tickoff-Task` lists the commits of earlier runs",
        ),
        (_, Some(location)) => {
            (format!("its work is in {location}"), "inspect it there with `git diff`")
        }
        (TaskStatus::Running, None) => (
            "its agent has not started, or runs on a fleet worker".into(),
            "follow it with `tickoff log -f`",
        ),
        (_, None) => ("no agent has changed a file for it".into(), "`tickoff report` says why"),
    };
    error_with_hint(format!("{} has no diff, because {reason}", task.id), hint)
}
