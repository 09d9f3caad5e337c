//! Detects changes to the user's checkout, refs and git configuration that tickoff did not make.
//!
//! An agent can reach them by absolute path, and so can the user. The monitor cannot distinguish
//! the two, so it only reports what differs between the start and the end of a run.

mod files;
mod output_files;
mod refs;
mod settings;
mod summary;

use std::path::{Path, PathBuf};

use anyhow::Result;

use self::files::FileSnapshot;
use self::refs::RefSnapshot;
use self::settings::SettingsSnapshot;
use self::summary::format_labeled_list;
use super::saved_work::SavedWork;
use tickoff_sys::git::Repo;
use tickoff_util::text::strip_control_characters;

pub struct CheckoutMonitor {
    files: FileSnapshot,
    refs: RefSnapshot,
    settings: SettingsSnapshot,
}

impl CheckoutMonitor {
    pub async fn start(repo: &Repo) -> Result<Self> {
        // The futures are boxed, because a debug build copies them in every caller's stack frame.
        let (files, refs, settings) = tokio::try_join!(
            Box::pin(FileSnapshot::read(repo)),
            Box::pin(RefSnapshot::read(repo)),
            Box::pin(SettingsSnapshot::read(repo)),
        )?;
        Ok(Self { files, refs, settings })
    }

    /// Returns the paths that were uncommitted when the monitor started.
    pub fn uncommitted_paths(&self) -> &[PathBuf] {
        &self.files.uncommitted_paths
    }

    /// Returns the warnings for the end of a run. Also deletes saved work with missing objects.
    pub async fn find_changes(&self, repo: &Repo, plan: Option<&Path>) -> Result<Vec<String>> {
        // `try_join` would cancel the repair when another future fails.
        let (warnings, files, refs, settings) = tokio::join!(
            Box::pin(SavedWork::repair_refs(repo)),
            Box::pin(self.files.list_changed_files(repo, plan, self.refs.get_target_tip(repo))),
            Box::pin(self.refs.describe_changes(repo)),
            Box::pin(self.settings.describe_changes(repo)),
        );
        let mut warnings = warnings?;
        let files: Vec<_> = files?.iter().map(|path| path.display().to_string()).collect();
        let lines = Vec::from_iter(
            format_labeled_list("files", &files).into_iter().chain(refs?).chain(settings?),
        );
        if !lines.is_empty() {
            let list = strip_control_characters(&lines.join("\n"));
            warnings.push(format!(
                "your checkout was changed during the run, by you or by an agent\n{list}"
            ));
        }
        Ok(warnings)
    }
}
