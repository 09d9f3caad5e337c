//! Regenerates conflicted lock files with their package managers, in a check slot.

use std::path::Path;

use anyhow::{Result, bail};
use tickoff_core::merge::{LockFormat, MergeRule};
use tickoff_sys::git::{Oid, TreeChange};
use tickoff_sys::process::CommandResult;
use tickoff_util::shell_command::ShellCommand;
use tickoff_util::text::format_list;

use super::host::LandingHost;
use crate::detection::{is_lock_file, is_manifest};
use crate::merge::{ResolvedFile, TreeMerge};
use crate::slots::{Slot, TaskContext};

const MAX_LOCK_FILE_BYTES: usize = 32 << 20;

/// A regenerated lock file's blob, or the reason why it cannot be used.
type Regeneration = Result<Oid, String>;

struct LockFile {
    path: String,
    format: LockFormat,
    /// Its content in the merge base, the tip and the work.
    versions: [String; 3],
}

/// Regenerates the conflicted files of `merge` if all are lock files. Otherwise a manifest may still
/// have conflict markers, and an agent has to run anyway.
pub async fn regenerate_lock_files(
    merge: &mut TreeMerge<'_>,
    host: &mut impl LandingHost,
    context: &TaskContext<'_>,
) -> Result<()> {
    let Some(lock_files) = read_lock_files(merge).await? else { return Ok(()) };
    // The work's lock file is replaced, so only a manifest can reproduce its changes.
    let is_dependency_list =
        |change: &TreeChange| is_manifest(&change.path) && !is_lock_file(&change.path);
    if !merge.list_work_changes().await?.iter().any(is_dependency_list) {
        return Ok(());
    }
    // Each package manager starts from the tip's version, and reads no conflict marker.
    let mut tree = merge.result.tree.clone();
    for lock_file in &lock_files {
        let blob = merge.objects.write_blob(lock_file.versions[1].as_bytes())?;
        tree = merge.replace_blob(&tree, &lock_file.path, blob).await?;
    }
    for lock_file in lock_files {
        let regenerate =
            async |slot: &mut Slot| lock_file.regenerate(merge, &tree, slot, context).await;
        let regeneration = host.with_check_slot(regenerate).await?;
        let path = lock_file.path;
        match regeneration {
            Ok(blob) => {
                tree = merge.replace_blob(&tree, &path, blob.clone()).await?;
                let file = ResolvedFile { path, rules: [MergeRule::LockFile].into() };
                merge.resolve_file(file, blob).await?;
            }
            Err(reason) => {
                context.logger.warn(format!("cannot regenerate {path}: {reason}"));
                break;
            }
        }
    }
    Ok(())
}

/// Returns `None` unless `merge` has conflicts, and all are in the content of known lock files.
async fn read_lock_files(merge: &TreeMerge<'_>) -> Result<Option<Vec<LockFile>>> {
    let mut lock_files = Vec::new();
    for path in merge.list_conflicted_paths() {
        let Some(format) = LockFormat::from_path(&path) else { return Ok(None) };
        let versions = merge.read_versions(&path, MAX_LOCK_FILE_BYTES).await?;
        let Some([Ok(base), Ok(ours), Ok(theirs)]) =
            versions.map(|versions| versions.map(String::from_utf8))
        else {
            return Ok(None);
        };
        lock_files.push(LockFile { path, format, versions: [base, ours, theirs] });
    }
    Ok((!lock_files.is_empty()).then_some(lock_files))
}

impl LockFile {
    /// Runs the package manager on `tree` in `slot`, and verifies its result.
    async fn regenerate(
        &self,
        merge: &TreeMerge<'_>,
        tree: &Oid,
        slot: &mut Slot,
        context: &TaskContext<'_>,
    ) -> Result<Regeneration> {
        let (path, tip) = (Path::new(&self.path), merge.commits[1]);
        slot.reset_without_setup(tip, tree, context).await?;
        slot.mark_used()?;
        let command = ShellCommand::new(
            self.format.get_update_command(&self.versions[1]),
            path.parent().unwrap_or(Path::new("")),
        );
        match context.run_shell_command("lock", &command, slot.get_spawn_context()).await? {
            CommandResult::Passed => {}
            CommandResult::Failed(_, output) => {
                return Ok(Err(format!("its package manager failed ({})", output.status)));
            }
            CommandResult::Interrupted => bail!("interrupted while regenerating {}", self.path),
        }
        let Some(new_tree) = slot.capture_tree(tip, None).await? else {
            return Ok(Err("its package manager wrote files that cannot be committed".into()));
        };
        let changes = merge.objects.diff_trees(tree, &new_tree).await?;
        // New files, such as caches, are not kept.
        let is_other_edit = |change: &&TreeChange| change.path != path && !change.old.is_absent();
        if let Some(change) = changes.iter().find(is_other_edit) {
            return Ok(Err(format!("its package manager modified {}", change.path.display())));
        }
        match merge.objects.find_entry(&new_tree, path).await? {
            Some(entry) if entry.is_file() => {
                let content = merge.objects.read_object(&entry.oid).await?;
                Ok(self.verify_pins(&String::from_utf8_lossy(&content)).map(|()| entry.oid))
            }
            _ => Ok(Err("its package manager deleted it".into())),
        }
    }

    fn verify_pins(&self, regenerated: &str) -> Result<(), String> {
        let versions = self.versions.each_ref().map(String::as_str);
        match self.format.find_unexpected_pins(versions, regenerated) {
            Some(pins) if pins.is_empty() => Ok(()),
            Some(pins) => Err(format!("that would add or remove {}", format_list(&pins))),
            None => Err("its format is not supported".into()),
        }
    }
}
