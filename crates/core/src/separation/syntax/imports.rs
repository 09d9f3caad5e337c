//! Lists the names that an import declares.

use super::language::Language;
use super::lexer::{Token, TokenKind};
use crate::paths::get_file_name;

#[derive(Debug, Eq, Hash, PartialEq)]
pub struct Binding<'a> {
    /// The local name. It is empty for a wildcard, and for an import that only has side effects.
    pub name: &'a str,
    /// The words and literals that identify what `name` refers to.
    pub origin: Vec<&'a str>,
}

/// Returns the bindings of the import that consists of `tokens`.
pub fn list_bindings<'a>(tokens: &'a [Token<'a>], language: Language) -> Vec<Binding<'a>> {
    let is_literal = |token: &&Token| token.kind == TokenKind::Literal;
    let (module, names): (Vec<_>, _) = match language {
        Language::Go => return list_go_bindings(tokens),
        Language::JavaScript => {
            (tokens.iter().filter(is_literal).map(Token::get_unquoted_text).collect(), tokens)
        }
        _ => {
            let index = tokens.iter().position(|token| token.text == "import").unwrap_or(0);
            (tokens[..index].iter().map(|token| token.text).collect(), &tokens[index..])
        }
    };
    let parse_entry = |entry: &'a [Token<'a>]| {
        let is_name = |token: &&Token| {
            let is_keyword = matches!(token.text, "import" | "from" | "require" | "type" | "const");
            token.kind == TokenKind::Word && !is_keyword || token.text == "*"
        };
        let words: Vec<_> = entry.iter().filter(is_name).map(|token| token.text).collect();
        let name = words.last()?.trim_matches('*');
        Some(Binding { name, origin: [&module[..], &words].concat() })
    };
    let bindings: Vec<_> = names.split(|token| token.text == ",").filter_map(parse_entry).collect();
    if bindings.is_empty() { vec![Binding { name: "", origin: module }] } else { bindings }
}

fn list_go_bindings<'a>(tokens: &'a [Token<'a>]) -> Vec<Binding<'a>> {
    let parse_entry = |[previous, path]: &'a [Token<'a>; 2]| {
        let package_path = path.text.strip_prefix('"')?.trim_end_matches('"');
        let name = match previous.text {
            "_" | "." => "",
            alias if previous.kind == TokenKind::Word && alias != "import" => alias,
            _ => get_file_name(package_path),
        };
        Some(Binding { name, origin: vec![package_path] })
    };
    tokens.array_windows().filter_map(parse_entry).collect()
}
