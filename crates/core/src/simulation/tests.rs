use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};

use proptest::prelude::RngExt as _;

use super::approval::{ApprovalCoverage, ApprovalSimulation};
use super::random_plan::{RandomPlan, Workload, create_rng};
use super::run::{Coverage, Simulation};
use crate::outcome::TaskResult;
use crate::plan::{Graph, create_overlay};
use crate::scheduler::{PeerState, Scheduler, SchedulerConfig, estimate_speedup};

const RUN_COUNT: u32 = 5_000;

fn run_simulations(workload: Workload, run_count: u32) -> Coverage {
    let mut coverage = Coverage::default();
    for seed in 0..run_count {
        let simulate = || Simulation::new(seed, workload, &mut coverage).run_to_end();
        catch_unwind(AssertUnwindSafe(simulate))
            .unwrap_or_else(|_| panic!("the {workload:?} simulation failed with seed {seed}"));
    }
    println!("{workload:?}: {coverage:?}");
    coverage
}

#[test]
fn the_invariants_hold_in_random_runs() {
    let coverage = run_simulations(Workload::Mixed, RUN_COUNT);
    assert!(
        (1_000..4_000).contains(&coverage.finished_plan_count),
        "failures are too rare or too common"
    );
    assert!(coverage.speculative_start_count >= 2_000);
    assert!(coverage.stopped_dependant_count >= 100);
}

#[test]
fn the_invariants_hold_when_slow_checks_fill_the_queue() {
    let coverage = run_simulations(Workload::SlowChecks, RUN_COUNT / 3);
    assert!(coverage.batch_count >= 500);
    assert!(coverage.failed_batch_count >= 100);
}

#[test]
fn only_approved_work_lands_and_no_request_is_lost() {
    let mut coverage = ApprovalCoverage::default();
    for seed in 0..RUN_COUNT / 5 {
        let simulate = || ApprovalSimulation::new(seed, &mut coverage).run_to_end();
        catch_unwind(AssertUnwindSafe(simulate))
            .unwrap_or_else(|_| panic!("the simulation failed with seed {seed}"));
    }
    println!("{coverage:?}");
    assert!(coverage.merged_base_count >= 100);
    assert!(coverage.retained_approval_count >= 100);
    assert!(coverage.revoked_approval_count >= 100);
    assert!(coverage.follow_up_count >= 100);
}

#[test]
fn the_estimated_speedup_matches_the_scheduler() {
    for seed in 0..RUN_COUNT / 5 {
        let mut rng = create_rng(seed);
        let RandomPlan { mut plan, order, config, .. } =
            RandomPlan::generate(&mut rng, Workload::Mixed);
        let generate_entry = |task| {
            serde_json::json!({
                "id": format!("T{task}"),
                "after": Vec::from_iter(rng.random_bool(0.4).then(|| format!("T{}", rng.random_range(0..6)))),
                "after_all": rng.random_bool(0.1),
                "minutes": rng.random_range(1..9),
            })
        };
        let entries: Vec<_> = (0..seed % 9).map(generate_entry).collect();
        let overlay = create_overlay(&plan, &serde_json::json!({ "tasks": entries }));
        let graph = Graph::with_overlay(&plan, order, &overlay);
        let estimate = estimate_speedup(&plan, &graph, config.job_count);

        let mut scheduler = Scheduler::new(SchedulerConfig { max_tasks: None, ..config });
        let mut elapsed_minutes = 0;
        let mut total_minutes = 0;
        let mut running = BTreeSet::new();
        loop {
            for start in scheduler.start_ready_tasks(&plan, &graph, &PeerState::default()) {
                let minutes = graph.sequence[start.position].estimated_minutes;
                total_minutes += minutes;
                running.insert((elapsed_minutes + minutes, start.task_index));
            }
            let Some((end_minute, task)) = running.pop_first() else { break };
            elapsed_minutes = end_minute;
            plan.tasks[task].is_done = true;
            scheduler.record_result(&plan.tasks[task].key, &TaskResult::from_commit(None));
        }
        let expected = f64::from(total_minutes) / f64::from(elapsed_minutes);
        assert_eq!(estimate, Some(expected), "seed {seed}");
    }
}
