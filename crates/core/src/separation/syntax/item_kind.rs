//! Determines what an item declares, from its attributes and first words.

use tickoff_util::text::contains_word;

use super::language::Language;
use super::lexer::{Token, TokenKind, iter_tree_indexes};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ItemKind {
    Test,
    /// A module, class or `describe` block, whose body consists of items.
    Group,
    Import,
    /// A function, type or variable, which has an effect only where its name is used.
    Definition,
    /// Code that the runner applies to all tests in its scope, such as `beforeEach`.
    Hook,
    /// A docstring, a package clause or a similar item that no test depends on.
    Inert,
    Statement,
}

/// An item's tokens at its own nesting level, in which a bracket stands for all that it encloses.
pub struct Signature<'a> {
    /// The words in the item's attributes, decorators or annotations, except for Rust's conditions.
    pub attribute_words: Vec<&'a str>,
    /// The texts of the tokens after the attributes.
    pub outline: Vec<&'a str>,
    /// All tokens after the attributes.
    pub tokens: &'a [Token<'a>],
}

impl<'a> Signature<'a> {
    /// Returns the item's kind and its name, which is empty if it has none.
    pub fn classify(&self, language: Language) -> (ItemKind, &'a str) {
        match language {
            Language::Go => self.classify_go(),
            Language::Java | Language::Kotlin => self.classify_jvm(),
            Language::JavaScript => self.classify_javascript(),
            Language::Python => self.classify_python(),
            Language::Rust => self.classify_rust(),
        }
    }

    fn has_attribute(&self, words: &str) -> bool {
        self.attribute_words.iter().any(|word| contains_word(words, word))
    }

    /// Returns the outline from its first text that is not one of `modifiers`.
    fn skip_modifiers(&self, modifiers: &str) -> &[&'a str] {
        let count = self.outline.iter().take_while(|text| contains_word(modifiers, text)).count();
        &self.outline[count..]
    }

    fn classify_rust(&self) -> (ItemKind, &'a str) {
        let is_test = self.has_attribute("test rstest test_case quickcheck wasm_bindgen_test");
        match *self.skip_modifiers("pub ( async unsafe extern") {
            ["fn", name, ..] if is_test => (ItemKind::Test, name),
            ["use" | "crate", ..] => (ItemKind::Import, ""),
            ["mod", name, ..] | ["impl", .., name, "{"] => (ItemKind::Group, name),
            _ if self.has_attribute("ctor") => (ItemKind::Hook, ""),
            ["const", "fn", name, ..]
            | ["static", "mut", name, ..]
            | ["macro_rules", "!", name, ..]
            | [
                "fn" | "struct" | "enum" | "union" | "trait" | "type" | "const" | "static",
                name,
                ..,
            ] => (ItemKind::Definition, name),
            // A macro at the item level of test code generates tests.
            [.., "!", "(" | "[", ";"] | [.., "!", "{"] => (ItemKind::Test, ""),
            _ => (ItemKind::Statement, ""),
        }
    }

    fn classify_python(&self) -> (ItemKind, &'a str) {
        const HOOK_PREFIXES: &str = "setup teardown asyncsetup pytest collect_ignore load_tests \
            assert fail __test__ __call__";
        let is_hook = |name: &str| {
            let name = name.to_lowercase();
            name == "run" || HOOK_PREFIXES.split(' ').any(|prefix| name.starts_with(prefix))
        };
        match *self.skip_modifiers("async") {
            ["import" | "from", ..] => (ItemKind::Import, ""),
            ["class", name, ..] => (ItemKind::Group, name),
            ["def", name, ..] if self.has_attribute("autouse") => (ItemKind::Hook, name),
            ["def", name, ..] if name.starts_with("test") => (ItemKind::Test, name),
            ["pass"] | ["if", "__name__", "=", "=", _, ":", ""] => (ItemKind::Inert, ""),
            ["def", name, ..] | [name, "=" | ":", ..] if !contains_word("try else", name) => {
                (if is_hook(name) { ItemKind::Hook } else { ItemKind::Definition }, name)
            }
            [_] if self.tokens[0].kind == TokenKind::Literal => (ItemKind::Inert, ""),
            _ => (ItemKind::Statement, ""),
        }
    }

    fn classify_javascript(&self) -> (ItemKind, &'a str) {
        let outline = self.skip_modifiers("export default declare async await");
        let is_hook = |text: &&str| {
            contains_word("before beforeAll beforeEach after afterAll afterEach use", text)
        };
        match *outline {
            ["import", ..] => (ItemKind::Import, ""),
            ["const" | "let" | "var", _, "=", "require", ..] => (ItemKind::Import, ""),
            ["const" | "let" | "var", "{" | "[", ..] => (ItemKind::Statement, ""),
            [
                "const" | "let" | "var" | "function" | "class" | "interface" | "type" | "enum",
                name,
                ..,
            ] => (ItemKind::Definition, name),
            ["exports", "[", "=", _, ";"] => (ItemKind::Definition, self.tokens[2].text),
            // One focused test disables all others.
            _ if outline.contains(&"only") => (ItemKind::Statement, ""),
            _ if outline.iter().any(is_hook) => (ItemKind::Hook, ""),
            ["describe" | "suite" | "context", "(" | ".", ..] | ["test", ".", "describe", ..] => {
                (ItemKind::Group, self.find_title())
            }
            ["it" | "test" | "specify", "(" | ".", ..] => (ItemKind::Test, self.find_title()),
            ["'use strict'" | "\"use strict\"", ..] => (ItemKind::Inert, ""),
            _ => (ItemKind::Statement, ""),
        }
    }

    /// Returns the first argument of the item's last call, as in `test.each(table)('title', …)`.
    fn find_title(&self) -> &'a str {
        let calls = iter_tree_indexes(self.tokens).filter(|&index| self.tokens[index].text == "(");
        calls.last().map_or("", |index| self.tokens[index + 1].get_unquoted_text())
    }

    fn classify_go(&self) -> (ItemKind, &'a str) {
        let is_test = |name: &str| {
            ["Test", "Example", "Fuzz", "Benchmark"].iter().any(|prefix| name.starts_with(prefix))
        };
        match *self.outline {
            ["package", ..] => (ItemKind::Inert, ""),
            ["import", ..] => (ItemKind::Import, ""),
            ["func", name @ ("init" | "TestMain"), ..] | ["var", name @ "_", "=", ..] => {
                (ItemKind::Hook, name)
            }
            ["func", "(", name, ..] | ["func", name, ..] if is_test(name) => (ItemKind::Test, name),
            ["func", "(", name, ..] if name.starts_with("Setup") => (ItemKind::Hook, name),
            ["func", "(", ..] | ["var" | "const" | "type", "("] => (ItemKind::Definition, ""),
            ["func" | "var" | "const" | "type", name, ..] => (ItemKind::Definition, name),
            _ => (ItemKind::Statement, ""),
        }
    }

    fn classify_jvm(&self) -> (ItemKind, &'a str) {
        const TESTS: &str = "Test ParameterizedTest RepeatedTest TestFactory";
        const HOOKS: &str = "Before BeforeEach BeforeAll BeforeClass After AfterEach AfterAll \
            AfterClass Rule ClassRule RegisterExtension";
        let outline = &self.outline;
        let type_index =
            outline.iter().position(|text| matches!(*text, "class" | "interface" | "object"));
        let name_end = outline.iter().position(|text| matches!(*text, "(" | "=" | ":" | ";"));
        let name =
            name_end.and_then(|end| outline[..end].last()).map(|name| name.trim_matches('`'));
        match (outline.first().copied(), type_index.and_then(|index| outline.get(index + 1)), name)
        {
            (Some("package"), ..) => (ItemKind::Inert, ""),
            (Some("import"), ..) => (ItemKind::Import, ""),
            (_, Some(name), _) => (ItemKind::Group, name),
            (.., Some(name)) if self.has_attribute(TESTS) => (ItemKind::Test, name),
            (.., Some(name)) if self.has_attribute(HOOKS) => (ItemKind::Hook, name),
            (.., Some(name)) => (ItemKind::Definition, name),
            _ => (ItemKind::Statement, ""),
        }
    }
}
