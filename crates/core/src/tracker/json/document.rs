//! One version of a JSON plan: its task list, and the edits on its bytes.

use std::rc::Rc;

use anyhow::{Context, Result};
use jiff::Timestamp;
use jsonc_parser::ast::Object;
use tickoff_util::diagnostic::error_with_hint;
use tickoff_util::text::Document;

use super::reader::{JsonReader, get_member, get_scalar, parse_json};
use super::record::{NewRecord, Record, RecordList};
use super::{ralph, task_master, writer};
use crate::plan::{
    FileEdit, NewTask, Plan, PlanDocument, PlanEdit, PlanFiles, PlanFormat, SINGLE_FILE,
    StatusChange, StatusUpdate, Task, TaskKey, decode_plan_file,
};
use crate::tracker::content::TrackerContent;
use crate::tracker::editing::{NewItem, Splice, apply_splices, classify_versions, list_next_ids};
use crate::tracker::item::ItemStatus;

/// Task Master's `tasks.json` or ralph's `prd.json`, whichever the content is.
#[derive(Clone, Default)]
pub struct JsonFormat {
    /// The tag that Task Master has selected.
    pub current_tag: Option<String>,
}

impl PlanFormat for JsonFormat {
    fn parse(&self, files: &PlanFiles, _previous: Option<&Plan>) -> Result<Rc<dyn PlanDocument>> {
        let content = files.get(SINGLE_FILE).cloned().unwrap_or_default();
        Ok(Rc::new(JsonPlan::parse(self, content)?))
    }
}

struct JsonPlan {
    format: JsonFormat,
    content: Rc<Vec<u8>>,
    source: Document,
    /// The records are in task order.
    list: RecordList,
    plan: Rc<Plan>,
}

impl JsonPlan {
    fn parse(format: &JsonFormat, content: Rc<Vec<u8>>) -> Result<Self> {
        let source = decode_plan_file(&content)?;
        let mut list = read_records(&source.text, format.current_tag.as_deref())?;
        list.records.sort_by_key(|record| record.item.priority);
        let items = list.records.iter().map(|record| record.item.clone()).collect();
        let tracker = TrackerContent { items, context: list.context.clone(), warnings: Vec::new() };
        let plan = Rc::new(tracker.into_plan());
        Ok(Self { format: format.clone(), content, source, list, plan })
    }

    fn parse_version(&self, content: &[u8]) -> Option<Self> {
        Self::parse(&self.format, Rc::new(content.to_vec())).ok()
    }

    /// Returns the file with `change` applied to `task` and its parent, or `None` if it is not pending.
    fn apply_change(&self, task: &Task, change: StatusChange) -> Option<Vec<u8>> {
        if !change.is_pending(task) {
            return None;
        }
        let schema = &self.list.schema;
        let parents = match change {
            StatusChange::Complete { .. } => self.plan.list_completed_parents(task),
            _ => Vec::from_iter(self.find_done_parent(task)),
        };
        let mut splices = Vec::new();
        for task in parents.into_iter().chain([task]) {
            let status_name: &str = match change {
                StatusChange::Complete { .. } => &schema.done_status,
                StatusChange::Reopen { .. } => &schema.open_status,
                StatusChange::RevertTo(earlier) => {
                    earlier.find_status_name(&task.key).unwrap_or(&schema.open_status)
                }
            };
            let value = (schema.encode_status)(status_name).to_string();
            splices.extend(self.edit_object(task, |text, object| {
                Some(writer::set_member(text, object, schema.status_member, value))
            }));
        }
        splices.extend(self.edit_object(task, |text, object| match change {
            StatusChange::Complete { notes } => {
                writer::append_notes(text, object, schema.notes_member, notes)
            }
            _ => writer::remove_notes(text, object, schema.notes_member),
        }));
        Some(self.source.encode(&apply_splices(&self.source.text, splices)))
    }

    fn find_done_parent(&self, task: &Task) -> Option<&Task> {
        let records = &self.list.records;
        let offset = records[task.index].parent_offset?;
        let index = records.iter().position(|record| record.span.start == offset)?;
        (records[index].item.status == ItemStatus::Done).then(|| &self.plan.tasks[index])
    }

    /// Calls `edit` with the text and the value of the object of `task`, and returns the result
    /// relative to the file. Only that object is parsed again.
    fn edit_object(
        &self,
        task: &Task,
        edit: impl FnOnce(&str, &Object) -> Option<Splice>,
    ) -> Option<Splice> {
        let Record { span, .. } = &self.list.records[task.index];
        let text = &self.source.text[span.clone()];
        let splice = edit(text, parse_json(text).ok()?.as_object()?)?;
        Some(splice.shift(span.start))
    }

    /// Returns the ids of `items`, and the file with them at the end of its list.
    fn append_items(&self, items: &[NewItem]) -> Result<(Vec<String>, Vec<FileEdit>)> {
        let RecordList { records, array_span, schema, .. } = &self.list;
        let text = &self.source.text[array_span.clone()];
        let value = parse_json(text)?;
        let array = value.as_array().context("the tasks are not a list")?;
        let objects = array.elements.iter().filter_map(|element| element.as_object());
        let old_ids: Vec<_> = objects.filter_map(|object| get_member(object, "id")).collect();
        let has_string_ids = old_ids.last().is_some_and(|id| id.as_string_lit().is_some());
        let old_ids = old_ids.into_iter().filter_map(get_scalar);
        let ids = list_next_ids(old_ids, schema.default_id, items.len());

        let max_priority = records.last().map_or(0, |record| record.item.priority);
        let create_object = |((id, item), number): ((&String, &NewItem), u32)| {
            let numeric_id = id.parse::<u64>().ok().filter(|_| !has_string_ids);
            let id = numeric_id.map_or_else(|| id.as_str().into(), serde_json::Value::from);
            let last_priority = max_priority.saturating_add(number);
            (schema.create_members)(schema, &NewRecord { id, item, last_priority })
        };
        let objects: Vec<_> = ids.iter().zip(items).zip(1..).map(create_object).collect();
        let splice = writer::append_objects(text, array, &objects).shift(array_span.start);
        let content = self.source.encode(&apply_splices(&self.source.text, vec![splice]));
        Ok((ids, vec![FileEdit::for_single_file(content)]))
    }
}

fn read_records(text: &str, current_tag: Option<&str>) -> Result<RecordList> {
    let value = parse_json(text)?;
    let reader = JsonReader::new(text);
    if let Some(list) = ralph::read_records(&reader, &value)? {
        return Ok(list);
    }
    if let Some(root) = value.as_object()
        && let Some(list) = task_master::read_records(&reader, root, current_tag)?
    {
        return Ok(list);
    }
    Err(error_with_hint(
        "this JSON file is in an unknown format: it has neither the list `tasks` of Task Master nor a list of stories with `passes`, such as `userStories`",
        "specify such a file, or a Markdown file with `- [ ]` tasks",
    ))
}

impl PlanDocument for JsonPlan {
    fn plan(&self) -> &Rc<Plan> {
        &self.plan
    }

    fn edit_status(&self, task: &Task, change: StatusChange, _time: Timestamp) -> Option<Vec<u8>> {
        self.apply_change(task, change)
    }

    fn edit_statuses_in(
        &self,
        content: &[u8],
        _plan: &Plan,
        updates: &[StatusUpdate],
        _time: Timestamp,
    ) -> Option<Vec<u8>> {
        let mut edited: Option<Vec<u8>> = None;
        for update in updates {
            let apply_update = |version: &Self| {
                version.apply_change(version.plan.get_task(&update.task)?, update.to_change())
            };
            let current = edited.as_deref().unwrap_or(content);
            // Usually `content` is this version, which need not be parsed again.
            let result = if current == self.content.as_slice() {
                apply_update(self)
            } else {
                apply_update(&self.parse_version(current)?)
            };
            edited = result.or(edited);
        }
        edited
    }

    fn classify_file_edit(&self, old: Option<&[u8]>, edit: &FileEdit, key: &TaskKey) -> PlanEdit {
        let [old, new] = [old, Some(edit.content.as_slice())]
            .map(|content| Some(self.parse_version(content?)?.plan));
        classify_versions(old.as_deref(), new.as_deref(), key)
    }

    fn append_tasks(
        &self,
        _section: &str,
        tasks: &[NewTask],
        _time: Timestamp,
    ) -> Result<Vec<FileEdit>> {
        let items: Vec<_> = tasks.iter().map(NewItem::from_task).collect();
        Ok(self.append_items(&items)?.1)
    }

    fn add_task(&self, text: &str, _time: Timestamp) -> Result<(String, Vec<FileEdit>)> {
        let (ids, edits) = self.append_items(&[NewItem::from_text(text)])?;
        Ok((ids.concat(), edits))
    }
}
