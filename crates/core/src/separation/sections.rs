//! Replaces the parts of a text that belong to tests or to the check with those of another version.

use std::collections::HashMap;
use std::ops::Range;

/// A part of a text that belongs to tests or to the check.
pub struct Section {
    /// The name of the enclosing block, which is empty at the top level.
    pub scope: String,
    pub name: String,
    pub range: Range<usize>,
}

/// One version of a file that mixes source with tests or settings.
pub struct SectionedText<'a> {
    pub text: &'a str,
    /// The sections in order. They do not overlap.
    pub sections: Vec<Section>,
    /// For each nested scope, the offset after its last item.
    pub scope_ends: HashMap<String, usize>,
}

/// A section's scope and name, and the number of earlier sections that have both.
type SectionKey<'a> = (&'a str, &'a str, usize);

impl<'a> SectionedText<'a> {
    pub fn new(text: &'a str, sections: Vec<Section>) -> Self {
        Self { text, sections, scope_ends: HashMap::new() }
    }

    pub fn iter_section_texts(&self) -> impl Iterator<Item = &'a str> {
        self.sections.iter().map(|section| &self.text[section.range.clone()])
    }

    pub fn remove_sections(&self) -> String {
        let removals = self.sections.iter().map(|section| self.build_removal(section));
        replace_ranges(self.text, removals.collect())
    }

    /// Returns this text with the sections of `donor` instead of its own. Returns `None` if a
    /// section of `donor` is in a scope that this text lacks.
    pub fn splice_sections(&self, donor: &SectionedText) -> Option<String> {
        let mut donor_texts: HashMap<_, _> =
            donor.list_keys().into_iter().zip(donor.iter_section_texts()).collect();
        let mut replacements = Vec::new();
        for (key, section) in self.list_keys().into_iter().zip(&self.sections) {
            replacements.push(match donor_texts.remove(&key) {
                Some(text) => (section.range.clone(), text.to_owned()),
                None => self.build_removal(section),
            });
        }
        for key @ (scope, ..) in donor.list_keys() {
            if let Some(text) = donor_texts.get(&key) {
                let offset = match scope {
                    "" => self.text.trim_end().len(),
                    _ => *self.scope_ends.get(scope)?,
                };
                replacements.push((offset..offset, format!("\n\n{text}")));
            }
        }
        Some(replace_ranges(self.text, replacements))
    }

    fn list_keys(&self) -> Vec<SectionKey<'_>> {
        let mut counts = HashMap::<_, usize>::new();
        let mut keys = Vec::new();
        for Section { scope, name, .. } in &self.sections {
            let count = counts.entry((scope, name)).or_default();
            keys.push((scope.as_str(), name.as_str(), *count));
            *count += 1;
        }
        keys
    }

    /// Returns the edit that removes `section` and the whitespace before it, so that a format check
    /// accepts the result.
    fn build_removal(&self, section: &Section) -> (Range<usize>, String) {
        let start = self.text[..section.range.start].trim_end().len();
        (start..section.range.end, String::new())
    }
}

/// Returns `text` with each range replaced, and without leading line breaks. The ranges must not
/// overlap.
pub fn replace_ranges(text: &str, mut replacements: Vec<(Range<usize>, String)>) -> String {
    replacements.sort_by_key(|(range, _)| range.start);
    let mut result = String::new();
    let mut offset = 0;
    for (range, replacement) in replacements {
        result += &text[offset..range.start.max(offset)];
        result += &replacement;
        offset = range.end.max(offset);
    }
    result += &text[offset..];
    result.trim_start_matches(['\r', '\n']).to_owned()
}

/// Returns the lines of `text` without their terminators, each with its byte range.
pub fn iter_line_ranges(text: &str) -> impl Iterator<Item = (Range<usize>, &str)> {
    text.split_inclusive('\n').scan(0, |offset, line| {
        let start = *offset;
        *offset += line.len();
        let content = line.trim_end_matches(['\r', '\n']);
        Some((start..start + content.len(), content))
    })
}

/// Returns whether two texts differ in more than blank lines and trailing whitespace.
pub fn has_different_lines(left: &str, right: &str) -> bool {
    let [left, right] =
        [left, right].map(|text| text.lines().map(str::trim_end).filter(|line| !line.is_empty()));
    left.ne(right)
}
