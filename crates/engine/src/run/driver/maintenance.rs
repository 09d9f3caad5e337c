//! Bounds the disk usage of a run with `--wait`, to which the cleanup between runs never applies.
//! `docs/running.md` states the limits.

use std::collections::{HashMap, VecDeque};
use std::path::Path;

use anyhow::Result;
use tickoff_core::plan::TaskKey;
use tickoff_sys::fs;
use tickoff_sys::git::Repo;
use tickoff_sys::process::{CancelToken, SpawnContext};

use super::journal_compaction::compact_journal;
use crate::run::context::RunContext;
use crate::run::plan_run::PlanRun;
use crate::slots::TaskContext;

/// The number of landed tasks that keep their raw logs.
const MAX_RAW_LOG_TASKS: usize = 50;
/// The number of landed tasks that keep their transcripts, their sessions and their journal records.
const MAX_RETAINED_TASKS: usize = 500;
/// The number of landings between two compactions of the journal.
const COMPACTION_INTERVAL: usize = 100;
/// The number of log files that are kept of all planner and primer sessions.
const MAX_SESSION_FILES: usize = 100;
/// The number of landings between two runs of `git gc --auto`.
const GC_INTERVAL: usize = 200;
/// The default of `gc.auto` in git-config(1).
const DEFAULT_GC_THRESHOLD: &str = "6700";

/// Tracks which logs have expired. A task that has not landed keeps all its logs.
#[derive(Default)]
pub struct RunMaintenance {
    /// The log numbers of each task that has started and not landed.
    unlanded_logs: HashMap<TaskKey, Vec<usize>>,
    /// Each landed task that still has logs, with their numbers, newest first.
    landed_logs: VecDeque<(TaskKey, Vec<usize>)>,
    landed_count: usize,
}

/// What a landing makes expire. Logs are given by their numbers.
#[derive(Debug, Default, PartialEq)]
struct ExpiredData {
    raw_logs: Vec<usize>,
    transcripts: Vec<usize>,
    /// The task whose stored session expires.
    session: Option<TaskKey>,
}

impl RunMaintenance {
    pub fn record_start(&mut self, task: TaskKey, log_number: usize) {
        self.unlanded_logs.entry(task).or_default().push(log_number);
    }

    /// Records that `task` has landed, and returns the data that expires because of that.
    fn record_landing(&mut self, task: &TaskKey) -> ExpiredData {
        self.landed_count += 1;
        let log_numbers = self.unlanded_logs.remove(task).unwrap_or_default();
        self.landed_logs.push_front((task.clone(), log_numbers));
        let (_, raw_logs) = self.landed_logs.get(MAX_RAW_LOG_TASKS).cloned().unwrap_or_default();
        let is_full = self.landed_logs.len() > MAX_RETAINED_TASKS;
        let (oldest_task, transcripts) = self.landed_logs.pop_back_if(|_| is_full).unzip();
        ExpiredData {
            raw_logs,
            transcripts: transcripts.unwrap_or_default(),
            session: oldest_task.filter(|task| !self.has_logs(task)),
        }
    }

    fn has_logs(&self, task: &TaskKey) -> bool {
        self.unlanded_logs.contains_key(task) || self.landed_logs.iter().any(|(key, _)| key == task)
    }

    /// Records that `task` has landed, and deletes the logs and records that expire because of that.
    pub fn delete_expired_data(&mut self, plan_run: &PlanRun, task: &TaskKey) -> Result<()> {
        let PlanRun { run, state_store, .. } = plan_run;
        let expired_data = self.record_landing(task);
        if let Some(task) = &expired_data.session {
            state_store.write_session(task, None)?;
        }
        if self.landed_count.is_multiple_of(COMPACTION_INTERVAL) {
            run.journal.rewrite_file(|text| compact_journal(text, MAX_RETAINED_TASKS))?;
        }
        // The logs in the directory of `--log-dir` are the user's.
        if run.log_directory.starts_with(&run.state_directory) {
            expired_data.delete_files(&run.log_directory)?;
        }
        Ok(())
    }

    pub fn is_garbage_collection_due(&self) -> bool {
        self.landed_count.is_multiple_of(GC_INTERVAL)
    }
}

impl ExpiredData {
    fn delete_files(&self, log_directory: &Path) -> Result<()> {
        if *self == Self::default() {
            return Ok(());
        }
        let mut session_files = Vec::new();
        for entry in fs_err::read_dir(log_directory)? {
            let entry = entry?;
            let file_name = entry.file_name().to_string_lossy().into_owned();
            if self.contains_file(&file_name) {
                fs::remove_path(&entry.path())?;
            } else if file_name.starts_with("graph") || file_name.starts_with("primer") {
                session_files.push((entry.metadata()?.modified()?, entry.path()));
            }
        }
        session_files.sort();
        let mut expired_files = session_files.iter().rev().skip(MAX_SESSION_FILES);
        expired_files.try_for_each(|(_, path)| fs::remove_path(path))
    }

    fn contains_file(&self, file_name: &str) -> bool {
        let Some((stem, extension)) = file_name.split_once('.') else { return false };
        stem.parse().is_ok_and(|number| {
            self.transcripts.contains(&number)
                || self.raw_logs.contains(&number) && extension != "transcript.log"
        })
    }
}

/// Packs loose objects if git's own threshold is reached. Each landing adds a whole copy of the plan,
/// and the commands that tickoff uses never start that maintenance themselves.
pub async fn collect_garbage(run: &RunContext, repo: &Repo, cancel_token: &CancelToken) {
    let run_gc = async |context: &TaskContext| {
        // Every git command of tickoff sets `gc.auto` to 0, so the user's value is the last but one.
        let values = repo.git.command(["config", "--get-all", "gc.auto"]).read_text().await?;
        let threshold = values.lines().rev().nth(1).unwrap_or(DEFAULT_GC_THRESHOLD);
        let mut command = repo.git.build_user_command();
        command.args(["-c", &format!("gc.auto={threshold}")]);
        // A hook in the checkout may be landed code, which must not run outside a sandbox.
        command.args(["-c", "core.hooksPath=/dev/null", "-c", "gc.autoDetach=false"]);
        command.args(["gc", "--auto", "--quiet"]);
        let spawn_context = SpawnContext { directory: repo.root.clone(), ..Default::default() };
        context.run_command("git", &command, spawn_context).await?;
        Ok(((), None))
    };
    if let Err(error) =
        run.run_background_job("gc", "running git gc --auto", cancel_token, run_gc).await
    {
        tracing::debug!(%error, "cannot run git gc");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_newest_planner_logs_are_kept() {
        let directory = tempfile::tempdir().unwrap();
        let get_path = |number| directory.path().join(format!("graph{number}.jsonl"));
        for number in 0..=MAX_SESSION_FILES {
            let time = std::time::UNIX_EPOCH + std::time::Duration::from_secs(number as u64);
            std::fs::File::create(get_path(number)).unwrap().set_modified(time).unwrap();
        }
        let expired_data = ExpiredData { raw_logs: vec![1], ..ExpiredData::default() };
        expired_data.delete_files(directory.path()).unwrap();
        assert_eq!([0, 1].map(|number| get_path(number).exists()), [false, true]);
    }

    #[test]
    fn the_session_of_an_old_task_expires_unless_the_task_has_started_again() {
        let mut maintenance = RunMaintenance::default();
        let get_key = |number: usize| TaskKey::from_name(&number.to_string());
        for number in 0..MAX_RETAINED_TASKS {
            assert_eq!(maintenance.record_landing(&get_key(number)).session, None);
        }
        maintenance.record_start(get_key(1), 1);
        let sessions =
            ["a", "b"].map(|name| maintenance.record_landing(&TaskKey::from_name(name)).session);
        assert_eq!(sessions, [Some(get_key(0)), None]);
    }

    #[test]
    fn only_the_logs_of_old_landed_tasks_expire() {
        let directory = tempfile::tempdir().unwrap();
        let mut maintenance = RunMaintenance::default();
        let file_names = [
            "000.jsonl",
            "001.transcript.log",
            "002.attempt2.jsonl",
            "002.transcript.log",
            "502.jsonl",
            "journal.jsonl",
        ];
        for name in file_names {
            std::fs::write(directory.path().join(name), "").unwrap();
        }
        maintenance.record_start(TaskKey::from_name("failed"), 0);
        for number in 1..=MAX_RETAINED_TASKS + 1 {
            let task = TaskKey::from_name(&number.to_string());
            maintenance.record_start(task.clone(), number);
            maintenance.record_landing(&task).delete_files(directory.path()).unwrap();
        }
        let remaining: Vec<_> =
            file_names.into_iter().filter(|name| directory.path().join(name).exists()).collect();
        assert_eq!(remaining, ["000.jsonl", "002.transcript.log", "502.jsonl", "journal.jsonl"]);
        assert_eq!(
            (maintenance.unlanded_logs.len(), maintenance.landed_logs.len()),
            (1, MAX_RETAINED_TASKS)
        );
    }
}
