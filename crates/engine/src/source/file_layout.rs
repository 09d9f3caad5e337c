//! Recognizes the format of a file or a directory, and reads the tracker's settings around it.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use tickoff_core::markdown::MarkdownFormat;
use tickoff_core::plan::PlanFormat;
use tickoff_core::tracker::{BacklogFormat, JsonFormat};
use tickoff_sys::fs::ignore_not_found;
use tickoff_util::diagnostic::error_with_hint;

use super::file_store::FileStore;

const PLAN_HINT: &str = "specify a Markdown file with `- [ ]` tasks, or try `tickoff demo`";
pub(super) const BACKLOG_DIRECTORIES: [&str; 2] = ["backlog", ".backlog"];
pub(super) const TASK_MASTER_DIRECTORY: &str = ".taskmaster";
const TASK_MASTER_FILE: &str = "tasks/tasks.json";
const BACKLOG_ROOT_CONFIG: &str = "backlog.config.yml";

/// Where a plan's files are, and how they are parsed.
pub struct FileLayout {
    /// The value of [`super::TaskSource::path`].
    pub path: PathBuf,
    pub store: FileStore,
    pub format: Box<dyn PlanFormat>,
}

impl FileLayout {
    /// Fails if `path` is neither a file nor a tracker's directory.
    pub fn detect(path: &Path) -> Result<Self> {
        let path = path.canonicalize().map_err(|error| error_with_hint(error, PLAN_HINT))?;
        if path.is_file() {
            return Ok(Self::for_file(path));
        }
        if !path.is_dir() {
            return Err(error_with_hint("it is not a regular file", PLAN_HINT));
        }
        if path.ends_with(TASK_MASTER_DIRECTORY) {
            return Self::detect(&path.join(TASK_MASTER_FILE));
        }
        let is_tasks_directory = path.ends_with(BacklogFormat::TASKS_DIRECTORY);
        Self::for_backlog(path.parent().filter(|_| is_tasks_directory).unwrap_or(&path))
    }

    /// Like [`Self::detect`], but the plan's file need not exist. `path` must be absolute, and its
    /// directory must contain no symbolic links.
    pub fn detect_missing(path: PathBuf) -> Self {
        Self::detect(&path).unwrap_or_else(|_| {
            let is_directory = path.ends_with(TASK_MASTER_DIRECTORY);
            Self::for_file(if is_directory { path.join(TASK_MASTER_FILE) } else { path })
        })
    }

    fn for_file(path: PathBuf) -> Self {
        let is_json = path.extension().is_some_and(|name| name.eq_ignore_ascii_case("json"));
        let format: Box<dyn PlanFormat> = if is_json {
            Box::new(JsonFormat { current_tag: read_task_master_tag(&path) })
        } else {
            Box::new(MarkdownFormat)
        };
        Self { store: FileStore::for_file(path.clone()), path, format }
    }

    fn for_backlog(directory: &Path) -> Result<Self> {
        // Only the tasks are protected from agents, which may write to `docs` and `decisions`.
        let path = directory.join(BacklogFormat::TASKS_DIRECTORY);
        let root_config = read_backlog_root_config(directory)?;
        let is_backlog = root_config.is_some()
            || BACKLOG_DIRECTORIES.iter().any(|name| directory.ends_with(name))
            || directory.join("config.yml").is_file();
        if !is_backlog {
            return Err(error_with_hint(
                "this directory is in an unknown format: a Backlog.md directory has `config.yml` and the directory `tasks`",
                "specify such a directory, or the file that lists the tasks",
            ));
        }
        // git does not keep an empty directory.
        if !path.is_dir() {
            return Err(error_with_hint(
                "this Backlog.md directory has no tasks: the directory `tasks` does not exist",
                "create one with `backlog task create TITLE`",
            ));
        }
        let store = FileStore::for_directory(directory.into(), BacklogFormat::INPUTS);
        Ok(Self { path, store, format: Box::new(BacklogFormat::new(root_config)) })
    }
}

/// Returns when a file of the plan at `path` last changed, without parsing any. Returns `None` for
/// a plan that is not stored in files.
pub fn read_plan_modification_time(path: &Path) -> Option<SystemTime> {
    FileLayout::detect(path).ok()?.store.read_modification_time()
}

/// Returns the tag that `task-master` uses for the file at `path`. Like it, ignores a malformed state.
fn read_task_master_tag(path: &Path) -> Option<String> {
    let directory = path.ancestors().nth(2).filter(|path| path.ends_with(TASK_MASTER_DIRECTORY))?;
    if let Some(tag) = std::env::var("TASKMASTER_TAG").ok().filter(|tag| !tag.is_empty()) {
        return Some(tag);
    }
    let content = std::fs::read(directory.join("state.json")).ok()?;
    let state: serde_json::Value = serde_json::from_slice(&content).ok()?;
    state["currentTag"].as_str().map(String::from)
}

/// Returns the configuration that a project can keep in its root, outside `directory`.
fn read_backlog_root_config(directory: &Path) -> Result<Option<Vec<u8>>> {
    // A directory with its own configuration can belong to a project inside another one.
    let max_depth = if directory.join("config.yml").is_file() { 1 } else { usize::MAX };
    for ancestor in directory.ancestors().skip(1).take(max_depth) {
        let content = ignore_not_found(fs_err::read(ancestor.join(BACKLOG_ROOT_CONFIG)))?;
        if content.is_some() || ancestor.join(".git").exists() {
            return Ok(content);
        }
    }
    Ok(None)
}
