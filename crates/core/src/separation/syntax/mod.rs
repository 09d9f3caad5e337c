//! Splits source files into their top-level items, such as tests, imports and definitions.
//!
//! This is not a parser of any language. It relies only on comments, literals, brackets and the
//! first words of an item, so it also works for syntax that it does not know.

mod imports;
mod item_kind;
mod items;
mod language;
mod lexer;

pub use self::imports::{Binding, list_bindings};
pub use self::item_kind::ItemKind;
pub use self::items::{Item, parse_items};
pub use self::language::Language;
pub use self::lexer::{Token, TokenKind, iter_tree_indexes, tokenize};
