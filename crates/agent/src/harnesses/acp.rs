//! The client side of the Agent Client Protocol, version 1, for one prompt. It performs no I/O.
//!
//! tickoff needs only a few requests and one callback, so it avoids the protocol's crate and its
//! frequent breaking releases.

#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};
use std::path::{Component, Path, PathBuf};
use std::process::Command;

use serde_json::{Map, Value, json};
use tickoff_core::outcome::{AgentError, Usage};
use tickoff_util::diagnostic::format_with_hint;
use tickoff_util::text::truncate_line;
use tracing::debug;

use crate::error_classifier::{
    ErrorClassifier, build_failure_events, build_fatal_error, parse_leading_status,
};
use crate::event::AgentEvent;
use crate::harness::OutputParser;
use crate::json::{self, get_str, get_u64, get_usd, iter_array};
use crate::options::Permissions;
use crate::probe::Probe;
use crate::request::LaunchRequest;
use crate::response::REFUSAL_RESPONSE;

const PROTOCOL_VERSION: u64 = 1;
const AUTHENTICATION_REQUIRED: i64 = -32_000;
const METHOD_NOT_FOUND: i64 = -32_601;
/// The kinds of tool call that a read-only agent must not run.
const MUTATING_KINDS: [&str; 4] = ["edit", "delete", "move", "execute"];
const PROMPT_AFTER_REJECTION: &str =
    "That tool call was denied, and nobody can approve it. Continue without it.";
/// Limits the extra prompts to an agent that keeps requesting what is denied.
const MAX_PROMPTS_AFTER_REJECTION: usize = 5;

/// The request that awaits a response. The discriminant is its JSON-RPC id.
#[derive(Clone, Copy, PartialEq)]
enum PendingRequest {
    Initialize,
    OpenSession,
    SetModel,
    Prompt,
}

pub struct AcpClient {
    label: String,
    pending_request: PendingRequest,
    /// The session to load, and later the session that the agent reports as open.
    session_id: Option<String>,
    /// The method that reopens a session, if the agent supports one.
    resume_method: Option<&'static str>,
    is_cancelled: bool,
    model: Option<String>,
    prompt: String,
    permissions: Permissions,
    is_read_only: bool,
    /// The working directory, followed by the linked directories.
    allowed_directories: Vec<PathBuf>,
    /// The text of the agent's current message, since its last tool call.
    message: String,
    message_id: Option<String>,
    /// The merged updates of each open tool call. A permission request may contain only the call's id.
    open_calls: HashMap<String, Map<String, Value>>,
    /// The ids of the tool calls whose permission request was rejected.
    rejected_calls: HashSet<String>,
    /// Whether a call was rejected since the last prompt.
    has_new_rejection: bool,
    extra_prompt_count: usize,
    /// The tokens of the prompts that have ended.
    usage: Usage,
    previous_cost_usd: f64,
    cost_usd: Option<f64>,
}

impl AcpClient {
    /// Returns the client and the first line to send. `model` is selected through the protocol.
    pub fn open(label: &str, request: &LaunchRequest, model: Option<String>) -> (Self, String) {
        let LaunchRequest { options, session, .. } = request;
        let mut client = Self {
            label: label.into(),
            pending_request: PendingRequest::Initialize,
            session_id: session.has_started.then(|| session.id.clone()),
            resume_method: None,
            is_cancelled: false,
            model,
            prompt: request.format_message(),
            permissions: options.permissions,
            is_read_only: options.is_read_only,
            allowed_directories: [request.directory.to_owned()]
                .into_iter()
                .chain(options.linked_directories.clone())
                .collect(),
            message: String::new(),
            message_id: None,
            previous_cost_usd: session.usage.cost_usd.unwrap_or(0.0),
            cost_usd: None,
            open_calls: HashMap::new(),
            rejected_calls: HashSet::new(),
            has_new_rejection: false,
            extra_prompt_count: 0,
            usage: Usage::default(),
        };
        let client_info = json!({"name": "tickoff", "version": env!("CARGO_PKG_VERSION")});
        let params = json!({"protocolVersion": PROTOCOL_VERSION, "clientCapabilities": {}, "clientInfo": client_info});
        let initialize_request =
            client.format_request(PendingRequest::Initialize, "initialize", params);
        (client, initialize_request)
    }

    fn format_request(
        &mut self,
        pending_request: PendingRequest,
        method: &str,
        mut params: Value,
    ) -> String {
        self.pending_request = pending_request;
        if let Some(session_id) = &self.session_id
            && pending_request != PendingRequest::Initialize
        {
            params["sessionId"] = session_id.as_str().into();
        }
        debug!(method, "sending an ACP request");
        let id = pending_request as u8;
        format!("{}\n", json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}))
    }

    fn handle_result(&mut self, result: &Value) -> Vec<AgentEvent> {
        let next_request = match self.pending_request {
            PendingRequest::Initialize => {
                if let Some(error) = find_version_mismatch(&self.label, result) {
                    return vec![AgentEvent::TurnEnded(Err(error))];
                }
                self.format_session_request(&result["agentCapabilities"])
            }
            PendingRequest::OpenSession => {
                self.session_id =
                    result["sessionId"].as_str().map(Into::into).or(self.session_id.take());
                // A session id is reported only if a later process can resume the session.
                let start_event = match &self.session_id {
                    Some(id) if self.resume_method.is_some() => {
                        Some(AgentEvent::TurnStarted(id.clone()))
                    }
                    _ => None,
                };
                let next_request = self
                    .format_model_request(result)
                    .unwrap_or_else(|| self.format_prompt_request());
                return start_event.into_iter().chain([AgentEvent::Reply(next_request)]).collect();
            }
            PendingRequest::SetModel => self.format_prompt_request(),
            PendingRequest::Prompt => {
                self.usage += parse_usage(&result["usage"]);
                let end_event = self.handle_stop_reason(get_str(&result["stopReason"]));
                return vec![self.build_usage_event(), end_event];
            }
        };
        vec![AgentEvent::Reply(next_request)]
    }

    fn handle_stop_reason(&mut self, reason: &str) -> AgentEvent {
        // Some agents, such as Droid, end their turn at a rejection to wait for the user.
        let is_waiting_after_rejection = std::mem::take(&mut self.has_new_rejection)
            && self.message.is_empty()
            && !self.is_cancelled;
        AgentEvent::TurnEnded(match reason {
            "cancelled" | "max_tokens" | "max_turn_requests" => Err(AgentError::Crash(format!(
                "the agent ended its turn early (stopReason: {reason})"
            ))),
            "refusal" => Ok(REFUSAL_RESPONSE.into()),
            _ if let Some(violation) = self.find_running_violation() => Err(violation),
            _ if is_waiting_after_rejection
                && self.extra_prompt_count < MAX_PROMPTS_AFTER_REJECTION =>
            {
                self.extra_prompt_count += 1;
                self.prompt = PROMPT_AFTER_REJECTION.into();
                return AgentEvent::Reply(self.format_prompt_request());
            }
            _ => Ok(std::mem::take(&mut self.message)),
        })
    }

    fn build_usage_event(&self) -> AgentEvent {
        AgentEvent::Usage(Usage { cost_usd: self.cost_usd, ..self.usage })
    }

    fn format_session_request(&mut self, capabilities: &Value) -> String {
        let session_capabilities = &capabilities["sessionCapabilities"];
        // Unlike loading, resuming does not replay the history.
        self.resume_method = if session_capabilities["resume"].is_object() {
            Some("session/resume")
        } else {
            (capabilities["loadSession"] == true).then_some("session/load")
        };
        let directories: Vec<_> =
            self.allowed_directories.iter().map(|path| path.display().to_string()).collect();
        let mut params = json!({"cwd": directories[0], "mcpServers": []});
        if session_capabilities["additionalDirectories"].is_object() {
            params["additionalDirectories"] = json!(directories[1..]);
        }
        let method = match self.session_id {
            Some(_) => self.resume_method.unwrap_or("session/load"),
            None => "session/new",
        };
        self.format_request(PendingRequest::OpenSession, method, params)
    }

    /// Ends the current message, and returns its event unless it is empty.
    fn take_message(&mut self) -> Option<AgentEvent> {
        let message = std::mem::take(&mut self.message);
        (!message.is_empty()).then_some(AgentEvent::Text(message))
    }

    fn format_model_request(&mut self, session: &Value) -> Option<String> {
        let model = self.model.take()?;
        let option =
            iter_array(&session["configOptions"]).find(|option| option["category"] == "model");
        let (method, params) = match option {
            Some(option) => {
                ("session/set_config_option", json!({"configId": option["id"], "value": model}))
            }
            None => ("session/set_model", json!({"modelId": model})),
        };
        Some(self.format_request(PendingRequest::SetModel, method, params))
    }

    fn format_prompt_request(&mut self) -> String {
        let prompt = json!([{"type": "text", "text": std::mem::take(&mut self.prompt)}]);
        self.format_request(PendingRequest::Prompt, "session/prompt", json!({"prompt": prompt}))
    }

    fn handle_error(&self, error: &Value) -> Vec<AgentEvent> {
        let data = &error["data"];
        let details =
            [&data["details"], &data["message"], data].into_iter().find_map(Value::as_str);
        let message = [get_str(&error["message"]), details.unwrap_or_default()].join(" ");
        if self.pending_request == PendingRequest::SetModel {
            let hint = "choose another with -m, or give the harness a `model-flag`";
            let failure = build_fatal_error(&self.label, "rejected the model", &message, hint);
            return build_failure_events(failure, &message);
        }
        // Some agents give the API's status as the code, or at the start of the details.
        let status = match error["code"].as_i64() {
            Some(AUTHENTICATION_REQUIRED) => Some(401),
            _ => error["code"].as_u64().or(details.and_then(parse_leading_status)),
        };
        let classifier =
            ErrorClassifier { label: &self.label, login_hint: "run the agent by hand and log in" };
        build_failure_events(classifier.classify_or_crash(status, &message), &message)
    }

    /// Returns an error if `call` shows that a read-only agent has edited a file or run a command.
    /// An agent need not request permission, so rejecting its requests is not sufficient.
    fn find_violation(&self, call: &Value) -> Option<AgentError> {
        let kind = get_str(&call["kind"]);
        let has_run = match get_str(&call["status"]) {
            "completed" | "in_progress" => MUTATING_KINDS.contains(&kind),
            // A command with a non-zero exit code has still run.
            "failed" => kind == "execute",
            _ => false,
        };
        let is_rejected = self.rejected_calls.contains(get_str(&call["toolCallId"]));
        (self.is_read_only && has_run && !is_rejected).then(|| {
            build_fatal_error(
                &self.label,
                "ignored read-only mode",
                &format!("it ran the {kind} tool call `{}`", get_str(&call["title"])),
                "configure it to request permission, or use another harness to review and plan",
            )
        })
    }

    /// Applies [`Self::find_violation`] to the tool calls that are still open at the end of the turn.
    fn find_running_violation(&self) -> Option<AgentError> {
        self.open_calls.values().find_map(|call| self.find_violation(&call.clone().into()))
    }

    fn handle_update(&mut self, update: &Value) -> Vec<AgentEvent> {
        let id = get_str(&update["toolCallId"]).to_owned();
        let has_ended = matches!(get_str(&update["status"]), "completed" | "failed");
        let end_event = has_ended.then(|| AgentEvent::ToolEnded(Some(id.clone())));
        let call = self.merge_tool_call(update);
        // A call that is in progress may yet request permission.
        if has_ended && let Some(violation) = self.find_violation(&call) {
            return vec![AgentEvent::TurnEnded(Err(violation))];
        }
        if has_ended {
            self.open_calls.remove(&id);
        }
        match get_str(&update["sessionUpdate"]) {
            "agent_message_chunk" => {
                let message_id = update["messageId"].as_str();
                let is_new_message =
                    message_id.is_some() && message_id != self.message_id.as_deref();
                let previous_message = if is_new_message { self.take_message() } else { None };
                self.message_id = message_id.map(str::to_owned).or(self.message_id.take());
                self.message += get_str(&update["content"]["text"]);
                Vec::from_iter(previous_message)
            }
            "tool_call" => {
                let tool = AgentEvent::ToolStarted {
                    id,
                    name: get_tool_kind(update),
                    detail: get_str(&update["title"]).into(),
                };
                self.take_message().into_iter().chain([tool]).chain(end_event).collect()
            }
            "tool_call_update" => Vec::from_iter(end_event),
            "usage_update" => {
                let cost = &update["cost"];
                let total = if cost["currency"] == "USD" { get_usd(&cost["amount"]) } else { None };
                self.cost_usd =
                    total.map(|total| total - self.previous_cost_usd).filter(|&cost| cost > 0.0);
                let window =
                    update["size"].as_u64().filter(|&size| size > 0).map(AgentEvent::ContextWindow);
                let usage = self.build_usage_event();
                window
                    .into_iter()
                    .chain([AgentEvent::ContextSize(get_u64(&update["used"])), usage])
                    .collect()
            }
            _ => Vec::new(),
        }
    }

    /// Merges `update` into its tool call, and returns the fields that decide whether it is allowed.
    fn merge_tool_call(&mut self, update: &Value) -> Value {
        let call = self.open_calls.entry(get_str(&update["toolCallId"]).into()).or_default();
        let present_fields = ["toolCallId", "kind", "locations", "status", "title"]
            .into_iter()
            .filter(|&name| !update[name].is_null());
        call.extend(present_fields.map(|name| (name.into(), update[name].clone())));
        call.clone().into()
    }

    fn handle_permission_request(&mut self, id: &Value, request: &Value) -> Vec<AgentEvent> {
        let call = &self.merge_tool_call(&request["toolCall"]);
        let mut paths =
            iter_array(&call["locations"]).map(|location| Path::new(get_str(&location["path"])));
        let is_allowed = match self.permissions {
            _ if self.is_read_only && !matches!(get_str(&call["kind"]), "read" | "search") => false,
            Permissions::Auto => paths.all(|path| self.is_allowed_path(path)),
            Permissions::Bypass => true,
            Permissions::Harness => false,
        };
        debug!(kind = get_str(&call["kind"]), is_allowed, "answering an ACP permission request");
        // An `_always` option could be written to the user's settings.
        let option_kind = if is_allowed { "allow_once" } else { "reject_once" };
        let option = iter_array(&request["options"]).find(|option| option["kind"] == option_kind);
        let outcome = match option.filter(|_| !self.is_cancelled) {
            Some(option) => json!({"outcome": "selected", "optionId": option["optionId"]}),
            None => json!({"outcome": "cancelled"}),
        };
        let mut events = vec![build_reply(id, "result", json!({"outcome": outcome}))];
        if !is_allowed || option.is_none() {
            self.has_new_rejection = true;
            self.rejected_calls.insert(get_str(&call["toolCallId"]).into());
            events.push(AgentEvent::ToolDenied(get_tool_kind(call)));
            events.push(AgentEvent::ToolEnded(Some(get_str(&call["toolCallId"]).into())));
        }
        events
    }

    fn is_allowed_path(&self, path: &Path) -> bool {
        !path.components().any(|component| component == Component::ParentDir)
            && (path.is_relative()
                || self.allowed_directories.iter().any(|directory| path.starts_with(directory)))
    }
}

impl OutputParser for AcpClient {
    fn parse_line(&mut self, line: &[u8]) -> Vec<AgentEvent> {
        let message = json::parse_or_null(line);
        let id = &message["id"];
        let params = &message["params"];
        match message["method"].as_str() {
            // Loading a session replays its history.
            Some("session/update") if self.pending_request == PendingRequest::Prompt => {
                self.handle_update(&params["update"])
            }
            Some("session/request_permission") => self.handle_permission_request(id, params),
            Some(_) if !id.is_null() => {
                let error = json!({"code": METHOD_NOT_FOUND, "message": "Method not found"});
                vec![build_reply(id, "error", error)]
            }
            None if *id == self.pending_request as u8 => match &message["error"] {
                Value::Null => self.handle_result(&message["result"]),
                error => self.handle_error(error),
            },
            _ => Vec::new(),
        }
    }

    fn cancel_turn(&mut self) -> Option<String> {
        self.is_cancelled = true;
        let params = json!({"sessionId": self.session_id});
        let notification = json!({"jsonrpc": "2.0", "method": "session/cancel", "params": params});
        (self.pending_request == PendingRequest::Prompt).then(|| format!("{notification}\n"))
    }
}

/// Returns an error if the response to `initialize` selects another version of the protocol.
fn find_version_mismatch(label: &str, result: &Value) -> Option<AgentError> {
    let version = &result["protocolVersion"];
    (!version.is_null() && *version != PROTOCOL_VERSION).then(|| {
        build_fatal_error(
            label,
            "uses another version of ACP",
            &format!("expected {PROTOCOL_VERSION}, got {version}"),
            "update tickoff, or install a version of the agent that supports it",
        )
    })
}

/// Returns the probe that sends only `initialize_request` to `command`.
pub fn build_handshake_probe(label: &str, command: Command, initialize_request: String) -> Probe {
    let label = label.to_owned();
    let parse_output = Box::new(move |output: &str, has_succeeded: bool| {
        let mut messages = output.lines().map(|line| json::parse_or_null(line.as_bytes()));
        let response = messages.find(|message| message["result"].is_object());
        match response.map(|response| find_version_mismatch(&label, &response["result"])) {
            Some(Some(AgentError::Fatal(message))) => Err(message),
            Some(_) => Ok(format!("{label} supports version {PROTOCOL_VERSION} of ACP")),
            // An agent may exit at the end of its input before it responds.
            None if has_succeeded => {
                Ok(format!("{label} starts, but did not respond before it exited"))
            }
            None => Err(format_with_hint(
                format!("{label} does not start as an ACP agent: {}", truncate_line(output, 400)),
                format!(
                    "update it, or set its `command` under [harnesses.{label}] in tickoff.toml"
                ),
            )),
        }
    });
    Probe { input: initialize_request, ..Probe::new("harness", command, parse_output) }
}

fn build_reply(id: &Value, field: &str, value: Value) -> AgentEvent {
    AgentEvent::Reply(format!("{}\n", json!({"jsonrpc": "2.0", "id": id, field: value})))
}

fn get_tool_kind(call: &Value) -> String {
    call["kind"].as_str().unwrap_or("tool").into()
}

/// Converts ACP token counts. Some agents include cached tokens in `inputTokens`, in which case
/// `totalTokens` equals the sum of `inputTokens` and `outputTokens`.
fn parse_usage(usage: &Value) -> Usage {
    let [total, input, output, thought, cache_write, cache_read] =
        ["total", "input", "output", "thought", "cachedWrite", "cachedRead"]
            .map(|field| get_u64(&usage[format!("{field}Tokens")]));
    let mut usage = Usage { input, output, cache_write, cache_read, ..Usage::default() };
    if total == input.saturating_add(output) {
        usage.input = input.saturating_sub(cache_read).saturating_sub(cache_write);
    } else {
        usage.output = output.saturating_add(thought);
    }
    usage
}
