//! One changed file, as the guard and the separation of tests from source read it.

use std::collections::HashMap;

use crate::paths;

/// One changed file. `old` or `new` is `None` if the file does not exist on that side. Both are
/// empty strings if either side is binary or large.
#[derive(Debug, Default)]
pub struct FileChange {
    pub path: String,
    pub old: Option<String>,
    pub new: Option<String>,
    pub old_size: usize,
    pub new_size: usize,
    /// Whether this is one half of a rename: the same blob is deleted at one path and added at another.
    pub is_moved: bool,
    /// Whether the new side is a submodule, which has no blob.
    pub is_submodule: bool,
}

impl FileChange {
    pub(crate) fn get_file_name(&self) -> &str {
        paths::get_file_name(&self.path)
    }

    /// Returns the old text, which is empty for an added file.
    pub fn get_old_text(&self) -> &str {
        self.old.as_deref().unwrap_or_default()
    }

    /// Returns the new text, which is empty for a deleted file.
    pub fn get_new_text(&self) -> &str {
        self.new.as_deref().unwrap_or_default()
    }

    /// Returns false if a side is binary, large or a link, so that the texts say nothing.
    pub fn has_text(&self) -> bool {
        let is_empty = self.get_old_text().is_empty() && self.get_new_text().is_empty();
        !is_empty || self.old_size == 0 && self.new_size == 0
    }

    /// Returns whether a text differs from the file's bytes, which are then not valid UTF-8.
    pub(crate) fn is_lossy(&self) -> bool {
        self.get_old_text().len() != self.old_size || self.get_new_text().len() != self.new_size
    }

    /// Returns the lines of the new text that the old text lacks, with their line numbers.
    pub(crate) fn iter_added_lines(&self) -> impl Iterator<Item = (usize, &str)> {
        subtract_lines(self.get_new_text(), self.get_old_text())
    }
}

/// Returns the non-blank lines of `text`, trimmed and numbered, that `other` lacks or has less often.
pub(crate) fn subtract_lines<'a>(
    text: &'a str,
    other: &'a str,
) -> impl Iterator<Item = (usize, &'a str)> {
    let mut line_counts = HashMap::<_, usize>::new();
    for line in other.lines() {
        *line_counts.entry(line.trim()).or_default() += 1;
    }
    (1..).zip(text.lines().map(str::trim)).filter(move |(_, line)| {
        match line_counts.get_mut(line) {
            Some(remaining_count @ 1..) => {
                *remaining_count -= 1;
                false
            }
            _ => !line.is_empty(),
        }
    })
}
