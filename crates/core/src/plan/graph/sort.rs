//! Sorts tasks topologically, and finds dependency cycles.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use petgraph::graph::{DiGraph, NodeIndex};

use super::node::Node;

pub struct SortResult {
    /// All task indices, by wave and then ascending, except that each follows its dependencies. Tasks in or after a
    /// cycle come last.
    pub task_indices: Vec<usize>,
    /// The task indices of each cycle, ascending.
    pub cycles: Vec<Vec<usize>>,
}

impl SortResult {
    /// Returns `nodes`, which must be in task index order, in the order of `task_indices`.
    pub fn reorder_nodes(&self, mut nodes: Vec<Node>) -> Vec<Node> {
        if self.task_indices.is_sorted() {
            return nodes;
        }
        self.task_indices.iter().map(|&index| std::mem::take(&mut nodes[index])).collect()
    }
}

/// Sorts `nodes`, which must be in task index order. `get_wave` takes a task index.
pub fn sort_topologically(nodes: &[Node], get_wave: impl Fn(usize) -> Option<usize>) -> SortResult {
    // A run sorts its plan after each landing, and most plans are sorted already.
    let follows_dependencies =
        |node: &Node| node.dependencies.iter().all(|&dependency| dependency < node.task_index);
    if nodes.iter().all(follows_dependencies) && (0..nodes.len()).is_sorted_by_key(&get_wave) {
        return SortResult { task_indices: (0..nodes.len()).collect(), cycles: Vec::new() };
    }

    let mut graph = DiGraph::<(), ()>::new();
    let vertices: Vec<_> = nodes.iter().map(|_| graph.add_node(())).collect();
    for node in nodes {
        for &dependency in &node.dependencies {
            graph.add_edge(vertices[dependency], vertices[node.task_index], ());
        }
    }

    let mut in_degrees: Vec<_> = nodes.iter().map(|node| node.dependencies.len()).collect();
    let get_sort_key = |index: usize| Reverse((get_wave(index), index));
    let mut ready: BinaryHeap<_> =
        (0..nodes.len()).filter(|&index| in_degrees[index] == 0).map(get_sort_key).collect();
    let mut task_indices = Vec::with_capacity(nodes.len());
    while let Some(Reverse((_, index))) = ready.pop() {
        task_indices.push(index);
        for dependent in graph.neighbors(vertices[index]).map(NodeIndex::index) {
            in_degrees[dependent] -= 1;
            if in_degrees[dependent] == 0 {
                ready.push(get_sort_key(dependent));
            }
        }
    }

    let mut cycles = Vec::new();
    if task_indices.len() < nodes.len() {
        cycles = find_cycles(&graph);
        task_indices.extend((0..nodes.len()).filter(|&index| in_degrees[index] > 0));
    }
    SortResult { task_indices, cycles }
}

fn find_cycles(graph: &DiGraph<(), ()>) -> Vec<Vec<usize>> {
    let mut cycles = Vec::new();
    for mut component in petgraph::algo::kosaraju_scc(graph) {
        if component.len() > 1 || graph.contains_edge(component[0], component[0]) {
            component.sort_unstable();
            cycles.push(component.into_iter().map(NodeIndex::index).collect());
        }
    }
    cycles
}
