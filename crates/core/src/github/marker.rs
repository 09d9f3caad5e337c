//! The hidden last line by which tickoff recognizes its own text. The author cannot show that,
//! because tickoff uses the user's login.

use tickoff_util::text::compute_digest;

const PREFIX: &str = "<!-- tickoff: ";
const SUFFIX: &str = " -->";

pub fn append_marker(markdown: &str, value: &str) -> String {
    format!("{markdown}\n\n{PREFIX}{value}{SUFFIX}")
}

/// Returns the marker's value. Reads only the last line, so that a quoted marker has no effect.
pub fn find_marker(markdown: &str) -> Option<&str> {
    markdown.trim_end().lines().next_back()?.strip_prefix(PREFIX)?.strip_suffix(SUFFIX)
}

/// Returns the marker's value for the comment with this `id` on a pull request.
pub(super) fn format_comment_marker(id: &str) -> String {
    format!("comment {}", compute_digest(id))
}
