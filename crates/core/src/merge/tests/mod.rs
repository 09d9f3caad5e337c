//! Tests of the merge rules. Each case inserts both sides' lines at the `@` of a template.

mod changelog;
mod lock_files;
mod revert;
mod source;
mod text;

use super::*;

/// Returns the merge of the files in which `ours` and `theirs` replace the `@` of `template`.
fn merge_insertions(path: &str, template: &str, [ours, theirs]: [&str; 2]) -> Option<String> {
    let versions = ["", ours, theirs].map(|lines| template.replacen('@', lines, 1));
    merge_texts(path, versions.each_ref().map(String::as_str))
}

fn merge_texts(path: &str, versions: [&str; 3]) -> Option<String> {
    merge_file(path, versions.map(str::as_bytes)).map(|merged| merged.content)
}

/// Asserts that `sides` merge to `expected`, with LF and with CRLF.
#[track_caller]
fn assert_merged(path: &str, template: &str, sides: [&str; 2], expected: &str) {
    for newline in ["\n", "\r\n"] {
        let [template, ours, theirs, expected] =
            [template, sides[0], sides[1], expected].map(|text| text.replace('\n', newline));
        let merged = merge_insertions(path, &template, [&ours, &theirs]);
        assert_eq!(merged, Some(template.replacen('@', &expected, 1)), "{sides:?}");
    }
}

#[track_caller]
fn assert_refused(path: &str, template: &str, [first, second]: [&str; 2]) {
    for sides in [[first, second], [second, first]] {
        assert_eq!(merge_insertions(path, template, sides), None, "{sides:?}");
    }
}

#[test]
fn changelogs_and_lock_files_are_mergeable_by_rule() {
    let mergeable = "CHANGELOG.md web/Changelog.md CHANGES CHANGES.rst History.md NEWS \
        RELEASE_NOTES.md CHANGELOG-1.2.md Cargo.lock web/package-lock.json go.sum";
    let others = "README.md src/history.rs bin/changelog debian/changelog docs/news-feed.md \
        tests/data/CHANGELOG.md tests/old/Cargo.lock Gemfile.lock src/lib.rs";
    assert_eq!(mergeable.split(' ').find(|path| !is_mergeable_by_rule(path)), None);
    assert_eq!(others.split(' ').find(|path| is_mergeable_by_rule(path)), None);
}
