//! A plan as a list of tasks with a dependency graph, independent of the format that stores it.
//!
//! A parser such as [`crate::markdown`] creates the [`Task`] values and implements [`TaskDetails`].
//! The scheduler and the prompts use only [`Plan`] and [`Graph`].

mod details;
mod document;
mod graph;
mod identity;
mod key;
mod new_task;
mod rewording;
mod shared_tasks;
mod task;
mod task_list;
pub(crate) mod title;
pub mod trailers;
mod update;

pub use self::details::{DeclaredDependencies, DependencyDeclarations, NoteHandling, TaskDetails};
pub(crate) use self::document::decode_plan_file;
pub use self::document::{
    FileEdit, MAX_PLAN_BYTES, PlanDocument, PlanFiles, PlanFormat, SINGLE_FILE,
    refuse_dependency_write,
};
#[cfg(test)]
pub(crate) use self::graph::test_support::create_overlay;
pub use self::graph::{
    DependencyList, DependencyOverlay, Edge, EdgeReason, Gate, Graph, InferenceState,
    InferredGraph, MAX_CONTEXT_DISTANCE, Node, PlannerRequest, PlannerResponse, TaskOrder,
    list_undeclared_dependencies, parse_planner_response, record_written_dependencies,
    select_batch,
};
pub use self::key::TaskKey;
pub use self::new_task::{Field, NewTask};
pub use self::rewording::are_titles_similar;
pub use self::shared_tasks::SharedTasks;
pub use self::task::{Exclusion, IgnoredItem, IgnoredKind, Phase, Task};
pub use self::task_list::Plan;
pub use self::title::summarize_title;
pub use self::update::{PlanEdit, PlanEditKind, StatusChange, StatusUpdate, TaskSelector};
