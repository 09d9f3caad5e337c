//! Prompts that follow an attempt. A new session may get them, so none refers to an earlier turn.

use tickoff_util::command_output::CommandOutput;
use tickoff_util::text::{format_list, truncate_middle};

use crate::outcome::{Concern, Rejection};
use crate::plan::TaskKey;
use crate::testing::TestFailures;

pub(super) const OUTCOME_REMINDER: &str = "Then end your message with an OUTCOME line.";

/// The reason for prompting an agent again after it has responded.
#[derive(Clone, Debug, PartialEq)]
pub enum FollowUp {
    /// The response has no `OUTCOME` line.
    NoOutcome,
    /// The outcome is `done`, but no file has changed.
    NoChange,
    Concern(Concern),
    /// The response cannot be parsed, for this reason.
    InvalidResponse(String),
    /// The user has sent a message that the agent has not received.
    UserMessage,
    /// The response was about a commit that has not landed. The work has been rebased, and
    /// `conflict_prompt` describes any conflict.
    BaseChanged {
        conflict_prompt: Option<String>,
    },
}

impl FollowUp {
    /// Returns a one-line description for the console.
    pub fn format_headline(&self) -> String {
        match self {
            Self::UserMessage => "gets your message".into(),
            Self::BaseChanged { .. } => {
                "gets another turn, because the unchecked work that it started on has changed"
                    .into()
            }
            Self::NoOutcome => "the agent gave no outcome".into(),
            Self::InvalidResponse(reason) => format!("the response is invalid: {reason}"),
            Self::NoChange => "the agent said done, but changed nothing".into(),
            Self::Concern(concern) => concern.format_headline(),
        }
    }
}

pub fn format_follow_up(follow_up: &FollowUp) -> String {
    const OUTCOMES: &str = "Then end with `OUTCOME: done`, `OUTCOME: unchanged: <why>` or \
        `OUTCOME: blocked: <what stops you, or your question>`.";
    match follow_up {
        FollowUp::UserMessage => format!("Do as the message below asks. {OUTCOME_REMINDER}"),
        FollowUp::BaseChanged { conflict_prompt } => format!(
            "The work on this task started from other tasks' unchecked changes, which have since been \
             corrected or withdrawn. The directory now holds what has landed, with any changes for this \
             task on top. Read the files again, and finish the task if you can. {}",
            conflict_prompt.as_deref().unwrap_or(OUTCOMES),
        ),
        FollowUp::NoOutcome => format!(
            "The last message did not end with an OUTCOME line. Finish the task if you can. Where \
             a wrong guess is easy to undo, choose a default and name it in a SUMMARY line. {OUTCOMES}"
        ),
        FollowUp::NoChange => {
            format!(
                "You said done, but no file has changed, apart from any that git ignores. Do the task. {OUTCOMES}"
            )
        }
        FollowUp::InvalidResponse(parse_error) => format!(
            "Your answer cannot be used, as {parse_error}. Give it again, whole, in the form that was asked for."
        ),
        FollowUp::Concern(concern) => format!("{} {OUTCOME_REMINDER}", concern.format_prompt()),
    }
}

/// Returns the notice that the work has started on `tasks`, and has been rebased without them.
pub fn format_missing_base_notice(tasks: &[TaskKey]) -> String {
    let names: Vec<_> = tasks.iter().map(TaskKey::to_string).collect();
    format!(
        "The work on this task started from the unchecked changes of {}, which have not landed. That \
         version of them has been removed from the directory. Do not restore it, and remove what a \
         conflict has left of it. Make sure that this task is complete without it.",
        format_list(&names),
    )
}

/// Returns the prompt text for `messages`, which the user sent with `tickoff say`.
pub fn format_user_messages(messages: &[String]) -> String {
    messages.iter().map(|text| format!("\nThe user says about this task: {text}\n")).collect()
}

/// Returns the notice that files were excluded from saved work. `secrets` describes each finding.
pub fn format_withheld_notice(secrets: &[String]) -> String {
    if secrets.is_empty() {
        return String::new();
    }
    let list = truncate_middle(&secrets.join("\n"), 4_000).into_owned();
    format!(
        "\nSome of the work so far is no longer in the directory:\n{list}\nMake the changes that the task needs there again, without the secret.\n"
    )
}

/// Returns the prompt that asks the agent to fix the cause of `rejection`.
pub fn format_repair_prompt(rejection: &Rejection) -> String {
    match rejection {
        Rejection::Check { command, output, tests, .. } => format!(
            "The check `{command}` failed ({}) on your work together with what other tasks have finished. \
             That is what the directory now holds. Fix the cause, without weakening the check.\n\n{}{}\n{OUTCOME_REMINDER}",
            output.status,
            tests.format_prompt(),
            format_command_output(output),
        ),
        Rejection::Hook { output } => format!(
            "A commit hook refused your work. Anything that it rewrote is in the directory. Fix the cause, and \
             leave the hook as it is. If it refused the message, give a better COMMIT line.\n\n{}\n{OUTCOME_REMINDER}",
            format_command_output(output),
        ),
        Rejection::Conflict { files, details }
        | Rejection::UnresolvedConflict { files, details } => format!(
            "Your work conflicts with what other tasks have finished. The directory now holds the merge, with \
             their side of each conflict first and yours second. Resolve these so that both keep working, and \
             leave no conflict marker:\n\n{}\n\n{}\n{OUTCOME_REMINDER}",
            truncate_middle(&files.join("\n"), 4_000),
            truncate_middle(details, 4_000),
        ),
        Rejection::Guard { findings } => format!(
            "Your work cannot land as it is:\n\n{}\n\nCorrect each of these, or leave it where its text allows that. If the \
             task cannot be done that way, say why with `OUTCOME: blocked`. {OUTCOME_REMINDER}",
            truncate_middle(&findings.join("\n"), 4_000),
        ),
        Rejection::Unproved(missing_proof) => format!(
            "A change to source code lands only with a test that fails without it and passes with it, but {}. \
             Add such a test where the check runs it. It must fail quickly and \
             reliably on the old code. If no test can show this change, say why with `OUTCOME: blocked`. {OUTCOME_REMINDER}",
            missing_proof.format_reason(),
        ),
        Rejection::Review { findings } => format!(
            "A reviewer asks for changes to your work:\n\n<review>\n{}\n</review>\n\nMake those that are right. {OUTCOME_REMINDER}",
            truncate_middle(findings, 16_000),
        ),
        Rejection::TestChanges { findings, review } => format!(
            "Your work changes existing tests, or the way in which they run:\n\n{}\n\nA reviewer has found that the task \
             does not ask for that:\n\n<review>\n{review}\n</review>\n\nUndo the refused changes, and make the tests pass as they \
             were. If the task cannot be done that way, say why with `OUTCOME: blocked`. {OUTCOME_REMINDER}",
            truncate_middle(&findings.join("\n"), 4_000),
        ),
        Rejection::TaskEdited { text } => {
            format!(
                "The user has edited your task. Make your work fit it as it now reads:\n\n{text}\n\n{OUTCOME_REMINDER}"
            )
        }
    }
}

/// Returns the addition to [`format_repair_prompt`] for a check or a hook that ran outside the
/// agent's directory.
pub fn format_clean_copy_notice(ignored_files: &[String]) -> String {
    const NOTICE: &str = "\nThat command ran in a clean copy of the commit, not in your directory.";
    if ignored_files.is_empty() {
        return NOTICE.to_owned();
    }
    format!(
        "{NOTICE} These paths are absent there, because git ignores them: {}. If the work needs one, \
         correct .gitignore or run `git add -f` on it.",
        format_list(ignored_files),
    )
}

/// Returns the prompt for a loop whose agent declared completion although the check `command` fails.
pub fn format_incomplete_prompt(
    command: &str,
    output: &CommandOutput,
    tests: &TestFailures,
) -> String {
    format!(
        "The work is not complete: the check `{command}` fails ({}). Fix the cause, without weakening the \
         check. Then declare the work complete, if that is true.\n\n{}{}",
        output.status,
        tests.format_prompt(),
        format_command_output(output),
    )
}

/// Added to the prompt of a task that is stacked on a red task.
pub const RED_OUTCOME_NOTICE: &str =
    "\nIf your task is not the one to make the red test pass, end with `OUTCOME: red`.";
/// Continues a session after a usage limit has reset.
pub const RESUME_PROMPT: &str =
    "A usage limit interrupted you, and has now passed. Go on, and end as you were told to.";

/// Returns a handoff note that lists `steps`. Asking the full session to write one would pay for
/// its context again.
pub fn format_handoff(steps: &[String]) -> String {
    let steps: String = steps.iter().map(|step| format!("\n- {step}")).collect();
    format!("The session before you ran out of context. Its last steps, oldest first:{steps}")
}

fn format_command_output(output: &CommandOutput) -> String {
    if output.log.is_empty() {
        return String::new();
    }
    format!("<output file=\"{}\">\n{}</output>\n", output.log, output.excerpt)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_clean_copy_notice_names_ignored_files_only_if_there_are_any() {
        let notice = format_clean_copy_notice(&["fixtures/scale.csv".to_owned()]);
        assert!(notice.contains("fixtures/scale.csv") && notice.contains("git add -f"), "{notice}");
        assert!(!format_clean_copy_notice(&[]).contains("ignores"));
    }
}
