//! The system prompt of task sessions. It is the same for every task, so a harness can cache it.

use std::fmt::Write;

use tickoff_util::text::truncate_middle;

use crate::plan::Plan;

/// The limit for the prose of a plan: about 100,000 tokens, half of the smallest context window in use.
pub const MAX_CONTEXT_BYTES: usize = 400_000;

const HEADLESS_INTRODUCTION: &str = "You are doing one task from a plan, unattended. Where something is unclear \
and a wrong guess is easy to undo, choose a default and name it in SUMMARY. Otherwise end with \
`blocked` and your question, which the user answers later.";
const INTERACTIVE_INTRODUCTION: &str = "You are doing one task from a plan. The user may be away. If you cannot go on \
without them, ask, and leave out the closing lines below until they have answered.";
const INSTRUCTIONS: &str = "\
Do that task completely and no other, in the current directory. Other agents do the other tasks.

tickoff, the program that started you, ticks the plan and handles git afterwards. Do not edit the \
plan, commit, branch, stash or push; skip any step that asks for that. You may add packages; then \
update the lock files. For a server, use port $TICKOFF_PORT and the nine after it.

End your final message with these lines:

SUMMARY: <what the user should know, such as a choice or a risk; optional>
NOTE: <one line that later tasks need to know; optional, repeatable>
COMMIT: <a subject line for your change>
OUTCOME: done

Say done only if the task is finished. Otherwise end with one of:

OUTCOME: unchanged: <why the task was already satisfied>
OUTCOME: red: <why>   if you were to add a test that fails until a later task is done
OUTCOME: needs: <id or line of a task that has to be done first>
OUTCOME: blocked: <what stops you, or your question>
";
const SEPARATE_CLONE_NOTICE: &str = "\nThis directory is a separate clone; leave the user's checkout \
alone. Your files become one commit, without those that git ignores.\n";

/// The settings that add to the fixed instructions.
#[derive(Default)]
pub struct SystemPromptOptions<'a> {
    /// The value of `--taskprompt`: the user's text for every task.
    pub taskprompt: Option<&'a str>,
    pub setup: Option<String>,
    pub check: Option<String>,
    pub gates: Vec<String>,
    pub checks_only_at_end: bool,
    pub tolerates_known_failures: bool,
    pub requires_tests: bool,
    pub uses_conventional_commits: bool,
    pub is_interactive: bool,
    /// The agent works in the user's own directory, where the check runs too.
    pub is_in_place: bool,
}

/// Returns the fixed instructions, followed by the text for `options` and the prose of the plan.
pub fn format_system_prompt(plan: &Plan, plan_name: &str, options: &SystemPromptOptions) -> String {
    let mut text = format!(
        "{} {INSTRUCTIONS}",
        if options.is_interactive { INTERACTIVE_INTRODUCTION } else { HEADLESS_INTRODUCTION }
    );
    if !options.is_in_place {
        text += SEPARATE_CLONE_NOTICE;
    }
    if options.uses_conventional_commits {
        text += "\nCommit subjects here follow Conventional Commits.\n";
    }
    match &options.setup {
        Some(setup) => _ = writeln!(text, "\nThis setup has run here: {setup}"),
        None if options.is_in_place => {}
        None => text += "\nNo setup command has run here.\n",
    }
    if let Some(check) = &options.check {
        let rule = if options.checks_only_at_end {
            "Once the last task is done, tickoff runs this check"
        } else {
            "Your work counts only if it passes this check, which tickoff runs"
        };
        let location = if options.is_in_place { "" } else { " on a clean copy of the commit" };
        _ = writeln!(
            text,
            "\n{rule}{location}: {check}\nDo not pass it by removing or skipping tests."
        );
        // The first agents start before the base check can name those tests.
        if options.tolerates_known_failures {
            text +=
                "A test that also fails without your work is tolerated; fix it only if asked to.\n";
        }
    }
    if !options.gates.is_empty() {
        // The first prompt precedes the base check, which can still drop a gate.
        text += "These commands must pass too, unless they already fail without your change:\n";
        text += &(options.gates.join("\n") + "\n");
    }
    if options.requires_tests {
        text += "\nA change to source code counts only with a test that fails without it, which tickoff verifies.\n";
    }
    text + &format_project_context(plan, plan_name, options.taskprompt)
}

/// Returns what the user has written for all tasks: `taskprompt` and the prose of `plan`.
pub(super) fn format_project_context(
    plan: &Plan,
    plan_name: &str,
    taskprompt: Option<&str>,
) -> String {
    let mut text = String::new();
    if let Some(taskprompt) = taskprompt {
        _ = write!(text, "\n# From the user, for every task\n\n{taskprompt}\n");
    }
    let context = plan.get_context();
    let context = truncate_middle(&context, MAX_CONTEXT_BYTES);
    _ = write!(text, "\n# The plan, {plan_name}, without its tasks\n\n{context}\n");
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fixed_instructions_are_short() {
        let options = SystemPromptOptions {
            taskprompt: Some(""),
            check: Some(String::new()),
            uses_conventional_commits: true,
            ..SystemPromptOptions::default()
        };
        let length =
            format_system_prompt(&crate::markdown::parse_plan(b"").unwrap(), "", &options).len();
        assert!(length <= 1700, "{length}");
    }
}
