//! Classifies the files that detection and setup depend on.

use std::borrow::Cow;
use std::path::Path;

use tickoff_util::text::contains_word;

const LOCK_FILES: &str = "package-lock.json npm-shrinkwrap.json pnpm-lock.yaml yarn.lock bun.lock \
    bun.lockb deno.lock uv.lock poetry.lock pdm.lock Pipfile.lock pylock.toml Gemfile.lock \
    composer.lock mix.lock go.sum go.work.sum Cargo.lock Package.resolved packages.lock.json \
    gradle.lockfile";
const PYTHON_MANIFESTS: &str =
    "pyproject.toml setup.py setup.cfg Pipfile uv.lock poetry.lock manage.py";
const MANIFESTS: &str = "package.json pnpm-workspace.yaml .npmrc .yarnrc .yarnrc.yml .pnpmfile.cjs \
    bunfig.toml deno.json deno.jsonc uv.toml poetry.toml .python-version constraints.txt \
    environment.yml Cargo.toml go.mod go.work pom.xml build.gradle build.gradle.kts \
    settings.gradle settings.gradle.kts libs.versions.toml Directory.Packages.props Package.swift \
    mix.exs Gemfile composer.json";
const MANIFEST_EXTENSIONS: &str = "csproj fsproj vbproj sln slnx gemspec";
const OTHER_DETECTION_INPUTS: &str = "GNUmakefile makefile Makefile justfile Justfile .justfile \
    mvnw gradlew pytest.ini tox.ini Rakefile phpunit.xml phpunit.xml.dist \
    phpunit.dist.xml";
const GATE_INPUTS: &str = "package.json tsconfig.json Cargo.toml rustfmt.toml .rustfmt.toml \
    clippy.toml .clippy.toml pyproject.toml setup.cfg tox.ini ruff.toml .ruff.toml mypy.ini \
    .mypy.ini .flake8 .isort.cfg .golangci.yml .golangci.yaml .golangci.toml .rubocop.yml \
    .formatter.exs .pre-commit-config.yaml GNUmakefile Makefile justfile .justfile";
pub(super) const WORKFLOW_DIRECTORY: &str = ".github/workflows";
/// The configuration files of hook managers, which decide whether a commit hook replaces a gate.
pub(super) const LINT_STAGED_CONFIGS: &str = ".lintstagedrc .lintstagedrc.json .lintstagedrc.yml \
    .lintstagedrc.yaml .lintstagedrc.js lint-staged.config.js lint-staged.config.mjs \
    lint-staged.config.cjs";
pub(super) const LEFTHOOK_CONFIGS: &str = "lefthook.yml .lefthook.yml lefthook.yaml";

/// Returns whether a package manager writes the resolved dependency versions to `path`.
pub fn is_lock_file(path: &Path) -> bool {
    contains_word(LOCK_FILES, &get_file_name(path))
}

/// Returns whether a change to `path` can change what a dependency install installs.
pub fn is_manifest(path: &Path) -> bool {
    // pnpm, Yarn and patch-package apply these to dependencies.
    let is_dependency_patch = has_extension(path, "patch") && has_parent_named(path, "patches");
    is_lock_file(path)
        || is_python_manifest(path)
        || contains_word(MANIFESTS, &get_file_name(path))
        || has_extension(path, MANIFEST_EXTENSIONS)
        || is_dependency_patch
}

/// Returns whether `path` marks a Python project or lists its dependencies.
pub fn is_python_manifest(path: &Path) -> bool {
    contains_word(PYTHON_MANIFESTS, &get_file_name(path)) || is_requirements_file(path)
}

/// Returns whether a change to `path` can change the detected check or setup.
pub fn is_detection_input(path: &Path) -> bool {
    let is_ruby_test = has_extension(path, "rb")
        && path.iter().any(|name| name == "spec" || name == "test" || name == "config");
    is_manifest(path)
        || contains_word(OTHER_DETECTION_INPUTS, &get_file_name(path))
        // Any such file can be a module's first package, or match pytest's `python_files`.
        || has_extension(path, "go py")
        || is_deno_test(path)
        || is_ruby_test
        || is_gate_input(path)
}

/// Returns whether a change to `path` can add or remove a gate.
pub fn is_gate_input(path: &Path) -> bool {
    let name = get_file_name(path);
    [GATE_INPUTS, LINT_STAGED_CONFIGS, LEFTHOOK_CONFIGS]
        .iter()
        .any(|names| contains_word(names, &name))
        || has_parent_named(path, WORKFLOW_DIRECTORY)
}

pub(super) fn is_requirements_file(path: &Path) -> bool {
    has_extension(path, "txt")
        && (get_file_name(path).contains("requirements") || has_parent_named(path, "requirements"))
}

pub(super) fn is_python_test(path: &Path) -> bool {
    let name = get_file_name(path);
    name == "conftest.py"
        || name == "tests.py"
        || name.ends_with("_test.py")
        || name.starts_with("test_") && name.ends_with(".py")
}

/// Returns whether `path` is named like `test.ts`, `sum_test.ts` or `sum.test.ts`.
pub(super) fn is_deno_test(path: &Path) -> bool {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    has_extension(path, "ts tsx mts js jsx mjs") && stem.rsplit(['.', '_']).next() == Some("test")
}

pub(super) fn get_file_name(path: &Path) -> Cow<'_, str> {
    path.file_name().unwrap_or_default().to_string_lossy()
}

/// Returns whether the extension of `path` is one of the space-separated `extensions`.
pub fn has_extension(path: &Path, extensions: &str) -> bool {
    path.extension()
        .is_some_and(|extension| contains_word(extensions, &extension.to_string_lossy()))
}

fn has_parent_named(path: &Path, name: &str) -> bool {
    path.parent().is_some_and(|parent| parent.ends_with(name))
}
