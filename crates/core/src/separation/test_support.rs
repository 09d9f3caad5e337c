//! Builds changes and classifiers for tests.

use tickoff_util::shell_command::ShellCommand;

use super::{BaseFiles, Classifier};
use crate::file_change::FileChange;

/// An empty text stands for a missing file.
pub fn create_change(path: &str, old: &str, new: &str) -> FileChange {
    let to_content = |text: &str| Some(text.to_owned()).filter(|text| !text.is_empty());
    FileChange {
        path: path.into(),
        old: to_content(old),
        new: to_content(new),
        old_size: old.len(),
        new_size: new.len(),
        ..FileChange::default()
    }
}

/// The base consists of the old sides of `changes`, and of `other_files` as paths and texts.
pub fn create_classifier(
    check: &str,
    changes: &[FileChange],
    other_files: &[(&str, &str)],
) -> Classifier {
    let checks = [ShellCommand::new(check, "")];
    let mut base = BaseFiles::default();
    for change in changes {
        base.insert(change.path.clone(), change.old.clone());
    }
    loop {
        let classifier = Classifier::new(changes, &checks, &base);
        let paths = base.take_requested_paths();
        if paths.is_empty() {
            return classifier;
        }
        for path in paths {
            let file = other_files.iter().find(|(other_path, _)| *other_path == path);
            base.insert(path, file.map(|&(_, text)| text.into()));
        }
    }
}
