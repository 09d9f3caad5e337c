//! Assigns a CSS class to each token of a line of source code, with syntect and bat's grammars.

use std::path::Path;
use std::sync::LazyLock;

use syntect::easy::ScopeRangeIterator;
use syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxSet};

/// Only `tickoff web` loads the grammars, for its first diff.
static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(two_face::syntax::extra_newlines);

/// The CSS class of each scope prefix. The first match for the innermost scope applies.
const SCOPE_CLASSES: [(&str, &str); 21] = [
    ("comment", "syntax-comment"),
    ("string", "syntax-string"),
    ("constant", "syntax-constant"),
    ("keyword", "syntax-keyword"),
    ("storage", "syntax-keyword"),
    ("entity.name.tag", "syntax-tag"),
    ("entity.name", "syntax-name"),
    ("entity.other", "syntax-constant"),
    ("support.function", "syntax-name"),
    ("support.macro", "syntax-name"),
    ("support", "syntax-constant"),
    ("variable.function", "syntax-name"),
    ("variable.language", "syntax-constant"),
    ("variable.parameter", "syntax-parameter"),
    ("markup.heading", "syntax-constant"),
    ("markup.raw", "syntax-string"),
    ("markup.underline.link", "syntax-string"),
    // Code inside a string.
    ("meta.interpolation", ""),
    ("meta.template.expression", ""),
    ("meta.embedded", ""),
    ("source", ""),
];

static PARSED_SCOPE_CLASSES: LazyLock<Vec<(Scope, &str)>> = LazyLock::new(|| {
    let classes = SCOPE_CLASSES.iter();
    classes.filter_map(|&(prefix, class)| Some((Scope::new(prefix).ok()?, class))).collect()
});

/// A token that ends at the byte offset `end`. `css_class` is empty for plain text.
#[derive(Debug, PartialEq)]
pub struct Token {
    pub end: usize,
    pub css_class: &'static str,
}

/// Tokenizes consecutive lines of one version of a file.
#[derive(Clone)]
pub struct Tokenizer {
    parse_state: ParseState,
    scopes: ScopeStack,
}

impl Tokenizer {
    /// Returns `None` if no grammar matches the file name or the extension of `path`.
    pub fn for_path(path: &str) -> Option<Self> {
        let path = Path::new(path);
        let mut names = [path.file_name(), path.extension()].into_iter().flatten();
        let syntax = names.find_map(|name| SYNTAXES.find_syntax_by_extension(name.to_str()?))?;
        Some(Self { parse_state: ParseState::new(syntax), scopes: ScopeStack::new() })
    }

    /// Returns the tokens of `line`, which has no line feed, or `None` if the grammar fails.
    pub fn tokenize_line(&mut self, line: &str) -> Option<Vec<Token>> {
        let terminated_line = format!("{line}\n");
        let operations = self.parse_state.parse_line(&terminated_line, &SYNTAXES).ok()?;
        let mut tokens: Vec<Token> = Vec::new();
        for (range, operation) in ScopeRangeIterator::new(&operations, &terminated_line) {
            self.scopes.apply(operation).ok()?;
            let end = range.end.min(line.len());
            if range.start >= end {
                continue;
            }
            let css_class = self.find_css_class().unwrap_or_default();
            match tokens.last_mut() {
                Some(previous) if previous.css_class == css_class => previous.end = end,
                _ => tokens.push(Token { end, css_class }),
            }
        }
        Some(tokens)
    }

    fn find_css_class(&self) -> Option<&'static str> {
        self.scopes.as_slice().iter().rev().find_map(|&scope| {
            let mut classes = PARSED_SCOPE_CLASSES.iter();
            classes.find(|(prefix, _)| prefix.is_prefix_of(scope)).map(|&(_, class)| class)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn block_comment_continues_on_the_next_line() {
        let mut tokenizer = Tokenizer::for_path("src/main.c").unwrap();
        assert_eq!(
            tokenizer.tokenize_line("int /* first").unwrap()[0],
            Token { end: 3, css_class: "syntax-keyword" }
        );
        assert_eq!(
            tokenizer.tokenize_line("int").unwrap(),
            [Token { end: 3, css_class: "syntax-comment" }]
        );
    }

    #[test]
    fn grammar_is_selected_by_file_name_or_extension() {
        for path in ["web/app.tsx", "Cargo.toml", "deploy/Dockerfile", "Makefile"] {
            assert!(Tokenizer::for_path(path).is_some(), "{path}");
        }
        assert!(Tokenizer::for_path("data.unknown").is_none());
    }
}
