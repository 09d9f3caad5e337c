//! Lets consecutive commits of the merge queue share one run of the project's checks
//! (`--check-batch`). [`BatchScheduler`] decides which commit is checked. That commit's own task
//! runs the check, on its host and with its logs, and the other tasks wait for the result.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use anyhow::Result;
use tickoff_core::scheduler::{BatchAction, BatchEntry, BatchEvent, BatchResult, BatchScheduler};
use tickoff_sys::git::Oid;
use tickoff_util::shell_command::ShellCommand;
use tickoff_util::text::format_count;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::candidate::Candidate;
use crate::check::{CheckOutcome, CheckReport, CheckRequest, CheckRunner};
use crate::journal::Stage;
use crate::slots::TaskContext;

pub struct CheckBatcher {
    max_batch_size: usize,
    scheduler: RefCell<BatchScheduler<Oid, BatchGroup>>,
    /// The last value of [`BatchRequest::permit_count`].
    permit_count: Cell<usize>,
    members: RefCell<HashMap<Oid, UnboundedSender<Instruction>>>,
}

/// Everything that commits must have in common to share a check and a ref update.
#[derive(PartialEq)]
struct BatchGroup {
    checks: Vec<ShellCommand>,
    reviews_vanished_tests: bool,
    plan_is_tracked: bool,
}

/// One commit's request for a verdict on the project's checks.
pub struct BatchRequest<'a> {
    pub runner: &'a CheckRunner,
    pub candidate: &'a Candidate,
    /// It has no checks of tasks, which run on their own commits.
    pub checks: &'a CheckRequest<'a>,
    /// Whether the commit may share its check with others.
    pub is_batchable: bool,
    /// The number of checks that the run's hosts can run concurrently.
    pub permit_count: usize,
}

pub struct BatchOutcome {
    pub outcome: CheckOutcome,
    /// The commit that has passed, if its check stands for several commits.
    pub batch_tip: Option<Oid>,
}

#[derive(Clone)]
enum Instruction {
    /// A check of a later commit stands for this one.
    Wait,
    Check {
        base: Oid,
        commit_count: usize,
    },
    Accept {
        report: CheckReport,
        batch_tip: Option<Oid>,
    },
    /// The commit's last check decides.
    Reject,
}

/// A commit in the scheduler. Dropping it without a verdict removes the commit and its descendants.
struct Member<'a> {
    batcher: &'a CheckBatcher,
    commit: &'a Oid,
    instructions: UnboundedReceiver<Instruction>,
    is_accepted: bool,
}

impl CheckBatcher {
    pub fn new(max_batch_size: usize) -> Self {
        Self {
            max_batch_size,
            scheduler: RefCell::new(BatchScheduler::new(max_batch_size)),
            permit_count: Cell::new(0),
            members: RefCell::default(),
        }
    }

    pub fn is_enabled(&self) -> bool {
        self.max_batch_size > 1
    }

    /// Returns the verdict for `request`. `check_commit` checks its commit against the given base.
    ///
    /// If a predecessor fails, there is no verdict, and the merge queue cancels `context`.
    pub(super) async fn check_in_batch(
        &self,
        request: &BatchRequest<'_>,
        mut check_commit: impl AsyncFnMut(Oid) -> Result<CheckOutcome>,
        context: &TaskContext<'_>,
    ) -> Result<BatchOutcome> {
        let mut member = self.add_member(request);
        // Commits that become ready together, such as the rest of a broken batch, share a check.
        tokio::task::yield_now().await;
        self.handle_event(BatchEvent::PermitCountChanged, None);

        let mut measurement_guards = None;
        let mut outcome = CheckOutcome::Cancelled;
        while let Some(Some(instruction)) =
            context.cancel_token.run_until_cancelled(member.instructions.recv()).await
        {
            // A successor waits for the end of a bisection, and not only for its first check.
            measurement_guards.get_or_insert_with(|| {
                request.runner.start_measurements(member.commit, request.checks.project_checks)
            });
            match instruction {
                Instruction::Wait => context.logger.record_stage(Stage::Checking),
                Instruction::Check { base, commit_count } => {
                    log_check_start(commit_count, context);
                    outcome = check_commit(base).await?;
                    let (result, report) = match &outcome {
                        CheckOutcome::Passed(report) => {
                            (request.classify_report(report), Some(report))
                        }
                        CheckOutcome::Failed(_) => (BatchResult::Failed, None),
                        CheckOutcome::Cancelled => break,
                    };
                    let commit = member.commit.clone();
                    self.handle_event(BatchEvent::CheckEnded { commit, result }, report);
                }
                Instruction::Accept { report, batch_tip } => {
                    member.is_accepted = true;
                    if let Some(tip) = batch_tip.as_ref().filter(|tip| *tip != member.commit) {
                        let text = format!("the check has passed on the later commit {tip}");
                        context.logger.append_transcript("batch", &text);
                    }
                    return Ok(BatchOutcome { outcome: CheckOutcome::Passed(report), batch_tip });
                }
                Instruction::Reject => return Ok(BatchOutcome { outcome, batch_tip: None }),
            }
        }
        Ok(BatchOutcome { outcome: CheckOutcome::Cancelled, batch_tip: None })
    }

    fn add_member<'a>(&'a self, request: &BatchRequest<'a>) -> Member<'a> {
        let Candidate { commit, parent, plan_is_tracked, .. } = request.candidate;
        let (sender, instructions) = unbounded_channel();
        self.members.borrow_mut().insert(commit.clone(), sender);
        self.permit_count.set(request.runner.limit_concurrency(request.permit_count).max(1));
        let group = request.is_batchable.then(|| BatchGroup {
            checks: request.checks.project_checks.to_vec(),
            reviews_vanished_tests: request.checks.reviews_vanished_tests,
            plan_is_tracked: *plan_is_tracked,
        });
        let entry = BatchEntry { commit: commit.clone(), parent: parent.clone(), group };
        // Without a permit, the event causes no action.
        self.scheduler.borrow_mut().handle_event(BatchEvent::Enqueued(entry), 0);
        Member { batcher: self, commit, instructions, is_accepted: false }
    }

    /// `report` is that of the passed check which `event` ends.
    fn handle_event(&self, event: BatchEvent<Oid, BatchGroup>, report: Option<&CheckReport>) {
        let actions = self.scheduler.borrow_mut().handle_event(event, self.permit_count.get());
        for action in actions {
            tracing::debug!(?action, "check batch");
            match action {
                BatchAction::Check { base, commits } => {
                    let (others, tip) = commits.split_at(commits.len() - 1);
                    self.send_instruction(others, &Instruction::Wait);
                    let commit_count = commits.len();
                    self.send_instruction(tip, &Instruction::Check { base, commit_count });
                }
                BatchAction::Accept(commits) => {
                    let Some(mut report) = report.cloned() else { continue };
                    let batch_tip = commits.last().filter(|_| commits.len() > 1).cloned();
                    if batch_tip.is_some() {
                        report.discard_added_tests();
                    }
                    self.send_instruction(&commits, &Instruction::Accept { report, batch_tip });
                }
                BatchAction::Reject(commit) => {
                    self.send_instruction(&[commit], &Instruction::Reject)
                }
            }
        }
    }

    fn send_instruction(&self, commits: &[Oid], instruction: &Instruction) {
        let members = self.members.borrow();
        for sender in commits.iter().filter_map(|commit| members.get(commit)) {
            _ = sender.send(instruction.clone());
        }
    }
}

impl BatchRequest<'_> {
    /// A fixed test proves one task, and a lost test sends one task to the test reviewer.
    fn classify_report(&self, report: &CheckReport) -> BatchResult {
        let comparison = report.merge_comparisons();
        let has_lost_tests = !comparison.vanished.is_empty() || !comparison.skipped.is_empty();
        if !comparison.fixed.is_empty() || has_lost_tests && self.checks.reviews_vanished_tests {
            BatchResult::Inconclusive
        } else {
            BatchResult::Passed
        }
    }
}

impl Drop for Member<'_> {
    fn drop(&mut self) {
        self.batcher.members.borrow_mut().remove(self.commit);
        if !self.is_accepted {
            self.batcher.handle_event(BatchEvent::Removed(self.commit.clone()), None);
        }
    }
}

fn log_check_start(commit_count: usize, context: &TaskContext<'_>) {
    if commit_count > 1 {
        let commits = format_count(commit_count - 1, "earlier commit");
        context.logger.append_transcript("batch", &format!("the next check includes {commits}"));
    }
}
