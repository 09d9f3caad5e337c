//! Connects the run of a plan to the hosts that run its agents and checks: this machine, and with
//! `--nats` a fleet's workers.

use std::rc::Rc;

use anyhow::Result;
use tickoff_engine::executor::{ExecutorPool, WorkerFleet};
use tickoff_engine::landing::BranchTarget;
use tickoff_engine::run::RunConfig;
use tickoff_engine::slots::SetupSpec;
use tickoff_engine::transfer::RemoteClient;
use tickoff_engine::workspace::ExecutorConfig;
use tickoff_fleet::{Coordinator, JobConfig};

use crate::config::FleetConfig;

pub async fn open_executors(
    fleet_config: &FleetConfig,
    run_config: &RunConfig,
    target: &BranchTarget,
    setup: &SetupSpec,
) -> Result<ExecutorConfig> {
    let lease_timeout = fleet_config.lease_timeout;
    let remote = RemoteClient::new(&target.repo, &fleet_config.remote_name, lease_timeout);
    let mut fleet: Option<Rc<dyn WorkerFleet>> = None;
    if let Some(nats) = &fleet_config.nats {
        let job_config = JobConfig {
            setup: setup.clone(),
            command_timeout: run_config.command_timeout,
            subdirectory: run_config.subdirectory.clone(),
            plan_path: target.plan_path().map(Into::into),
            checkpoint_interval: lease_timeout,
            requires_sandbox: run_config.sandbox.is_some(),
        };
        fleet = Some(
            Coordinator::connect(nats, &target.repo, remote.clone(), lease_timeout, job_config)
                .await?,
        );
    }
    let job_count = run_config.scheduler.job_count;
    Ok(ExecutorConfig {
        pool: ExecutorPool::new(job_count, fleet, run_config.budget.until),
        remote,
        check_job_count: fleet_config.check_job_count.unwrap_or(job_count),
        runs_checks_locally: fleet_config.runs_checks_locally,
    })
}
