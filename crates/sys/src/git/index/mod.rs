//! Edits index files where a git command would have to process every entry.

mod backdate;
mod cache_tree;
mod file;
mod partial;
mod scan;
#[cfg(test)]
mod scan_tests;
mod selection;
#[cfg(test)]
mod tests;
mod threads;

pub use self::backdate::backdate_checkout;
pub use self::partial::{PartialIndex, copy_index_file};
pub use self::scan::scan_work_tree;
pub use self::selection::RacyEntries;
