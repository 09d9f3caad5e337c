//! Deletes the raw logs of old runs. `docs/running.md` states the rule.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;

use tickoff_sys::fs;

use crate::coordination::RunnerRegistry;
use crate::state_paths::{get_journal_file, get_runs_directory};

const MAX_RUN_COUNT: usize = 20;
const MAX_AGE: Duration = Duration::from_secs(14 * 24 * 60 * 60);
/// Marks a pruned run, so that later starts need not list its files.
const MARKER_FILE: &str = "pruned";

/// Prunes each run in `state_directory` that has expired and is not live. A failure is retried at the
/// next start.
pub fn prune_runs(state_directory: &Path) {
    let runs = get_runs_directory(state_directory).read_dir().into_iter().flatten().flatten();
    let runs = runs
        .filter(|entry| entry.file_type().is_ok_and(|file_type| file_type.is_dir()))
        .map(|entry| entry.path())
        .filter(|run| !run.join(MARKER_FILE).exists());
    let expired = select_expired(runs.filter_map(|run| Some((get_age(&run)?, run))).collect());
    if expired.is_empty() {
        return;
    }
    // A runner registers before it creates its directory, so this order misses no live run.
    let live_runners = RunnerRegistry::list_live_runners(state_directory);
    for run in expired {
        let name = run.to_string_lossy();
        if live_runners.iter().any(|peer| name.ends_with(&peer.runner.id)) {
            continue;
        }
        match delete_raw_logs(&run) {
            Ok(()) => tracing::debug!(run = %name, "pruned the logs"),
            Err(error) => tracing::debug!(run = %name, %error, "cannot prune the logs"),
        }
    }
}

/// Returns the time since the run's last event.
fn get_age(run: &Path) -> Option<Duration> {
    let metadata = get_journal_file(run).metadata().or_else(|_| run.metadata()).ok()?;
    Some(metadata.modified().ok()?.elapsed().unwrap_or_default())
}

/// Returns the directories that exceed [`MAX_AGE`] or [`MAX_RUN_COUNT`], given each run's age and
/// directory.
fn select_expired(mut runs: Vec<(Duration, PathBuf)>) -> Vec<PathBuf> {
    runs.sort();
    let recent_count = runs.partition_point(|(age, _)| *age <= MAX_AGE);
    runs.into_iter().skip(recent_count.min(MAX_RUN_COUNT)).map(|(_, run)| run).collect()
}

fn delete_raw_logs(run: &Path) -> Result<()> {
    for entry in run.read_dir()? {
        let entry = entry?;
        if !is_retained(&entry.file_name().to_string_lossy()) {
            fs::remove_path(&entry.path())?;
        }
    }
    fs::create_private_file(&run.join(MARKER_FILE)).map(drop)
}

/// Returns whether the file is a record of the run, which `status`, `report`, `log` or `undo` may read.
fn is_retained(file_name: &str) -> bool {
    matches!(file_name, "journal.jsonl" | "activity.jsonl" | "tickoff.log")
        || file_name.ends_with(".transcript.log")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_expires_by_age_or_by_count() {
        let select = |ages_in_hours: Vec<u64>| {
            let runs = ages_in_hours.into_iter().map(|hours| {
                (Duration::from_secs(hours * 60 * 60), PathBuf::from(hours.to_string()))
            });
            select_expired(runs.collect())
        };
        assert_eq!(select(vec![14 * 24 + 1, 0, 14 * 24]), [Path::new("337")]);
        assert_eq!(select((1..=22).rev().collect()), ["21", "22"].map(Path::new));
    }
}
