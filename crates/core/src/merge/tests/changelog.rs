//! Changelog entries and headings.

use super::*;

const PATH: &str = "CHANGELOG.md";
const LIST: &str = "# Changelog\n\n## Unreleased\n\n- old\n@\n## 1.0\n\n- first\n";
const EMPTY_RELEASE: &str = "# Changelog\n\n## Unreleased\n\n@## 1.0\n\n- first\n";
const NO_RELEASE: &str = "# Changelog\n\n@## 1.0\n\n- first\n";

#[test]
fn entries_of_both_sides_are_kept_once() {
    for (template, sides, expected) in [
        (LIST, ["- a\n", "- b\n"], "- a\n- b\n"),
        (LIST, ["- a\n  more\n", "- b\n  more\n"], "- a\n  more\n- b\n  more\n"),
        (LIST, ["- a\n- both\n", "- both\n- b\n"], "- a\n- both\n- b\n"),
        (LIST, ["  - a\n", "  - b\n"], "  - a\n  - b\n"),
        (LIST, ["\n- a\n", "\n- b\n"], "\n- a\n\n- b\n"),
        (EMPTY_RELEASE, ["- a\n\n", "- b\n\n"], "- a\n- b\n\n"),
        ("Changes\n@", ["T1 is done\n", "T2 is done\n"], "T1 is done\nT2 is done\n"),
        ("@", ["# Changelog\n\n- a\n", "# Changelog\n\n- b\n"], "# Changelog\n\n- a\n- b\n"),
    ] {
        assert_merged(PATH, template, sides, expected);
    }
}

#[test]
fn a_heading_that_both_sides_add_is_kept_once() {
    for (template, sides, expected) in [
        (NO_RELEASE, ["## 1.1\n\n- a\n\n", "## 1.1\n\n- b\n\n"], "## 1.1\n\n- a\n- b\n\n"),
        (NO_RELEASE, ["1.1\n---\n\n- a\n\n", "1.1\n---\n\n- b\n\n"], "1.1\n---\n\n- a\n- b\n\n"),
        (
            NO_RELEASE,
            ["## Unreleased\n\n### Added\n- a\n\n", "## Unreleased\n\n### Fixed\n- b\n\n"],
            "## Unreleased\n\n### Added\n- a\n\n### Fixed\n- b\n\n",
        ),
        (
            EMPTY_RELEASE,
            ["### Added\n\n- a\n\n### Fixed\n\n- c\n\n", "### Added\n\n- b\n\n"],
            "### Added\n\n- a\n- b\n\n### Fixed\n\n- c\n\n",
        ),
        (LIST, ["\n### Fixed\n\n- a\n", "- b\n"], "- b\n\n### Fixed\n\n- a\n"),
    ] {
        assert_merged(PATH, template, sides, expected);
    }
}

#[test]
fn sides_that_disagree_on_a_release_or_on_the_structure_are_refused() {
    for (template, sides) in [
        (NO_RELEASE, ["## 1.1\n\n- a\n\n", "## 1.0.1\n\n- b\n\n"]),
        (NO_RELEASE, ["## 1.1\n\n- a\n\n", "## Unreleased\n\n- b\n\n"]),
        ("## Unreleased\n\n@- old\n", ["## 1.1\n\n", "- b\n"]),
        ("## Unreleased\n\n@- old\n", ["### Added\n\n- a\n", "- b\n"]),
        (EMPTY_RELEASE, ["### Added\n- a\n\n", "#### Fixed\n- b\n\n"]),
        (NO_RELEASE, ["## 1.1\n\nNo date yet.\n\n- a\n\n", "## 1.1\n\nNo date yet.\n\n"]),
        (LIST, ["  and a\n", "  and b\n"]),
        (LIST, ["  - a\n", "- b\n"]),
        (LIST, ["```\na\n```\n", "```\nb\n```\n"]),
    ] {
        assert_refused(PATH, template, sides);
    }
}

#[test]
fn an_entry_is_not_added_to_a_release_that_the_other_side_has_published() {
    let versions =
        ["## Unreleased\n\n- old\n", "## 1.1\n\n- old\n- a\n", "## Unreleased\n\n- old\n- b\n"];
    assert_eq!(merge_texts(PATH, versions), None);
}

#[test]
fn an_entry_does_not_move_to_another_parent() {
    assert_refused(PATH, "- Parser\n  - old\n@", ["  - a\n- Lexer\n  - c\n", "  - b\n"]);
    assert_refused(PATH, NO_RELEASE, ["## 1.1\n\n- a\n\n", "## 1.1\n\n  - b\n\n"]);
}

#[test]
fn paragraphs_stay_separate_and_lose_no_line() {
    let template = "# Changelog\n\nOld.\n@";
    let sides = ["\nAdds a,\nand c.\n", "\nAdds b.\n"];
    assert_merged(PATH, template, sides, &sides.concat());
    assert_refused(PATH, template, ["\nAdds a.\nSee the docs.\n", "\nAdds b.\nSee the docs.\n"]);
}
