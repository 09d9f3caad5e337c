//! The result of separating one changed file.

use crate::file_change::FileChange;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FileRole {
    /// A test, fixture, snapshot or test helper.
    Test,
    /// A script that the check runs, or a setting of a test runner or linter.
    CheckInput,
    /// Documentation, examples and repository metadata, such as CI workflows.
    Documentation,
    /// Everything else. It can contain inline tests, doctests or settings of the check.
    Source,
}

/// What a synthetic tree contains at a changed path.
#[derive(Clone, Debug, PartialEq)]
pub enum FileContent {
    /// The version before the change, or no file if the change adds it.
    Old,
    /// The version after the change, or no file if the change deletes it.
    New,
    /// A text with parts of both versions.
    Spliced(String),
}

impl FileContent {
    /// Returns the text for the file of `change`, which is empty if there is no file or no text.
    pub fn get_text<'a>(&'a self, change: &'a FileChange) -> &'a str {
        match self {
            Self::Old => change.get_old_text(),
            Self::New => change.get_new_text(),
            Self::Spliced(text) => text,
        }
    }
}

/// A test that a change adds or edits.
#[derive(Clone, Debug, PartialEq)]
pub struct ChangedTest {
    pub path: String,
    /// The function name or title in the source. It is `None` for a fixture, a helper, a doctest or
    /// a language without a parser, where `path` stands for all affected tests.
    pub name: Option<String>,
    pub is_added: bool,
}

/// The effect of one file's change on the tests, and the file's content in both synthetic trees.
#[derive(Debug)]
pub struct SeparatedFile {
    pub role: FileRole,
    /// Whether the file changes source code, which `--require-tests` requires a test for.
    pub changes_source: bool,
    /// Whether the change to this file can alter the result of an existing test or of the check.
    pub is_edit: bool,
    /// Whether the edit cannot be undone in `with_old_tests` without undoing source changes.
    pub is_inseparable: bool,
    pub changed_tests: Vec<ChangedTest>,
    /// The content in the tree that has the old tests and the new source.
    pub with_old_tests: FileContent,
    /// The content in the tree that has the new tests and the old source.
    pub with_new_tests: FileContent,
}

impl SeparatedFile {
    /// Returns the result for a file that has `role` as a whole, and is not an edit.
    pub(super) fn new(role: FileRole) -> Self {
        let (with_old_tests, with_new_tests) = match role {
            FileRole::Test | FileRole::CheckInput => (FileContent::Old, FileContent::New),
            FileRole::Documentation | FileRole::Source => (FileContent::New, FileContent::Old),
        };
        Self {
            role,
            changes_source: role == FileRole::Source,
            is_edit: false,
            is_inseparable: false,
            changed_tests: Vec::new(),
            with_old_tests,
            with_new_tests,
        }
    }

    /// Returns the result for a source file whose edited tests or settings cannot be restored.
    pub(super) fn new_inseparable() -> Self {
        Self { is_edit: true, is_inseparable: true, ..Self::new(FileRole::Source) }
    }
}

/// The changes to the tests or check inputs in one file.
#[derive(Clone, Debug, PartialEq)]
pub struct FileDiff {
    pub path: String,
    /// The hunks of a unified diff, or a sentence if the file has no text.
    pub hunks: String,
}
