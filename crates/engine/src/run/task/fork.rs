//! Starts a task's session as a fork of the primed session, where that is possible.

use std::rc::Rc;

use jiff::Timestamp;
use tickoff_agent::Agent;
use tickoff_core::lifecycle::AttemptReport;
use tickoff_core::prompt;

use crate::executor::AgentExecutor;
use crate::run::plan_run::PlanRun;
use crate::run::priming::PrimedSession;
use crate::run::session::PromptSpec;
use crate::workspace::TaskWork;

/// Keeps the slot of the primed session locked, even if that session is replaced.
pub struct Fork {
    primed: Rc<PrimedSession>,
}

impl Fork {
    /// Makes `prompt` that of a fork, if `agent` can fork the primed session now. It never waits for one.
    pub async fn try_start(
        plan_run: &PlanRun,
        work: &TaskWork,
        executor: &dyn AgentExecutor,
        agent: &Agent,
        prompt: &mut PromptSpec,
    ) -> Option<Self> {
        let primed = plan_run.priming.borrow().get_session()?.clone();
        let directory = executor.local_directory()?;
        if !agent.has_same_model(&plan_run.run.config.agent) {
            return None;
        }
        let drift = primed.measure_drift(work.get_tree()?).await;
        let drift = drift.inspect_err(|error| tracing::debug!(%error, "cannot fork")).ok()?;

        let mut policy = plan_run.priming.borrow_mut();
        if !policy.get_session().is_some_and(|current| Rc::ptr_eq(current, &primed)) {
            return None;
        }
        if drift.is_excessive() || prompt.system_prompt.as_ref() != Some(&primed.instructions) {
            tracing::debug!(
                changed_count = drift.count_changed_files(),
                "primed session is outdated"
            );
            policy.discard_session(Timestamp::now());
            return None;
        }
        if !policy.try_start_fork(Timestamp::now()) {
            return None;
        }
        let changed_paths = drift.changed_read_paths.iter().chain(&drift.changed_other_paths);
        let changed_paths = Vec::from_iter(changed_paths.map(String::as_str));
        let notice =
            prompt::format_fork_notice(&primed.parent.directory, &directory, &changed_paths);
        prompt.prompt.insert_str(0, &notice);
        prompt.parent_session = Some(primed.parent.clone());
        Some(Self { primed })
    }

    /// `report` is that of the attempt that started the fork.
    pub fn record_result(&self, plan_run: &PlanRun, report: &AttemptReport) {
        let mut policy = plan_run.priming.borrow_mut();
        if let Some(reason) = policy.record_fork_result(report, self.primed.context_tokens) {
            plan_run.run.journal.warn(format!("{reason}, so tasks start in new sessions for now"));
        }
    }
}
