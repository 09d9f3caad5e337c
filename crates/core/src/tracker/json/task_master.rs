//! Reads the `tasks.json` of Task Master, with tags or in the legacy form without them.

use std::borrow::Cow;
use std::collections::HashSet;
use std::rc::Rc;

use anyhow::Result;
use jsonc_parser::ast::{self, Object};
use serde_json::json;
use tickoff_util::diagnostic::error_with_hint;
use tickoff_util::text::{format_list, truncate_line};

use super::reader::{JsonReader, get_member, get_span, parse_status, rank_priority};
use super::record::{Members, NewRecord, Record, RecordList, Schema, Span};
use crate::tracker::item::{ItemStatus, TrackerItem};

const DEFAULT_TAG: &str = "master";
const OPEN_STATUS: &str = "pending";
const SUBTASKS_MEMBER: &str = "subtasks";
/// The members that are not part of a task's description.
const METADATA_MEMBERS: &[&str] = &[
    "id",
    "title",
    "status",
    "dependencies",
    "priority",
    "parentId",
    "parentTaskId",
    "createdAt",
    "updatedAt",
    "complexity",
    "recommendedSubtasks",
    "expansionPrompt",
];

const SCHEMA: Schema = Schema {
    status_member: "status",
    done_status: Cow::Borrowed("done"),
    open_status: Cow::Borrowed(OPEN_STATUS),
    encode_status: |name| name.into(),
    notes_member: "details",
    default_id: "0",
    create_members,
};

fn create_members(_schema: &Schema, record: &NewRecord) -> Members {
    let NewRecord { id, item, .. } = record;
    // `task-master` rejects an empty description.
    let description = if item.description.is_empty() { &item.title } else { &item.description };
    vec![
        ("id", id.clone()),
        ("title", json!(item.title)),
        ("description", json!(description)),
        ("details", json!("")),
        ("testStrategy", json!("")),
        ("status", json!(OPEN_STATUS)),
        ("dependencies", json!([])),
        ("priority", json!("medium")),
        ("subtasks", json!([])),
    ]
}

struct Tag<'a> {
    name: &'a str,
    /// The object that has the member `tasks`.
    object: &'a Object<'a>,
    array_span: Span,
}

/// Returns `None` if `root` has no list of tasks. Only the tasks of `current_tag` can run.
pub fn read_records<'a>(
    reader: &JsonReader<'a>,
    root: &'a Object<'a>,
    current_tag: Option<&str>,
) -> Result<Option<RecordList>> {
    let tags = list_tags(root);
    if tags.is_empty() {
        return Ok(None);
    }
    let current = select_tag(&tags, current_tag.unwrap_or(DEFAULT_TAG))?;
    let mut records = Vec::new();
    for tag in &tags {
        let tag_reader = TagReader { reader, tag: tag.name, is_current: tag.name == current.name };
        for task in reader.read_objects(tag.object, "tasks")? {
            tag_reader.read_task(task, &mut records)?;
        }
    }
    let array_span = current.array_span.clone();
    Ok(Some(RecordList { records, context: String::new(), array_span, schema: SCHEMA }))
}

fn list_tags<'a>(root: &'a Object<'a>) -> Vec<Tag<'a>> {
    let tagged = root
        .properties
        .iter()
        .filter_map(|member| Some((member.name.as_str(), member.value.as_object()?)));
    let create_tag = |(name, object): (&'a str, &'a Object<'a>)| {
        let array_span = get_span(get_member(object, "tasks")?.as_array()?);
        Some(Tag { name, object, array_span })
    };
    std::iter::once((DEFAULT_TAG, root)).chain(tagged).filter_map(create_tag).collect()
}

/// Like `task-master`, selects the first tag if the default one is missing.
fn select_tag<'a, 'b>(tags: &'b [Tag<'a>], name: &str) -> Result<&'b Tag<'a>> {
    let fallback = tags.first().filter(|_| name == DEFAULT_TAG);
    tags.iter().find(|tag| tag.name == name).or(fallback).ok_or_else(|| {
        let names = format_list(&Vec::from_iter(tags.iter().map(|tag| tag.name)));
        error_with_hint(
            truncate_line(&format!("the current tag is {name}, but the file has {names}"), 500),
            "select a tag with `task-master tags use NAME`",
        )
    })
}

struct TagReader<'a, 'b> {
    reader: &'b JsonReader<'a>,
    tag: &'a str,
    is_current: bool,
}

impl<'a> TagReader<'a, '_> {
    /// Adds the task `object` and its subtasks to `records`.
    fn read_task(&self, object: &'a Object<'a>, records: &mut Vec<Record>) -> Result<()> {
        let reader = self.reader;
        let id = reader.read_required(object, "id")?;
        // Without this member, the file may be another tool's, whose done tasks would look open.
        let status_name = reader.read_required(object, "status")?;
        // Subtasks that are plain strings have no status, so they are part of the description.
        let has_steps = object.get_array(SUBTASKS_MEMBER).is_some_and(|array| {
            array.elements.iter().all(|step| matches!(step, ast::Value::StringLit(_)))
        });
        let mut task = self.read_item(object, id, status_name, has_steps)?;
        task.priority = rank_priority(reader.read_optional(object, "priority")?);
        task.dependencies =
            reader.read_ids(object, "dependencies")?.into_iter().map(String::from).collect();
        task.lists_all_dependencies = true;

        let subtask_objects =
            if has_steps { Vec::new() } else { reader.read_objects(object, SUBTASKS_MEMBER)? };
        let subtasks = self.read_subtasks(&subtask_objects, &task)?;
        // `task-master` completes a parent only if all its subtasks are done.
        task.completes_with_children =
            !subtasks.iter().any(|subtask| matches!(subtask.status, ItemStatus::Cancelled(_)));
        let span = get_span(object);
        let parent_offset = Some(span.start);
        records.push(Record { item: self.apply_tag(task), span, parent_offset: None });
        for (subtask, object) in subtasks.into_iter().zip(subtask_objects) {
            let item = self.apply_tag(subtask);
            records.push(Record { item, span: get_span(object), parent_offset });
        }
        Ok(())
    }

    fn read_subtasks(
        &self,
        objects: &[&'a Object<'a>],
        parent: &TrackerItem,
    ) -> Result<Vec<TrackerItem>> {
        let reader = self.reader;
        let qualify_id =
            |id: &str| if id.contains('.') { id.to_owned() } else { format!("{}.{id}", parent.id) };
        let read_id = |&object: &&'a Object<'a>| reader.read_required(object, "id").map(qualify_id);
        let ids = objects.iter().map(read_id).collect::<Result<Vec<_>>>()?;
        let sibling_ids: HashSet<_> = ids.iter().collect();

        let mut subtasks = Vec::new();
        for (&object, id) in objects.iter().zip(&ids) {
            let status_name = reader.read_optional(object, "status")?.unwrap_or(OPEN_STATUS);
            // Task Master has only two levels, so a third is part of the description.
            let mut subtask = self.read_item(object, id, status_name, true)?;
            // A bare number names a sibling if there is one, and otherwise a task.
            let resolve_dependency = |dependency: &str| {
                let sibling = qualify_id(dependency);
                let is_sibling = sibling != *id && sibling_ids.contains(&sibling);
                if is_sibling { sibling } else { dependency.to_owned() }
            };
            let dependencies = reader.read_ids(object, "dependencies")?;
            subtask.dependencies = dependencies.into_iter().map(resolve_dependency).collect();
            // Subtasks are steps, whose order is often their only dependency.
            subtask.lists_all_dependencies =
                subtasks.is_empty() || !subtask.dependencies.is_empty();
            subtask.priority = match reader.read_optional(object, "priority")? {
                None => parent.priority,
                name => rank_priority(name),
            };
            subtask.parent = Some(parent.id.clone());
            if parent.status == ItemStatus::Done && subtask.status == ItemStatus::Open {
                subtask.status = ItemStatus::Excluded(format!("its parent {} is done", parent.id));
            }
            subtasks.push(subtask);
        }
        Ok(subtasks)
    }

    fn read_item(
        &self,
        object: &'a Object<'a>,
        id: &str,
        status_name: &str,
        describes_subtasks: bool,
    ) -> Result<TrackerItem> {
        let mut omitted_names = METADATA_MEMBERS.to_vec();
        omitted_names.extend((!describes_subtasks).then_some(SUBTASKS_MEMBER));
        let (body, notes) = self.reader.format_members(object, &omitted_names);
        Ok(TrackerItem {
            id: id.into(),
            namespace: self.tag.into(),
            title: self.reader.read_title(object)?.into(),
            body,
            status: parse_status(status_name),
            status_name: status_name.into(),
            notes,
            line: self.reader.get_line(object),
            ..TrackerItem::default()
        })
    }

    /// Excludes an item of another tag than the current one. Tags are often copies of each other,
    /// for different branches.
    fn apply_tag(&self, mut item: TrackerItem) -> Rc<TrackerItem> {
        if !self.is_current {
            item.key_id = Some(item.id.clone());
            item.id = format!("{}:{}", self.tag, item.id);
            item.parent = None;
            item.dependencies.clear();
            item.lists_all_dependencies = true;
            item.priority = u32::MAX;
            if !item.status.is_finished() {
                let reason = format!("its tag \"{}\" is not the current one", self.tag);
                item.status = ItemStatus::Excluded(reason);
            }
        }
        Rc::new(item)
    }
}
