//! The layout of a state directory. `docs/formats.md` describes each entry.
//!
//! A repository's state directory is `.git/tickoff/`. Each function's `state_directory` is either
//! that or the result of [`get_in_place_state_directory`]. The names are stored, so they must not change.

use std::path::{Path, PathBuf};

use anyhow::Result;
use etcetera::BaseStrategy;
use tickoff_core::plan::TaskKey;
use tickoff_util::text::compute_digest;

/// Returns the state directory for in-place runs in the project `root`.
pub fn get_in_place_state_directory(root: &Path) -> Result<PathBuf> {
    let base = etcetera::choose_base_strategy()?;
    Ok(base
        .state_dir()
        .unwrap_or_else(|| base.data_dir())
        .join("tickoff")
        .join(compute_digest(&root.to_string_lossy())))
}

/// Returns the directory that has one subdirectory of logs for each run.
pub fn get_runs_directory(state_directory: &Path) -> PathBuf {
    state_directory.join("runs")
}

/// Returns the journal in `run_directory`, which is an entry of [`get_runs_directory`].
pub fn get_journal_file(run_directory: &Path) -> PathBuf {
    run_directory.join("journal.jsonl")
}

/// Returns the directory that has a task index for each run history, and a subdirectory for each scope.
pub fn get_plans_directory(state_directory: &Path) -> PathBuf {
    state_directory.join("plans")
}

/// Returns the directory that has the records of the pull requests in `scope`.
pub fn get_pull_requests_directory(state_directory: &Path, scope: &str) -> PathBuf {
    get_plans_directory(state_directory).join(scope).join("pull-requests")
}

/// Returns the record of `tickoff clarify` for the plan at `plan_path`, relative to the project root.
pub fn get_clarification_file(state_directory: &Path, plan_path: &Path) -> PathBuf {
    let name = compute_digest(&plan_path.to_string_lossy());
    state_directory.join("clarifications").join(format!("{name}.json"))
}

/// Returns the directory that has a subdirectory of runner records for each scope.
pub fn get_registries_directory(state_directory: &Path) -> PathBuf {
    state_directory.join("crews")
}

/// Returns the directory that has a lock file for each runner name.
pub fn get_runner_names_directory(state_directory: &Path) -> PathBuf {
    state_directory.join("nicknames")
}

/// Returns the prefix of the refs that hold the saved work of `scope`. A task's key completes it.
pub fn get_work_ref_prefix(scope: &str) -> String {
    format!("refs/tickoff/{scope}/")
}

/// Returns the file whose lock reserves `scope` for one standalone runner.
pub fn get_standalone_lock_file(state_directory: &Path, scope: &str) -> PathBuf {
    state_directory.join(format!("{scope}.lock"))
}

/// Returns the file whose lock allows only one `tickoff continue` in `scope` at a time.
pub fn get_continuation_lock_file(state_directory: &Path, scope: &str) -> PathBuf {
    state_directory.join(format!("continue-{scope}.lock"))
}

/// Returns the file that is locked while the task whose latest commit is `commit` is undone.
pub fn get_undo_lock_file(state_directory: &Path, commit: &str) -> PathBuf {
    state_directory.join(format!("undo-{commit:.12}.lock"))
}

/// Returns the directory that has a record for each paused account and reason.
pub fn get_pauses_directory(state_directory: &Path) -> PathBuf {
    state_directory.join("pauses")
}

/// Returns the record that exists while a landing in `scope` moves the branch.
pub fn get_landing_intent_file(state_directory: &Path, scope: &str) -> PathBuf {
    state_directory.join(format!("landing-{scope}.json"))
}

/// Returns the lock file of the merge queue for `branch_ref`.
pub fn get_queue_lock_file(state_directory: &Path, branch_ref: &str) -> PathBuf {
    state_directory.join(format!("queue-{}.lock", compute_digest(branch_ref)))
}

/// Returns the directory that has copies of the ignored files that agents wrote.
pub fn get_ignored_files_directory(state_directory: &Path) -> PathBuf {
    state_directory.join("ignored")
}

/// Returns the directory that has a subdirectory of transfer ref records for each scope.
pub fn get_transfers_directory(state_directory: &Path) -> PathBuf {
    state_directory.join("parcels")
}

/// Returns the file that is locked while the branch is pushed.
pub fn get_publish_lock_file(state_directory: &Path) -> PathBuf {
    state_directory.join("delivery.lock")
}

/// Returns the directory that has the test results of recent commits.
pub fn get_baselines_directory(state_directory: &Path) -> PathBuf {
    state_directory.join("baselines")
}

/// Returns the entry of `directory` that has a check's raw test results while that check runs.
pub fn get_record_directory(directory: &Path) -> PathBuf {
    directory.join("test-results")
}

/// Returns the directory for the logs of `tickoff doctor`.
pub fn get_doctor_directory(state_directory: &Path) -> PathBuf {
    state_directory.join("doctor")
}

/// Returns the file whose lock allows only one in-place run at a time.
pub fn get_in_place_lock_file(state_directory: &Path) -> PathBuf {
    state_directory.join("in-place.lock")
}

/// Returns the file that stays locked while any process of an in-place run is alive.
pub fn get_in_place_process_lock_file(state_directory: &Path) -> PathBuf {
    state_directory.join("busy")
}

/// Returns the record of the unfinished in-place `task`.
pub fn get_in_place_task_file(state_directory: &Path, task: &TaskKey) -> PathBuf {
    state_directory.join(format!("task-{task}.json"))
}

/// Returns the file whose lock allows only one worker in a clone.
pub fn get_worker_lock_file(state_directory: &Path) -> PathBuf {
    state_directory.join("worker.lock")
}

/// Returns the record of a worker's id.
pub fn get_worker_id_file(state_directory: &Path) -> PathBuf {
    state_directory.join("worker.json")
}

/// Returns the log of a worker's last `git gc`.
pub fn get_gc_log_file(state_directory: &Path) -> PathBuf {
    state_directory.join("gc.log")
}

/// Returns the lock that is held while tickets in an outside tracker are updated.
pub fn get_ticket_lock_file(state_directory: &Path) -> PathBuf {
    state_directory.join("tickets.lock")
}

/// Returns the log of the tickets that were completed in place.
pub fn get_in_place_landing_log_file(state_directory: &Path) -> PathBuf {
    state_directory.join("tickets.log")
}
