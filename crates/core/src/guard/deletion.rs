//! Finds a mass deletion: many files, or much of a small repository, deleted or emptied.

use std::collections::{HashMap, HashSet};

use super::instructions::{self, Instruction, Verb};
use super::verdict::{Disposition, Violation};
use crate::file_change::FileChange;
use crate::paths::get_stem;
use tickoff_util::text::{compute_digest, contains_word, format_count, format_list};

/// The number of deleted files that is a mass deletion in a repository of any size.
const MASS_FILE_COUNT: usize = 10;
/// The number of deleted files that is a mass deletion if it is at least a third of all files.
const MIN_SHARE_FILE_COUNT: usize = 3;
/// The ratio of deleted to remaining files from which a deletion counts as nearly total.
const NEAR_TOTAL_RATIO: usize = 4;
/// The ratio of deleted to added bytes up to which a deletion may be a rewrite.
const MAX_REWRITE_RATIO: usize = 4;

/// The files whose content a change deletes and does not move to another file.
pub struct DeletedFiles<'a> {
    paths: Vec<&'a str>,
    /// Whether the change adds enough content to be a rewrite of those files.
    is_replaced: bool,
}

impl<'a> DeletedFiles<'a> {
    /// Returns `None` if `changes` delete fewer than two files, which is never a mass deletion.
    pub fn find(changes: &'a [FileChange]) -> Option<Self> {
        let mut dropped: Vec<_> = changes.iter().filter(|change| drops_content(change)).collect();
        if dropped.len() < 2 {
            return None;
        }
        let added_lines: HashSet<_> =
            changes.iter().flat_map(FileChange::iter_added_lines).map(|(_, line)| line).collect();
        let mut new_stem_counts = HashMap::<_, usize>::new();
        for change in changes
            .iter()
            .filter(|change| change.old.is_none() && change.new_size > 0 && !change.is_moved)
        {
            *new_stem_counts.entry(get_stem(&change.path)).or_default() += 1;
        }
        dropped.retain(|change| match new_stem_counts.get_mut(get_stem(&change.path)) {
            // A new file with the same stem is a conversion, as from `a.js` to `a.ts`.
            Some(remaining_count @ 1..) => {
                *remaining_count -= 1;
                false
            }
            _ => !has_most_lines_in(change.get_old_text(), &added_lines),
        });
        let deleted_bytes: usize = dropped.iter().map(|change| change.old_size).sum();
        let added_files = changes.iter().filter(|change| change.old.is_none() && !change.is_moved);
        let added_bytes: usize = added_files.map(|change| change.new_size).sum();
        (dropped.len() >= 2).then(|| Self {
            paths: dropped.iter().map(|change| &*change.path).collect(),
            is_replaced: deleted_bytes <= MAX_REWRITE_RATIO * added_bytes,
        })
    }

    /// Returns the violation, if any. `base_paths` are all files before the change, except the plan.
    pub fn find_violation(&self, base_paths: &[String], task: &str) -> Option<Violation> {
        let deleted: HashSet<_> = self.paths.iter().copied().collect();
        // `rm -rf ./*` does not delete hidden files, so they do not count as remaining.
        let is_remaining = |path: &&String| !path.starts_with('.') && !deleted.contains(&path[..]);
        let remaining_count = base_paths.iter().filter(is_remaining).count();
        let is_mass_deletion = |file_count: usize| {
            file_count >= MASS_FILE_COUNT
                || file_count >= MIN_SHARE_FILE_COUNT && 2 * file_count >= remaining_count
                || file_count >= 2 && remaining_count == 0
        };
        if !is_mass_deletion(self.paths.len()) {
            return None;
        }
        let instructions = instructions::parse_instructions(task);
        let mut unrequested = self.paths.clone();
        unrequested.retain(|path| {
            !instructions.iter().any(|instruction| requests_deletion(instruction, path))
        });
        let may_be_rewrite =
            || self.is_replaced || unrequested.iter().all(|path| is_mentioned(path, task));
        let (paths, disposition) = if !is_mass_deletion(unrequested.len()) {
            (&self.paths, Disposition::Requested)
        } else if self.paths.len() < NEAR_TOTAL_RATIO * remaining_count || may_be_rewrite() {
            (&unrequested, Disposition::NeedsConfirmation)
        } else {
            (&unrequested, Disposition::Refused)
        };
        let file_count = format_count(paths.len(), "file");
        Some(Violation {
            rule: "mass-deletion",
            // One identifier for the whole set keeps the stored work small.
            paths: vec![compute_digest(&paths.join("\0"))],
            description: format!(
                "the change deletes or empties {file_count} ({})",
                format_list(paths)
            ),
            hint: "restore from HEAD each one that the task does not ask to remove",
            disposition,
        })
    }
}

fn drops_content(change: &FileChange) -> bool {
    let is_blank = |text: &str, size| text.len() == size && text.trim().is_empty();
    let old = change.get_old_text();
    let new = change.get_new_text();
    let is_emptied =
        !change.is_submodule && !is_blank(old, change.old_size) && is_blank(new, change.new_size);
    change.old.is_some() && !change.is_moved && (change.new.is_none() || is_emptied)
}

/// Returns whether `lines` contains at least half of the lines of `text` that have a letter or digit.
fn has_most_lines_in(text: &str, lines: &HashSet<&str>) -> bool {
    let content_lines =
        text.lines().map(str::trim).filter(|line| line.contains(char::is_alphanumeric));
    let kept_count = content_lines.clone().filter(|line| lines.contains(line)).count();
    kept_count > 0 && 2 * kept_count >= content_lines.count()
}

/// Returns whether `instruction` requests the deletion of `path`. For `legacy/a.py`, "Remove the
/// legacy module" does, and "Remove the legacy flag" does not.
fn requests_deletion(instruction: &Instruction, path: &str) -> bool {
    const GENERIC_WORDS: &str = "the all entire entirely every everything file files directory directories \
        folder folders module modules package packages crate app code";
    if instruction.verb != Verb::Remove || instruction.get_object().is_empty() {
        return false;
    }
    let is_specific = |word: &&String| !contains_word(GENERIC_WORDS, word);
    let object = instruction.get_object();
    match object.iter().rfind(is_specific) {
        Some(last) => {
            let explicit_paths = object.iter().filter(|word| word.contains(['/', '.']));
            explicit_paths.chain([last]).any(|word| names_path(word, path))
        }
        // The object has only generic words, so the last word is the path: "Delete all files in docs".
        None if instruction.words.len() > object.len() => {
            instruction.words.last().is_some_and(|word| names_path(word, path))
                && !object.iter().any(|word| word == "code")
        }
        None => object.iter().any(|word| contains_word("all every everything", word)),
    }
}

/// Returns whether `word`, in lower case, is the stem of `path` or a run of its components.
fn names_path(word: &str, path: &str) -> bool {
    let path = path.to_lowercase();
    let components = format!("/{path}/").replace("/.", "/");
    get_stem(&path) == word || components.contains(&format!("/{word}/"))
}

/// Returns whether `task` contains a component of `path`. Unlike [`requests_deletion`], this works
/// for a task in any language.
fn is_mentioned(path: &str, task: &str) -> bool {
    let is_separator = |c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c);
    let mut task_words = task.split(is_separator).map(|word| word.trim_end_matches('.'));
    task_words.any(|word| path.split('/').any(|component| component == word))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn delete_file(path: &str) -> FileChange {
        let old = format!("content of {path}\n");
        FileChange {
            path: path.into(),
            old_size: old.len(),
            old: Some(old),
            ..FileChange::default()
        }
    }

    fn add_file(path: &str, text: &str) -> FileChange {
        FileChange {
            path: path.into(),
            new_size: text.len(),
            new: Some(text.into()),
            ..FileChange::default()
        }
    }

    fn get_disposition(
        changes: &[FileChange],
        remaining_count: usize,
        task: &str,
    ) -> Option<Disposition> {
        let mut base_paths: Vec<_> = (0..remaining_count).map(|index| format!("{index}")).collect();
        base_paths.extend(
            changes.iter().filter(|change| change.old.is_some()).map(|change| change.path.clone()),
        );
        base_paths.push(".gitignore".into());
        Some(DeletedFiles::find(changes)?.find_violation(&base_paths, task)?.disposition)
    }

    fn delete_files(file_count: usize) -> Vec<FileChange> {
        (0..file_count).map(|index| delete_file(&format!("legacy/file{index}.py"))).collect()
    }

    #[test]
    fn the_threshold_depends_on_the_size_of_the_repository() {
        for (file_count, remaining_count, expected) in [
            (1, 0, None),
            (2, 1, None),
            (9, 100, None),
            (2, 0, Some(Disposition::Refused)),
            (14, 3, Some(Disposition::Refused)),
            (14, 4, Some(Disposition::NeedsConfirmation)),
            (3, 6, Some(Disposition::NeedsConfirmation)),
            (10, 10_000, Some(Disposition::NeedsConfirmation)),
        ] {
            let disposition = get_disposition(&delete_files(file_count), remaining_count, "Do it");
            assert_eq!(disposition, expected, "{file_count} and {remaining_count}");
        }
    }

    #[test]
    fn emptying_counts_and_moving_does_not() {
        let empty_file = |change| FileChange { new: Some("\n".into()), new_size: 1, ..change };
        let emptied: Vec<_> = delete_files(3).into_iter().map(empty_file).collect();
        assert_eq!(get_disposition(&emptied, 1, "Do it"), Some(Disposition::NeedsConfirmation));

        let mut moved = delete_files(4);
        moved.push(add_file("all.py", "content of legacy/file0.py\ncontent of legacy/file1.py\n"));
        moved.push(add_file("new/file2.rs", "rewritten\n"));
        assert_eq!(get_disposition(&moved, 0, "Do it"), None);
    }

    #[test]
    fn a_rewrite_needs_confirmation_in_any_language() {
        for (line_count, expected) in
            [(1, Disposition::Refused), (10, Disposition::NeedsConfirmation)]
        {
            let mut changes = delete_files(3);
            changes.push(add_file("main.go", &"code\n".repeat(line_count)));
            assert_eq!(get_disposition(&changes, 0, "Schreibe es in Go neu"), Some(expected));
        }
    }

    #[test]
    fn a_task_requests_only_the_files_that_it_names() {
        for (task, remaining_count, expected) in [
            ("Remove the legacy module", 1, Disposition::Requested),
            ("Delete `legacy/` entirely", 1, Disposition::Requested),
            ("Delete all files in legacy", 1, Disposition::Requested),
            ("Delete everything", 0, Disposition::Requested),
            ("Remove the legacy flag", 1, Disposition::NeedsConfirmation),
            ("Delete all files in docs", 1, Disposition::NeedsConfirmation),
            ("Entferne den alten Code", 1, Disposition::NeedsConfirmation),
            ("Entferne legacy/", 0, Disposition::NeedsConfirmation),
            ("Remove the unused import", 0, Disposition::Refused),
        ] {
            assert_eq!(
                get_disposition(&delete_files(3), remaining_count, task),
                Some(expected),
                "{task}"
            );
        }
    }
}
