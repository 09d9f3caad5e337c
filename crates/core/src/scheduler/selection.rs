//! Chooses among the ready tasks, from the planner's estimates.

use std::cmp::Reverse;

use super::overlap::{OverlapPolicy, count_overlaps};
use super::readiness::{Readiness, TaskStart};
use crate::plan::{Graph, Node, Plan};

/// How many starts are conservative after each misprediction.
const CONSERVATIVE_STARTS_PER_MISPREDICTION: usize = 20;
/// The limit lets a long run recover from a series of mispredictions.
const MAX_CONSERVATIVE_STARTS: usize = 60;

/// Selects for speed, and after a misprediction for fewer agent turns. A misprediction is a missed
/// dependency or a merge conflict, each of which costs a turn.
#[derive(Default)]
pub(super) struct SelectionPolicy {
    conservative_start_count: usize,
}

impl SelectionPolicy {
    pub fn record_misprediction(&mut self) {
        self.conservative_start_count = MAX_CONSERVATIVE_STARTS
            .min(self.conservative_start_count + CONSERVATIVE_STARTS_PER_MISPREDICTION);
    }

    pub fn record_starts(&mut self, count: usize) {
        self.conservative_start_count = self.conservative_start_count.saturating_sub(count);
    }

    /// Selects up to `max_count` of the ready tasks.
    pub fn select_tasks(
        &self,
        readiness: Readiness,
        plan: &Plan,
        graph: &Graph,
        max_count: usize,
    ) -> Vec<TaskStart> {
        let Readiness { mut ready, running, .. } = readiness;
        let get_node = |start: &TaskStart| &graph.sequence[start.position];
        let get_priority = |start: &TaskStart| plan.tasks[start.task_index].priority;
        let is_conservative = self.conservative_start_count > 0;
        if is_conservative {
            remove_later_root_tasks(&mut ready, &running, graph);
            // A missed dependency is usually on an earlier task.
            ready.sort_by_key(|start| (get_priority(start), start.position));
        } else {
            ready.sort_by_key(|start| {
                (get_priority(start), Reverse(get_node(start).critical_path_minutes))
            });
        }

        let mut selection = Selection {
            graph,
            max_count,
            starts: Vec::new(),
            active_nodes: running.iter().map(|&position| &graph.sequence[position]).collect(),
        };
        selection.take_tasks(&mut ready, |node, active| count_overlaps(node, active) == 0);
        if !is_conservative && !ready.is_empty() && selection.starts.len() < max_count {
            let overlap = OverlapPolicy::new(plan, graph, running.len() + max_count);
            selection.take_tasks(&mut ready, |node, active| overlap.is_faster(node, active));
        }
        selection.starts
    }
}

struct Selection<'a> {
    graph: &'a Graph,
    max_count: usize,
    starts: Vec<TaskStart>,
    /// The nodes of the running tasks and of `starts`.
    active_nodes: Vec<&'a Node>,
}

impl Selection<'_> {
    /// Moves each task that `can_start` beside the active nodes from `ready` to the selection.
    fn take_tasks(
        &mut self,
        ready: &mut Vec<TaskStart>,
        can_start: impl Fn(&Node, &[&Node]) -> bool,
    ) {
        let free_count = self.max_count - self.starts.len();
        let try_activate = |start: &mut TaskStart| {
            let node = &self.graph.sequence[start.position];
            let is_selected = can_start(node, &self.active_nodes);
            if is_selected {
                self.active_nodes.push(node);
            }
            is_selected
        };
        self.starts.extend(ready.extract_if(.., try_activate).take(free_count));
    }
}

/// Restores file order for the tasks to which the planner gave no dependency, because nothing else
/// delays them if it has missed one.
fn remove_later_root_tasks(ready: &mut Vec<TaskStart>, running: &[usize], graph: &Graph) {
    let ready_positions = ready.iter().map(|start| start.position);
    let Some(first_position) = ready_positions.chain(running.iter().copied()).min() else { return };
    let bypasses_first_task =
        graph.create_bypass_predicate(graph.sequence[first_position].task_index);
    ready.retain(|start| {
        let node = &graph.sequence[start.position];
        !node.dependencies.is_empty() || !bypasses_first_task(node)
    });
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::markdown::parse_plan;
    use crate::plan::{TaskOrder, create_overlay};

    fn create_entry(id: &str, after: &[&str], file: &str, minutes: u32) -> Value {
        let after: Vec<_> = after.iter().map(|id| json!({"id": id, "why": "uses it"})).collect();
        json!({"id": id, "after": after, "files": [file], "minutes": minutes})
    }

    /// Returns the ids that `policy` starts on four jobs, while the first task is running.
    fn select_ids(policy: &SelectionPolicy, entries: &[Value], ready: &[usize]) -> String {
        let text: String = (1..=entries.len()).map(|id| format!("- [ ] T{id} Work\n")).collect();
        let plan = parse_plan(text.as_bytes()).unwrap();
        let overlay = create_overlay(&plan, &json!({"tasks": entries}));
        let graph = Graph::with_overlay(&plan, TaskOrder::Auto, &overlay);
        let to_start =
            |&index: &usize| TaskStart { task_index: index, position: index, ..Default::default() };
        let readiness = Readiness {
            ready: ready.iter().map(to_start).collect(),
            running: vec![0],
            ..Readiness::default()
        };
        let starts = policy.select_tasks(readiness, &plan, &graph, 3);
        Vec::from_iter(starts.iter().map(|start| plan.tasks[start.task_index].id.as_str()))
            .join(" ")
    }

    fn create_conservative_policy() -> SelectionPolicy {
        let mut policy = SelectionPolicy::default();
        policy.record_misprediction();
        policy
    }

    #[test]
    fn tasks_share_a_file_if_waiting_would_lengthen_the_run_and_none_has_conflicted() {
        let entries = ["T1", "T2"].map(|id| create_entry(id, &[], "app.rs", 10));
        assert_eq!(select_ids(&SelectionPolicy::default(), &entries, &[1]), "T2");
        assert_eq!(select_ids(&create_conservative_policy(), &entries, &[1]), "");
    }

    #[test]
    fn a_task_waits_for_a_file_if_a_longer_task_determines_the_end_of_the_run() {
        let entries = [
            create_entry("T1", &[], "app.rs", 10),
            create_entry("T2", &[], "app.rs", 10),
            create_entry("T3", &[], "other.rs", 30),
        ];
        assert_eq!(select_ids(&SelectionPolicy::default(), &entries, &[1, 2]), "T3");
    }

    #[test]
    fn a_task_never_waits_for_a_changelog() {
        let entries = [
            create_entry("T1", &[], "CHANGELOG.md", 10),
            create_entry("T2", &[], "CHANGELOG.md", 10),
            create_entry("T3", &[], "other.rs", 30),
        ];
        assert_eq!(select_ids(&SelectionPolicy::default(), &entries, &[1, 2]), "T3 T2");
    }

    #[test]
    fn after_a_misprediction_a_task_without_dependencies_waits_for_earlier_tasks() {
        let entries = [create_entry("T1", &[], "a.rs", 1), create_entry("T2", &[], "b.rs", 1)];
        let mut policy = create_conservative_policy();
        policy.record_starts(CONSERVATIVE_STARTS_PER_MISPREDICTION - 1);
        assert_eq!(select_ids(&policy, &entries, &[1]), "");
        policy.record_starts(1);
        assert_eq!(select_ids(&policy, &entries, &[1]), "T2");
    }

    #[test]
    fn after_a_misprediction_a_task_that_an_earlier_one_needs_still_starts() {
        let plan = parse_plan(b"- [ ] T1 Work\n- [ ] T2 Work\n").unwrap();
        let entries = [create_entry("T1", &["T2"], "a.rs", 1), create_entry("T2", &[], "b.rs", 1)];
        let overlay = create_overlay(&plan, &json!({"tasks": entries}));
        let graph = Graph::with_overlay(&plan, TaskOrder::Auto, &overlay);
        let mut ready = vec![TaskStart { task_index: 1, position: 0, ..Default::default() }];
        remove_later_root_tasks(&mut ready, &[], &graph);
        assert_eq!(ready.len(), 1);
    }

    #[test]
    fn after_a_misprediction_tasks_start_in_file_order() {
        let entries = [
            create_entry("T1", &[], "a.rs", 1),
            create_entry("T2", &[], "b.rs", 1),
            create_entry("T3", &["T2"], "c.rs", 1),
            create_entry("T4", &["T2"], "d.rs", 9),
        ];
        assert_eq!(select_ids(&SelectionPolicy::default(), &entries, &[2, 3]), "T4 T3");
        assert_eq!(select_ids(&create_conservative_policy(), &entries, &[2, 3]), "T3 T4");
    }
}
