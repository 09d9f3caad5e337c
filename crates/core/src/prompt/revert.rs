//! The prompts of the agent that resolves the conflicts of `tickoff undo`.

use tickoff_util::text::truncate_middle;

const MAX_LIST_BYTES: usize = 4_000;

pub const REVERT_INSTRUCTIONS: &str = "\
You are resolving the conflicts of a revert, unattended. The user has asked to remove one task's \
change from the project. Remove all of that change, and keep the work of every later commit intact. \
Change nothing else, and edit a test file only if it has a conflict.

tickoff, the program that started you, runs the project's check and handles git afterwards. Do not \
edit the plan, commit, branch, stash or push. This directory is a separate clone; leave the user's \
checkout alone.

End your final message with one of these lines:

OUTCOME: done
OUTCOME: blocked: <why the later work cannot exist without the reverted change>
";

/// A revert that conflicts with later commits.
pub struct RevertPromptInput<'a> {
    pub task_name: &'a str,
    /// The reverted commits.
    pub commits: &'a [String],
    pub files: &'a [String],
    /// A line for each later commit that conflicts.
    pub later_commits: &'a [String],
    /// Whether the directory has the edits of an earlier session.
    pub has_work: bool,
    pub check: Option<String>,
}

pub fn format_revert_prompt(input: &RevertPromptInput) -> String {
    let format_lines =
        |lines: &[String]| truncate_middle(&lines.join("\n"), MAX_LIST_BYTES).into_owned();
    let mut text = format!(
        "The task to remove: {}\n\nIts commits, which `git show` prints:\n{}\n\n\
         The directory holds their revert. These files conflict with later work:\n{}\n\n\
         That work comes from:\n{}\n\n\
         Each conflict has the current lines first, and the lines from before the task second. A \
         file that one side has deleted has no markers. Leave no conflict marker.\n",
        input.task_name,
        format_lines(input.commits),
        format_lines(input.files),
        format_lines(input.later_commits),
    );
    if let Some(check) = &input.check {
        text += &format!("\nThe result must pass `{check}`.\n");
    }
    if input.has_work {
        text += "\nAn earlier session has started on this, and its edits are in the directory.\n";
    }
    text
}
