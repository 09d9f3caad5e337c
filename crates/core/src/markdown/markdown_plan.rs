//! One version of a Markdown plan: its task list, and the status edits on its bytes.

use std::rc::Rc;

use anyhow::Result;

use super::document::{MarkdownDocument, ParseResult, parse_document};
use super::edit;
use crate::plan::{Plan, PlanEdit, PlanEditKind, StatusChange, StatusUpdate, Task, TaskKey};

/// Parses the Markdown file `bytes`, for a caller that does not edit it.
pub fn parse_plan(bytes: &[u8]) -> Result<Plan> {
    let ParseResult { document, tasks, ignored } = parse_document(bytes)?;
    Ok(Plan::new(tasks, ignored, Rc::new(document), None))
}

#[derive(Debug)]
pub struct MarkdownPlan {
    pub plan: Rc<Plan>,
    pub(super) document: Rc<MarkdownDocument>,
}

impl MarkdownPlan {
    /// Parses the Markdown file `bytes`. Tasks that also exist in `previous` keep their keys.
    pub fn parse(bytes: &[u8], previous: Option<&Plan>) -> Result<Self> {
        let ParseResult { document, tasks, ignored } = parse_document(bytes)?;
        let document = Rc::new(document);
        let plan = Rc::new(Plan::new(tasks, ignored, document.clone(), previous));
        Ok(Self { plan, document })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        self.document.to_bytes()
    }

    /// Returns the file with `change` applied to `task`, or `None` if the change is not pending.
    pub fn apply_change(&self, task: &Task, change: StatusChange) -> Option<Vec<u8>> {
        if !change.is_pending(task) {
            return None;
        }
        Some(match change {
            StatusChange::Complete { notes } => edit::tick_task(&self.document, task.index, notes),
            StatusChange::Reopen { notes } => edit::reopen_task(&self.document, task.index, notes),
            StatusChange::RevertTo(earlier) => self.revert_ticks(task, earlier),
        })
    }

    /// Returns the file without the ticks that `task` and its parents have gained since `earlier`.
    fn revert_ticks(&self, task: &Task, earlier: &Plan) -> Vec<u8> {
        let kept_titles = earlier.get_task(&task.key).map(|task| earlier.list_ticked_titles(task));
        edit::untick_task(&self.document, task.index, &kept_titles.unwrap_or_default())
    }

    /// Applies `updates` to `content`, which is any version of this file. The keys in `updates` are
    /// those of `plan`. Returns `None` if no update is pending, or if `content` cannot be parsed.
    pub fn apply_updates_to_content(
        &self,
        content: &[u8],
        plan: &Plan,
        updates: &[StatusUpdate],
    ) -> Option<Vec<u8>> {
        let mut edited: Option<Vec<u8>> = None;
        for update in updates {
            let current = edited.as_deref().unwrap_or(content);
            // Usually `content` is this version, which need not be parsed again.
            let result = if std::ptr::eq(plan, &*self.plan) && current == self.to_bytes() {
                let task = plan.get_task(&update.task);
                task.and_then(|task| self.apply_change(task, update.to_change()))
            } else {
                let version = Self::parse(current, Some(plan)).ok()?;
                let task = version.plan.find_counterpart(plan, &update.task);
                task.and_then(|task| version.apply_change(task, update.to_change()))
            };
            edited = result.or(edited);
        }
        edited
    }

    /// Classifies the edit from `old` to `new` that the agent of this plan's task `key` made to
    /// another version of this file. `old` is `None` if the file did not exist.
    pub fn classify_edit(&self, old: Option<&[u8]>, new: &[u8], key: &TaskKey) -> PlanEdit {
        if let Some(Ok(old)) = old.map(|old| Self::parse(old, None))
            && let Ok(new) = Self::parse(new, None)
            && let Some(old_task) = old.plan.find_counterpart(&self.plan, key)
            && let Some(new_task) = new.plan.find_counterpart(&self.plan, key)
        {
            let kind = if new.plan.count_ticks_outside(new_task)
                > old.plan.count_ticks_outside(old_task)
            {
                PlanEditKind::OtherTasksTicked
            } else if new.revert_ticks(new_task, &old.plan) == old.to_bytes() {
                PlanEditKind::OwnTicksOnly
            } else {
                PlanEditKind::ContentChanged
            };
            return PlanEdit { kind, has_ticked_own_task: new_task.is_done && !old_task.is_done };
        }
        PlanEdit { kind: PlanEditKind::ContentChanged, has_ticked_own_task: false }
    }
}
