//! Selects the index entries that git needs to apply some changes, and replaces them afterwards. Pure.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::cache_tree;
use super::file::{Extension, IndexEntry, IndexFile};
use crate::git::object_format::ObjectFormat;

/// The extension that records resolved conflicts. `git read-tree` discards it.
const RESOLVE_UNDO_SIGNATURE: &[u8; 4] = b"REUC";

/// Whether git also gets the racy entries, to mark those whose files have changed before the index
/// gets a later time.
#[derive(Clone, Copy, PartialEq)]
pub enum RacyEntries {
    Include,
    /// [`super::scan_work_tree`] has found that the files outside the paths are unchanged.
    Omit,
}

/// A subset of the entries of one index, which each method takes as `original`.
pub struct Selection {
    is_selected: Vec<bool>,
    /// The data of the `TREE` extension after the update.
    cache_tree: Option<Vec<u8>>,
}

impl Selection {
    /// `index_seconds` is the modification time of `original`. Returns `None` if it has an extension
    /// that only git can update.
    pub fn new(
        original: &IndexFile,
        paths: &[&Path],
        racy_entries: RacyEntries,
        index_seconds: u32,
        format: ObjectFormat,
    ) -> Option<Self> {
        let affected_paths = list_affected_paths(&original.entries, paths);
        let mut cache_tree = None;
        for &Extension { signature, data } in &original.extensions {
            match signature {
                cache_tree::SIGNATURE => {
                    let hash_length = format.get_hash_length();
                    cache_tree = Some(cache_tree::invalidate_directories(
                        data,
                        &affected_paths,
                        hash_length,
                    )?);
                }
                RESOLVE_UNDO_SIGNATURE => {}
                // Dropping the untracked cache or the like would slow down the user's next command.
                _ => return None,
            }
        }
        let entries = &original.entries;
        let is_needed = |entry: &IndexEntry| {
            is_always_needed(entry)
                || racy_entries == RacyEntries::Include && entry.is_racy(index_seconds)
        };
        let mut is_selected: Vec<_> = entries.iter().map(is_needed).collect();
        for path in affected_paths {
            if let Ok(position) = entries.binary_search_by_key(&path, |entry| entry.name) {
                is_selected[position] = true;
            }
        }
        Some(Self { is_selected, cache_tree })
    }

    /// Returns an index with only the selected entries.
    pub fn extract_entries<'a>(&self, original: &IndexFile<'a>) -> IndexFile<'a> {
        IndexFile { entries: self.filter_entries(original, true), extensions: Vec::new() }
    }

    /// Returns `original` with the entries of `updated` in place of the selected ones, or `None` if
    /// `updated` has one of the others. On macOS, git can normalize a path to the name of another entry.
    pub fn replace_entries<'a>(
        &'a self,
        original: &IndexFile<'a>,
        updated: IndexFile<'a>,
    ) -> Option<IndexFile<'a>> {
        let mut entries = self.filter_entries(original, false);
        let is_duplicate = |updated_entry: &IndexEntry| {
            entries.binary_search_by_key(&updated_entry.name, |entry| entry.name).is_ok()
        };
        if updated.entries.iter().any(is_duplicate) {
            return None;
        }
        entries.extend(updated.entries);
        // The sort is stable, so the stages of a path keep their order.
        entries.sort_by_key(|entry| entry.name);
        let cache_tree = self.cache_tree.as_deref();
        let extension = cache_tree.map(|data| Extension { signature: cache_tree::SIGNATURE, data });
        Some(IndexFile { entries, extensions: extension.into_iter().collect() })
    }

    fn filter_entries<'a>(
        &self,
        original: &IndexFile<'a>,
        is_selected: bool,
    ) -> Vec<IndexEntry<'a>> {
        let entries = original.entries.iter().zip(&self.is_selected);
        entries.filter(|(_, flag)| **flag == is_selected).map(|(entry, _)| *entry).collect()
    }
}

/// Returns `paths`, the entries below them, and the ancestors of both. git can remove an
/// entry above or below a changed path, because a file cannot also be a directory.
fn list_affected_paths<'a>(entries: &[IndexEntry<'a>], paths: &[&'a Path]) -> HashSet<&'a [u8]> {
    let mut affected_paths = HashSet::new();
    for &path in paths {
        let descendants = entries[find_descendants(entries, path)].iter();
        let descendants = descendants.map(|entry| Path::new(OsStr::from_bytes(entry.name)));
        let ancestors = descendants.chain([path]).flat_map(Path::ancestors);
        affected_paths.extend(ancestors.map(|path| path.as_os_str().as_bytes()));
    }
    affected_paths
}

/// Returns the positions of the entries below `directory`.
fn find_descendants(entries: &[IndexEntry], directory: &Path) -> Range<usize> {
    let prefix = [directory.as_os_str().as_bytes(), b"/"].concat();
    let start = entries.partition_point(|entry| entry.name < &*prefix);
    start..start + entries[start..].partition_point(|entry| entry.name.starts_with(&prefix))
}

/// Returns whether git needs `entry` for any update. It refuses one if an entry is unmerged, and reads
/// attributes from the index.
fn is_always_needed(entry: &IndexEntry) -> bool {
    entry.is_unmerged() || entry.name.ends_with(b".gitattributes")
}
