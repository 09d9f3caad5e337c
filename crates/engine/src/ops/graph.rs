//! `tickoff graph`: builds a plan's dependency graph, and writes the inferred edges into the plan.

use std::path::Path;

use anyhow::Result;
use tickoff_core::plan::{
    DependencyOverlay, Graph, InferenceState, TaskOrder, list_undeclared_dependencies,
    record_written_dependencies,
};
use tickoff_util::diagnostic::error_with_hint;

use super::read_only::BranchPlan;
use super::validation::validate_graph;
use crate::coordination::{PlanStateStore, RunnerRegistry};
use crate::project::{BranchAccess, ProjectConfig, open_project};
use crate::run::StoredGraph;
use crate::slots::SavedWork;
use crate::source::TaskSource;

/// Returns the dependencies that earlier runs and `tickoff graph` have stored for `source`, as a run
/// would read them. A project that cannot be opened has none.
pub async fn read_stored_dependencies(
    config: &ProjectConfig,
    source: &dyn TaskSource,
    includes_inferred_graph: bool,
) -> DependencyOverlay {
    let Ok(project) = open_project(config, BranchAccess::ReadOnly).await else {
        return DependencyOverlay::default();
    };
    let scope = project.compute_plan_scope(source.path());
    PlanStateStore::new(&project.state_directory, &scope)
        .read_dependency_overlay(includes_inferred_graph)
}

/// A plan and its stored dependencies, as a run with the same settings would see them.
pub struct PlanDependencies {
    pub branch_plan: BranchPlan,
    pub state_store: PlanStateStore,
    order: TaskOrder,
    scope: String,
}

impl PlanDependencies {
    /// Fails if the plan at `plan_path` declares invalid dependencies.
    pub async fn open(config: &ProjectConfig, plan_path: &Path, order: TaskOrder) -> Result<Self> {
        let branch_plan = BranchPlan::open(config, plan_path, BranchAccess::ReadOnly).await?;
        let BranchPlan { project, source, plan, .. } = &branch_plan;
        validate_graph(source.name(), &Graph::new(plan, order))?;
        let scope = project.compute_plan_scope(source.path());
        Ok(Self {
            state_store: PlanStateStore::new(&project.state_directory, &scope),
            branch_plan,
            order,
            scope,
        })
    }

    /// Returns the ascending indices of the tasks about which to ask the planner.
    pub fn list_tasks_to_infer(&self, stored_graph: StoredGraph) -> Vec<usize> {
        let graph = self.build_graph();
        if !graph.can_benefit_from_inference {
            return Vec::new();
        }
        let nodes = graph.iter_open_nodes().filter(|node| match stored_graph {
            StoredGraph::Reuse => node.inference_state == InferenceState::Unrequested,
            StoredGraph::Replace => {
                self.branch_plan.plan.tasks[node.task_index].exclusion.is_none()
            }
        });
        let mut task_indices: Vec<_> = nodes.map(|node| node.task_index).collect();
        task_indices.sort_unstable();
        task_indices
    }

    /// Returns the graph of the declared and the stored dependencies.
    pub fn build_graph(&self) -> Graph {
        Graph::with_overlay(
            &self.branch_plan.plan,
            self.order,
            &self.state_store.read_dependency_overlay(true),
        )
    }

    /// Writes the inferred dependencies of `graph` into the plan. Returns the number of changed tasks.
    pub async fn write_dependencies(&self, graph: &Graph) -> Result<usize> {
        let BranchPlan { source, plan, .. } = &self.branch_plan;
        self.ensure_no_work_in_progress().await?;
        let lists = list_undeclared_dependencies(plan, graph);
        if lists.is_empty() {
            return Ok(0);
        }
        self.branch_plan.ensure_matches_file()?;
        let _lock = self.state_store.acquire_planner_lock().await?;
        source.write_dependencies(plan, graph).await?;
        // The edit can change keys, but the gates and the estimated sizes and files remain valid.
        let new_plan = source.load_tasks().await?;
        let mut cache = self.state_store.read_inferred_graph();
        record_written_dependencies(&mut cache, plan, &new_plan, &lists);
        self.state_store.save_inferred_graph(&cache)?;
        Ok(lists.len())
    }

    /// Writing can add an id to a task, which changes its key and so detaches it from its saved work.
    async fn ensure_no_work_in_progress(&self) -> Result<()> {
        let Some(repo) = &self.branch_plan.project.repo else { return Ok(()) };
        let saved_work =
            SavedWork::list(&repo.git, &format!("refs/tickoff/{}/", self.scope)).await?;
        if !saved_work.is_empty()
            || RunnerRegistry::has_live_runners(&repo.state_directory, &self.scope)
        {
            return Err(error_with_hint(
                "cannot use --write while tasks of this plan are running or have saved work",
                "let them land first, or discard their work with `tickoff clean --discard`",
            ));
        }
        Ok(())
    }
}
