//! Formats the output of `--dry-run`. Pure.

use serde::Serialize;
use tickoff_core::plan::{Exclusion, Graph, IgnoredItem, IgnoredKind, Node, Plan, Task, TaskOrder};
use tickoff_engine::status::run_state::format_task_label;
use tickoff_util::text::{format_count, format_list, quote_for_shell, truncate_line};

use super::style::{BOLD, DIM, ERROR, WARNING, apply_style, format_labeled_line};

/// What a run would do with the current settings.
pub struct DryRun<'a> {
    pub plan_name: &'a str,
    pub plan: &'a Plan,
    pub order: TaskOrder,
    pub graph: &'a Graph,
    pub check: Option<&'a str>,
    pub gates: &'a [String],
    pub setup: Option<&'a str>,
    pub job_count: usize,
    /// The agent's command line, with placeholders for the values that differ between tasks.
    pub command: &'a [String],
}

/// The output of `--dry-run --json`. Its field names and those of `JsonTask` are documented.
#[derive(Serialize)]
struct JsonDryRun<'a> {
    #[serde(serialize_with = "serialize_tasks")]
    tasks: &'a DryRun<'a>,
    ignored: &'a [IgnoredItem],
    command: &'a [String],
    check: Option<&'a str>,
    gates: &'a [String],
    setup: Option<&'a str>,
    problems: &'a [String],
    warnings: &'a [String],
}

#[derive(Serialize)]
struct JsonTask<'a> {
    id: &'a str,
    title: &'a str,
    line: usize,
    #[serde(skip_serializing_if = "str::is_empty")]
    location: &'a str,
    done: bool,
    manual: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    not_run: Option<&'a Exclusion>,
    #[serde(rename = "after")]
    dependency_ids: Vec<&'a str>,
    #[serde(rename = "boxes")]
    checkbox_lines: Vec<usize>,
}

/// Serializes one task at a time. Between two large parallel groups, all `after` lists together would
/// not fit in memory.
fn serialize_tasks<S: serde::Serializer>(
    dry_run: &DryRun,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    let mut nodes: Vec<_> = dry_run.graph.sequence.iter().collect();
    nodes.sort_by_key(|node| node.task_index);
    serializer.collect_seq(nodes.into_iter().zip(&dry_run.plan.tasks).map(|(node, task)| {
        JsonTask {
            id: &task.id,
            title: &task.title,
            line: task.line,
            location: &task.location,
            done: task.is_done,
            manual: task.is_for_person(),
            not_run: task.exclusion.as_ref(),
            dependency_ids: dry_run.iter_dependencies(node).map(|task| task.id.as_str()).collect(),
            checkbox_lines: dry_run.plan.list_checkbox_lines(task),
        }
    }))
}

impl<'a> DryRun<'a> {
    pub fn to_json(&self) -> impl Serialize {
        let Graph { errors: problems, warnings, .. } = self.graph;
        JsonDryRun {
            tasks: self,
            ignored: &self.plan.ignored_items,
            command: self.command,
            check: self.check,
            gates: self.gates,
            setup: self.setup,
            problems,
            warnings,
        }
    }

    pub fn format_text(&self) -> String {
        self.format_open_tasks()
            + &self.format_ignored_items()
            + &self.format_commands()
            + &self.format_diagnostics()
    }

    fn format_open_tasks(&self) -> String {
        let open_count = self.plan.iter_open_tasks().count();
        let headline = format!(
            "{}: {}, {} done, order {}",
            self.plan_name,
            format_count(open_count, "open task"),
            self.plan.tasks.len() - open_count,
            self.order
        );
        let mut text = apply_style(BOLD, &headline) + "\n";
        for node in &self.graph.sequence {
            if !self.plan.tasks[node.task_index].is_done {
                text += &self.format_task_row(node);
            }
        }
        if self.graph.has_inferred_data {
            text += "This order uses the inferred dependencies: see `tickoff graph`.\n";
        } else if self.job_count > 1 && self.graph.can_benefit_from_inference {
            text += "With several jobs, an agent infers which of these can run in parallel: \
                     see `tickoff graph`.\n";
        }
        text
    }

    fn format_task_row(&self, node: &Node) -> String {
        let task = &self.plan.tasks[node.task_index];
        let mut row = format!(
            "{} {}",
            apply_style(DIM, &format_line_number(task.line)),
            format_task_label(&task.id, &task.title, 80)
        );
        let dependencies = self.describe_dependencies(node);
        if !dependencies.is_empty() {
            row += &apply_style(DIM, &format!("  (after {})", format_list(&dependencies)));
        }
        if let Some(exclusion) = &task.exclusion {
            let style = if *exclusion == Exclusion::Parent { DIM } else { WARNING };
            row += &apply_style(style, &format!("  ({exclusion})"));
        } else if task.is_manual {
            row += &apply_style(WARNING, "  (manual)");
        }
        row + "\n"
    }

    /// Returns the ids of the tasks that `node` waits for. A large group is named by its last task.
    fn describe_dependencies(&self, node: &Node) -> Vec<String> {
        let Some(barrier_index) = self.graph.find_barrier_task(node) else {
            let open_tasks = self.iter_dependencies(node).filter(|task| !task.is_done);
            return open_tasks.map(|task| task.id.clone()).collect();
        };
        let indices = node.dependencies.iter().chain(&node.shares_path_with);
        let mut ids: Vec<_> = indices.map(|&index| self.plan.tasks[index].id.clone()).collect();
        ids.push(format!("all up to {}", self.plan.tasks[barrier_index].id));
        ids
    }

    fn iter_dependencies(&self, node: &Node) -> impl Iterator<Item = &'a Task> {
        self.graph.list_predecessors(node).into_iter().map(|index| &self.plan.tasks[index])
    }

    fn format_ignored_items(&self) -> String {
        let mut text = String::new();
        for (kind, title) in [
            (IgnoredKind::Excluded, "Not run:"),
            (IgnoredKind::OpenWork, "Not run, although it looks like open work:"),
        ] {
            let mut items =
                self.plan.ignored_items.iter().filter(|item| item.kind == kind).peekable();
            if items.peek().is_some() {
                text += &format!("\n{}\n", apply_style(BOLD, title));
            }
            for item in items {
                text += &format_labeled_line(DIM, &format_line_number(item.line), &item.reason, 0);
            }
        }
        text
    }

    fn format_commands(&self) -> String {
        let mut text = "\n".to_owned();
        text += &format_labeled_line(BOLD, "Check:", self.check.unwrap_or("none"), 2);
        for gate in self.gates {
            text += &format_labeled_line(
                BOLD,
                "Gate:",
                &format!("{gate} (if it passes on the base)"),
                2,
            );
        }
        if let Some(setup) = self.setup {
            text += &format_labeled_line(BOLD, "Setup:", setup, 2);
        }
        let arguments: Vec<_> = self
            .command
            .iter()
            .map(|argument| quote_for_shell(&abbreviate_json_argument(argument)))
            .collect();
        text + &format!("{} {}\n", apply_style(BOLD, "Command:"), arguments.join(" "))
    }

    fn format_diagnostics(&self) -> String {
        let mut text = String::new();
        if self.plan.iter_ignored_work().next().is_some() {
            let warning = "some open work cannot be run, so the plan cannot be finished";
            text += &format_labeled_line(WARNING, "warning:", warning, 2);
        }
        for warning in &self.graph.warnings {
            text += &format_labeled_line(WARNING, "warning:", warning, 2);
        }
        for error in &self.graph.errors {
            text += &format_labeled_line(ERROR, "a run would refuse:", error, 2);
        }
        text
    }
}

/// A task in a directory or in an outside tracker has the line `number` 0.
fn format_line_number(number: usize) -> String {
    if number == 0 { " ".into() } else { format!("  line {number:<4}") }
}

/// Truncates `argument` if it is a JSON object, which would fill the screen. `--json` has all of it.
fn abbreviate_json_argument(argument: &str) -> String {
    if argument.starts_with('{') { truncate_line(argument, 40) } else { argument.into() }
}
