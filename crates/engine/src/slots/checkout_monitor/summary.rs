//! Formats the lines of the warning about changes to the checkout.

use tickoff_util::text::format_list;

/// Formats `label: names`, or returns `None` if `names` is empty.
pub fn format_labeled_list(label: &str, names: &[String]) -> Option<String> {
    (!names.is_empty()).then(|| format!("{label}: {}", format_list(names)))
}
