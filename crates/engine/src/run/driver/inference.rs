//! Decides when a planner agent is started, and about which tasks it is asked.
//!
//! A long plan is inferred in a rolling window, so a run that ends early does not pay for its end.

use std::collections::HashSet;

use jiff::Timestamp;
use tickoff_core::lifecycle::Cooldown;
use tickoff_core::plan::{
    Graph, InferenceState, MAX_CONTEXT_DISTANCE, Node, TaskKey, select_batch,
};

use super::events::PlanVersion;
use crate::run::planning::InferenceResult;

/// With fewer open tasks, inference would take about as long as it could save.
const MIN_TASKS_TO_INFER: usize = 3;
/// The next batch is requested while enough open tasks precede it to occupy the agents until the
/// planner answers: the running task of each agent, and one more.
const LOOKAHEAD_TASKS_PER_AGENT: usize = 2;
/// The lookahead grows by the size of the batch, up to this value. A long answer takes longer, and
/// tasks that are added one by one are better collected for one session.
const MAX_EXTRA_LOOKAHEAD_TASKS: usize = 30;
const MAX_CONSECUTIVE_FAILURES: usize = 3;
/// Limits the cost for a user who keeps editing the same tasks.
const MAX_REPEATED_REQUESTS: usize = 3;

/// The use of the agents after a scheduling pass.
pub struct AgentLoad {
    /// The number of agents that work on the plan, including those of other runners.
    pub agent_count: usize,
    pub has_idle_agent: bool,
    /// The positions in the graph's sequence of the tasks that the pass has started.
    pub started_positions: Vec<usize>,
}

#[derive(Default)]
pub struct InferenceTracker {
    /// The tasks of the running request.
    current_request: Option<Vec<TaskKey>>,
    /// The tasks of all requests of this run, until they land.
    requested_tasks: HashSet<TaskKey>,
    /// The tasks of failed requests. They are not requested again in this run.
    failed_tasks: HashSet<TaskKey>,
    consecutive_failure_count: usize,
    cooldown: Cooldown,
    /// The number of requests since the last landing that had only `requested_tasks`.
    repeated_request_count: usize,
}

impl InferenceTracker {
    pub fn is_running(&self) -> bool {
        self.current_request.is_some()
    }

    /// Returns the indices of the tasks for which to start a planner now, and records the start.
    pub fn try_start(
        &mut self,
        version: &PlanVersion,
        load: &AgentLoad,
        now: Timestamp,
    ) -> Option<Vec<usize>> {
        let PlanVersion { plan, graph, .. } = version;
        if self.is_running()
            || self.cooldown.is_active(now)
            || !graph.can_benefit_from_inference
            || iter_included_nodes(version).nth(MIN_TASKS_TO_INFER - 1).is_none()
        {
            return None;
        }
        let batch = self.select_due_batch(version, load)?;
        let keys: Vec<_> = batch.iter().map(|&index| plan.tasks[index].key.clone()).collect();
        if keys.iter().all(|key| self.requested_tasks.contains(key)) {
            if self.repeated_request_count >= MAX_REPEATED_REQUESTS {
                return None;
            }
            self.repeated_request_count += 1;
        }
        self.requested_tasks.extend(keys.iter().cloned());
        self.current_request = Some(keys);
        Some(batch)
    }

    /// Returns the next batch if it is near, or if its entries could give an idle agent a task.
    fn select_due_batch(&self, version: &PlanVersion, load: &AgentLoad) -> Option<Vec<usize>> {
        let PlanVersion { plan, graph, .. } = version;
        let needs_request = |node: &&Node| {
            node.inference_state == InferenceState::Unrequested
                && !self.failed_tasks.contains(&plan.tasks[node.task_index].key)
        };
        let nodes = graph.iter_open_nodes().filter(needs_request);
        let mut indices: Vec<_> = nodes.map(|node| node.task_index).collect();
        indices.sort_unstable();
        let batch = select_batch(&indices);
        let first_index = *batch.first()?;

        let preceding: Vec<_> =
            iter_included_nodes(version).take_while(|node| !needs_request(node)).collect();
        let lookahead = if load.has_idle_agent && can_bypass(graph, &preceding, first_index) {
            MAX_CONTEXT_DISTANCE
        } else {
            LOOKAHEAD_TASKS_PER_AGENT * load.agent_count
                + batch.len().min(MAX_EXTRA_LOOKAHEAD_TASKS)
        };
        // With `--keep-going`, any number of blocked tasks can precede those that are running.
        let is_reached = load
            .started_positions
            .iter()
            .any(|&position| needs_request(&&graph.sequence[position]));
        (is_reached || preceding.len() <= lookahead.min(MAX_CONTEXT_DISTANCE))
            .then(|| batch.to_vec())
    }

    pub fn record_result(&mut self, result: InferenceResult, now: Timestamp) {
        let tasks = self.current_request.take().unwrap_or_default();
        match result {
            InferenceResult::Succeeded => {
                self.consecutive_failure_count = 0;
                self.cooldown = Cooldown::default();
            }
            InferenceResult::Failed => {
                self.consecutive_failure_count += 1;
                self.failed_tasks.extend(tasks);
                if self.consecutive_failure_count >= MAX_CONSECUTIVE_FAILURES {
                    self.cooldown.start_period(now);
                }
            }
        }
    }

    pub fn record_landing(&mut self, task: &TaskKey) {
        self.requested_tasks.remove(task);
        self.failed_tasks.remove(task);
        self.repeated_request_count = 0;
    }
}

/// Returns the nodes of the open tasks that their tracker does not exclude.
fn iter_included_nodes(version: &PlanVersion) -> impl Iterator<Item = &Node> {
    let is_included = move |node: &&Node| version.plan.tasks[node.task_index].exclusion.is_none();
    version.graph.iter_open_nodes().filter(is_included)
}

/// Returns whether an entry could let the task at `task_index` start before the `preceding` ones.
fn can_bypass(graph: &Graph, preceding: &[&Node], task_index: usize) -> bool {
    let last_gate = graph.gates.iter().rfind(|gate| gate.task_index <= task_index);
    preceding.iter().all(|node| {
        !node.is_checkpoint
            && node.inference_state == InferenceState::Resolved
            && last_gate.is_none_or(|gate| gate.task_index <= node.task_index)
    })
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use serde_json::json;
    use tickoff_core::markdown::parse_plan;
    use tickoff_core::plan::{
        DependencyOverlay, InferredGraph, PlannerRequest, TaskOrder, parse_planner_response,
    };

    use super::*;

    /// A tracker whose planner answers at once that the tasks are independent, or fails.
    struct TestRun {
        tracker: InferenceTracker,
        cache: InferredGraph,
        plan_text: String,
        order: TaskOrder,
        agent_count: usize,
        started_positions: Vec<usize>,
        is_planner_failing: bool,
        now: Timestamp,
    }

    impl TestRun {
        fn new(task_count: usize) -> Self {
            let format_task = |index| format!("- [ ] T{index}: a\n");
            Self {
                tracker: InferenceTracker::default(),
                cache: InferredGraph::default(),
                plan_text: (0..task_count).map(format_task).collect(),
                order: TaskOrder::Auto,
                agent_count: 4,
                started_positions: Vec::new(),
                is_planner_failing: false,
                now: Timestamp::UNIX_EPOCH,
            }
        }

        fn land_tasks(&mut self, count: usize) {
            let plan = parse_plan(self.plan_text.as_bytes()).unwrap();
            for task in plan.iter_open_tasks().take(count) {
                self.tracker.record_landing(&task.key);
            }
            self.plan_text = self.plan_text.replacen("[ ]", "[x]", count);
        }

        /// Returns the first and the last task index of the next request.
        fn request_batch(&mut self, has_idle_agent: bool) -> Option<(usize, usize)> {
            let plan = Rc::new(parse_plan(self.plan_text.as_bytes()).unwrap());
            let inferred_graph = Some(self.cache.clone());
            let overlay = Rc::new(DependencyOverlay { inferred_graph, ..Default::default() });
            let graph = Rc::new(Graph::with_overlay(&plan, self.order, &overlay));
            let version = PlanVersion { plan: plan.clone(), overlay, graph };
            let started_positions = std::mem::take(&mut self.started_positions);
            let load =
                AgentLoad { agent_count: self.agent_count, has_idle_agent, started_positions };
            let batch = self.tracker.try_start(&version, &load, self.now)?;
            assert_eq!(self.tracker.try_start(&version, &load, self.now), None);
            if self.is_planner_failing {
                self.tracker.record_result(InferenceResult::Failed, self.now);
            } else {
                let create_entry =
                    |&index: &usize| json!({"id": plan.tasks[index].id, "after": []});
                let message = json!({"tasks": Vec::from_iter(batch.iter().map(create_entry))});
                let request = PlannerRequest::new(&plan, &self.cache, batch.clone());
                let response = parse_planner_response(&request, &message.to_string(), &plan);
                self.cache.merge_response(&plan, &batch, response.unwrap());
                self.tracker.record_result(InferenceResult::Succeeded, self.now);
            }
            Some((batch[0], batch[batch.len() - 1]))
        }
    }

    #[test]
    fn each_task_of_a_long_plan_is_requested_once_shortly_before_it_is_reached() {
        let mut run = TestRun::new(600);
        for first_index in (0..600).step_by(60) {
            assert_eq!(run.request_batch(false), Some((first_index, first_index + 59)));
            run.land_tasks(if first_index == 0 { 21 } else { 59 });
            assert_eq!(run.request_batch(false), None);
            run.land_tasks(1);
        }
        assert_eq!(run.request_batch(true), None);
    }

    #[test]
    fn an_idle_agent_extends_the_window_up_to_a_limit_or_a_checkpoint() {
        let mut run = TestRun::new(600);
        let batches = Vec::from_iter(std::iter::from_fn(|| run.request_batch(true)));
        assert_eq!(batches.last(), Some(&(300, 359)));

        let mut run = TestRun::new(600);
        run.plan_text = run.plan_text.replace("T5: a", "T5: a [manual]");
        assert_eq!([(); 2].map(|()| run.request_batch(true)), [Some((0, 59)), None]);
    }

    #[test]
    fn a_large_fleet_gets_the_next_batch_before_an_agent_is_idle() {
        let mut run = TestRun { agent_count: 64, ..TestRun::new(600) };
        let batches = Vec::from_iter(std::iter::from_fn(|| run.request_batch(false)));
        assert_eq!(batches, [(0, 59), (60, 119), (120, 179)]);
    }

    #[test]
    fn an_idle_agent_does_not_extend_the_window_across_a_gate() {
        let mut run = TestRun { order: TaskOrder::Phases, ..TestRun::new(600) };
        run.plan_text = run.plan_text.replace("- [ ] T50:", "## Two\n- [ ] T50:");
        assert_eq!([(); 2].map(|()| run.request_batch(true)), [Some((0, 59)), None]);
    }

    #[test]
    fn a_batch_is_requested_when_its_first_task_starts_behind_many_blocked_tasks() {
        let mut run = TestRun::new(600);
        while run.request_batch(true).is_some() {}
        run.started_positions = vec![360];
        assert_eq!(run.request_batch(true), Some((360, 419)));
    }

    #[test]
    fn tasks_that_are_added_behind_a_backlog_share_one_request() {
        let mut run = TestRun::new(25);
        run.request_batch(false);
        for index in 25..30 {
            run.plan_text += &format!("- [ ] T{index}: a\n");
            assert_eq!(run.request_batch(false), None);
        }
        run.land_tasks(12);
        assert_eq!(run.request_batch(false), Some((25, 29)));
    }

    #[test]
    fn a_task_that_is_added_to_a_short_plan_is_requested_alone() {
        let mut run = TestRun::new(3);
        assert_eq!(run.request_batch(false), Some((0, 2)));
        for index in 3..10 {
            run.plan_text += &format!("- [ ] T{index}: a\n");
            assert_eq!(run.request_batch(false), Some((index, index)));
        }
    }

    #[test]
    fn requests_for_an_edited_task_are_limited_until_a_task_lands() {
        let mut run = TestRun::new(4);
        run.request_batch(false);
        for edit_count in 1..=4 {
            run.plan_text += "  - more\n";
            assert_eq!(run.request_batch(false), (edit_count <= 3).then_some((3, 3)));
        }
        run.land_tasks(1);
        assert_eq!(run.request_batch(false), Some((3, 3)));
    }

    #[test]
    fn a_failed_request_is_not_repeated_and_three_failures_suspend_inference() {
        let mut run = TestRun { is_planner_failing: true, ..TestRun::new(600) };
        for first_index in [0, 60, 120] {
            assert_eq!(run.request_batch(true), Some((first_index, first_index + 59)));
            assert_eq!(run.request_batch(true), None);
            run.land_tasks(60);
        }
        assert_eq!(run.request_batch(true), None);
        assert!(run.tracker.requested_tasks.is_empty() && run.tracker.failed_tasks.is_empty());
        run.now += jiff::SignedDuration::from_hours(1);
        assert_eq!(run.request_batch(true), Some((180, 239)));
    }
}
