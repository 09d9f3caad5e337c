//! Separates the settings of the check from the rest of a manifest or makefile.

use serde_json::Value;

use super::check_inputs::CheckInputs;
use super::json::{parse_json, splice_members};
use super::sections::{Section, SectionedText, has_different_lines, iter_line_ranges};
use super::separated_file::{FileContent, FileRole, SeparatedFile};
use crate::file_change::{FileChange, subtract_lines};

/// A table or key in a manifest, and the tool that reads it. Settings with an empty tool always
/// count. A dot separates nested keys.
type Setting = (&'static str, &'static str);

const PACKAGE_SETTINGS: &[Setting] = &[
    ("jest", ""),
    ("mocha", ""),
    ("ava", ""),
    ("tap", ""),
    ("c8", ""),
    ("nyc", ""),
    ("eslintConfig", "eslint"),
    ("eslintIgnore", "eslint"),
    ("prettier", "prettier"),
    ("standard", "standard"),
    ("xo", "xo"),
];
const PYPROJECT_SETTINGS: &[Setting] = &[
    ("tool.pytest", ""),
    ("tool.coverage", ""),
    ("project.entry-points.pytest11", ""),
    ("tool.black", "black"),
    ("tool.hatch.envs", "hatch"),
    ("tool.isort", "isort"),
    ("tool.mypy", "mypy"),
    ("tool.pdm.scripts", "pdm"),
    ("tool.poe", "poe"),
    ("tool.pylint", "pylint"),
    ("tool.pyright", "pyright"),
    ("tool.ruff", "ruff"),
    ("tool.tox", "tox"),
];
const CARGO_SETTINGS: &[Setting] = &[
    ("test", ""),
    ("profile.test", ""),
    ("package.autotests", ""),
    ("lib.test", ""),
    ("lib.doctest", ""),
    ("lib.harness", ""),
    ("workspace.default-members", ""),
    ("lints", "clippy"),
    ("workspace.lints", "clippy"),
];
/// The prefixes of section names in `setup.cfg` and `tox.ini`.
const INI_SETTINGS: &[Setting] = &[
    ("tool:pytest", ""),
    ("pytest", ""),
    ("coverage:", ""),
    ("flake8", "flake8"),
    ("mypy", "mypy"),
];

const TEST_DEPENDENCY_KEYS: [&str; 7] = [
    "dev-dependencies",
    "devDependencies",
    "dependency-groups",
    "project.optional-dependencies",
    "tool.poetry.group",
    "tool.uv.dev-dependencies",
    "workspace.dependencies",
];

/// Returns `None` if the file has no settings of the check, or if `change` does not affect them.
pub fn separate_settings(change: &FileChange, inputs: &CheckInputs) -> Option<SeparatedFile> {
    let select_keys = |settings: &[Setting]| -> Vec<_> {
        let active =
            settings.iter().filter(|(_, tool)| tool.is_empty() || inputs.starts_tool(tool));
        active.map(|&(key, _)| key).collect()
    };
    let texts = [change.get_old_text(), change.get_new_text()];
    let file = match change.get_file_name() {
        // Without its manifest, a package has no tests on that side.
        "package.json" | "Cargo.toml" if change.old.is_none() || change.new.is_none() => {
            return None;
        }
        "package.json" => separate_package(change, select_keys(PACKAGE_SETTINGS), inputs)?,
        "Cargo.toml" => separate_toml(texts, &select_keys(CARGO_SETTINGS))?,
        "pyproject.toml" => separate_toml(texts, &select_keys(PYPROJECT_SETTINGS))?,
        "setup.cfg" | "tox.ini" => {
            let prefixes = select_keys(INI_SETTINGS);
            let is_setting = |name: &str| prefixes.iter().any(|prefix| name.starts_with(prefix));
            let [old, new] = texts.map(|text| find_tables(text, is_setting));
            separate_sections(&old, &new)?
        }
        _ => {
            let [old, new] = texts.map(|text| inputs.find_make_sections(&change.path, text));
            let file = separate_sections(&old?, &new?)?;
            // The remainder of an added makefile would still take precedence over the existing one.
            if change.old.is_none() {
                SeparatedFile { with_old_tests: FileContent::Old, ..file }
            } else {
                file
            }
        }
    };
    Some(file)
}

fn build_separated_file(old_tests: String, new_tests: String) -> SeparatedFile {
    SeparatedFile {
        is_edit: true,
        with_old_tests: FileContent::Spliced(old_tests),
        with_new_tests: FileContent::Spliced(new_tests),
        ..SeparatedFile::new(FileRole::Source)
    }
}

fn separate_sections(old: &SectionedText, new: &SectionedText) -> Option<SeparatedFile> {
    if old.iter_section_texts().eq(new.iter_section_texts()) {
        return None;
    }
    let changes_source = has_different_lines(&old.remove_sections(), &new.remove_sections());
    let file = build_separated_file(new.splice_sections(old)?, old.splice_sections(new)?);
    Some(SeparatedFile { changes_source, ..file })
}

fn separate_package(
    change: &FileChange,
    mut keys: Vec<&str>,
    inputs: &CheckInputs,
) -> Option<SeparatedFile> {
    let (old_text, new_text) = (change.get_old_text(), change.get_new_text());
    let [old, new] = [old_text, new_text].map(|text| parse_json(text).unwrap_or_default());
    keys.retain(|key| old[key] != new[key]);
    if inputs.list_package_scripts(&change.path, &old)
        != inputs.list_package_scripts(&change.path, &new)
    {
        keys.push("scripts");
    }
    if keys.is_empty() {
        return None;
    }
    let spliced =
        splice_members(new_text, old_text, &keys).zip(splice_members(old_text, new_text, &keys));
    let Some((old_tests, new_tests)) = spliced else {
        return Some(SeparatedFile::new_inseparable());
    };
    Some(build_separated_file(old_tests, new_tests))
}

fn separate_toml([old_text, new_text]: [&str; 2], keys: &[&str]) -> Option<SeparatedFile> {
    let read_settings = |text: &str| {
        let manifest = parse_toml(text)?;
        Some(Vec::from_iter(keys.iter().map(|key| find_value(&manifest, key).cloned())))
    };
    let old_settings = read_settings(old_text);
    if old_settings == read_settings(new_text) {
        return None;
    }
    let is_setting = |name: &str| {
        let mut suffixes = keys.iter().filter_map(|key| name.strip_prefix(key));
        suffixes.any(|suffix| suffix.is_empty() || suffix.starts_with('.'))
    };
    let [old, new] = [old_text, new_text].map(|text| find_tables(text, is_setting));
    // Only whole tables are spliced, and a setting can also be a key of another table.
    let has_old_settings = |file: &SeparatedFile| matches!(&file.with_old_tests, FileContent::Spliced(text) if read_settings(text) == old_settings);
    let file = separate_sections(&old, &new).filter(has_old_settings);
    Some(file.unwrap_or_else(SeparatedFile::new_inseparable))
}

fn parse_toml(text: &str) -> Option<Value> {
    toml::from_str(text.trim_start_matches('\u{feff}')).ok()
}

fn find_value<'a>(manifest: &'a Value, key: &str) -> Option<&'a Value> {
    key.split('.').try_fold(manifest, |value, name| value.get(name))
}

/// Returns the tables of a TOML or INI text whose names satisfy `is_selected`.
fn find_tables(text: &str, is_selected: impl Fn(&str) -> bool) -> SectionedText<'_> {
    let mut sections: Vec<Section> = Vec::new();
    for (range, line) in iter_line_ranges(text) {
        let header = line.strip_prefix('[').and_then(|rest| rest.split_once(']'));
        if let Some((name, _)) = header {
            let name = name.trim_start_matches('[').trim().into();
            sections.push(Section { scope: String::new(), name, range });
        } else if let Some(section) = sections.last_mut().filter(|_| !line.trim().is_empty()) {
            section.range.end = range.end;
        }
    }
    sections.retain(|section| is_selected(&section.name));
    SectionedText::new(text, sections)
}

/// Returns whether `change`, to a manifest or a list of dependencies, may add one that tests need.
pub fn adds_test_dependency(change: &FileChange) -> bool {
    let (old_text, new_text) = (change.get_old_text(), change.get_new_text());
    let parse_manifest = match change.get_file_name() {
        "package.json" => parse_json,
        "Cargo.toml" | "pyproject.toml" => parse_toml,
        name if name.contains("lock") || name == "go.sum" => return false,
        // These files have no separate list for tests.
        _ => return subtract_lines(old_text, new_text).next().is_none(),
    };
    let [old, new] = [old_text, new_text].map(|text| parse_manifest(text).unwrap_or_default());
    TEST_DEPENDENCY_KEYS.iter().any(|key| find_value(&old, key) != find_value(&new, key))
}
