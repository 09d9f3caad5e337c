//! Starts the priming of a session if enough tasks would fork it, and cancels it if none will.

use std::rc::Rc;

use anyhow::Result;
use jiff::Timestamp;
use tickoff_core::lifecycle::ForkEstimate;
use tickoff_core::plan::{Plan, Task};
use tickoff_core::prompt;
use tickoff_sys::process::{CancelSource, CancelToken};

use super::dispatcher::Dispatcher;
use crate::journal::AgentRole;
use crate::run::agent_chain::AgentChain;
use crate::run::budget_tracker::BudgetTracker;
use crate::run::config::RunConfig;
use crate::run::plan_run::PlanRun;
use crate::run::priming::{PrimingPermit, PrimingQuery};
use crate::run::session::SessionResult;
use crate::run::task::{TaskOptions, format_system_prompt};
use crate::slots::TaskContext;

/// Measures the need for a primed session after a scheduling pass.
pub struct ForkDemand<'a> {
    pub plan_run: &'a Rc<PlanRun>,
    pub dispatcher: &'a Dispatcher,
}

impl<'a> ForkDemand<'a> {
    /// Returns a permit if no session is primed, and this runner's forks would repay one.
    pub fn request_permit(&self, plan: &Plan) -> Option<PrimingPermit> {
        let plan_run = self.plan_run;
        let agent = &plan_run.run.config.agent;
        // In place, nothing records which files have changed since the priming.
        let workspace = plan_run.workspace.as_git()?;
        let count_forks =
            || if agent.harness.can_fork(&agent.options) { self.count_forks() } else { 0 };
        if !plan_run.priming.borrow_mut().try_start_priming(Timestamp::now(), count_forks) {
            return None;
        }
        let instructions = format_system_prompt(plan_run, plan);
        Some(PrimingPermit::new(plan_run.priming.clone(), workspace.slots().clone(), instructions))
    }

    /// Returns the job that primes a session with `permit`.
    pub fn create_primer_job(
        &self,
        permit: PrimingPermit,
        cancel_source: &CancelSource,
    ) -> impl Future<Output = ()> + use<> {
        let (plan, tasks) = self.list_tasks();
        let request = prompt::format_primer_request(plan, tasks.into_iter());
        let (plan_run, cancel_token) = (self.plan_run.clone(), cancel_source.create_token());
        async move { run_primer(&plan_run, permit, &request, &cancel_token).await }
    }

    /// Returns whether a session is being primed that no task is expected to fork.
    pub fn is_priming_useless(&self) -> bool {
        self.plan_run.priming.borrow().is_priming() && self.count_forks() == 0
    }

    fn count_forks(&self) -> usize {
        let PlanRun { run, workspace, .. } = &**self.plan_run;
        // Fallbacks may do the remaining tasks before the usage limit resets.
        let chain = build_primer_chain(&run.config);
        if BudgetTracker::new(run).get_limit_reset_time(&chain, None).is_some() {
            return 0;
        }
        let local_job_count = workspace.executor_pool().local_job_count();
        let estimate = ForkEstimate {
            task_count: self.list_tasks().1.len(),
            local_job_count,
            total_job_count: self.dispatcher.count_all_jobs().max(local_job_count),
            budget: run.config.budget,
            run_usage: run.registry.sum_usage(),
            now: Timestamp::now(),
        };
        estimate.count_forks()
    }

    /// Returns the plan, and its upcoming tasks that the run's primary agent will do.
    fn list_tasks(&self) -> (&'a Plan, Vec<&'a Task>) {
        let config = &self.plan_run.run.config;
        let (plan, mut tasks) = self.dispatcher.list_upcoming_tasks();
        tasks.retain(|task| {
            let build_chain = || TaskOptions::parse(plan, task)?.build_agent_chain(config);
            build_chain().is_ok_and(|chain| chain.primary.has_same_model(&config.agent))
        });
        (plan, tasks)
    }
}

fn build_primer_chain(config: &RunConfig) -> AgentChain {
    let mut chain = AgentChain::new(config, AgentRole::Primer);
    chain.fallbacks.clear();
    chain.limits.max_retries = 0;
    chain
}

/// Primes a session that has no other purpose. A failure only costs the savings.
async fn run_primer(
    plan_run: &PlanRun,
    permit: PrimingPermit,
    request: &str,
    cancel_token: &CancelToken,
) {
    if let Some(workspace) = plan_run.workspace.as_git()
        && cancel_token
            .run_until_cancelled(workspace.slots().wait_for_idle_period())
            .await
            .is_none()
    {
        return;
    }
    let run = &plan_run.run;
    let chain = build_primer_chain(&run.config);
    let job = async |context: &TaskContext| -> Result<_> {
        let query = PrimingQuery { chain, session_title: "primer", request };
        let result = permit.run_query(run, context, query, |_| Ok(())).await;
        if plan_run.priming.borrow().get_session().is_some() {
            return Ok(((), Some("further tasks start as forks of this session".into())));
        }
        if cancel_token.is_cancelled() {
            return Ok(((), None));
        }
        plan_run.priming.borrow_mut().suspend_forks(Timestamp::now());
        let reason = match result {
            Ok(SessionResult::Completed(())) => "the session cannot be forked".into(),
            Ok(SessionResult::Stopped(termination)) => termination.reason,
            Err(error) => format!("{error:#}"),
        };
        Ok(((), Some(format!("tasks start in new sessions: {reason}"))))
    };
    // `job` reports its own errors.
    _ = run.run_background_job("primer", "reading what the tasks share", cancel_token, job).await;
}
