//! Pushes a task's pending work to the branch of its pull request.

use anyhow::Result;
use tickoff_core::plan::TaskKey;
use tickoff_core::pull_requests::{Base, Conflict, Publication};
use tickoff_sys::git::{Oid, format_tree_revision};

use super::pass::{Pass, Progress};
use super::store::RecordKind;
use crate::journal::PullRequestChange;

impl Pass<'_> {
    pub async fn confirm_push(&mut self, key: &TaskKey, head: Option<Oid>) -> Result<()> {
        let mut has_succeeded = false;
        if let (Some(head), Some(pushed)) = (head, &self.state.records[key].unconfirmed_publication)
        {
            self.connection.remote.fetch_commit(&head).await?;
            has_succeeded = self.builder.is_ancestor(&pushed.head, &head).await?;
        }
        self.update_record(key, |record| record.resolve_push(has_succeeded))
    }

    pub async fn publish_work(
        &mut self,
        key: &TaskKey,
        base: &Base,
        needs_rebase: bool,
    ) -> Result<Progress> {
        let work = self.pending.work[key].clone();
        let message = self.state.proposals[key].message.clone();
        let record = &self.state.records[key];
        let remote_head = self.state.remote_heads.get(&record.branch);
        let kept_head = record.get_kept_head(remote_head).cloned();
        for head in base.heads.iter().chain(&kept_head).chain(remote_head) {
            self.connection.remote.fetch_commit(head).await?;
        }
        let build_publication = |head, base_commit| Publication {
            head,
            base: base_commit,
            parent_heads: base.parent_heads.clone(),
            pending_commit: work.commit.clone(),
            original_commit: work.original_commit.clone(),
            has_outside_commits: kept_head.is_some(),
        };
        if let Some(previous) = record.publication.as_ref().filter(|_| !needs_rebase)
            && let Some(head) = self.builder.extend_branch(previous, &work, base, &message).await?
        {
            let publication = build_publication(head, previous.base.clone());
            return self.push_publication(key, publication).await;
        }

        // The work may need commits that the target branch has gained since its parents were pushed.
        // After a squash, a merged parent's commit is not one that `work.base` has.
        let has_merged_parent = work.parents.len() > base.parent_heads.len();
        let required_commit = if has_merged_parent {
            self.state.target_tip.clone()
        } else {
            self.builder.find_merge_base(&work.base, &self.state.target_tip).await?
        };
        if !self.builder.is_ancestor(&required_commit, &base.heads[0]).await?
            && self.state.request_restack(key)
        {
            return Ok(Progress::Stop);
        }
        let other_heads = [&base.heads[1..], &[required_commit]].concat();
        let files = match self.builder.merge_all_heads(&base.heads[0], &other_heads).await? {
            Ok(base_commit) => {
                match self
                    .builder
                    .rebase_branch(kept_head.as_ref(), &work, &base_commit, &message)
                    .await?
                {
                    Ok(head) => {
                        return self
                            .push_publication(key, build_publication(head, base_commit))
                            .await;
                    }
                    Err(files) => files,
                }
            }
            Err(files) => files,
        };
        tracing::debug!(%key, ?files, "the work conflicts with its pull request's base");
        let conflict = Conflict { pending_commit: work.commit, base_heads: base.heads.clone() };
        self.update_record(key, |record| record.conflict = Some(conflict))?;
        Ok(Progress::Continue)
    }

    async fn push_publication(
        &mut self,
        key: &TaskKey,
        publication: Publication,
    ) -> Result<Progress> {
        let branch = self.state.records[key].branch.clone();
        let head = publication.head.clone();
        let remote_head = self.state.remote_heads.get(&branch).cloned();
        self.pin_commits(key, &publication).await?;
        self.update_record(key, |record| {
            record.unconfirmed_publication = Some(publication);
            record.replaced_heads.extend(remote_head.clone());
        })?;
        if remote_head.as_ref() != Some(&head) {
            let remote = &self.connection.remote;
            remote.push_branch(&branch, &head, remote_head.as_ref(), self.context).await?;
            self.state.remote_heads.insert(branch, head);
            self.report_change(key, PullRequestChange::Updated);
        }
        self.update_record(key, |record| record.resolve_push(true))?;
        Ok(Progress::Continue)
    }

    /// Protects the commits of `publication` from `git gc`. Its base need not be on any branch.
    pub async fn pin_commits(&self, key: &TaskKey, publication: &Publication) -> Result<()> {
        let Publication { head, base, .. } = publication;
        let repo = &self.target.repo;
        let tree = format_tree_revision(head);
        let commit = repo.objects.write_commit(&tree, &[head, base], "Pull request\n").await?;
        let reference = self.format_pin_ref(key);
        repo.remove_stale_ref_lock(&reference)?;
        repo.set_ref(&reference, &commit).await
    }

    fn format_pin_ref(&self, key: &TaskKey) -> String {
        format!("refs/tickoff-pull-requests/{}", self.state.records[key].id)
    }

    pub async fn delete_record(&mut self, key: &TaskKey) -> Result<()> {
        self.target.repo.delete_ref(&self.format_pin_ref(key)).await?;
        self.state.records.remove(key);
        self.store.delete_record(RecordKind::Task, key)
    }
}
