//! States of a task's files that the agent is asked about once before its work lands.

use serde::{Deserialize, Serialize};

use tickoff_util::text::format_list;

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub enum Concern {
    /// New files that git ignores, and that probably belong to the work.
    IgnoredFiles(Vec<String>),
    /// Files that existed before the agent started, and that its `.gitignore` no longer ignores.
    Unignored(Vec<String>),
    /// Commits and stashes whose changes are not in the files, as `id subject`.
    SideCommits(Vec<String>),
    /// The files were those of `commit` instead of the task's base. Moving the agent's change to the base
    /// altered `files`.
    MovedHead { commit: String, files: Vec<String> },
    /// The reason why no commit can hold the files.
    Uncommittable(String),
    /// Red tasks whose work is in the files, and that are no longer in the plan.
    DeletedRedTasks(Vec<String>),
}

impl Concern {
    /// Returns the line for the console and the journal.
    pub fn format_headline(&self) -> String {
        match self {
            Self::IgnoredFiles(paths) => format!("git ignores the new {}", format_list(paths)),
            Self::Unignored(paths) => {
                format!("git no longer ignores the older {}", format_list(paths))
            }
            Self::SideCommits(commits) => {
                format!("the files do not include the commit or stash {}", format_list(commits))
            }
            Self::MovedHead { commit, .. } => format!("the agent moved HEAD to {commit}"),
            Self::Uncommittable(reason) => reason.clone(),
            Self::DeletedRedTasks(tasks) => {
                format!("the files include the work of the deleted task {}", format_list(tasks))
            }
        }
    }

    /// Returns the message for the agent.
    pub fn format_prompt(&self) -> String {
        match self {
            Self::IgnoredFiles(paths) => format!(
                "git ignores the new {}, so the commit and the check would lack it. If it belongs to \
                 your work, correct .gitignore or run `git add -f` on it.",
                format_list(paths),
            ),
            Self::Unignored(paths) => format!(
                "With your .gitignore, the commit would hold {}, which earlier work has left in the \
                 directory. Unless the task asks for that, delete it, and see that .gitignore is right.",
                format_list(paths),
            ),
            Self::SideCommits(commits) => format!(
                "Only the files in this directory land, and they lack the changes of these commits or \
                 stashes of yours:\n\n{}\n\nIf one belongs to the task, apply it by its id, with `git \
                 cherry-pick -n` or `git stash apply`.",
                commits.join("\n"),
            ),
            Self::MovedHead { commit, files } => format!(
                "You moved HEAD to {commit}, away from the commit that the task builds on. HEAD is now \
                 back, and your own changes are applied to it, which has changed {}. See that the files \
                 are as the task needs them, resolve any conflict marker, and leave HEAD where it is. To \
                 bring in other commits, use `git merge --squash`.",
                if files.is_empty() { "no file".to_owned() } else { format_list(files) },
            ),
            Self::DeletedRedTasks(tasks) => format!(
                "The user has deleted the task {} from the plan, and its work is still in this directory. \
                 Remove the part of that work which your own task does not need.",
                format_list(tasks),
            ),
            Self::Uncommittable(reason) => format!(
                "Your work cannot be committed: {reason}. Put what belongs to the task among this \
                 repository's own files, and remove the inner repository or worktree."
            ),
        }
    }
}
