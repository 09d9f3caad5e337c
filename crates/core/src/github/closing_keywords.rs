//! GitHub closes an issue that a commit message or a pull request names after a word such as `fixes`.

use std::sync::LazyLock;

use regex::Regex;
use tickoff_util::text::compile_regex;

static CLOSING_REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(
        r"(?ix)
        (?<keyword> (?:\b|_) (?: close[sd]? | fix(?:e[sd])? | resolve[sd]? ) \b (?:\ *:)? )
        (?<reference> \s* (?: (?:[\w.-]+/[\w.-]+)?\# | gh- | \S+/(?:issues|pull)/ ) [0-9] )",
    )
});

/// Rewrites `Fixes #12` in `text` as `Fixes issue #12`, which only refers to the issue.
pub fn neutralize_closing_keywords(text: &str) -> String {
    CLOSING_REFERENCE.replace_all(text, "${keyword} issue${reference}").into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_keyword_is_separated_from_each_form_of_reference() {
        for (text, expected) in [
            ("Fixes #1, CLOSED: #2", "Fixes issue #1, CLOSED: issue #2"),
            ("resolve\n  acme/app#3", "resolve issue\n  acme/app#3"),
            ("fix: GH-4", "fix: issue GH-4"),
            ("closes https://host/a/b/issues/5", "closes issue https://host/a/b/issues/5"),
        ] {
            assert_eq!(neutralize_closing_keywords(text), expected);
            assert_eq!(neutralize_closing_keywords(expected), expected);
        }
    }

    #[test]
    fn other_references_are_unchanged() {
        let text = "Fix the prefix #1 of fixtures/a#2, and fix #include";
        assert_eq!(neutralize_closing_keywords(text), text);
    }
}
