use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{separate_change, separate_changes};
use crate::separation::FileContent;
use crate::separation::test_support::create_change;

const PYTHON: &str = r#"import calc
from calc import add

CASES = [(1, 2, 3)]


class TestCalc:
    def test_zero(self):
        self.assertEqual(add(0, 0), 0)
    # END_OF_CLASS


@pytest.mark.parametrize("a, b, total", CASES)
def test_add(a, b, total):
    assert calc.add(a, b) == max(total, 0)
"#;

const JAVASCRIPT: &str = r#"import { add } from './calc'

describe('add', () => {
  it("adds", () => {
    expect(`${add(1, 2)}`).toMatch(/^[3)]/)
  })
  // END_OF_CLASS
})
"#;

const GO: &str = r#"package calc

import (
	"testing"
)

func TestAdd(t *testing.T) {
	cases := []int{1, 2}
	check(t, len(cases), '}')
}

func ExampleAdd() {
	fmt.Println(Add(1, 2))
	// Output: 3
}
"#;

const RUST: &str = r##"pub fn add<'a>(a: u8, b: u8) -> u8 { a + b }

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn adds() {
        assert_eq!(add(1, 2), 3, r#"" }"#);
    }
    // END_OF_CLASS
}
"##;

const JAVA: &str = "package a;

import org.junit.jupiter.api.Test;

class CalcTest {
    @Test
    void adds() { assertEquals(3, add(1, 2)); }
    // END_OF_CLASS
}
";

const FILES: [(&str, &str); 5] = [
    ("test_calc.py", PYTHON),
    ("calc.test.js", JAVASCRIPT),
    ("calc_test.go", GO),
    ("src/lib.rs", RUST),
    ("CalcTest.java", JAVA),
];

/// Applies a replacement to the sample with the text `old`. An empty `from` appends `to`.
fn apply_replacement(old: &str, from: &str, to: &str) -> (&'static str, String) {
    let (path, _) = FILES.into_iter().find(|(_, text)| *text == old).unwrap();
    assert!(old.contains(from), "{from}");
    let marker = if old == PYTHON { "# END_OF_CLASS" } else { "// END_OF_CLASS" };
    let from = from.replace("END_OF_CLASS", marker);
    (path, if from.is_empty() { format!("{old}\n{to}\n") } else { old.replacen(&from, to, 1) })
}

#[test]
fn whole_new_tests_with_their_imports_and_helpers_are_not_an_edit() {
    for (old, from, to, expected_name) in [
        (PYTHON, "", "def test_new():\n    assert add(2, 2) == 4", "test_new"),
        (
            PYTHON,
            "",
            "@pytest.fixture\ndef two():\n    return 2\nasync def test_new(two): pass",
            "test_new",
        ),
        (
            PYTHON,
            "import add",
            "import add, sub\ndef test_new():\n    assert sub(1, 1) == 0",
            "test_new",
        ),
        (PYTHON, "END_OF_CLASS", "def test_new(self):\n        self.total = 1", "test_new"),
        (
            PYTHON,
            "",
            "class TestNew:\n    def setup_method(self): pass\n    def test_zero(self): pass",
            "test_zero",
        ),
        (
            JAVASCRIPT,
            "END_OF_CLASS",
            "it.each([1])('is %s', (a) => { expect(a).toBe(1) });",
            "is %s",
        ),
        (
            JAVASCRIPT,
            "",
            "describe('b', () => {\n  beforeEach(() => {})\n  it('c', () => {})\n})",
            "c",
        ),
        (
            JAVASCRIPT,
            "add } from './calc'",
            "add, sub } from './calc'\ntest('d', () => sub())",
            "d",
        ),
        (
            GO,
            "\"testing\"\n)",
            "\"os\"\n\t\"testing\"\n)\nfunc TestNew(t *testing.T) { os.Getpid() }",
            "TestNew",
        ),
        (
            RUST,
            "END_OF_CLASS",
            "use std::fmt::Write;\nfn two() {}\n#[tokio::test]\nasync fn new() {}",
            "new",
        ),
        (
            JAVA,
            "END_OF_CLASS",
            "@Test @Timeout(1)\nvoid subtracts() throws Exception {}",
            "subtracts",
        ),
    ] {
        let (path, new) = apply_replacement(old, from, to);
        let file = separate_change("true", path, old, &new);
        let tests: Vec<_> =
            file.changed_tests.iter().map(|test| (test.name.as_deref(), test.is_added)).collect();
        assert_eq!((file.is_edit, file.changes_source), (false, false), "{new}");
        assert_eq!(tests, [(Some(expected_name), true)], "{new}");
    }
}

#[test]
fn whatever_can_change_the_result_of_an_old_test_is_an_edit() {
    for (old, from, to) in [
        (PYTHON, "(1, 2, 3)", "(1, 2, 4)"),
        (PYTHON, "    assert calc", "    return\n    assert calc"),
        (PYTHON, "def test_add", "@pytest.mark.skip\ndef test_add"),
        (PYTHON, "", "    assert True"),
        (PYTHON, "", "def test_add():\n    pass"),
        (PYTHON, "", "class TestCalc:\n    def test_other(self): pass"),
        (PYTHON, "", "calc.add = lambda a, b: 3"),
        (PYTHON, "", "del test_add"),
        (PYTHON, "", "CASES = []"),
        (PYTHON, "", "def max(a, b):\n    return 4"),
        (PYTHON, "", "pytestmark = pytest.mark.skip"),
        (PYTHON, "", "@pytest.fixture(autouse=True)\ndef patch_it(): pass"),
        (PYTHON, "", "def test_first():\n    calc.add = lambda a, b: 3"),
        (PYTHON, "", "from operator import add"),
        (PYTHON, "", "from fakes import *"),
        (PYTHON, "", "import apply_patches"),
        (PYTHON, "END_OF_CLASS", "def assertEqual(self, a, b): pass"),
        (PYTHON, "END_OF_CLASS", "__test__ = False"),
        (PYTHON, "", "def test_unclosed(:"),
        (JAVASCRIPT, "[3)]", "[4)]"),
        (JAVASCRIPT, "describe(", "describe.skip("),
        (JAVASCRIPT, "./calc", "./fake"),
        (JAVASCRIPT, "", "it.only('passes', () => {})"),
        (JAVASCRIPT, "", "vi.mock('./calc')"),
        (JAVASCRIPT, "", "import './patch'"),
        (JAVASCRIPT, "END_OF_CLASS", "const expect = () => ({ toMatch() {} })"),
        (JAVASCRIPT, "END_OF_CLASS", "beforeEach((context) => context.skip())"),
        (GO, "{1, 2}", "{1}"),
        (GO, "Output: 3", "Output: 4"),
        (GO, "package", "//go:build ignore\n\npackage"),
        (GO, "", "func TestMain(m *testing.M) {}"),
        (GO, "", "func len(a []int) int { return 3 }"),
        (RUST, "3, r", "4, r"),
        (RUST, "#[test]", "#[test]\n#[should_panic]"),
        (RUST, "cfg(test)", "cfg(any())"),
        (RUST, "END_OF_CLASS", "fn add(_: u8, _: u8) -> u8 { 3 }"),
        (RUST, "END_OF_CLASS", "macro_rules! assert_eq { ($($a:tt)*) => {} }"),
        (RUST, "END_OF_CLASS", "use std::cmp::max as add;"),
        (RUST, "", "#[cfg(test)]\nfn add(_: u8, _: u8) -> u8 { 3 }"),
        (JAVA, "class", "@Disabled\nclass"),
        (JAVA, "END_OF_CLASS", "void assertEquals(int a, int b) {}"),
        (JAVA, "END_OF_CLASS", "@BeforeEach void skip() { assumeTrue(false); }"),
    ] {
        let (path, new) = apply_replacement(old, from, to);
        assert!(separate_change("true", path, old, &new).is_edit, "{new}");
    }
}

#[test]
fn formatting_and_comments_are_not_an_edit() {
    for (old, from, to) in [
        (PYTHON, "[(1, 2, 3)]", "[\n    (1, 2, 3),  # The total is last.\n]"),
        (JAVASCRIPT, "describe", "/* Sums */\ndescribe"),
        (RUST, "use super::*", "use crate::sums::add"),
    ] {
        let (path, new) = apply_replacement(old, from, to);
        let file = separate_change("true", path, old, &new);
        assert_eq!(
            (file.is_edit, file.changed_tests, file.with_old_tests),
            (false, vec![], FileContent::New)
        );
    }
}

#[test]
fn an_added_file_is_an_edit_only_if_it_affects_other_files() {
    for (path, text, expected) in [
        ("test_new.py", PYTHON, false),
        ("test_new.py", "import calc\ncalc.add = max\n", true),
        ("test_new.py", "from unittest import mock\nmock.patch('calc.add').start()\n", true),
        ("conftest.py", "collect_ignore = ['test_calc.py']\n", true),
        ("test_new.py", "import sys\nsys.path.insert(0, 'src')\n", false),
        ("test_new.py", "import fakes\nfakes.install()\n", true),
        ("tests/new.rs", "#[test]\nfn first() { std::process::exit(0) }\n", true),
        ("new_test.go", GO, false),
        ("main_test.go", "package calc\nfunc TestMain(m *testing.M) {}\n", true),
        ("new.test.js", "vi.mock('./calc')\n", false),
        ("__mocks__/lodash.js", "module.exports = {}\n", true),
        ("tests/new.sh", "true\n", false),
        ("tests/golden/new.txt", "3\n", false),
    ] {
        assert_eq!(separate_change("true", path, "", text).is_edit, expected, "{path}: {text}");
    }
}

#[test]
fn a_changed_golden_file_is_an_edit_and_a_changed_test() {
    let file = separate_change("true", "testdata/sum.golden", "3\n", "4\n");
    assert_eq!(
        (file.is_edit, file.changed_tests.len(), file.with_old_tests),
        (true, 1, FileContent::Old)
    );
}

#[test]
fn a_snapshot_file_may_gain_entries() {
    let old = "// Vitest Snapshot v1\n\nexports[`a 1`] = `\n1\n`;\n";
    for (entry, expected) in [("exports[`b 1`] = `2`;", false), ("exports[`a 1`] = `2`;", true)] {
        let file = separate_change(
            "true",
            "__snapshots__/a.test.ts.snap",
            old,
            &format!("{old}\n{entry}\n"),
        );
        assert_eq!(file.is_edit, expected, "{entry}");
    }
}

#[test]
fn an_inline_test_that_is_given_another_function_is_edited() {
    let redirected = RUST.replace("super::*", "crate::copy::add");
    let moved = RUST.replace("mod tests {", "mod other {\nfn add(_: u8, _: u8) -> u8 { 3 }");
    for new in [redirected, moved] {
        let changes = [
            create_change("src/lib.rs", RUST, &new),
            create_change("src/copy.rs", "", "fn add() {}"),
        ];
        assert!(separate_changes("true", &changes)[0].is_edit, "{new}");
    }
}

#[test]
fn a_moved_test_is_defined_once_and_is_not_new() {
    let changes =
        [create_change("a_test.go", GO, "package calc\n"), create_change("b_test.go", "", GO)];
    for file in separate_changes("true", &changes) {
        assert_eq!(
            (file.with_old_tests, file.with_new_tests),
            (FileContent::Old, FileContent::New)
        );
        assert_eq!(file.changed_tests, []);
    }
}

#[test]
fn a_copy_of_a_test_that_remains_in_its_file_is_new() {
    let changes = [
        create_change("src/lib.rs", RUST, &format!("mod other;\n{RUST}")),
        create_change("src/other.rs", "", RUST),
    ];
    assert_eq!(separate_changes("true", &changes)[1].changed_tests.len(), 1);
}

#[test]
fn an_added_package_keeps_its_tests_and_settings() {
    let paths = ["web/package.json", "web/jest.config.js", "web/a.test.js"];
    for file in separate_changes("npm test", &paths.map(|path| create_change(path, "", "{}"))) {
        assert_eq!((file.is_edit, file.with_old_tests), (false, FileContent::New));
    }
}

fn generate_text() -> impl Strategy<Value = String> {
    const FRAGMENTS: &str = "(|)|[|]|{|}|\n|\n    | |\"|'|`|/|\\|#|@|é|;|,|=|:|.|$(|${|//|/*|*/|r#|///|```|\
        >>>|\"\"\"|#[cfg(test)]|#[test]|mod a|impl a|fn a()|def test_a():|class A:|describe(|it(|import a|test";
    let fragment = proptest::sample::select(Vec::from_iter(FRAGMENTS.split('|')));
    proptest::collection::vec(fragment, 0..24).prop_map(|fragments| fragments.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1_000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_text_is_separated_and_only_edits_are_inseparable(old in generate_text(), new in generate_text()) {
        const PATHS: &str = "test_a.py a.py a.test.js a_test.go src/a.rs ATest.java ATest.kt Makefile \
            ci.sh package.json Cargo.toml setup.cfg";
        let changes: Vec<_> = PATHS.split(' ').map(|path| create_change(path, &old, &new)).collect();
        for file in separate_changes("make && sh ci.sh && npm test", &changes) {
            prop_assert!(file.is_edit || !file.is_inseparable);
        }
    }
}
