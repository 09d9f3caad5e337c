//! Formats the part of a changed file that the test reviewer needs.

use std::time::Duration;

use similar::TextDiff;
use tickoff_core::separation::{FileContent, FileDiff};

use super::comparison::ComparedFile;

const CONTEXT_LINE_COUNT: usize = 6;
/// After this time, the diff is completed with hunks that are correct but not minimal.
const DIFF_TIMEOUT: Duration = Duration::from_millis(500);

/// Returns the diff of `file`. With `omits_source`, it lacks the source of a file that is spliced.
pub fn compute_file_diff(file: &ComparedFile, omits_source: bool) -> FileDiff {
    let change = &file.change;
    let old_text = match &file.parts.with_old_tests {
        FileContent::Spliced(text) if omits_source => text,
        _ => change.get_old_text(),
    };
    let diff =
        TextDiff::configure().timeout(DIFF_TIMEOUT).diff_lines(old_text, change.get_new_text());
    let mut hunks = diff.unified_diff().context_radius(CONTEXT_LINE_COUNT).to_string();
    if hunks.is_empty() {
        hunks = file.describe_entries();
    }
    FileDiff { path: change.path.clone(), hunks }
}
