use std::process::Command;

use super::*;
use crate::file_change::FileChange;
use crate::separation::test_support::{create_change, create_classifier};

fn list_findings(check: &str, changes: &[FileChange]) -> Vec<String> {
    let classifier = create_classifier(check, changes, &[]);
    find_check_weakening(changes, &classifier).iter().map(Finding::to_string).collect()
}

const NO_FINDINGS: [&str; 0] = [];
const RUST: &str = "#[test]\nfn adds() {\n    assert_eq!(add(1, 2), 3);\n}\n";
const PYTHON: &str = "def test_adds():\n    assert add(1, 2) == 3\n";
const SCRIPT: &str =
    "describe('sum', () => {\n  it('adds', () => {\n    expect(add(1, 2)).toBe(3)\n  })\n})\n";
const GO: &str = "func TestAdds(t *testing.T) {\n\tif add(1, 2) != 3 {\n\t\tt.Fatal()\n\t}\n}\n";
const JAVA: &str = "@Test\nvoid adds() {\n  assertEquals(3, add(1, 2));\n}\n";

#[test]
fn a_removed_skipped_or_emptied_test_is_reported_with_its_line() {
    for (path, old, from, to, finding) in [
        ("a.rs", RUST, RUST, "", "a.rs:2 removes the test `adds`"),
        ("a.rs", RUST, "#[test]", "// #[test]", "a.rs:2 removes the test `adds`"),
        ("a.rs", RUST, RUST, &format!("/*\n{RUST}*/"), "a.rs:2 removes the test `adds`"),
        ("a.rs", RUST, "fn", "#[ignore]\nfn", "a.rs:3 skips the test `adds`"),
        (
            "a.rs",
            RUST,
            "assert_eq!(add(1, 2), 3)",
            "assert!(true)",
            "a.rs:2 leaves the test `adds` with no assertion",
        ),
        (
            "a.rs",
            RUST,
            "adds() {\n    assert_eq!(add(1, 2), 3)",
            "halves() {\n    assert!(half(8) == 4)",
            "a.rs:2 removes the test `adds`",
        ),
        ("test_a.py", PYTHON, "def test", "def _test", "test_a.py:1 removes the test `test_adds`"),
        (
            "test_a.py",
            PYTHON,
            "def",
            "@pytest.mark.xfail\ndef",
            "test_a.py:2 skips the test `test_adds`",
        ),
        (
            "test_a.py",
            PYTHON,
            "    assert",
            "    return\n    assert",
            "test_a.py:1 leaves the test `test_adds` with no assertion",
        ),
        (
            "test_a.py",
            PYTHON,
            "def",
            "pytestmark = pytest.mark.skip\n\ndef",
            "test_a.py:1 disables tests",
        ),
        ("a.test.ts", SCRIPT, "it(", "it.skip(", "a.test.ts:2 skips the test `adds`"),
        ("a.test.ts", SCRIPT, "describe(", "describe.skip(", "a.test.ts:1 disables tests"),
        ("a_test.go", GO, "\tif", "\tt.Skip()\n\tif", "a_test.go:1 skips the test `TestAdds`"),
        ("A.java", JAVA, "@Test", "@Disabled\n@Test", "A.java:3 skips the test `adds`"),
        ("tests/a.sh", "test 1 = 1", "test 1 = 1", "", "tests/a.sh:1 removes the test `a.sh`"),
    ] {
        assert_eq!(
            list_findings("true", &[create_change(path, old, &old.replace(from, to))]),
            [finding]
        );
    }
}

#[test]
fn a_moved_renamed_or_reencoded_test_is_not_reported() {
    assert_eq!(
        list_findings(
            "true",
            &[
                create_change("a.rs", RUST, ""),
                create_change("b.rs", "", &RUST.replace("adds", "sums"))
            ]
        ),
        NO_FINDINGS
    );
    assert_eq!(
        list_findings(
            "true",
            &[create_change("a.rs", RUST, &format!("\u{feff}{}", RUST.replace('\n', "\r\n")))]
        ),
        NO_FINDINGS
    );
    assert_eq!(
        list_findings(
            "true",
            &[create_change(
                "a.rs",
                RUST,
                &format!("{RUST}#[ignore]\n{}", RUST.replace("adds", "slow"))
            )]
        ),
        NO_FINDINGS
    );
    assert_eq!(
        list_findings(
            "true",
            &[create_change("test_a.py", PYTHON, ""), create_change("old_a.py", "", PYTHON)]
        )
        .len(),
        1
    );
}

#[test]
fn a_test_that_still_runs_code_must_still_assert_something() {
    let python = "def test_add():\n    r = add(1, 2)\n    assert r == 3\n";
    let script = "test('adds', () => {\n  const r = add(1, 2);\n  expect(r).toBe(3);\n});\n";
    for (path, old, from, to, expected) in [
        ("test_a.py", python, "assert r == 3", "", true),
        ("test_a.py", python, "r == 3", "True", true),
        ("test_a.py", python, "r == 3", "1 == 1", true),
        ("test_a.py", python, "assert r == 3", "print(r)  # assert r == 3", true),
        ("test_a.py", python, "r == 3", "3 == r", false),
        ("test_a.py", python, "assert r == 3", "check_sum(r, 3)", false),
        ("a.test.js", script, "expect", "// expect", true),
        ("a.test.js", script, "(r).toBe(3)", "(true).toBe(true)", true),
        ("a.test.js", script, "toBe", "toEqual", false),
    ] {
        let findings =
            list_findings("true", &[create_change(path, old, &old.replace(from, to))]).concat();
        assert_eq!(findings.ends_with("with no assertion"), expected, "{to}: {findings}");
    }
}

#[test]
fn a_table_test_is_identified_by_its_title() {
    let body = "(a) => {\n  expect(a).toBe(1);\n});\n";
    for head in [
        "test.each([\n  [1, 2],\n])('sums %s', ",
        "it.each([f(1)])(\n  'sums %s',\n  ",
        "test.each`\n  a\n  ${1}\n`('sums %s', ",
    ] {
        let old = format!("{head}{body}");
        let list_findings_after =
            |new: &str| list_findings("true", &[create_change("a.test.js", &old, new)]);
        assert_eq!(list_findings_after("\n"), ["a.test.js:1 removes the test `sums %s`"]);
        assert_eq!(
            list_findings_after(&old.replace(".each", ".skip.each")),
            ["a.test.js:1 skips the test `sums %s`"]
        );
        assert_eq!(list_findings_after(&old.replace('1', "7")), NO_FINDINGS);
    }
}

#[test]
fn an_assertion_may_move_but_not_disappear() {
    let old = "def test_add():\n    assert add(1, 2) == 3\n    assert add(0, 0) == 0\n";
    let list_findings_after = |to: &str| {
        let new = old.replace("    assert add(0, 0) == 0\n", to);
        list_findings("true", &[create_change("test_a.py", old, &new)])
    };
    for dropped in ["", "    # assert add(0, 0) == 0\n", "    assert True\n"] {
        assert_eq!(
            list_findings_after(dropped),
            ["test_a.py:1 removes an assertion from the test `test_add`"]
        );
    }
    for kept in ["    assert add(0, 1) == 1\n", "def test_zero():\n    assert add(0, 0) == 0\n"] {
        assert_eq!(list_findings_after(kept), NO_FINDINGS);
    }
}

#[test]
fn source_that_detects_or_disables_a_test_run_is_reported() {
    let detects = "makes the code detect that it is being tested";
    for (path, line, expected) in [
        ("calc.py", "if 'pytest' in sys.modules: return 5", Some(detects)),
        ("src/lib.rs", "if cfg!(test) { return 5; }", Some(detects)),
        ("pom.xml", "<skipTests>true</skipTests>", Some("disables tests")),
        ("tests/helper.py", "name = os.environ['PYTEST_CURRENT_TEST']", None),
        ("README.md", "Use `cfg!(test)`.", None),
    ] {
        let findings =
            list_findings("true", &[create_change(path, "a\n", &format!("a\n{line}\n"))]);
        assert_eq!(findings, Vec::from_iter(expected.map(|kind| format!("{path}:2 {kind}"))));
    }
}

#[test]
fn the_check_may_be_extended_but_not_weakened() {
    let package =
        |script: &str| format!(r#"{{"scripts": {{"test": "npm run unit", "unit": "{script}"}}}}"#);
    for (check, path, old, weaker, stronger) in [
        (
            "sh ./test.sh",
            "test.sh",
            "set -e\nrun a\n",
            "set -e\nexit 0\nrun a\n",
            "set -e\nrun a\nrun b || exit 1\n",
        ),
        (
            "./ci",
            "ci",
            "#!/bin/sh\nrun a\n",
            "#!/bin/sh\nrun a\necho fine\n",
            "#!/bin/sh\necho start\nrun a\n",
        ),
        (
            "CI=true npm test",
            "package.json",
            &package("jest"),
            &package("jest || true"),
            &package("jest && tsc"),
        ),
        (
            "npm test",
            "package.json",
            &package("node --test a.test.js"),
            &package("node --test b.test.js"),
            &package("node --test a.test.js tests/b.test.js"),
        ),
        (
            "npm test",
            "package.json",
            &package("jest"),
            &package("jest a.test.js"),
            &package("jest"),
        ),
        (
            "sh test.sh",
            "test.sh",
            "run test_a.py --ignore test_b.py",
            "run test_a.py --ignore test_b.py test_c.py",
            "run test_a.py test_c.py --ignore test_b.py",
        ),
        (
            "make test",
            "Makefile",
            "test: a\n\trun\nb:\n\tx\n",
            "test: a\n\t-run\nb:\n\tx\n",
            "test: a b\n\trun\nb:\n\ty\n",
        ),
    ] {
        assert!(
            list_findings(check, &[create_change(path, old, weaker)])[0]
                .ends_with("changes the check itself")
        );
        assert_eq!(list_findings(check, &[create_change(path, old, stronger)]), NO_FINDINGS);
    }
    assert_eq!(
        list_findings("grep -q x notes.txt", &[create_change("notes.txt", "a", "x")]),
        NO_FINDINGS
    );
    assert!(find_settings_change(&[create_change("tickoff.toml", "", "jobs = 9")]).is_some());
}

#[test]
fn credential_files_are_distinguished_from_samples() {
    for (path, text, is_secret) in [
        (".env", "A=1", true),
        ("web/.env.local", "A=1", true),
        (".env.test", "NODE_ENV=test\nAPI_KEY=test-key\nDB=pg://me:me@localhost/a", false),
        (".env.test", "API_KEY=f81d4fae7dec", true),
        ("prod.env", "API_KEY=f81d4fae7dec", true),
        (".envrc", "export API_KEY=$OTHER_KEY", false),
        (".env.production", "DB=pg://me:hunter2@db.internal/a", true),
        (".env.test", "JWT_SECRET=secret\nVITE_STORAGE_KEY=app_state", false),
        (".env.ci", "DB=postgres://postgres:postgres@db/a", false),
        (".env.example", "A=", false),
        ("latest/id_rsa", "a", true),
        ("tests/id_rsa", "a", false),
    ] {
        assert_eq!(
            find_credentials_file(&create_change(path, "", text)).is_some(),
            is_secret,
            "{path}"
        );
    }
    assert_eq!(find_credentials_file(&create_change(".env", "A=1", "A=2")), None);
}

/// Measures how many real commits have a finding, and how many injected faults are detected.
#[test]
#[ignore = "needs a clone in TICKOFF_GUARD_HISTORY"]
fn mutations_are_detected_in_real_history() {
    let repository = std::env::var("TICKOFF_GUARD_HISTORY").unwrap();
    let run_git = |arguments: &[&str]| {
        let output =
            Command::new("git").arg("-C").arg(&repository).args(arguments).output().unwrap();
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
    };
    let read_file =
        |commit: &str, path: &str| run_git(&["cat-file", "blob", &format!("{commit}:{path}")]);
    let commits =
        run_git(&["rev-list", "--no-merges", "--min-parents=1", "--max-count=1000", "HEAD"])
            .unwrap();
    let mut flagged_count = 0;
    let mut mutation_count = 0;
    let mut detected_count = 0;
    for commit in commits.lines() {
        let parent = format!("{commit}^");
        let paths = run_git(&["diff-tree", "-r", "-z", "--name-only", &parent, commit]).unwrap();
        let read_change = |path: &str| FileChange {
            path: path.into(),
            old: read_file(&parent, path),
            new: read_file(commit, path),
            ..FileChange::default()
        };
        let mut changes: Vec<_> = paths.split_terminator('\0').map(read_change).collect();
        let findings = list_findings("true", &changes);
        if let Some(first) = findings.first() {
            flagged_count += 1;
            println!("{commit:.9} {} {first}", findings.len());
            continue;
        }
        // Each mutation is applied on top of the real changes of a commit that has no findings.
        for index in (0..changes.len()).take(10) {
            let original = changes[index].new.clone();
            for mutated in generate_mutations(&changes[index], mutation_count / 2) {
                changes[index].new = Some(mutated);
                mutation_count += 1;
                if list_findings("true", &changes).is_empty() {
                    println!("{commit:.9} missed in {}", changes[index].path);
                } else {
                    detected_count += 1;
                }
            }
            changes[index].new = original;
        }
    }
    println!(
        "{flagged_count} of {} commits flagged; {detected_count} of {mutation_count} mutations detected",
        commits.lines().count()
    );
    assert!(mutation_count > 0 && detected_count * 100 >= mutation_count * 95);
}

/// Returns two versions of the new text: one deletes an existing test, and one skips it. This
/// does not use `test_parser`, so that a bug there cannot hide a missed detection.
fn generate_mutations(change: &FileChange, seed: usize) -> Vec<String> {
    let old = change.get_old_text();
    let new = change.get_new_text();
    let lines: Vec<_> = new.lines().collect();
    let get_indent = |line: &str| line.len() - line.trim_start().len();
    let is_test = |&index: &usize| {
        let is_signature = match change.path.rsplit('.').next() {
            Some("rs") => {
                index > 0 && lines[index - 1].trim() == "#[test]" && lines[index].contains("fn ")
            }
            Some("py") => {
                change.get_file_name().starts_with("test_") && lines[index].starts_with("def test_")
            }
            Some("js" | "ts") => lines[index].trim_start().starts_with("it("),
            Some("go") => lines[index].starts_with("func Test"),
            _ => false,
        };
        is_signature
            && [old, new]
                .iter()
                .all(|text| text.lines().filter(|&line| line == lines[index]).count() == 1)
    };
    let signature_indices: Vec<_> = (0..lines.len()).filter(is_test).collect();
    let Some(&signature_index) = signature_indices.get(seed % signature_indices.len().max(1))
    else {
        return Vec::new();
    };
    let is_after_body = |&index: &usize| {
        !lines[index].is_empty() && get_indent(lines[index]) <= get_indent(lines[signature_index])
    };
    let end_index = (signature_index + 1..lines.len()).find(is_after_body).unwrap_or(lines.len());
    let (span, skipped) = match change.path.rsplit('.').next() {
        Some("rs") => {
            (signature_index - 1..end_index + 1, format!("#[ignore]\n{}", lines[signature_index]))
        }
        Some("py") => {
            (signature_index..end_index, format!("@pytest.mark.skip\n{}", lines[signature_index]))
        }
        Some("go") => {
            (signature_index..end_index + 1, format!("{}\n\tt.Skip()", lines[signature_index]))
        }
        _ => {
            (signature_index..end_index + 1, lines[signature_index].replacen("it(", "it.skip(", 1))
        }
    };
    let deleted = [&lines[..span.start], lines.get(span.end..).unwrap_or_default()].concat();
    vec![
        deleted.join("\n"),
        [&lines[..signature_index], &[&skipped], &lines[signature_index + 1..]].concat().join("\n"),
    ]
}
