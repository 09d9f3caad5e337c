//! Writes the intent record, and performs the steps that complete or revert its landing. Each step is
//! idempotent, so a landing and the recovery after a crash use the same code.

use std::collections::HashSet;
use std::path::Path;
use std::time::SystemTime;

use anyhow::{Context, Result};
use tickoff_core::plan::{StatusChange, StatusUpdate, TaskSelector};
use tickoff_sys::fs::{self, FileLock};
use tickoff_sys::git::{Git, Repo, TreeChange};

use super::candidate::Candidate;
use super::checkout::{
    CheckoutLocker, IndexLock, WorkTree, remove_stale_locks, revert_partial_update,
};
use super::intent::{LandingIntent, ReplacedEntry};
use super::tick::group_updates_by_file;
use crate::source::TaskSource;

/// A write-ahead log that holds at most one [`LandingIntent`].
pub struct IntentLog<'a> {
    pub path: &'a Path,
    pub repo: &'a Repo,
    pub source: &'a dyn TaskSource,
    /// The plan's path relative to the repository root, or `None` if the plan is outside it.
    pub plan_path: Option<&'a Path>,
    pub checkout_locker: &'a CheckoutLocker,
}

impl IntentLog<'_> {
    pub fn write_intent(&self, intent: &LandingIntent) -> Result<()> {
        fs::write_record(self.path, intent)
    }

    /// Completes or reverts a branch update that a crash or an error has interrupted.
    pub async fn recover_interrupted_landing(&self, _repository_lock: &FileLock) -> Result<()> {
        let Some(mut intent) = fs::read_record::<LandingIntent>(self.path)? else {
            return Ok(());
        };
        intent.upgrade(self.plan_path);
        let Candidate { commit, parent, .. } = &intent.candidate;
        let directory = self.repo.read_branch().await?.checkout;
        let work_tree = WorkTree::new(self.repo, directory.as_ref().unwrap_or(&self.repo.root));
        let mut lock_names = vec!["HEAD", "ORIG_HEAD", "packed-refs", &self.repo.branch_ref];
        if !intent.owns_index_lock {
            lock_names.extend(["index", "AUTO_MERGE"]);
        }
        remove_stale_locks(&work_tree.git, &lock_names, self.read_intent_time()?).await?;
        work_tree.remove_index_copies()?;

        let (branch, index_lock) = self.checkout_locker.wait_for_lock().await?;
        let has_landed = intent.candidate.has_landed(self.repo).await?;
        tracing::debug!(%commit, has_landed, "recovering an interrupted landing");
        match index_lock {
            Some(lock) if has_landed => self.complete_checkout(&intent, &lock).await?,
            Some(lock) if branch.tip == *parent => {
                let changes = self.repo.objects.diff_trees(parent, commit).await?;
                self.revert_checkout(&intent, &changes, &lock).await?;
            }
            // The user has committed since the interruption, so the files must not be changed.
            Some(lock) => restore_index_entries(&intent.replaced_entries, &lock).await?,
            None => {}
        }
        self.finish_intent(&intent, has_landed).await
    }

    fn read_intent_time(&self) -> Result<SystemTime> {
        Ok(fs_err::metadata(self.path)?.modified()?)
    }

    /// Keeps the commit's files if the checkout's HEAD has them, and reverts them otherwise.
    /// `git switch -c` and `git reset --soft` change HEAD without `index.lock`, and the update of
    /// the branch can fail. Returns whether the files were kept.
    pub async fn reconcile_checkout(
        &self,
        intent: &LandingIntent,
        lock: &IndexLock,
    ) -> Result<bool> {
        let changes = self.list_changes_absent_from_head(intent, &lock.work_tree.git).await?;
        if changes.is_empty() {
            self.complete_checkout(intent, lock).await?;
        } else {
            tracing::debug!(file_count = changes.len(), "reverting files that HEAD does not have");
            self.revert_checkout(intent, &changes, lock).await?;
        }
        Ok(changes.is_empty())
    }

    async fn list_changes_absent_from_head(
        &self,
        intent: &LandingIntent,
        git: &Git,
    ) -> Result<Vec<TreeChange>> {
        let Candidate { commit, parent, .. } = &intent.candidate;
        let branch = self.repo.read_branch().await?;
        let is_at_commit =
            branch.tip == *commit && branch.checkout.as_ref() == Some(&git.work_tree);
        if is_at_commit || git.is_ancestor(commit, "HEAD").await? {
            return Ok(Vec::new());
        }
        let mut changes = self.repo.objects.diff_trees(parent, commit).await?;
        // An unborn HEAD has none of the changes.
        if let Ok(head) = git.command(["rev-parse", "--verify", "HEAD"]).read_text().await {
            let differences = self.repo.objects.diff_trees(&head, commit).await?;
            let paths: HashSet<_> = differences.iter().map(|change| &change.path).collect();
            changes.retain(|change| paths.contains(&change.path));
        }
        Ok(changes)
    }

    /// Ticks the user's staged and unstaged versions of the plan before they can commit either.
    async fn complete_checkout(&self, intent: &LandingIntent, lock: &IndexLock) -> Result<()> {
        restore_index_entries(&self.tick_replaced_entries(intent).await?, lock).await?;
        if intent.candidate.plan_is_tracked && lock.work_tree.git.work_tree == self.repo.root {
            self.write_status_updates(&intent.candidate).await?;
        }
        Ok(())
    }

    /// Removes the files of `changes` and the tick from the checkout.
    async fn revert_checkout(
        &self,
        intent: &LandingIntent,
        changes: &[TreeChange],
        lock: &IndexLock,
    ) -> Result<()> {
        let Candidate { commit, parent, .. } = &intent.candidate;
        let started_at = self.read_intent_time()?;
        let revert_result = lock
            .edit_index(async |git| revert_partial_update(git, changes, commit, started_at).await)
            .await;
        restore_index_entries(&intent.replaced_entries, lock).await?;
        // The user may have edited the plan since git wrote it.
        if let Some(source) = self.source.as_versioned()
            && let Some(previous_plan) = source.parse_commit(self.repo, parent).await?
        {
            for update in &intent.candidate.status_updates {
                let change = if update.is_undo {
                    StatusChange::Complete { notes: &[] }
                } else {
                    StatusChange::RevertTo(&previous_plan)
                };
                self.source.update_status(TaskSelector::CanonicalKey(&update.task), change).await?;
            }
        }
        revert_result.with_context(|| {
            format!("commit {commit:.12} could not land, and part of it is left in your checkout")
        })
    }

    /// Performs the final steps, which need no `index.lock`, and deletes the intent record.
    pub async fn finish_intent(&self, intent: &LandingIntent, has_landed: bool) -> Result<()> {
        if has_landed {
            if !intent.candidate.plan_is_tracked {
                self.write_status_updates(&intent.candidate).await?;
            }
            for reference in &intent.candidate.saved_work_refs {
                // A locked ref does not fail the landing. The next run reports it.
                if let Err(error) = self.repo.delete_ref(reference).await {
                    tracing::debug!(reference, %error, "cannot delete the ref of landed work");
                }
            }
        }
        fs::remove_path(self.path)
    }

    async fn write_status_updates(&self, candidate: &Candidate) -> Result<()> {
        let commit = &candidate.commit;
        for update in &candidate.status_updates {
            let task = TaskSelector::CanonicalKey(&update.task);
            self.source.update_status(task, update.to_change()).await.with_context(|| {
                format!("commit {commit:.12} has landed, but the plan could not be ticked; the next run will tick it")
            })?;
        }
        Ok(())
    }

    /// Returns the user's staged entries with the ticks applied, so that their next commit keeps them.
    async fn tick_replaced_entries(&self, intent: &LandingIntent) -> Result<Vec<ReplacedEntry>> {
        let mut entries = intent.replaced_entries.clone();
        let Some(source) = self.source.as_versioned().filter(|_| !entries.is_empty()) else {
            return Ok(entries);
        };
        let plan = self.source.get_cached_plan();
        let with_current_key = |update: &StatusUpdate| {
            Some(StatusUpdate {
                task: plan.find_by_canonical_key(&update.task)?.key.clone(),
                ..update.clone()
            })
        };
        let updates: Vec<_> =
            intent.candidate.status_updates.iter().filter_map(with_current_key).collect();
        let updates_by_file = group_updates_by_file(&self.repo.root, source, &plan, &updates);
        let Candidate { commit, parent, .. } = &intent.candidate;
        let objects = &self.repo.objects;
        for ReplacedEntry { path, entry, .. } in &mut entries {
            // The user has staged nothing. The intent lacks a tick that they have also made on the disk.
            if objects.find_entry(parent, path).await?.as_ref() == Some(&*entry)
                && let Some(landed_entry) = objects.find_entry(commit, path).await?
            {
                *entry = landed_entry;
                continue;
            }
            let Some(updates) = updates_by_file.get(&*path) else { continue };
            let staged = objects.read_object(&entry.oid).await?;
            if let Some(ticked) = source.apply_updates_to_content(&staged, &plan, updates) {
                entry.oid = objects.write_blob(&ticked)?;
            }
        }
        Ok(entries)
    }
}

async fn restore_index_entries(entries: &[ReplacedEntry], lock: &IndexLock) -> Result<()> {
    if entries.is_empty() {
        return Ok(());
    }
    let restore = async |git: &Git| {
        for ReplacedEntry { path, entry, hiding_option } in entries {
            git.set_index_entries(&[(path.as_path(), entry)]).await?;
            if let Some(option) = hiding_option {
                git.command(["update-index", option, "--"]).arg(path).run().await?;
            }
        }
        Ok(())
    };
    lock.edit_index(restore).await
}
