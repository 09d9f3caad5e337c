//! Reads the diff of a task, for `tickoff diff`, `watch` and the dashboard.

use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;
use tickoff_sys::git::{Git, Patch, PatchLimits};
use tickoff_util::diagnostic::error_with_hint;
use tickoff_util::text::escape_control_characters;

use super::report::{StatusReport, TaskStatus, TaskView};
use crate::slots::read_live_patch;

/// Where a task's work is. It owns its data, so that the report can change while git runs.
pub struct DiffRequest {
    root: PathBuf,
    excluded_paths: Vec<PathBuf>,
    commits: Vec<String>,
    /// The ref under which the task's unlanded work is saved, if it has any.
    work_ref: Option<String>,
    pending_commit: Option<String>,
    state: TaskStatus,
    max_bytes: usize,
}

/// The state of the newest part of a diff.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum DiffKind {
    Landed,
    Pending,
    Saved,
    Running,
}

#[derive(Debug, Serialize)]
pub struct TaskDiff {
    pub kind: DiffKind,
    /// Each landed commit, oldest first, and then any unlanded work.
    pub parts: Vec<DiffPart>,
    /// Whether the diff exceeds the request's `max_bytes`, so that its end is missing.
    pub is_truncated: bool,
}

#[derive(Debug, Serialize)]
pub struct DiffPart {
    /// Text such as "Follow-up commit 1a2b3c4".
    pub title: String,
    /// `None` for the files of a running agent.
    pub commit: Option<String>,
    /// A unified diff without the plan, in which control characters are visible symbols.
    pub patch: String,
}

impl DiffRequest {
    pub fn new(report: &StatusReport, task: &TaskView, max_bytes: usize) -> Self {
        let has_landed = matches!(task.state, TaskStatus::Landed | TaskStatus::Done);
        // A running or killed task has not reported its ref.
        let default_ref = || Some(format!("{}{}", report.work_ref_prefix.as_ref()?, task.key));
        let work_ref = task.get_work_ref().map(str::to_owned).or_else(default_ref);
        Self {
            root: report.root.clone(),
            excluded_paths: Vec::from_iter(report.plan_path.clone()),
            commits: task.commits.clone(),
            work_ref: work_ref.filter(|_| !has_landed),
            pending_commit: task.pending.as_ref().map(|pending| pending.commit.clone()),
            state: task.state,
            max_bytes,
        }
    }
}

pub async fn read_task_diff(request: &DiffRequest) -> Result<TaskDiff> {
    let git = Git::new(&request.root);
    let mut diff = TaskDiff { kind: DiffKind::Landed, parts: Vec::new(), is_truncated: false };
    let mut limits =
        PatchLimits { excluded_paths: &request.excluded_paths, max_bytes: request.max_bytes };
    for (index, resolved) in git.resolve_commits(&request.commits).await?.into_iter().enumerate() {
        let commit = resolved.ok_or_else(|| {
            error_with_hint(
                format!("the repository no longer has the commit {:.7}", request.commits[index]),
                "if the branch was rewritten, find the task with `git log --grep Tickoff-Task`",
            )
        })?;
        let patch = git.read_commit_patch(&commit, &limits).await?;
        limits.max_bytes = limits.max_bytes.saturating_sub(patch.text.len());
        let noun = if index == 0 { "Commit" } else { "Follow-up commit" };
        diff.add_part(format!("{noun} {commit:.7}"), Some(commit), &patch);
        if diff.is_truncated {
            return Ok(diff);
        }
    }
    let Some(work_ref) = &request.work_ref else { return Ok(diff) };
    if let Some(commit) = &request.pending_commit {
        let patch = git.read_commit_patch(commit, &limits).await?;
        diff.kind = DiffKind::Pending;
        diff.add_part(format!("Pending commit {commit:.7}"), Some(commit.clone()), &patch);
    } else if let Some(patch) = read_live_patch(&request.root, work_ref, &limits).await? {
        let is_running = matches!(request.state, TaskStatus::Running | TaskStatus::Landing);
        diff.kind = if is_running { DiffKind::Running } else { DiffKind::Saved };
        diff.add_part("Work in progress".into(), None, &patch);
    } else if let Some(commit) = git.resolve_commits(&[work_ref]).await?.pop().flatten() {
        diff.kind = DiffKind::Saved;
        let patch = git.read_commit_patch(&commit, &limits).await?;
        diff.add_part(format!("Saved work {commit:.7}"), Some(commit), &patch);
    }
    Ok(diff)
}

impl TaskDiff {
    fn add_part(&mut self, title: String, commit: Option<String>, patch: &Patch) {
        self.is_truncated = patch.is_truncated;
        self.parts.push(DiffPart { title, commit, patch: escape_control_characters(&patch.text) });
    }
}
