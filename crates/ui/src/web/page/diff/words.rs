//! Finds the words in which a removed line and its replacement differ. Pure.

use std::ops::Range;

use similar::{Algorithm, DiffTag, capture_diff_slices};

/// Lines with a smaller share of common text are unrelated, and marking their words would be noise.
const MIN_COMMON_SHARE: f64 = 0.5;

/// Returns the byte ranges that have changed in `old` and in `new`.
pub fn find_changed_ranges(old: &str, new: &str) -> [Vec<Range<usize>>; 2] {
    let (old_offsets, new_offsets) = (list_word_offsets(old), list_word_offsets(new));
    let operations = capture_diff_slices(
        Algorithm::Myers,
        &split_at_offsets(old, &old_offsets),
        &split_at_offsets(new, &new_offsets),
    );
    let mut ranges = [Vec::new(), Vec::new()];
    for operation in operations.iter().filter(|operation| operation.tag() != DiffTag::Equal) {
        let (old_words, new_words) = (operation.old_range(), operation.new_range());
        ranges[0].push(old_offsets[old_words.start]..old_offsets[old_words.end]);
        ranges[1].push(new_offsets[new_words.start]..new_offsets[new_words.end]);
    }
    for side in &mut ranges {
        side.retain(|range| !range.is_empty());
    }
    let changed_length: usize = ranges.iter().flatten().map(Range::len).sum();
    let total_length = old.trim_start().len() + new.trim_start().len();
    let is_related = changed_length as f64 <= (1.0 - MIN_COMMON_SHARE) * total_length as f64;
    if is_related { ranges } else { Default::default() }
}

/// Returns the offset of each identifier and of each other character, and then the length of `line`.
fn list_word_offsets(line: &str) -> Vec<usize> {
    let is_word_character = |c: char| c.is_alphanumeric() || c == '_';
    let starts = line.char_indices().filter(|&(offset, c)| {
        !(is_word_character(c) && line[..offset].ends_with(is_word_character))
    });
    starts.map(|(offset, _)| offset).chain([line.len()]).collect()
}

fn split_at_offsets<'a>(line: &'a str, offsets: &[usize]) -> Vec<&'a str> {
    offsets.windows(2).map(|pair| &line[pair[0]..pair[1]]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_changed_words_of_related_lines_are_marked() {
        let [old, new] = find_changed_ranges("let größe = read(a, 1);", "let größe = load(a, 20);");
        assert_eq!(old, [14..18, 22..23]);
        assert_eq!(new, [14..18, 22..24]);
        let unrelated = find_changed_ranges("return total;", "throw new Error(message);");
        assert!(unrelated.iter().all(Vec::is_empty));
    }
}
