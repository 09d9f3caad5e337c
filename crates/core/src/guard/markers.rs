//! Finds conflict markers that a change adds, for example after an agent's `git stash pop`.

use std::collections::HashSet;

use super::verdict::{Disposition, Violation};
use crate::file_change::subtract_lines;
use crate::paths::{get_extension, is_fixture, list_directory_names};
use tickoff_util::text::{contains_word, split_words};

const DEFAULT_MARKER_LENGTH: usize = 7;

/// Returns whether the file at `path` is of a kind that shows conflict markers as examples.
pub fn may_quote_markers(path: &str) -> bool {
    is_fixture(path)
        || contains_word("md mdx markdown rst adoc patch diff snap", get_extension(path))
        || list_directory_names(path).any(|name| contains_word("doc docs documentation", name))
}

/// Reports the first marker that `new` adds to `old`, the texts of the file at `path`. `old` is
/// empty for a new file.
pub fn find_added_marker(path: &str, old: &str, new: &str, task: &str) -> Option<Violation> {
    if !new.contains("<<<<<<<") && !new.contains(">>>>>>>") {
        return None;
    }
    let marker_numbers = list_marker_lines(new);
    let (line_number, _) =
        subtract_lines(new, old).find(|(number, _)| marker_numbers.contains(number))?;
    let is_fence = |line: &&str| {
        ["```", "~~~"].iter().any(|delimiter| line.trim_start().starts_with(delimiter))
    };
    // In Markdown, an example is inside a code fence, so a marker outside one is a real conflict.
    let is_in_markdown_prose = get_extension(path) == "md"
        && !old.is_empty()
        && new.lines().take(line_number).filter(is_fence).count() % 2 == 0;
    let may_be_intended = may_quote_markers(path) && !is_in_markdown_prose
        || !list_marker_lines(old).is_empty()
        || split_words(task).any(|word| contains_word("marker markers", word));
    let (disposition, hint) = if may_be_intended {
        (
            Disposition::NeedsConfirmation,
            "resolve the conflict and delete its markers, unless they are an example or test data",
        )
    } else {
        (Disposition::Refused, "resolve the conflict and delete all its markers")
    };
    let description = format!("{path}:{line_number} adds a conflict marker");
    let paths = vec![path.to_owned()];
    Some(Violation { rule: "conflict-marker", paths, description, hint, disposition })
}

/// Returns the numbers of the lines that open or close a conflict. `=======` also underlines
/// headings, so it does not count.
fn list_marker_lines(text: &str) -> HashSet<usize> {
    let parse_marker = |(number, line): (usize, &str)| {
        let symbol = line.chars().next().filter(|symbol| matches!(symbol, '<' | '>'))?;
        let label = line.trim_start_matches(symbol);
        let length = line.len() - label.len();
        let is_marker = length >= DEFAULT_MARKER_LENGTH
            && (label.is_empty() || label.starts_with(' ') && !label.ends_with(['<', '>']));
        is_marker.then_some((number, symbol, length))
    };
    let markers: Vec<_> = (1..).zip(text.lines()).filter_map(parse_marker).collect();
    let forms: HashSet<_> = markers.iter().map(|&(_, symbol, length)| (symbol, length)).collect();
    // git lengthens markers in nested conflicts. A longer run with no counterpart is decoration.
    let is_paired = |length| forms.contains(&('<', length)) && forms.contains(&('>', length));
    markers
        .into_iter()
        .filter(|&(_, _, length)| length == DEFAULT_MARKER_LENGTH || is_paired(length))
        .map(|(number, ..)| number)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const CONFLICT: &str = "<<<<<<< Updated upstream\na\n=======\nb\n>>>>>>> Stashed changes\n";

    fn get_disposition(path: &str, old: &str, new: &str) -> Option<Disposition> {
        find_added_marker(path, old, new, "Do it").map(|violation| violation.disposition)
    }

    #[test]
    fn whole_partial_and_long_markers_are_refused() {
        let long = CONFLICT.replace("< ", "<<< ").replace("> ", ">>> ");
        for new in [CONFLICT, &CONFLICT.replace('\n', "\r\n"), "b\n>>>>>>> topic\n", &long] {
            assert_eq!(
                get_disposition("src/a.py", "a\n", new),
                Some(Disposition::Refused),
                "{new}"
            );
        }
        assert_eq!(get_disposition("README.md", "a\n", CONFLICT), Some(Disposition::Refused));
    }

    #[test]
    fn examples_and_test_data_need_confirmation() {
        let fenced = format!("a\n```\n{CONFLICT}```\n");
        for (path, old, new) in [
            ("README.md", "a\n", &*fenced),
            ("tests/data/merge.txt", "", CONFLICT),
            ("src/merge.rs", CONFLICT, &CONFLICT.repeat(2)),
        ] {
            assert_eq!(
                get_disposition(path, old, new),
                Some(Disposition::NeedsConfirmation),
                "{path}"
            );
        }
    }

    #[test]
    fn old_markers_and_similar_lines_are_ignored() {
        assert_eq!(get_disposition("a.py", CONFLICT, &format!("new\n{CONFLICT}")), None);
        let similar = "Title\n=======\n>>> 1\n>>>>>>>>>>>> log\n  <<<<<<< a\n<<<<<<< b >>>>>>>\n";
        assert_eq!(get_disposition("a.py", "", similar), None);
    }
}
