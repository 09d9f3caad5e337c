//! Decides whether a task has been reworded or replaced between two runs. Its saved work and the
//! answers of `tickoff clarify` follow the same decision.
//!
//! Within a run, `identity` also knows the task's position and status, and so accepts larger edits.

use std::collections::HashSet;

use tickoff_util::text::{split_words, truncate_line};

/// The Sørensen-Dice coefficient from which two titles name the same task.
const MIN_TITLE_SIMILARITY: f64 = 0.6;
/// The edit distance that counts as a typo, for titles too short to reach that coefficient.
const MAX_TYPO_DISTANCE: usize = 2;
const MAX_COMPARED_CHARACTERS: usize = 200;

/// Returns whether `old` and `new`, which are results of [`super::summarize_title`] for one id, name
/// the same task.
pub fn are_titles_similar(old: &str, new: &str) -> bool {
    let [old, new] = [old, new].map(|title| truncate_line(title, MAX_COMPARED_CHARACTERS));
    strsim::sorensen_dice(&old, &new) >= MIN_TITLE_SIMILARITY
        || strsim::osa_distance(&old, &new) <= MAX_TYPO_DISTANCE
        || is_extension(&old, &new)
        || is_extension(&new, &old)
}

/// Returns whether `long_title` has all words of `short_title`. A single word is usually a verb that
/// many tasks share.
fn is_extension(short_title: &str, long_title: &str) -> bool {
    let [short_words, long_words] = [short_title, long_title]
        .map(|title| split_words(title).map(str::to_lowercase).collect::<HashSet<_>>());
    short_words.len() > 1 && short_words.is_subset(&long_words)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_a_typo_or_an_extension_is_similar_but_a_shared_verb_is_not() {
        for (old, new, expected) in [
            ("Export the orders", "Export all open orders", true),
            ("Fxi it", "Fix it", true),
            ("Export orders", "Export orders as a spreadsheet with one row for each item", true),
            ("Add the logo", "Add the migrations", false),
            ("Refactor", "Refactor the payment gateway and its retry queue", false),
        ] {
            assert_eq!(are_titles_similar(old, new), expected, "{old} to {new}");
            assert_eq!(are_titles_similar(new, old), expected, "{new} to {old}");
        }
    }
}
