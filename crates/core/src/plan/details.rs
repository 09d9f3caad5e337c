//! The interface through which a plan reads format-specific task data.

use std::fmt::Debug;

use super::shared_tasks::SharedTasks;

/// The data of one plan version that is computed on demand. A plan is parsed again after every
/// landing, and a run needs most of this data for only a few tasks.
///
/// Each `index` is a [`super::Task::index`].
pub trait TaskDetails: Debug {
    /// Returns the full description of the task, including its steps.
    fn get_text(&self, index: usize) -> String;

    /// Returns the description without status, layout and options. Hashes of the result are stored,
    /// so it must not change between releases.
    fn get_normalized_text(&self, index: usize, notes: NoteHandling) -> String;

    /// Returns the text whose change invalidates the planner's entry for the task. A source that
    /// writes inferred dependencies omits them, so that the user can edit them without a new request.
    fn get_inference_text(&self, index: usize) -> String {
        self.get_normalized_text(index, NoteHandling::Exclude)
    }

    /// Returns the text of the sections and parent items that contain the task, outermost first.
    fn list_ancestors(&self, index: usize) -> Vec<String>;

    /// Returns the titles of the task's section and parent item. A missing title is empty.
    fn get_phase_titles(&self, index: usize) -> [&str; 2];

    /// Returns all text that is not part of a task. Status updates and notes must not change it.
    fn get_context(&self) -> String;

    fn list_notes(&self, index: usize) -> Vec<&str>;

    /// Returns the option strings of the task and its parents with their line numbers, in line order.
    fn list_options(&self, index: usize) -> Vec<(usize, &str)>;

    /// Returns the lines of the task's checkboxes, then of the parents whose last task it is.
    fn list_checkbox_lines(&self, index: usize) -> Vec<usize>;

    /// Returns the titles of the ticked items among the task's steps and parents.
    fn list_ticked_titles(&self, index: usize) -> Vec<&str>;

    /// Returns the number of ticked items in the whole plan.
    fn count_ticks(&self) -> usize;

    /// Resolves the dependencies that the open ones among `tasks` declare.
    fn resolve_dependencies(&self, tasks: &SharedTasks) -> DependencyDeclarations;

    /// Returns the status as a tracker spells it.
    fn get_status_name(&self, _index: usize) -> Option<&str> {
        None
    }

    /// Returns the indices of the tasks that are completed together with this one, innermost first.
    fn list_completed_parents(&self, _index: usize) -> Vec<usize> {
        Vec::new()
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum NoteHandling {
    Include,
    Exclude,
}

#[derive(Default)]
pub struct DependencyDeclarations {
    /// One entry for each task, by index.
    pub by_task: Vec<DeclaredDependencies>,
    /// Declarations that prevent a run, such as an unknown or ambiguous id.
    pub errors: Vec<String>,
    pub warnings: Vec<String>,
}

/// The dependencies that one task declares or inherits from its parents.
#[derive(Clone, Default)]
pub struct DeclaredDependencies {
    pub task_indices: Vec<usize>,
    /// Whether the task lists all its dependencies, so that file order within its phase is ignored.
    pub is_complete: bool,
    /// The task waits for all tasks with a lower value, instead of following file order and phases.
    /// It is set for every task of a plan or for none.
    pub wave: Option<usize>,
}
