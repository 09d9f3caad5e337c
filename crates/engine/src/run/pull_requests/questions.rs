//! Performs the steps for the drafts on which tasks without a pull request ask for a reply.

use anyhow::Result;
use tickoff_core::plan::{Task, TaskKey};
use tickoff_core::pull_requests::{QuestionAction, describe_question_request, format_withdrawal};

use super::pass::Pass;
use super::store::RecordKind;
use crate::landing::commit_without_hooks;

impl Pass<'_> {
    pub async fn reconcile_question(&mut self, key: &TaskKey) -> Result<()> {
        let (client, plan) = (&self.connection.client, self.plan.clone());
        let has_follow_up = self.pending.follow_ups.contains_key(key);
        let task = plan.get_task(key).filter(|task| !task.is_done || has_follow_up);
        while !self.context.cancel_token.is_cancelled()
            && let Some(action) = self.state.get_question_action(key, task.is_some())
        {
            tracing::debug!(%key, ?action, "reconciling a question");
            let mut record = self.state.questions[key].clone();
            match (action, task) {
                (QuestionAction::Close { number, successor_number }, _) => {
                    self.withdraw_pull_request(number, &format_withdrawal(successor_number))
                        .await?;
                    self.state.questions.remove(key);
                    return self.store.delete_record(RecordKind::Question, key);
                }
                (_, None) => break,
                (QuestionAction::Record(new_record), _) => record = *new_record,
                (QuestionAction::Open, Some(task)) => {
                    record.number = Some(self.open_draft(task, &record.branch).await?);
                }
                (QuestionAction::SendReply(reply), Some(task)) => {
                    self.send_message(key, task.id.clone(), reply).await?;
                    record.unsent_revision = None;
                }
                (QuestionAction::SendComment { number, comment }, _) => {
                    client.add_comment(number, &comment.id, &comment.text).await?;
                    record.unsent_comment = None;
                }
            }
            self.store.write_record(RecordKind::Question, key, &record)?;
            self.state.questions.insert(key.clone(), record);
        }
        Ok(())
    }

    /// Returns the draft's number. The task's saved work is not pushed, because it is unchecked.
    async fn open_draft(&mut self, task: &Task, branch: &str) -> Result<u32> {
        if !self.state.remote_heads.contains_key(branch) {
            let tip = &self.state.target_tip;
            let tree = self.builder.read_tree(tip).await?;
            let message = "chore: ask for a reply [skip ci]\n";
            let commit = commit_without_hooks(&self.target.repo, &tree, &[tip], message).await?;
            self.connection.remote.push_branch(branch, &commit, None, self.context).await?;
        }
        let description = describe_question_request(&task.title, &self.plan.get_text(task));
        let base_branch = self.state.target_branch.clone();
        let number = self.ensure_pull_request(branch, &base_branch, &description).await?;
        let url = &self.state.pull_requests[&number].url;
        self.plan_run.run.journal.warn(format!("reply on {url} to continue {}", task.id));
        Ok(number)
    }
}
