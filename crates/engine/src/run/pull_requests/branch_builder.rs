//! Computes the commits of pull request branches. It changes no ref.
//!
//! A branch has its own history, because people push to it and GitHub rewrites its parents when it
//! squashes them. Changes therefore move between it and the pending work as three-way merges.

use anyhow::Result;
use tickoff_core::pending::PendingWork;
use tickoff_core::pull_requests::{Base, Publication};
use tickoff_sys::git::{MergeResult, Oid, Repo, format_tree_revision};

use crate::landing::commit_without_hooks;
use crate::merge::TreeMerge;

/// A tree or a commit, or else the paths that conflict.
pub type Merged = Result<Oid, Vec<String>>;

pub struct BranchBuilder<'a> {
    pub repo: &'a Repo,
}

impl BranchBuilder<'_> {
    pub async fn read_tree(&self, commit: &Oid) -> Result<Oid> {
        self.repo.objects.resolve_revision(&format_tree_revision(commit)).await
    }

    pub async fn is_ancestor(&self, ancestor: &str, descendant: &str) -> Result<bool> {
        Ok(ancestor == descendant || self.repo.git.is_ancestor(ancestor, descendant).await?)
    }

    pub async fn find_merge_base(&self, first: &str, second: &str) -> Result<Oid> {
        self.repo.git.command(["merge-base", first, second]).read_text().await
    }

    /// Returns the tree of `onto` with the change from `old` to `new`. Each is a commit or a tree.
    pub async fn apply_change(&self, [old, new]: [&Oid; 2], onto: &Oid) -> Result<Merged> {
        let objects = &self.repo.objects;
        let write_commit = async |revision: &Oid, parents: &[&Oid]| {
            objects.write_commit(&format_tree_revision(revision), parents, "Merge input\n").await
        };
        let old = write_commit(old, &[]).await?;
        let (new, onto) = (write_commit(new, &[&old]).await?, write_commit(onto, &[&old]).await?);
        let MergeResult { tree, conflict } =
            TreeMerge::merge_commits(objects, [&old, &onto, &new]).await?.result;
        Ok(conflict.map_or(Ok(tree), |(files, _)| Err(files)))
    }

    /// Returns a commit that contains `first` and `second`, which is one of them if possible.
    pub async fn merge_heads(&self, first: &Oid, second: &Oid) -> Result<Merged> {
        let merge_base = self.find_merge_base(first, second).await?;
        if merge_base == *first || merge_base == *second {
            return Ok(Ok(if merge_base == *first { second } else { first }.clone()));
        }
        let tree = match self.apply_change([&merge_base, second], first).await? {
            Ok(tree) => tree,
            conflict => return Ok(conflict),
        };
        let message = "Merge the work that this task depends on\n";
        commit_without_hooks(self.repo, &tree, &[first, second], message).await.map(Ok)
    }

    /// Returns a commit that contains `first` and all `others`.
    pub async fn merge_all_heads(&self, first: &Oid, others: &[Oid]) -> Result<Merged> {
        let mut merged = first.clone();
        for head in others {
            match self.merge_heads(&merged, head).await? {
                Ok(commit) => merged = commit,
                conflict => return Ok(conflict),
            }
        }
        Ok(Ok(merged))
    }

    /// Returns the head that has `work` on the base of `previous`. Returns `None` if that base no
    /// longer fits, in which case [`Self::rebase_branch`] is needed.
    pub async fn extend_branch(
        &self,
        previous: &Publication,
        work: &PendingWork,
        base: &Base,
        message: &str,
    ) -> Result<Option<Oid>> {
        let is_base_valid = match &base.heads[..] {
            [tip] if base.parent_heads.is_empty() => self.is_ancestor(&previous.base, tip).await?,
            _ => previous.parent_heads == base.parent_heads,
        };
        if !is_base_valid {
            return Ok(None);
        }
        let Ok(tree) = self.apply_change([&work.base, &work.commit], &previous.base).await? else {
            return Ok(None);
        };
        if tree == self.read_tree(&previous.head).await? {
            return Ok(Some(previous.head.clone()));
        }
        commit_without_hooks(self.repo, &tree, &[&previous.head], message).await.map(Some)
    }

    /// Returns a head that has `work` on `base_commit`. It descends from `kept_head`, if there is one.
    pub async fn rebase_branch(
        &self,
        kept_head: Option<&Oid>,
        work: &PendingWork,
        base_commit: &Oid,
        message: &str,
    ) -> Result<Merged> {
        if kept_head.is_none() && work.base == *base_commit {
            return Ok(Ok(work.commit.clone()));
        }
        let tree = match self.apply_change([&work.base, &work.commit], base_commit).await? {
            Ok(tree) => tree,
            conflict => return Ok(conflict),
        };
        let parents = match kept_head {
            Some(head) if self.is_ancestor(base_commit, head).await? => {
                if tree == self.read_tree(head).await? {
                    return Ok(Ok(head.clone()));
                }
                vec![head]
            }
            Some(head) => vec![head, base_commit],
            None => vec![base_commit],
        };
        commit_without_hooks(self.repo, &tree, &parents, message).await.map(Ok)
    }

    /// Returns the commit from which `head` differs by the task's work only. It is `previous_base`,
    /// plus what a person has merged into `head` from the branches with `other_heads`.
    pub async fn find_own_base(
        &self,
        head: &Oid,
        previous_base: &Oid,
        other_heads: impl Iterator<Item = &Oid>,
    ) -> Result<Oid> {
        let mut own_base = previous_base.clone();
        for other_head in other_heads {
            let merged_part = self.find_merge_base(head, other_head).await?;
            own_base = self.merge_heads(&own_base, &merged_part).await?.unwrap_or(merged_part);
        }
        Ok(own_base)
    }
}
