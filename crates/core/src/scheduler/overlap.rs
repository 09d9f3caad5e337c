//! Decides whether a task should start while other tasks probably modify one of its files. Waiting
//! can lengthen the run, and starting can cause a merge conflict that an agent has to repair.

use std::collections::HashMap;

use crate::merge::is_mergeable_by_rule;
use crate::plan::{Graph, Node, Plan};

/// The assumed probability that two concurrent tasks with a common file conflict.
const CONFLICT_PROBABILITY: f64 = 0.4;
// A repair is assumed to take a fixed time for its start and its check, plus a share of the task.
const REPAIR_FIXED_MINUTES: f64 = 1.0;
const REPAIR_SHARE_OF_TASK: f64 = 0.25;

pub(super) struct OverlapPolicy<'a> {
    /// The shortest possible remaining duration of the run, if no task waits for a file.
    lower_bound_minutes: f64,
    /// The total duration of the open tasks that modify each file.
    minutes_by_file: HashMap<&'a str, f64>,
}

impl<'a> OverlapPolicy<'a> {
    pub fn new(plan: &Plan, graph: &'a Graph, job_count: usize) -> Self {
        let mut total_minutes = 0.0;
        let mut critical_path_minutes = 0;
        let mut minutes_by_file = HashMap::new();
        for node in graph.sequence.iter().filter(|node| !plan.tasks[node.task_index].is_done) {
            let minutes = f64::from(node.estimated_minutes);
            total_minutes += minutes;
            critical_path_minutes = critical_path_minutes.max(node.critical_path_minutes);
            for file in iter_contended_files(node) {
                *minutes_by_file.entry(file).or_default() += minutes;
            }
        }
        let lower_bound_minutes =
            f64::max(total_minutes / job_count as f64, critical_path_minutes as f64);
        Self { lower_bound_minutes, minutes_by_file }
    }

    /// Returns whether the run is expected to end sooner if `node` starts beside `active_nodes`.
    pub fn is_faster(&self, node: &Node, active_nodes: &[&Node]) -> bool {
        let overlapping = active_nodes.iter().filter(|other| has_common_file(node, other));
        let longest_minutes = overlapping.map(|other| other.estimated_minutes).max().unwrap_or(0);
        // On average, a running task is half done.
        let wait_minutes = f64::from(longest_minutes) / 2.0;
        let minutes_if_waiting = iter_contended_files(node)
            .filter_map(|file| self.minutes_by_file.get(file).copied())
            .fold(wait_minutes + node.critical_path_minutes as f64, f64::max);
        let delay_minutes = wait_minutes.min(minutes_if_waiting - self.lower_bound_minutes);

        let overlap_count = count_overlaps(node, active_nodes) as f64;
        let conflict_probability = 1.0 - (1.0 - CONFLICT_PROBABILITY).powf(overlap_count);
        let repair_minutes =
            REPAIR_FIXED_MINUTES + REPAIR_SHARE_OF_TASK * f64::from(node.estimated_minutes);
        delay_minutes > conflict_probability * repair_minutes
    }
}

/// Returns how many of `active_nodes` could conflict with `node`.
pub(super) fn count_overlaps(node: &Node, active_nodes: &[&Node]) -> usize {
    active_nodes.iter().filter(|other| has_common_file(node, other)).count()
}

fn has_common_file(node: &Node, other: &Node) -> bool {
    let mut files = node.predicted_files.iter();
    files.any(|file| other.predicted_files.contains(file) && !is_mergeable_by_rule(file))
}

/// Returns the predicted files of `node` in which a conflict would need an agent.
fn iter_contended_files(node: &Node) -> impl Iterator<Item = &str> {
    node.predicted_files.iter().map(String::as_str).filter(|file| !is_mergeable_by_rule(file))
}
