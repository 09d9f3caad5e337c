//! Parses the hook events, the transcript and the status of an interactive session. It performs no I/O.
//!
//! Hooks are a public interface, and decide how a turn ends. The transcript and the status are not,
//! so a change in their format loses only statistics.

use std::path::Path;

use jiff::Timestamp;
use serde_json::{Value, json};
use tickoff_core::outcome::{AgentError, Usage};
use tickoff_util::text::{quote_for_shell, truncate_line};

use super::errors;
use super::stream::{parse_api_usage, sum_model_usage};
use super::turn_tracker::TurnTracker;
use crate::error_classifier::build_failure_events;
use crate::event::AgentEvent;
use crate::harness::OutputParser;
use crate::json::{self, get_str, get_usd, iter_array};
use crate::request::LaunchRequest;
use crate::response;

/// Returns the hooks for `--settings`. Each hook appends its input to `log`.
pub fn build_hooks(log: &Path) -> Value {
    let command = format!("{{ cat; echo; }} >>{}", quote_for_shell(&log.to_string_lossy()));
    let hook = json!([{"hooks": [{"type": "command", "command": command}]}]);
    let event_names = [
        "UserPromptSubmit",
        "PreToolUse",
        "PostToolUse",
        "PostToolUseFailure",
        "PermissionDenied",
        "Notification",
        "Stop",
        "StopFailure",
    ];
    Value::Object(event_names.into_iter().map(|event| (event.into(), hook.clone())).collect())
}

pub struct InteractiveParser {
    /// If true, a turn without an `OUTCOME` line is a question for the user, not the response.
    needs_outcome: bool,
    /// Transcript entries before this time are from earlier processes of a resumed session.
    started_at: Timestamp,
    /// The latest transcript entry with a timestamp is from this process.
    is_entry_from_this_process: bool,
    previous_usage: Usage,
    /// The usage of all messages before `latest_message`, whose blocks each repeat its usage.
    completed_usage: Usage,
    /// The id and the usage of the latest assistant message.
    latest_message: (String, Usage),
    turn_tracker: TurnTracker,
}

impl InteractiveParser {
    pub fn new(request: &LaunchRequest, now: Timestamp) -> Self {
        Self {
            needs_outcome: request.instructions.is_some(),
            started_at: now,
            is_entry_from_this_process: false,
            previous_usage: request.session.usage,
            completed_usage: Usage::default(),
            latest_message: Default::default(),
            turn_tracker: TurnTracker::default(),
        }
    }

    fn parse_hook_event(&self, name: &str, hook: &Value) -> Vec<AgentEvent> {
        let tool = get_str(&hook["tool_name"]).to_owned();
        let id = get_str(&hook["tool_use_id"]).to_owned();
        let message = get_str(&hook["last_assistant_message"]);
        let events = match name {
            "UserPromptSubmit" => {
                vec![AgentEvent::TurnStarted(get_str(&hook["session_id"]).into())]
            }
            "PreToolUse" => {
                vec![AgentEvent::ToolStarted {
                    id,
                    name: tool,
                    detail: json::describe_tool_input(&hook["tool_input"]),
                }]
            }
            "PostToolUse" | "PostToolUseFailure" => vec![AgentEvent::ToolEnded(Some(id))],
            "PermissionDenied" => {
                vec![AgentEvent::ToolEnded(Some(id)), AgentEvent::ToolDenied(tool)]
            }
            "Notification" => vec![AgentEvent::AwaitingUser(true)],
            "Stop" if self.needs_outcome && response::parse_response(message).outcome.is_none() => {
                vec![AgentEvent::ToolEnded(None), AgentEvent::AwaitingUser(true)]
            }
            "Stop" => vec![
                AgentEvent::BackgroundTaskCount(iter_array(&hook["background_tasks"]).count()),
                AgentEvent::TurnEnded(Ok(message.into())),
            ],
            "StopFailure" => build_failure_events(
                classify_stop_failure(get_str(&hook["error"]), message),
                message,
            ),
            _ => Vec::new(),
        };
        let window =
            hook["context_window"]["context_window_size"].as_u64().map(AgentEvent::ContextWindow);
        window.into_iter().chain(events).collect()
    }

    fn parse_message(&mut self, message: &Value) -> Vec<AgentEvent> {
        let id = get_str(&message["id"]);
        let usage = parse_api_usage(&message["usage"]);
        let (previous_id, previous_message_usage) =
            std::mem::replace(&mut self.latest_message, (id.into(), usage));
        if previous_id != id {
            self.completed_usage += previous_message_usage;
        }
        let mut total_usage = self.completed_usage;
        total_usage += usage;
        let text_blocks =
            iter_array(&message["content"]).filter_map(|block| block["text"].as_str());
        let usage_events = [
            AgentEvent::Usage(total_usage),
            AgentEvent::ContextSize(Usage { output: 0, ..usage }.count_tokens()),
        ];
        text_blocks.map(|text| AgentEvent::Text(text.into())).chain(usage_events).collect()
    }
}

impl OutputParser for InteractiveParser {
    /// The session may start with a dialog, such as the one that asks whether to trust the directory.
    fn initial_event(&mut self) -> Option<AgentEvent> {
        Some(AgentEvent::AwaitingUser(true))
    }

    fn parse_line(&mut self, line: &[u8]) -> Vec<AgentEvent> {
        let event = json::parse_or_null(line);
        if let Some(name) = event["hook_event_name"].as_str() {
            let events = self.parse_hook_event(name, &event);
            return self.turn_tracker.handle_signal(name, events);
        }
        if let Ok(timestamp) = get_str(&event["timestamp"]).parse::<Timestamp>() {
            self.is_entry_from_this_process = timestamp >= self.started_at;
        }
        let is_main_agent =
            event["isSidechain"] != true && event["message"]["model"] != "<synthetic>";
        match (get_str(&event["type"]), get_str(&event["status"])) {
            ("", status @ ("busy" | "idle" | "waiting")) => {
                let events = vec![AgentEvent::AwaitingUser(status != "busy")];
                self.turn_tracker.handle_signal(status, events)
            }
            ("assistant", _) if self.is_entry_from_this_process && is_main_agent => {
                self.parse_message(&event["message"])
            }
            // This entry is written on exit. It includes subagents and all earlier processes.
            ("cost-state", _) if self.is_entry_from_this_process => {
                let total = sum_model_usage(&event["modelUsage"], get_usd(&event["totalCostUSD"]));
                Vec::from_iter(
                    total.map(|total| {
                        AgentEvent::Usage(total.subtract_baseline(self.previous_usage))
                    }),
                )
            }
            _ => Vec::new(),
        }
    }
}

fn classify_stop_failure(code: &str, message: &str) -> AgentError {
    errors::classify_error(code, message, Timestamp::now()).unwrap_or_else(|| match code {
        "server_error" | "overloaded" => AgentError::Outage(truncate_line(message, 500)),
        _ => AgentError::Crash(truncate_line(message, 500)),
    })
}
