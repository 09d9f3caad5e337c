//! Finds the order in which a list of imports is sorted, so that a merge can keep it.
//!
//! Formatters and their settings differ in a few details. The list itself shows which apply.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use tickoff_util::text::compile_regex;

use crate::separation::syntax::{Language, Token, TokenKind};

static DIGITS: LazyLock<Regex> = LazyLock::new(|| compile_regex("[0-9]+"));

/// The parts of an import by which formatters sort it.
#[derive(Debug, Default, PartialEq)]
pub struct SortKey {
    /// Precedes `segments` in some orders, as `import x` precedes `from a import b` for isort.
    rank: u8,
    pub segments: Vec<String>,
}

#[derive(Clone, Copy)]
pub struct SortOrder {
    uses_rank: bool,
    letter_case: CaseOrder,
    /// Whether `v2` precedes `v10`.
    compares_numbers: bool,
}

#[derive(Clone, Copy)]
enum CaseOrder {
    UppercaseFirst,
    LowercaseFirst,
    Ignored,
}

impl SortKey {
    /// Returns the key of an import, a module declaration or an export, without its attributes.
    pub fn from_statement(tokens: &[Token], language: Language) -> Self {
        let words: Vec<_> = tokens.iter().map(|token| token.text).collect();
        match language {
            Language::Go | Language::JavaScript => {
                let module = find_literal(tokens).map_or_else(|| words.concat(), str::to_owned);
                Self { rank: module.starts_with('.').into(), segments: vec![module] }
            }
            Language::Java | Language::Kotlin => {
                let is_static = words.contains(&"static");
                let path = words[1 + usize::from(is_static)..].concat().replace(';', "");
                Self { rank: (!is_static).into(), segments: vec![path] }
            }
            Language::Python => Self::from_python_words(&words),
            Language::Rust => Self::from_rust_words(&words),
        }
    }

    /// Returns the key of one line in a bracketed list.
    pub fn from_member(tokens: &[Token], language: Language) -> Self {
        let name = match (language, tokens) {
            (Language::Go, _) => find_literal(tokens).unwrap_or(tokens[0].text),
            (Language::JavaScript, [keyword, name, _, ..]) if keyword.text == "type" => name.text,
            _ => tokens[0].get_unquoted_text(),
        };
        // isort lists constants, then classes, then functions.
        let rank = match language {
            Language::Python if name.len() > 1 && !name.contains(char::is_lowercase) => 0,
            Language::Python if !name.starts_with(char::is_uppercase) => 2,
            _ => 1,
        };
        Self { rank, segments: vec![name.to_owned()] }
    }

    fn from_python_words(words: &[&str]) -> Self {
        let module_words = words[1..].iter().take_while(|word| !matches!(**word, "import" | "as"));
        let module: String = module_words.copied().collect();
        let rank = match words[0] {
            _ if module == "__future__" => 0,
            "import" => 1,
            _ if module.starts_with('.') => 3,
            _ => 2,
        };
        Self { rank, segments: vec![module] }
    }

    fn from_rust_words(words: &[&str]) -> Self {
        let path = words.iter().skip_while(|word| !matches!(**word, "use" | "mod" | "extern"));
        let segments: Vec<_> = path
            .skip(1)
            .filter(|word| !":;".contains(**word))
            .map(|&word| word.to_owned())
            .collect();
        let rank = match segments.first().map(String::as_str) {
            Some("self") => 0,
            Some("super") => 1,
            Some("crate") => 2,
            _ => 3,
        };
        Self { rank, segments }
    }
}

fn find_literal<'a>(tokens: &[Token<'a>]) -> Option<&'a str> {
    tokens.iter().find(|token| token.kind == TokenKind::Literal).map(Token::get_unquoted_text)
}

impl SortOrder {
    /// Returns an order in which all `lists` are sorted. Prefers that of the usual formatter of
    /// `language`.
    pub fn detect(lists: &[Vec<&SortKey>], language: Language) -> Option<Self> {
        use CaseOrder::{Ignored, LowercaseFirst, UppercaseFirst};
        let (case_orders, prefers_numbers) = match language {
            Language::Go | Language::Java | Language::Kotlin => ([UppercaseFirst, Ignored], false),
            Language::JavaScript | Language::Python => ([Ignored, UppercaseFirst], true),
            Language::Rust => ([UppercaseFirst, LowercaseFirst], true),
        };
        let mut orders = [true, false].into_iter().flat_map(|uses_rank| {
            case_orders.into_iter().flat_map(move |letter_case| {
                [prefers_numbers, !prefers_numbers].map(|compares_numbers| Self {
                    uses_rank,
                    letter_case,
                    compares_numbers,
                })
            })
        });
        orders.find(|order| {
            lists.iter().all(|list| list.iter().map(|key| order.normalize_key(key)).is_sorted())
        })
    }

    /// Returns a value whose natural order is this order of `key`.
    pub fn normalize_key(self, key: &SortKey) -> (u8, Vec<String>) {
        let segments = key.segments.iter().map(|segment| self.normalize_segment(segment));
        (if self.uses_rank { key.rank } else { 0 }, segments.collect())
    }

    fn normalize_segment(self, segment: &str) -> String {
        let swap_case = |c: char| {
            if c.is_ascii_lowercase() { c.to_ascii_uppercase() } else { c.to_ascii_lowercase() }
        };
        let text = match self.letter_case {
            CaseOrder::UppercaseFirst => segment.to_owned(),
            // `_` must still precede the lowercase letters.
            CaseOrder::LowercaseFirst => segment.replace('_', "@").chars().map(swap_case).collect(),
            CaseOrder::Ignored => segment.to_lowercase(),
        };
        if !self.compares_numbers {
            return text;
        }
        DIGITS.replace_all(&text, |digits: &Captures| format!("{:0>20}", &digits[0])).into_owned()
    }
}
