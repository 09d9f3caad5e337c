//! Estimates the duration of a plan, assuming that every task takes its estimated time and lands.
//!
//! The scheduler scans the whole plan for each decision, so using it here would take quadratic time.
//! The simulation tests that both give the same result.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use crate::plan::{Graph, Plan};

/// The values of `-j` for which [`forecast_speedups`] estimates the speed-up.
const FORECAST_JOB_COUNTS: [usize; 5] = [2, 3, 4, 8, 16];

/// Returns pairs of a job count and its speed-up. The list is empty if there is no work.
pub fn forecast_speedups(plan: &Plan, graph: &Graph) -> Vec<(usize, f64)> {
    let estimate = |job_count| Some((job_count, estimate_speedup(plan, graph, job_count)?));
    FORECAST_JOB_COUNTS.into_iter().filter_map(estimate).collect()
}

/// Returns how many times faster `job_count` agents finish `plan` than one agent, or `None` if there
/// is no work. Landings and manual tasks are assumed to take no time. Predicted files are ignored,
/// because a task waits for a file only if that is not expected to lengthen the run.
pub fn estimate_speedup(plan: &Plan, graph: &Graph, job_count: usize) -> Option<f64> {
    let nodes = &graph.sequence;
    // A task that is not run is left out. A manual task or a parent passes on its dependencies.
    let mut is_done: Vec<_> =
        plan.tasks.iter().map(|task| task.is_done || task.is_unrunnable()).collect();
    // The positions that wait for each task, and those that wait for each prefix of the sequence.
    let mut dependents = vec![Vec::new(); nodes.len()];
    let mut prefix_dependents = vec![Vec::new(); nodes.len() + 1];
    // Every position waits for one prefix, which may be empty.
    let mut dependency_counts = vec![1; nodes.len()];
    for (position, node) in nodes.iter().enumerate().filter(|(_, node)| !is_done[node.task_index]) {
        prefix_dependents[node.barrier_length].push(position);
        let dependencies = node.dependencies.iter().chain(&node.shares_path_with);
        for &dependency in dependencies.filter(|&&dependency| !is_done[dependency]) {
            dependents[dependency].push(position);
            dependency_counts[position] += 1;
        }
    }

    let mut ready = BTreeSet::new();
    let mut running = BinaryHeap::new();
    let mut elapsed_minutes = 0;
    let mut total_minutes = 0;
    let mut done_prefix_length = 0;
    let mut unblocked = std::mem::take(&mut prefix_dependents[0]);
    loop {
        while nodes.get(done_prefix_length).is_some_and(|node| is_done[node.task_index]) {
            done_prefix_length += 1;
            unblocked.append(&mut prefix_dependents[done_prefix_length]);
        }
        for position in unblocked.drain(..) {
            dependency_counts[position] -= 1;
            let node = &nodes[position];
            match dependency_counts[position] {
                0 if plan.tasks[node.task_index].is_manual => {
                    running.push(Reverse((elapsed_minutes, node.task_index)));
                }
                0 => _ = ready.insert((Reverse(node.critical_path_minutes), position)),
                _ => {}
            }
        }
        while running.len() < job_count {
            let Some((_, position)) = ready.pop_first() else { break };
            let node = &nodes[position];
            total_minutes += u64::from(node.estimated_minutes);
            let end_minute = elapsed_minutes + u64::from(node.estimated_minutes);
            running.push(Reverse((end_minute, node.task_index)));
        }
        let Some(Reverse((end_minute, task))) = running.pop() else { break };
        elapsed_minutes = end_minute;
        is_done[task] = true;
        unblocked.append(&mut dependents[task]);
    }
    (elapsed_minutes > 0).then(|| total_minutes as f64 / elapsed_minutes as f64)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::markdown::parse_plan;
    use crate::plan::TaskOrder;

    #[test]
    fn a_dependency_through_a_manual_task_limits_the_speedup() {
        let text = "- [ ] A: a\n- [ ] B: b [manual] _Depends: A_\n- [ ] C: c _Depends: B_\n";
        let plan = parse_plan(text.as_bytes()).unwrap();
        assert_eq!(estimate_speedup(&plan, &Graph::new(&plan, TaskOrder::Free), 2), Some(1.0));
    }
}
