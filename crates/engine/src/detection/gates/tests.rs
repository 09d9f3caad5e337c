use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::{Value, json};

use super::*;
use crate::detection::tests::{Files, create_directory};
use crate::detection::{detect_project_checks, is_gate_input};

const PYTEST_MODULE: (&str, &str) = ("tests/test_a.py", "def test_a(): pass");
const RUFF_CONFIG: (&str, &str) = ("ruff.toml", "");
const RUFF: &str = "ruff check --no-fix --no-fix-only .";
const CLIPPY: &str = "cargo clippy --workspace --all-targets -- -D warnings";
const PRE_COMMIT_CONFIG: (&str, &str) = (
    ".pre-commit-config.yaml",
    "repos:
  - repo: https://example.invalid/hooks
    hooks:
      - id: ruff-check # lint
      - id: check-yaml
      - id: no-commit-to-branch
  - repo: local
    hooks:
      - id: unit
        entry: python -m pytest -q
        language: system
      - id: spelling
        entry: cspell
        language: node
",
);

/// Returns the gates of a repository with `files`. Files named `pre-commit` are executable.
fn detect_gates(files: Files, is_in_place: bool) -> Vec<String> {
    let directory = create_directory(files);
    let checkout_root = directory.path();
    let run_git = |arguments: &[&str]| {
        let status = Command::new("git").args(arguments).current_dir(checkout_root).status();
        assert!(status.unwrap().success());
    };
    run_git(&["init", "--quiet", "--template="]);
    let is_husky = checkout_root.join(".husky").exists();
    run_git(&["config", "core.hooksPath", if is_husky { ".husky/_" } else { ".git/hooks" }]);
    for (name, _) in files.iter().filter(|(name, _)| name.ends_with("/pre-commit")) {
        std::fs::set_permissions(checkout_root.join(name), PermissionsExt::from_mode(0o755))
            .unwrap();
    }
    let mut project = ProjectFiles::with_untracked_files(checkout_root);
    project.has_program = |_| true;
    let location =
        if is_in_place { GateLocation::InPlace } else { GateLocation::Slot { checkout_root } };
    detect_project_gates(&project, &detect_project_checks(&project), location)
}

#[track_caller]
fn assert_gates(files: Files, expected: &[&str]) {
    assert_eq!(detect_gates(files, false), expected, "{files:?}");
    assert!(expected.is_empty() || files.iter().any(|(name, _)| is_gate_input(Path::new(name))));
}

/// Returns a `package.json` with `scripts`, and a `test` script unless they have one.
fn build_manifest(mut scripts: Value) -> String {
    scripts.as_object_mut().unwrap().entry("test").or_insert("jest".into());
    json!({"scripts": scripts, "devDependencies": {"eslint": "9"}}).to_string()
}

#[test]
fn a_tool_is_a_gate_only_if_the_project_configures_it() {
    assert_gates(&[("Cargo.toml", "")], &[]);
    assert_gates(&[("Cargo.toml", ""), ("rustfmt.toml", "")], &["cargo fmt --all --check"]);
    assert_gates(&[("Cargo.toml", "[workspace.lints.clippy]")], &[CLIPPY]);
    let workflow = "components: rustfmt\n- run: cargo clippy\n# - run: cargo fmt";
    assert_gates(&[("Cargo.toml", ""), (".github/workflows/ci.yml", workflow)], &[CLIPPY]);

    assert_gates(&[PYTEST_MODULE], &[]);
    assert_gates(&[PYTEST_MODULE, RUFF_CONFIG], &[RUFF]);
    let pyproject = ("pyproject.toml", "[tool.ruff.format]\n[tool.mypy]");
    assert_gates(&[PYTEST_MODULE, pyproject], &[RUFF, "ruff format --check .", "mypy ."]);
    let setup_config = ("setup.cfg", "[flake8]\n[mypy]\nfiles = src");
    assert_gates(&[PYTEST_MODULE, setup_config], &["flake8", "mypy"]);
    let setup_config = ("setup.cfg", "[mypy]\n[options]\npackages = find:");
    assert_gates(&[PYTEST_MODULE, setup_config], &["mypy ."]);
    assert_gates(
        &[PYTEST_MODULE, ("pyproject.toml", "[tool.black]"), ("uv.lock", "")],
        &["uv run --no-sync black --check ."],
    );

    let go_files = [("go.mod", ""), ("a.go", ""), (".golangci.yml", "")];
    assert_gates(&go_files, &["golangci-lint run --fix=false"]);
}

#[test]
fn a_project_without_tests_has_no_gates() {
    assert_gates(&[RUFF_CONFIG, PRE_COMMIT_CONFIG], &[]);
}

#[test]
fn only_scripts_that_are_read_only_and_exit_are_gates() {
    for (scripts, expected) in [
        (json!({"lint": "eslint .", "types": "tsc --noEmit", "build": "tsc"}), "lint types"),
        (json!({"format": "prettier --check ."}), "format"),
        (json!({"lint": "npx eslint ."}), "lint"),
        (json!({"lint": "npm run lint && node lint.js"}), "lint"),
        (json!({"lint": "eslint --fix ."}), ""),
        (json!({"lint": "eslint .", "prelint": "prettier --write ."}), ""),
        (json!({"lint": "npm run js -- --fix", "js": "eslint ."}), ""),
        (json!({"lint": "run-s lint:*", "lint:js": "eslint .", "lint:fix": "eslint --fix"}), ""),
        (json!({"lint": "npx --yes oxlint"}), ""),
        (json!({"lint": "deno fmt"}), ""),
        (json!({"format": "node format.js"}), ""),
        (json!({"typecheck": "tsc"}), ""),
        (json!({"typecheck": "tsc --noEmit --watch"}), ""),
        (json!({"lint": 5}), ""),
    ] {
        assert_script_gates(scripts, expected);
    }
    let manifest = build_manifest(json!({"types": "tsc"}));
    assert_gates(
        &[("package.json", &manifest), ("tsconfig.json", r#"{"noEmit": true}"#), ("yarn.lock", "")],
        &["CI=true yarn run types"],
    );
}

#[test]
fn a_script_that_repeats_the_tests_or_another_gate_is_omitted() {
    for (scripts, expected) in [
        (json!({"lint": "node lint.js", "test": "npm run lint && jest"}), ""),
        (json!({"lint": "eslint .", "pretest": "eslint src"}), ""),
        (json!({"lint": "eslint . && tsc --noEmit", "typecheck": "tsc --noEmit"}), "lint"),
        (json!({"lint": "eslint .", "check": "node audit.js && npm test"}), "lint"),
        (json!({"lint": "node lint.js", "test": "node test.js"}), "lint"),
    ] {
        assert_script_gates(scripts, expected);
    }
    let makefile = ("Makefile", "test: lint\n\t./run-tests\nlint:\n\t@ruff check .");
    assert_gates(&[RUFF_CONFIG, makefile], &[]);
    assert_gates(&[RUFF_CONFIG, ("Makefile", "test:\n\tpip install ruff\n\t./run-tests")], &[RUFF]);
}

#[track_caller]
fn assert_script_gates(scripts: Value, expected_names: &str) {
    let names = expected_names.split_whitespace();
    let expected: Vec<_> = names.map(|name| format!("CI=true npm run {name}")).collect();
    let manifest = build_manifest(scripts);
    assert_eq!(detect_gates(&[("package.json", &manifest)], false), expected, "{manifest}");
}

#[test]
fn a_workspace_script_is_omitted_if_a_member_rewrites_files() {
    let root = r#"{"workspaces": ["p/*"], "scripts": {"test": "jest", "lint": "turbo run lint"}}"#;
    for (script, expected) in [("eslint .", &["CI=true npm run lint"][..]), ("eslint --fix", &[])] {
        let member = build_manifest(json!({"lint": script}));
        assert_gates(&[("package.json", root), ("p/a/package.json", &member)], expected);
    }
}

#[test]
fn a_subproject_has_its_own_gates() {
    let manifest = build_manifest(json!({"lint": "eslint ."}));
    assert_gates(
        &[PYTEST_MODULE, RUFF_CONFIG, ("web/package.json", &manifest)],
        &[RUFF, "(cd web && CI=true npm run lint)"],
    );
}

#[test]
fn pre_commit_skips_the_hooks_that_run_elsewhere_and_is_no_gate_in_place() {
    let files = [PYTEST_MODULE, RUFF_CONFIG, PRE_COMMIT_CONFIG];
    let command = "GIT_ALLOW_PROTOCOL=file PIP_NO_INDEX=1 \
        SKIP='ruff-check,no-commit-to-branch,unit,spelling' pre-commit run --all-files";
    assert_gates(&files, &[RUFF, command]);
    assert_eq!(detect_gates(&files, true), [RUFF]);
}

#[test]
fn a_tool_that_the_commit_hook_runs_is_omitted_unless_in_place() {
    let hook = (".git/hooks/pre-commit", "ARGS=(hook-impl --config=.pre-commit-config.yaml)");
    let files = [PYTEST_MODULE, RUFF_CONFIG, ("mypy.ini", ""), PRE_COMMIT_CONFIG, hook];
    assert_gates(&files, &["mypy ."]);
    assert_eq!(detect_gates(&files, true), [RUFF, "mypy ."]);

    let manifest = build_manifest(json!({"lint": "eslint .", "types": "tsc --noEmit"}));
    let files = [
        ("package.json", manifest.as_str()),
        (".husky/_/pre-commit", ". h"),
        (".husky/pre-commit", "npx lint-staged"),
        (".lintstagedrc", r#"{"*.js":["prettier --write","eslint --fix"]}"#),
    ];
    assert_gates(&files, &["CI=true npm run types"]);
}
