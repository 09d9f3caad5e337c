//! Renders the dependency graph of the open tasks as text, Mermaid, DOT or JSON. Pure.

mod json;

use std::fmt::Write;

use tickoff_core::plan::{Edge, EdgeReason, Graph, InferenceState, Node, Plan};
use tickoff_core::scheduler::forecast_speedups;
use tickoff_engine::status::run_state::format_task_label;
use tickoff_util::text::{format_count, format_list, truncate_line};

use super::style::{BOLD, DIM, apply_style};
use crate::escape::{escape_dot, escape_mermaid};

#[derive(Clone, Copy)]
pub enum GraphFormat {
    Text,
    Mermaid,
    Dot,
    Json,
}

pub struct GraphRenderer<'a> {
    pub plan_name: &'a str,
    pub plan: &'a Plan,
    pub graph: &'a Graph,
}

impl GraphRenderer<'_> {
    pub fn render(&self, format: GraphFormat) -> String {
        match format {
            GraphFormat::Text => self.render_text(),
            GraphFormat::Mermaid => self.render_mermaid(),
            GraphFormat::Dot => self.render_dot(),
            GraphFormat::Json => json::render_graph(self.plan_name, self.plan, self.graph),
        }
    }

    fn render_text(&self) -> String {
        let open_tasks = format_count(self.plan.iter_open_tasks().count(), "open task");
        let mut text = apply_style(BOLD, &format!("{}: {open_tasks}", self.plan_name)) + "\n";
        for node in self.graph.iter_open_nodes() {
            text += &self.format_task_name(node.task_index);
            let details = self.list_details(node);
            if !details.is_empty() {
                text += &apply_style(DIM, &format!("  ({})", details.join("; ")));
            }
            text.push('\n');
            for (dependency, reason) in self.list_edges(node) {
                let id = truncate_line(&self.plan.tasks[dependency].id, 40);
                _ = writeln!(text, "    after {id}: {}", apply_style(DIM, &reason));
            }
        }
        format!("{text}\n{}\n", self.format_speedup_estimates())
    }

    /// Returns the estimated duration and the files of `node`, as far as they are known.
    fn list_details(&self, node: &Node) -> Vec<String> {
        let mut details = Vec::new();
        let task = &self.plan.tasks[node.task_index];
        if let Some(exclusion) = &task.exclusion {
            details.push(exclusion.to_string());
        } else if task.is_manual {
            details.push("manual".to_owned());
        } else if node.inference_state == InferenceState::Resolved {
            details.push(format!("{} min", node.estimated_minutes));
        }
        if !node.predicted_files.is_empty() {
            details.push(format_list(&node.predicted_files));
        }
        details
    }

    fn render_mermaid(&self) -> String {
        let statements = self.render_statements(
            |index, name| format!("t{index}[\"{}\"]", escape_mermaid(name)),
            |from, to, reason| format!("t{from} -->|\"{}\"| t{to}", escape_mermaid(reason)),
        );
        format!("flowchart TD\n  %% {}\n{statements}", self.format_speedup_estimates())
    }

    fn render_dot(&self) -> String {
        let statements = self.render_statements(
            |index, name| format!("t{index} [label=\"{}\"];", escape_dot(name)),
            |from, to, reason| format!("t{from} -> t{to} [label=\"{}\"];", escape_dot(reason)),
        );
        let forecast = self.format_speedup_estimates();
        format!("digraph plan {{\n  // {forecast}\n  node [shape=box];\n{statements}}}\n")
    }

    /// Returns one line for each open task and each edge. The functions take task indices and a label.
    fn render_statements(
        &self,
        format_node: impl Fn(usize, &str) -> String,
        format_edge: impl Fn(usize, usize, &str) -> String,
    ) -> String {
        let mut text = String::new();
        for node in self.graph.iter_open_nodes() {
            _ = writeln!(
                text,
                "  {}",
                format_node(node.task_index, &self.format_task_name(node.task_index))
            );
            for (dependency, reason) in self.list_edges(node) {
                _ = writeln!(text, "  {}", format_edge(dependency, node.task_index, &reason));
            }
        }
        text
    }

    fn format_task_name(&self, task_index: usize) -> String {
        let task = &self.plan.tasks[task_index];
        format_task_label(&task.id, &task.title, 70)
    }

    /// Returns the index of each open task that `node` waits for, with a description of the reason.
    fn list_edges(&self, node: &Node) -> Vec<(usize, String)> {
        let edges = self.graph.list_open_edges(self.plan, node);
        edges.into_iter().map(|edge| (edge.task_index, describe_edge(edge))).collect()
    }

    fn format_speedup_estimates(&self) -> String {
        let speedups: Vec<_> = forecast_speedups(self.plan, self.graph)
            .into_iter()
            .map(|(job_count, speedup)| format!("-j {job_count}: {speedup:.1}x"))
            .collect();
        if speedups.is_empty() {
            return "No speed-up is forecast, as no task is open for an agent.".into();
        }
        let sizes = if self.graph.has_inferred_data {
            "the estimated sizes"
        } else {
            "tasks of equal size"
        };
        format!("Speed-up to expect, with {sizes}: {}", speedups.join(", "))
    }
}

fn describe_edge(edge: Edge) -> String {
    let append_reason = |label: &str, reason: &str| match reason {
        "" => label.to_owned(),
        _ => format!("{label}: {}", truncate_line(reason, 120)),
    };
    let description = match &edge.reason {
        EdgeReason::Declared => "stated in the plan".to_owned(),
        EdgeReason::Learned => "an agent found that it has to wait".into(),
        EdgeReason::Inferred(reason) => append_reason("inferred", reason),
        EdgeReason::Gate(reason) => append_reason("a gate", reason),
        EdgeReason::AfterAll => "inferred: it needs all tasks above it".into(),
        EdgeReason::SamePath => "both name one file".into(),
        EdgeReason::Phase => "an earlier phase".into(),
        EdgeReason::FileOrder => "file order".into(),
    };
    match edge.reason {
        _ if !edge.includes_earlier_tasks => description,
        EdgeReason::Gate(_) => format!("and all tasks before it; {description}"),
        EdgeReason::AfterAll => description,
        _ => "and all tasks before it".into(),
    }
}
