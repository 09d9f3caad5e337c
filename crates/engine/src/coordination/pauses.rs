//! The pauses for usage limits and outages, which all runners of a repository share.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use tickoff_core::scheduler::{Pause, PauseReason};
use tickoff_sys::fs;

use crate::state_paths::get_pauses_directory;

/// The stored pauses of all accounts, and what only this runner knows about them.
pub struct PauseStore {
    directory: PathBuf,
    /// This runner's latest pause for each file that could not be written.
    unwritten_pauses: RefCell<HashMap<PathBuf, Pause>>,
    /// The accounts of fallback agents that are unusable.
    disabled_accounts: RefCell<HashSet<String>>,
    /// The last pause that was reported to the user.
    announced_pause: Cell<Option<Pause>>,
}

#[derive(Deserialize, Serialize)]
struct PauseRecord {
    format: u32,
    #[serde(flatten)]
    pause: Pause,
}

impl PauseStore {
    pub fn new(state_directory: &Path) -> Self {
        Self {
            directory: get_pauses_directory(state_directory),
            unwritten_pauses: RefCell::default(),
            disabled_accounts: RefCell::default(),
            announced_pause: Cell::default(),
        }
    }

    /// Returns every pause that has not ended.
    pub fn list_active_pauses(state_directory: &Path) -> Vec<Pause> {
        let files =
            get_pauses_directory(state_directory).read_dir().into_iter().flatten().flatten();
        files
            .filter_map(|file| read_pause(&file.path()))
            .filter(|pause| pause.until > Timestamp::now())
            .collect()
    }

    /// Returns the record's path. Each `reason` has its own file, so that a short pause never replaces
    /// a long one.
    fn get_path(&self, account: &str, reason: PauseReason) -> PathBuf {
        // The numbers are part of the stored format.
        let number = match reason {
            PauseReason::UsageLimit => 0,
            PauseReason::Overage => 1,
            PauseReason::Outage => 2,
        };
        self.directory.join(format!("{account}-{number}.json"))
    }

    /// Returns the latest pause of `account` for `reason`, which may have ended.
    pub fn get_latest_pause(&self, account: &str, reason: PauseReason) -> Option<Pause> {
        let file = self.get_path(account, reason);
        self.unwritten_pauses.borrow().get(&file).copied().or_else(|| read_pause(&file))
    }

    /// Starts or extends a pause. `end` is the reset time, if the harness reported one.
    pub fn extend_pause(
        &self,
        account: &str,
        reason: PauseReason,
        end: Option<Timestamp>,
        initial_delay: Duration,
    ) {
        let pause = Pause::extend(
            self.get_latest_pause(account, reason),
            reason,
            end,
            initial_delay,
            Timestamp::now(),
        );
        let file = self.get_path(account, reason);
        let result = fs::create_private_dir(&self.directory).and_then(|()| {
            fs::write_record(&file, &PauseRecord { format: fs::FORMAT_VERSION, pause })
        });
        tracing::debug!(?pause, is_written = result.is_ok(), "extended a pause");
        let mut unwritten = self.unwritten_pauses.borrow_mut();
        match result {
            Ok(()) => unwritten.remove(&file),
            Err(_) => unwritten.insert(file, pause),
        };
    }

    /// Returns whether no pause has been recorded, which saves a lookup for each host's account.
    pub fn has_no_pauses(&self) -> bool {
        self.unwritten_pauses.borrow().is_empty() && !self.directory.exists()
    }

    /// Records `pause` as announced. Returns whether it differs from the last announced pause.
    pub fn mark_announced(&self, pause: Pause) -> bool {
        self.announced_pause.replace(Some(pause)) != Some(pause)
    }

    pub fn is_account_disabled(&self, account: &str) -> bool {
        self.disabled_accounts.borrow().contains(account)
    }

    /// Ends all pauses for every runner.
    pub fn clear_all(state_directory: &Path) -> anyhow::Result<()> {
        fs::remove_path(&get_pauses_directory(state_directory))
    }

    /// Clears the pauses in memory, after the user has ended all pauses.
    pub fn reset(&self) {
        self.unwritten_pauses.take();
        self.announced_pause.take();
    }

    pub fn disable_account(&self, account: String) {
        self.disabled_accounts.borrow_mut().insert(account);
    }
}

/// Returns `None` if `file` is missing or unreadable. If its limit still applies, the next attempt
/// reports it again.
fn read_pause(file: &Path) -> Option<Pause> {
    match fs::read_record::<PauseRecord>(file) {
        Ok(record) => record.map(|record| record.pause),
        Err(error) => {
            tracing::debug!(%error, "ignored a pause record");
            None
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::golden::assert_round_trip;

    #[test]
    fn record_is_written_in_the_stored_format() {
        assert_round_trip::<PauseRecord>(
            r#"{"format":1,"until":"2027-01-01T00:00:00Z","reason":"outage","guesses":2}"#,
        );
    }

    #[test]
    fn each_reason_has_its_stored_file_name() {
        let state_directory = tempfile::tempdir().unwrap();
        let store = PauseStore::new(state_directory.path());
        for (reason, file_name) in [
            (PauseReason::UsageLimit, "pauses/claude-0.json"),
            (PauseReason::Overage, "pauses/claude-1.json"),
            (PauseReason::Outage, "pauses/claude-2.json"),
        ] {
            store.extend_pause("claude", reason, None, Duration::from_secs(600));
            assert_eq!(read_pause(&state_directory.path().join(file_name)).unwrap().reason, reason);
        }
        assert_eq!(PauseStore::list_active_pauses(state_directory.path()).len(), 3);
    }
}
