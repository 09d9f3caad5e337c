//! Separates a change into tests, check inputs, documentation and source.
//!
//! A [`Classifier`] assigns a role to each changed path. [`separate_files`] then decides whether
//! existing tests are edited, and what each file contains in two synthetic trees: the old tests with
//! the new source, and the new tests with the old source.
//!
//! A false edit costs one more run of the check, and a missed edit could let a weakened test land.
//! Whatever cannot be parsed therefore counts as an edit.

mod base_files;
mod check_inputs;
mod classifier;
mod conventions;
mod doctests;
mod inline_tests;
mod json;
mod manifests;
mod sections;
mod separated_file;
mod separator;
mod side_effects;
pub(crate) mod syntax;
mod test_edits;
#[cfg(test)]
pub(crate) mod test_support;
#[cfg(test)]
mod tests;

pub use self::base_files::BaseFiles;
pub use self::check_inputs::CheckCommands;
pub use self::classifier::Classifier;
pub use self::separated_file::{ChangedTest, FileContent, FileDiff, FileRole, SeparatedFile};
pub use self::separator::separate_files;
