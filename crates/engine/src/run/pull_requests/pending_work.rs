//! Changes a task's pending work between two runs of the task.

use anyhow::Result;
use tickoff_core::plan::TaskKey;
use tickoff_core::pull_requests::{Base, Message, Publication, format_outside_conflict};
use tickoff_sys::git::Oid;

use super::pass::{Pass, Progress};
use crate::journal::ControlRequest;
use crate::slots::SavedWork;

impl Pass<'_> {
    /// Moves the changes that a person has pushed into the pending work, where agents see them.
    pub async fn adopt_commits(
        &mut self,
        key: &TaskKey,
        head: Oid,
        base: &Base,
    ) -> Result<Progress> {
        let Some(previous) = self.state.records[key].publication.clone() else {
            return Ok(Progress::Stop);
        };
        for commit in base.heads.iter().chain([&head, &previous.head]) {
            self.connection.remote.fetch_commit(commit).await?;
        }
        let builder = &self.builder;
        let other_heads = base.parent_heads.iter().chain([&self.state.target_tip]);
        let own_base = builder.find_own_base(&head, &previous.base, other_heads).await?;
        // This omits what the person has merged from other branches. If that conflicted, the
        // resolution is part of their change.
        let unedited = builder.apply_change([&previous.base, &previous.head], &own_base).await?;
        let work = &self.pending.work[key];
        let adopted = match &unedited {
            Ok(unedited) => builder.apply_change([unedited, &head], &work.tree).await?,
            Err(files) => Err(files.clone()),
        };
        let replacement = match adopted {
            Ok(tree) if tree == builder.read_tree(&work.tree).await? => None,
            Ok(tree) => Some([work.base.clone(), tree]),
            Err(_) if work.original_commit == previous.original_commit => {
                Some([own_base.clone(), builder.read_tree(&head).await?])
            }
            Err(_) => {
                let old = unedited.as_ref().unwrap_or(&previous.head);
                let patch = self.target.repo.git.format_patch(old, &head).await?;
                let text = format_outside_conflict(&patch);
                self.send_revision(key, Message { id: format!("push-{head}"), text }).await?;
                None
            }
        };
        if replacement.is_some() && !self.rerun_task(key, replacement).await? {
            return Ok(Progress::Stop);
        }
        let publication =
            Publication { head, base: own_base, has_outside_commits: true, ..previous };
        self.pin_commits(key, &publication).await?;
        self.update_record(key, |record| record.publication = Some(publication))?;
        Ok(Progress::Continue)
    }

    /// Has the pending work rebased and checked again, with the base and the tree in `replacement`
    /// if there is one. Returns false if the task has run since this pass read it.
    pub async fn rerun_task(
        &mut self,
        key: &TaskKey,
        replacement: Option<[Oid; 2]>,
    ) -> Result<bool> {
        let (run, repo) = (&self.plan_run.run, &self.target.repo);
        let _claim_lock = run.registry.acquire_claim_lock().await?;
        if !self.is_unchanged(key) {
            return Ok(false);
        }
        if let Some([base, tree]) = &replacement
            && let Some(mut saved_work) =
                SavedWork::find(repo, &self.target.get_task_ref(key)).await?
        {
            saved_work.base.clone_from(base);
            saved_work.tree.clone_from(tree);
            saved_work.save(repo).await?;
        }
        let state_store = &self.plan_run.state_store;
        state_store
            .update_pending(|state| {
                let Some(work) = state.work.get_mut(key) else { return };
                work.is_outdated = true;
                if let Some([base, tree]) = replacement {
                    (work.base, work.tree) = (base, tree);
                }
            })
            .await?;
        if let Some(proposal) = self.state.proposals.get_mut(key) {
            proposal.is_outdated = true;
        }
        run.registry.clear_abandoned_task_of_exited_peers(key)?;
        let request = ControlRequest::Retry { task: Some(key.clone()), ends_waits: false };
        run.registry.broadcast_request(&request)?;
        Ok(true)
    }

    /// Returns whether the task has not started since this pass read it. The caller must hold the
    /// claim lock.
    pub fn is_unchanged(&self, key: &TaskKey) -> bool {
        let current_work = self.plan_run.state_store.read_pending().work.remove(key);
        !self.plan_run.run.registry.list_running_tasks().contains(key)
            && current_work.is_some_and(|work| work.commit == self.pending.work[key].commit)
    }
}
