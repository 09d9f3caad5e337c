//! Markdown as a [`PlanFormat`].

use std::rc::Rc;

use anyhow::Result;
use jiff::Timestamp;
use tickoff_util::diagnostic::error_with_hint;

use super::dependency_writer::insert_dependencies;
use super::markdown_plan::MarkdownPlan;
use super::task_adder::add_task;
use super::task_writer::append_tasks;
use crate::plan::{
    FileEdit, Graph, NewTask, Plan, PlanDocument, PlanEdit, PlanFiles, PlanFormat, SINGLE_FILE,
    StatusChange, StatusUpdate, Task, TaskKey,
};

const UNCLOSED_BLOCK_HINT: &str =
    "close the code fence, comment or HTML block in which the file ends";

pub struct MarkdownFormat;

impl PlanFormat for MarkdownFormat {
    fn parse(&self, files: &PlanFiles, previous: Option<&Plan>) -> Result<Rc<dyn PlanDocument>> {
        let content = files.get(SINGLE_FILE).map_or(&[][..], |content| content.as_slice());
        Ok(Rc::new(MarkdownPlan::parse(content, previous)?))
    }
}

impl PlanDocument for MarkdownPlan {
    fn plan(&self) -> &Rc<Plan> {
        &self.plan
    }

    fn derive_version(&self, files: &PlanFiles) -> Option<Rc<dyn PlanDocument>> {
        Some(Rc::new(self.derive_ticked_version(files.get(SINGLE_FILE)?)?))
    }

    fn edit_status(&self, task: &Task, change: StatusChange, _time: Timestamp) -> Option<Vec<u8>> {
        self.apply_change(task, change)
    }

    fn edit_statuses_in(
        &self,
        content: &[u8],
        plan: &Plan,
        updates: &[StatusUpdate],
        _time: Timestamp,
    ) -> Option<Vec<u8>> {
        self.apply_updates_to_content(content, plan, updates)
    }

    fn classify_file_edit(&self, old: Option<&[u8]>, edit: &FileEdit, key: &TaskKey) -> PlanEdit {
        self.classify_edit(old, &edit.content, key)
    }

    fn insert_dependencies(&self, graph: &Graph) -> Result<Vec<FileEdit>> {
        let content = insert_dependencies(self, graph).ok_or_else(|| {
            error_with_hint(
                "the plan was not changed, because the inserted dependencies would not parse to the same graph",
                "give each task an id, as in `- [ ] T1: …`",
            )
        })?;
        Ok(vec![FileEdit::for_single_file(content)])
    }

    fn append_tasks(
        &self,
        section: &str,
        tasks: &[NewTask],
        _time: Timestamp,
    ) -> Result<Vec<FileEdit>> {
        let content = append_tasks(self, section, tasks).ok_or_else(|| {
            error_with_hint("they would not be parsed as separate tasks", UNCLOSED_BLOCK_HINT)
        })?;
        Ok(vec![FileEdit::for_single_file(content)])
    }

    fn add_task(&self, text: &str, _time: Timestamp) -> Result<(String, Vec<FileEdit>)> {
        let (id, content) = add_task(self, text).ok_or_else(|| {
            error_with_hint("it would not be parsed as a separate task", UNCLOSED_BLOCK_HINT)
        })?;
        Ok((id, vec![FileEdit::for_single_file(content)]))
    }
}
