//! Finds the tests in a source file, by the conventions of its language.

use std::sync::{LazyLock, OnceLock};

use regex::{Captures, Regex, RegexSet};

use tickoff_util::text::{compile_regex, measure_indent};

const MAX_TEST_LINES: usize = 500;
const MAX_ATTRIBUTES: usize = 20;

pub struct TestCase<'a> {
    pub name: &'a str,
    pub line: usize,
    /// The source lines, from the first attribute to the end of the body.
    pub lines: &'a [&'a str],
}

impl<'a> TestCase<'a> {
    /// Returns the text after the test's name: the rest of that line, and the following lines.
    pub fn iter_body_lines(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let name = self.name;
        let mut from_name = self.lines.iter().copied().skip_while(move |line| !line.contains(name));
        let rest_of_line =
            from_name.next().and_then(|line| line.split_once(name)).map(|(_, rest)| rest);
        rest_of_line.into_iter().chain(from_name)
    }
}

/// For each language, a pattern for the paths that its test runners collect, and a pattern for a
/// line that declares a test. If the declaration captures no name, the name is the title after
/// the `.each` table, or else the name of the next function.
const LANGUAGES: [(&str, &str); 10] = [
    (r"\.rs$", r"^#\[(?:\w+::)*(?:rs)?test[\](]|^\w*test\w*!\s*[({]\s*(\w+),"),
    (r"(?:^|/)(?:tests?(?:_[^/]*)?|[^/]*_tests?)\.py$", r"^(?:async )?def (test\w*)\("),
    (
        r"(?:[tT]est|[sS]pec|e2e).*\.[cm]?[jt]sx?$",
        r#"^(?:await )?(?:\w+\.)?[xf]?(?:it|test|specify)(?:\.\w+(?:\([^()]*\))?)*\(\s*(?:'((?:\\.|[^'])*)'|"((?:\\.|[^"])*)"|`([^`]*)`)|^(?:it|test)(?:\.\w+)*\.each\b"#,
    ),
    (r"_test\.go$", r"^func (?:\([^)]*\) )?((?:Test|Fuzz)\w*)\("),
    (
        r"\.(?:java|kt|scala|groovy|swift|cs)$",
        r"^(?:@(?:Parameterized)?Test\b|\[(?:Fact|Theory|Test|TestMethod)[\](])|^func (test\w+)\(",
    ),
    (r"(?:test|spec).*\.(?:rb|exs)$", r#"^x?(?:it|test|specify)[ (]['"](.*)['"]|^def (test_\w+)"#),
    (r"\.(?:c|cc|cpp|cxx)$", r"^(?:TEST(?:_[FP]|_CASE)?|BOOST_AUTO_TEST_CASE)\(([^)]*)\)"),
    (r"Test\.php$", r"^(?:public )?function (test\w+)\("),
    (r"(?:_test\.dart|\.zig)$", r#"^test(?:Widgets)?[ (]['"](.*)['"]"#),
    (r"\.bats$|test.*\.(?:sh|bash)$", r#"^@test ['"](.*)['"]|^(test_\w+) ?\(\)"#),
];

pub fn is_skip_marker(line: &str) -> bool {
    static SKIP: LazyLock<Regex> = LazyLock::new(|| {
        compile_regex(concat!(
            r"(?-u)^#\[(?:ignore|cfg_attr\((?u:.)*ignore)|^#!?\[cfg\((?:any\(\)|false)",
            r"|^(?:@|pytestmark[ =\[]*)(?:pytest\.)?(?:mark\.|unittest\.)?(?:skip|xfail|expectedFailure)",
            r"|\b(?:pytest\.(?:skip|xfail)|self\.skipTest|this\.skip|t\.[sS]kip(?:f|Now)?|markTestSkipped|GTEST_SKIP|XCTSkip)\(",
            r"|^(?:x(?:it|test|describe|context)|f(?:it|describe))[ (]",
            r"|^(?:it|test|describe|suite|context)(?:\.\w+)*\.(?:skip|skipIf|only|todo|fixme)\b",
            r"|['\x22`], ?\{ ?(?:skip|todo):|^(?:@Disabled|@Ignore|\[Ignore|@tag :skip|//go:build ignore)",
            r"|^\[(?:Fact|Theory)\(Skip|^(?:skip|pending)(?:$| ['\x22])",
        ))
    });
    SKIP.is_match(line.trim())
}

/// Returns the lines of `text`, with comments and multi-line strings replaced by empty lines.
pub fn list_code_lines(text: &str) -> Vec<&str> {
    let mut code_lines = Vec::new();
    let mut closing_delimiter: Option<&str> = None;
    for line in text.trim_start_matches('\u{feff}').lines() {
        let code = line.trim();
        if let Some(delimiter) = closing_delimiter {
            if code.contains(delimiter) {
                closing_delimiter = None;
            }
            code_lines.push("");
        } else if ["//", "/*", "# "].iter().any(|prefix| code.starts_with(prefix)) {
            if code.starts_with("/*") && !code.contains("*/") {
                closing_delimiter = Some("*/");
            }
            // A Go directive such as `//go:build ignore` can disable tests.
            code_lines.push(if code.starts_with("//go:") { line } else { "" });
        } else {
            closing_delimiter =
                [r#"""""#, "'''"].into_iter().find(|quotes| opens_string(code, quotes));
            code_lines.push(line);
        }
    }
    code_lines
}

/// Returns whether `code` opens a multi-line string with `quotes`. Triple quotes after another
/// quote are part of a different string.
fn opens_string(code: &str, quotes: &str) -> bool {
    code.split_once(quotes)
        .is_some_and(|(before, after)| !before.contains(['"', '\'']) && !after.contains(quotes))
}

/// Returns the tests in the file at `path`, whose `lines` come from [`list_code_lines`].
pub fn parse_tests<'a>(path: &str, lines: &'a [&'a str]) -> Vec<TestCase<'a>> {
    static PATHS: LazyLock<RegexSet> = LazyLock::new(|| {
        RegexSet::new(LANGUAGES.map(|(paths, _)| paths)).expect("the patterns are constants")
    });
    static DECLARATIONS: [OnceLock<Regex>; LANGUAGES.len()] = [const { OnceLock::new() }; _];
    let Some(language) = PATHS.matches(path).into_iter().next() else { return Vec::new() };
    let (_, declaration_pattern) = LANGUAGES[language];
    let declaration = DECLARATIONS[language].get_or_init(|| compile_regex(declaration_pattern));
    (0..lines.len()).filter_map(|index| parse_test(lines, index, declaration)).collect()
}

/// Returns the test that the line at `index` declares, if that line matches `declaration`.
fn parse_test<'a>(lines: &'a [&'a str], index: usize, declaration: &Regex) -> Option<TestCase<'a>> {
    let captures = declaration.captures(lines[index].trim_start())?;
    let (signature_index, name) = if let Some(name) = get_first_group(&captures) {
        (index, name)
    } else if captures[0].ends_with(".each") {
        (index, find_title_after_table(&lines[index..])?)
    } else {
        find_next_function(lines, index + 1)?
    };
    let attribute_count = lines[..index]
        .iter()
        .rev()
        .take(MAX_ATTRIBUTES)
        .take_while(|line| is_attribute(line))
        .count();
    let signature_indent = measure_indent(lines[signature_index]);
    let body_line_count = lines[signature_index + 1..]
        .iter()
        .take(MAX_TEST_LINES)
        .take_while(|line| is_body_line(line, signature_indent))
        .count();
    let lines = &lines[index - attribute_count..=signature_index + body_line_count];
    Some(TestCase { name, line: signature_index + 1, lines })
}

/// Returns the line index and the name of the first function at or after `start_index`.
fn find_next_function<'a>(lines: &[&'a str], start_index: usize) -> Option<(usize, &'a str)> {
    static FUNCTION: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"(\w+|`[^`]+`)(?:<.*>)?\("));
    (start_index..lines.len())
        .take(MAX_ATTRIBUTES)
        .filter(|&index| !is_attribute(lines[index]))
        .find_map(|index| Some((index, get_first_group(&FUNCTION.captures(lines[index])?)?)))
}

fn is_attribute(line: &str) -> bool {
    line.trim_start().starts_with(['#', '@', '['])
}

/// Returns whether `line` continues a test whose signature is indented by `signature_indent` bytes.
fn is_body_line(line: &str, signature_indent: usize) -> bool {
    let code = line.trim();
    code.is_empty()
        || measure_indent(line) > signature_indent
        || [")", "{", "])", "`("].iter().any(|prefix| code.starts_with(prefix))
}

/// Returns the text of the first capture group that matched.
fn get_first_group<'a>(captures: &Captures<'a>) -> Option<&'a str> {
    captures.iter().skip(1).flatten().next().map(|group| group.as_str())
}

/// Returns the title of a `test.each`, from the line that closes its table or from the next line.
fn find_title_after_table<'a>(lines: &[&'a str]) -> Option<&'a str> {
    static TITLE: LazyLock<Regex> =
        LazyLock::new(|| compile_regex(r#"^\s*(?:'([^']*)'|"([^"]*)"|`([^`]*)`)"#));
    lines.iter().take(MAX_TEST_LINES).enumerate().find_map(|(index, line)| {
        let (_, rest) = line.rsplit_once(")(").or_else(|| line.rsplit_once("`("))?;
        let title =
            TITLE.captures(if rest.trim().is_empty() { lines.get(index + 1)? } else { rest })?;
        get_first_group(&title)
    })
}
