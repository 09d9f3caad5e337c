//! Runs git commands. This module does not know about tasks or slots.

mod batch;
mod client;
mod command;
mod commit_stats;
mod conflict_labels;
mod index;
mod loose_objects;
mod loose_refs;
mod object_format;
mod object_store;
mod patch;
mod repo;
mod shared_clone;
#[cfg(test)]
mod test_repository;
mod tree;
mod version;

pub use self::client::{Git, REPOSITORY_VARIABLES};
pub use self::command::{GitCommand, join_paths, parse_paths};
pub use self::commit_stats::{ChangedFile, CommitStat};
pub use self::index::{
    PartialIndex, RacyEntries, backdate_checkout, copy_index_file, scan_work_tree,
};
pub use self::loose_refs::{has_checked_out, read_loose_ref};
pub use self::object_format::ObjectFormat;
pub use self::object_store::{MergeResult, ObjectStore};
pub use self::patch::{Patch, PatchLimits, read_work_tree_patch};
pub use self::repo::{Branch, Repo, find_operation_in_progress};
pub use self::shared_clone::{RefSnapshot, SharedClone};
pub use self::tree::{Oid, TreeChange, TreeEntry, format_tree_revision};
pub use self::version::validate_version;
