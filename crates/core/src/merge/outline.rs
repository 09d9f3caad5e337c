//! Describes a source file as a tree of the elements that a merge treats as indivisible.

use std::collections::HashMap;
use std::ops::Range;

use super::import_order::SortKey;
use crate::separation::syntax::{
    Item, ItemKind, Language, Token, TokenKind, iter_tree_indexes, list_bindings, parse_items,
    tokenize,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ElementKind {
    /// A named test, or a module, class or `describe` block that contains one.
    Test,
    Import,
    /// Rust's `mod name;`.
    Module,
    /// JavaScript's `export { … }` or `export * from …`.
    Export,
    /// One line of the bracketed list in an import, an export, `module.exports` or `__all__`.
    Member,
    Other,
}

pub struct Element {
    pub kind: ElementKind,
    /// The bytes from its first token to its last.
    pub span: Range<usize>,
    /// The names that it declares.
    pub names: Vec<String>,
    pub sort_key: SortKey,
    pub follows_blank_line: bool,
    /// The bytes between its own tokens that contain `children`. A Python block has no closing token,
    /// so its range ends at `usize::MAX`.
    pub body: Range<usize>,
    pub children: Vec<Element>,
}

impl ElementKind {
    pub fn is_list_entry(self) -> bool {
        !matches!(self, Self::Test | Self::Other)
    }
}

/// Returns `None` if a bracket, comment or literal in `text` is not closed.
pub fn parse_outline(text: &str, language: Language) -> Option<Vec<Element>> {
    let tokens = tokenize(text, language)?;
    Some(OutlineBuilder { text, language }.convert_items(&parse_items(&tokens, language)))
}

/// Returns whether `merged` declares a name in one scope more often than each of `sides` does.
pub fn has_new_duplicate(merged: &[Element], sides: [&[Element]; 2]) -> bool {
    let side_counts = sides.map(count_names);
    count_names(merged).iter().any(|(path, &count)| {
        count > 1 && side_counts.iter().all(|counts| counts.get(path).is_none_or(|&n| n < count))
    })
}

/// Counts the declarations of each name, which is preceded by the names of its scopes.
fn count_names(outline: &[Element]) -> HashMap<Vec<&str>, usize> {
    let mut counts = HashMap::new();
    let mut pending = vec![(Vec::<&str>::new(), outline)];
    while let Some((scope, elements)) = pending.pop() {
        for element in elements {
            let get_path = |name| Vec::from_iter(scope.iter().copied().chain([name]));
            for name in &element.names {
                *counts.entry(get_path(name.as_str())).or_default() += 1;
            }
            let scope_name = element.names.first().map_or("", String::as_str);
            pending.push((get_path(scope_name), &element.children[..]));
        }
    }
    counts
}

struct OutlineBuilder<'a> {
    text: &'a str,
    language: Language,
}

impl OutlineBuilder<'_> {
    fn convert_items(&self, items: &[Item]) -> Vec<Element> {
        self.mark_blank_lines(items.iter().map(|item| self.convert_item(item)).collect())
    }

    fn convert_item(&self, item: &Item) -> Element {
        let attribute_length: usize = item.attributes.iter().map(|tokens| tokens.len() + 1).sum();
        let statement = &item.tokens[attribute_length..];
        let kind = self.classify_item(item, statement);
        let mut element = Element::new(kind, item.tokens);
        if matches!(kind, ElementKind::Import | ElementKind::Export) {
            element.names = self.list_bound_names(statement);
        } else if !item.name.is_empty() {
            element.names.push(item.name.to_owned());
        }
        if kind.is_list_entry() {
            element.sort_key = SortKey::from_statement(statement, self.language);
        }
        if !item.children.is_empty() {
            element.body = get_body_range(item.tokens, item.body.clone());
            element.children = self.convert_items(&item.children);
        } else if self.may_have_members(kind, statement)
            && let Some(list) = find_list(statement)
            && let Some(members) = self.convert_members(&statement[list.clone()])
        {
            element.body = get_body_range(statement, list);
            element.children = members;
        }
        element
    }

    fn classify_item(&self, item: &Item, statement: &[Token]) -> ElementKind {
        let first_words: Vec<_> = statement.iter().take(3).map(|token| token.text).collect();
        let is_export =
            matches!(first_words[..], ["export", "{" | "*", ..] | ["export", "type", "{" | "*"]);
        let ends_with_semicolon = statement.last().is_some_and(|token| token.text == ";");
        match (item.kind, self.language) {
            (_, Language::JavaScript) if is_export => ElementKind::Export,
            (ItemKind::Import, _) => ElementKind::Import,
            (ItemKind::Group, Language::Rust) if ends_with_semicolon => ElementKind::Module,
            _ if contains_named_test(item) => ElementKind::Test,
            _ => ElementKind::Other,
        }
    }

    fn list_bound_names(&self, statement: &[Token]) -> Vec<String> {
        let bindings = list_bindings(statement, self.language).into_iter();
        bindings
            .map(|binding| match binding.name {
                "" | "_" | "self" => binding.origin.join(" "),
                name => name.to_owned(),
            })
            .collect()
    }

    fn may_have_members(&self, kind: ElementKind, statement: &[Token]) -> bool {
        let first_words: Vec<_> = statement.iter().take(5).map(|token| token.text).collect();
        // rustfmt fills the lines of a list, so an added name changes other lines.
        kind.is_list_entry() && self.language != Language::Rust
            || matches!(first_words[..], ["__all__", ..] | ["module", ".", "exports", "=", "{"])
    }

    /// Returns `None` unless each line of the list `tokens` has one member, and no bracket.
    fn convert_members(&self, tokens: &[Token]) -> Option<Vec<Element>> {
        let convert_line = |line: &[Token]| {
            let comma_index = line.iter().position(|token| token.text == ",");
            let is_last = line.last()?.offset == tokens.last()?.offset;
            let is_complete = match comma_index {
                Some(index) => index == line.len() - 1,
                None => self.language == Language::Go,
            };
            let has_bracket = line.iter().any(|token| token.kind == TokenKind::Open);
            if has_bracket || !line[0].starts_line || !is_complete && !is_last {
                return None;
            }
            let sort_key = SortKey::from_member(line, self.language);
            // No member can follow one that lacks its comma.
            let kind = if is_complete { ElementKind::Member } else { ElementKind::Other };
            Some(Element { names: sort_key.segments.clone(), sort_key, ..Element::new(kind, line) })
        };
        let lines = tokens.chunk_by(|_, next| !next.starts_line);
        Some(self.mark_blank_lines(lines.map(convert_line).collect::<Option<_>>()?))
    }

    fn mark_blank_lines(&self, mut elements: Vec<Element>) -> Vec<Element> {
        for index in 1..elements.len() {
            let gap = self.text.get(elements[index - 1].span.end..elements[index].span.start);
            let mut lines = gap.unwrap_or_default().split_inclusive('\n').skip(1);
            elements[index].follows_blank_line =
                lines.any(|line| line.ends_with('\n') && line.trim().is_empty());
        }
        elements
    }
}

impl Element {
    fn new(kind: ElementKind, tokens: &[Token]) -> Self {
        let start = tokens[0].offset;
        Self {
            kind,
            span: start..find_end_offset(tokens).unwrap_or(start),
            names: Vec::new(),
            sort_key: SortKey::default(),
            follows_blank_line: false,
            body: 0..0,
            children: Vec::new(),
        }
    }
}

/// A Rust macro at the item level counts as a test without a name, although it can be any code.
fn contains_named_test(item: &Item) -> bool {
    item.kind == ItemKind::Test && !item.name.is_empty()
        || item.children.iter().any(contains_named_test)
}

/// Returns the indexes of the tokens inside the last outermost bracket of `statement`.
fn find_list(statement: &[Token]) -> Option<Range<usize>> {
    let brackets = iter_tree_indexes(statement);
    let index = brackets.filter(|&index| statement[index].kind == TokenKind::Open).last()?;
    Some(index + 1..index + statement[index].tree_length - 1)
}

/// Returns the bytes between the tokens before and after the tokens `body`.
fn get_body_range(tokens: &[Token], body: Range<usize>) -> Range<usize> {
    let closing_token = tokens[body.end..].iter().find(|token| !token.text.is_empty());
    let start = find_end_offset(&tokens[..body.start]).unwrap_or_default();
    start..closing_token.map_or(usize::MAX, |token| token.offset)
}

/// Skips Python's indents and dedents, whose offset is that of the next token.
fn find_end_offset(tokens: &[Token]) -> Option<usize> {
    tokens.iter().rfind(|token| !token.text.is_empty()).map(Token::get_end_offset)
}
