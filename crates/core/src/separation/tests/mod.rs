mod check_inputs;
mod edits;
mod roles;
mod splicing;

use super::test_support::{create_change, create_classifier};
use super::{SeparatedFile, separate_files};
use crate::file_change::FileChange;

fn separate_changes(check: &str, changes: &[FileChange]) -> Vec<SeparatedFile> {
    separate_files(changes, &create_classifier(check, changes, &[]))
}

fn separate_change(check: &str, path: &str, old: &str, new: &str) -> SeparatedFile {
    separate_changes(check, &[create_change(path, old, new)]).remove(0)
}
