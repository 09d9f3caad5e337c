use super::{separate_change, separate_changes};
use crate::separation::FileContent;
use crate::separation::conventions::lists_dependencies;
use crate::separation::test_support::create_change;

/// Changes `SOURCE` and `TEST` in `template` from 1 to 2, and expects each tree to have one of both.
fn assert_splices(check: &str, path: &str, template: &str) {
    let fill = |source, test| template.replace("SOURCE", source).replace("TEST", test);
    let file = separate_change(check, path, &fill("1", "1"), &fill("2", "2"));
    assert_eq!(file.with_old_tests, FileContent::Spliced(fill("2", "1")));
    assert_eq!(file.with_new_tests, FileContent::Spliced(fill("1", "2")));
    assert!(file.is_edit && !file.is_inseparable, "{template}");

    let source_change = separate_change(check, path, &fill("1", "1"), &fill("2", "1"));
    assert!(!source_change.is_edit, "{template}");
    assert_eq!([file.changes_source, source_change.changes_source], [!lists_dependencies(path); 2]);
    let test_change = separate_change(check, path, &fill("1", "1"), &fill("1", "2"));
    assert!(test_change.is_edit && !test_change.changes_source, "{template}");
}

#[test]
fn inline_tests_and_doctests_are_spliced() {
    for template in [
        "fn a() { SOURCE }\n\n#[cfg(test)]\nmod tests {\n    #[test]\n    fn b() { TEST }\n}\n",
        "#[test]\nfn b() { TEST }\nconst A: B = B { a: SOURCE };\n",
        "impl A {\n    fn a() { SOURCE }\n    #[cfg(test)]\n    fn b() { TEST }\n}\n",
        "m! { SOURCE }\nproptest! {\n    #[test]\n    fn b() { TEST }\n}\n",
        "/// ```\n/// assert_eq!(a(), TEST);\n/// ```\n#[inline]\npub fn a() { SOURCE }\n",
    ] {
        assert_splices("cargo test", "src/lib.rs", template);
    }
    let python =
        "def a():\n    \"\"\"Returns.\n\n    >>> a()\n    TEST\n    \"\"\"\n    return SOURCE\n";
    assert_splices("pytest --doctest-modules", "calc.py", python);
}

#[test]
fn settings_in_manifests_and_makefiles_are_spliced() {
    for (check, path, template) in [
        (
            "npm test",
            "package.json",
            "{\n  \"version\": \"SOURCE\",\n  \"scripts\": { \"test\": \"a TEST\" }\n}\n",
        ),
        ("jest", "package.json", r#"{"jest": {"bail": TEST}, "version": "SOURCE"}"#),
        (
            "pytest",
            "pyproject.toml",
            "[tool.pytest.ini_options]\na = TEST\n\n[tool.ruff]\nb = SOURCE\n",
        ),
        ("ruff check", "pyproject.toml", "[project]\na = SOURCE\n[tool.ruff.lint]\nb = TEST\n"),
        ("pytest", "setup.cfg", "[metadata]\nversion = SOURCE\n[tool:pytest]\naddopts =\n  TEST\n"),
        ("cargo clippy", "Cargo.toml", "[package]\na = SOURCE\n[lints.clippy]\nb = TEST\n"),
        (
            "make test",
            "Makefile",
            "app: a.c\n\tcc -OSOURCE -o app\ntest: app unit\nunit:\n\trun TEST\n",
        ),
        ("make test", "Makefile", "A = SOURCE\nB := TEST\nC = $(B)\ntest:\n\trun $(C)\n"),
    ] {
        assert_splices(check, path, template);
    }
}

#[test]
fn added_and_removed_sections_leave_well_formatted_text() {
    for (check, path, without, with) in [
        (
            "cargo test",
            "src/a.rs",
            "fn a() {}\n",
            "fn a() {}\n\n/// Tests.\n#[cfg(test)]\nmod tests {\n    #[test]\n    fn b() {}\n}\n",
        ),
        (
            "pytest",
            "pyproject.toml",
            "[project]\na = 1\n",
            "[project]\na = 1\n\n[tool.pytest]\nb = 1\n",
        ),
        ("jest", "package.json", "{\n  \"a\": 1\n}\n", "{\n  \"a\": 1,\n  \"jest\": {}\n}\n"),
        ("make", "Makefile", "test:\n\trun\n", "test:\n\trun\n\n.IGNORE:\n"),
    ] {
        let file = separate_change(check, path, without, with);
        assert_eq!(file.with_old_tests, FileContent::Spliced(without.into()));
        assert_eq!(file.with_new_tests, FileContent::Spliced(with.into()));
    }
}

#[test]
fn an_added_lifecycle_script_is_an_edit_and_an_unrelated_one_is_not() {
    let old = r#"{"scripts": {"test": "jest"}}"#;
    for (name, expected) in [("pretest", true), ("start", false)] {
        let new = format!(r#"{{"scripts": {{"test": "jest", "{name}": "a"}}}}"#);
        assert_eq!(separate_change("npm test", "package.json", old, &new).is_edit, expected);
    }
}

#[test]
fn an_edit_that_cannot_be_undone_alone_is_inseparable() {
    for (path, old, new) in [
        ("Cargo.toml", "[lib]\n", "[lib]\ntest = false\n"),
        ("pyproject.toml", "[tool]\n", "[tool]\npytest.ini_options.addopts = '-k a'\n"),
        ("src/a.rs", "#[test]\nfn a() {}\n", ""),
        ("src/a.rs", "mod a {\n#[test]\nfn b() {}\n}\n", "mod c {}\n"),
        ("src/a.rs", "#[test]\nfn a() {}\n", "#[test]\nfn a() {\n"),
    ] {
        assert!(separate_change("true", path, old, new).is_inseparable, "{new}");
    }
}

#[test]
fn inline_tests_may_move_with_their_source() {
    let text = "fn a() {}\n#[cfg(test)]\nmod tests {\n#[test]\nfn b() {}\n}\n";
    let changes = [create_change("src/a.rs", text, ""), create_change("src/b.rs", "", text)];
    for file in separate_changes("true", &changes) {
        assert_eq!((file.is_edit, file.changed_tests), (false, vec![]));
    }
}

#[test]
fn the_old_source_gets_new_dependencies_only_for_tests() {
    for (table, expected) in
        [("dev-dependencies", FileContent::New), ("dependencies", FileContent::Old)]
    {
        let changes = [
            create_change("Cargo.toml", "[package]\n", &format!("[package]\n[{table}]\na = '1'\n")),
            create_change("Cargo.lock", "b\n", "a\nb\n"),
        ];
        for file in separate_changes("true", &changes) {
            assert_eq!(file.with_new_tests, expected, "{table}");
        }
    }
}
