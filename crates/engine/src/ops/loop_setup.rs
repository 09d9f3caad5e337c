//! Registers the run of a prompt loop.

use anyhow::Result;

use super::startup::RunMetadata;
use crate::coordination::RunnerRegistry;
use crate::journal::RunMode;
use crate::run::PromptLoop;
use crate::state_paths::get_in_place_state_directory;

const MAX_PLACEHOLDER_WARNINGS: usize = 5;

/// Registers a runner for `prompt_loop`, whose rendered prompts are `prompt_texts`. A loop works in
/// place, and is a history of its own.
pub async fn register_loop(
    prompt_loop: &PromptLoop,
    prompt_texts: &[String],
    runner_name: Option<&str>,
) -> Result<RunMetadata> {
    let state_directory = get_in_place_state_directory(&prompt_loop.root)?;
    let registry = RunnerRegistry::create_standalone(&state_directory, runner_name).await?;
    let mut warnings = Vec::new();
    // Without any `--var`, text such as `{{name}}` is probably a literal part of the prompt.
    if !prompt_loop.variables.is_empty() {
        let placeholders = prompt_texts.iter().flat_map(|text| PromptLoop::find_placeholders(text));
        for placeholder in placeholders.take(MAX_PLACEHOLDER_WARNINGS) {
            warnings.push(format!("no --var defines {placeholder}"));
        }
    }
    Ok(RunMetadata {
        state_directory,
        history_id: Some(registry.get_own_summary().id),
        registry,
        mode: RunMode::Loop {
            prompts: prompt_loop.prompts.iter().map(|prompt| prompt.source.format_name()).collect(),
            max_iterations: prompt_loop.limits.max_iterations,
            completion_phrase: prompt_loop.completion_phrase.clone(),
        },
        warnings,
    })
}
