//! Finds the strongly connected components of a directed graph, which are its cycles.

use petgraph::graph::{DiGraph, NodeIndex};

/// Returns a number for each vertex below `vertex_count`. Two vertices have the same number if each
/// can be reached from the other through `edges`.
pub fn number_components(
    vertex_count: usize,
    edges: impl IntoIterator<Item = (usize, usize)>,
) -> Vec<usize> {
    let mut graph = DiGraph::<(), ()>::new();
    let vertices: Vec<_> = (0..vertex_count).map(|_| graph.add_node(())).collect();
    for (source, target) in edges {
        graph.add_edge(vertices[source], vertices[target], ());
    }
    let mut numbers = vec![0; vertex_count];
    for (number, component) in petgraph::algo::kosaraju_scc(&graph).into_iter().enumerate() {
        for index in component.into_iter().map(NodeIndex::index) {
            numbers[index] = number;
        }
    }
    numbers
}
