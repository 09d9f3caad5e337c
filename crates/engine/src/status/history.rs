//! Follows the journals and state files of the runs that status views show together.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use tickoff_core::pending::PendingState;
use tickoff_core::plan::Graph;
use tickoff_core::plan::TaskKey;
use tickoff_sys::{fs, git};

use super::change_cache::ChangeCache;
use super::controller::RunController;
use super::report::StatusReport;
use super::report_builder::ReportBuilder;
use super::run_state::{RunState, TaskRunState};
use crate::coordination::{PeerRunner, PlanStateStore, RunnerRegistry, UserOverrides};
use crate::journal::{Event, JournalReader, JournalRecord, RunMode, RunStarted, TaskIndex};
use crate::source::{open_source, read_plan_modification_time};
use crate::state_paths;

/// Two writes within this time can leave the same modification time.
const TIMESTAMP_GRANULARITY: Duration = Duration::from_secs(2);

/// All runs of one plan since it was last finished, or one loop.
pub struct RunHistory {
    pub root: PathBuf,
    pub state_directory: PathBuf,
    pub history_id: String,
    runs: BTreeMap<RunPosition, (JournalReader, RunState)>,
    /// The journals whose first record has been read, including those of other histories.
    known_journals: HashSet<PathBuf>,
    live_runner_ids: Vec<String>,
    pub task_index: Option<TaskIndex>,
    overrides: UserOverrides,
    pending: PendingState,
    modification_times: ModificationTimes,
    change_cache: ChangeCache,
    /// The start time and the history id of the newest run that continues this history's work in another.
    successor: Option<(Timestamp, String)>,
}

/// Sorts runs chronologically. Up to version 0.5.0 a run directory's name had the local time, so the
/// name decides only within a second.
#[derive(Eq, Ord, PartialEq, PartialOrd)]
struct RunPosition {
    /// The Unix time of the journal's first record.
    start_second: i64,
    journal: PathBuf,
}

/// The modification time that each source had when it was last read.
#[derive(Default)]
struct ModificationTimes {
    runs: Option<SystemTime>,
    task_index: Option<SystemTime>,
    plan: Option<SystemTime>,
    plan_state: Option<SystemTime>,
}

impl RunHistory {
    /// Reads the runs in `state_directory` that have `history_id`. `root` is the project's root.
    pub fn open(root: &Path, state_directory: &Path, history_id: String) -> Self {
        let mut history = Self {
            root: root.into(),
            state_directory: state_directory.into(),
            history_id,
            runs: BTreeMap::new(),
            known_journals: HashSet::new(),
            live_runner_ids: Vec::new(),
            task_index: None,
            overrides: UserOverrides::default(),
            pending: PendingState::default(),
            modification_times: ModificationTimes::default(),
            change_cache: ChangeCache::default(),
            successor: None,
        };
        history.refresh();
        history
    }

    /// Reads the changes since the last call. Returns whether there were any.
    pub fn refresh(&mut self) -> bool {
        // The runners are read before the journals, so that one which exits meanwhile is not reported as killed.
        let mut has_changed = self.refresh_live_runners();
        has_changed |= self.refresh_runs();
        has_changed |= self.refresh_task_index();
        has_changed |= self.refresh_overrides();
        has_changed
    }

    /// Returns the state as of the last refresh. The durations of live runs are measured up to `now`.
    pub fn build_report(&self, now: Timestamp) -> StatusReport {
        let builder = ReportBuilder::new(self.iter_run_states(), &self.live_runner_ids, now);
        let mut report =
            builder.build(&self.root, self.task_index.as_ref(), &self.overrides, &self.pending);
        for task in &mut report.tasks {
            task.changes = self.change_cache.sum_changes(task.iter_revisions());
        }
        report
    }

    /// Like [`Self::refresh`], but switches to a newer history of the same plan or loop, which
    /// starts when a finished plan is run again. `history_id` then changes.
    pub fn follow_new_runs(&mut self) -> bool {
        let has_changed = self.refresh();
        let has_live_runner = self.iter_runs().any(|run| self.live_runner_ids.contains(&run.id));
        let Some((_, history_id)) = self.successor.take_if(|_| !has_live_runner) else {
            return has_changed;
        };
        *self = Self::open(&self.root, &self.state_directory, history_id);
        true
    }

    /// Reads the changes of the commits and the saved work that are new since the last call, for
    /// [`TaskView::changes`](super::TaskView::changes). Returns whether there were any.
    pub async fn load_changes(&mut self) -> bool {
        self.load_selected_changes(|_| true).await
    }

    /// Like [`Self::load_changes`], for the tasks that `is_selected` accepts.
    pub async fn load_selected_changes(&mut self, is_selected: impl Fn(&TaskKey) -> bool) -> bool {
        let tasks = self.iter_run_states().flat_map(|run_state| &run_state.tasks);
        let tasks = tasks.filter(|task| is_selected(&task.key));
        let revisions: Vec<_> = tasks.flat_map(TaskRunState::list_revisions).collect();
        let plan =
            self.task_index.as_ref().and_then(|index| index.get_relative_plan_path(&self.root));
        let git = git::Git::new(&self.root);
        let pending_work = self.pending.work.values().filter(|work| is_selected(&work.task));
        let pending_commits = pending_work.map(|work| &work.commit);
        let revisions = revisions.iter().chain(pending_commits).map(String::as_str).collect();
        let result = self.change_cache.load_revisions(&git, revisions, plan.as_slice()).await;
        // The rest of a report is useful even if git fails.
        result
            .inspect_err(|error| tracing::debug!(%error, "cannot read the changes"))
            .unwrap_or(false)
    }

    pub fn create_controller(&self) -> RunController {
        RunController {
            report: self.build_report(Timestamp::now()),
            live_runners: self.list_live_runners(),
            state_directory: self.state_directory.clone(),
            history_id: self.history_id.clone(),
            scope: self.get_scope().map(Into::into),
            continues_run: false,
        }
    }

    /// Returns the start event of the newest run that is not auxiliary.
    pub fn get_latest_run(&self) -> Option<&RunStarted> {
        self.iter_runs().rev().find(|run| !matches!(run.mode, RunMode::Auxiliary))
    }

    /// Returns the scope of the plan, or `None` for a loop.
    pub fn get_scope(&self) -> Option<&str> {
        match &self.get_latest_run()?.mode {
            RunMode::Plan { scope, .. } => Some(scope),
            _ => None,
        }
    }

    pub fn open_plan_state(&self) -> Option<PlanStateStore> {
        Some(PlanStateStore::new(&self.state_directory, self.get_scope()?))
    }

    /// Returns this history's live runners.
    pub fn list_live_runners(&self) -> Vec<PeerRunner> {
        let is_in_history =
            |live_runner: &PeerRunner| self.iter_runs().any(|run| run.id == live_runner.runner.id);
        RunnerRegistry::list_live_runners(&self.state_directory)
            .into_iter()
            .filter(is_in_history)
            .collect()
    }

    fn refresh_live_runners(&mut self) -> bool {
        let live_runners = RunnerRegistry::list_live_runners(&self.state_directory);
        let ids: Vec<_> = live_runners.into_iter().map(|peer| peer.runner.id).collect();
        let has_changed = ids != self.live_runner_ids;
        self.live_runner_ids = ids;
        has_changed
    }

    fn refresh_runs(&mut self) -> bool {
        let modified_at =
            read_modification_time(&state_paths::get_runs_directory(&self.state_directory));
        let has_unknown_runner = self.live_runner_ids.iter().any(|id| !self.has_journal_of(id));
        let mut foreign_runs = Vec::new();
        if modified_at != self.modification_times.runs || has_unknown_runner {
            self.modification_times.runs = modified_at;
            foreign_runs = self.add_new_runs();
        }
        let mut has_changed = false;
        for (reader, run_state) in self.runs.values_mut() {
            if run_state.ended.is_none() {
                has_changed |= reader.read_new_records(|record| run_state.apply_record(&record));
            }
        }
        for (started_at, run) in foreign_runs {
            if self.is_continued_by(started_at, &run) {
                self.successor =
                    self.successor.take().max(run.history_id.map(|id| (started_at, id)));
            }
        }
        has_changed
    }

    /// Returns whether `run`, which has another history, is a later run of the same plan or loop.
    fn is_continued_by(&self, started_at: Timestamp, run: &RunStarted) -> bool {
        let is_same_work = match (self.get_latest_run().map(|latest| &latest.mode), &run.mode) {
            (Some(RunMode::Plan { scope, .. }), RunMode::Plan { scope: other, .. }) => {
                scope == other
            }
            (Some(RunMode::Loop { prompts, .. }), RunMode::Loop { prompts: other, .. }) => {
                prompts == other
            }
            _ => false,
        };
        is_same_work && self.iter_run_states().all(|own| own.started_at < started_at)
    }

    fn refresh_task_index(&mut self) -> bool {
        let path = TaskIndex::get_path(&self.state_directory, &self.history_id);
        let modified_at = read_modification_time(&path);
        let is_file_changed = modified_at != self.modification_times.task_index;
        if is_file_changed {
            self.modification_times.task_index = modified_at;
            self.task_index = fs::read_record(&path).unwrap_or_else(|error| {
                tracing::debug!(%error, "ignored the task index");
                None
            });
        }
        let Some(edited_index) = self.read_edited_plan() else { return is_file_changed };
        self.task_index = Some(edited_index);
        true
    }

    fn refresh_overrides(&mut self) -> bool {
        let Some(store) = self.open_plan_state() else { return false };
        // Each file is replaced by a rename, which updates the time of its directory.
        let modified_at = read_modification_time(store.directory());
        if modified_at == self.modification_times.plan_state {
            return false;
        }
        self.modification_times.plan_state =
            modified_at.filter(|&time| !is_younger_than(time, TIMESTAMP_GRANULARITY));
        let (overrides, pending) = (store.read_overrides(), store.read_pending());
        let has_changed = overrides != self.overrides || pending != self.pending;
        self.overrides = overrides;
        self.pending = pending;
        has_changed
    }

    /// Returns an index of the plan on disk, if it has changed and no runner is alive to index it.
    fn read_edited_plan(&mut self) -> Option<TaskIndex> {
        let task_index = self.task_index.as_ref()?;
        let RunMode::Plan { ref branch, order, .. } = self.get_latest_run()?.mode else {
            return None;
        };
        let is_running = self.iter_runs().any(|run| self.live_runner_ids.contains(&run.id));
        if is_running
            || branch.as_ref().is_some_and(|branch| !git::has_checked_out(&self.root, branch))
        {
            return None;
        }
        let modified_at = read_plan_modification_time(&task_index.landing_config.plan)?;
        let edited_at = Timestamp::try_from(modified_at).ok()?;
        if edited_at <= task_index.indexed_at || self.modification_times.plan == Some(modified_at) {
            return None;
        }
        self.modification_times.plan = Some(modified_at);
        let plan = open_source(&task_index.landing_config.plan).ok()?.get_cached_plan();
        let graph = Graph::new(&plan, order);
        let mut edited_index =
            TaskIndex::new(&plan, &graph, task_index.landing_config.clone(), edited_at);
        // A reworded task keeps its previous key, under which the journals refer to it.
        for (previous_key, reworded_index) in task_index.find_reworded_tasks(&plan) {
            edited_index.tasks[reworded_index].key = previous_key.clone();
        }
        edited_index.copy_completed_edges(task_index);
        Some(edited_index)
    }

    fn iter_run_states(&self) -> impl DoubleEndedIterator<Item = &RunState> {
        self.runs.values().map(|(_, run_state)| run_state)
    }

    fn iter_runs(&self) -> impl DoubleEndedIterator<Item = &RunStarted> {
        self.iter_run_states().filter_map(|run_state| run_state.run.as_ref())
    }

    fn has_journal_of(&self, runner: &str) -> bool {
        let belongs_to_runner = |journal: &PathBuf| {
            journal.parent().is_some_and(|run| run.to_string_lossy().ends_with(runner))
        };
        self.known_journals.iter().any(belongs_to_runner)
    }

    /// Returns the start of each new run that belongs to another history.
    fn add_new_runs(&mut self) -> Vec<(Timestamp, RunStarted)> {
        let mut foreign_runs = Vec::new();
        let new_journals: Vec<_> = list_journals(&self.state_directory)
            .filter(|path| !self.known_journals.contains(path))
            .collect();
        for journal in new_journals {
            let Some((started_at, run)) = read_run_start(&journal) else {
                // The directory's modification time does not change when the first record arrives.
                if is_recent(&journal) {
                    self.modification_times.runs = None;
                }
                continue;
            };
            self.known_journals.insert(journal.clone());
            if run.history_id.as_ref() == Some(&self.history_id) {
                let reader = JournalReader::new(&journal);
                let position = RunPosition { start_second: started_at.as_second(), journal };
                self.runs.insert(position, (reader, RunState::default()));
            } else {
                foreign_runs.push((started_at, run));
            }
        }
        foreign_runs
    }
}

/// Returns the path of each run's journal, which may not exist yet.
pub(super) fn list_journals(state_directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let runs = state_paths::get_runs_directory(state_directory).read_dir();
    runs.into_iter().flatten().flatten().map(|run| state_paths::get_journal_file(&run.path()))
}

/// Returns the time and the content of the first event in `journal`.
pub(super) fn read_run_start(journal: &Path) -> Option<(Timestamp, RunStarted)> {
    match JournalReader::read_first_record(journal)? {
        JournalRecord { at, event: Event::RunStarted(run), .. } => Some((at, *run)),
        _ => None,
    }
}

/// Returns whether the run of `journal` has started so recently that it may not have written to it.
fn is_recent(journal: &Path) -> bool {
    const MAX_STARTUP_TIME: Duration = Duration::from_secs(60);
    let created_at = journal.parent().and_then(read_modification_time);
    created_at.is_some_and(|time| is_younger_than(time, MAX_STARTUP_TIME))
}

fn is_younger_than(time: SystemTime, max_age: Duration) -> bool {
    time.elapsed().unwrap_or_default() < max_age
}

fn read_modification_time(path: &Path) -> Option<SystemTime> {
    path.metadata().ok()?.modified().ok()
}
