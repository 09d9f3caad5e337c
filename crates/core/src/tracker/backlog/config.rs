//! The settings of a Backlog.md project that decide which tasks run, and in which order.

use anyhow::Result;

use super::yaml::YamlMapping;
use crate::plan::decode_plan_file;
use crate::tracker::item::ItemStatus;

const DEFAULT_STATUSES: [&str; 3] = ["To Do", "In Progress", "Done"];
const DEFAULT_PRIORITIES: [&str; 4] = ["critical", "high", "medium", "low"];
/// The statuses that follow a finished one on a board.
const RELEASED_STATUSES: [&str; 4] = ["released", "shipped", "deployed", "merged"];

#[derive(Debug, PartialEq)]
pub struct BacklogConfig {
    pub project_name: Option<String>,
    /// The part of an id before its hyphen, in lower case.
    pub task_prefix: String,
    /// The status of a new or reopened task.
    pub default_status: String,
    pub done_status: String,
    /// The highest first.
    priorities: Vec<String>,
}

impl BacklogConfig {
    pub fn parse(content: &[u8]) -> Result<Self> {
        let text = decode_plan_file(content)?.text.replace("\r\n", "\n").replace('\r', "\n");
        let mapping = YamlMapping::split(&text, 0..text.len());
        let read_list = |key: &str, default: &[&str]| -> Result<Vec<String>> {
            let list = mapping.read_list(key)?;
            Ok(if list.is_empty() {
                default.iter().map(|&name| name.into()).collect()
            } else {
                list
            })
        };
        let statuses = read_list("statuses", &DEFAULT_STATUSES)?;
        let default_status =
            mapping.read_scalar("default_status")?.unwrap_or_else(|| statuses[0].clone());
        let task_prefix = mapping.read_scalar("task_prefix")?.unwrap_or_else(|| "task".into());
        Ok(Self {
            project_name: mapping.read_scalar("project_name").unwrap_or_default(),
            task_prefix: task_prefix.to_lowercase(),
            done_status: select_done_status(&statuses, &default_status).to_owned(),
            default_status,
            priorities: read_list("priorities", &DEFAULT_PRIORITIES)?,
        })
    }

    pub fn classify_status(&self, name: &str) -> ItemStatus {
        match ItemStatus::from_name(name) {
            ItemStatus::Excluded(_) if contains_name(&[&self.default_status], name) => {
                ItemStatus::Open
            }
            ItemStatus::Excluded(_)
                if contains_name(&[&self.done_status], name)
                    || contains_name(&RELEASED_STATUSES, name) =>
            {
                ItemStatus::Done
            }
            status => status,
        }
    }

    /// A task without a known priority is ranked last.
    pub fn rank_priority(&self, name: &str) -> u32 {
        self.priorities.iter().take_while(|priority| !contains_name(&[priority], name)).count()
            as u32
    }

    /// Returns the spelling of `id` that ignores case, zero padding and an omitted prefix.
    pub fn normalize_id(&self, id: &str) -> String {
        let id = id.to_lowercase();
        let (prefix, numbers) =
            id.rsplit_once('-').unwrap_or((self.task_prefix.as_str(), id.as_str()));
        let numbers: Vec<_> = numbers.split('.').map(|part| part.trim_start_matches('0')).collect();
        format!("{prefix}-{}", numbers.join("."))
    }
}

/// Backlog.md takes the last status for the finished one. Projects also list statuses such as
/// "Abandoned" after "Done", so a name that has a usual meaning keeps it.
fn select_done_status<'a>(statuses: &'a [String], default_status: &str) -> &'a str {
    let is_unknown = |name: &&String| {
        matches!(ItemStatus::from_name(name), ItemStatus::Excluded(_))
            && !contains_name(&[default_status], name)
    };
    let is_cancelled =
        |name: &String| matches!(ItemStatus::from_name(name), ItemStatus::Cancelled(_));
    let named = statuses.iter().find(|name| ItemStatus::from_name(name) == ItemStatus::Done);
    let last = statuses.iter().rfind(|name| !is_cancelled(name)).filter(is_unknown);
    named.or(last).map_or("Done", String::as_str)
}

fn contains_name(names: &[&str], name: &str) -> bool {
    names.iter().any(|candidate| {
        candidate.chars().flat_map(char::to_lowercase).eq(name.chars().flat_map(char::to_lowercase))
    })
}
