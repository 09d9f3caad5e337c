//! Resolves the merge conflicts that need no judgement.
//!
//! [`merge_file`] applies a [`MergeRule`] where both sides only add lines at the same position.
//! [`LockFormat`] describes how a package manager regenerates a lock file. A refusal costs one agent
//! turn, and a wrong resolution can land, so whatever is in doubt is refused.

mod changelog;
mod edits;
mod file_merge;
mod file_revert;
mod import_order;
mod lock_files;
mod outline;
mod rule;
mod source;
#[cfg(test)]
mod tests;

pub use self::file_merge::{MAX_FILE_BYTES, MergedFile, has_text_rule, merge_file};
pub use self::file_revert::revert_file;
pub use self::lock_files::LockFormat;
pub use self::rule::MergeRule;

/// Returns whether concurrent changes to `path` usually merge without an agent, so that tasks need
/// not be kept apart for it. This is true for changelogs and lock files.
pub fn is_mergeable_by_rule(path: &str) -> bool {
    changelog::is_changelog(path) || LockFormat::from_path(path).is_some()
}
