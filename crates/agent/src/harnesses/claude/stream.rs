//! Parses the `stream-json` output of a headless Claude Code session.

use jiff::Timestamp;
use serde_json::Value;
use tickoff_core::outcome::{AgentError, Usage};
use tickoff_util::text::truncate_line;

use super::errors::{self, LABEL};
use super::permissions::{expects_auto_mode, format_mode_fallback_error};
use crate::error_classifier::build_fatal_error;
use crate::event::AgentEvent;
use crate::harness::OutputParser;
use crate::json::{describe_tool_input, get_str, get_u64, get_usd, iter_array};
use crate::request::LaunchRequest;
use crate::response::REFUSAL_RESPONSE;

#[derive(Default)]
pub struct ClaudeParser {
    expects_auto_mode: bool,
    is_plan_task: bool,
    /// The usage of the session's earlier processes, and of the session that it forks.
    previous_usage: Usage,
    /// The sum over all messages, which is used if the process ends without a result.
    usage: Usage,
    last_message_id: String,
    /// The `error` field of the latest assistant event.
    error_code: String,
    /// The usage limit that the last `rate_limit_event` reported.
    limit_error: Option<AgentError>,
    /// The text of the latest `informational` event.
    last_notice: String,
}

impl OutputParser for ClaudeParser {
    fn parse_line(&mut self, line: &[u8]) -> Vec<AgentEvent> {
        let Ok(event) = serde_json::from_slice::<Value>(line) else {
            let start = String::from_utf8_lossy(&line[..line.len().min(500)]);
            // A line with a huge tool result is truncated, and so is not valid JSON.
            return Vec::from_iter(
                start.contains(r#""tool_result""#).then_some(AgentEvent::ToolEnded(None)),
            );
        };
        let blocks = iter_array(&event["message"]["content"]);
        match (get_str(&event["type"]), get_str(&event["subtype"])) {
            ("system", "init") => self.parse_init(&event),
            ("system", "informational") => {
                self.last_notice = get_str(&event["content"]).into();
                Vec::new()
            }
            ("system", "permission_denied") => {
                vec![AgentEvent::ToolDenied(get_str(&event["tool_name"]).into())]
            }
            ("system", "background_tasks_changed") => {
                vec![AgentEvent::BackgroundTaskCount(event["tasks"].as_array().map_or(0, Vec::len))]
            }
            // This ends the turn, because the CLI would keep retrying for three minutes.
            ("system", "api_retry") if event["error"] == "authentication_failed" => {
                let failure = errors::classify_error(
                    "authentication_failed",
                    "the API refused the credentials",
                    Timestamp::now(),
                );
                Vec::from_iter(failure.map(|failure| AgentEvent::TurnEnded(Err(failure))))
            }
            ("control_response", _) => Vec::from_iter(
                event["response"]["response"]["maxTokens"].as_u64().map(AgentEvent::ContextWindow),
            ),
            ("rate_limit_event", _) => {
                Vec::from_iter(self.parse_rate_limit(&event["rate_limit_info"]))
            }
            ("assistant", _) => self.parse_assistant_message(&event),
            ("user", _) => blocks
                .filter_map(|block| {
                    Some(AgentEvent::ToolEnded(Some(block["tool_use_id"].as_str()?.into())))
                })
                .collect(),
            ("result", _) => self.parse_result(&event),
            _ => Vec::new(),
        }
    }
}

impl ClaudeParser {
    pub fn new(request: &LaunchRequest) -> Self {
        Self {
            expects_auto_mode: expects_auto_mode(request.options),
            is_plan_task: request.is_plan_task(),
            previous_usage: request.session.sum_conversation_usage(),
            ..Self::default()
        }
    }

    fn parse_init(&self, event: &Value) -> Vec<AgentEvent> {
        let mut events = Vec::new();
        if let Some(session_id) = event["session_id"].as_str() {
            events.push(AgentEvent::TurnStarted(session_id.into()));
        }
        if let Some(mode) = event["permissionMode"].as_str()
            && self.expects_auto_mode
            && mode != "auto"
        {
            let message = format_mode_fallback_error(get_str(&event["model"]), mode);
            events.push(AgentEvent::TurnEnded(Err(AgentError::Fatal(message))));
        }
        if let Some(source) = event["apiKeySource"].as_str()
            && !matches!(source, "none" | "oauth")
        {
            events.push(AgentEvent::BilledKey(truncate_line(source, 60)));
        }
        events
    }

    /// The status "rejected" is not a limit if extra usage is enabled: the session continues and is billed.
    fn parse_rate_limit(&mut self, info: &Value) -> Option<AgentEvent> {
        let resets_at = info["resetsAt"]
            .as_f64()
            .and_then(|second| Timestamp::from_second(second.ceil() as i64).ok());
        let is_in_overage = (info["isUsingOverage"] == true || info["overageInUse"] == true)
            && info["overageStatus"] != "rejected";
        self.limit_error = (info["status"] == "rejected" && !is_in_overage)
            .then_some(AgentError::UsageLimit { resets_at });
        is_in_overage.then_some(AgentEvent::Overage { resets_at })
    }

    fn parse_assistant_message(&mut self, event: &Value) -> Vec<AgentEvent> {
        let message = &event["message"];
        if event["parent_tool_use_id"].is_null() {
            self.error_code = get_str(&event["error"]).into();
        }
        let is_main_agent =
            event["parent_tool_use_id"].is_null() && message["model"] != "<synthetic>";
        let blocks = iter_array(&message["content"])
            .filter(|block| is_main_agent || block["type"] != "text");
        let mut events: Vec<_> = blocks.filter_map(parse_content_block).collect();
        // Each block of a message is a separate event with the same usage.
        let id = get_str(&message["id"]);
        if message["model"] != "<synthetic>" && (id.is_empty() || id != self.last_message_id) {
            self.last_message_id = id.into();
            let usage = parse_api_usage(&message["usage"]);
            self.usage += usage;
            events.push(AgentEvent::Usage(self.usage));
            if is_main_agent {
                events.push(AgentEvent::ContextSize(Usage { output: 0, ..usage }.count_tokens()));
            }
        }
        events
    }

    fn parse_result(&mut self, event: &Value) -> Vec<AgentEvent> {
        self.usage = self.compute_attempt_usage(event);
        let denials = iter_array(&event["permission_denials"]);
        let mut events: Vec<_> = denials
            .map(|denial| AgentEvent::ToolDenied(get_str(&denial["tool_name"]).into()))
            .collect();
        events.push(AgentEvent::Usage(self.usage));
        let turn = self.parse_turn_result(event);
        if turn.is_err() {
            events.push(AgentEvent::ErrorMessage(get_str(&event["result"]).into()));
        }
        events.push(AgentEvent::TurnEnded(turn));
        events
    }

    /// Returns the hook's text if a hook rejected the prompt, which `result` reports as a success.
    fn find_hook_rejection(&self, result: &Value) -> Option<String> {
        let message = get_str(&result["result"]);
        let names_hook = get_str(&result["prompt_ending"]["kind"]).ends_with("_by_hook");
        // Without `prompt_ending`, the result is empty and only the notice has the cause.
        let has_only_notice = message.is_empty()
            && !self.last_notice.is_empty()
            && result["is_error"] != true
            && self.last_message_id.is_empty()
            && get_u64(&result["num_turns"]) == 0;
        let rejection = if message.is_empty() { &self.last_notice } else { message };
        let rejection =
            rejection.split_once("Original prompt:").map_or(rejection, |(cause, _)| cause);
        let rejection = rejection.split_whitespace().collect::<Vec<_>>().join(" ");
        (has_only_notice || names_hook && result["num_turns"] == 0)
            .then(|| truncate_line(&rejection, 400))
    }

    fn parse_turn_result(&self, result: &Value) -> Result<String, AgentError> {
        let message = get_str(&result["result"]);
        if result["stop_reason"] == "refusal" {
            return Ok(REFUSAL_RESPONSE.into());
        }
        if let Some(rejection) = self.find_hook_rejection(result) {
            // The hook may accept the prompts of other tasks.
            return if self.is_plan_task {
                Ok(format!("OUTCOME: blocked: {rejection}"))
            } else {
                Err(build_fatal_error(
                    LABEL,
                    "rejected the prompt",
                    &rejection,
                    "change the prompt or the hook",
                ))
            };
        }
        if result["is_error"] != true && self.error_code.is_empty() {
            return Ok(message.into());
        }
        Err(self.classify_failed_result(result))
    }

    fn classify_failed_result(&self, result: &Value) -> AgentError {
        let subtype = get_str(&result["subtype"]);
        if subtype == "error_max_budget_usd" {
            return AgentError::OverBudget;
        }
        let mut messages =
            std::iter::once(&result["result"]).chain(iter_array(&result["errors"])).map(get_str);
        let message = messages.find(|message| !message.is_empty()).unwrap_or(subtype);
        let status = result["api_error_status"].as_u64();
        let code = if status == Some(429) { "rate_limit" } else { &self.error_code };
        let is_outage =
            status.map_or(result["terminal_reason"] == "api_error", |status| status >= 500);
        match (errors::classify_error(code, message, Timestamp::now()), &self.limit_error) {
            // A `rate_limit_event` has a more precise reset time than the message.
            (
                Some(AgentError::UsageLimit { .. }),
                Some(limit @ AgentError::UsageLimit { resets_at: Some(_) }),
            )
            | (None, Some(limit)) => limit.clone(),
            (Some(error), _) => error,
            (None, None) if is_outage => AgentError::Outage(truncate_line(message, 500)),
            (None, None) => AgentError::Crash(truncate_line(message, 500)),
        }
    }

    /// Returns the usage of this process. `modelUsage` and the cost cover the whole session, including
    /// the permission classifier. `usage` covers only the main agent in this turn.
    fn compute_attempt_usage(&self, result: &Value) -> Usage {
        let turn_usage = parse_api_usage(&result["usage"]);
        let total_cost = get_usd(&result["total_cost_usd"]);
        let mut previous = self.previous_usage;
        // A total that has not grown although tokens were used does not include the earlier processes.
        if previous.cost_usd == total_cost && turn_usage.count_tokens() > 0 {
            previous.cost_usd = None;
        }
        match sum_model_usage(&result["modelUsage"], total_cost) {
            Some(total) => total.subtract_baseline(previous),
            None => {
                let total = Usage { cost_usd: total_cost, ..turn_usage };
                total.subtract_baseline(Usage { cost_usd: previous.cost_usd, ..Usage::default() })
            }
        }
    }
}

fn parse_content_block(block: &Value) -> Option<AgentEvent> {
    match get_str(&block["type"]) {
        "text" => Some(AgentEvent::Text(get_str(&block["text"]).into())),
        "tool_use" => Some(AgentEvent::ToolStarted {
            id: get_str(&block["id"]).into(),
            name: get_str(&block["name"]).into(),
            detail: describe_tool_input(&block["input"]),
        }),
        _ => None,
    }
}

pub fn parse_api_usage(usage: &Value) -> Usage {
    Usage {
        input: get_u64(&usage["input_tokens"]),
        output: get_u64(&usage["output_tokens"]),
        cache_write: get_u64(&usage["cache_creation_input_tokens"]),
        cache_read: get_u64(&usage["cache_read_input_tokens"]),
        ..Usage::default()
    }
}

/// Returns the sum of the `modelUsage` table `models`.
pub fn sum_model_usage(models: &Value, cost_usd: Option<f64>) -> Option<Usage> {
    let models = models.as_object()?;
    let sum = |field: &str| {
        models.values().map(|model| get_u64(&model[field])).fold(0, u64::saturating_add)
    };
    Some(Usage {
        input: sum("inputTokens"),
        output: sum("outputTokens"),
        cache_write: sum("cacheCreationInputTokens"),
        cache_read: sum("cacheReadInputTokens"),
        cost_usd,
        is_partial: false,
    })
}
