//! Parses, edits and creates the file of one task.

use std::rc::Rc;

use anyhow::Result;
use jiff::Timestamp;

use super::config::BacklogConfig;
use super::notes::{add_notes, escape_markers, extract_notes};
use super::yaml::{YamlMapping, create_error, format_scalar};
use crate::plan::{StatusChange, TaskKey, decode_plan_file};
use crate::tracker::editing::{NewItem, apply_splices};
use crate::tracker::item::TrackerItem;

const DELIMITER: &str = "---";
const MAX_FILE_TITLE_CHARACTERS: usize = 50;

pub struct TaskFile {
    pub content: Rc<Vec<u8>>,
    /// Its `location` is the name of the file.
    pub item: Rc<TrackerItem>,
    pub normalized_id: String,
    /// The position on the board, then the numbers of the id.
    pub sort_key: (i64, Vec<u64>),
}

impl TaskFile {
    pub fn parse(name: &str, content: Rc<Vec<u8>>, config: &BacklogConfig) -> Result<Self> {
        let text = decode_plan_file(&content)?.text;
        let (front_matter, body) = split_front_matter(&text)?;
        let read_required = |key: &str| {
            let value = front_matter.read_scalar(key)?;
            value.ok_or_else(|| create_error(1, &format!("the front matter has no `{key}`")))
        };
        let status_name = front_matter.read_scalar("status")?;
        let status_name = status_name.unwrap_or_else(|| config.default_status.clone());
        let priority = front_matter.read_scalar("priority")?.unwrap_or_default();
        let ordinal = front_matter.read_scalar("ordinal")?.and_then(|text| text.parse().ok());
        let (body, notes) = extract_notes(body);
        let id = read_required("id")?;
        let normalized_id = config.normalize_id(&id);
        let item = TrackerItem {
            id,
            // Backlog.md ignores the case and the padding of an id, and displays it in upper case.
            key_id: Some(normalized_id.clone()),
            title: read_required("title")?,
            body: format_body(&body),
            status: config.classify_status(&status_name),
            status_name,
            priority: config.rank_priority(&priority),
            dependencies: front_matter.read_list("dependencies")?,
            lists_all_dependencies: true,
            parent: front_matter.read_scalar("parent_task_id")?,
            notes,
            location: name.to_owned(),
            ..TrackerItem::default()
        };
        let numbers = item.id.split(['-', '.']).filter_map(|part| part.parse().ok());
        Ok(Self {
            content,
            normalized_id,
            sort_key: (ordinal.map_or(i64::MAX, |ordinal: f64| ordinal as i64), numbers.collect()),
            item: Rc::new(item),
        })
    }

    /// Returns the file with `change` applied, or `None` if it is not pending. `key` is the task's.
    pub fn apply_change(
        &self,
        key: &TaskKey,
        change: StatusChange,
        config: &BacklogConfig,
        time: Timestamp,
    ) -> Option<Vec<u8>> {
        let is_completion = matches!(change, StatusChange::Complete { .. });
        if self.item.status.is_finished() == is_completion {
            return None;
        }
        let status_name = match change {
            StatusChange::Complete { .. } => &config.done_status,
            StatusChange::Reopen { .. } => &config.default_status,
            StatusChange::RevertTo(earlier) => {
                earlier.find_status_name(key).unwrap_or(&config.default_status)
            }
        };
        let source = decode_plan_file(&self.content).ok()?;
        let (front_matter, _) = split_front_matter(&source.text).ok()?;
        let splices = vec![
            front_matter.set_scalar("status", status_name, "title")?,
            front_matter.set_scalar("updated_date", &format_date(time), "created_date")?,
        ];
        let text = apply_splices(&source.text, splices);
        Some(source.encode(&match change {
            StatusChange::Complete { notes } => add_notes(&text, notes),
            _ => extract_notes(&text).0,
        }))
    }
}

/// Returns the front matter of `text`, and the rest.
fn split_front_matter(text: &str) -> Result<(YamlMapping<'_>, &str)> {
    let mut lines = text.split_inclusive('\n');
    let Some(first_line) = lines.next().filter(|line| line.trim_end() == DELIMITER) else {
        return Err(create_error(1, "the task has no front matter, which starts with `---`"));
    };
    let mut offset = first_line.len();
    for line in lines {
        if line.trim_end() == DELIMITER {
            let front_matter = YamlMapping::split(text, first_line.len()..offset);
            return Ok((front_matter, &text[offset + line.len()..]));
        }
        offset += line.len();
    }
    Err(create_error(1, "the front matter is not closed by a line with `---`"))
}

/// Returns `body` with line feeds, and without the comments that delimit its sections.
fn format_body(body: &str) -> String {
    let is_marker = |line: &str| {
        line.starts_with("<!-- ") && (line.ends_with(":BEGIN -->") || line.ends_with(":END -->"))
    };
    Vec::from_iter(body.lines().filter(|line| !is_marker(line))).join("\n")
}

/// Backlog.md stores dates in UTC.
fn format_date(time: Timestamp) -> String {
    time.strftime("%Y-%m-%d %H:%M").to_string()
}

/// Returns the name, without a directory, and the content of the file of a new task.
pub fn format_new_file(
    id: &str,
    item: &NewItem,
    config: &BacklogConfig,
    time: Timestamp,
) -> (String, String) {
    let words = item.title.split(|character: char| !character.is_alphanumeric());
    let file_title = Vec::from_iter(words.filter(|word| !word.is_empty())).join("-");
    let file_title: String = file_title.chars().take(MAX_FILE_TITLE_CHARACTERS).collect();
    let file_id = id.to_lowercase().replace('/', "-");

    let [id, title, status, date] =
        [id, &item.title, &config.default_status, &format_date(time)].map(format_scalar);
    let mut content = format!(
        "---\nid: {id}\ntitle: {title}\nstatus: {status}\nassignee: []\ncreated_date: {date}\n\
         labels: []\ndependencies: []\n---\n"
    );
    if !item.description.is_empty() {
        content += &format!(
            "\n## Description\n\n<!-- SECTION:DESCRIPTION:BEGIN -->\n{}\n<!-- SECTION:DESCRIPTION:END -->\n",
            escape_markers(&item.description)
        );
    }
    (format!("{file_id} - {file_title}.md"), content)
}
