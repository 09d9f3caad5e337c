//! Finds the uncommitted files of the checkout that were written or deleted during a run.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::Result;

use super::output_files::list_output_files;
use crate::journal::TaskIndex;
use crate::slots::location::LEGACY_SLOT_PARENT;
use crate::source::is_plan_file;
use crate::state_paths;
use tickoff_sys::fs;
use tickoff_sys::git::{Oid, Repo};

pub struct FileSnapshot {
    pub uncommitted_paths: Vec<PathBuf>,
    start_time: SystemTime,
    /// The paths in `uncommitted_paths` that did not exist.
    deleted_paths: HashSet<PathBuf>,
    /// The names in the root directory. `git status` does not report a deleted ignored file.
    root_entries: Vec<PathBuf>,
}

impl FileSnapshot {
    pub async fn read(repo: &Repo) -> Result<Self> {
        let start_time = SystemTime::now();
        let uncommitted = repo.list_uncommitted_paths().await?;
        let deleted = uncommitted.iter().filter(|path| is_missing(repo, path)).cloned().collect();
        let entries = fs_err::read_dir(&repo.root)?.flatten();
        let root_entries = entries.map(|entry| entry.file_name().into()).collect();
        Ok(Self {
            uncommitted_paths: uncommitted,
            start_time,
            deleted_paths: deleted,
            root_entries,
        })
    }

    /// Returns the paths other than `plan` that changed since the snapshot. `initial_tip` is the
    /// target branch's commit at the start.
    pub async fn list_changed_files(
        &self,
        repo: &Repo,
        plan: Option<&Path>,
        initial_tip: Option<&Oid>,
    ) -> Result<BTreeSet<PathBuf>> {
        let mut paths = self.list_candidates(repo, plan).await?;
        if !paths.is_empty() {
            let other_plans = self.list_active_plans(repo);
            let output_files = list_output_files();
            let is_expected = |path: &Path| {
                let file_id =
                    path.metadata().map(|metadata| tickoff_sys::fs::get_file_id(&metadata));
                other_plans.iter().any(|plan| path.starts_with(plan))
                    || file_id.is_ok_and(|id| output_files.contains(&id))
            };
            paths.retain(|path| !is_expected(&repo.root.join(path)));
        }
        if !paths.is_empty() {
            // The files of another runner's landing are uncommitted until it releases this lock.
            let _landing_lock = repo.branch_lock.acquire().await?;
            paths = &paths & &self.list_candidates(repo, plan).await?;
        }
        for name in self.root_entries.iter().filter(|name| is_missing(repo, name)) {
            if let Some(tip) = initial_tip
                && name != Path::new(LEGACY_SLOT_PARENT)
                && Some(&**name) != plan
                && repo.objects.find_entry(tip, name).await?.is_none()
            {
                paths.insert(name.clone());
            }
        }
        Ok(paths)
    }

    async fn list_candidates(&self, repo: &Repo, plan: Option<&Path>) -> Result<BTreeSet<PathBuf>> {
        // With `matching`, git does not enter an ignored directory.
        let options = ["--porcelain", "-z", "--no-renames", "-uall", "--ignored=matching"];
        let records = repo.git.command(["status"].into_iter().chain(options)).read_paths().await?;
        let listed = records.iter().filter_map(|record| {
            Some(Path::new(OsStr::from_bytes(record.as_os_str().as_bytes().get(3..)?)))
        });
        let paths = listed.chain(self.uncommitted_paths.iter().map(PathBuf::as_path));
        let paths =
            paths.filter(|path| !is_plan_file(path, plan) && !path.starts_with(LEGACY_SLOT_PARENT));
        Ok(paths.filter(|path| self.has_changed(repo, path)).map(Path::to_owned).collect())
    }

    fn has_changed(&self, repo: &Repo, path: &Path) -> bool {
        let Ok(metadata) = repo.root.join(path).symlink_metadata() else {
            return !self.deleted_paths.contains(path);
        };
        let change_time = Duration::new(metadata.ctime() as u64, metadata.ctime_nsec() as u32);
        !metadata.is_dir() && UNIX_EPOCH + change_time > self.start_time
    }

    /// Returns the plans that any runner has run since the snapshot, and so may have ticked.
    fn list_active_plans(&self, repo: &Repo) -> HashSet<PathBuf> {
        let is_recent = |file: &PathBuf| {
            file.metadata()
                .and_then(|metadata| metadata.modified())
                .is_ok_and(|time| time > self.start_time)
        };
        let files = fs::list_files_with_extension(
            &state_paths::get_plans_directory(&repo.state_directory),
            "json",
        )
        .filter(is_recent);
        let task_indexes = files.filter_map(|file| fs::read_record::<TaskIndex>(&file).ok()?);
        task_indexes.map(|task_index| task_index.landing_config.plan).collect()
    }
}

fn is_missing(repo: &Repo, path: &Path) -> bool {
    repo.root.join(path).symlink_metadata().is_err()
}
