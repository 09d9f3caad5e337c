//! Maintains the one pull request that ticks merged tasks in the target branch's plan. That branch
//! may be protected, and ticks in the tasks' own pull requests would conflict.

use anyhow::Result;
use tickoff_core::pull_requests::{Description, TickAction, TickRecord, describe_tick_request};
use tickoff_sys::git::format_tree_revision;

use super::pass::Pass;
use crate::landing::{apply_updates_to_tree, commit_without_hooks, message};

impl Pass<'_> {
    pub async fn reconcile_ticks(&mut self) -> Result<()> {
        let stored = self.store.read_ticks()?;
        if stored == TickRecord::default() {
            return Ok(());
        }
        let target_plan = match self.target.source.as_versioned() {
            Some(source) => source.parse_commit(&self.target.repo, &self.state.target_tip).await?,
            None => None,
        };
        let mut record = stored.clone();
        let action = record.reconcile(target_plan.as_deref(), &self.state);
        if let Some(TickAction::Close { number }) = action {
            self.close_pull_request(number).await?;
        }
        if record != stored {
            self.store.write_ticks(&record)?;
        }
        if action == Some(TickAction::Publish) {
            self.publish_ticks(record).await?;
        }
        Ok(())
    }

    async fn publish_ticks(&mut self, mut record: TickRecord) -> Result<()> {
        let Self { target, plan, connection, .. } = &*self;
        let repo = &target.repo;
        let tasks = record.updates.iter().filter_map(|update| plan.get_task(&update.task));
        let description =
            describe_tick_request(&Vec::from_iter(tasks.map(|task| task.title.clone())));
        let is_conventional =
            message::are_subjects_conventional(&repo.read_recent_subjects().await?);
        let title = message::format_subject(&description.title, is_conventional);

        let remote_head = self.state.remote_heads.get(&record.branch);
        let outside_head = remote_head.filter(|head| !record.own_heads.contains(*head));
        let parent = outside_head.unwrap_or(&self.state.target_tip);
        connection.remote.fetch_commit(parent).await?;
        let tree = format_tree_revision(parent);
        let ticked =
            apply_updates_to_tree(repo, &tree, &*target.source, plan, &record.updates).await?;
        if ticked.tree != tree {
            let commit =
                commit_without_hooks(repo, &ticked.tree, &[parent], &format!("{title}\n")).await?;
            if outside_head.is_none() {
                record.own_heads.insert(commit.clone());
                self.store.write_ticks(&record)?;
            }
            connection
                .remote
                .push_branch(&record.branch, &commit, remote_head, self.context)
                .await?;
        } else if remote_head.is_none() {
            return Ok(());
        }

        let description = Description { title, ..description };
        if let Some(number) = record.number {
            self.describe_pull_request(number, &description).await?;
        } else {
            let base_branch = self.state.target_branch.clone();
            let number =
                self.ensure_pull_request(&record.branch, &base_branch, &description).await?;
            record.number = Some(number);
            let url = &self.state.pull_requests[&number].url;
            self.plan_run
                .run
                .journal
                .warn(format!("merge {url} to tick the merged tasks on {base_branch}"));
        }
        record.mark_published(&self.state.target_tip);
        self.store.write_ticks(&record)
    }
}
