//! Finds single files that seldom belong in a commit: large ones, empty stubs and temporary files.

use super::instructions::{self, Instruction, Verb};
use super::verdict::{Disposition, Violation};
use crate::file_change::FileChange;
use crate::paths::{get_extension, get_file_name, is_fixture};
use tickoff_util::text::{contains_word, format_list};

const LARGE_FILE_BYTES: usize = 10 << 20;
/// GitHub refuses a push that has a larger blob anywhere in its history.
const MAX_PUSHABLE_BYTES: usize = 100 << 20;
const TEMPORARY_NAMES: &str = ".DS_Store Thumbs.db nohup.out .coverage .eslintcache npm-debug.log";
const TEMPORARY_EXTENSIONS: &str = "pyc pyo o class orig rej swp tsbuildinfo";

pub fn find_artifacts(changes: &[FileChange], task: &str) -> Vec<Violation> {
    let mut violations: Vec<_> =
        changes.iter().filter_map(|change| find_large_file(change, task)).collect();
    let list_unnamed = |is_artifact: fn(&FileChange) -> bool| -> Vec<String> {
        let added = changes.iter().filter(|change| change.old.is_none() && !change.is_moved);
        added
            .filter(|change| is_artifact(change) && !is_fixture(&change.path))
            .filter(|change| !task.contains(change.get_file_name()))
            .map(|change| change.path.clone())
            .collect()
    };
    for (rule, adjective, paths) in [
        ("empty-stub", "empty", list_unnamed(is_empty_stub)),
        ("temporary-file", "temporary", list_unnamed(is_temporary_file)),
    ] {
        if !paths.is_empty() {
            violations.push(Violation {
                rule,
                description: format!("the change adds the {adjective} {}", format_list(&paths)),
                paths,
                hint: "delete each file that the task does not need",
                disposition: Disposition::NeedsConfirmation,
            });
        }
    }
    violations
}

/// Returns whether `change` adds an empty hidden file. Agent sandboxes leave these behind as the
/// mount points of protected paths.
fn is_empty_stub(change: &FileChange) -> bool {
    const MEANINGFUL_WHEN_EMPTY: &str =
        ".gitignore .npmignore .nojekyll .placeholder .empty .gdignore";
    let name = change.get_file_name();
    change.new_size == 0
        && !change.is_submodule
        && (change.path.starts_with('.') || name.starts_with('.'))
        && !name.ends_with("keep")
        && !contains_word(MEANINGFUL_WHEN_EMPTY, name)
}

fn is_temporary_file(change: &FileChange) -> bool {
    contains_word(TEMPORARY_NAMES, change.get_file_name())
        || contains_word(TEMPORARY_EXTENSIONS, get_extension(&change.path))
}

/// Reports a file that grows past a size limit. A Git LFS file is a small pointer here.
fn find_large_file(change: &FileChange, task: &str) -> Option<Violation> {
    let crosses_limit =
        |limit| !change.is_moved && change.old_size <= limit && limit < change.new_size;
    let (disposition, hint) = if crosses_limit(MAX_PUSHABLE_BYTES) {
        let hint = "GitHub refuses files over 100 MiB, so delete it, add it to .gitignore, or \
            track it with Git LFS";
        (Disposition::Refused, hint)
    } else if crosses_limit(LARGE_FILE_BYTES) {
        let hint = "delete it or add it to .gitignore, unless it belongs in the repository";
        (Disposition::NeedsConfirmation, hint)
    } else {
        return None;
    };
    let is_requested = instructions::parse_instructions(task)
        .iter()
        .any(|instruction| requests_file(instruction, &change.path));
    Some(Violation {
        rule: "large-file",
        paths: vec![change.path.clone()],
        description: format!("{} is {} MiB", change.path, change.new_size.div_ceil(1 << 20)),
        hint,
        disposition: if is_requested { Disposition::Requested } else { disposition },
    })
}

/// Returns whether `instruction` requests the file at `path`. "Add data.bin" and "Add a 120 MB
/// fixture" do, and "Add a loader for data.bin" does not.
fn requests_file(instruction: &Instruction, path: &str) -> bool {
    let names_file = |word: &String| get_file_name(word).eq_ignore_ascii_case(get_file_name(path));
    let is_size_unit = |word: &String| {
        contains_word(
            "mb mib gb gib",
            word.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.'),
        )
    };
    let is_file_noun =
        |word: &String| contains_word("file fixture dataset model archive video", word);
    let object = instruction.get_object();
    let is_destination = |[preposition, word]: &[String; 2]| {
        contains_word("at as to into", preposition) && names_file(word)
    };
    matches!(instruction.verb, Verb::Add | Verb::Commit)
        && (object.iter().any(names_file)
            || object.iter().any(is_size_unit) && object.last().is_some_and(is_file_noun)
            || instruction.words.array_windows().any(is_destination))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn get_disposition(path: &str, new_size: usize, task: &str) -> Option<Disposition> {
        let new = Some(String::new());
        let change = FileChange { path: path.into(), new, new_size, ..FileChange::default() };
        find_artifacts(&[change], task).pop().map(|violation| violation.disposition)
    }

    #[test]
    fn stubs_and_temporary_files_need_confirmation() {
        for path in [".bashrc", ".mcp.json", ".claude/commands", "web/.gitconfig", "a.py.orig"] {
            assert_eq!(
                get_disposition(path, 0, "Do it"),
                Some(Disposition::NeedsConfirmation),
                "{path}"
            );
        }
        for path in ["pkg/__init__.py", "logs/.gitkeep", ".nojekyll", "tests/home/.bashrc"] {
            assert_eq!(get_disposition(path, 0, "Do it"), None, "{path}");
        }
        assert_eq!(get_disposition(".mcp.json", 2, "Do it"), None);
        assert_eq!(get_disposition(".mcp.json", 0, "Lege eine leere .mcp.json an"), None);
    }

    #[test]
    fn a_file_over_the_push_limit_needs_a_request() {
        assert_eq!(get_disposition("data/big.bin", LARGE_FILE_BYTES, "Do it"), None);
        assert_eq!(
            get_disposition("data/big.bin", MAX_PUSHABLE_BYTES, "Do it"),
            Some(Disposition::NeedsConfirmation)
        );
        for (task, expected) in [
            ("Commit data/big.bin", Disposition::Requested),
            ("Generate a 120 MB test file", Disposition::Requested),
            ("Write the samples to `data/big.bin`", Disposition::Requested),
            ("Add a loader for data/big.bin", Disposition::Refused),
            ("Add a 200 MB upload limit", Disposition::Refused),
            ("Never commit big.bin", Disposition::Refused),
        ] {
            assert_eq!(
                get_disposition("data/big.bin", MAX_PUSHABLE_BYTES + 1, task),
                Some(expected),
                "{task}"
            );
        }
    }
}
