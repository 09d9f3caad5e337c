//! The prompts for inferring a dependency graph and for writing a plan.

use std::fmt::Write;

use tickoff_util::text::{truncate_line, truncate_middle};

use super::instructions::MAX_CONTEXT_BYTES;
use crate::plan::{Phase, Plan, PlannerRequest};

const MAX_PLAN_CONTEXT_BYTES: usize = 50_000;
const MAX_SECTION_TITLE_CHARACTERS: usize = 300;
const MAX_TASK_TITLE_CHARACTERS: usize = 120;

/// The system prompt for inferring a dependency graph.
pub const GRAPH_INSTRUCTIONS: &str = r#"Several agents will do a plan's tasks at once, each in its own copy of this project. Work out what each task really depends on. Read the project as far as that takes, and change nothing.

For each <task>, ask what must already exist, or have been changed, for it to be written and to pass the project's tests. Name the tasks that do that work, in any section, above or below it. Position in the plan, a common topic and a common file are not dependencies: a task starts as soon as those that you name are done.

Include the dependencies that the plan states. Where the plan asks for a test before the code that it covers, the code depends on the test and not the reverse, although the test fails at first.

Name a task only by the `id` attribute of its <task> or <other>. An <other> is an open task that needs no entry. Where the plan names a phase or a parent item, name the tasks in it that are needed. Leave out any task that is not listed.

Answer with JSON alone, with one entry for each <task>:

{"tasks": [{"id": "3", "after": [{"id": "1", "why": "calls its parser"}], "files": ["src/cli.rs"], "minutes": 10}], "gates": []}

- `after`: the tasks that it needs directly, or []. They must form no cycle.
- `files`: the files, relative to the project's root, that it will edit substantially, so that another task could not work on them at the same time. Omit those that it only reads, or to which it adds a few lines, such as a changelog or a list of modules.
- `minutes`: roughly how long an agent will take.
- `"after_all": true`, only for a task that needs every task above it, such as a final review or a release.
- `before`, in the form of `after`: each <other> that needs this task directly. Omit it if there is none.
- `gates`: the sections that must not start until every task above them is done, as in [{"id": "S4", "why": "the plan forbids work before the migration is verified"}]. Name the first section that waits, not the one that it waits for. A gate also holds back all later sections. Most headings only group tasks by topic or stage, and are not gates. Name one only if the plan requires that stop, or if `after` cannot express it.
"#;

/// The system prompt for `tickoff plan`, which writes a plan for a goal.
pub const PLAN_INSTRUCTIONS: &str = "\
Study this project, change nothing, and write a plan for the user's goal. Each of its tasks will go to \
a fresh agent, which sees only the plan's prose and its own task. Several work at once.

Start with a title and the prose that all need: the goal, conventions, and the main files. Then list the \
tasks. Each is one sitting's work, names its files, has its own tests and leaves all tests passing. State \
what each depends on. Leave out commits and branches, and put [manual] in any task that only a person \
can do.

Answer in this form:

<plan>
# Title

Prose.

- [ ] T1: First task
  - _Depends: none_
- [ ] T2: Second task
  - Any details
  - _Depends: T1_
</plan>
";

/// Returns the prompt for `request`. Only a section with a requested task has an id.
pub fn format_graph_prompt(plan: &Plan, request: &PlannerRequest) -> String {
    let PlannerRequest { task_indices, context_indices, unique_ids, section_numbers } = request;
    let mut text = format!(
        "The plan, without its tasks:\n\n{}\n\nIts open tasks:\n",
        truncate_middle(&plan.get_context(), MAX_PLAN_CONTEXT_BYTES)
    );
    let max_task_bytes = MAX_CONTEXT_BYTES / 2 / task_indices.len().max(1);
    let mut indices = [task_indices.as_slice(), context_indices].concat();
    indices.sort_unstable();
    for section in indices.chunk_by(|&first, &next| section_numbers[first] == section_numbers[next])
    {
        text += "\n<section";
        if section.iter().any(|index| task_indices.contains(index)) {
            _ = write!(text, " id=\"S{}\"", section_numbers[section[0]]);
        }
        let first_task = &plan.tasks[section[0]];
        // All tasks of a tracker have the default phase, although their parents differ.
        let has_phase = first_task.phase != Phase::default();
        let ancestors = if has_phase { plan.list_ancestors(first_task) } else { Vec::new() };
        let titles: Vec<_> =
            ancestors.iter().filter_map(|ancestor| ancestor.lines().next()).collect();
        let title = truncate_line(&titles.join(" > "), MAX_SECTION_TITLE_CHARACTERS);
        _ = writeln!(text, " title=\"{title}\">");
        for task in section.iter().map(|&index| &plan.tasks[index]) {
            let id = &unique_ids[task.index];
            if task_indices.contains(&task.index) {
                let task_text = plan.get_text(task);
                let task_text = truncate_middle(&task_text, max_task_bytes);
                _ = writeln!(text, "<task id=\"{id}\">\n{task_text}\n</task>");
            } else {
                let title = truncate_line(&task.title, MAX_TASK_TITLE_CHARACTERS);
                _ = writeln!(text, "<other id=\"{id}\">{title}</other>");
            }
        }
        text += "</section>\n";
    }
    text
}
