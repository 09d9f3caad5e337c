//! Parses a Markdown checklist into a [`crate::plan::Plan`], and edits its bytes.
//!
//! `outline` finds the headings and checkboxes, and `grouping` decides which are tasks, with `scopes`,
//! `task_headings` and `summaries`. `open_work` reports the work in other notations. `dependencies`
//! resolves the declared dependencies, and `edit` writes ticks and notes. `docs/plans.md` describes the
//! syntax.

#[cfg(test)]
mod classification_tests;
mod dependencies;
mod dependency_writer;
mod derivation;
mod document;
mod edit;
mod fences;
mod format;
#[cfg(test)]
mod fuzz_tests;
mod grouping;
mod headings;
mod item_ids;
mod keywords;
mod layout;
mod markdown_plan;
mod mentions;
mod open_work;
mod outline;
mod references;
mod scopes;
mod section_kind;
mod spaces;
mod status_marks;
mod summaries;
mod syntax;
mod tables;
mod task_adder;
mod task_headings;
mod task_writer;
#[cfg(test)]
mod tests;
mod waves;

pub use self::dependency_writer::insert_dependencies;
pub use self::format::MarkdownFormat;
pub use self::markdown_plan::{MarkdownPlan, parse_plan};
pub use self::task_writer::append_tasks;
