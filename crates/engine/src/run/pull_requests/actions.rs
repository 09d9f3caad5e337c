//! Dispatches the steps of a reconciliation, and performs those that use GitHub's API.

use anyhow::Result;
use tickoff_core::github::{NewPullRequest, PullRequest, PullRequestState, PullRequestUpdate};
use tickoff_core::plan::TaskKey;
use tickoff_core::pull_requests::{
    Action, Description, Message, Revision, RevisionCause, format_withdrawal,
};
use tickoff_core::tickets::Reply;

use super::pass::{Pass, Progress};
use crate::journal::{Event, PullRequestChange};

impl Pass<'_> {
    pub async fn perform_action(&mut self, key: &TaskKey, action: Action) -> Result<Progress> {
        let client = &self.connection.client;
        match action {
            Action::Record(new_record) => {
                self.update_record(key, |record| *record = *new_record)?
            }
            Action::ConfirmPush { head } => self.confirm_push(key, head).await?,
            Action::Adopt { head, base } => return self.adopt_commits(key, head, &base).await,
            Action::Publish { base, needs_rebase } => {
                return self.publish_work(key, &base, needs_rebase).await;
            }
            Action::Open { base_branch, description } => {
                self.open_pull_request(key, &base_branch, &description).await?;
            }
            Action::Retarget { number, base_branch } => {
                let update =
                    PullRequestUpdate { base_branch: Some(&base_branch), ..Default::default() };
                client.update_pull_request(number, &update).await?;
                if let Some(request) = self.state.pull_requests.get_mut(&number) {
                    // GitHub has yet to compare it with the new base.
                    request.has_conflicts = false;
                    request.base_branch = base_branch;
                }
            }
            Action::Describe { number, description } => {
                self.describe_pull_request(number, &description).await?;
                let digest = description.compute_digest();
                self.update_record(key, |record| record.description_digest = digest)?;
            }
            Action::Revise(revision) => return self.record_revision(key, &revision).await,
            Action::SendRevision(revision) => {
                self.send_revision(key, revision).await?;
                self.update_record(key, |record| record.unsent_revision = None)?;
            }
            Action::SendComment { number, comment } => {
                client.add_comment(number, &comment.id, &comment.text).await?;
                self.update_record(key, |record| record.unsent_comment = None)?;
            }
            Action::Complete => return self.complete_task(key).await,
            Action::Withdraw { number } => {
                self.withdraw_pull_request(number, &format_withdrawal(None)).await?;
                self.delete_record(key).await?;
            }
        }
        Ok(Progress::Continue)
    }

    async fn open_pull_request(
        &mut self,
        key: &TaskKey,
        base_branch: &str,
        description: &Description,
    ) -> Result<()> {
        let branch = self.state.records[key].branch.clone();
        let number = self.ensure_pull_request(&branch, base_branch, description).await?;
        self.update_record(key, |record| {
            record.number = Some(number);
            record.description_digest = description.compute_digest();
        })?;
        self.report_change(key, PullRequestChange::Opened);
        Ok(())
    }

    /// Returns the number of the pull request of `branch`, in any state, and creates it if there is none.
    pub async fn ensure_pull_request(
        &mut self,
        branch: &str,
        base_branch: &str,
        Description { title, body, is_draft }: &Description,
    ) -> Result<u32> {
        let client = &self.connection.client;
        let summary = match client.find_pull_request(branch).await? {
            Some(summary) => summary,
            None => {
                let request = NewPullRequest {
                    head_branch: branch,
                    base_branch,
                    title,
                    body,
                    is_draft: *is_draft,
                    ..Default::default()
                };
                client.create_pull_request(&request).await?
            }
        };
        if summary.state != PullRequestState::Open {
            self.state.unread_numbers.insert(summary.number);
        }
        let request = PullRequest {
            number: summary.number,
            url: summary.url,
            state: summary.state,
            head_branch: branch.to_owned(),
            head_commit: summary.head_commit,
            base_branch: summary.base_branch,
            ..PullRequest::default()
        };
        self.state.pull_requests.insert(summary.number, request);
        Ok(summary.number)
    }

    pub async fn describe_pull_request(
        &self,
        number: u32,
        description: &Description,
    ) -> Result<()> {
        let (title, body) = (Some(&*description.title), Some(&*description.body));
        let update = PullRequestUpdate { title, body, ..Default::default() };
        self.connection.client.update_pull_request(number, &update).await
    }

    /// Closes the pull request `number`, if there is one, with `comment`.
    pub async fn withdraw_pull_request(&self, number: Option<u32>, comment: &str) -> Result<()> {
        let Some(number) = number else { return Ok(()) };
        self.connection.client.add_comment(number, "withdrawal", comment).await?;
        self.close_pull_request(number).await
    }

    pub async fn close_pull_request(&self, number: u32) -> Result<()> {
        let update = PullRequestUpdate { is_open: Some(false), ..Default::default() };
        self.connection.client.update_pull_request(number, &update).await
    }

    pub fn report_change(&self, key: &TaskKey, change: PullRequestChange) {
        if let (Some(task), Some(request)) =
            (self.plan.get_task(key), self.state.get_pull_request(key))
        {
            self.plan_run.run.journal.record(Event::PullRequestChanged {
                task: key.clone(),
                id: task.id.clone(),
                title: task.title.clone(),
                number: request.number,
                url: request.url.clone(),
                change,
            });
        }
    }

    async fn record_revision(&mut self, key: &TaskKey, revision: &Revision) -> Result<Progress> {
        let mut logs = Vec::new();
        for check in revision.list_logged_checks() {
            logs.push(match check.job_id {
                Some(job_id) => self.connection.client.read_job_log(job_id).await?,
                None => None,
            });
        }
        if revision.cause == RevisionCause::Conflict
            && revision.is_accepted()
            && !self.rerun_task(key, None).await?
        {
            return Ok(Progress::Stop);
        }
        self.update_record(key, |record| revision.apply_to_record(record, &logs))?;
        Ok(Progress::Continue)
    }

    pub async fn send_revision(&mut self, key: &TaskKey, message: Message) -> Result<()> {
        let Some(proposal) = self.state.proposals.get_mut(key) else { return Ok(()) };
        proposal.is_outdated = true;
        let task_id = proposal.id.clone();
        self.send_message(key, task_id, message).await
    }

    /// Sends a message to the task `key`, as `tickoff say` does.
    pub async fn send_message(
        &self,
        key: &TaskKey,
        task_id: String,
        Message { id, text }: Message,
    ) -> Result<()> {
        let reply = Reply { id, task: key.clone(), ticket_id: task_id, text, question: None };
        self.plan_run.get_ticket_synchronizer().try_deliver_replies(vec![reply]).await
    }
}
