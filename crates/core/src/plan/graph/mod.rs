//! The dependency graph of a plan. Tasks are identified by their index in the plan.

mod builder;
mod inference;
mod inferred_graph;
mod node;
mod order;
mod overlay;
mod paths;
mod planner_request;
mod planner_response;
mod sort;
mod task_graph;
#[cfg(test)]
pub(crate) mod test_support;
#[cfg(test)]
mod tests;
mod write_back;

pub use self::inference::Gate;
pub use self::inferred_graph::{InferredGraph, PlannerResponse};
pub use self::node::{Edge, EdgeReason, InferenceState, Node};
pub use self::order::TaskOrder;
pub use self::overlay::DependencyOverlay;
pub use self::planner_request::{MAX_CONTEXT_DISTANCE, PlannerRequest, select_batch};
pub use self::planner_response::parse_planner_response;
pub use self::task_graph::Graph;
pub use self::write_back::{
    DependencyList, list_undeclared_dependencies, record_written_dependencies,
};
