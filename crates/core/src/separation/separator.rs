//! Separates each file of a change, according to its role.

use std::collections::HashSet;

use super::classifier::Classifier;
use super::conventions;
use super::doctests::Doctests;
use super::inline_tests::{InlineTests, get_module_name};
use super::manifests::{adds_test_dependency, separate_settings};
use super::sections::has_different_lines;
use super::separated_file::{ChangedTest, FileContent, FileRole, SeparatedFile};
use super::syntax::{Item, Language, Token, parse_items, tokenize};
use super::test_edits::{ChangeIndex, TestCode, TestCodeDiff};
use crate::file_change::FileChange;
use crate::paths::get_directory;

/// Returns the result for each of `changes`, in the same order.
pub fn separate_files(changes: &[FileChange], classifier: &Classifier) -> Vec<SeparatedFile> {
    let roles: Vec<_> = changes.iter().map(|change| classifier.get_role(&change.path)).collect();
    let inputs = || changes.iter().zip(roles.iter().copied());
    let mut index = ChangeIndex::default();
    // Each file is parsed twice, so that only one is in memory at a time.
    for (change, role) in inputs() {
        with_test_code(change, role, |code, _| index.add_file(code));
        if role == FileRole::Source && change.old.is_none() {
            index.added_modules.extend(get_module_name(&change.path));
        }
    }
    let separator = Separator { classifier, index };
    let mut files: Vec<_> =
        inputs().map(|(change, role)| separator.separate_file(change, role)).collect();
    apply_package_changes(changes, &mut files);
    apply_dependency_changes(changes, &mut files);
    files
}

struct Separator<'a> {
    classifier: &'a Classifier,
    index: ChangeIndex<'a>,
}

impl Separator<'_> {
    fn separate_file(&self, change: &FileChange, role: FileRole) -> SeparatedFile {
        match role {
            FileRole::Documentation => SeparatedFile::new(role),
            FileRole::CheckInput => SeparatedFile { is_edit: true, ..SeparatedFile::new(role) },
            FileRole::Test => self.separate_test_file(change),
            FileRole::Source => {
                let file = separate_settings(change, &self.classifier.inputs)
                    .unwrap_or_else(|| self.separate_source_file(change));
                reject_lossy_splices(change, file)
            }
        }
    }

    fn separate_test_file(&self, change: &FileChange) -> SeparatedFile {
        let file = SeparatedFile::new(FileRole::Test);
        let diff = with_test_code(change, FileRole::Test, |[old, new], _| {
            let diff = old.compare(new, &self.index, false);
            (diff.is_edit, diff.has_additions, list_changed_tests(change, &diff))
        });
        let Some((is_edit, has_additions, changed_tests)) = diff else {
            let is_changed_test = change.new.is_some() && !change.is_moved;
            let changed_tests = Vec::from_iter(is_changed_test.then(|| describe_file(change)));
            return SeparatedFile { is_edit: change.old.is_some(), changed_tests, ..file };
        };
        // Jest applies a mock of a package to all tests.
        let is_edit = is_edit || change.path.contains("__mocks__/");
        // Any other change only affects the formatting, or adapts imports to the new source.
        let with_old_tests = if is_edit || has_additions || change.old.is_none() {
            FileContent::Old
        } else {
            FileContent::New
        };
        SeparatedFile { is_edit, changed_tests, with_old_tests, ..file }
    }

    fn separate_source_file(&self, change: &FileChange) -> SeparatedFile {
        let mut file = with_test_code(change, FileRole::Source, |[old, new], inline_tests| {
            let diff = old.compare(new, &self.index, true);
            Some(splice_inline_tests(change, &diff, inline_tests?))
        })
        .flatten()
        .unwrap_or_else(|| separate_unparsed_source(change));
        splice_doctests(change, &mut file);
        file
    }
}

/// Calls `function` with the old and the new test code of a file, and with its inline tests if it
/// is source. Returns `None` if the file has no test code that can be parsed.
fn with_test_code<T>(
    change: &FileChange,
    role: FileRole,
    function: impl FnOnce(&[TestCode; 2], Option<&[InlineTests; 2]>) -> T,
) -> Option<T> {
    let language = Language::from_path(&change.path).filter(|_| change.has_text())?;
    let texts = [change.get_old_text(), change.get_new_text()];
    let has_test_code = match role {
        FileRole::Test => {
            change.path.ends_with(".snap") || !conventions::is_test_data(&change.path)
        }
        FileRole::Source => {
            language == Language::Rust && texts.iter().any(|text| text.contains("test"))
        }
        FileRole::CheckInput | FileRole::Documentation => false,
    };
    if !has_test_code {
        return None;
    }
    let tokens: [Vec<Token>; 2] = [tokenize(texts[0], language)?, tokenize(texts[1], language)?];
    let items: [Vec<Item>; 2] = tokens.each_ref().map(|tokens| parse_items(tokens, language));
    if role == FileRole::Test {
        return Some(function(&items.each_ref().map(|items| TestCode::new(items, language)), None));
    }
    let inline_tests = [0, 1].map(|side| InlineTests::find(texts[side], &items[side]));
    let code =
        inline_tests.each_ref().map(|tests| TestCode::new(tests.items.iter().copied(), language));
    Some(function(&code, Some(&inline_tests)))
}

fn describe_file(change: &FileChange) -> ChangedTest {
    ChangedTest { path: change.path.clone(), name: None, is_added: change.old.is_none() }
}

fn list_changed_tests(change: &FileChange, diff: &TestCodeDiff) -> Vec<ChangedTest> {
    let describe_test = |&(name, is_added): &(&str, bool)| ChangedTest {
        path: change.path.clone(),
        name: (!name.is_empty()).then(|| name.to_owned()),
        is_added,
    };
    let mut tests: Vec<_> = diff.changed_tests.iter().map(describe_test).collect();
    if diff.changes_shared_code {
        tests.push(describe_file(change));
    }
    tests
}

fn splice_inline_tests(
    change: &FileChange,
    diff: &TestCodeDiff,
    [old, new]: &[InlineTests; 2],
) -> SeparatedFile {
    let mut file = SeparatedFile::new(FileRole::Source);
    file.is_edit = diff.is_edit;
    file.changed_tests = list_changed_tests(change, diff);
    file.changes_source = change.old.is_none()
        || change.new.is_none()
        || change.old == change.new
        || has_different_lines(&old.text.remove_sections(), &new.text.remove_sections());
    if diff.is_edit || diff.has_additions {
        match change.new.as_ref().and_then(|_| new.text.splice_sections(&old.text)) {
            Some(text) => file.with_old_tests = FileContent::Spliced(text),
            None => file.is_inseparable = diff.is_edit,
        }
        let exists_on_both_sides = change.old.is_some() && change.new.is_some();
        if let Some(text) = old.text.splice_sections(&new.text).filter(|_| exists_on_both_sides) {
            file.with_new_tests = FileContent::Spliced(text);
        }
    }
    file
}

/// Returns the result for a source file in which no inline tests were found or can be found.
fn separate_unparsed_source(change: &FileChange) -> SeparatedFile {
    let may_have_tests =
        change.get_old_text().contains("#[test]") || change.old.is_some() && !change.has_text();
    let is_rust = Language::from_path(&change.path) == Some(Language::Rust);
    if is_rust && may_have_tests {
        SeparatedFile::new_inseparable()
    } else {
        SeparatedFile::new(FileRole::Source)
    }
}

/// Adds the file's doctests to both trees. A doctest that is deleted with its comment is left to
/// the comparison of test results, because only they show whether the check ran it.
fn splice_doctests(change: &FileChange, file: &mut SeparatedFile) {
    let (Some(language), Some(new_text)) = (Language::from_path(&change.path), &change.new) else {
        return;
    };
    let old_text = change.get_old_text();
    if ![old_text, new_text].iter().any(|text| text.contains("```") || text.contains(">>>")) {
        return;
    }
    let [old, new] = [old_text, new_text].map(|text| Doctests::find(text, language));
    let splice_into = |content: &FileContent, donor: &Doctests| {
        let host = Doctests::find(content.get_text(change), language);
        host.splice_comments(donor).map(FileContent::Spliced)
    };
    if let Some(content) = splice_into(&file.with_old_tests, &old) {
        file.with_old_tests = content;
        file.is_edit = true;
    }
    if new.has_example_missing_from(&old) && !change.is_moved {
        file.changed_tests.push(describe_file(change));
        if let Some(content) = splice_into(&file.with_new_tests, &new) {
            file.changes_source &= has_different_lines(content.get_text(change), new_text);
            file.with_new_tests = content;
        }
    }
}

/// A text that is not UTF-8 has been decoded with replacements, so it cannot be written back.
fn reject_lossy_splices(change: &FileChange, file: SeparatedFile) -> SeparatedFile {
    if !change.is_lossy() {
        return file;
    }
    SeparatedFile {
        is_inseparable: file.is_edit,
        with_old_tests: FileContent::New,
        with_new_tests: FileContent::Old,
        ..file
    }
}

/// Adjusts the files of packages that exist on only one side. An added package has no old tests,
/// and the tests of a deleted package cannot run.
fn apply_package_changes(changes: &[FileChange], files: &mut [SeparatedFile]) {
    let collect_packages = |is_selected: fn(&FileChange) -> bool| -> HashSet<_> {
        let manifests = changes.iter().filter(|change| conventions::defines_package(&change.path));
        manifests
            .filter(|change| is_selected(change))
            .map(|change| get_directory(&change.path))
            .collect()
    };
    let added_packages = collect_packages(|change| change.old.is_none());
    let deleted_packages = collect_packages(|change| change.new.is_none());
    for (change, file) in changes.iter().zip(files) {
        let is_in = |packages: &HashSet<&str>| {
            change
                .path
                .match_indices('/')
                .any(|(index, _)| packages.contains(&change.path[..index]))
        };
        if change.old.is_none() && is_in(&added_packages) {
            file.is_edit = false;
            file.with_old_tests = FileContent::New;
        } else if change.new.is_none() && is_in(&deleted_packages) {
            file.is_edit &= !change.is_moved;
            file.is_inseparable = file.is_edit;
            file.with_old_tests = FileContent::New;
        }
    }
}

/// Adjusts manifests and lock files. They are not source code, which a test could prove. The old
/// source gets them if the new tests may need them, because otherwise a missing library would make
/// those tests fail, and so appear to prove the change.
fn apply_dependency_changes(changes: &[FileChange], files: &mut [SeparatedFile]) {
    let is_modified = |change: &FileChange| change.old.is_some() && change.new.is_some();
    let mut lists: Vec<_> = changes.iter().zip(files).collect();
    lists.retain(|(change, file)| {
        file.role == FileRole::Source && conventions::lists_dependencies(&change.path)
    });
    let are_needed_by_tests =
        lists.iter().any(|(change, _)| is_modified(change) && adds_test_dependency(change));
    for (change, file) in lists {
        file.changes_source = false;
        if are_needed_by_tests && is_modified(change) {
            file.with_new_tests = FileContent::New;
        }
    }
}
