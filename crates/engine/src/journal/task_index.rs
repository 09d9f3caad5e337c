//! The plan's tasks as a runner last read them. Status views need it for tasks that have no event yet.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use tickoff_core::plan::{Exclusion, Graph, Plan, Task, TaskKey};
use tickoff_sys::fs;
use tickoff_sys::sandbox::SandboxAllowlist;
use tickoff_util::secrets::redact_line;
use tickoff_util::shell_command::ShellCommand;

use crate::state_paths;

/// Reports show whole titles, so this only limits a line that is no title, such as pasted data.
const MAX_TITLE_LENGTH: usize = 10_000;

/// The tasks of a plan at the time `indexed_at`, in plan order.
#[derive(Deserialize, Serialize)]
pub struct TaskIndex {
    format: u32,
    #[serde(rename = "at")]
    pub indexed_at: Timestamp,
    pub tasks: Vec<TaskIndexEntry>,
    #[serde(rename = "terms")]
    pub landing_config: LandingConfig,
}

#[derive(Deserialize, Serialize)]
pub struct TaskIndexEntry {
    pub key: TaskKey,
    pub id: String,
    pub title: String,
    /// The heading above the task, or else its parent item.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub section: Option<String>,
    #[serde(rename = "done")]
    pub is_done: bool,
    pub is_manual: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exclusion: Option<Exclusion>,
    /// Indices of the tasks that it waits for.
    #[serde(rename = "after")]
    pub dependency_indices: Vec<usize>,
}

/// The settings with which the plan's tasks land, and therefore also with which they are undone.
#[derive(Clone, Deserialize, Serialize)]
pub struct LandingConfig {
    pub plan: PathBuf,
    pub checks: Vec<ShellCommand>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub check_report_globs: Vec<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub tolerates_known_failures: bool,
    pub setup: Option<ShellCommand>,
    pub links: Vec<PathBuf>,
    #[serde(default)]
    pub slot_directory: Option<PathBuf>,
    #[serde(rename = "step_limit")]
    pub command_timeout: Duration,
    pub sandbox: Option<SandboxAllowlist>,
    /// Whether the branch only follows its remote, as with `--pr-per-task`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub uses_pull_requests: bool,
    /// Whether `checks` is empty because a command contains a secret.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub omits_checks: bool,
    /// Whether `setup` is `None` because the command contains a secret.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub omits_setup: bool,
}

impl TaskIndex {
    /// `at` is the time just before the plan was read.
    pub fn new(plan: &Plan, graph: &Graph, landing_config: LandingConfig, at: Timestamp) -> Self {
        let format_title = |title: &str| redact_line(title, MAX_TITLE_LENGTH);
        let build_entry = |task: &Task| TaskIndexEntry {
            key: task.key.clone(),
            id: task.id.clone(),
            title: format_title(&task.title),
            section: Some(format_title(plan.get_section_title(task)))
                .filter(|title| !title.is_empty()),
            is_done: task.is_done,
            is_manual: task.is_manual,
            exclusion: task.exclusion.clone(),
            dependency_indices: Vec::new(),
        };
        let mut tasks: Vec<_> = plan.tasks.iter().map(build_entry).collect();
        for node in graph.sequence.iter().filter(|node| !plan.tasks[node.task_index].is_done) {
            tasks[node.task_index].dependency_indices = graph.list_abbreviated_predecessors(node);
        }
        Self { format: fs::FORMAT_VERSION, indexed_at: at, tasks, landing_config }
    }

    /// Copies the edges from and to done tasks from `previous`, because the graph may no longer have them.
    pub fn copy_completed_edges(&mut self, previous: &Self) {
        let indices_by_key: HashMap<_, _> = self
            .tasks
            .iter()
            .enumerate()
            .map(|(task_index, task)| (task.key.clone(), task_index))
            .collect();
        let map_index = |previous_index: &usize| {
            indices_by_key.get(&previous.tasks.get(*previous_index)?.key).copied()
        };
        for old in &previous.tasks {
            let Some(&index) = indices_by_key.get(&old.key) else { continue };
            let mut indices: Vec<_> = old.dependency_indices.iter().filter_map(map_index).collect();
            if !self.tasks[index].is_done {
                let current = &self.tasks[index].dependency_indices;
                indices.retain(|other| self.tasks[*other].is_done && !current.contains(other));
                indices.extend(current);
            }
            self.tasks[index].dependency_indices = indices;
        }
    }

    /// Returns the open tasks that are missing from `plan`, each with the index of the new task that has its id.
    pub fn find_reworded_tasks(&self, plan: &Plan) -> Vec<(&TaskKey, usize)> {
        let previous_keys: HashSet<_> = self.tasks.iter().map(|task| &task.key).collect();
        let current_keys: HashSet<_> = plan.tasks.iter().map(|task| &task.key).collect();
        let new =
            plan.tasks.iter().enumerate().filter(|(_, task)| !previous_keys.contains(&task.key));
        let mut by_id: HashMap<_, _> = new.map(|(index, task)| (&task.id, index)).collect();
        let removed =
            self.tasks.iter().filter(|task| !task.is_done && !current_keys.contains(&task.key));
        removed.filter_map(|task| Some((&task.key, by_id.remove(&task.id)?))).collect()
    }

    /// Returns the plan's path relative to `root`, or `None` if it is not below `root`.
    pub fn get_relative_plan_path(&self, root: &Path) -> Option<PathBuf> {
        let path = self.landing_config.plan.strip_prefix(root).ok()?;
        path.file_name().map(|_| path.to_owned())
    }

    /// Returns the file that stores the index of the run history `history_id`.
    pub fn get_path(state_directory: &Path, history_id: &str) -> PathBuf {
        state_paths::get_plans_directory(state_directory).join(format!("{history_id}.json"))
    }
}
