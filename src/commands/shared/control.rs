//! Sends a control request from another terminal, and prints the result.

use anyhow::{Result, ensure};
use jiff::Timestamp;
use tickoff_core::plan::TaskKey;
use tickoff_engine::coordination::PeerRunner;
use tickoff_engine::journal::ControlRequest;
use tickoff_engine::ops::control::{select_runners, send_request};
use tickoff_engine::status::controller::ControlCommand;
use tickoff_engine::status::{ProjectState, RunHistory};
use tickoff_ui::terminal;
use tickoff_util::text::strip_control_characters;

use crate::args::selectors::{RunnerSelector, TaskRunSelector};
use crate::detach::{ProcessArgs, spawn_detached};

/// `--continue`, for a command after which a task can start.
#[derive(Default, clap::Args)]
pub struct ContinueFlag {
    /// If the run has ended, continue it as `tickoff continue` does
    #[arg(long = "continue")]
    continues_run: bool,
}

impl ContinueFlag {
    /// Continues the latest run in `history`, if the flag is set and the run has ended.
    pub async fn continue_run(&self, history: &RunHistory) -> Result<()> {
        let Some(run) = history.get_latest_run().filter(|_| self.continues_run) else {
            return Ok(());
        };
        let arguments = ["continue", "--run", &run.id].map(Into::into).into();
        let exit_code = spawn_detached(&ProcessArgs { arguments, is_detached: false })?;
        ensure!(exit_code == 0, "the command has taken effect, but the run has not continued");
        Ok(())
    }
}

/// Executes the command that `build_command` returns for the task `task_name`.
pub async fn control_task(
    run: &TaskRunSelector,
    task_name: &str,
    continuation: &ContinueFlag,
    build_command: impl FnOnce(TaskKey) -> ControlCommand,
) -> Result<u8> {
    let history = run.find_history(task_name).await?;
    let task = history.build_report(Timestamp::now()).find_task(task_name)?.key.clone();
    let controller = history.create_controller().expect_continuation(continuation.continues_run);
    let message = controller.execute_command(build_command(task)).await?.text;
    wait_for_acknowledgements(&history.list_live_runners()).await;
    terminal::print(&strip_control_characters(&format!("{message}\n")));
    continuation.continue_run(&history).await?;
    Ok(0)
}

/// Sends `request` to the selected runners, and prints `status_label` before the name of each.
pub async fn control_runners(
    selector: &RunnerSelector,
    request: ControlRequest,
    status_label: &str,
) -> Result<u8> {
    let project_state = ProjectState::from_current_directory().await?;
    let runners = select_runners(&project_state, selector.name.as_deref())?;
    if runners.is_empty() {
        terminal::print("No run is active here.\n");
    }
    send_request(&runners, &request)?;
    wait_for_acknowledgements(&runners).await;
    for peer in runners {
        if matches!(request, ControlRequest::Stop) {
            peer.wait_for_exit()?;
        }
        let runner = &peer.runner;
        terminal::print(&format!("{status_label} {} ({}).\n", runner.runner_name, runner.id));
    }
    Ok(0)
}

/// Waits until each of `runners` has read its requests, and prints a notice for each that times out.
pub async fn wait_for_acknowledgements(runners: &[PeerRunner]) {
    for peer in runners {
        if !peer.wait_for_receipt().await {
            terminal::print_stderr(&format!(
                "{} has not acknowledged the request yet; it may be suspended.\n",
                peer.runner.runner_name
            ));
        }
    }
}
