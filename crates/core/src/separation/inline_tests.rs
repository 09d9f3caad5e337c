//! Finds the items of a Rust source file that are compiled only for tests.

use super::sections::{Section, SectionedText, iter_line_ranges};
use super::syntax::{Item, ItemKind, Token};
use crate::paths::get_file_name;

pub struct InlineTests<'a> {
    pub items: Vec<&'a Item<'a>>,
    /// The file's text, with one section for each of `items`.
    pub text: SectionedText<'a>,
}

impl<'a> InlineTests<'a> {
    /// `items` are the top-level items of `text`.
    pub fn find(text: &'a str, items: &'a [Item<'a>]) -> Self {
        let mut tests = Self { items: Vec::new(), text: SectionedText::new(text, Vec::new()) };
        tests.add_scope("", items, 0);
        tests
    }

    /// Adds the test items among `items`, whose enclosing block starts at `offset`.
    fn add_scope(&mut self, scope: &str, items: &'a [Item<'a>], mut offset: usize) {
        for item in items {
            let end = item.tokens[item.tokens.len() - 1].get_end_offset();
            if is_test_code(item) {
                let start = find_comment_start(self.text.text, offset, item.tokens[0].offset);
                let name = format!("{:?} {}", item.kind, item.name);
                self.text.sections.push(Section { scope: scope.into(), name, range: start..end });
                self.items.push(item);
            } else if !item.children.is_empty() {
                let header = &item.tokens[..item.body.start];
                let name: String = header.iter().map(|token| token.text).collect();
                let body_offset = header[header.len() - 1].get_end_offset();
                self.add_scope(&format!("{scope}{name}"), &item.children, body_offset);
            }
            offset = end;
        }
        self.text.scope_ends.insert(scope.into(), offset);
    }
}

fn is_test_code(item: &Item) -> bool {
    let is_test_attribute = |[hash, _, name]: &[Token; 3]| hash.text == "#" && name.text == "test";
    // An unnamed test is a macro call, which in a source file usually generates source.
    let is_test = item.kind == ItemKind::Test
        && (!item.name.is_empty() || item.tokens.array_windows().any(is_test_attribute));
    is_test || item.attributes.iter().any(|attribute| requires_test_build(attribute))
}

/// Returns whether `attribute` is `[cfg(test)]`, or `[cfg(all(…))]` with `test` as an operand.
fn requires_test_build(attribute: &[Token]) -> bool {
    let texts: Vec<_> = attribute.iter().map(|token| token.text).collect();
    matches!(
        *texts,
        ["[", "cfg", "(", "test", ")", "]"]
            | ["[", "cfg", "(", "all", "(", "test", ..]
            | ["[", "cfg", "(", "all", "(", .., ",", "test", ")", ")", "]"]
    )
}

/// Returns the start of the comments and indentation that belong to the item at `item_offset`. The
/// previous item ends at `previous_end`.
fn find_comment_start(text: &str, previous_end: usize, item_offset: usize) -> usize {
    // The rest of the previous item's line belongs to that item, and `//!` to the module.
    let mut lines =
        iter_line_ranges(&text[previous_end..item_offset]).skip(usize::from(previous_end > 0));
    let first_line = lines.find(|(range, line)| {
        line.trim_start().starts_with("///") || previous_end + range.end == item_offset
    });
    first_line.map_or(item_offset, |(range, _)| previous_end + range.start)
}

/// Returns the name of the module in the file at `path`, if it is a Rust file.
pub fn get_module_name(path: &str) -> Option<&str> {
    path.strip_suffix("/mod.rs").or_else(|| path.strip_suffix(".rs")).map(get_file_name)
}

/// Returns whether `text` declares the module `name` in another file, and only for tests.
pub fn declares_test_module(text: &str, name: &str) -> bool {
    let declaration = format!("mod {name};");
    text.match_indices(&declaration).any(|(index, _)| {
        let attributes = text[..index].rsplit([';', '}']).next().unwrap_or_default();
        attributes.lines().any(|line| line.trim_start().starts_with("#[cfg(test)]"))
    })
}
