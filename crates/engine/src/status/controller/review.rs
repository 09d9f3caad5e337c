//! Stores the user's approvals and revision requests, and passes them to a runner.

use anyhow::{Result, bail};
use serde::Deserialize;
use tickoff_core::outcome::IncompleteReason;
use tickoff_core::pending::{FollowUpRequest, PendingState};
use tickoff_core::plan::TaskKey;
use tickoff_util::diagnostic::error_with_hint;
use tickoff_util::text::{format_list, strip_control_characters};

use super::{CommandReply, LimitError, RunController};
use crate::coordination::PlanStateStore;
use crate::journal::ControlRequest;
use crate::status::report::{RunPhase, TaskStatus, TaskView};

const MAX_REVISION_BYTES: usize = 64_000;

#[derive(Clone, Debug, Deserialize, PartialEq)]
pub struct Approval {
    pub task: TaskKey,
    /// The commit that the user has reviewed, or a prefix of it. `None` approves the current one.
    pub commit: Option<String>,
}

/// A request that is stored, so that any later run acts on it.
pub struct StoredRequest {
    /// The tasks that a runner has to start.
    pub tasks: Vec<TaskKey>,
    pub confirmation: String,
    /// Whether a live runner has accepted the request.
    pub is_accepted: bool,
}

impl RunController {
    /// Returns an approval of the current commit of each pending task.
    pub fn list_all_approvals(&self) -> Result<Vec<Approval>> {
        let state = self.open_plan_state()?.read_pending();
        let views = self.report.tasks.iter();
        Ok(views
            .filter(|view| view.pending.is_some() || is_landing_interrupted(&state, view))
            .map(|view| Approval {
                task: view.key.clone(),
                commit: view.pending.as_ref().map(|pending| pending.commit.clone()),
            })
            .collect())
    }

    /// Stores all `approvals`, or none if one of them is invalid.
    pub async fn approve_tasks(&self, approvals: &[Approval]) -> Result<StoredRequest> {
        let plan_state = self.open_plan_state()?;
        let mut views = Vec::new();
        let mut landed_ids = Vec::new();
        let previous_state = plan_state.read_pending();
        for approval in approvals {
            let view = self.find_task(&approval.task)?;
            if is_done(view) && !is_landing_interrupted(&previous_state, view) {
                landed_ids.push(&view.id);
            } else {
                views.push((view, approval.commit.as_deref()));
            }
        }
        let messages = plan_state.read_overrides().messages;
        let approve = |state: &mut PendingState| {
            for &(view, commit) in &views {
                let message_count = messages.get(&view.key).map_or(0, Vec::len);
                self.validate_approval(state, view, commit, message_count)?;
            }
            views.iter().for_each(|(view, _)| state.approve_work(&view.key));
            anyhow::Ok(state.clone())
        };
        let state = plan_state.update_pending(approve).await??;

        let mut sentences = Vec::new();
        let mut requests = Vec::new();
        for (view, _) in &views {
            self.release_task(&view.key, &plan_state).await?;
            requests.push(ControlRequest::Approve { task: view.key.clone(), id: view.id.clone() });
            sentences.extend(self.describe_unapproved_parents(&state, view));
        }
        let ids: Vec<_> = views.iter().map(|(view, _)| &view.id).collect();
        if !ids.is_empty() {
            sentences.insert(0, format!("Approved {}.", format_list(&ids)));
        }
        if !landed_ids.is_empty() {
            let verb = if landed_ids.len() == 1 { "has" } else { "have" };
            sentences.push(format!("{} {verb} landed already.", format_list(&landed_ids)));
        }
        let tasks = views.iter().map(|(view, _)| view.key.clone()).collect();
        self.submit_request(tasks, &requests, sentences.join(" ")).await
    }

    fn validate_approval(
        &self,
        state: &PendingState,
        view: &TaskView,
        expected_commit: Option<&str>,
        message_count: usize,
    ) -> Result<()> {
        let id = &view.id;
        let (message, hint) = match state.work.get(&view.key) {
            None => match state.find_containing_work(&view.key) {
                Some(work) => {
                    let owner_id = &self.find_task(&work.task)?.id;
                    (
                        format!("{id} lands in the commit of {owner_id}"),
                        format!("run `tickoff approve {owner_id}`"),
                    )
                }
                None => (
                    format!("{id} has no pending work"),
                    "`tickoff status` lists the tasks that await approval".into(),
                ),
            },
            Some(work) if work.is_pull_request => {
                (format!("{id} has a pull request"), "merge that instead".into())
            }
            Some(work) if work.is_revision_requested(message_count) => (
                format!("{id} has a revision request that its agent has not finished"),
                "approve it when it is pending again".into(),
            ),
            Some(work) => match expected_commit.filter(|prefix| !work.matches_commit(prefix)) {
                Some(commit) => (
                    format!(
                        "the pending commit of {id} is now {:.7}, not {commit:.7}",
                        work.commit
                    ),
                    format!("review it again with `tickoff diff {id}`"),
                ),
                None => return Ok(()),
            },
        };
        Err(error_with_hint(message, hint))
    }

    fn describe_unapproved_parents(&self, state: &PendingState, view: &TaskView) -> Option<String> {
        let unapproved = state.find_unapproved_ancestors(&view.key);
        let views = self.report.tasks.iter().filter(|task| unapproved.contains(&task.key));
        let ids: Vec<_> =
            views.filter(|view| view.state != TaskStatus::Skipped).map(|view| &view.id).collect();
        (!ids.is_empty())
            .then(|| format!("{} lands once you have approved {}.", view.id, format_list(&ids)))
    }

    /// Sends the pending work of `task` back with `text`, or requests a follow-up if it has landed.
    pub async fn revise_task(&self, task: TaskKey, text: &str) -> Result<StoredRequest> {
        let plan_state = self.open_plan_state()?;
        let view = self.find_task(&task)?;
        let id = &view.id;
        let text = strip_control_characters(text.trim());
        if text.is_empty() || text.len() > MAX_REVISION_BYTES {
            let size = text.len();
            bail!("a revision request must have 1 to {MAX_REVISION_BYTES} bytes, got {size}");
        }
        let landed_commit = view.commit.as_ref().filter(|_| view.state == TaskStatus::Landed);
        if landed_commit.is_none() {
            validate_unlanded_revision(&plan_state.read_pending(), view)?;
        }

        let message_count = plan_state.read_messages(&task).len();
        plan_state.request_revision(&task, text.clone()).await?;
        let request_follow_up = |state: &mut PendingState| {
            if let Some(commit) = landed_commit {
                let request = FollowUpRequest { revised_commit: commit.clone(), message_count };
                state.request_follow_up(&task, request);
            }
            state.has_task(&task)
        };
        if !plan_state.update_pending(request_follow_up).await? {
            return Err(error_with_hint(
                format!("{id} has landed during this command"),
                "repeat the command to get a follow-up commit",
            ));
        }
        // The history has ended if the plan was finished.
        plan_state.ensure_history_id(Some(self.history_id.clone())).await?;
        self.release_task(&task, &plan_state).await?;
        let confirmation = match landed_commit {
            Some(_) => format!("{id} goes back to its agent for a follow-up commit."),
            None => format!("{id} goes back to its agent with your request."),
        };
        let request = ControlRequest::Say { task: task.clone(), id: id.clone(), text };
        self.submit_request(vec![task], &[request], confirmation).await
    }

    async fn submit_request(
        &self,
        tasks: Vec<TaskKey>,
        requests: &[ControlRequest],
        mut confirmation: String,
    ) -> Result<StoredRequest> {
        let is_accepted = self.deliver_requests(requests).await?;
        if is_accepted && self.report.phase == RunPhase::Draining {
            confirmation +=
                " The run is draining, so this waits for `tickoff resume` or the next run.";
        }
        Ok(StoredRequest { tasks, confirmation, is_accepted })
    }

    /// Sends `requests` to the live runners. Returns whether one of them will act on them.
    pub async fn deliver_requests(&self, requests: &[ControlRequest]) -> Result<bool> {
        let mut is_accepted = false;
        for runner in self.live_runners.iter().filter(|runner| runner.is_scheduling()) {
            requests.iter().try_for_each(|request| runner.send_request(request))?;
            // A runner that has not ended its scheduling by the receipt makes another pass.
            runner.wait_for_receipt().await;
            is_accepted |= runner.is_scheduling();
        }
        Ok(is_accepted)
    }

    /// Starts a run in the background if `request` needs one.
    pub(super) async fn complete_request(&self, request: StoredRequest) -> Result<CommandReply> {
        let StoredRequest { tasks, confirmation, is_accepted } = request;
        let reply = CommandReply::from(confirmation);
        if is_accepted || tasks.is_empty() {
            return Ok(reply);
        }
        let options: Vec<_> = tasks.iter().map(|task| format!("--only={task}")).collect();
        match self.continue_run(&options).await {
            Ok(_) => Ok(reply),
            // An error would lead the user to repeat the request, but only the limit has to change.
            Err(error) if error.is::<LimitError>() => Ok(reply.with_continuation(Err(error))),
            Err(error) => bail!("your request is stored, but no run has started: {error:#}"),
        }
    }

    fn find_task(&self, key: &TaskKey) -> Result<&TaskView> {
        self.report.find_task(&key.to_string())
    }

    fn open_plan_state(&self) -> Result<PlanStateStore> {
        match (&self.scope, &self.report.branch) {
            (Some(scope), Some(_)) => Ok(PlanStateStore::new(&self.state_directory, scope)),
            _ => Err(error_with_hint(
                "approvals and revisions require commits, which loops and runs in place do not create",
                "edit the files yourself, or add a task",
            )),
        }
    }
}

fn is_done(view: &TaskView) -> bool {
    matches!(view.state, TaskStatus::Landed | TaskStatus::Done)
}

/// Returns whether approved work has stopped on its way to the branch. A killed landing can leave a
/// tick in the checkout, which only a run completes or reverts.
fn is_landing_interrupted(state: &PendingState, view: &TaskView) -> bool {
    (is_done(view) || view.cause == Some(IncompleteReason::CheckoutConflict))
        && state.work.get(&view.key).is_some_and(|work| work.is_approved)
}

/// Fails unless the task of `view`, which has no landed commit, has a record that a message restarts.
fn validate_unlanded_revision(state: &PendingState, view: &TaskView) -> Result<()> {
    let id = &view.id;
    if view.state == TaskStatus::Done && !is_landing_interrupted(state, view) {
        return Err(error_with_hint(
            format!("{id} is ticked, but `tickoff report` shows no commit for it"),
            "untick it, or add a task with `tickoff add`",
        ));
    }
    if !state.has_task(&view.key) {
        return Err(error_with_hint(
            format!("{id} has no pending or landed commit of its own"),
            format!("send its agent a message with `tickoff say {id} TEXT`"),
        ));
    }
    Ok(())
}
