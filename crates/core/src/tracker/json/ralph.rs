//! Reads the user stories in the `prd.json` of ralph and its variants.

use std::borrow::Cow;
use std::rc::Rc;

use anyhow::Result;
use jsonc_parser::ast::{self, Object};
use serde_json::json;
use tickoff_util::text::contains_word;

use super::reader::{JsonReader, get_member, get_span, parse_status, rank_priority};
use super::record::{Members, NewRecord, Record, RecordList, Schema};
use super::story_lists::{PASSES_MEMBER, STORIES_MEMBER, StoryLists};
use crate::tracker::item::{ItemStatus, TrackerItem};

const STATUS_MEMBER: &str = "status";
const DEPENDENCY_MEMBERS: [&str; 4] = ["dependsOn", "depends_on", "blockedBy", "dependencies"];
/// The other members that are not part of a story's description.
const METADATA_MEMBERS: [&str; 6] =
    ["id", "title", PASSES_MEMBER, STATUS_MEMBER, "priority", "blocked"];
/// The values of `status` that can mean that a story has not been started.
const INITIAL_STATUSES: &str = "open pending todo not_started";

const PASSES_SCHEMA: Schema = Schema {
    status_member: PASSES_MEMBER,
    done_status: Cow::Borrowed("true"),
    open_status: Cow::Borrowed("false"),
    encode_status: |name| (name == "true").into(),
    notes_member: "notes",
    default_id: "US-000",
    create_members,
};

fn create_members(schema: &Schema, record: &NewRecord) -> Members {
    vec![
        ("id", record.id.clone()),
        ("title", json!(record.item.title)),
        ("description", json!(record.item.description)),
        ("acceptanceCriteria", json!([])),
        ("priority", json!(record.last_priority)),
        (schema.status_member, (schema.encode_status)(&schema.open_status)),
        ("notes", json!("")),
    ]
}

/// Returns `None` if `root` has no user stories.
pub fn read_records<'a>(
    reader: &JsonReader<'a>,
    root: &'a ast::Value<'a>,
) -> Result<Option<RecordList>> {
    let mut namespace = "";
    if let Some(root) = root.as_object() {
        // A malformed list is not an unknown format.
        reader.read_objects(root, STORIES_MEMBER)?;
        // ralph replaces the file for each feature, and numbers its stories from 1 again.
        namespace = reader.read_optional(root, "branchName")?.unwrap_or_default();
    }
    let found = StoryLists::find(reader, root);
    let main_name = found.select_main_name();
    let (main_lists, other_lists): (Vec<_>, Vec<_>) =
        found.lists.iter().partition(|list| Some(list.name) == main_name);
    let Some(last_main_list) = main_lists.last() else { return Ok(None) };
    let main_stories = main_lists.iter().flat_map(|list| &list.array.elements);
    let schema = select_schema(&Vec::from_iter(main_stories.filter_map(ast::Value::as_object)));

    let mut story_reader = StoryReader { reader, schema: &schema, namespace, records: Vec::new() };
    for list in &main_lists {
        story_reader.read_list(&reader.convert_to_objects(list.array, list.name)?, None)?;
    }
    for list in &other_lists {
        let stories = reader.convert_to_objects(list.array, list.name)?;
        story_reader.read_list(&stories, Some(&format!("it is in the list `{}`", list.name)))?;
    }
    Ok(Some(RecordList {
        records: story_reader.records,
        context: found.descriptions.join("\n\n"),
        array_span: get_span(last_main_list.array),
        schema,
    }))
}

/// If no story has `passes`, the schema uses `status`, as the other `stories` spell it.
fn select_schema(stories: &[&Object]) -> Schema {
    if stories.is_empty() || stories.iter().any(|story| story.get(PASSES_MEMBER).is_some()) {
        return PASSES_SCHEMA;
    }
    let find_spelling = |predicate: fn(&str) -> bool, default: &str| {
        let mut names = stories.iter().filter_map(|story| story.get_string(STATUS_MEMBER));
        let name = names.find(|name| predicate(&name.value));
        Cow::Owned(name.map_or(default, |name| &name.value).to_owned())
    };
    Schema {
        status_member: STATUS_MEMBER,
        done_status: find_spelling(|name| parse_status(name) == ItemStatus::Done, "done"),
        open_status: find_spelling(|name| contains_word(INITIAL_STATUSES, name), "pending"),
        encode_status: |name| name.into(),
        ..PASSES_SCHEMA
    }
}

struct StoryReader<'a, 'b> {
    reader: &'b JsonReader<'a>,
    schema: &'b Schema,
    namespace: &'a str,
    records: Vec<Record>,
}

impl<'a> StoryReader<'a, '_> {
    /// Adds `stories` after the earlier lists. With an `exclusion_reason`, none of them can run.
    fn read_list(
        &mut self,
        stories: &[&'a Object<'a>],
        exclusion_reason: Option<&str>,
    ) -> Result<()> {
        // Each phase may number its priorities from 1 again.
        let earlier_priorities = self.records.iter().map(|record| record.item.priority);
        let first_priority = earlier_priorities.max().unwrap_or_default();
        let mut priority = 0;
        for &story in stories {
            // A story without a priority follows the story above it.
            let priority_text = self.reader.read_optional(story, "priority")?;
            priority = priority_text.map_or(priority, parse_priority);
            let mut item = self.read_story(story)?;
            item.priority = first_priority.saturating_add(priority);
            if let Some(reason) = exclusion_reason.filter(|_| !item.status.is_finished()) {
                item.status = ItemStatus::Excluded(reason.into());
            }
            let span = get_span(story);
            self.records.push(Record { item: Rc::new(item), span, parent_offset: None });
        }
        Ok(())
    }

    fn read_story(&self, story: &'a Object<'a>) -> Result<TrackerItem> {
        let reader = self.reader;
        let status = self.read_status(story)?;
        let status_name = match reader.read_optional(story, STATUS_MEMBER)? {
            Some(name) if self.schema.status_member == STATUS_MEMBER => name.to_owned(),
            _ => (status == ItemStatus::Done).to_string(),
        };
        let dependency_member =
            DEPENDENCY_MEMBERS.into_iter().find(|name| get_member(story, name).is_some());
        let dependencies =
            dependency_member.map(|name| reader.read_ids(story, name)).transpose()?;
        let omitted_names = Vec::from_iter(METADATA_MEMBERS.into_iter().chain(dependency_member));
        let (body, notes) = reader.format_members(story, &omitted_names);
        let title = reader.read_title(story)?;
        let id = reader.read_optional(story, "id")?.filter(|id| !id.trim().is_empty());
        Ok(TrackerItem {
            id: id.map_or_else(|| (self.records.len() + 1).to_string(), String::from),
            // A position changes when a story is inserted.
            key_id: id.is_none().then(|| title.into()),
            namespace: self.namespace.into(),
            title: title.into(),
            body,
            status,
            status_name,
            dependencies: dependencies.into_iter().flatten().map(String::from).collect(),
            // Without the member, the order of the priorities is the only record of the dependencies.
            lists_all_dependencies: dependency_member.is_some(),
            notes,
            line: reader.get_line(story),
            ..TrackerItem::default()
        })
    }

    fn read_status(&self, story: &'a Object<'a>) -> Result<ItemStatus> {
        let passes = self.reader.read_boolean(story, PASSES_MEMBER)?;
        let name = self.reader.read_optional(story, STATUS_MEMBER)?.filter(|name| !name.is_empty());
        let status = match (passes, name) {
            (Some(true), _) => ItemStatus::Done,
            (Some(false), None) => ItemStatus::Open,
            // The members contradict each other.
            (Some(false), Some(name)) if parse_status(name) == ItemStatus::Done => {
                ItemStatus::from_excluded_name(name)
            }
            (_, Some(name)) => parse_status(name),
            (None, None) => {
                let message = "the story has neither `passes` nor `status`";
                return Err(self.reader.create_error(story, message));
            }
        };
        let is_blocked = story.get_boolean("blocked").is_some_and(|literal| literal.value);
        if status == ItemStatus::Open && is_blocked {
            return Ok(ItemStatus::Excluded("it is blocked".into()));
        }
        Ok(status)
    }
}

/// Parses `2`, `P2`, `P2-Medium` or a name such as `high`.
fn parse_priority(text: &str) -> u32 {
    let digits = text.trim_start_matches(['P', 'p']).split(['.', '-', ' ', ':']).next();
    digits.and_then(|digits| digits.parse().ok()).unwrap_or_else(|| rank_priority(Some(text)))
}
