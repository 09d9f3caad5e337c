//! Searches a project for plans and trackers. It starts no process and uses no network.

use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Instant;

use ignore::{DirEntry, WalkBuilder};
use tickoff_core::tracker::BacklogFormat;
use tickoff_util::text::contains_word;

use super::file_layout::{BACKLOG_DIRECTORIES, TASK_MASTER_DIRECTORY};
use super::open::open_source;
use super::tickets::BEADS_DIRECTORY;

/// The search makes one pass for each range, so that a deadline omits only the deepest files.
const DEPTH_RANGES: [RangeInclusive<usize>; 4] = [1..=1, 2..=2, 3..=4, 5..=usize::MAX];
const RALPH_FILE: &str = "prd.json";
/// The hidden directories in which planning tools keep plans. No other one is searched.
const HIDDEN_PLAN_DIRECTORIES: &str = ".agent .kiro .planning .ralph";
/// Directories whose checklists are other projects' work, past work or examples.
const EXCLUDED_DIRECTORIES: &str =
    "archive checklists fixtures node_modules templates testdata third_party vendor";
/// The stems of Markdown files whose checklists are instructions.
const EXCLUDED_STEMS: &str = "agents claude contributing gemini releasing skill";

pub struct DiscoveredPlan {
    pub path: PathBuf,
    pub content: PlanContent,
}

impl DiscoveredPlan {
    pub fn may_have_open_tasks(&self) -> bool {
        matches!(self.content, PlanContent::Tasks { open_count: 1.., .. } | PlanContent::Beads)
    }
}

pub enum PlanContent {
    Tasks {
        open_count: usize,
        total_count: usize,
    },
    /// A Beads tracker. Only `bd` can read it, and that can start a database server.
    Beads,
    /// A tracker that cannot be parsed.
    Invalid {
        error: String,
    },
}

pub struct Discovery {
    pub plans: Vec<DiscoveredPlan>,
    /// False if the deadline passed before every directory was searched.
    pub is_complete: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum CandidateKind {
    Markdown,
    FileTracker,
    Beads,
}

/// Searches `directories` down to `max_depth`. The entries directly in them are read even if git
/// ignores them, because a personal plan often is, and even after `deadline`.
pub fn discover_plans(directories: &[&Path], max_depth: usize, deadline: Instant) -> Discovery {
    let mut plans = Vec::new();
    let mut seen_paths = HashSet::new();
    for depths in DEPTH_RANGES.iter().filter(|depths| *depths.start() <= max_depth) {
        let is_top_level = *depths.end() == 1;
        for directory in directories {
            let walker = WalkBuilder::new(directory)
                .standard_filters(!is_top_level)
                .hidden(false)
                .require_git(false)
                .max_depth(Some(max_depth.min(*depths.end())))
                .filter_entry(is_searched)
                .build();
            for entry in walker.flatten() {
                if !is_top_level && Instant::now() >= deadline {
                    return Discovery { plans, is_complete: false };
                }
                if depths.contains(&entry.depth())
                    && let Some(kind) = classify_entry(&entry)
                    && seen_paths.insert(entry.path().to_owned())
                    && let Some(content) = read_content(entry.path(), kind)
                {
                    plans.push(DiscoveredPlan { path: entry.into_path(), content });
                }
            }
        }
    }
    Discovery { plans, is_complete: true }
}

fn is_searched(entry: &DirEntry) -> bool {
    let path = entry.path();
    // A tracker's files are not plans of their own.
    if path.parent().and_then(classify_directory).is_some() {
        return false;
    }
    if !entry.file_type().is_some_and(|kind| kind.is_dir()) || classify_directory(path).is_some() {
        return true;
    }
    let name = entry.file_name().to_string_lossy();
    let is_hidden = name.starts_with('.') && !contains_word(HIDDEN_PLAN_DIRECTORIES, &name);
    !is_hidden && !contains_word(EXCLUDED_DIRECTORIES, &name) && !path.join(".git").exists()
}

fn classify_entry(entry: &DirEntry) -> Option<CandidateKind> {
    let file_type = entry.file_type()?;
    if file_type.is_dir() {
        return classify_directory(entry.path());
    }
    // Opening a named pipe would block, and a symbolic link would list its target twice.
    if !file_type.is_file() {
        return None;
    }
    let name = entry.file_name().to_str()?.to_lowercase();
    if name == RALPH_FILE {
        return Some(CandidateKind::FileTracker);
    }
    let stem = name.strip_suffix(".md").or(name.strip_suffix(".markdown"))?;
    let is_excluded = stem.ends_with("template") || contains_word(EXCLUDED_STEMS, stem);
    (!is_excluded).then_some(CandidateKind::Markdown)
}

fn classify_directory(path: &Path) -> Option<CandidateKind> {
    let name = path.file_name()?.to_str()?;
    if name == BEADS_DIRECTORY {
        return Some(CandidateKind::Beads);
    }
    let is_tracker = name == TASK_MASTER_DIRECTORY || BACKLOG_DIRECTORIES.contains(&name);
    // Both trackers keep their tasks in a directory of this name.
    (is_tracker && path.join(BacklogFormat::TASKS_DIRECTORY).is_dir())
        .then_some(CandidateKind::FileTracker)
}

/// Returns `None` for a Markdown file that is not a plan.
fn read_content(path: &Path, kind: CandidateKind) -> Option<PlanContent> {
    if kind == CandidateKind::Beads {
        return Some(PlanContent::Beads);
    }
    let is_tracker = kind == CandidateKind::FileTracker;
    match open_source(path) {
        Ok(source) => {
            let plan = source.get_cached_plan();
            let (open_count, total_count) = (plan.iter_open_tasks().count(), plan.tasks.len());
            (is_tracker || total_count > 0)
                .then_some(PlanContent::Tasks { open_count, total_count })
        }
        Err(error) => {
            is_tracker.then(|| PlanContent::Invalid { error: error.root_cause().to_string() })
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_expired_deadline_omits_only_subdirectories() {
        let directory = tempfile::tempdir().unwrap();
        fs_err::create_dir(directory.path().join("docs")).unwrap();
        for name in ["plan.md", "docs/plan.md"] {
            fs_err::write(directory.path().join(name), "- [ ] Add a flag\n").unwrap();
        }
        let discovery = discover_plans(&[directory.path()], usize::MAX, Instant::now());
        let paths: Vec<_> = discovery.plans.into_iter().map(|plan| plan.path).collect();
        assert_eq!(paths, [directory.path().join("plan.md")]);
        assert!(!discovery.is_complete);
    }
}
