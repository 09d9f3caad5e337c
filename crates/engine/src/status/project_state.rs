//! Finds the run histories of the project that contains the current directory.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::Timestamp;
use tickoff_sys::git::Repo;
use tickoff_util::diagnostic::error_with_hint;

use super::history::{RunHistory, list_journals, read_run_start};
use crate::coordination::{PeerRunner, RunnerRegistry};
use crate::journal::{RunMode, RunStarted};
use crate::state_paths::get_in_place_state_directory;

/// The project that contains the current directory.
#[derive(Clone)]
pub struct ProjectState {
    pub root: PathBuf,
    /// The directories in which the project's runs store their records.
    state_directories: Vec<PathBuf>,
}

/// A run that belongs to a history. The field order sorts live runs last, and then by start time.
#[derive(Eq, Ord, PartialEq, PartialOrd)]
struct RunEntry<'a> {
    is_live: bool,
    started_at: Timestamp,
    state_directory: &'a Path,
    history_id: String,
    scope: Option<String>,
}

impl ProjectState {
    pub async fn from_current_directory() -> Result<Self> {
        let current_directory = std::env::current_dir()?;
        let repository = Repo::find_root(&current_directory);
        let root = repository.unwrap_or(&current_directory).to_owned();
        let mut state_directories = vec![get_in_place_state_directory(&root)?];
        if repository.is_some() {
            // An in-place run does not require a working git.
            state_directories.extend(Repo::find_state_directory(&root).await.ok());
        }
        Ok(Self { root, state_directories })
    }

    pub fn state_directories(&self) -> &[PathBuf] {
        &self.state_directories
    }

    pub fn list_live_runners(&self) -> Vec<PeerRunner> {
        self.state_directories
            .iter()
            .flat_map(|state_directory| RunnerRegistry::list_live_runners(state_directory))
            .collect()
    }

    /// Returns the histories that have a live runner, or else the newest one. `name` selects by runner
    /// name, run id or plan.
    pub fn list_histories(&self, name: Option<&str>) -> Result<Vec<RunHistory>> {
        let mut runs = self.list_runs(name);
        if runs.is_empty()
            && let Some(name) = name
        {
            return Err(error_with_hint(
                format!("no run in this project is named {name}"),
                "`tickoff status` shows the names",
            ));
        }
        runs.sort();
        let newest_index = runs.len().saturating_sub(1);
        let first_index = runs.iter().position(|run| run.is_live).unwrap_or(newest_index);
        let mut seen_ids = HashSet::new();
        let histories = runs
            .drain(first_index..)
            .filter(|run| seen_ids.insert(run.history_id.clone()))
            .map(|run| RunHistory::open(&self.root, run.state_directory, run.history_id));
        Ok(histories.collect())
    }

    /// Returns the histories that have a live runner, and then the newest one of each other plan.
    pub fn list_latest_histories(&self) -> Vec<RunHistory> {
        let mut runs = self.list_runs(None);
        runs.sort();
        let (mut seen_ids, mut seen_scopes) = (HashSet::new(), HashSet::new());
        runs.into_iter()
            .rev()
            .filter(|run| seen_ids.insert(run.history_id.clone()))
            .filter(|run| seen_scopes.insert(run.scope.clone()) || run.is_live)
            .map(|run| RunHistory::open(&self.root, run.state_directory, run.history_id))
            .collect()
    }

    /// Like [`Self::list_histories`], but returns only the history that started last.
    pub fn find_history(&self, name: Option<&str>) -> Result<RunHistory> {
        self.list_histories(name)?.pop().ok_or_else(|| {
            error_with_hint("nothing has run here yet", "start a run with `tickoff PLAN`")
        })
    }

    /// Returns the runs that `name` selects, or all runs if it is `None`.
    fn list_runs(&self, name: Option<&str>) -> Vec<RunEntry<'_>> {
        let live_runners = self.list_live_runners();
        let mut entries = Vec::new();
        for state_directory in &self.state_directories {
            let runs =
                list_journals(state_directory).filter_map(|journal| read_run_start(&journal));
            for (started, run) in runs {
                if name.is_none_or(|name| is_run_named(&run, name))
                    && let Some(history_id) = run.history_id
                {
                    let is_live = live_runners.iter().any(|peer| peer.runner.id == run.id);
                    let scope = match run.mode {
                        RunMode::Plan { scope, .. } => Some(scope),
                        _ => None,
                    };
                    entries.push(RunEntry {
                        is_live,
                        started_at: started,
                        state_directory,
                        history_id,
                        scope,
                    });
                }
            }
        }
        entries
    }
}

fn is_run_named(run: &RunStarted, name: &str) -> bool {
    name == run.id || name == run.runner_name || run.matches_plan_name(name)
}
