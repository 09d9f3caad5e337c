//! Collects what `tickoff` without arguments shows: the project's plans and unfinished runs.

use std::path::{Component, Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;

use crate::project::ProjectLocation;
use crate::source::{DiscoveredPlan, discover_plans};
use crate::status::{ProjectState, RunPhase, StatusReport, TaskStatus};

const SEARCH_TIMEOUT: Duration = Duration::from_secs(1);
/// A Markdown file with one of these in its path is more likely to be meant as a plan.
const PLAN_KEYWORDS: [&str; 4] = ["plan", "task", "todo", "roadmap"];

pub struct Overview {
    pub is_repository: bool,
    /// The most relevant plan is first. Paths are relative to the current directory.
    pub plans: Vec<DiscoveredPlan>,
    pub is_search_complete: bool,
    /// The active runs, and then those that ended with work left, newest first.
    pub runs: Vec<StatusReport>,
}

pub async fn build_overview() -> Result<Overview> {
    let location = ProjectLocation::from_current_directory()?;
    let current_directory = location.root.join(&location.subdirectory);
    let mut directories = vec![current_directory.as_path(), location.root.as_path()];
    directories.dedup();
    // A home directory is not one project, and macOS asks for permission to list parts of it.
    let contains_home = std::env::home_dir().is_some_and(|home| home.starts_with(&location.root));
    let max_depth = if contains_home { 1 } else { usize::MAX };
    let mut discovery = discover_plans(&directories, max_depth, Instant::now() + SEARCH_TIMEOUT);
    for plan in &mut discovery.plans {
        plan.path = compute_relative_path(&plan.path, &current_directory);
    }
    discovery.plans.sort_by_cached_key(compute_sort_key);

    let histories = ProjectState::from_current_directory().await?.list_latest_histories();
    let reports = histories.iter().map(|history| history.build_report(Timestamp::now()));
    Ok(Overview {
        is_repository: location.is_repository,
        plans: discovery.plans,
        is_search_complete: discovery.is_complete,
        runs: reports.filter(is_unfinished).collect(),
    })
}

fn is_unfinished(report: &StatusReport) -> bool {
    let is_done = |state| matches!(state, TaskStatus::Landed | TaskStatus::Done);
    // The user may have completed the plan by hand since the run ended.
    let has_open_task = report.tasks.iter().any(|task| !is_done(task.state));
    report.phase.is_live() || report.phase != RunPhase::Finished && !report.is_loop && has_open_task
}

fn compute_sort_key(plan: &DiscoveredPlan) -> (bool, bool, bool, usize, PathBuf) {
    let has_work = plan.may_have_open_tasks();
    let name = plan.path.to_string_lossy().to_lowercase();
    let is_markdown = name.ends_with(".md") || name.ends_with(".markdown");
    let is_incidental = is_markdown && !PLAN_KEYWORDS.iter().any(|keyword| name.contains(keyword));
    let is_outside = plan.path.starts_with(Component::ParentDir);
    (!has_work, is_incidental, is_outside, plan.path.components().count(), plan.path.clone())
}

/// Returns `path` relative to `directory`. Both must be absolute and free of `..`.
fn compute_relative_path(path: &Path, directory: &Path) -> PathBuf {
    let common_count = path.iter().zip(directory).take_while(|(left, right)| left == right).count();
    let parents = directory.components().skip(common_count).map(|_| Component::ParentDir);
    let relative_path: PathBuf = parents.chain(path.components().skip(common_count)).collect();
    // A tracker's directory can be the current one, and is recognized by its name.
    match path.file_name() {
        Some(name) if relative_path.file_name().is_none() => relative_path.join("..").join(name),
        _ => relative_path,
    }
}
