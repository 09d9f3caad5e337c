//! Reads and writes refs as files.
//!
//! Using git for these would start several processes for each task. A loose ref, as specified in
//! `gitrepository-layout(5)`, is therefore accessed directly, under git's lock file protocol.
//! Changes to packed refs and to other ref storage formats still run git.

use std::io::Write;
use std::path::Path;

use super::tree::Oid;

/// Returns whether `work_tree` has `branch` checked out. Returns false if only git could tell.
pub fn has_checked_out(work_tree: &Path, branch: &str) -> bool {
    let git_file = std::fs::read_to_string(work_tree.join(".git")).unwrap_or_default();
    let git_dir = work_tree.join(git_file.trim_end().strip_prefix("gitdir: ").unwrap_or(".git"));
    std::fs::read_to_string(git_dir.join("HEAD"))
        .is_ok_and(|head| head.trim_end().strip_prefix("ref: refs/heads/") == Some(branch))
}

/// Returns the object id in the loose ref `file`, or `None` if it is missing or holds no id.
pub fn read_loose_ref(file: &Path) -> Option<Oid> {
    let id = std::fs::read_to_string(file).ok()?.trim_end().to_owned();
    (id.len() >= 40 && id.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(id)
}

/// Writes `id` to the loose ref `file`. Fails if its lock file exists.
pub(super) fn write_loose_ref(file: &Path, id: &Oid) -> std::io::Result<()> {
    std::fs::create_dir_all(file.parent().unwrap_or(file))?;
    let lock = file.with_added_extension("lock");
    let mut lock_file = std::fs::File::create_new(&lock)?;
    let result = lock_file
        .write_all(format!("{id}\n").as_bytes())
        .and_then(|()| std::fs::rename(&lock, file));
    result.inspect_err(|_| _ = std::fs::remove_file(&lock))
}
