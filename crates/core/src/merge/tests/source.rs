//! Imports and tests.

use super::*;

#[test]
fn a_sorted_list_stays_sorted() {
    // In each row, the first side belongs after the second.
    for (path, template, [later, earlier]) in [
        ("lib.rs", "mod a;\n@mod z;\n", ["mod c;\n", "pub mod b;\n"]),
        ("lib.rs", "mod t1;\n@", ["mod t10;\n", "#[cfg(unix)]\nmod t9;\n"]),
        ("lib.rs", "mod t11;\nmod t2;\n@", ["mod t4;\n", "mod t30;\n"]),
        ("lib.rs", "use a::A;\n@\nfn f() {}\n", ["use b_c::C;\n", "pub use b::{\n    B,\n};\n"]),
        ("a.py", "import a\n@\n\nX = 1\n", ["from b import B\n", "import z\n"]),
        ("a.py", "from . import a\n@", ["from .c import C\n", "# Why\nfrom .b import B\n"]),
        ("a.py", "from a import (\n    A,\n@    z,\n)\n", ["    b,\n", "    Y,\n"]),
        ("a.py", "__all__ = [\n    'a',\n@]\n", ["    'c',\n", "    'b',\n"]),
        ("a.go", "package a\n\nimport (\n\t\"fmt\"\n@)\n", ["\ta \"sort\"\n", "\t\"os\"\n"]),
        ("a.ts", "export * from './a'\n@", ["export { A } from './c'\n", "export * from './b'\n"]),
        ("a.ts", "import {\n  a,\n@} from 'x';\n", ["  C,\n", "  type B,\n"]),
        ("a.js", "const a = require('a');\n@", ["import b from 'c';\n", "import c from 'b';\n"]),
        ("a.js", "module.exports = {\n  a,\n@};\n", ["  c: d,\n", "  b,\n"]),
        ("A.java", "import a.A;\n@\nclass X {}\n", ["import a.C;\n", "import a.B;\n"]),
    ] {
        let expected = [earlier, later].concat();
        assert_merged(path, template, [later, earlier], &expected);
        assert_merged(path, template, [earlier, later], &expected);
    }
}

#[test]
fn an_unsorted_list_gets_ours_and_then_theirs() {
    let sides = ["import d\n", "import c\n"];
    assert_merged("a.py", "import b\nimport a\n@", sides, "import d\nimport c\n");
}

#[test]
fn an_import_that_both_sides_add_is_kept_once() {
    let sides = ["mod c;\nmod d;\n", "mod b;\nmod c;\n"];
    assert_merged("lib.rs", "mod a;\n@", sides, "mod b;\nmod c;\nmod d;\n");
}

#[test]
fn imports_that_collide_or_need_regrouping_are_refused() {
    for (path, template, sides) in [
        ("a.py", "import a\n@", ["from b import X\n", "from c import X\n"]),
        ("a.py", "import a\n@", ["from b import X\n", "from b import Y\n"]),
        ("a.py", "import a\n@", ["import os\n", "\nimport requests\n"]),
        ("a.py", "import a\n@", ["import b\n", "import c\nc.patch()\n"]),
        ("a.py", "X = '''\n@'''\n", ["import b\n", "import c\n"]),
        ("a.py", "STEPS = [\n    a,\n@]\n", ["    b,\n", "    c,\n"]),
        ("a.js", "export {\n  a,\n@};\n", ["  b\n", "  c\n"]),
        ("a.js", "module.exports = {\n  a: f(\n@  ),\n};\n", ["    b,\n", "    c,\n"]),
        ("lib.rs", "mod a;\n@", ["mod b;\n", "pub mod b;\n"]),
        ("lib.rs", "mod a;\n@", ["mod b;\n", "use c::C;\n"]),
        ("lib.rs", "use a::{\n    A,\n@};\n", ["    B,\n", "    C,\n"]),
        ("a.c", "#include <a.h>\n@", ["#include <b.h>\n", "#include <c.h>\n"]),
    ] {
        assert_refused(path, template, sides);
    }
}

/// For each language, a file with one test, and a test whose name is `NAME`. The tests share their
/// first and last lines, so a diff can report them at several positions.
const TEST_FILES: [(&str, &str, &str); 7] = [
    (
        "lib.rs",
        "mod tests {\n    #[test]\n    fn old() {\n        f();\n    }\n@}\n",
        "\n    #[test]\n    fn NAME() {\n        g(NAME);\n\n        f();\n    }\n",
    ),
    ("a.rs", "@#[test]\nfn old() {\n}\n", "#[test]\nfn NAME() {\n}\n\n"),
    ("test_a.py", "def test_old():\n    f()\n@", "\n\ndef test_NAME():\n    g()\n\n    f()\n"),
    (
        "test_a.py",
        "class TestA:\n    def test_old(self):\n        f()\n@\n\nX = 1\n",
        "\n    def test_NAME(self):\n        f()\n",
    ),
    (
        "a_test.go",
        "package a\n\nfunc TestOld(t *T) {\n}\n@",
        "\n// Why\nfunc TestNAME(t *T) {\n\tf()\n}\n",
    ),
    (
        "a.test.js",
        "describe('a', () => {\n  it('old', () => {\n  })\n@})\n",
        "\n  it('NAME', () => {\n    f()\n  })\n",
    ),
    (
        "ATest.java",
        "class ATest {\n@  /**\n   * Old\n   */\n  @Test\n  void old() {\n  }\n}\n",
        "  /**\n   * NAME\n   */\n  @Test\n  void NAME() {\n  }\n\n",
    ),
];

#[test]
fn whole_tests_of_both_sides_are_kept() {
    for (path, template, test) in TEST_FILES {
        let [ours, theirs] = ["b", "a"].map(|name| test.replace("NAME", name));
        assert_merged(path, template, [&ours, &theirs], &format!("{ours}{theirs}"));
    }
}

#[test]
fn different_tests_with_one_name_are_refused() {
    for (path, template, test) in TEST_FILES {
        let ours = test.replace("NAME", "a");
        let comment = if path.ends_with(".py") { "# Other" } else { "// Other" };
        let (end, _) = ours.trim_end().rsplit_once('\n').unwrap();
        let theirs = ours.replacen(end, &format!("{end} {comment}"), 1);
        assert_refused(path, template, [&ours, &theirs]);
    }
}

#[test]
fn a_name_that_the_other_side_adds_at_another_position_is_refused() {
    let [a, b, old] = ["a", "b", "old"].map(|name| format!("def test_{name}():\n    {name}()\n"));
    let (ours, theirs) = (format!("{b}{old}{a}"), format!("{old}{b}"));
    assert_eq!(merge_texts("test_a.py", [&old, &ours, &theirs]), None);
}

#[test]
fn code_other_than_whole_tests_is_refused() {
    let class = "class TestA:\n    def test_old(self):\n        f()\n@";
    for (path, template, sides) in [
        ("lib.rs", "fn old() {}\n@", ["\nfn a() {}\n", "\nfn b() {}\n"]),
        ("lib.rs", "fn old() {}\n@", ["\nroute!(a);\n", "\nroute!(b);\n"]),
        ("test_a.py", class, ["        a()\n", "        b()\n"]),
        ("test_a.py", class, ["    def test_a(self):\n        a()\n", "def test_b():\n    b()\n"]),
        ("a.test.js", "it('old', f)\n@", ["it('a', f)\n", "it.only('b', f)\n"]),
        ("a.test.js", "it('old', f)\n@", ["it('a', f)\n", "beforeEach(f)\nit('b', f)\n"]),
        ("a.test.js", "it('old', f)\n@", ["it('a', f)\n", "it('b', () => {\n"]),
    ] {
        assert_refused(path, template, sides);
    }
}

#[test]
fn a_test_module_or_file_that_both_sides_create_is_created_once() {
    let module =
        |tests: &str| format!("\n#[cfg(test)]\nmod tests {{\n    use super::*;\n{tests}}}\n");
    let [a, b] = ["a", "b"].map(|name| format!("\n    #[test]\n    fn {name}() {{}}\n"));
    assert_merged(
        "lib.rs",
        "fn f() {}\n@",
        [&module(&a), &module(&b)],
        &module(&format!("{a}{b}")),
    );

    let sides = [
        "import pytest\nimport z\n\n\ndef test_z():\n    z.f()\n",
        "import pytest\nimport y\n\n\ndef test_y():\n    y.f()\n",
    ];
    let expected = "import pytest\nimport y\nimport z\n\n\ndef test_z():\n    z.f()\n\n\n\
        def test_y():\n    y.f()\n";
    assert_merged("test_a.py", "@", sides, expected);
}

#[test]
fn a_file_header_is_neither_repeated_nor_moved() {
    for (path, sides) in [
        ("mod.rs", ["//! Commands.\n\nmod a;\n", "//! Commands.\n\nmod b;\n"]),
        ("a.py", ["#!/usr/bin/env python\nimport z\n", "import b\n"]),
        ("a.rs", ["//! A.\n#[test]\nfn a() {}\n", "//! B.\n#[test]\nfn b() {}\n"]),
    ] {
        assert_refused(path, "@", sides);
    }
    let sides = ["# MIT\nimport a\nimport c\n", "# MIT\nimport a\nimport b\n"];
    assert_merged("a.py", "@", sides, "# MIT\nimport a\nimport b\nimport c\n");
}
