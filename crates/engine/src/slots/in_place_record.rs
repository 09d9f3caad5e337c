//! The stored state of an unfinished task in an in-place run, which has no commit to hold it.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tickoff_core::lifecycle::TaskProgress;

use super::fingerprint::{compute_fingerprint, compute_legacy_fingerprint};

/// Exists on disk from a task's first attempt until its tick, so that a later run can resume it.
#[derive(Deserialize, Serialize)]
pub struct InPlaceRecord {
    /// The absolute path of the plan.
    pub plan: PathBuf,
    pub progress: TaskProgress,
    /// An agent was running, so a tick on the task may have been made by that agent.
    pub in_attempt: bool,
    /// The result of [`compute_fingerprint`] when the last attempt ended, or 0 if the task has
    /// changed no file.
    #[serde(rename = "files")]
    pub fingerprint: u64,
}

impl InPlaceRecord {
    /// Returns whether the files in `directory` are unchanged since the last attempt ended.
    pub fn matches_directory(&self, directory: &Path) -> bool {
        self.fingerprint == compute_fingerprint(directory, &self.plan)
            || self.fingerprint == compute_legacy_fingerprint(directory, &self.plan)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn current_and_legacy_fingerprints_match_until_a_file_changes() {
        for compute in [compute_fingerprint, compute_legacy_fingerprint] {
            let directory = tempfile::tempdir().unwrap();
            let root = directory.path();
            let plan = root.join("plan.md");
            fs_err::write(root.join("a.txt"), "work").unwrap();
            let record = InPlaceRecord {
                fingerprint: compute(root, &plan),
                plan,
                progress: TaskProgress::default(),
                in_attempt: false,
            };
            fs_err::write(&record.plan, "- [ ] Task\n").unwrap();
            assert!(record.matches_directory(root));
            fs_err::write(root.join("a.txt"), "reverted").unwrap();
            assert!(!record.matches_directory(root));
        }
    }
}
