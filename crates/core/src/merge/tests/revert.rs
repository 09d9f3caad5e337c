use super::*;

/// Reverts `landed` in `current`. Each replaces the `@` of `template`, as does the result.
#[track_caller]
fn assert_reverted(
    path: &str,
    template: &str,
    [landed, current]: [&str; 2],
    expected: Option<&str>,
) {
    let fill = |lines: &str| template.replacen('@', lines, 1);
    let versions = [landed, current, ""].map(fill);
    let reverted = revert_file(path, versions.each_ref().map(String::as_bytes));
    assert_eq!(reverted.map(|file| file.content), expected.map(fill), "{current}");
}

#[test]
fn a_changelog_entry_is_removed_from_between_later_entries() {
    let template = "# Changelog\n\n## Unreleased\n\n@\n## 1.0\n\n- First\n";
    for (current, expected) in
        [("- A\n- B\n", "- B\n"), ("- B\n- A\n", "- B\n"), ("- B\n- A\n- C\n", "- B\n- C\n")]
    {
        assert_reverted("CHANGELOG.md", template, ["- A\n", current], Some(expected));
    }
}

#[test]
fn a_heading_remains_if_a_later_entry_stands_under_it() {
    let template = "# Changelog\n\n@## 1.0\n\n- First\n";
    let versions = ["## Unreleased\n\n- A\n\n", "## Unreleased\n\n- A\n- B\n\n"];
    assert_reverted("CHANGELOG.md", template, versions, Some("## Unreleased\n\n- B\n\n"));

    let template = "## Unreleased\n\n### Added\n\n- Old\n@";
    let versions = ["\n### Fixed\n\n- A\n", "\n### Fixed\n\n- A\n- B\n"];
    assert_reverted("CHANGELOG.md", template, versions, Some("\n### Fixed\n\n- B\n"));
}

#[test]
fn an_entry_that_was_edited_or_released_is_refused() {
    let template = "# Changelog\n\n## Unreleased\n\n@- Old\n";
    assert_reverted("CHANGELOG.md", template, ["- A\n", "- A, and more\n"], None);
    assert_reverted("CHANGELOG.md", template, ["- A\n", "## 1.1\n\n- A\n"], None);
}

#[test]
fn imports_are_removed_from_among_later_imports() {
    let template = "import abc\n@\nprint(1)\n";
    let versions = ["import csv\nimport os\n", "import csv\nimport json\nimport os\nimport re\n"];
    assert_reverted("app.py", template, versions, Some("import json\nimport re\n"));
    assert_reverted("lib.rs", "mod a;\n@", ["mod b;\n", "mod b;\nmod c;\n"], Some("mod c;\n"));
}

#[test]
fn the_other_changes_of_both_sides_are_applied() {
    let build_file = |imports: &str, first: u8, second: u8| {
        format!("import abc\n{imports}\nx = 0\nfirst = {first}\ny = 0\nz = 0\nsecond = {second}\n")
    };
    let versions = [
        build_file("import csv\n", 1, 0),
        build_file("import csv\nimport os\n", 1, 2),
        build_file("", 0, 0),
    ];
    let reverted = revert_file("app.py", versions.each_ref().map(String::as_bytes));
    assert_eq!(reverted.unwrap().content, build_file("import os\n", 0, 2));
}

#[test]
fn a_test_is_removed_before_or_after_a_later_test() {
    let [first, second] =
        ["a", "b"].map(|name| format!("\n#[test]\nfn {name}() {{\n    run_{name}();\n}}\n"));
    for current in [format!("{first}{second}"), format!("{second}{first}")] {
        assert_reverted("tests/all.rs", "use app::*;\n@", [&first, &current], Some(&second));
    }
}

#[test]
fn a_later_line_in_the_commits_own_function_is_refused() {
    let template = "def test_old():\n    assert old()\n@";
    let landed = "\n\ndef test_a():\n    assert a()\n";
    let current = format!("{landed}    assert b()\n");
    assert_reverted("test_app.py", template, [landed, &current], None);
}
