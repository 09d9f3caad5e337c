//! Splits source text into words, literals, brackets and punctuation, and drops its comments.

use super::language::Language;

/// Bounds the recursion over nested blocks.
const MAX_DEPTH: usize = 200;
/// Bounds the search for the end of a literal that may be punctuation instead, as in JSX text.
const MAX_AMBIGUOUS_LITERAL_BYTES: usize = 2_000;

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum TokenKind {
    Word,
    /// A string, character or regular expression, or a comment that a tool interprets.
    Literal,
    /// An opening bracket, or an indent in Python, whose text is empty.
    Open,
    /// A closing bracket, or a dedent in Python, whose text is empty.
    Close,
    Punctuation,
}

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub kind: TokenKind,
    pub text: &'a str,
    pub offset: usize,
    pub starts_line: bool,
    /// The number of tokens through the matching `Close` for an `Open` token, and otherwise 1.
    pub tree_length: usize,
}

impl<'a> Token<'a> {
    pub fn get_end_offset(&self) -> usize {
        self.offset + self.text.len()
    }

    /// Returns the text of a literal without its quotes.
    pub fn get_unquoted_text(&self) -> &'a str {
        self.text.trim_matches(['"', '\'', '`'])
    }
}

/// Returns the indexes of the tokens that no bracket in `tokens` encloses or closes.
pub fn iter_tree_indexes(tokens: &[Token]) -> impl Iterator<Item = usize> {
    let get_next = |&index: &usize| Some(index + tokens.get(index)?.tree_length);
    std::iter::successors(Some(0), get_next).take_while(|&index| index < tokens.len())
}

/// Returns `None` if a bracket, comment or literal is not closed.
pub fn tokenize(text: &str, language: Language) -> Option<Vec<Token<'_>>> {
    let mut lexer = Lexer {
        text,
        language,
        offset: text.len() - text.trim_start_matches('\u{feff}').len(),
        tokens: Vec::new(),
        open_indexes: Vec::new(),
        indents: Vec::new(),
        starts_line: true,
    };
    while let Some(character) = lexer.get_rest().chars().next() {
        lexer.read_token(character)?;
    }
    lexer.set_indent(0)?;
    lexer.open_indexes.is_empty().then_some(lexer.tokens)
}

struct Lexer<'a> {
    text: &'a str,
    language: Language,
    offset: usize,
    tokens: Vec<Token<'a>>,
    /// The indexes of the `Open` tokens that are not closed yet.
    open_indexes: Vec<usize>,
    /// The widths of the open Python blocks.
    indents: Vec<usize>,
    /// Whether the next token is the first of its line.
    starts_line: bool,
}

impl<'a> Lexer<'a> {
    fn get_rest(&self) -> &'a str {
        &self.text[self.offset..]
    }

    /// Consumes the whitespace, comment or token that starts with `character`.
    fn read_token(&mut self, character: char) -> Option<()> {
        let rest = self.get_rest();
        let is_python = self.language == Language::Python;
        if character.is_whitespace() {
            self.starts_line |= character == '\n';
            self.offset += character.len_utf8();
            return Some(());
        }
        if is_python && character == '\\' {
            self.offset += rest.len() - rest[1..].trim_start().len();
            return Some(());
        }
        if rest.starts_with(if is_python { "#" } else { "//" }) {
            return self.read_comment(rest.find('\n').unwrap_or(rest.len()));
        }
        if !is_python && rest.starts_with("/*") {
            return self.read_comment(measure_block_comment(rest, self.language)?);
        }
        if is_python && self.starts_line && self.open_indexes.len() == self.indents.len() {
            let line_start =
                self.text[..self.offset].rfind('\n').map_or(self.offset, |end| end + 1);
            self.set_indent(self.offset - line_start)?;
        }
        let (kind, length) = self.measure_token(character)?;
        self.push_token(kind, length)
    }

    fn read_comment(&mut self, length: usize) -> Option<()> {
        let comment = &self.get_rest()[..length];
        let is_interpreted = match self.language {
            // The comments in an example function are its expected output.
            Language::Go => {
                comment.starts_with("//go:")
                    || comment.starts_with("// +build")
                    || !self.open_indexes.is_empty()
            }
            Language::JavaScript => {
                ["@ts-", "-environment"].iter().any(|tag| comment.contains(tag))
            }
            _ => false,
        };
        if is_interpreted {
            return self.push_token(TokenKind::Literal, length);
        }
        self.offset += length;
        Some(())
    }

    fn measure_token(&self, character: char) -> Option<(TokenKind, usize)> {
        let rest = self.get_rest();
        let is_word_character = |c: char| c.is_alphanumeric() || c == '_' || c == '$';
        let literal_length = match (character, self.language) {
            ('(' | '[' | '{', _) => return Some((TokenKind::Open, 1)),
            (')' | ']' | '}', _) => return Some((TokenKind::Close, 1)),
            ('r' | 'b' | 'c', Language::Rust) => measure_raw_string(rest),
            ('\'', Language::Rust) => measure_character(rest),
            ('"', Language::Rust) => Some(measure_string(rest, "\"")?),
            ('`', Language::JavaScript) => Some(measure_template(rest)?),
            ('`', Language::Go | Language::Kotlin) => Some(rest[1..].find('`')? + 2),
            ('/', Language::JavaScript) if self.expects_operand() => measure_in_line(rest, '/'),
            ('"' | '\'', Language::JavaScript) => measure_in_line(rest, character),
            ('"' | '\'', _) => {
                let triple_quotes = ["\"\"\"", "'''"].into_iter().find(|q| rest.starts_with(q));
                Some(measure_string(rest, triple_quotes.unwrap_or(&rest[..1]))?)
            }
            _ => None,
        };
        Some(match literal_length {
            Some(length) => (TokenKind::Literal, length),
            None if is_word_character(character) => {
                (TokenKind::Word, rest.find(|c| !is_word_character(c)).unwrap_or(rest.len()))
            }
            None => (TokenKind::Punctuation, character.len_utf8()),
        })
    }

    /// Returns whether a slash here starts a regular expression, and not a division or a JSX tag.
    fn expects_operand(&self) -> bool {
        self.tokens.last().is_none_or(|token| match token.kind {
            TokenKind::Open => true,
            TokenKind::Punctuation => token.text != "<",
            TokenKind::Word => token.text == "return",
            TokenKind::Literal | TokenKind::Close => false,
        })
    }

    /// Opens or closes Python blocks until the innermost one has `width`.
    fn set_indent(&mut self, width: usize) -> Option<()> {
        while self.indents.pop_if(|indent| *indent > width).is_some() {
            self.push_token(TokenKind::Close, 0)?;
        }
        if width > self.indents.last().copied().unwrap_or(0) {
            self.indents.push(width);
            self.push_token(TokenKind::Open, 0)?;
        }
        Some(())
    }

    fn push_token(&mut self, kind: TokenKind, length: usize) -> Option<()> {
        let index = self.tokens.len();
        if kind == TokenKind::Open {
            self.open_indexes.push(index);
        } else if kind == TokenKind::Close {
            let open_index = self.open_indexes.pop()?;
            self.tokens[open_index].tree_length = index + 1 - open_index;
        }
        self.tokens.push(Token {
            kind,
            text: &self.get_rest()[..length],
            offset: self.offset,
            starts_line: length > 0 && std::mem::take(&mut self.starts_line),
            tree_length: 1,
        });
        self.offset += length;
        (self.open_indexes.len() <= MAX_DEPTH).then_some(())
    }
}

fn measure_block_comment(text: &str, language: Language) -> Option<usize> {
    let can_nest = matches!(language, Language::Rust | Language::Kotlin);
    let mut depth = 1;
    let mut length = 2;
    while depth > 0 {
        match text.as_bytes().get(length..length + 2)? {
            b"*/" => depth -= 1,
            b"/*" if can_nest => depth += 1,
            _ => {
                length += 1;
                continue;
            }
        }
        length += 2;
    }
    Some(length)
}

/// Returns the length of the string that starts and ends with `quotes`.
fn measure_string(text: &str, quotes: &str) -> Option<usize> {
    let mut length = quotes.len();
    loop {
        match text.as_bytes().get(length..)? {
            rest if rest.starts_with(quotes.as_bytes()) => return Some(length + quotes.len()),
            [b'\\', ..] => length += 2,
            _ => length += 1,
        }
    }
}

/// Returns the length of a JavaScript string or regular expression, if it ends on its line.
fn measure_in_line(text: &str, delimiter: char) -> Option<usize> {
    let mut is_in_class = false;
    let mut characters = text.char_indices().skip(1);
    while let Some((index, character)) = characters.next() {
        match character {
            '\n' => break,
            '\\' => _ = characters.next(),
            '[' | ']' if delimiter == '/' => is_in_class = character == '[',
            _ if character == delimiter && !is_in_class => return Some(index + 1),
            _ if index > MAX_AMBIGUOUS_LITERAL_BYTES => break,
            _ => {}
        }
    }
    None
}

/// Returns the length of a JavaScript template, whose placeholders can contain other templates.
fn measure_template(text: &str) -> Option<usize> {
    let mut open_delimiters = vec![b'`'];
    let mut length = 1;
    while let Some(&delimiter) = open_delimiters.last() {
        match (delimiter, text.as_bytes().get(length..)?) {
            (_, [b'\\', ..]) => length += 1,
            (b'`', [b'`', ..]) | (b'{', [b'}', ..]) => _ = open_delimiters.pop(),
            (b'`', [b'$', b'{', ..]) => {
                open_delimiters.push(b'{');
                length += 1;
            }
            (b'{', [opening @ (b'{' | b'`'), ..]) => open_delimiters.push(*opening),
            _ => {}
        }
        length += 1;
    }
    Some(length)
}

/// Returns the length of a Rust character literal, or `None` for a lifetime.
fn measure_character(text: &str) -> Option<usize> {
    let mut characters = text.chars().skip(1);
    match (characters.next()?, characters.next()?) {
        ('\\', _) => measure_string(text, "'"),
        (character, '\'') => Some(character.len_utf8() + 2),
        _ => None,
    }
}

/// Returns the length of a Rust raw string, which is the rest of `text` if it is not closed.
fn measure_raw_string(text: &str) -> Option<usize> {
    let after_prefix = text.strip_prefix(['b', 'c']).unwrap_or(text).strip_prefix('r')?;
    let content = after_prefix.trim_start_matches('#').strip_prefix('"')?;
    let terminator = format!("\"{}", "#".repeat(after_prefix.len() - content.len() - 1));
    let rest = content.split_once(&terminator).map_or("", |(_, rest)| rest);
    Some(text.len() - rest.len())
}
