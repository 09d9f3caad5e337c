//! The progress of a task, which is stored with its saved work, and the status updates that its
//! landing applies to the plan.

use serde::{Deserialize, Serialize};

use crate::github::neutralize_closing_keywords;
use crate::outcome::{
    AgentResponse, Evidence, LandingDetails, LandingResult, Rejection, ReportedOutcome,
};
use crate::plan::{Plan, StatusUpdate, TaskKey};
use crate::scheduler::BaseTask;
use crate::test_review::{TestReviewRequest, TestVerdict, TestVerdicts};
use crate::testing::{MAX_RERUN_TEST_COUNT, TestId};
use tickoff_util::secrets::redact_line;
use tickoff_util::text::truncate_middle;

const MAX_HEADLINE_CHARACTERS: usize = 200;
const MAX_REPLY_COUNT: usize = 4;
const MAX_REPLY_BYTES: usize = 4_000;
const MAX_SUMMARY_COUNT: usize = 5;

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct TaskProgress {
    /// The version of the stored format.
    #[serde(rename = "format")]
    pub format_version: u32,
    pub id: String,
    pub title: String,
    /// The hash of the task's text when the agent was last prompted.
    #[serde(rename = "wording")]
    pub content_hash: String,
    /// The agent has reported the task as done, so the work can land without another attempt.
    #[serde(rename = "finished")]
    pub is_finished: bool,
    pub notes: Vec<String>,
    #[serde(rename = "subject")]
    pub commit_subject: Option<String>,
    /// The repair prompt for the last rejection or conflict, which each new session also receives.
    #[serde(rename = "problem")]
    pub repair_prompt: Option<String>,
    /// The summary written by the last session that filled its context window.
    #[serde(rename = "hand_over")]
    pub handoff_summary: Option<String>,
    /// The work has had a merge conflict, so it may contain conflict markers.
    #[serde(rename = "conflicted")]
    pub has_conflicted: bool,
    /// The reason why the task's test is expected to fail until a later task lands.
    #[serde(rename = "red")]
    pub red_reason: Option<String>,
    /// The red tasks that this work is based on, in plan order.
    #[serde(rename = "carried")]
    pub stacked_tasks: Vec<StackedTask>,
    /// The tasks in the work's base commit that had not landed when the work started on it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub base_tasks: Vec<BaseTask>,
    /// A reviewer has approved the work, and no agent has changed it since.
    pub is_approved: bool,
    /// The number of user messages that have been delivered to an agent.
    #[serde(rename = "told")]
    pub delivered_message_count: usize,
    /// The secrets whose files a worker removed from the work. Cleared once an agent is notified.
    #[serde(rename = "withheld")]
    pub excluded_secrets: Vec<String>,
    /// Identifiers of the guard findings that are reported to the agent only once, and have been.
    pub reported_findings: Vec<String>,
    /// The guard findings that the agent has confirmed, as lines for the summary.
    pub confirmed_findings: Vec<String>,
    /// The full ref of the target branch when the work was saved.
    #[serde(rename = "branch")]
    pub branch_ref: Option<String>,
    /// The plan's path when the work was saved, relative to the repository root if it is inside.
    #[serde(rename = "plan")]
    pub plan_path: Option<std::path::PathBuf>,
    /// Ignored paths that an agent wrote. They are in no commit, so no check sees them.
    pub ignored_files: Vec<String>,
    /// Commits and stashes of earlier sessions that are not in the files, as `abc1234 subject`.
    pub saved_commits: Vec<String>,
    /// The agents' `SUMMARY:` lines, oldest first.
    pub summaries: Vec<String>,
    /// The reason given in the last response, if its outcome was `unchanged` and the work is empty.
    #[serde(rename = "unchanged")]
    pub unchanged_reason: Option<String>,
    /// The agents' final messages, oldest first, for a new session and for the reviewer.
    pub replies: Vec<String>,
    /// The findings of the last review that requested changes.
    pub review_findings: Option<String>,
    /// The tests that the work has made unstable. They must pass repeated runs before it lands.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unstable_tests: Vec<TestId>,
    /// The verdicts on changes to existing tests. Unlike `is_approved`, they outlast an attempt.
    #[serde(skip_serializing_if = "TestVerdicts::is_empty")]
    pub test_verdicts: TestVerdicts,
    /// The work has gone to the agent of `--escalate`, which also continues it in a later run.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_escalated: bool,
    /// The first pending commit of the work, if no agent has run since. An approval refers to it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pending_commit: Option<String>,
    /// The headline of the last rejection that has sent a pending commit back to an agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pending_rejection: Option<String>,
    /// The base commit has the pending work of other tasks.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_pending_base: bool,
    /// The task's landed commit, if this work is a follow-up to it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revised_commit: Option<String>,
}

/// A red task whose work is included in another task's work, and which is ticked with that task.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct StackedTask {
    pub key: TaskKey,
    #[serde(rename = "wording")]
    pub content_hash: String,
    pub notes: Vec<String>,
    #[serde(default)]
    pub summaries: Vec<String>,
    #[serde(rename = "why")]
    pub reason: String,
    /// The commit of its saved work when it was stacked. Empty in an in-place run.
    pub commit: String,
}

impl TaskProgress {
    pub fn add_unstable_tests(&mut self, ids: &[TestId]) {
        self.unstable_tests.retain(|id| !ids.contains(id));
        self.unstable_tests.splice(..0, ids.iter().cloned());
        self.unstable_tests.truncate(MAX_RERUN_TEST_COUNT);
    }

    pub fn stack_on(&mut self, key: &TaskKey, red_progress: Self, commit: String) {
        let reason = red_progress.red_reason.unwrap_or_default();
        let stacked_task = StackedTask {
            key: key.clone(),
            content_hash: red_progress.content_hash,
            notes: red_progress.notes,
            summaries: red_progress.summaries,
            reason,
            commit,
        };
        let chain: Vec<_> = red_progress.stacked_tasks.into_iter().chain([stacked_task]).collect();
        self.stacked_tasks.retain(|existing| chain.iter().all(|new| existing.key != new.key));
        self.stacked_tasks.splice(0..0, chain);
        self.is_approved = false;
    }

    /// Returns the updates for a landing: one for each stacked task that is open and unedited in
    /// `plan`, then one for `task_key`.
    pub fn get_status_updates(&self, task_key: &TaskKey, plan: &Plan) -> Vec<StatusUpdate> {
        let is_unchanged = |stacked: &&StackedTask| {
            plan.get_task(&stacked.key).is_some_and(|task| {
                !task.is_done && plan.compute_content_hash(task) == stacked.content_hash
            })
        };
        let summaries = self.list_summaries();
        let stacked = self
            .stacked_tasks
            .iter()
            .filter(is_unchanged)
            .map(|stacked| (&stacked.key, &stacked.notes, &stacked.summaries));
        stacked
            .chain([(task_key, &self.notes, &summaries)])
            .map(|(task, notes, summaries)| StatusUpdate {
                task: task.clone(),
                // An undo finds the notes in the plan by their text in the commit message.
                notes: notes.iter().map(|note| neutralize_closing_keywords(note)).collect(),
                summaries: summaries.clone(),
                is_undo: false,
            })
            .collect()
    }

    /// Returns the result of a landing that makes the test changes of `request`, or `None` if a
    /// reviewer has approved them.
    pub fn require_test_approval(&self, request: &TestReviewRequest) -> Option<LandingResult> {
        match self.test_verdicts.find_verdict(request) {
            Some(TestVerdict::Approved) => None,
            Some(TestVerdict::Refused(review)) => {
                Some(LandingResult::Rejected(Rejection::from_refusal(&request.changes, review)))
            }
            None => Some(LandingResult::AwaitsTestReview(Box::new(request.clone()))),
        }
    }

    fn list_summaries(&self) -> Vec<String> {
        [&self.summaries[..], &self.confirmed_findings].concat()
    }

    /// Returns whether an agent has yet to receive any of the user's `message_count` messages.
    pub fn has_undelivered_message(&self, message_count: usize) -> bool {
        message_count > self.delivered_message_count
    }

    pub fn add_note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    pub fn apply_response(&mut self, response: &AgentResponse) {
        if let Some(reason) = self.unchanged_reason.take() {
            let outdated_note = format_unchanged_note(&reason);
            self.notes.retain(|note| *note != outdated_note);
        }
        response.notes.iter().for_each(|note| self.add_note(note.clone()));
        // These outcomes describe a blocker, which is resolved by the time the work lands.
        if !matches!(
            response.outcome,
            Some(ReportedOutcome::Blocked(_) | ReportedOutcome::Needs(_))
        ) {
            let reply = truncate_middle(response.message.trim(), MAX_REPLY_BYTES);
            push_bounded(&mut self.replies, &reply, MAX_REPLY_COUNT);
            if let Some(summary) = &response.summary {
                push_bounded(&mut self.summaries, summary, MAX_SUMMARY_COUNT);
            }
        }
        self.red_reason = match &response.outcome {
            Some(ReportedOutcome::Red(reason)) => Some(reason.clone()),
            // A step such as "run the test and see it fail" leaves the test failing.
            Some(ReportedOutcome::Unchanged(_)) => {
                self.stacked_tasks.last().map(|red| red.reason.clone())
            }
            _ => None,
        };
        self.commit_subject = response.subject.clone().or(self.commit_subject.take());
    }

    /// Records the outcome `unchanged`. With `has_changes`, as when an agent finds nothing to
    /// repair, the task is not shown as unchanged, and `reason` joins the summary.
    pub fn record_unchanged(&mut self, reason: &str, has_changes: bool) {
        let note = format_unchanged_note(reason);
        if has_changes && !self.stacked_tasks.is_empty() {
            // The changes may all be those of the red tasks.
            self.add_note(note);
        } else if has_changes {
            let summary =
                format!("Files changed, although the agent's last outcome was \"{note}\"");
            push_bounded(&mut self.summaries, &summary, MAX_SUMMARY_COUNT);
        } else {
            self.unchanged_reason = Some(reason.to_owned());
            self.add_note(note);
        }
    }

    /// Discards the conclusions of a session that ran before a task that it depends on.
    pub fn reset_for_deferral(&mut self) {
        self.is_finished = false;
        self.unchanged_reason = None;
        self.notes.clear();
        self.summaries.clear();
    }

    /// Records `rejection` if it concerns a pending commit, whose approval the repair ends.
    pub fn record_rejection(&mut self, rejection: &Rejection) {
        if self.pending_commit.is_some() {
            let headline = rejection.format_headline();
            self.pending_rejection = Some(redact_line(&headline, MAX_HEADLINE_CHARACTERS));
        }
    }

    pub fn get_landing_details(&self, mut evidence: Evidence) -> LandingDetails {
        evidence.truncate_known_failures();
        LandingDetails {
            summary: join_summaries(&self.list_summaries()),
            unchanged: self.unchanged_reason.clone(),
            evidence: Box::new(evidence),
            requires_approval: self.pending_commit.is_some(),
        }
    }
}

impl StackedTask {
    /// `commit_details` are those of the task in whose commit this one has landed.
    pub fn get_landing_details(&self, commit_details: &LandingDetails) -> LandingDetails {
        LandingDetails {
            summary: join_summaries(&self.summaries),
            unchanged: None,
            ..commit_details.clone()
        }
    }
}

fn join_summaries(summaries: &[String]) -> Option<String> {
    (!summaries.is_empty()).then(|| summaries.join("\n"))
}

fn format_unchanged_note(reason: &str) -> String {
    if reason.is_empty() { "unchanged".to_owned() } else { format!("unchanged: {reason}") }
}

/// Appends `text` unless it is empty or present. Beyond `limit`, the second entry is dropped: the
/// first describes the task's main change, and later ones describe repairs.
fn push_bounded(entries: &mut Vec<String>, text: &str, limit: usize) {
    if text.is_empty() || entries.iter().any(|entry| entry == text) {
        return;
    }
    entries.push(text.to_owned());
    if entries.len() > limit {
        entries.remove(1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn make_response(outcome: ReportedOutcome, text: &str) -> AgentResponse {
        AgentResponse {
            outcome: Some(outcome),
            summary: Some(text.into()),
            message: text.into(),
            ..AgentResponse::default()
        }
    }

    #[test]
    fn the_first_and_the_latest_replies_are_kept() {
        let mut progress = TaskProgress::default();
        for number in 1..=9 {
            progress.apply_response(&make_response(ReportedOutcome::Done, &number.to_string()));
        }
        assert_eq!(progress.replies, ["1", "7", "8", "9"]);
        assert_eq!(progress.summaries, ["1", "6", "7", "8", "9"]);
    }

    #[test]
    fn a_later_response_retracts_unchanged() {
        let mut progress = TaskProgress::default();
        progress.record_unchanged("it exists", false);
        assert_eq!(progress.notes, ["unchanged: it exists"]);
        progress.apply_response(&make_response(ReportedOutcome::Done, "It did not."));
        assert_eq!((progress.unchanged_reason, progress.notes), (None, Vec::new()));
    }
}
