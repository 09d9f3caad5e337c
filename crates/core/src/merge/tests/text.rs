//! Encodings, limits, and the edits beside a resolved conflict.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

#[test]
fn a_byte_order_mark_and_a_missing_final_newline_are_preserved() {
    for (versions, expected) in [
        (["\u{feff}- x\n", "\u{feff}- a\n- x\n", "\u{feff}- b\n- x\n"], "\u{feff}- a\n- b\n- x\n"),
        (["- x", "- x\n- a", "- x\n- b"], "- x\n- a\n- b"),
        (["- x", "- x\r\n- a", "- x\r\n- b\r\n"], "- x\r\n- a\r\n- b\r\n"),
    ] {
        assert_eq!(merge_texts("CHANGES", versions).as_deref(), Some(expected));
    }
}

#[test]
fn binary_and_huge_files_are_refused() {
    assert_refused("CHANGES", "\0\n@", ["- a\n", "- b\n"]);
    assert_refused("CHANGES", &("- x\n".repeat(MAX_FILE_BYTES / 4) + "@"), ["- a\n", "- b\n"]);
    assert_refused("CHANGES", "- x\n@", [&"- a\n".repeat(20_000), "- b\n"]);
    assert_eq!(merge_file("CHANGES", [b"", b"- caf\xe9\n", b"- b\n"]), None);
}

#[test]
fn other_edits_are_merged_unless_they_conflict() {
    let base = "import a\n\nX = 1\n\nY = 1\n";
    let ours = "import a\nimport b\n\nX = 2\n\nY = 1\n";
    let merge = |theirs| merge_texts("a.py", [base, ours, theirs]);
    let expected = "import a\nimport b\nimport c\n\nX = 2\n\nY = 3\n";
    assert_eq!(merge("import a\nimport c\n\nX = 1\n\nY = 3\n").as_deref(), Some(expected));
    assert_eq!(merge("import a\nimport c\n\nX = 2\n\nY = 3\n").as_deref(), Some(expected));
    assert_eq!(merge("import a\nimport c\n\nX = 3\n\nY = 1\n"), None);
    assert_eq!(merge("import c\n\nX = 1\n\nY = 1\n"), None);
}

/// Lines that form changelogs and source files in any order, or only parts of them.
const LINES: [&str; 16] = [
    "\n",
    "- a\n",
    "- é\r\n",
    "  b\n",
    "## 1\n",
    "### Added\n",
    "---\n",
    "import a\n",
    "import b\n",
    "use c;\n",
    "def test_a(): f()\n",
    "it('b', () => {})\n",
    "#[test] fn c() {}\n",
    "export {\n",
    "  d,\n",
    "}\n",
];

fn generate_text() -> impl Strategy<Value = String> {
    let lines = prop::collection::vec(prop::sample::select(&LINES[..]), 0..4);
    lines.prop_map(|lines| lines.concat())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2_000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_merge_neither_loses_nor_invents_a_line(
        [before, ours, theirs, after] in prop::array::uniform4(generate_text()),
    ) {
        let list_lines = |text: &str| {
            let lines = text.lines().filter(|line| !line.is_empty()).map(str::to_owned);
            std::collections::BTreeSet::from_iter(lines)
        };
        let template = format!("{before}@{after}");
        for path in ["CHANGES", "a.js", "a.py", "a.rs"] {
            if let Some(merged) = merge_insertions(path, &template, [&ours, &theirs]) {
                let expected = list_lines(&format!("{before}{ours}{theirs}{after}"));
                prop_assert_eq!(list_lines(&merged), expected);
            }
        }
    }
}
