//! The agent command that `--dry-run` prints.

use tickoff_agent::{Agent, LaunchRequest, SessionState};
use tickoff_sys::process::{CancelToken, SpawnContext};

/// Returns the arguments that would start `agent`, with placeholders for the values of one task.
pub async fn build_example_argv(agent: &Agent, instructions: Option<&str>) -> Vec<String> {
    let spawn_context = SpawnContext { directory: ".".into(), ..SpawnContext::default() };
    // A dry run does not require the harness to be installed.
    if let Err(error) = agent.detect_version(&spawn_context, &CancelToken::never()).await {
        tracing::debug!(%error, "cannot detect the version of the harness");
    }
    let session = SessionState { id: "SESSION_ID".into(), ..SessionState::generate() };
    let request = LaunchRequest {
        instructions,
        ..LaunchRequest::with_placeholders(&agent.options, &session)
    };
    let command = agent.harness.build_launch_spec(&request).command;
    let argv = std::iter::once(command.get_program()).chain(command.get_args());
    argv.map(|argument| argument.to_string_lossy().into_owned()).collect()
}
