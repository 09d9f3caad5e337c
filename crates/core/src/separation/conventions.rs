//! Recognises tests, settings, manifests and documentation by their paths.

use tickoff_util::text::{contains_word, split_words};

use crate::paths::{get_extension, get_file_name, get_stem, list_directory_names};

const JAVASCRIPT_EXTENSIONS: &str = "js jsx mjs cjs ts tsx mts cts";
const CLASS_EXTENSIONS: &str = "java kt scala groovy cs swift php";
const OTHER_CODE_EXTENSIONS: &str = "rs py go rb ex exs dart c cc cpp cxx h hpp lua pl zig";
const SHELL_EXTENSIONS: &str = "sh bash zsh";
const PROSE_EXTENSIONS: &str = "md mdx markdown rst adoc";

/// The files that configure a test runner. `*` matches any suffix.
const RUNNER_SETTINGS: &str = "conftest.py pytest.ini .pytest.ini pytest.toml .pytest.toml \
    .coveragerc sitecustomize.py usercustomize.py pytest.py unittest.py jest.config.* jest.setup.* \
    vitest.config.* vitest.workspace.* vitest.setup.* setupTests.* .mocharc* ava.config.* \
    karma.conf.* playwright.config.* .nycrc* .c8rc* .taprc nextest.toml phpunit.xml* .rspec \
    junit-platform.properties maven.config";

/// For each tool, the files that configure it. They count only if the check starts the tool.
const TOOL_SETTINGS: [(&str, &str); 23] = [
    ("biome", "biome.json biome.jsonc"),
    ("clippy", "clippy.toml .clippy.toml"),
    ("eslint", "eslint.config.* .eslintrc* .eslintignore"),
    ("flake8", ".flake8"),
    ("fmt", "rustfmt.toml .rustfmt.toml"),
    ("golangci-lint", ".golangci.*"),
    ("mypy", "mypy.ini .mypy.ini"),
    ("nox", "noxfile.py"),
    ("npm", ".npmrc"),
    ("oxlint", ".oxlintrc*"),
    ("pnpm", ".npmrc"),
    ("pre-commit", ".pre-commit-config.yaml"),
    ("prettier", "prettier.config.* .prettierrc* .prettierignore"),
    ("pylint", "pylintrc .pylintrc"),
    ("pyright", "pyrightconfig.json"),
    ("rake", "Rakefile"),
    ("rubocop", ".rubocop*"),
    ("ruff", "ruff.toml .ruff.toml"),
    ("shellcheck", ".shellcheckrc"),
    ("task", "Taskfile.*"),
    ("tox", "tox.ini tox.toml"),
    ("tsc", "tsconfig.*"),
    ("vitest", "vite.config.*"),
];

/// The files that define a package whose tests run in their own process.
const MANIFESTS: &str =
    "Cargo.toml package.json go.mod pom.xml build.gradle build.gradle.kts mix.exs";
const DEPENDENCY_LISTS: &str = "Cargo.lock package-lock.json pnpm-lock.yaml yarn.lock bun.lock \
    pyproject.toml uv.lock poetry.lock pdm.lock go.sum Gemfile Gemfile.lock mix.lock";

/// Returns whether one of the space-separated `patterns` matches the file name of `path`.
fn matches_name(patterns: &str, path: &str) -> bool {
    let name = get_file_name(path);
    patterns.split(' ').any(|pattern| match pattern.strip_suffix('*') {
        Some(prefix) => name.starts_with(prefix),
        None => name == pattern,
    })
}

fn has_extension(path: &str, extensions: &str) -> bool {
    contains_word(extensions, get_extension(path))
}

pub fn has_shell_extension(path: &str) -> bool {
    has_extension(path, SHELL_EXTENSIONS)
}

fn is_code(path: &str) -> bool {
    [JAVASCRIPT_EXTENSIONS, CLASS_EXTENSIONS, OTHER_CODE_EXTENSIONS, SHELL_EXTENSIONS]
        .iter()
        .any(|extensions| has_extension(path, extensions))
}

pub fn defines_package(path: &str) -> bool {
    matches_name(MANIFESTS, path)
}

/// Returns whether `path` is a manifest, a lock file or a requirements file.
pub fn lists_dependencies(path: &str) -> bool {
    defines_package(path)
        || matches_name(DEPENDENCY_LISTS, path)
        || get_extension(path) == "txt" && path.contains("requirements")
}

/// Returns whether `path` configures a test runner, or a tool that satisfies `is_started`.
pub fn is_setting(path: &str, is_started: impl Fn(&str) -> bool) -> bool {
    matches_name(RUNNER_SETTINGS, path)
        || [".cargo/config.toml", ".cargo/config"].iter().any(|suffix| path.ends_with(suffix))
        || TOOL_SETTINGS.iter().any(|(tool, names)| matches_name(names, path) && is_started(tool))
}

/// Returns the settings that list the commands which `tool` runs.
pub fn get_command_list(tool: &str) -> Option<&'static str> {
    match tool {
        "tox" => Some("tox.ini"),
        "nox" => Some("noxfile.py"),
        "pre-commit" => Some(".pre-commit-config.yaml"),
        _ => None,
    }
}

pub fn is_test(path: &str) -> bool {
    let is_readme = get_stem(path).eq_ignore_ascii_case("readme") && !is_test_data(path);
    !is_readme && (is_in_test_directory(path) || has_test_name(path))
}

/// Returns whether `path` is in a directory whose files tests read, and no runner loads.
pub fn is_test_data(path: &str) -> bool {
    const DIRECTORIES: &str = "testdata test_data test-data fixture fixtures snapshots golden \
        goldens expected";
    list_directory_names(path).any(|name| contains_word(DIRECTORIES, name.trim_matches('_')))
}

fn is_in_test_directory(path: &str) -> bool {
    const DIRECTORIES: &str = "test tests e2e mocks testutil testutils test_utils test-utils \
        testhelpers test_helpers test-helpers testsuite testFixtures androidTest integrationTest";
    let is_test_directory = |name: &str| {
        contains_word(DIRECTORIES, name.trim_matches('_'))
            || ["-tests", "_tests", ".Tests"].iter().any(|suffix| name.ends_with(suffix))
            // These names are also used for specifications and for product code.
            || contains_word("spec specs", name) && is_code(path)
            || name == "checks" && has_shell_extension(path)
            || name == "testing" && get_extension(path) == "py"
    };
    // A JVM package in the main source set can have any name.
    let is_main_source = path.starts_with("src/main/") || path.contains("/src/main/");
    is_test_data(path) || list_directory_names(path).any(is_test_directory) && !is_main_source
}

fn has_test_name(path: &str) -> bool {
    const HELPER_STEMS: &str = "test tests testutil testutils test_util test_utils test-utils \
        test_helper test_helpers test-helpers test-setup";
    const DATA_WORDS: &str = "test tests expected golden fixture fixtures cases testcases";
    let stem = get_stem(path);
    let has_suffix = |suffixes: &str| suffixes.split(' ').any(|suffix| stem.ends_with(suffix));
    match get_extension(path) {
        "snap" | "ambr" | "golden" | "expected" | "bats" | "feature" | "t" => true,
        "go" => has_suffix("_test"),
        "rs" => contains_word(HELPER_STEMS, stem) || has_suffix("_test _tests"),
        _ if has_extension(path, CLASS_EXTENSIONS) => {
            has_suffix("Test Tests") && !path.contains("src/main/")
        }
        _ if is_code(path) => {
            contains_word(HELPER_STEMS, stem)
                || stem.starts_with("test_")
                || stem.starts_with("test-")
                || has_suffix("_test _tests -test -tests .test .test-d .spec _spec .cy .e2e")
        }
        _ => {
            !is_documentation(path)
                && !lists_dependencies(path)
                && split_words(get_file_name(path)).any(|word| contains_word(DATA_WORDS, word))
        }
    }
}

pub fn is_documentation(path: &str) -> bool {
    const STEMS: &str = "readme changelog changes history news license licence copying notice \
        authors contributors contributing codeowners";
    const METADATA: &str = ".gitignore .gitattributes .editorconfig .mailmap .gitlab-ci.yml \
        .travis.yml .readthedocs.* mkdocs.yml";
    const DIRECTORIES: &str = "doc docs documentation example examples .github .circleci .vscode";
    // Below a source directory, `docs` and `example` are names of packages.
    let mut outer_directories = path.split('/').take_while(|name| !contains_word("src lib", name));
    has_extension(path, PROSE_EXTENSIONS)
        || matches_name(METADATA, path)
        || !is_code(path)
            && split_words(get_stem(path)).take(1).any(|word| contains_word(STEMS, word))
        || outer_directories.any(|name| contains_word(DIRECTORIES, name))
}

/// Returns whether the name of the script at `path` indicates that it verifies something.
pub fn has_check_name(path: &str) -> bool {
    const WORDS: &str = "test tests runtests check checks verify validate lint ci e2e smoke unit";
    split_words(get_stem(path)).any(|word| contains_word(WORDS, word))
        || list_directory_names(path).any(|name| contains_word("ci .ci", name))
}
