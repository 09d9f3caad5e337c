use crate::separation::FileRole;
use crate::separation::test_support::{create_change, create_classifier};

#[test]
fn paths_have_roles_by_convention() {
    let classifier = create_classifier("pytest && ruff check", &[], &[]);
    for (paths, expected) in [
        (
            "tests/a.py pkg/test_a.py a_test.go src/a.test.ts src/__snapshots__/a.snap \
            src/a/tests.rs src/test/java/A.java spec/a_spec.rb pkg/testdata/a.md expected.txt \
            tests/fixtures/app/pytest.ini examples/a_test.go test.sh src/__mocks__/a.js",
            FileRole::Test,
        ),
        (
            "conftest.py tests/conftest.py pytest.ini jest.config.ts .cargo/config.toml ruff.toml \
            .config/nextest.toml sitecustomize.py",
            FileRole::CheckInput,
        ),
        (
            "README.md tests/README.md docs/testing.rst specs/a/spec.md LICENSE-MIT .gitignore \
            .github/workflows/test.yml examples/a.rs",
            FileRole::Documentation,
        ),
        (
            "src/latest.py src/testing/report.rs src/test_parser.rs src/spec.rs history.py \
            src/main/java/com/example/test/A.java src/docs/a.js requirements-test.txt mypy.ini",
            FileRole::Source,
        ),
    ] {
        for path in paths.split(' ') {
            assert_eq!(classifier.get_role(path), expected, "{path}");
        }
    }
}

#[test]
fn a_rust_file_is_a_test_if_its_module_is_declared_for_tests() {
    let paths = ["src/simulation.rs", "src/simulation/clock.rs", "src/plan.rs"];
    let changes = paths.map(|path| create_change(path, "a", "b"));
    let library = ("src/lib.rs", "#[cfg(test)]\npub(crate) mod simulation;\nmod plan;\n");
    let classifier = create_classifier("cargo test", &changes, &[library]);
    assert_eq!(
        paths.map(|path| classifier.get_role(path)),
        [FileRole::Test, FileRole::Test, FileRole::Source]
    );
}
