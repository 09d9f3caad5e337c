//! Finds and backs up the ignored files that an agent wrote, which no commit or check includes.
//! Also finds existing files that the agent's edit to a `.gitignore` has stopped ignoring.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::Result;

use super::artifacts::{is_in_tool_state, is_tool_state};
use crate::detection::has_extension;
use crate::state_paths;
use tickoff_sys::fs;
use tickoff_sys::git::{Repo, TreeChange};
use tickoff_util::text::contains_word;

const SOURCE_EXTENSIONS: &str = "c cc cpp cs css dart ex go h hpp html java js jsx kt lua mjs php \
    py rb rs scala sh sql svelte swift ts tsx vue zig";
const COMPILED_EXTENSIONS: &str = "js mjs cjs ts mts map css json xml py jar whl gz so dll wasm";
const OUTPUT_DIRECTORIES: &str =
    "_site bin build coverage dist gen generated htmlcov obj out site target tmp";
const SOURCE_DIRECTORIES: &str = "src lib app test tests fixtures testdata";
/// An output directory with more new files than this was written by a build.
const MAX_AUTHORED_FILE_COUNT: usize = 20;

/// Returns the files at or below the `ignored` paths of `slot` that satisfy `is_written`,
/// excluding those that tools and builds generate.
pub fn list_written_files(
    slot: &Path,
    ignored: &[PathBuf],
    is_written: impl Fn(&Path) -> bool,
) -> Vec<PathBuf> {
    let mut written = Vec::new();
    for path in ignored.iter().filter(|path| !is_in_tool_state(slot, path)) {
        let mut files = fs::list_files(slot, path, is_tool_state);
        files.retain(|file| is_written(file) && !is_tool_state(&slot.join(file)));
        let is_small = files.len() <= MAX_AUTHORED_FILE_COUNT;
        files.retain(|file| {
            if !is_in_output_directory(file) {
                return !has_extension(file, "log") || is_in_source_directory(file);
            }
            is_small
                && file.extension().is_some()
                && !has_extension(file, COMPILED_EXTENSIONS)
                && !has_extension(file, "log")
        });
        written.extend(files);
    }
    written.sort();
    written.dedup();
    written
}

/// Returns whether `path` is a source file outside any hidden directory.
pub fn is_source_file(path: &Path) -> bool {
    let is_hidden = path.iter().any(|name| name.as_encoded_bytes().starts_with(b"."));
    has_extension(path, SOURCE_EXTENSIONS) && !is_hidden
}

/// Returns whether the file at `path` has been written, moved or created since `start`.
pub fn has_changed_since(path: &Path, start: SystemTime) -> bool {
    path.symlink_metadata().is_ok_and(|metadata| {
        UNIX_EPOCH + Duration::new(metadata.ctime() as u64, metadata.ctime_nsec() as u32) >= start
    })
}

/// Returns the directory with the copies of the ignored files of the work at `reference`.
pub fn get_backup_directory(repo: &Repo, reference: &str) -> PathBuf {
    get_backup_root(repo).join(reference.trim_start_matches("refs/tickoff/").replace('/', "-"))
}

pub fn get_backup_root(repo: &Repo) -> PathBuf {
    state_paths::get_ignored_files_directory(&repo.state_directory)
}

/// Replaces the content of `copy_directory` with copies of the `files` of `slot`.
pub fn save_backups(slot: &Path, files: &[PathBuf], copy_directory: &Path) -> Result<()> {
    fs::remove_path(copy_directory)?;
    files.iter().try_for_each(|file| fs::copy_file(&slot.join(file), &copy_directory.join(file)))
}

/// Copies each file in `copy_directory` to `slot`, unless it exists there.
pub fn restore_backups(copy_directory: &Path, slot: &Path) -> Result<()> {
    for file in fs::list_files(copy_directory, Path::new(""), |_| false) {
        if slot.join(&file).symlink_metadata().is_err() {
            fs::copy_file_within_root(copy_directory, slot, &file)?;
        }
    }
    Ok(())
}

/// Returns the files that `changes` add although nothing has written them since `start`, because
/// `changes` also edit a `.gitignore`.
pub fn list_unignored_files(slot: &Path, changes: &[TreeChange], start: SystemTime) -> Vec<String> {
    let edits_ignore_file =
        |change: &TreeChange| change.path.ends_with(".gitignore") && !change.old.is_absent();
    if !changes.iter().any(edits_ignore_file) {
        return Vec::new();
    }
    let is_old = |change: &&TreeChange| {
        let written =
            slot.join(&change.path).symlink_metadata().and_then(|metadata| metadata.modified());
        written.is_ok_and(|written| written < start)
    };
    let deletions = changes.iter().filter(|change| change.new.is_absent());
    let deleted_blobs: HashSet<_> = deletions.map(|change| &change.old.oid).collect();
    let is_added =
        |change: &&TreeChange| change.old.is_absent() && !deleted_blobs.contains(&change.new.oid);
    let added = changes.iter().filter(is_added);
    added.filter(is_old).map(|change| change.path.display().to_string()).collect()
}

/// Returns whether `file` is in a build output directory. `src/build/` is a package, while `build/`
/// and `packages/ui/build/` are output directories.
fn is_in_output_directory(file: &Path) -> bool {
    let directories = file.parent().into_iter().flatten().map(|name| name.to_string_lossy());
    directories
        .take_while(|name| !contains_word(SOURCE_DIRECTORIES, name))
        .any(|name| contains_word(OUTPUT_DIRECTORIES, &name))
}

fn is_in_source_directory(file: &Path) -> bool {
    file.parent()
        .into_iter()
        .flatten()
        .any(|name| contains_word(SOURCE_DIRECTORIES, &name.to_string_lossy()))
}
