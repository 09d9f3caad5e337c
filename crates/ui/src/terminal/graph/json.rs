//! The output of `tickoff graph --format json`. Its field names are documented.

use serde::Serialize;
use tickoff_core::plan::{Edge, EdgeReason, Exclusion, Graph, InferenceState, Node, Plan, TaskKey};
use tickoff_core::scheduler::forecast_speedups;
use tickoff_sys::fs::FORMAT_VERSION;

#[derive(Serialize)]
struct JsonGraph<'a> {
    format: u32,
    plan: &'a str,
    tasks: Vec<JsonTask<'a>>,
    gates: Vec<JsonGate<'a>>,
    forecast: Vec<JsonSpeedup>,
    warnings: &'a [String],
}

#[derive(Serialize)]
struct JsonTask<'a> {
    id: &'a str,
    key: &'a TaskKey,
    title: &'a str,
    line: usize,
    manual: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    not_run: Option<&'a Exclusion>,
    inferred: bool,
    minutes: Option<u32>,
    critical_path_minutes: Option<u64>,
    files: &'a [String],
    after: Vec<JsonEdge<'a>>,
}

#[derive(Serialize)]
struct JsonEdge<'a> {
    id: &'a str,
    key: &'a TaskKey,
    kind: &'static str,
    #[serde(rename = "why")]
    reason: Option<String>,
    includes_earlier: bool,
}

#[derive(Serialize)]
struct JsonGate<'a> {
    before: &'a str,
    #[serde(rename = "why")]
    reason: &'a str,
}

#[derive(Serialize)]
struct JsonSpeedup {
    jobs: usize,
    speedup: f64,
}

pub fn render_graph(plan_name: &str, plan: &Plan, graph: &Graph) -> String {
    let gates = graph.gates.iter().filter_map(|gate| match &gate.reason {
        EdgeReason::Gate(reason) => {
            Some(JsonGate { before: &plan.tasks[gate.task_index].id, reason })
        }
        _ => None,
    });
    let speedups = forecast_speedups(plan, graph).into_iter();
    let output = JsonGraph {
        format: FORMAT_VERSION,
        plan: plan_name,
        tasks: graph.iter_open_nodes().map(|node| convert_node(plan, graph, node)).collect(),
        gates: gates.collect(),
        forecast: speedups.map(|(jobs, speedup)| JsonSpeedup { jobs, speedup }).collect(),
        warnings: &graph.warnings,
    };
    serde_json::to_string(&output).expect("the output has no map and no fallible type") + "\n"
}

fn convert_node<'a>(plan: &'a Plan, graph: &Graph, node: &'a Node) -> JsonTask<'a> {
    let task = &plan.tasks[node.task_index];
    let has_entry = node.inference_state == InferenceState::Resolved && !task.is_manual;
    let edges = graph.list_open_edges(plan, node).into_iter();
    JsonTask {
        id: &task.id,
        key: &task.key,
        title: &task.title,
        line: task.line,
        manual: task.is_for_person(),
        not_run: task.exclusion.as_ref(),
        inferred: node.is_inferred,
        minutes: has_entry.then_some(node.estimated_minutes),
        critical_path_minutes: graph.has_inferred_data.then_some(node.critical_path_minutes),
        files: &node.predicted_files,
        after: edges.map(|edge| convert_edge(plan, edge)).collect(),
    }
}

fn convert_edge(plan: &Plan, edge: Edge) -> JsonEdge<'_> {
    let (kind, reason) = match edge.reason {
        EdgeReason::Declared => ("declared", None),
        EdgeReason::Learned => ("learned", None),
        EdgeReason::Inferred(reason) => ("inferred", Some(reason)),
        EdgeReason::Gate(reason) => ("gate", Some(reason)),
        EdgeReason::AfterAll => ("after_all", None),
        EdgeReason::SamePath => ("same_path", None),
        EdgeReason::Phase => ("phase", None),
        EdgeReason::FileOrder => ("file_order", None),
    };
    let task = &plan.tasks[edge.task_index];
    JsonEdge {
        id: &task.id,
        key: &task.key,
        kind,
        reason,
        includes_earlier: edge.includes_earlier_tasks,
    }
}
