//! The location of one task in a Markdown file.

use std::ops::Range;

/// `checkboxes`, `parent` and `completed_parents` are indices into `Outline::items`.
#[derive(Debug, Default)]
pub struct TaskLayout {
    pub line: usize,
    /// The bytes of the task, including its steps and nested list items.
    pub span: Range<usize>,
    /// Whether the file gives the task an id.
    pub has_explicit_id: bool,
    /// One checkbox for a list item, and one or more for a task heading.
    pub checkboxes: Vec<usize>,
    pub parent: Option<usize>,
    /// The index into `Outline::headings` of the section that contains the task.
    pub heading: Option<usize>,
    /// The parent checkboxes whose last task this is.
    pub completed_parents: Vec<usize>,
}
