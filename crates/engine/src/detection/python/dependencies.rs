//! Selects the extras, dependency groups and requirements files that a project's tests need.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::detection::ProjectFiles;
use crate::detection::inputs::{has_extension, is_requirements_file};
use tickoff_util::text::{contains_word, split_words};

const TEST_NAMES: &str = "test tests testing";
const DEVELOPMENT_NAMES: &str = "dev develop development local";

#[derive(Default)]
pub struct TestDependencies {
    pub extras: Vec<String>,
    /// From `[dependency-groups]`.
    pub groups: Vec<String>,
    /// From `[tool.poetry.group]`.
    pub poetry_groups: Vec<String>,
    pub requirements_files: Vec<String>,
    /// Whether these, or the project's unconditional dependencies, include pytest.
    pub has_pytest: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum SourceKind {
    Extra,
    Group,
    PoetryGroup,
    RequirementsFile,
}

/// A named, optional list of requirements.
struct RequirementSource {
    kind: SourceKind,
    name: String,
    has_pytest: bool,
}

impl TestDependencies {
    pub fn select(project: &ProjectFiles, pyproject: &Value) -> Self {
        let mut sources = list_pyproject_sources(pyproject);
        sources.extend(list_setuptools_extras(project));
        let mut selection = Self::default();
        let poetry = &pyproject["tool"]["poetry"];
        selection.has_pytest = [
            &pyproject["project"]["dependencies"],
            &pyproject["tool"]["uv"]["dev-dependencies"],
            &poetry["dependencies"],
            &poetry["dev-dependencies"],
        ]
        .into_iter()
        .any(requires_pytest);
        // With a lock file, requirements files are exports of it.
        let is_locked = project.has_any_file("uv.lock poetry.lock");
        let requirements_files =
            if is_locked { Vec::new() } else { list_requirements_files(project) };
        for path in requirements_files {
            let name = path.to_string_lossy().into_owned();
            let has_pytest = project.read_text(&path).lines().any(is_pytest_requirement);
            if contains_word("requirements.txt requirements/base.txt requirements/main.txt", &name)
            {
                selection.requirements_files.insert(0, name);
                selection.has_pytest |= has_pytest;
            } else {
                sources.push(RequirementSource {
                    kind: SourceKind::RequirementsFile,
                    name,
                    has_pytest,
                });
            }
        }
        for source in select_sources(&sources, selection.has_pytest) {
            selection.has_pytest |= source.has_pytest;
            let names = match source.kind {
                SourceKind::Extra => &mut selection.extras,
                SourceKind::Group => &mut selection.groups,
                SourceKind::PoetryGroup => &mut selection.poetry_groups,
                SourceKind::RequirementsFile => &mut selection.requirements_files,
            };
            names.push(source.name.clone());
        }
        selection
    }
}

/// Selects the sources that are named for tests, and one more if pytest is still missing.
fn select_sources(sources: &[RequirementSource], has_pytest: bool) -> Vec<&RequirementSource> {
    let mut selected: Vec<_> =
        sources.iter().filter(|source| source.is_named(TEST_NAMES)).collect();
    if has_pytest || selected.iter().any(|source| source.has_pytest) {
        return selected;
    }
    let is_development = |source: &&RequirementSource| source.is_named(DEVELOPMENT_NAMES);
    let mut with_pytest = sources.iter().filter(|source| source.has_pytest);
    match with_pytest.clone().find(is_development).or_else(|| with_pytest.next()) {
        Some(source) => selected.push(source),
        None if selected.is_empty() => selected.extend(sources.iter().find(is_development)),
        None => {}
    }
    selected
}

impl RequirementSource {
    /// Returns whether the source is named exactly one of `names`. The name `test` matches `test`
    /// and `requirements-test.txt`, but not `test-gpu`.
    fn is_named(&self, names: &str) -> bool {
        let mut significant =
            split_words(&self.name).filter(|word| !contains_word("requirements txt", word));
        significant.next().is_some_and(|word| contains_word(names, word))
            && significant.next().is_none()
    }
}

fn list_pyproject_sources(pyproject: &Value) -> Vec<RequirementSource> {
    let poetry = &pyproject["tool"]["poetry"];
    let tables = [
        (SourceKind::Group, &pyproject["dependency-groups"]),
        (SourceKind::PoetryGroup, &poetry["group"]),
        (SourceKind::Extra, &pyproject["project"]["optional-dependencies"]),
        (SourceKind::Extra, &poetry["extras"]),
    ];
    let mut sources = Vec::new();
    for (kind, table) in tables {
        for (name, value) in table.as_object().into_iter().flatten() {
            let requirements =
                if kind == SourceKind::PoetryGroup { &value["dependencies"] } else { value };
            let has_pytest = requires_pytest(requirements);
            sources.push(RequirementSource { kind, name: name.clone(), has_pytest });
        }
    }
    sources
}

/// Lists the setuptools extras with conventional names, by text search, as `setup.py` is a program.
fn list_setuptools_extras(project: &ProjectFiles) -> Vec<RequirementSource> {
    let text = project.read_text("setup.py") + &project.read_text("setup.cfg");
    if !text.to_lowercase().contains("extras") {
        return Vec::new();
    }
    let names = TEST_NAMES.split_whitespace().chain(DEVELOPMENT_NAMES.split_whitespace());
    names
        .filter(|name| {
            let keys = [format!("\"{name}\":"), format!("'{name}':"), format!("\n{name} =")];
            keys.iter().any(|key| text.contains(key))
        })
        // The extra's content is unknown, so pytest is installed separately if it is needed.
        .map(|name| RequirementSource {
            kind: SourceKind::Extra,
            name: name.into(),
            has_pytest: false,
        })
        .collect()
}

/// Lists the project's dependencies and those of `extras`. An extra can include others by naming
/// the project itself, which must not be installed from an index.
pub fn list_specifiers<'a>(pyproject: &'a Value, extras: &'a [String]) -> Vec<&'a str> {
    let project = &pyproject["project"];
    let normalize_name = |name: &str| name.trim().to_lowercase().replace(['_', '.'], "-");
    let project_name = normalize_name(project["name"].as_str().unwrap_or_default());
    let mut extras: Vec<_> = extras.iter().map(String::as_str).collect();
    let mut specifiers = Vec::new();
    let mut requirements = &project["dependencies"];
    for index in 0.. {
        for specifier in requirements.as_array().into_iter().flatten().filter_map(Value::as_str) {
            match specifier.split(['[', ']']).collect::<Vec<_>>()[..] {
                [name, included, ..] if normalize_name(name) == project_name => {
                    for extra in included.split(',').map(str::trim) {
                        if !extras.contains(&extra) {
                            extras.push(extra);
                        }
                    }
                }
                _ => specifiers.push(specifier),
            }
        }
        let Some(extra) = extras.get(index) else { break };
        requirements = &project["optional-dependencies"][*extra];
    }
    specifiers
}

pub fn list_requirements_files(project: &ProjectFiles) -> Vec<PathBuf> {
    let mut paths = project.list_files(is_requirements_file);
    paths.extend(project.find_files("requirements", 1, |path| has_extension(path, "txt")));
    let nested = ["tests/requirements.txt", "test/requirements.txt"].map(Path::new);
    paths.extend(nested.into_iter().filter(|path| project.has_file(path)).map(Path::to_owned));
    paths
}

/// Returns whether `requirements` include pytest. They are an array of specifiers, or a Poetry
/// table with package names as keys.
fn requires_pytest(requirements: &Value) -> bool {
    match requirements {
        Value::Array(items) => items.iter().filter_map(Value::as_str).any(is_pytest_requirement),
        Value::Object(table) => table.keys().any(|name| is_pytest_requirement(name)),
        _ => false,
    }
}

/// Returns whether `specifier` names pytest, or a plugin such as `pytest-cov`, which depends on it.
fn is_pytest_requirement(specifier: &str) -> bool {
    specifier.trim_start().to_lowercase().starts_with("pytest")
}

pub fn is_uv_workspace(pyproject: &Value) -> bool {
    !pyproject["tool"]["uv"]["workspace"].is_null()
}
