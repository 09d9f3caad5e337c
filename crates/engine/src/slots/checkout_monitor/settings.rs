//! Finds the hooks and git configuration keys that changed during a run. Values can be secrets, so
//! they are never shown.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;

use anyhow::Result;

use super::summary::format_labeled_list;
use tickoff_sys::git::Repo;

pub struct SettingsSnapshot {
    /// Each file's inode change time, in seconds and nanoseconds.
    hooks: BTreeMap<String, (i64, i64)>,
    /// The values of each key, from all scopes.
    config: BTreeMap<String, Vec<String>>,
}

impl SettingsSnapshot {
    pub async fn read(repo: &Repo) -> Result<Self> {
        let listing = repo.git.command(["config", "--list", "-z"]).read_text().await?;
        let mut config: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for entry in listing.split_terminator('\0') {
            let (key, value) = entry.split_once('\n').unwrap_or((entry, ""));
            config.entry(key.to_owned()).or_default().push(value.to_owned());
        }
        Ok(Self { hooks: read_hooks(repo), config })
    }

    /// Returns one line for each kind of change.
    pub async fn describe_changes(&self, repo: &Repo) -> Result<Vec<String>> {
        let current = Self::read(repo).await?;
        let hooks: Vec<_> = list_changed_keys(&self.hooks, &current.hooks).cloned().collect();
        let keys: Vec<_> =
            list_changed_keys(&self.config, &current.config).map(|key| mask_url(key)).collect();
        Ok(format_labeled_list("hooks", &hooks)
            .into_iter()
            .chain(format_labeled_list("git config", &keys))
            .collect())
    }
}

fn read_hooks(repo: &Repo) -> BTreeMap<String, (i64, i64)> {
    // A task may change hooks that are project files, and `git status` shows other changes to them.
    if repo.get_relative_hooks_directory().is_some() {
        return BTreeMap::new();
    }
    let read_entry = |entry: std::fs::DirEntry| {
        let metadata = entry.metadata().ok()?;
        Some((entry.file_name().display().to_string(), (metadata.ctime(), metadata.ctime_nsec())))
    };
    repo.hooks_directory.read_dir().into_iter().flatten().flatten().filter_map(read_entry).collect()
}

fn list_changed_keys<'a, V: PartialEq>(
    old: &'a BTreeMap<String, V>,
    new: &'a BTreeMap<String, V>,
) -> impl Iterator<Item = &'a String> {
    let keys = BTreeSet::from_iter(old.keys().chain(new.keys()));
    keys.into_iter().filter(|key| old.get(*key) != new.get(*key))
}

/// Masks the subsection of a `key` such as `url.<base>.insteadOf`, which can contain a password.
fn mask_url(key: &str) -> String {
    match key.split_once('.').zip(key.rsplit_once('.')) {
        Some(((section, _), (_, name))) if key.contains([':', '@']) => {
            format!("{section}.*.{name}")
        }
        _ => key.to_owned(),
    }
}
