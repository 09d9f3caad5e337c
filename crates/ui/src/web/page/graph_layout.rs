//! Computes the geometry of the dependency graph on the web page, in pixels. Pure.

use tickoff_engine::status::TaskView;

pub const NODE_WIDTH: usize = 184;
pub const NODE_HEIGHT: usize = 30;
const COLUMN_GAP: usize = 40;
const ROW_GAP: usize = 12;
/// Leaves room for the outline of a node at the edge of the image.
const MARGIN: usize = 1;
/// A task can depend on a later one, so one pass over the plan does not find every column.
const PASS_COUNT: usize = 3;

#[derive(Clone, Copy)]
pub struct Point {
    pub x: usize,
    pub y: usize,
}

pub struct GraphLayout {
    pub width: usize,
    pub height: usize,
    /// The top left corner of each task's node.
    pub positions: Vec<Point>,
    /// The SVG path data of each edge.
    pub edge_paths: Vec<String>,
}

/// Positions each task one column to the right of its rightmost dependency.
pub fn compute_graph_layout(tasks: &[&TaskView]) -> GraphLayout {
    let columns = assign_columns(tasks);
    let mut layout =
        GraphLayout { width: 0, height: 0, positions: Vec::new(), edge_paths: Vec::new() };
    for (index, &column) in columns.iter().enumerate() {
        let row = columns[..index].iter().filter(|&&other| other == column).count();
        let x = MARGIN + column * (NODE_WIDTH + COLUMN_GAP);
        let y = MARGIN + row * (NODE_HEIGHT + ROW_GAP);
        layout.positions.push(Point { x, y });
        layout.width = layout.width.max(x + NODE_WIDTH + MARGIN);
        layout.height = layout.height.max(y + NODE_HEIGHT + MARGIN);
    }
    for (task, &target) in tasks.iter().zip(&layout.positions) {
        let sources = task
            .dependency_indices
            .iter()
            .filter_map(|&dependency| layout.positions.get(dependency));
        layout.edge_paths.extend(sources.map(|&source| format_edge_path(source, target)));
    }
    layout
}

fn assign_columns(tasks: &[&TaskView]) -> Vec<usize> {
    let mut columns = vec![0; tasks.len()];
    for _ in 0..PASS_COUNT {
        for (index, task) in tasks.iter().enumerate() {
            let dependency_columns =
                task.dependency_indices.iter().filter_map(|&dependency| columns.get(dependency));
            columns[index] = dependency_columns.max().map_or(0, |column| column + 1);
        }
    }
    columns
}

/// Returns a Bézier curve from the right side of the node at `source` to the left of that at `target`.
fn format_edge_path(source: Point, target: Point) -> String {
    let start = Point { x: source.x + NODE_WIDTH, y: source.y + NODE_HEIGHT / 2 };
    let end = Point { x: target.x, y: target.y + NODE_HEIGHT / 2 };
    let first_control = Point { x: start.x + COLUMN_GAP / 2, ..start };
    let second_control = Point { x: end.x.saturating_sub(COLUMN_GAP / 2), ..end };
    let [start, first_control, second_control, end] =
        [start, first_control, second_control, end].map(|Point { x, y }| format!("{x} {y}"));
    format!("M{start}C{first_control} {second_control} {end}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_is_right_of_its_dependencies_even_if_they_are_later_in_the_plan() {
        let tasks = [vec![2], vec![], vec![1], vec![]]
            .map(|after| TaskView { dependency_indices: after, ..TaskView::default() });
        assert_eq!(assign_columns(&tasks.each_ref()), [2, 0, 1, 0]);
        assert_eq!(
            compute_graph_layout(&tasks.each_ref()).edge_paths[1],
            "M185 16C205 16 205 16 225 16"
        );
    }
}
