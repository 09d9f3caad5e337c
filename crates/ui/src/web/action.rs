//! What the user can ask the dashboard to do.

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::Value;
use tickoff_core::plan::TaskKey;
use tickoff_engine::ops::add::CurrentPlan;
use tickoff_engine::status::controller::{Approval, CommandReply, ControlCommand, LimitError};
use tickoff_util::diagnostic::strip_hints;
use tickoff_util::text::strip_control_characters;

use super::monitor::HistoryMonitor;

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    AddTask { text: String },
    Control(ControlCommand),
}

/// What the page shows when an action has ended.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ActionResult {
    /// The confirmation or the error message.
    pub message: String,
    pub has_failed: bool,
    /// Whether the run needs a higher limit, for which the page then asks.
    pub is_limit_reached: bool,
}

impl From<Result<CommandReply>> for ActionResult {
    fn from(result: Result<CommandReply>) -> Self {
        let has_failed = result.is_err();
        let (text, is_limit_reached) = match result {
            Ok(reply) => (reply.text, reply.is_limit_reached),
            Err(error) => (format!("{error:#}"), error.is::<LimitError>()),
        };
        // The hint names the flags of a terminal command.
        let message = if is_limit_reached { strip_hints(&text) } else { &text };
        Self { message: strip_control_characters(message), has_failed, is_limit_reached }
    }
}

impl Action {
    /// Parses the body of a request, whose `action` field selects the variant.
    pub fn from_json(body: &Value) -> Result<Self> {
        let get_string = |name: &str| {
            let value = body[name].as_str().filter(|value| !value.is_empty());
            value.with_context(|| format!("the field `{name}` must be a non-empty string"))
        };
        Ok(match get_string("action")? {
            "add" => Self::AddTask { text: get_string("text")?.into() },
            // The commit is required, because a page can be older than the pending work.
            "approve" => {
                let task = TaskKey::from_name(get_string("task")?);
                let approval = Approval { task, commit: Some(get_string("commit")?.into()) };
                Self::Control(ControlCommand::Approve { tasks: vec![approval] })
            }
            _ => Self::Control(ControlCommand::deserialize(body)?),
        })
    }

    /// Executes the action on the newest run of the plan.
    pub async fn execute(self, monitor: &HistoryMonitor) -> Result<CommandReply> {
        // The history is locked only in the statements that read it, because an action can be slow.
        match self {
            Self::AddTask { text } => {
                let plan = CurrentPlan::from_history(&*monitor.refresh().await);
                let plan = plan.context("a loop has no plan to which a task can be added")?;
                let id = plan.add_task(&text).await?;
                let hint = if plan.is_running { "" } else { " Continue the run to start it." };
                Ok(format!("Added task {id} to {}.{hint}", plan.name).into())
            }
            Self::Control(command) => {
                let controller = monitor.refresh().await.create_controller();
                if unblocks_task(&command) {
                    controller.execute_and_continue(command).await
                } else {
                    controller.execute_command(command).await
                }
            }
        }
    }
}

/// Returns whether `command` can let a task start, so that an ended run has work again.
fn unblocks_task(command: &ControlCommand) -> bool {
    matches!(
        command,
        ControlCommand::Say { .. }
            | ControlCommand::Retry { task: Some(_) }
            | ControlCommand::Tick { .. }
    )
}
