//! The dependency data that is not in the plan: what a planner inferred and what agents reported.

use std::collections::{BTreeMap, HashSet};

use super::inferred_graph::InferredGraph;
use crate::plan::key::TaskKey;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct DependencyOverlay {
    pub inferred_graph: Option<InferredGraph>,
    /// For each task, the dependencies that its agent reported.
    pub learned_dependencies: BTreeMap<TaskKey, Vec<TaskKey>>,
    /// The tasks that `inferred_graph` started before an actual dependency had landed. They use file order.
    pub started_too_early: HashSet<TaskKey>,
}
