//! Groups tokens into items, and the bodies of modules, classes and `describe` blocks into children.

use std::ops::Range;

use super::item_kind::{ItemKind, Signature};
use super::language::Language;
use super::lexer::{Token, TokenKind, iter_tree_indexes};

/// A declaration or statement, with its attributes.
pub struct Item<'a> {
    pub kind: ItemKind,
    /// The declared name or the title, which is empty if there is none.
    pub name: &'a str,
    /// At least one token.
    pub tokens: &'a [Token<'a>],
    /// The attributes, decorators or annotations, each without its `#` or `@`.
    pub attributes: Vec<&'a [Token<'a>]>,
    /// The indexes of the tokens that belong to `children`.
    pub body: Range<usize>,
    pub children: Vec<Item<'a>>,
}

impl<'a> Item<'a> {
    pub fn contains_test(&self) -> bool {
        self.kind == ItemKind::Test || self.children.iter().any(Self::contains_test)
    }

    /// Returns the tokens that do not belong to a child.
    pub fn iter_own_tokens(&self) -> impl Iterator<Item = &'a Token<'a>> + use<'a> {
        self.tokens[..self.body.start].iter().chain(&self.tokens[self.body.end..])
    }
}

/// Returns the items of `tokens`, whose brackets must be balanced.
pub fn parse_items<'a>(mut tokens: &'a [Token<'a>], language: Language) -> Vec<Item<'a>> {
    let mut items = Vec::new();
    while !tokens.is_empty() {
        let item = parse_item(tokens, language);
        tokens = &tokens[item.tokens.len()..];
        items.push(item);
    }
    items
}

/// Returns the item at the start of `tokens`.
fn parse_item<'a>(tokens: &'a [Token<'a>], language: Language) -> Item<'a> {
    let mut attributes = Vec::new();
    let mut start = 0;
    while let Some(length) = measure_attribute(&tokens[start..], language) {
        attributes.push(&tokens[start + 1..start + length]);
        start += length;
    }
    let tokens = &tokens[..start + measure_statement(&tokens[start..], language)];
    let statement = &tokens[start..];
    let is_condition =
        |attribute: &[Token]| attribute.get(1).is_some_and(|name| name.text == "cfg");
    let attribute_tokens =
        attributes.iter().copied().filter(|tokens| !is_condition(tokens)).flatten();
    let signature = Signature {
        attribute_words: attribute_tokens.map(|token| token.text).collect(),
        outline: iter_tree_indexes(statement).map(|index| statement[index].text).collect(),
        tokens: statement,
    };
    let (kind, name) = signature.classify(language);
    let body = if kind == ItemKind::Group { find_body(tokens).unwrap_or(0..0) } else { 0..0 };
    let children = parse_items(&tokens[body.clone()], language);
    let item = Item { kind, name, tokens, attributes, body, children };
    let is_helper_class = kind == ItemKind::Group
        && !matches!(language, Language::Rust | Language::JavaScript)
        && !item.contains_test();
    if is_helper_class {
        return Item { kind: ItemKind::Definition, body: 0..0, children: Vec::new(), ..item };
    }
    item
}

/// Returns the number of tokens in the attribute at the start of `tokens`, if there is one.
fn measure_attribute(tokens: &[Token], language: Language) -> Option<usize> {
    match (language, tokens) {
        (Language::Rust, [hash, list, ..]) if hash.text == "#" && list.text == "[" => {
            Some(1 + list.tree_length)
        }
        (Language::Rust, _) => None,
        (_, [at, _, ..]) if at.text == "@" => {
            let is_after_attribute = |&index: &usize| {
                let token = &tokens[index];
                let is_continuation = matches!(token.text, "." | "(") && !token.starts_line
                    || matches!(tokens[index - 1].text, "@" | ".");
                !is_continuation
            };
            iter_tree_indexes(tokens).skip(1).find(is_after_attribute)
        }
        _ => None,
    }
}

/// Returns the number of tokens in the statement at the start of `tokens`.
fn measure_statement(tokens: &[Token], language: Language) -> usize {
    if let [hash, bang, list, ..] = tokens
        && [hash.text, bang.text, list.text] == ["#", "!", "["]
    {
        return 2 + list.tree_length;
    }
    let starts_statement = |&index: &usize| {
        let (previous, token) = (&tokens[index - 1], &tokens[index]);
        let can_start = match token.kind {
            TokenKind::Word => {
                !matches!(token.text, "else" | "elif" | "except" | "catch" | "finally" | "as")
            }
            TokenKind::Literal => true,
            TokenKind::Punctuation => matches!(token.text, "#" | "@"),
            TokenKind::Open | TokenKind::Close => false,
        };
        let can_end = if language.has_optional_semicolons() {
            token.starts_line && !matches!(previous.text, "=" | "," | "+" | "|" | "&")
        } else {
            previous.text == "}"
        };
        previous.text == ";" || can_end && can_start
    };
    iter_tree_indexes(tokens).skip(1).find(starts_statement).unwrap_or(tokens.len())
}

/// Returns the indexes of the tokens inside the last block of a group. In JavaScript, that block is
/// an argument of the last call.
fn find_body(tokens: &[Token]) -> Option<Range<usize>> {
    let index =
        iter_tree_indexes(tokens).filter(|&index| tokens[index].kind == TokenKind::Open).last()?;
    let content = index + 1..index + tokens[index].tree_length - 1;
    match tokens[index].text {
        "{" | "" => Some(content),
        "(" => {
            let body = find_body(&tokens[content.clone()])?;
            Some(content.start + body.start..content.start + body.end)
        }
        _ => None,
    }
}
