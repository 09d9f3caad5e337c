//! The diffstat and the new dependencies of a task. Pure.

use serde::Serialize;

/// A task that generates thousands of files must not fill every report with their names.
const MAX_LISTED_FILES: usize = 200;

/// What one or more commits change outside the plan.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct TaskChanges {
    /// The first `MAX_LISTED_FILES` files.
    pub files: Vec<FileStat>,
    pub file_count: usize,
    /// The number of added lines in all files.
    #[serde(rename = "added")]
    pub added_count: usize,
    #[serde(rename = "deleted")]
    pub deleted_count: usize,
    pub new_dependencies: Vec<NewDependency>,
}

/// The changed lines of one file. Both numbers are `None` for a binary file.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FileStat {
    pub path: String,
    pub added: Option<usize>,
    pub deleted: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct NewDependency {
    /// The path of the file that declares the package.
    pub manifest: String,
    pub name: String,
}

impl TaskChanges {
    /// Adds a file that `self` does not have yet.
    pub(super) fn add_file(&mut self, file: FileStat) {
        self.file_count += 1;
        self.added_count += file.added.unwrap_or(0);
        self.deleted_count += file.deleted.unwrap_or(0);
        if self.files.len() < MAX_LISTED_FILES {
            self.files.push(file);
        }
    }

    /// Adds the changes of a `later` commit. A listed file that both change counts once.
    pub(super) fn append(&mut self, later: &Self) {
        self.file_count += later.file_count;
        self.added_count += later.added_count;
        self.deleted_count += later.deleted_count;
        let sum = |left: Option<usize>, right: Option<usize>| Some(left? + right?);
        for file in &later.files {
            if let Some(listed) = self.files.iter_mut().find(|listed| listed.path == file.path) {
                listed.added = sum(listed.added, file.added);
                listed.deleted = sum(listed.deleted, file.deleted);
                self.file_count -= 1;
            } else if self.files.len() < MAX_LISTED_FILES {
                self.files.push(file.clone());
            }
        }
        for dependency in &later.new_dependencies {
            if !self.new_dependencies.contains(dependency) {
                self.new_dependencies.push(dependency.clone());
            }
        }
    }
}
