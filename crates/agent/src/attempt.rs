//! Runs one agent process: starts it, waits for it and returns its result.

use std::io;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tickoff_core::outcome::{AgentError, AttemptResult};
use tickoff_sys::process::{
    CancelToken, LogFile, PathAccess, ProcessTree, SpawnContext, StdioStreams, TerminationSignal,
    read_output, terminal,
};
use tracing::debug;

use crate::agent::Agent;
use crate::event::AgentEvent;
use crate::harness::{AgentInput, LaunchSpec};
use crate::monitor::{AttemptLimits, AttemptMonitor, AttemptStats};
use crate::output_pump::OutputPump;
use crate::prices::{CostMeter, ModelPrice};
use crate::request::{GeneratedFiles, LaunchRequest, SessionState, write_missing_files};

/// The parameters of one agent process. They are serializable, so that a worker can run it.
#[derive(Clone, Deserialize, Serialize)]
pub struct Attempt {
    pub session: SessionState,
    /// The name under which the harness lists a new session.
    #[serde(rename = "name")]
    pub session_name: String,
    /// See [`LaunchRequest::instructions`].
    pub instructions: Option<String>,
    pub prompt: String,
    /// See [`LaunchRequest::max_cost`].
    pub max_cost: Option<f64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub prices: Vec<ModelPrice>,
    #[serde(rename = "vigilance")]
    pub limits: AttemptLimits,
    /// The process is terminated once the agent declares this phrase.
    #[serde(rename = "cue")]
    pub stop_phrase: Option<String>,
}

impl Attempt {
    /// Runs `agent` until it exits or reaches a limit. Writes its standard output to `log_path`, and
    /// calls `on_event` for each event.
    pub async fn run(
        &self,
        agent: &Agent,
        spawn_context: &SpawnContext,
        log_path: &Path,
        cancel_token: &CancelToken,
        on_event: impl FnMut(&AgentEvent),
    ) -> Result<(AttemptResult, AttemptStats)> {
        debug!(
            harness = agent.harness_name,
            model = agent.options.model,
            permissions = %agent.options.permissions,
            is_read_only = agent.options.is_read_only,
            session_id = self.session.id,
            is_resumed = self.session.has_started,
            limits = ?self.limits,
            log = %log_path.display(),
            "starting an agent"
        );
        let request = self.build_request(agent, &spawn_context.directory, log_path);
        let mut stdout_log = LogFile::create(log_path)?;
        let spawn_context = extend_sandbox(spawn_context, agent, &request)?;
        if let Err(error) = agent.detect_version(&spawn_context, cancel_token).await {
            let result = if cancel_token.is_cancelled() {
                AttemptResult::Interrupted
            } else {
                AttemptResult::Failed(AgentError::Crash(format!("{error:#}")))
            };
            return Ok((result, AttemptStats::default()));
        }
        let LaunchSpec { command, input, files, parser, session_file } =
            agent.harness.build_launch_spec(&request);
        write_missing_files(&files)?;
        let stderr_path = log_path.with_extension("stderr.log");
        let stderr_log = LogFile::create(&stderr_path)?.with_failure_lines();
        let mut process_tree = spawn_agent(&command, &spawn_context, &input)?;

        let monitor = AttemptMonitor::new(self.limits, self.stop_phrase.clone());
        let cost_meter = CostMeter::new(&self.prices, agent.options.model.as_deref());
        let output = OutputPump::new(parser, session_file, monitor, cost_meter, on_event)
            .run_until_exit(&mut process_tree, input, &mut stdout_log, stderr_log, cancel_token)
            .await?;

        // The hooks of an interactive session append to the log directly, so its size is checked now.
        if let Err(error) = stdout_log.enforce_size_limit(0) {
            debug!(%error, "cannot apply the size limit to the agent log");
        }
        self.remove_prompt_file(&command, &files);

        let error_output = read_stderr_log(&stderr_path) + &output.last_plain_line;
        let mut result = output.monitor.build_result(output.exit, &error_output);
        // Output before the first tool call comes from the harness, not from the model.
        if matches!(result, AttemptResult::Failed(AgentError::Crash(_)))
            && output.monitor.has_exited_during_startup()
            && let Some(error) = agent.harness.classify_startup_error(&error_output)
        {
            debug!("classified the crash as a startup error");
            result = AttemptResult::Failed(error);
        }
        let is_turn_discarded = output.monitor.has_terminated_resumable_turn()
            && !agent.harness.keeps_interrupted_turn();
        let mut stats = output.monitor.into_stats();
        // Without an id, the next attempt repeats this prompt, and continues from the files.
        if is_turn_discarded && matches!(result, AttemptResult::Failed(_)) {
            stats.session_id = None;
        }
        debug!(
            exit = ?output.exit,
            session_id = stats.session_id,
            usage = ?stats.usage,
            has_used_tools = stats.has_used_tools,
            is_context_full = stats.is_context_full,
            "agent exited"
        );
        Ok((result, stats))
    }

    fn build_request<'a>(
        &'a self,
        agent: &'a Agent,
        directory: &'a Path,
        log_path: &'a Path,
    ) -> LaunchRequest<'a> {
        LaunchRequest {
            options: &agent.options,
            session: &self.session,
            session_name: &self.session_name,
            directory,
            instructions: self.instructions.as_deref(),
            prompt: &self.prompt,
            max_cost: self.max_cost,
            has_token_cap: self.limits.allowance.tokens.is_some(),
            log_path,
        }
    }

    /// Removes a file that only passed the prompt as an argument. The transcript has the prompt, and
    /// each copy would repeat the plan's prose and notes.
    fn remove_prompt_file(&self, command: &Command, files: &GeneratedFiles) {
        // Other tasks may be using the file of an identical follow-up prompt.
        if self.session.has_started {
            return;
        }
        for (path, content) in files {
            if content.ends_with(&self.prompt)
                && command.get_args().any(|argument| argument == path)
            {
                remove_file(path);
            }
        }
    }
}

/// Returns `spawn_context` with its sandbox, if any, extended by the requirements of the harness.
fn extend_sandbox(
    spawn_context: &SpawnContext,
    agent: &Agent,
    request: &LaunchRequest,
) -> Result<SpawnContext> {
    let mut spawn_context = spawn_context.clone();
    if let Some(sandbox) = spawn_context.sandbox.take() {
        let sandbox = agent
            .harness
            .sandbox_requirements()
            .apply_to(sandbox)?
            .with_access(PathAccess::Read, request.log_path.parent())
            .with_access(PathAccess::Write, agent.harness.create_hook_files(request)?);
        spawn_context.sandbox = Some(sandbox);
    }
    Ok(spawn_context)
}

fn spawn_agent(
    command: &Command,
    spawn_context: &SpawnContext,
    input: &AgentInput,
) -> Result<ProcessTree> {
    let has_terminal = matches!(input, AgentInput::Terminal(_));
    let open_stream =
        || if has_terminal { terminal::duplicate_stdin() } else { Ok(Stdio::piped()) };
    let streams =
        StdioStreams { stdin: open_stream()?, stdout: open_stream()?, stderr: Stdio::piped() };
    let mut process_tree = ProcessTree::spawn(command, spawn_context, streams)?;
    process_tree.has_terminal = has_terminal;
    // A headless harness reports its usage after SIGINT. An interactive one does not exit on it.
    process_tree.termination_signal =
        if has_terminal { TerminationSignal::Terminate } else { TerminationSignal::Interrupt };
    Ok(process_tree)
}

/// Returns an excerpt of the log at `path`, and removes the log if it is empty.
fn read_stderr_log(path: &Path) -> String {
    let excerpt = read_output(path, String::new())
        .inspect_err(|error| debug!(%error, "cannot read the agent's standard error"))
        .unwrap_or_default()
        .excerpt;
    if excerpt.is_empty() {
        remove_file(path);
    }
    excerpt
}

/// Removes a file that is no longer needed. A failure does not affect the attempt.
fn remove_file(path: &Path) {
    if let Err(error) = std::fs::remove_file(path)
        && error.kind() != io::ErrorKind::NotFound
    {
        debug!(path = %path.display(), %error, "cannot remove a file");
    }
}
