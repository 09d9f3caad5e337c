//! `tickoff clarify`: has a read-only agent list the decisions that a plan leaves open, and stores
//! the user's answers.
//!
//! They are stored by the plan's path, so that they apply on any branch and outlive the plan's
//! history. Each run copies them to its own overrides when it starts.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use tickoff_core::clarification::{Clarification, ClarificationRequest, Question, QuestionStatus};
use tickoff_core::lifecycle::Termination;
use tickoff_core::plan::{Plan, Task};
use tickoff_sys::fs::{self, FileLock};
use tickoff_util::diagnostic::error_with_hint;

use super::read_only::BranchPlan;
use crate::coordination::{PlanStateStore, UserOverrides};
use crate::executor::ProjectReader;
use crate::project::Project;
use crate::run::{PlannerQuery, RunContext, SessionResult};
use crate::slots::TaskContext;
use crate::state_paths;

pub struct Clarifier<'a> {
    plan: &'a Plan,
    clarification: Clarification,
    file: PathBuf,
    state_store: PlanStateStore,
    /// Keeps another process from paying for the same questions, or overwriting an answer.
    _lock: FileLock,
}

impl<'a> Clarifier<'a> {
    pub fn open(branch_plan: &'a BranchPlan) -> Result<Self> {
        let BranchPlan { project, source, plan, .. } = branch_plan;
        let file = get_clarification_file(project, source.path());
        fs::create_private_dir(file.parent().unwrap_or(&project.state_directory))?;
        let lock = FileLock::try_acquire(&file.with_extension("lock"))?.ok_or_else(|| {
            error_with_hint(
                format!("another `tickoff clarify` is running for {}", source.name()),
                "finish it first, or end it with Ctrl-C",
            )
        })?;
        let mut clarification: Clarification =
            fs::read_record_or_quarantine(&file)?.unwrap_or_default();
        clarification.follow_reworded_tasks(plan);
        let scope = project.compute_plan_scope(source.path());
        let state_store = PlanStateStore::new(&project.state_directory, &scope);
        Ok(Self { plan, clarification, file, state_store, _lock: lock })
    }

    /// Returns `None` if no agent is needed, because the plan has not changed since the last one.
    pub fn build_request(&self) -> Option<ClarificationRequest<'a>> {
        ClarificationRequest::new(self.plan, &self.clarification)
    }

    /// Has an agent examine the tasks of `request`, and stores its questions.
    pub async fn query_agent(
        &mut self,
        request: &ClarificationRequest<'_>,
        run: &RunContext,
        reader: &ProjectReader,
    ) -> Result<()> {
        let query = PlannerQuery {
            session_title: "clarify",
            instructions: ClarificationRequest::INSTRUCTIONS,
            prompt: request.prompt.clone(),
        };
        let job = async |context: &TaskContext| {
            let parse_response = |message: &str| request.parse_response(message);
            Ok((query.run_on_project(run, reader, context, parse_response).await?, None))
        };
        let title = "looking for open decisions";
        match run.run_background_job("clarify", title, &run.cancel_token, job).await? {
            SessionResult::Completed(questions) => {
                self.clarification.add_examination(self.plan, &request.tasks, questions);
                fs::write_record(&self.file, &self.clarification)
            }
            SessionResult::Stopped(Termination { reason, .. }) => {
                bail!("the agent has listed no questions: {reason}")
            }
        }
    }

    /// Returns each question that concerns an open task, with its index and those tasks.
    pub fn list_questions(&self) -> Vec<(usize, Question, Vec<&'a Task>)> {
        let mut questions = Vec::new();
        for (index, question) in self.clarification.questions.iter().enumerate() {
            let tasks = question.tasks.iter().filter_map(|key| self.plan.get_task(key));
            let open_tasks: Vec<_> = tasks.filter(|task| !task.is_done).collect();
            if !open_tasks.is_empty() {
                questions.push((index, question.clone(), open_tasks));
            }
        }
        questions
    }

    /// Stores each status for the question at its index. They also apply to a run that is in progress.
    pub async fn set_statuses(&mut self, statuses: Vec<(usize, QuestionStatus)>) -> Result<()> {
        for (index, status) in statuses {
            self.clarification.questions[index].status = status;
        }
        fs::write_record(&self.file, &self.clarification)?;
        write_decisions(&self.clarification, self.plan, &self.state_store).await
    }
}

/// Gives the stored answers about the plan at `plan_path` to the tasks of a run that is starting.
pub(super) async fn restore_decisions(
    project: &Project,
    plan_path: &Path,
    plan: &Plan,
    state_store: &PlanStateStore,
) -> Result<()> {
    let record = fs::read_record::<Clarification>(&get_clarification_file(project, plan_path));
    let Some(mut clarification) = record.context("cannot read the answers of `tickoff clarify`")?
    else {
        return Ok(());
    };
    clarification.follow_reworded_tasks(plan);
    write_decisions(&clarification, plan, state_store).await
}

async fn write_decisions(
    clarification: &Clarification,
    plan: &Plan,
    state_store: &PlanStateStore,
) -> Result<()> {
    let replace_decisions = |overrides: &mut UserOverrides| {
        // A live runner still identifies a reworded task by its old key.
        overrides.decisions.retain(|key, _| plan.get_task(key).is_none());
        overrides.decisions.extend(clarification.list_decisions());
    };
    state_store.update_overrides(replace_decisions).await
}

fn get_clarification_file(project: &Project, plan_path: &Path) -> PathBuf {
    let relative_path = plan_path.strip_prefix(&project.root).unwrap_or(plan_path);
    state_paths::get_clarification_file(&project.state_directory, relative_path)
}
