//! Runs iterations until core's `LoopState` ends the loop, and reports the result.

use tickoff_core::plan::TaskKey;
use tickoff_core::scheduler::{LoopState, LoopStatus};
use tickoff_util::diagnostic::format_with_hint;
use tickoff_util::text::format_count;

use super::definition::PromptLoop;
use super::iteration::run_iteration;
use crate::journal::Event;
use crate::run::context::RunContext;

/// Returns the exit code.
pub async fn run_prompt_loop(definition: PromptLoop, run: RunContext) -> u8 {
    let mut state = LoopState::new(definition.limits);
    run.with_control_loop(run_iterations(&definition, &run, &mut state)).await;
    let failure_reason = match (state.get_status(), &definition.completion_phrase) {
        (LoopStatus::Complete, _) | (LoopStatus::IterationLimitReached, None) => {
            return run.record_run_end(true, None, Vec::new());
        }
        // The loop was drained, or the last iteration has already reported why it stopped.
        (LoopStatus::Running(_), _) => None,
        _ if state.has_last_check_failed => Some(format_with_hint(
            "the agent declares the loop complete, but the check fails",
            "see its output above",
        )),
        (LoopStatus::IterationLimitReached, Some(phrase)) => {
            let count = format_count(state.iteration_count, "round");
            Some(format_with_hint(
                format!("the completion phrase \"{phrase}\" was not confirmed in {count}"),
                "raise --max-iterations, or have the prompt ask for that phrase on a line of its own",
            ))
        }
        (LoopStatus::Idle, _) => Some(format_with_hint(
            format!("{} in a row changed no file", format_count(state.idle_count, "round")),
            "correct the prompt; if the work changes no file in this directory, use --max-idle 0",
        )),
    };
    run.record_run_end(false, failure_reason, Vec::new())
}

async fn run_iterations(definition: &PromptLoop, run: &RunContext, state: &mut LoopState) {
    while let LoopStatus::Running(prompt_index) = state.get_status() {
        run.control.wait_while_paused(&run.cancel_token).await;
        if run.control.get_state().is_draining {
            return;
        }
        let number = state.iteration_count + 1;
        let key = TaskKey::from_name(&format!("round-{number}"));
        let prompt = &definition.prompts[prompt_index];
        let Some(result) = run_iteration(definition, run, prompt, &key, number).await else {
            return;
        };
        tracing::debug!(number, ?result, "loop iteration ended");
        state.record_iteration(result);
        if result.is_confirmed {
            run.journal.record(Event::CompletionConfirmed {
                task: key,
                count: state.count_confirmations(),
                required_count: definition.limits.required_confirmations,
            });
        }
    }
}
