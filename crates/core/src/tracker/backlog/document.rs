//! One version of a Backlog.md directory. A file is parsed again only if it has changed.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use anyhow::{Context, Result};
use jiff::Timestamp;
use tickoff_util::text::truncate_line;

use super::config::BacklogConfig;
use super::task_file::{TaskFile, format_new_file};
use crate::plan::{
    FileEdit, NewTask, Plan, PlanDocument, PlanEdit, PlanFiles, PlanFormat, StatusChange,
    StatusUpdate, Task, TaskKey,
};
use crate::tracker::content::TrackerContent;
use crate::tracker::editing::{NewItem, classify_versions, list_next_ids};
use crate::tracker::item::{ItemStatus, TrackerItem};

const CONFIG_FILES: [&str; 2] = ["config.yml", "config.yaml"];
const COMPLETED_DIRECTORY: &str = "completed";

#[derive(Default)]
pub struct BacklogFormat {
    /// The content of the project's `backlog.config.yml`, which replaces the directory's configuration.
    root_config: Option<Vec<u8>>,
    last_version: RefCell<Option<Rc<BacklogPlan>>>,
}

impl BacklogFormat {
    pub const TASKS_DIRECTORY: &str = "tasks";
    /// The files and directories to read. Tasks that were moved away can still be dependencies.
    pub const INPUTS: &[&str] = &[
        Self::TASKS_DIRECTORY,
        COMPLETED_DIRECTORY,
        "archive/tasks",
        CONFIG_FILES[0],
        CONFIG_FILES[1],
    ];

    pub fn new(root_config: Option<Vec<u8>>) -> Self {
        Self { root_config, last_version: RefCell::default() }
    }

    fn parse_config(&self, files: &PlanFiles) -> Result<BacklogConfig> {
        if let Some(content) = &self.root_config {
            return BacklogConfig::parse(content).context("backlog.config.yml");
        }
        match CONFIG_FILES.iter().find_map(|&name| files.get_key_value(name)) {
            Some((name, content)) => BacklogConfig::parse(content).context(name.clone()),
            None => BacklogConfig::parse(b""),
        }
    }
}

impl PlanFormat for BacklogFormat {
    fn parse(&self, files: &PlanFiles, _previous: Option<&Plan>) -> Result<Rc<dyn PlanDocument>> {
        let config = self.parse_config(files)?;
        let last_version = self.last_version.borrow().clone();
        let reusable = last_version.filter(|version| version.config == config);
        let version = Rc::new(BacklogPlan::parse(files, config, reusable.as_deref())?);
        self.last_version.replace(Some(version.clone()));
        Ok(version)
    }
}

struct BacklogPlan {
    config: BacklogConfig,
    /// The active, completed and archived tasks by file name.
    files: HashMap<String, Rc<TaskFile>>,
    plan: Rc<Plan>,
}

impl BacklogPlan {
    fn parse(contents: &PlanFiles, config: BacklogConfig, previous: Option<&Self>) -> Result<Self> {
        let mut files = HashMap::with_capacity(contents.len());
        let mut warnings = Vec::new();
        for (name, content) in contents {
            let is_active = is_in_directory(name, BacklogFormat::TASKS_DIRECTORY);
            let unchanged = previous.and_then(|previous| previous.files.get(name));
            if let Some(file) = unchanged.filter(|file| file.content == *content) {
                files.insert(name.clone(), file.clone());
            } else if has_task_name(name, &config) {
                match TaskFile::parse(name, content.clone(), &config) {
                    Ok(file) => _ = files.insert(name.clone(), Rc::new(file)),
                    Err(error) if is_active => return Err(error.context(format_name(name))),
                    Err(_) => {}
                }
            } else if is_active && !name.to_lowercase().ends_with("/readme.md") {
                match parse_misnamed_task(name, content, &config) {
                    Some(file) => _ = files.insert(name.clone(), Rc::new(file)),
                    None => warnings.push(format!(
                        "{} is not run, because its name starts with no task id",
                        format_name(name)
                    )),
                }
            }
        }
        let context = config.project_name.iter().map(|name| format!("# {name}")).collect();
        let items = list_items(&files, &config);
        let plan = Rc::new(TrackerContent { items, context, warnings }.into_plan());
        Ok(Self { config, files, plan })
    }

    /// Returns the ids of `items`, and their files.
    fn create_files(&self, items: &[NewItem], time: Timestamp) -> (Vec<String>, Vec<FileEdit>) {
        let old_ids = self.files.values().map(|file| file.item.id.as_str());
        let default_id = format!("{}-0", self.config.task_prefix.to_uppercase());
        let ids = list_next_ids(old_ids, &default_id, items.len());
        let edits = ids.iter().zip(items).map(|(id, item)| {
            let (name, content) = format_new_file(id, item, &self.config, time);
            let name = format!("{}/{name}", BacklogFormat::TASKS_DIRECTORY);
            FileEdit { name, content: content.into_bytes() }
        });
        let edits = edits.collect();
        (ids, edits)
    }

    fn parse_file(&self, content: &[u8]) -> Option<TaskFile> {
        TaskFile::parse("", Rc::new(content.to_vec()), &self.config).ok()
    }
}

fn is_in_directory(name: &str, directory: &str) -> bool {
    name.strip_prefix(directory).is_some_and(|rest| rest.starts_with('/'))
}

fn has_task_name(name: &str, config: &BacklogConfig) -> bool {
    let file_name = name.rsplit('/').next().unwrap_or_default();
    file_name.split_once('-').is_some_and(|(prefix, rest)| {
        prefix.eq_ignore_ascii_case(&config.task_prefix)
            || prefix.chars().all(char::is_alphabetic) && rest.starts_with(char::is_numeric)
    })
}

/// Backlog.md does not show such a task, so it is not run. Returns `None` if `content` is no task.
fn parse_misnamed_task(
    name: &str,
    content: &Rc<Vec<u8>>,
    config: &BacklogConfig,
) -> Option<TaskFile> {
    let mut file = TaskFile::parse(name, content.clone(), config).ok()?;
    if !file.item.status.is_finished() {
        let reason = format!("the name of its file {name} starts with no task id");
        Rc::make_mut(&mut file.item).status = ItemStatus::Excluded(reason);
    }
    Some(file)
}

fn format_name(name: &str) -> String {
    truncate_line(name, usize::MAX)
}

/// Returns the active tasks in the order of the board, with their references resolved.
fn list_items(
    files: &HashMap<String, Rc<TaskFile>>,
    config: &BacklogConfig,
) -> Vec<Rc<TrackerItem>> {
    let (mut active, moved): (Vec<_>, Vec<_>) = files
        .values()
        .partition(|file| is_in_directory(&file.item.location, BacklogFormat::TASKS_DIRECTORY));
    active.sort_by(|a, b| (&a.sort_key, &a.item.location).cmp(&(&b.sort_key, &b.item.location)));

    // For each normalized id, the id of the active task, or `None` if it is finished and moved away.
    let mut ids: HashMap<&str, Option<&String>> = HashMap::with_capacity(files.len());
    let is_finished = |item: &TrackerItem| {
        item.status == ItemStatus::Done || is_in_directory(&item.location, COMPLETED_DIRECTORY)
    };
    let finished = moved.iter().filter(|file| is_finished(&file.item));
    ids.extend(finished.map(|file| (file.normalized_id.as_str(), None)));
    ids.extend(active.iter().rev().map(|file| (file.normalized_id.as_str(), Some(&file.item.id))));
    let resolve_id = |id: &String| {
        ids.get(config.normalize_id(id).as_str()).copied().unwrap_or(Some(id)).cloned()
    };

    let resolve_item = |file: &&Rc<TaskFile>| {
        let item = &file.item;
        let dependencies: Vec<_> = item.dependencies.iter().filter_map(resolve_id).collect();
        let parent = item.parent.as_ref().and_then(resolve_id);
        if dependencies == item.dependencies && parent == item.parent {
            return item.clone();
        }
        Rc::new(TrackerItem { dependencies, parent, ..TrackerItem::clone(item) })
    };
    active.iter().map(resolve_item).collect()
}

impl PlanDocument for BacklogPlan {
    fn plan(&self) -> &Rc<Plan> {
        &self.plan
    }

    fn get_file_name<'a>(&self, task: &'a Task) -> &'a str {
        &task.location
    }

    fn edit_status(&self, task: &Task, change: StatusChange, time: Timestamp) -> Option<Vec<u8>> {
        self.files.get(&task.location)?.apply_change(&task.key, change, &self.config, time)
    }

    fn edit_statuses_in(
        &self,
        content: &[u8],
        _plan: &Plan,
        updates: &[StatusUpdate],
        time: Timestamp,
    ) -> Option<Vec<u8>> {
        // A file has one task.
        let update = updates.last()?;
        self.parse_file(content)?.apply_change(&update.task, update.to_change(), &self.config, time)
    }

    fn classify_file_edit(&self, old: Option<&[u8]>, edit: &FileEdit, key: &TaskKey) -> PlanEdit {
        let [old, new] = [old, Some(edit.content.as_slice())].map(|content| {
            let items = vec![self.parse_file(content?)?.item];
            Some(TrackerContent { items, ..TrackerContent::default() }.into_plan())
        });
        // In a plan of one file, the task of a duplicate id has another key.
        let is_own_file = self.plan.get_task(key).is_some_and(|task| task.location == edit.name);
        let own_task = old.as_ref().filter(|_| is_own_file).and_then(|old| old.tasks.first());
        let local_key = own_task.map(|task| task.key.clone()).unwrap_or_default();
        classify_versions(old.as_ref(), new.as_ref(), &local_key)
    }

    fn append_tasks(
        &self,
        _section: &str,
        tasks: &[NewTask],
        time: Timestamp,
    ) -> Result<Vec<FileEdit>> {
        let items: Vec<_> = tasks.iter().map(NewItem::from_task).collect();
        Ok(self.create_files(&items, time).1)
    }

    fn add_task(&self, text: &str, time: Timestamp) -> Result<(String, Vec<FileEdit>)> {
        let (ids, edits) = self.create_files(&[NewItem::from_text(text)], time);
        Ok((ids.concat(), edits))
    }
}
