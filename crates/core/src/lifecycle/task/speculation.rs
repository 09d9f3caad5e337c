//! Decides what follows for a task whose base commit has the unlanded work of other tasks.

use tickoff_util::text::format_list;

use super::evaluation::Conclusion;
use super::response_policy::{Decision, Deferral, has_question};
use super::spec::TaskSpec;
use crate::lifecycle::progress::TaskProgress;
use crate::lifecycle::termination::Termination;
use crate::outcome::{IncompleteReason, Rejection};
use crate::plan::TaskKey;
use crate::prompt;
use crate::scheduler::BaseTask;

/// The tasks that are in the work's base commit and will not land before it. The next rebase
/// removes their work.
#[derive(Default)]
pub(super) struct MissingBase {
    tasks: Vec<TaskKey>,
}

impl MissingBase {
    /// Replaces the base tasks in `progress` with those of `spec`. Work that has started on a parent
    /// which its new base lacks needs another attempt.
    pub fn from_saved_work(spec: &TaskSpec, progress: &mut TaskProgress) -> Self {
        let saved_tasks = std::mem::replace(&mut progress.base_tasks, spec.base_tasks.clone());
        let mut previous_tasks = Vec::new();
        for saved in saved_tasks {
            match progress.base_tasks.iter_mut().find(|task| task.key == saved.key) {
                Some(task) => task.is_parent |= saved.is_parent,
                None => previous_tasks.push(saved),
            }
        }
        let mut tasks = Vec::new();
        for task in previous_tasks.iter().filter(|task| !spec.landed_tasks.contains(&task.key)) {
            // Red work can be merged only after the rebase has removed its earlier version.
            if task.is_parent || spec.red_tasks.contains(&task.key) {
                progress.is_finished = false;
            }
            tasks.push(task.key.clone());
        }
        // Finished work keeps its base until the merge queue rebases it, and may get a turn first.
        if progress.is_finished {
            progress.base_tasks.append(&mut previous_tasks);
        }
        if !progress.is_finished && !tasks.is_empty() {
            let notice = prompt::format_missing_base_notice(&tasks);
            let paragraphs = [notice].into_iter().chain(progress.repair_prompt.take());
            progress.repair_prompt = Some(Vec::from_iter(paragraphs).join("\n\n"));
        }
        Self { tasks }
    }

    /// Adds `keys`, which have ended without landing. Returns the task's result if any is its parent.
    pub fn add_abandoned_tasks(
        &mut self,
        keys: Vec<TaskKey>,
        progress: &TaskProgress,
    ) -> Option<Termination> {
        let is_abandoned = |task: &&BaseTask| task.is_parent && keys.contains(&task.key);
        let parents = progress.base_tasks.iter().filter(is_abandoned);
        let names: Vec<_> = parents.map(|task| task.key.to_string()).collect();
        self.tasks.retain(|key| !keys.contains(key));
        self.tasks.extend(keys);
        (!names.is_empty()).then(|| Termination::parent_abandoned(&format_list(&names)))
    }

    /// Returns the prompt for `rejection`, which follows the rebase. It names the missing tasks,
    /// because a conflict can contain their lines.
    pub fn take_repair_prompt(&mut self, rejection: &Rejection) -> String {
        let repair_prompt = prompt::format_repair_prompt(rejection);
        let tasks = std::mem::take(&mut self.tasks);
        if tasks.is_empty() {
            return repair_prompt;
        }
        format!("{}\n\n{repair_prompt}", prompt::format_missing_base_notice(&tasks))
    }
}

/// Returns whether `conclusion` is valid only if the base lands as the agent saw it. Changed work has
/// its own check, but nothing verifies a blocker or the outcome `unchanged`.
pub(super) fn requires_landed_base(conclusion: &Conclusion, is_unchanged: bool) -> bool {
    match &conclusion.decision {
        // Only the user can answer a question, so a turn on another base would repeat it.
        Decision::Stop(_) if conclusion.question.as_deref().is_some_and(has_question) => false,
        Decision::Land => is_unchanged,
        Decision::Continue(_) => false,
        // A wrong dependency only delays the task, and another turn would usually repeat it.
        Decision::Defer(Deferral::NeedsTask(_)) => false,
        Decision::Defer(_) => true,
        Decision::Stop(Termination { cause, .. }) => {
            matches!(cause, IncompleteReason::Blocked | IncompleteReason::TimedOut)
        }
    }
}
