//! Keeps the plan, its graph and the task index current during a run.

use std::rc::Rc;

use anyhow::Result;
use jiff::Timestamp;
use tickoff_core::plan::Graph;

use super::events::PlanVersion;
use super::index_writer::TaskIndexWriter;
use crate::journal::Event;
use crate::run::plan_run::PlanRun;

pub struct PlanTracker {
    plan_run: Rc<PlanRun>,
    pub version: PlanVersion,
    index_writer: TaskIndexWriter,
}

impl PlanTracker {
    pub fn new(plan_run: Rc<PlanRun>) -> Self {
        let plan = plan_run.source.get_cached_plan();
        let graph = Rc::new(Graph::new(&plan, plan_run.run.config.order));
        let version = PlanVersion { plan, overlay: Rc::default(), graph };
        Self { plan_run, version, index_writer: TaskIndexWriter::new() }
    }

    /// Reads the plan and the dependency overlay, and rebuilds the graph if either has changed.
    pub async fn refresh_plan(&mut self, includes_inferred_graph: bool) -> Result<()> {
        let PlanRun { run, workspace, state_store, .. } = &*self.plan_run;
        let read_time = Timestamp::now();
        let plan = workspace.read_plan().await?;
        let overlay = state_store.read_dependency_overlay(includes_inferred_graph);
        let has_new_plan = !Rc::ptr_eq(&plan, &self.version.plan);
        let has_new_overlay = overlay != *self.version.overlay;
        if has_new_plan {
            let open = plan.iter_open_tasks().count();
            run.journal
                .record(Event::PlanRead { open_count: open, done_count: plan.tasks.len() - open });
        }
        if has_new_plan || has_new_overlay {
            tracing::debug!(has_new_plan, has_new_overlay, "rebuilding the graph");
            let graph = Rc::new(Graph::with_overlay(&plan, run.config.order, &overlay));
            let has_only_new_ticks = plan.differs_only_in_ticks(&self.version.plan);
            self.version = PlanVersion { plan, overlay: Rc::new(overlay), graph };
            self.index_writer.mark_outdated(read_time, has_only_new_ticks);
        }
        if has_new_overlay {
            // A task that lands before the next write would be shown with its old edges.
            self.write_index();
        } else {
            self.write_index_if_due();
        }
        Ok(())
    }

    pub fn write_index_if_due(&mut self) {
        if self.index_writer.is_due() {
            self.write_index();
        }
    }

    pub fn write_index(&mut self) {
        self.index_writer.write_index(&self.plan_run, &self.version.plan, &self.version.graph);
    }
}
