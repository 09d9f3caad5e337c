//! The requirements that work must meet before it lands: the guard and the checks.

mod inspection;

use anyhow::Result;
use tokio::sync::watch;

pub(super) use self::inspection::inspect_work;
use crate::check::CheckRequest;
use crate::slots::{SavedWork, TaskContext};
use tickoff_core::outcome::Rejection;
use tickoff_core::pending::PendingWork;
use tickoff_core::plan::{Plan, TaskKey};
use tickoff_core::test_review::TaskDescription;
use tickoff_sys::git::Repo;
use tickoff_sys::process::CancelToken;
use tickoff_util::secrets::{redact, redact_line};
use tickoff_util::shell_command::ShellCommand;
use tickoff_util::text::format_list;

const MAX_FINDING_CHARS: usize = 1_000;

pub struct LandingRequirements<'a> {
    /// The project's checks, from `--check` or from detection.
    pub checks: &'a [ShellCommand],
    /// Whether `checks` run only for the task that finishes the plan (`--check-at end`).
    pub checks_only_at_end: bool,
    /// The checks from the task's own options, which always run.
    pub task_checks: &'a [ShellCommand],
    pub is_guarded: bool,
    pub requires_tests: bool,
    pub needs_review: bool,
    /// The task's pending work. Its evidence replaces a measurement that has the same inputs.
    pub checked_work: Option<&'a PendingWork>,
    /// No check of the work starts before this is true.
    pub has_base_check_ended: &'a watch::Receiver<bool>,
    /// Starts the base check, unless it has started.
    pub request_base_check: &'a dyn Fn(),
    /// Returns whether the work may land if the given tasks are ahead of it in the queue.
    pub can_follow: &'a dyn Fn(&[TaskKey]) -> bool,
    /// Returns what the user has asked for. It is called only if existing tests have changed.
    pub describe_tasks: &'a dyn Fn() -> TaskDescription,
}

/// The checks that one commit has to pass.
#[derive(Clone, PartialEq, serde::Serialize)]
pub struct DueChecks {
    pub checks: Vec<ShellCommand>,
    /// The number of leading `checks` that are the project's. The others are the tasks' own.
    pub project_check_count: usize,
}

impl DueChecks {
    /// Returns false if the project has no checks, or if `--check-at end` defers them to a later task.
    pub fn includes_project_checks(&self) -> bool {
        self.project_check_count > 0
    }

    pub fn to_request(&self) -> CheckRequest<'_> {
        let (project_checks, task_checks) = self.checks.split_at(self.project_check_count);
        CheckRequest { project_checks, task_checks, ..CheckRequest::default() }
    }
}

impl LandingRequirements<'_> {
    /// Returns whether a check runs regardless of which other tasks are open.
    pub fn has_checks(&self) -> bool {
        !self.task_checks.is_empty() || !self.checks.is_empty() && !self.checks_only_at_end
    }

    /// Returns false if `cancel_token` is cancelled while the base check is running.
    pub async fn wait_for_base_check(&self, cancel_token: &CancelToken) -> bool {
        let mut receiver = self.has_base_check_ended.clone();
        if *receiver.borrow() {
            return true;
        }
        (self.request_base_check)();
        let wait = receiver.wait_for(|&has_ended| has_ended);
        cancel_token.run_until_cancelled(wait).await.is_some()
    }

    /// Returns the checks for the commit after which `landing_tasks` are done.
    pub fn select_due_checks(&self, plan: &Plan, landing_tasks: &[&TaskKey]) -> DueChecks {
        let finishes_plan = || {
            plan.iter_open_tasks().all(|task| task.is_manual || landing_tasks.contains(&&task.key))
        };
        let project_checks =
            if !self.checks_only_at_end || finishes_plan() { self.checks } else { &[] };
        DueChecks {
            checks: [project_checks, self.task_checks].concat(),
            project_check_count: project_checks.len(),
        }
    }

    /// Returns the reason why `work` must not land, if any. `task_text` is the text of its tasks.
    pub(super) async fn find_rejection(
        &self,
        repo: &Repo,
        work: &mut SavedWork,
        task_text: &str,
        context: &TaskContext<'_>,
    ) -> Result<Option<Rejection>> {
        work.progress.confirmed_findings.clear();
        if let Some(conflict) = find_case_conflict(repo, work).await? {
            return Ok(Some(conflict));
        }
        if !self.is_guarded {
            return Ok(None);
        }
        let verdict = inspect_work(&repo.objects, work, task_text).await?;
        if !verdict.rejections.is_empty() {
            let reported = &mut work.progress.reported_findings;
            reported.extend(verdict.reported_ids);
            reported.sort();
            reported.dedup();
            // A path or a link's target can hold a secret too.
            let findings =
                verdict.rejections.iter().map(|finding| redact(finding).into_owned()).collect();
            return Ok(Some(Rejection::Guard { findings }));
        }
        if !verdict.requested_descriptions.is_empty() {
            context.logger.warn(format!(
                "as the task asks, {}",
                format_list(&verdict.requested_descriptions)
            ));
        }
        if !verdict.confirmed_descriptions.is_empty() {
            context.logger.warn(format!(
                "as the agent confirms, {}",
                format_list(&verdict.confirmed_descriptions)
            ));
        }
        let format_finding = |finding: &String| {
            format!("As the agent confirms, {}", redact_line(finding, MAX_FINDING_CHARS))
        };
        work.progress.confirmed_findings =
            verdict.confirmed_descriptions.iter().map(format_finding).collect();
        Ok(None)
    }
}

/// Returns a conflict if `work` adds a path that differs from another only in case, and the file
/// system is case-insensitive. No checkout could contain both.
async fn find_case_conflict(repo: &Repo, work: &SavedWork) -> Result<Option<Rejection>> {
    if repo.get_bool_setting("core.ignorecase") != Some(true) {
        return Ok(None);
    }
    let collisions = repo.objects.find_case_collisions(&work.base, &work.tree).await?;
    if collisions.is_empty() {
        return Ok(None);
    }
    let mut files = Vec::new();
    let mut details = String::new();
    for [added, other] in collisions.iter().map(|pair| pair.each_ref().map(|path| path.display())) {
        details += &format!("Your {added} differs only in case from {other}.\n");
        files.push(added.to_string());
    }
    details += &format!(
        "This file system cannot hold both, so the working directory may show only one. Use the \
         other spelling, or choose a different name. `git show {}:PATH` prints either version, and \
         `git rm -r --cached PATH` drops yours from the commit.",
        work.tree
    );
    Ok(Some(Rejection::UnresolvedConflict { files, details }))
}
