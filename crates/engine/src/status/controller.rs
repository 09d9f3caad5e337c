//! Executes the commands with which the user controls a run from a terminal or a dashboard.

mod reply;
mod review;

use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Result, bail};
use serde::Deserialize;

pub use self::reply::{CommandReply, LimitError};
pub use self::review::{Approval, StoredRequest};
use super::report::{RunPhase, StatusReport, TaskStatus, TaskView};
use crate::coordination::{
    IN_PLACE_RUNNER_SCOPE, PauseStore, PeerRunner, PlanStateStore, RunnerRegistry,
};
use crate::journal::ControlRequest;
use tickoff_core::outcome::IncompleteReason;
use tickoff_core::plan::TaskKey;
use tickoff_util::diagnostic::error_with_hint;
use tickoff_util::program::{PROGRAM_COMMAND_VARIABLE, get_program_command};
use tickoff_util::text::strip_control_characters;

const MAX_MESSAGE_BYTES: usize = 8_000;

/// A command from the user. The web page sends it as JSON.
#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(tag = "action", rename_all = "snake_case")]
pub enum ControlCommand {
    Say {
        task: TaskKey,
        text: String,
    },
    /// Like `Revise`, it starts a run in the background if none is active.
    Approve {
        tasks: Vec<Approval>,
    },
    Revise {
        task: TaskKey,
        text: String,
    },
    Skip {
        task: TaskKey,
    },
    /// Without a task, it only ends a pause or a retry delay.
    Retry {
        task: Option<TaskKey>,
    },
    /// Returns once the undo has started. The journal has its progress and its result.
    Undo {
        task: TaskKey,
        /// Whether an agent resolves a conflict with later commits.
        #[serde(default)]
        resolve: bool,
    },
    /// Marks a manual task as done.
    Tick {
        task: TaskKey,
    },
    /// Starts a run that has ended again, in the background and with its settings.
    Continue,
    ContinueWithLimits(RunLimits),
    /// Replaces a drain.
    Pause,
    Resume,
    Drain,
    Stop,
}

/// The values of the flags of `tickoff continue`, which validates them. An empty one keeps its limit.
#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
pub struct RunLimits {
    max_cost: String,
    max_tokens: String,
    max_iterations: String,
    until: String,
}

impl RunLimits {
    fn to_options(&self) -> Vec<String> {
        let options = [
            ("max-cost", self.max_cost.trim()),
            ("max-tokens", self.max_tokens.trim()),
            ("max-iterations", self.max_iterations.trim()),
            ("until", self.until.trim()),
        ];
        // With `=`, a value cannot be parsed as another option.
        let options = options.into_iter().filter(|(_, value)| !value.is_empty());
        options.map(|(name, value)| format!("--{name}={value}")).collect()
    }
}

/// A copy of the parts of a `RunHistory` that a command needs, because the history can change meanwhile.
pub struct RunController {
    pub(super) report: StatusReport,
    pub(super) live_runners: Vec<PeerRunner>,
    pub(super) state_directory: PathBuf,
    pub(super) history_id: String,
    /// The scope of the plan, or `None` for a loop.
    pub(super) scope: Option<String>,
    /// Whether the run is continued directly after the command.
    pub(super) continues_run: bool,
}

impl RunController {
    pub async fn execute_command(self, command: ControlCommand) -> Result<CommandReply> {
        self.dispatch_command(command).await
    }

    /// Like [`Self::execute_command`], and then continues the run if it has ended, unless the user
    /// has stopped it. If that fails, the reply gives the reason.
    pub async fn execute_and_continue(mut self, command: ControlCommand) -> Result<CommandReply> {
        self.continues_run = self.report.can_continue
            && !self.is_scheduling()
            && self.report.phase != RunPhase::Stopped;
        let reply = self.dispatch_command(command).await?;
        if !self.continues_run {
            return Ok(reply);
        }
        Ok(reply.with_continuation(self.continue_run(&[]).await))
    }

    /// Makes the confirmations say that a task starts in the continued run.
    pub fn expect_continuation(self, continues_run: bool) -> Self {
        Self { continues_run, ..self }
    }

    async fn dispatch_command(&self, command: ControlCommand) -> Result<CommandReply> {
        let confirmation = match command {
            ControlCommand::Say { task, text } => self.send_message(task, &text).await,
            ControlCommand::Approve { tasks } => {
                return self.complete_request(self.approve_tasks(&tasks).await?).await;
            }
            ControlCommand::Revise { task, text } => {
                return self.complete_request(self.revise_task(task, &text).await?).await;
            }
            ControlCommand::Skip { task } => self.skip_task(task).await,
            ControlCommand::Retry { task } => self.retry_task(task).await,
            ControlCommand::Undo { task, resolve } => self.undo_task(&task, resolve).await,
            ControlCommand::Tick { task } => {
                self.run_subcommand(&["tick", &task.to_string()]).await
            }
            ControlCommand::Continue => self.continue_run(&[]).await,
            ControlCommand::ContinueWithLimits(limits) => {
                self.continue_run(&limits.to_options()).await
            }
            ControlCommand::Pause => self.send_run_request(
                &ControlRequest::Pause,
                "Paused: running agents finish, and no other starts.",
            ),
            ControlCommand::Resume => self.send_run_request(&ControlRequest::Resume, "Resumed."),
            ControlCommand::Drain => self.send_run_request(
                &ControlRequest::Drain,
                "Running tasks land, and no other starts.",
            ),
            ControlCommand::Stop => {
                self.send_run_request(&ControlRequest::Stop, "Stopping. All work is kept.")
            }
        };
        confirmation.map(CommandReply::from)
    }

    async fn send_message(&self, task: TaskKey, text: &str) -> Result<String> {
        let (view, plan_state) = self.find_open_task(&task)?;
        if let Some(exclusion) = &view.exclusion {
            return Err(error_with_hint(
                format!("no agent runs {}, because it is {exclusion}", view.id),
                "`tickoff status` lists the tasks that are waiting for an agent",
            ));
        }
        if view.is_manual {
            return Err(error_with_hint(
                format!("{} is a manual task, so no agent runs it", view.id),
                format!("complete it yourself, and run `tickoff tick {}`", view.id),
            ));
        }
        let text = strip_control_characters(text.trim());
        if text.is_empty() || text.len() > MAX_MESSAGE_BYTES {
            let message =
                format!("a message must have 1 to {MAX_MESSAGE_BYTES} bytes, got {}", text.len());
            return Err(error_with_hint(
                message,
                "write longer instructions under the task in the plan",
            ));
        }
        plan_state
            .update_overrides(|overrides| {
                overrides.messages.entry(task.clone()).or_default().push(text.clone())
            })
            .await?;
        self.release_task(&task, &plan_state).await?;
        self.broadcast_request(&ControlRequest::Say { task, id: view.id.clone(), text })?;
        Ok(match view.state {
            TaskStatus::Running => format!(
                "{} gets your message with its next tool result, or else before it lands.",
                view.id
            ),
            TaskStatus::Landing => format!(
                "{} goes back to its agent with your message, unless the branch has moved already.",
                view.id
            ),
            _ => format!(
                "{} gets your message when it starts {}.",
                view.id,
                self.describe_next_start()
            ),
        })
    }

    async fn skip_task(&self, task: TaskKey) -> Result<String> {
        let (view, plan_state) = self.find_open_task(&task)?;
        plan_state
            .update_overrides(|overrides| _ = overrides.skipped_tasks.insert(task.clone()))
            .await?;
        self.broadcast_request(&ControlRequest::Skip { task, id: view.id.clone() })?;
        Ok(format!("{} is skipped, and its work is kept, until you retry it.", view.id))
    }

    /// Lets `task` start again. If it is running or `None`, ends every pause and retry delay.
    async fn retry_task(&self, task: Option<TaskKey>) -> Result<String> {
        let open_task = task.as_ref().map(|task| self.find_open_task(task)).transpose()?;
        if let Some((view, plan_state)) = &open_task {
            self.release_task(&view.key, plan_state).await?;
        }
        let ends_waits =
            open_task.as_ref().is_none_or(|(view, _)| view.state == TaskStatus::Running);
        if ends_waits {
            PauseStore::clear_all(&self.state_directory)?;
        }
        self.broadcast_request(&ControlRequest::Retry { task, ends_waits })?;
        Ok(match open_task {
            Some((TaskView { id, exclusion: Some(exclusion), .. }, _)) => {
                format!("{id} is {exclusion}.")
            }
            Some((view, plan_state))
                if !view.is_being_revised
                    && !ends_waits
                    && plan_state
                        .read_pending()
                        .work
                        .get(&view.key)
                        .is_some_and(|work| !work.is_approved) =>
            {
                format!(
                    "{0} is pending: `tickoff approve {0}` or `tickoff revise {0} TEXT`.",
                    view.id
                )
            }
            Some((view, _)) if view.is_manual => {
                format!("{0} is a manual task: complete it, and run `tickoff tick {0}`.", view.id)
            }
            Some((view, _)) if !ends_waits => {
                format!("{} starts again {}.", view.id, self.describe_next_start())
            }
            _ => "Any wait for a limit or a retry has ended.".into(),
        })
    }

    /// Returns whether a runner can still start a task. One that is ending cannot.
    fn is_scheduling(&self) -> bool {
        self.report.phase.is_live() && self.live_runners.iter().any(PeerRunner::is_scheduling)
    }

    /// Returns the phrase that tells the user when a task that is not running will start.
    fn describe_next_start(&self) -> String {
        match self.report.phase {
            RunPhase::Running | RunPhase::Paused if self.is_scheduling() => "in this run".into(),
            RunPhase::Draining if self.is_scheduling() => {
                "after `tickoff resume`, or in the next run".into()
            }
            _ if self.continues_run => "in the continued run".into(),
            _ if self.report.can_continue => "in the next run: `tickoff continue`".into(),
            _ => "in the next run".into(),
        }
    }

    /// Returns the task `key` and its plan's state. Fails unless the task can be controlled.
    fn find_open_task(&self, key: &TaskKey) -> Result<(&TaskView, PlanStateStore)> {
        let view = self.report.find_task(&key.to_string())?;
        let scope = match &self.scope {
            Some(scope) if !view.is_background_job => scope,
            _ => bail!("only the tasks of a plan can be controlled individually"),
        };
        if matches!(view.state, TaskStatus::Landed | TaskStatus::Done) {
            return Err(error_with_hint(
                format!("{} is done already", view.id),
                "change it with `tickoff revise`, or revert it with `tickoff undo`",
            ));
        }
        if view.cause == Some(IncompleteReason::Red) && !self.live_runners.is_empty() {
            return Err(error_with_hint(
                format!("{} is held, and lands with the task that continues its work", view.id),
                "send the command to that task",
            ));
        }
        Ok((view, PlanStateStore::new(&self.state_directory, scope)))
    }

    /// Removes everything that prevents `task` from starting again.
    async fn release_task(&self, task: &TaskKey, plan_state: &PlanStateStore) -> Result<()> {
        if let Some(scope) = &self.scope {
            let scope = if self.report.branch.is_some() { scope } else { IN_PLACE_RUNNER_SCOPE };
            RunnerRegistry::clear_abandoned_task_of_exited_runners(
                &self.state_directory,
                scope,
                task,
            )?;
        }
        plan_state
            .update_overrides(|overrides| {
                overrides.skipped_tasks.remove(task);
                overrides.release_times.insert(task.clone(), jiff::Timestamp::now());
            })
            .await
    }

    fn broadcast_request(&self, request: &ControlRequest) -> Result<()> {
        self.live_runners.iter().try_for_each(|live_runner| live_runner.send_request(request))
    }

    /// Sends `request` to every live runner, and returns `confirmation`. Fails if there is none.
    fn send_run_request(&self, request: &ControlRequest, confirmation: &str) -> Result<String> {
        if self.live_runners.is_empty() {
            return Err(error_with_hint(
                "no run is in progress",
                format!("continue with `{}`", self.report.command),
            ));
        }
        self.broadcast_request(request).map(|()| confirmation.into())
    }

    async fn undo_task(&self, task: &TaskKey, resolves_conflicts: bool) -> Result<String> {
        let key = task.to_string();
        let mut arguments = vec!["undo", &key, "--detach"];
        arguments.extend(resolves_conflicts.then_some("--resolve"));
        self.run_subcommand(&arguments).await
    }

    /// Runs `tickoff continue` with `options`, and returns the confirmation.
    async fn continue_run(&self, options: &[String]) -> Result<String> {
        let mut arguments = vec!["continue"];
        arguments.extend(options.iter().map(String::as_str));
        self.run_subcommand(&arguments).await
    }

    /// Runs tickoff with `arguments` for this run, and returns its last line and its warnings. The
    /// process is separate, so that it finishes even if the dashboard is closed.
    async fn run_subcommand(&self, arguments: &[&str]) -> Result<String> {
        let mut command = tokio::process::Command::new(std::env::current_exe()?);
        command.args(arguments).env(PROGRAM_COMMAND_VARIABLE, get_program_command());
        if let Some(runner) = self.report.runners.last() {
            command.args(["--run", &runner.id]);
        }
        command.current_dir(&self.report.root).stdin(Stdio::null()).process_group(0);
        let output = command.output().await?;
        tracing::debug!(?arguments, status = %output.status, "ran a subcommand");
        if !output.status.success() {
            let stderr = strip_control_characters(String::from_utf8_lossy(&output.stderr).trim());
            // The caller displays the error, so the terminal's prefix and alignment are removed.
            let message = stderr.trim_start_matches("error: ").replace("\n hint: ", "\nhint: ");
            if output.status.code() == Some(LimitError::EXIT_CODE.into()) {
                bail!(LimitError(message));
            }
            bail!(message);
        }
        let stdout = strip_control_characters(&String::from_utf8_lossy(&output.stdout));
        let mut lines = stdout.lines();
        let confirmation = lines.next_back().unwrap_or_default();
        let warnings = lines.filter_map(|line| Some(line.split_once(" warning ")?.1));
        Ok(Vec::from_iter([confirmation].into_iter().chain(warnings)).join("\n"))
    }
}
