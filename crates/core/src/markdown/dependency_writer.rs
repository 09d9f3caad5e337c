//! Writes the inferred edges of a graph into a Markdown plan, as declared dependencies.

use std::collections::HashSet;

use super::edit::format_nested_items;
use super::markdown_plan::{MarkdownPlan, parse_plan};
use crate::plan::{DependencyList, Graph, Plan, TaskOrder, list_undeclared_dependencies};

/// Fewer adjacent tasks than this are listed individually, which is easier to edit.
const MIN_RANGE_LENGTH: usize = 5;

/// Returns the file with a `_Depends:_` item for each of [`list_undeclared_dependencies`], and an
/// id on each open task that has none. Returns `None` if parsing the result gives another order.
pub fn insert_dependencies(markdown: &MarkdownPlan, graph: &Graph) -> Option<Vec<u8>> {
    let MarkdownPlan { plan, document } = markdown;
    let used_ids: HashSet<_> = plan.tasks.iter().map(|task| task.id.to_uppercase()).collect();
    let mut insertions = Vec::new();
    let mut ids = Vec::new();
    for (task, layout) in plan.tasks.iter().zip(&*document.layouts) {
        if layout.has_explicit_id || task.is_done {
            ids.push(task.id.clone());
            continue;
        }
        let id = (task.index + 1..)
            .step_by(plan.tasks.len())
            .map(|number| format!("T{number}"))
            .find(|id| !used_ids.contains(id))?;
        let first_item = &document.outline.items[*layout.checkboxes.first()?];
        insertions.push((first_item.title.start, format!("{id}: ")));
        ids.push(id);
    }

    let lists = list_undeclared_dependencies(plan, graph);
    for DependencyList { task_index, dependencies, .. } in &lists {
        let list = format_id_list(dependencies, &ids);
        let item = document.get_last_item(*task_index);
        let field = format_nested_items(document, item, [format!("_Depends: {list}_")]);
        insertions.push((item.end_offset, field));
    }

    let bytes = document.source.encode(&apply_insertions(&document.source.text, insertions));
    let new_plan = parse_plan(&bytes).ok()?;
    has_equivalent_graph(&new_plan, graph, &lists).then_some(bytes)
}

/// Formats the `ids` at the ascending `task_indices`, with a range for each long run of them.
fn format_id_list(task_indices: &[usize], ids: &[String]) -> String {
    let mut references = Vec::new();
    for run in task_indices.chunk_by(|index, next_index| index + 1 == *next_index) {
        match *run {
            [first, .., last] if run.len() >= MIN_RANGE_LENGTH => {
                references.push(format!("{}..{}", ids[first], ids[last]));
            }
            _ => references.extend(run.iter().map(|&index| ids[index].clone())),
        }
    }
    if references.is_empty() { "none".into() } else { references.join(", ") }
}

/// Inserts each `(offset, text)` pair of `insertions` into `source`.
fn apply_insertions(source: &str, mut insertions: Vec<(usize, String)>) -> String {
    insertions.sort_by_key(|&(offset, _)| offset);
    let mut result = String::new();
    let mut copied_length = 0;
    for (offset, text) in insertions {
        result.push_str(&source[copied_length..offset]);
        result.push_str(&text);
        copied_length = offset;
    }
    result + &source[copied_length..]
}

/// Returns whether the graph of `new_plan` has the checkpoints of `old_graph`, the dependencies in
/// `lists`, and no errors.
fn has_equivalent_graph(new_plan: &Plan, old_graph: &Graph, lists: &[DependencyList]) -> bool {
    let new_graph = Graph::new(new_plan, TaskOrder::Free);
    if new_graph.sequence.len() != old_graph.sequence.len() || !new_graph.errors.is_empty() {
        return false;
    }
    let mut new_nodes: Vec<_> = new_graph.sequence.iter().collect();
    new_nodes.sort_by_key(|node| node.task_index);
    let is_declared = |list: &DependencyList| {
        // Without an overlay, the dependencies of a node are ascending.
        let declared = &new_nodes[list.task_index].dependencies;
        list.dependencies.iter().all(|index| declared.binary_search(index).is_ok())
    };
    let mut old_nodes = old_graph.iter_open_nodes();
    old_nodes.all(|old| old.is_checkpoint == new_nodes[old.task_index].is_checkpoint)
        && lists.iter().all(is_declared)
}
