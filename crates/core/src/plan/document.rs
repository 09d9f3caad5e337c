//! The interface of a plan format that is stored in files: a parser, and editors that change no
//! byte without need.

use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::Result;
use jiff::Timestamp;
use tickoff_util::diagnostic::error_with_hint;
use tickoff_util::text::Document;

use super::graph::Graph;
use super::key::TaskKey;
use super::new_task::NewTask;
use super::task::Task;
use super::task_list::Plan;
use super::update::{PlanEdit, StatusChange, StatusUpdate};

pub const MAX_PLAN_BYTES: usize = 32 << 20;

/// The name of the file of a plan that is not a directory.
pub const SINGLE_FILE: &str = "";

/// The content of a plan's files by name. A name is [`SINGLE_FILE`], or a relative path in the
/// plan's directory. Versions share the content of unchanged files, so they compare quickly.
pub type PlanFiles = BTreeMap<String, Rc<Vec<u8>>>;

/// The new content of one file, which may not exist yet.
#[derive(Debug, PartialEq)]
pub struct FileEdit {
    pub name: String,
    pub content: Vec<u8>,
}

impl FileEdit {
    pub fn for_single_file(content: Vec<u8>) -> Self {
        Self { name: SINGLE_FILE.into(), content }
    }
}

pub trait PlanFormat {
    /// Parses `files`. Tasks that also exist in `previous` keep their keys.
    fn parse(&self, files: &PlanFiles, previous: Option<&Plan>) -> Result<Rc<dyn PlanDocument>>;
}

/// One parsed version of a plan's files. Each `task` parameter is a task of [`Self::plan`], and
/// each `time` is written by the formats that record when a task has changed.
pub trait PlanDocument {
    fn plan(&self) -> &Rc<Plan>;

    /// Returns what [`PlanFormat::parse`] would return for `files` after this version, if that is
    /// known without parsing them.
    fn derive_version(&self, _files: &PlanFiles) -> Option<Rc<dyn PlanDocument>> {
        None
    }

    /// Returns the name of the only file that a status change of `task` edits. `task` may be of
    /// any version.
    fn get_file_name<'a>(&self, _task: &'a Task) -> &'a str {
        SINGLE_FILE
    }

    /// Returns the task's file with `change` applied, or `None` if the change is not pending.
    fn edit_status(&self, task: &Task, change: StatusChange, time: Timestamp) -> Option<Vec<u8>>;

    /// Applies `updates`, whose keys are those of `plan`, to `content`, which is any version of
    /// their tasks' file. Returns `None` if no update is pending or `content` cannot be parsed.
    fn edit_statuses_in(
        &self,
        content: &[u8],
        plan: &Plan,
        updates: &[StatusUpdate],
        time: Timestamp,
    ) -> Option<Vec<u8>>;

    /// Classifies the `edit` that the agent of the task `key` made to the content `old`, which is
    /// `None` if the file did not exist.
    fn classify_file_edit(&self, old: Option<&[u8]>, edit: &FileEdit, key: &TaskKey) -> PlanEdit;

    /// Returns the edits that declare the inferred dependencies of `graph`.
    fn insert_dependencies(&self, _graph: &Graph) -> Result<Vec<FileEdit>> {
        Err(refuse_dependency_write())
    }

    /// Returns the edits that add `tasks`, under the title `section` if the format has sections.
    fn append_tasks(
        &self,
        section: &str,
        tasks: &[NewTask],
        time: Timestamp,
    ) -> Result<Vec<FileEdit>>;

    /// Returns the id of a new open task, and the edits that add it. The first line of `text` is
    /// its title, and the rest is its description.
    fn add_task(&self, text: &str, time: Timestamp) -> Result<(String, Vec<FileEdit>)>;
}

/// Fails if `content` exceeds [`MAX_PLAN_BYTES`] or is not valid text.
pub(crate) fn decode_plan_file(content: &[u8]) -> Result<Document> {
    if content.len() > MAX_PLAN_BYTES {
        return Err(error_with_hint(
            format!("the file is larger than the limit of {} MiB", MAX_PLAN_BYTES >> 20),
            "split it into several plans",
        ));
    }
    Document::decode(content)
}

/// Returns the error of a tracker to which inferred dependencies cannot be written.
pub fn refuse_dependency_write() -> anyhow::Error {
    error_with_hint(
        "--write changes only Markdown plans, and this plan is kept in a tracker",
        "run the command without --write, and declare the dependencies with the tracker's own tool",
    )
}
