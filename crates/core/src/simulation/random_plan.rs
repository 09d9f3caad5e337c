//! Generates a plan and a scheduler configuration from a seed.

use proptest::prelude::{Rng as _, RngExt as _};
use proptest::test_runner::{RngAlgorithm, TestRng};

use crate::markdown::parse_plan;
use crate::plan::{Plan, TaskOrder};
use crate::scheduler::SchedulerConfig;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Workload {
    /// Short plans with any settings, in which tasks often fail.
    Mixed,
    /// Long plans in which most tasks succeed, and one check at a time outlasts the agents, so that
    /// the queue fills.
    SlowChecks,
}

pub struct RandomPlan {
    pub plan: Plan,
    /// The declared dependencies of each task, independent of the graph under test.
    pub dependencies: Vec<Vec<usize>>,
    pub order: TaskOrder,
    pub config: SchedulerConfig,
    pub max_batch_size: usize,
    pub check_job_count: usize,
}

pub fn create_rng(seed: u32) -> TestRng {
    let seed_bytes = [seed + 1, 7, 11, 13].map(u32::to_le_bytes).concat();
    let mut rng = TestRng::from_seed(RngAlgorithm::XorShift, &seed_bytes);
    // The first outputs of similar seeds are correlated.
    for _ in 0..16 {
        rng.next_u32();
    }
    rng
}

impl RandomPlan {
    pub fn generate(rng: &mut TestRng, workload: Workload) -> Self {
        if workload == Workload::Mixed {
            let task_count = rng.random_range(1..10);
            return Self::generate_tasks(rng, task_count);
        }
        let task_count = rng.random_range(6..14);
        let random_plan = Self::generate_tasks(rng, task_count);
        Self {
            order: if rng.random() { TaskOrder::Auto } else { TaskOrder::Free },
            config: SchedulerConfig {
                job_count: rng.random_range(1..5),
                max_tasks: None,
                ..random_plan.config
            },
            max_batch_size: rng.random_range(2..6),
            check_job_count: 1,
            ..random_plan
        }
    }

    fn generate_tasks(rng: &mut TestRng, task_count: usize) -> Self {
        // Edges follow a random ranking, so they point both ways in the file but form no cycle.
        let ranks: Vec<u32> = (0..task_count).map(|_| rng.random()).collect();
        let dependencies: Vec<Vec<_>> = (0..task_count)
            .map(|task| {
                (0..task_count)
                    .filter(|&other| ranks[other] < ranks[task] && rng.random_bool(0.15))
                    .collect()
            })
            .collect();
        let mut text = String::new();
        for (task, dependencies) in dependencies.iter().enumerate() {
            let mut include_randomly = |text: &'static str, probability| {
                if rng.random_bool(probability) { text } else { "" }
            };
            let markers: String =
                dependencies.iter().map(|index| format!(" ⛔ T{index}")).collect();
            text += &format!(
                "{}- [ ] T{task} {} {}{markers}\n",
                include_randomly("## Phase\n", 0.2),
                include_randomly("[P]", 0.6),
                include_randomly("shared.rs", 0.3)
            );
        }
        Self {
            plan: parse_plan(text.as_bytes()).unwrap(),
            dependencies,
            order: [TaskOrder::Auto, TaskOrder::File, TaskOrder::Free][rng.random_range(0..3)],
            config: SchedulerConfig {
                job_count: rng.random_range(1..4),
                keep_going: rng.random(),
                max_tasks: rng.random_bool(0.2).then_some(2),
            },
            max_batch_size: rng.random_range(1..5),
            check_job_count: if rng.random_bool(0.75) { 1 } else { 2 },
        }
    }
}
