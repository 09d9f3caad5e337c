//! Finds the branches, tags and stash entries that changed during a run, apart from landings.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};

use anyhow::Result;

use super::summary::format_labeled_list;
use tickoff_sys::git::{Oid, Repo};

const STASH_REF: &str = "refs/stash";

pub struct RefSnapshot {
    tips: BTreeMap<String, Oid>,
    current_branch: Option<String>,
    /// The size in bytes of the stash's reflog, which holds the stash entries.
    stash_reflog_length: u64,
    target_reflog_length: u64,
}

/// How a branch differs from its earlier state.
#[derive(Default)]
struct HistoryChange {
    landing_count: usize,
    /// Abbreviated ids of the new commits that have no tickoff trailer.
    other_commits: Vec<String>,
    has_removed_commits: bool,
}

impl RefSnapshot {
    pub async fn read(repo: &Repo) -> Result<Self> {
        let format = "--format=%(refname) %(objectname) %(HEAD)";
        let command =
            repo.git.command(["for-each-ref", format, "refs/heads", "refs/tags", STASH_REF]);
        let mut tips = BTreeMap::new();
        let mut current_branch = None;
        for line in command.read_text().await?.lines() {
            if let [name, tip, marker @ ..] = &line.split(' ').collect::<Vec<_>>()[..] {
                tips.insert(name.to_string(), tip.to_string());
                if marker == ["*"] {
                    current_branch = Some(name.to_string());
                }
            }
        }
        let read_reflog_length = |name: &str| {
            repo.common_dir.join("logs").join(name).metadata().map_or(0, |metadata| metadata.len())
        };
        Ok(Self {
            tips,
            current_branch,
            stash_reflog_length: read_reflog_length(STASH_REF),
            target_reflog_length: read_reflog_length(&repo.branch_ref),
        })
    }

    pub fn get_target_tip(&self, repo: &Repo) -> Option<&Oid> {
        self.tips.get(&repo.branch_ref)
    }

    /// Returns one line for each kind of change.
    pub async fn describe_changes(&self, repo: &Repo) -> Result<Vec<String>> {
        let current = Self::read(repo).await?;
        let mut lines = Vec::from_iter(self.describe_target_change(repo, &current).await?);
        let mut branches = Vec::new();
        let mut tags = Vec::new();
        for name in BTreeSet::from_iter(self.tips.keys().chain(current.tips.keys())) {
            let old = self.tips.get(name);
            let new = current.tips.get(name);
            let change = match (old, new) {
                _ if old == new => continue,
                (_, None) => "deleted",
                _ if *name == repo.branch_ref => continue,
                (None, _) => "new",
                _ => "moved",
            };
            if let Some(tag) = name.strip_prefix("refs/tags/") {
                tags.push(format!("{tag} ({change})"));
            } else if let Some(branch) = name.strip_prefix("refs/heads/")
                && !self.has_only_landings(repo, name, &current).await?
            {
                branches.push(format!("{branch} ({change})"));
            }
        }
        lines.extend(format_labeled_list("branches", &branches));
        lines.extend(format_labeled_list("tags", &tags));
        if self.current_branch != current.current_branch {
            lines.push("the current branch".into());
        }
        if self.tips.get(STASH_REF) != current.tips.get(STASH_REF)
            || self.stash_reflog_length != current.stash_reflog_length
        {
            lines.push("the stash".into());
        }
        Ok(lines)
    }

    async fn describe_target_change(&self, repo: &Repo, current: &Self) -> Result<Option<String>> {
        let Some((old, new)) = self.get_target_tip(repo).zip(current.get_target_tip(repo)) else {
            return Ok(None);
        };
        let change = compare_history(repo, old, new).await?;
        let name = repo.branch_name();
        // An amended or dropped landing shows only in the reflog.
        let is_rewritten = change.has_removed_commits || self.has_foreign_reflog_entry(repo);
        Ok(format_labeled_list(&format!("commits on {name}"), &change.other_commits)
            .or_else(|| is_rewritten.then(|| format!("the history of {name}"))))
    }

    /// Returns whether a program other than tickoff has moved the target branch since the snapshot.
    fn has_foreign_reflog_entry(&self, repo: &Repo) -> bool {
        let read_new_entries = || {
            let mut file = File::open(repo.common_dir.join("logs").join(&repo.branch_ref))?;
            file.seek(SeekFrom::Start(self.target_reflog_length))?;
            let mut bytes = Vec::new();
            file.read_to_end(&mut bytes).map(|_| bytes)
        };
        // The reflog does not exist if it is disabled.
        let bytes = read_new_entries().unwrap_or_default();
        String::from_utf8_lossy(&bytes).lines().any(|entry| !entry.contains("\ttickoff"))
    }

    /// Returns whether landings by another runner explain every change to the branch `name`.
    async fn has_only_landings(&self, repo: &Repo, name: &str, current: &Self) -> Result<bool> {
        // `--branch` creates a branch at the checkout's HEAD.
        let start = self.current_branch.as_ref().and_then(|branch| self.tips.get(branch));
        let Some((old, new)) = self.tips.get(name).or(start).zip(current.tips.get(name)) else {
            return Ok(false);
        };
        let change = compare_history(repo, old, new).await?;
        Ok(change.landing_count > 0
            && change.other_commits.is_empty()
            && !change.has_removed_commits)
    }
}

async fn compare_history(repo: &Repo, old: &Oid, new: &Oid) -> Result<HistoryChange> {
    let mut change = HistoryChange::default();
    if old == new {
        return Ok(change);
    }
    let options = ["rev-list", "--left-right", "--no-commit-header", "--format=%m%h%n%B%x00"];
    let output =
        repo.git.command(options).arg(format!("{old}...{new}")).run_with_exit_codes(&[128]).await?;
    // git fails if `old` has been removed from the branch and pruned.
    change.has_removed_commits = !output.status.success();
    for record in String::from_utf8_lossy(&output.stdout).split('\0') {
        let Some((header, message)) = record.trim_start().split_once('\n') else { continue };
        let is_trailer =
            |line: &str| line.starts_with("Tickoff-Task: ") || line.starts_with("Tickoff-Undo: ");
        match header.strip_prefix('>') {
            None => change.has_removed_commits = true,
            Some(_) if message.lines().any(is_trailer) => change.landing_count += 1,
            Some(id) => change.other_commits.push(id.to_owned()),
        }
    }
    Ok(change)
}
