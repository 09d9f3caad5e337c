//! Chooses a test runner that finds all the tests of a Python project.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::dependencies::{is_uv_workspace, list_requirements_files};
use super::pytest_config::{has_custom_test_file, is_in_test_paths};
use crate::detection::directories::EXCLUDED_DIRECTORIES;
use crate::detection::inputs::{get_file_name, is_python_test};
use crate::detection::project_files::ProjectFiles;
use tickoff_util::text::{contains_word, quote_for_shell};

pub enum TestRunner {
    Django,
    Pytest,
    /// pytest, for a project with a `tests.py`, which it does not collect by default.
    PytestWithTestsModule,
    /// Holds the start directories for test discovery.
    Unittest(BTreeSet<PathBuf>),
}

impl TestRunner {
    /// Returns `None` if there are no tests, because runners fail when they collect none.
    pub fn detect(project: &ProjectFiles, pyproject: &Value) -> Option<Self> {
        let config = read_config(project);
        if project.read_text("manage.py").contains("django") {
            let has_plugin = config.contains("pytest-django")
                || config.contains("pytest") && config.contains("DJANGO_SETTINGS_MODULE");
            return Some(if has_plugin { Self::Pytest } else { Self::Django });
        }
        let (fixtures, tests): (Vec<_>, Vec<_>) = find_test_files(project, pyproject, &config)
            .into_iter()
            .filter(|path| !is_tests_module(path) || project.read_text(path).contains("def test"))
            .partition(|path| path.ends_with("conftest.py"));
        if tests.is_empty() {
            let has_custom_discovery =
                config.contains("--doctest-") || has_custom_test_file(project, &config);
            return has_custom_discovery.then_some(Self::Pytest);
        }
        let needs_pytest = config.contains("pytest")
            || project.has_file("pytest.ini")
            || !fixtures.is_empty()
            || !tests.iter().all(|path| is_unittest_module(project, path));
        if needs_pytest {
            let has_uncollected_module =
                !config.contains("python_files") && tests.iter().any(|path| is_tests_module(path));
            return Some(if has_uncollected_module {
                Self::PytestWithTestsModule
            } else {
                Self::Pytest
            });
        }
        Some(Self::Unittest(tests.iter().map(|path| get_start_directory(project, path)).collect()))
    }

    pub fn is_pytest(&self) -> bool {
        matches!(self, Self::Pytest | Self::PytestWithTestsModule)
    }

    /// Returns whether this runner, started in `project`, collects the tests in its `subdirectory`.
    pub fn is_collecting(&self, project: &ProjectFiles, subdirectory: &Path) -> bool {
        let is_package = project.has_file(subdirectory.join("__init__.py"));
        match self {
            Self::Django => is_package,
            Self::Pytest | Self::PytestWithTestsModule => {
                is_in_test_paths(&read_config(project), subdirectory)
            }
            Self::Unittest(directories) => {
                is_package || directories.iter().any(|start| start.starts_with(subdirectory))
            }
        }
    }

    /// Returns the interpreter's arguments for each command that is needed.
    pub fn get_arguments(&self) -> Vec<String> {
        match self {
            Self::Django => vec!["manage.py test --noinput".into()],
            Self::Pytest => vec!["-m pytest".into()],
            Self::PytestWithTestsModule => {
                vec!["-m pytest -o 'python_files=test_*.py *_test.py tests.py'".into()]
            }
            Self::Unittest(directories) => directories
                .iter()
                .map(|directory| match &*directory.to_string_lossy() {
                    "" => "-m unittest".into(),
                    directory => format!("-m unittest discover -s {}", quote_for_shell(directory)),
                })
                .collect(),
        }
    }
}

/// Concatenates the files that can configure or require a test runner.
fn read_config(project: &ProjectFiles) -> String {
    let files = ["pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg", "setup.py"];
    let files = files.into_iter().map(PathBuf::from).chain(list_requirements_files(project));
    files.map(|path| project.read_text(path) + "\n").collect()
}

fn is_tests_module(path: &Path) -> bool {
    path.ends_with("tests.py")
}

fn find_test_files(project: &ProjectFiles, pyproject: &Value, config: &str) -> Vec<PathBuf> {
    let is_package = !pyproject["project"].is_null()
        || !pyproject["tool"]["poetry"].is_null()
        || project.has_file("setup.py");
    let has_pytest_config = project.has_file("pytest.ini") || config.contains("pytest");
    if !is_package && !has_pytest_config && !is_uv_workspace(pyproject) {
        let mut paths = project.list_files(is_python_test);
        for directory in project.list_directories("") {
            let name = directory.to_string_lossy();
            let is_project_package = !contains_word(EXCLUDED_DIRECTORIES, &name)
                && project.has_file(directory.join("__init__.py"));
            if is_project_package || contains_word("test tests", &name) {
                paths.extend(project.find_files(&name, 3, is_python_test));
            }
        }
        return paths;
    }
    project.find_files("", 6, |path| {
        let is_excluded =
            |name: &std::ffi::OsStr| contains_word(EXCLUDED_DIRECTORIES, &name.to_string_lossy());
        is_python_test(path) && !path.iter().next().is_some_and(is_excluded)
    })
}

/// Returns whether unittest finds all tests in `path`. It silently skips plain test functions and
/// classes, and modules whose names do not start with `test`.
fn is_unittest_module(project: &ProjectFiles, path: &Path) -> bool {
    let text = project.read_text(path);
    get_file_name(path).starts_with("test")
        && text.contains("TestCase")
        && !text.contains("pytest")
        && !text.lines().any(|line| line.trim_start_matches("async ").starts_with("def test"))
        && !has_plain_test_class(&text)
}

/// Returns whether a `Test*` class has no base class, and is not a mixin of another class.
fn has_plain_test_class(text: &str) -> bool {
    let classes: Vec<(&str, Vec<&str>)> = text
        .lines()
        .filter_map(|line| {
            let (header, _) = line.strip_prefix("class ")?.split_once(':')?;
            let mut names = header.split(['(', ')', ',', ' ']).filter(|name| !name.is_empty());
            Some((names.next()?, names.filter(|base| *base != "object").collect()))
        })
        .collect();
    let base_names: BTreeSet<_> = classes.iter().flat_map(|(_, bases)| bases).collect();
    classes.iter().any(|(name, bases)| {
        name.starts_with("Test") && bases.is_empty() && !base_names.contains(name)
    })
}

/// Returns the topmost directory from which discovery, which enters only packages, reaches `path`.
fn get_start_directory(project: &ProjectFiles, path: &Path) -> PathBuf {
    let mut directories = path.ancestors().skip(1);
    let start = directories.find(|directory| !project.has_file(directory.join("__init__.py")));
    start.map(Path::to_owned).unwrap_or_default()
}
