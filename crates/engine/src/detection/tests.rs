use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;
use tickoff_util::shell_command::ShellCommand;

use super::retained_checks::select_retained_checks;
use super::*;

pub(super) type Files<'a> = &'a [(&'a str, &'a str)];

const TESTED_PACKAGE: &str = "\u{feff}{\"scripts\": {\"test\": \"jest\"}}";
const WORKSPACE: (&str, &str) = ("package.json", r#"{"workspaces": ["p/*"]}"#);
const MEMBER: (&str, &str) = ("p/a/package.json", TESTED_PACKAGE);
const PYTEST_MODULE: (&str, &str) = ("tests/test_a.py", "def test_a(): pass");
const NPM_CI: &str = "npm ci --no-audit --no-fund";

pub(super) fn create_directory(files: Files) -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    for (name, content) in files {
        let path = directory.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }
    directory
}

/// Returns the check and the setup, each empty if none is detected.
fn detect_commands(mut project: ProjectFiles) -> [String; 2] {
    project.has_program = |_| true;
    [
        detect_project_checks(&project).join(" && "),
        detect_project_setup(&project).unwrap_or_default(),
    ]
}

fn detect_in_subdirectory(subdirectory: &str, files: Files) -> [String; 2] {
    let root = create_directory(&[files, &[(".git/HEAD", "")]].concat());
    detect_commands(ProjectFiles::with_untracked_files(&root.path().join(subdirectory)))
}

#[track_caller]
fn assert_detects(files: Files, check: &str, setup: &str) {
    assert_eq!(detect_in_subdirectory("", files), [check, setup]);
    let is_input = |(name, _): &(&str, &str)| is_detection_input(Path::new(name));
    assert!(files.iter().any(is_input), "no file of {files:?} triggers detection");
}

#[test]
fn each_ecosystem_has_a_check() {
    assert_detects(
        &[("Cargo.toml", ""), ("go.mod", ""), ("a.go", ""), ("Makefile", "test:")],
        "cargo test --workspace && go test ./...",
        "",
    );
    assert_detects(
        &[("Cargo.toml", ""), ("Cargo.lock", "")],
        "cargo test --workspace --locked",
        "",
    );
    assert_detects(&[("pom.xml", ""), ("core/pom.xml", "")], "mvn --batch-mode test", "");
    assert_detects(&[("build.gradle.kts", "")], "gradle --no-daemon test", "");
    assert_detects(&[("settings.gradle", ""), ("gradlew", "")], "sh gradlew --no-daemon test", "");
    assert_detects(&[("App.csproj", "")], "dotnet build && dotnet test", "");
    assert_detects(
        &[("App.csproj", ""), ("App.sln", "")],
        "dotnet build App.sln && dotnet test App.sln",
        "",
    );
    assert_detects(&[("Package.swift", ".testTarget(")], "swift test", "");
    assert_detects(&[("Package.swift", "")], "swift build", "");
    assert_detects(&[("mix.exs", "")], "mix test", "mix deps.get");
    assert_detects(
        &[("Gemfile", ""), ("Gemfile.lock", ""), ("spec/a_spec.rb", "")],
        "bundle exec rspec",
        "BUNDLE_FROZEN=true bundle install",
    );
    assert_detects(
        &[("Gemfile", ""), ("Rakefile", ""), ("test/a_test.rb", "")],
        "bundle exec rake test",
        "bundle install",
    );
    assert_detects(
        &[("composer.json", "{}"), ("phpunit.xml.dist", "")],
        "vendor/bin/phpunit",
        "composer install --no-interaction",
    );
    assert_detects(&[("deno.jsonc", "// a\n{\"tasks\": {\"test\": \"x\"}}")], "deno task test", "");
    assert_detects(&[("deno.json", "{}"), ("a_test.ts", "")], "deno test --allow-all", "");
    assert_detects(&[("Makefile", "all:\r\ntest: all\r\n")], "make test", "");
    assert_detects(&[("justfile", "@test *args: build\n  true")], "just test", "");
}

#[test]
fn a_project_without_tests_has_no_check() {
    for file in [
        ("Makefile", "test := 1\ntests:"),
        ("justfile", "test := '1'\ntest name:\ntest-all:"),
        ("package.json", r#"{"scripts": {"test": "echo no test specified"}}"#),
        ("pyproject.toml", "[tool.pytest.ini_options]"),
        ("pyproject.toml", "[tool.pytest.ini_options]\npython_files = ['test_*.py']"),
        ("requirements.txt", "sphinx"),
        ("go.mod", ""),
        ("Gemfile", ""),
        ("composer.json", "{}"),
        ("deno.json", "{}"),
    ] {
        assert_detects(&[file], "", "");
    }
}

#[test]
fn untracked_and_ignored_files_are_not_considered() {
    let root = create_directory(&[
        (".gitignore", "go.work\nCargo.lock\n"),
        ("go.work", "use (\n.\n./scratch\n)"),
        ("go.mod", ""),
        ("a.go", ""),
        ("Cargo.toml", ""),
        ("Cargo.lock", ""),
        ("scratch/go.mod", ""),
        ("scratch/a.go", ""),
    ]);
    let mut git = Command::new("sh");
    git.args(["-c", "git init -q && git add .gitignore go.mod a.go Cargo.toml"]).current_dir(&root);
    assert!(git.status().unwrap().success());
    let [check, _] = detect_commands(ProjectFiles::with_tracked_files(root.path()));
    assert_eq!(check, "cargo test --workspace && go test ./...");
    let [check, _] = detect_commands(ProjectFiles::with_untracked_files(root.path()));
    assert_eq!(check, "cargo test --workspace --locked && go test ./... ./scratch/...");
}

#[test]
fn node_commands_follow_the_package_manager() {
    let yarn_lock = ("yarn.lock", "");
    assert_detects(
        &[("package.json", TESTED_PACKAGE), ("pnpm-lock.yaml", "")],
        "CI=true pnpm test",
        "pnpm install --frozen-lockfile",
    );
    let npm_check = "CI=true npm test --workspaces --if-present";
    assert_detects(&[WORKSPACE, MEMBER, ("package-lock.json", "")], npm_check, NPM_CI);
    assert_detects(&[WORKSPACE, MEMBER, yarn_lock], npm_check, "yarn install --frozen-lockfile");
    assert_detects(
        &[WORKSPACE, MEMBER, yarn_lock, (".yarnrc.yml", "")],
        "CI=true yarn workspaces foreach --all run test",
        "yarn install --immutable",
    );
    assert_detects(
        &[WORKSPACE, MEMBER, yarn_lock, (".yarnrc.yml", "yarnPath: yarn-3.6.cjs")],
        "CI=true yarn --cwd p/a test",
        "yarn install --immutable",
    );
    assert_detects(
        &[WORKSPACE, MEMBER, ("bun.lock", "")],
        "CI=true bun run --filter '*' test",
        "bun install --frozen-lockfile",
    );
}

#[test]
fn subprojects_are_checked_unless_the_root_covers_them() {
    let web = [("web/package.json", TESTED_PACKAGE), ("web/package-lock.json", "")];
    let web_check = "(cd web && CI=true npm test)";
    let web_setup = format!("(cd web && {NPM_CI})");
    assert_detects(
        &[
            web[0],
            web[1],
            ("services/api/go.mod", ""),
            ("services/api/a.go", ""),
            ("examples/go.mod", ""),
            ("examples/a.go", ""),
        ],
        &format!("{web_check} && (cd services/api && go test ./...)"),
        &web_setup,
    );
    assert_detects(
        &[
            web[0],
            web[1],
            ("Cargo.toml", ""),
            ("cli/Cargo.toml", ""),
            ("tools/go.mod", ""),
            ("tools/a.go", ""),
        ],
        &format!("cargo test --workspace && {web_check}"),
        &web_setup,
    );
    let go_work = ("go.work", "go 1.22\nuse .\nuse (\n\t./a // first\n\t// ./b\n)\n");
    assert_detects(
        &[
            go_work,
            ("go.mod", ""),
            ("a.go", ""),
            ("a/go.mod", ""),
            ("a/a.go", ""),
            ("b/go.mod", ""),
            ("b/a.go", ""),
        ],
        "go test ./... ./a/...",
        "",
    );
    assert_detects(&[("api/go.mod", ""), ("api/a.go", ""), ("Makefile", "test:")], "make test", "");
}

#[test]
fn a_member_uses_the_commands_of_its_workspace() {
    let files = [WORKSPACE, ("package-lock.json", ""), MEMBER, ("q/package.json", TESTED_PACKAGE)];
    assert_eq!(
        detect_in_subdirectory("p/a", &files),
        [
            "(cd ../.. && CI=true npm test --workspaces --if-present)",
            &format!("(cd ../.. && {NPM_CI})")
        ]
    );
    assert_eq!(detect_in_subdirectory("q", &files), ["CI=true npm test", ""]);
    assert_eq!(detect_in_subdirectory("p", &files), ["", ""]);
}

#[test]
fn python_tests_get_a_runner_that_finds_them_all() {
    let case = "class A(unittest.TestCase):";
    let django = ("manage.py", "import django");
    for (files, arguments) in [
        (&[("tests/unit/test_a.py", "")][..], "-m pytest"),
        (&[("setup.py", ""), ("app/tests/test_a.py", "")], "-m pytest"),
        (&[("test_a.py", case), ("tests/conftest.py", "")], "-m pytest"),
        (&[("test_a.py", case), ("requirements.txt", "pytest")], "-m pytest"),
        (&[("test_a.py", case)], "-m unittest"),
        (&[("tests/test_a.py", case), ("tests/__init__.py", "")], "-m unittest"),
        (
            &[("test_a.py", case), ("tests/test_b.py", case)],
            "-m unittest && python3 -m unittest discover -s tests",
        ),
        (&[("test_a.py", &format!("{case}\nclass TestB:"))], "-m pytest"),
        (&[("test_a.py", &format!("{case}\nasync def test_b():"))], "-m pytest"),
        (&[("test_a.py", "class TestMixin:\nclass A(TestMixin, TestCase):")], "-m unittest"),
        (
            &[("app/__init__.py", ""), ("app/tests.py", &format!("{case}\n def test_a"))],
            "-m unittest",
        ),
        (
            &[("tests.py", "def test_a():")],
            "-m pytest -o 'python_files=test_*.py *_test.py tests.py'",
        ),
        (&[("pytest.ini", "python_files =\n  check_*.py"), ("a/check_a.py", "")], "-m pytest"),
        (&[django, ("app/tests.py", "")], "manage.py test --noinput"),
        (&[django, ("requirements.txt", "pytest-django")], "-m pytest"),
    ] {
        let [check, _] = detect_in_subdirectory("", files);
        assert_eq!(check, format!("python3 {arguments}"), "{files:?}");
    }
}

#[test]
fn pip_installs_the_source_that_has_the_test_tools() {
    let assert_installs = |files: Files, setup: &str| {
        let setup = setup.replace("pip ", "python3 -m pip install ");
        assert_detects(&[files, &[PYTEST_MODULE]].concat(), "python3 -m pytest", &setup);
    };
    let extras = "[project.optional-dependencies]\ndocs = ['sphinx']\nqa = ['pytest>=8']";
    assert_installs(&[], "");
    let package = format!("[build-system]\n{extras}");
    assert_installs(&[("pyproject.toml", &package)], "(pip -e '.[qa]' || tickoff-verify-packages)");
    let application = "[project]\nname = 'my_app'\ndependencies = ['six']\n\
        optional-dependencies = { test = ['pytest>=8', 'my-app[db, test]'], db = ['redis'] }";
    assert_installs(&[("pyproject.toml", application)], "pip six 'pytest>=8' redis");
    assert_installs(&[("pyproject.toml", "[project]")], "pip pytest");
    assert_installs(
        &[("setup.py", "setup(extras_require={'tests': TOOLS})")],
        "(pip -e '.[tests]' && pip pytest || tickoff-verify-packages)",
    );
    assert_installs(
        &[("pyproject.toml", "[dependency-groups]\ndev = ['pytest']\ntest = ['pytest']")],
        "(pip 'pip>=25.1' && pip --group test || tickoff-verify-packages)",
    );
    assert_installs(
        &[
            ("requirements.txt", "six"),
            ("requirements-docs.txt", "sphinx"),
            ("requirements/dev.txt", "pytest==8"),
        ],
        "pip -r requirements.txt -r requirements/dev.txt",
    );
}

#[test]
fn uv_and_poetry_verify_the_lock_file_and_install_the_test_tools() {
    for (pyproject, options, run_options) in [
        ("[dependency-groups]\ndev = ['pytest']", "", ""),
        ("[project.optional-dependencies]\ndev = ['pytest-cov']", " --extra dev", ""),
        ("[dependency-groups]\ndev = ['ruff']\nci = ['pytest']", " --group ci", ""),
        ("[tool.uv.workspace]", " --all-packages", " --with pytest"),
    ] {
        assert_detects(
            &[("pyproject.toml", pyproject), ("uv.lock", ""), PYTEST_MODULE],
            &format!("uv run --locked{options}{run_options} python -m pytest"),
            &format!("uv sync --locked{options}"),
        );
    }
    let pyproject = "[tool.poetry]\nname = 'app'\n\
        [tool.poetry.group.test]\noptional = true\ndependencies.pytest = '*'";
    assert_detects(
        &[("pyproject.toml", pyproject), ("poetry.lock", ""), PYTEST_MODULE],
        "poetry run python -m pytest",
        "poetry check --lock && poetry install --no-interaction --no-root --with test",
    );
}

#[test]
fn only_installs_that_read_no_source_file_are_dependency_installs() {
    let generating = r#"{"scripts": {"prepare": "tsc"}}"#;
    let native = ("setup.py", "setup(ext_modules=[])");
    for (command, files, expected) in [
        (NPM_CI, &[("package.json", r#"{"scripts": {"prepare": "husky"}}"#)][..], true),
        ("(cd web && npm ci) && npm ci", &[("api/package.json", generating)], true),
        ("npm ci --ignore-scripts", &[("package.json", generating)], true),
        ("uv sync --locked; BUNDLE_FROZEN=true bundle install", &[], true),
        ("(python3 -m pip install -e '.[test]' || tickoff-verify-packages)", &[], true),
        ("python -m venv .venv && .venv/bin/pip install -r requirements.txt", &[], true),
        ("npm ci", &[("package.json", generating)], false),
        ("npm ci", &[WORKSPACE, ("p/a/package.json", generating)], false),
        ("(cd web && npm ci)", &[("web/package.json", generating)], false),
        ("npm ci && npm run build", &[], false),
        ("npm ci\nmake", &[], false),
        ("pip install .", &[], false),
        ("pip install -r requirements.txt", &[("requirements.txt", "./library")], false),
        ("pip install -e .", &[native], false),
        ("uv sync", &[native], false),
        ("uv sync --no-editable", &[], false),
        ("npm ci $(make)", &[], false),
    ] {
        let directory = create_directory(files);
        assert_eq!(
            is_dependency_install(command, directory.path()),
            expected,
            "{command} {files:?}"
        );
    }
}

#[test]
fn manifests_and_lock_files_are_recognized_at_any_depth() {
    for (path, is_expected_manifest, is_expected_lock_file) in [
        ("web/pnpm-lock.yaml", true, true),
        ("requirements/test.txt", true, false),
        ("patches/left-pad.patch", true, false),
        ("App/App.csproj", true, false),
        ("notes.txt", false, false),
        ("src/main.rs", false, false),
    ] {
        assert_eq!(is_manifest(Path::new(path)), is_expected_manifest, "{path}");
        assert_eq!(is_lock_file(Path::new(path)), is_expected_lock_file, "{path}");
    }
}

#[test]
fn a_test_target_is_added_unless_it_calls_a_detected_runner() {
    for (makefile, expected) in [
        ("build:\n\tcargo build\ntest:\n\tsh test.sh", " && make test"),
        ("test:\n\tcargo test", ""),
        ("RUNNER = cargo\ntest: unit-test\nunit-test:\n\t$(RUNNER) test", ""),
        ("test:\n\tdocker compose run tests", ""),
    ] {
        let files = [("Cargo.toml", ""), ("Makefile", makefile)];
        assert_detects(&files, &format!("cargo test --workspace{expected}"), "");
    }
}

#[test]
fn a_subproject_that_the_roots_runner_does_not_reach_has_its_own_check() {
    assert_detects(
        &[("package.json", TESTED_PACKAGE), ("web/package.json", TESTED_PACKAGE)],
        "CI=true npm test && (cd web && CI=true npm test)",
        "",
    );
    for (makefile, expected) in [
        ("test:\n\tsh lint.sh", "(cd web && CI=true npm test) && make test"),
        ("test:\n\t$(MAKE) -C web test", "make test"),
    ] {
        assert_detects(
            &[("Makefile", makefile), ("web/package.json", TESTED_PACKAGE)],
            expected,
            "",
        );
    }
    for (config, expected) in [
        ("testpaths=tests", " && (cd api && python3 -m pytest)"),
        ("testpaths = [\n  'tests',\n  './api/tests',\n]", ""),
        ("testpaths = tests */tests", ""),
        ("", ""),
    ] {
        let api = [("api/requirements.txt", ""), ("api/tests/test_a.py", "")];
        let files = [("pytest.ini", config), PYTEST_MODULE, api[0], api[1]];
        let [check, _] = detect_in_subdirectory("", &files);
        assert_eq!(check, format!("python3 -m pytest{expected}"), "{config}");
    }
}

#[test]
fn a_check_is_retained_unless_it_is_replaced_or_obsolete() {
    let npm = "CI=true npm test";
    let web_npm = "(cd web && CI=true npm test)";
    let package = ("package.json", TESTED_PACKAGE);
    let web_package = ("web/package.json", TESTED_PACKAGE);
    let workspace = ("package.json", r#"{"workspaces": ["web"]}"#);
    for (command, files, expected) in [
        (npm, &[package, ("pnpm-lock.yaml", "")][..], false),
        (npm, &[("package.json", "{}"), PYTEST_MODULE], true),
        (npm, &[("a.js", ""), PYTEST_MODULE], true),
        (npm, &[("test.sh", "")], true),
        (npm, &[PYTEST_MODULE], false),
        (npm, &[web_package, ("web/a.js", "")], false),
        (web_npm, &[("web/node_modules/a/a.js", "")], false),
        (web_npm, &[workspace, web_package], false),
        (web_npm, &[package, ("web/a.js", "")], true),
        (web_npm, &[package, ("web/package.json", "{}")], true),
        ("python3 -m unittest", &[PYTEST_MODULE], false),
        ("make test", &[package, ("Makefile", "test:\n\tnode other.js")], true),
        ("make test", &[package], false),
        ("make test", &[web_package], true),
    ] {
        let root = create_directory(files);
        let project = ProjectFiles::with_untracked_files(root.path());
        let to_shell_command = |command: String| ShellCommand::new(command, PathBuf::new());
        let detected: Vec<_> =
            detect_project_checks(&project).into_iter().map(to_shell_command).collect();
        let retained =
            select_retained_checks(&project, &[to_shell_command(command.into())], &detected);
        assert_eq!(!retained.is_empty(), expected, "{command} {files:?}");
    }
}
