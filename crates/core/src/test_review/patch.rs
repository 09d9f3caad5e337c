//! Shortens and normalizes the text of a git patch.

use tickoff_util::text::{truncate_line, truncate_middle};

const FILE_HEADER: &str = "diff --git ";
const HUNK_HEADER: &str = "@@ ";
/// The space for the marker that replaces the middle of a hunk.
const MARKER_BYTES: usize = 40;

/// Returns the part of a patch that applies `hunks` to the file at `path`.
pub fn format_file_diff(path: &str, hunks: &str) -> String {
    let path = truncate_line(path, usize::MAX);
    format!("{FILE_HEADER}a/{path} b/{path}\n{}\n", hunks.trim_end_matches('\n'))
}

/// Shortens `patch` to about `max_bytes`. The largest hunks are cut first, so that a large snapshot
/// cannot displace a changed assertion.
pub fn shorten_patch(patch: &str, max_bytes: usize) -> String {
    let sections = split_sections(patch);
    let section_limit = compute_section_limit(&sections, max_bytes).saturating_sub(MARKER_BYTES);
    let shorten_section = |section: &&str| {
        if section.len() <= section_limit + MARKER_BYTES {
            return (*section).to_owned();
        }
        truncate_middle(section.trim_end(), section_limit).into_owned() + "\n"
    };
    let shortened: String = sections.iter().map(shorten_section).collect();
    // With thousands of hunks, the markers alone exceed the limit.
    truncate_middle(&shortened, max_bytes).into_owned()
}

/// Returns `patch` without the parts that depend on other changes to the same files: the summary,
/// line numbers, and the blob ids of text files.
pub(super) fn normalize_patch(patch: &str) -> String {
    let mut normalized = String::new();
    for section in split_sections(patch) {
        if section.starts_with(HUNK_HEADER) {
            normalized += HUNK_HEADER;
            normalized.extend(section.split_inclusive('\n').skip(1));
        } else if section.starts_with(FILE_HEADER) {
            // Only its blob ids identify the change to a binary file.
            let is_text = section.contains("\n+++ ");
            let lines = section.split_inclusive('\n');
            normalized.extend(lines.filter(|line| !(is_text && line.starts_with("index "))));
        }
    }
    normalized
}

/// Splits `patch` before each file header and hunk header. git prefixes each line of content, so
/// none is mistaken for a header.
fn split_sections(patch: &str) -> Vec<&str> {
    let mut sections = Vec::new();
    let mut start = 0;
    for (newline_index, _) in patch.match_indices('\n') {
        let line_start = newline_index + 1;
        if [FILE_HEADER, HUNK_HEADER].iter().any(|header| patch[line_start..].starts_with(header)) {
            sections.push(&patch[start..line_start]);
            start = line_start;
        }
    }
    sections.push(&patch[start..]);
    sections
}

/// Returns the largest size to which all larger `sections` can be cut, for a sum of `max_bytes`.
fn compute_section_limit(sections: &[&str], max_bytes: usize) -> usize {
    let mut sizes: Vec<_> = sections.iter().map(|section| section.len()).collect();
    sizes.sort_unstable();
    let mut remaining_bytes = max_bytes;
    for (index, &size) in sizes.iter().enumerate() {
        let equal_share = remaining_bytes / (sizes.len() - index);
        if size > equal_share {
            return equal_share;
        }
        remaining_bytes -= size;
    }
    max_bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEADER: &str = "diff --git a/t b/t\nindex 111..222 100644\n--- a/t\n+++ b/t\n";
    const ASSERTION_HUNK: &str = "@@ -9 +9 @@\n-assert total == 5\n+assert total == 6\n";

    #[test]
    fn a_patch_within_the_limit_is_unchanged() {
        let patch = format!(" t | 2 +-\n\n{HEADER}{ASSERTION_HUNK}");
        assert_eq!(shorten_patch(&patch, patch.len()), patch);
    }

    #[test]
    fn large_hunks_do_not_displace_a_small_one() {
        let large_hunk = format!("@@ -1 +1 @@\n{}", "+é padding\n".repeat(10_000));
        let patch = format!("{HEADER}{large_hunk}{ASSERTION_HUNK}{large_hunk}");
        let shortened = shorten_patch(&patch, 2_000);
        assert!(shortened.len() <= 2_000, "{}", shortened.len());
        assert!(shortened.contains(&format!("\n{ASSERTION_HUNK}")), "{shortened}");
        assert_eq!(shortened.matches("bytes left out").count(), 2);
    }

    #[test]
    fn the_limit_holds_for_any_number_of_hunks() {
        let patch = format!("{HEADER}{}", ASSERTION_HUNK.repeat(50_000));
        assert!(shorten_patch(&patch, 2_000).len() <= 2_000 + MARKER_BYTES);
    }

    #[test]
    fn normalization_ignores_positions_and_keeps_content() {
        let text = format!(" t | 2 +-\n\n{HEADER}{ASSERTION_HUNK}");
        let binary = "diff --git a/t b/t\nindex 111..222 100644\nBinary files a/t and b/t differ\n";
        for (patch, old, new, is_equal) in [
            (&*text, "-9 +9", "-20 +20", true),
            (&text, "111..222", "333..444", true),
            (&text, " t | 2", " t  | 2", true),
            (&text, "== 6", "== 7", false),
            (&text, "/t", "/u", false),
            (binary, "..222", "..333", false),
        ] {
            let edited = patch.replace(old, new);
            assert_eq!(normalize_patch(patch) == normalize_patch(&edited), is_equal, "{new}");
        }
    }
}
