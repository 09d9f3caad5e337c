//! Builds inferred graphs for tests.

use super::inferred_graph::InferredGraph;
use super::overlay::DependencyOverlay;
use super::planner_request::PlannerRequest;
use super::planner_response::parse_planner_response;
use crate::plan::task_list::Plan;

/// Returns the overlay after the planner has answered a request for all open tasks with `response`.
pub fn create_overlay(plan: &Plan, response: &serde_json::Value) -> DependencyOverlay {
    let mut overlay = DependencyOverlay::default();
    merge_response(&mut overlay, plan, response);
    overlay
}

/// Answers a request for the open tasks without a record with `response`. Returns their indices.
pub fn merge_response(
    overlay: &mut DependencyOverlay,
    plan: &Plan,
    response: &serde_json::Value,
) -> Vec<usize> {
    let cache = overlay.inferred_graph.get_or_insert_with(InferredGraph::default);
    let open_indices: Vec<_> = plan.iter_open_tasks().map(|task| task.index).collect();
    let request = PlannerRequest::new(plan, cache, cache.filter_unrequested(plan, &open_indices));
    let response = parse_planner_response(&request, &response.to_string(), plan);
    cache.merge_response(plan, &request.task_indices, response.unwrap_or_default());
    request.task_indices
}
