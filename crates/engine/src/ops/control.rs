//! Selects the runs and runners that a command addresses, and sends control requests to them.

use anyhow::Result;
use jiff::Timestamp;
use tickoff_util::diagnostic::error_with_hint;
use tickoff_util::text::format_list;

use crate::coordination::{PauseStore, PeerRunner};
use crate::journal::ControlRequest;
use crate::status::{ProjectState, RunHistory};

/// Returns the history that `run_name` selects. If several are active, returns the one that has the
/// task `task_name`, and fails if that is ambiguous.
pub fn find_history_with_task(
    project_state: &ProjectState,
    run_name: Option<&str>,
    task_name: &str,
) -> Result<RunHistory> {
    let mut histories = project_state.list_histories(run_name)?;
    if histories.len() > 1 {
        histories
            .retain(|history| history.build_report(Timestamp::now()).find_task(task_name).is_ok());
    }
    if histories.len() > 1 {
        return Err(error_with_hint(
            format!("several runs have a task `{task_name}`"),
            "select one with --run",
        ));
    }
    match histories.pop() {
        Some(history) => Ok(history),
        None => project_state.find_history(run_name),
    }
}

/// Returns the live runners whose id, name or plan is `name`, and fails if there is none. Without a
/// `name`, returns all live runners.
pub fn select_runners(project_state: &ProjectState, name: Option<&str>) -> Result<Vec<PeerRunner>> {
    let live_runners = project_state.list_live_runners();
    let Some(name) = name else { return Ok(live_runners) };
    let (mut selected, others): (Vec<_>, Vec<_>) = live_runners
        .into_iter()
        .partition(|peer| name == peer.runner.id || name == peer.runner.runner_name);
    if selected.is_empty() {
        // An unknown name is reported below, with the names of the live runners.
        for history in project_state.list_histories(Some(name)).unwrap_or_default() {
            if history.get_latest_run().is_some_and(|run| run.matches_plan_name(name)) {
                selected.extend(history.list_live_runners());
            }
        }
    }
    if !selected.is_empty() {
        return Ok(selected);
    }
    let other_names: Vec<_> = others.iter().map(|peer| &peer.runner.runner_name).collect();
    let hint = if other_names.is_empty() {
        "run this command in the repository or directory where the run was started".to_owned()
    } else {
        format!("specify one of {}", format_list(&other_names))
    };
    Err(error_with_hint(format!("no run named {name} is active here"), hint))
}

pub fn send_request(runners: &[PeerRunner], request: &ControlRequest) -> Result<()> {
    runners.iter().try_for_each(|peer| peer.send_request(request))
}

/// Ends every wait for a usage limit or a retry in the project. Returns the notified runners.
pub fn end_all_waits(project_state: &ProjectState) -> Result<Vec<PeerRunner>> {
    for directory in project_state.state_directories() {
        PauseStore::clear_all(directory)?;
    }
    let runners = project_state.list_live_runners();
    send_request(&runners, &ControlRequest::Retry { task: None, ends_waits: true })?;
    Ok(runners)
}
