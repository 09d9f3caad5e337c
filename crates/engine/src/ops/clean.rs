//! `tickoff clean`: removes idle slots and landed work. Unlanded work is removed only by name.

use std::path::Path;
use std::rc::Rc;

use anyhow::Result;
use tickoff_sys::fs;
use tickoff_sys::git::{Oid, Repo};
use tickoff_sys::process::terminate_orphans;
use tickoff_util::diagnostic::{error_with_hint, format_with_hint};
use tickoff_util::text::{format_count, quote_for_shell, truncate_line};

use super::finding::{Finding, FindingSink};
use crate::coordination::{PauseStore, PlanStateStore, RunnerRegistry};
use crate::landing::parse_reference;
use crate::project::Project;
use crate::slots::{
    Provisioning, SIDE_COMMIT_REFS, SavedWork, SlotPool, UncommittableWork, get_backup_directory,
    get_backup_root,
};
use crate::state_paths::get_in_place_state_directory;
use crate::state_paths::{get_baselines_directory, get_runs_directory};
use crate::transfer::{TRANSFER_REF_PREFIX, TransferRefStore};

pub struct CleanOptions {
    /// The task ids, refs and directories whose unlanded work is deleted.
    pub discard_names: Vec<String>,
    pub removes_pauses: bool,
    pub removes_logs: bool,
}

/// Cleans `project`, and reports each item that it removes or keeps.
pub async fn clean_project(
    project: &Project,
    options: &CleanOptions,
    report: FindingSink,
) -> Result<()> {
    // Loops and runs in place use this state directory even in a repository.
    let mut state_directories = vec![get_in_place_state_directory(&project.root)?];
    if let Some(repo) = &project.repo {
        state_directories.push(repo.state_directory.clone());
        RepoCleaner { repo, discard_names: &options.discard_names, report }.clean_all().await?;
    } else if !options.discard_names.is_empty() {
        return Err(error_with_hint(
            "--discard requires a git repository, because work is saved only there",
            "revert the changes in the directory manually",
        ));
    }
    for directory in &state_directories {
        terminate_orphans(directory).await?;
    }
    if options.removes_pauses {
        for directory in &state_directories {
            PauseStore::clear_all(directory)?;
        }
        report(&Finding::ok("removed", "all pauses"));
    }
    if options.removes_logs {
        let has_live_runner = state_directories
            .iter()
            .any(|directory| !RunnerRegistry::list_live_runners(directory).is_empty());
        if has_live_runner {
            return Err(error_with_hint(
                "cannot use --logs while a runner is writing its logs",
                "wait for it to exit",
            ));
        }
        for directory in &state_directories {
            fs::remove_path(&get_runs_directory(directory))?;
        }
        report(&Finding::ok("removed", "all logs"));
    }
    Ok(())
}

/// Returns a description of `work`, with a hint on how to recover or discard it.
pub(super) fn describe_saved_work(work: &SavedWork) -> String {
    if let Some(error) = &work.progress_error {
        return error.to_string();
    }
    let state = match &work.progress {
        progress if progress.pending_commit.is_some() => "pending",
        progress if progress.is_finished => "finished",
        _ => "unfinished",
    };
    let recovery_hint = if work.reference.starts_with(TRANSFER_REF_PREFIX) {
        "its run fetches it, unless the task was reassigned; otherwise"
    } else if work.reference.starts_with(SIDE_COMMIT_REFS) {
        "`git cherry-pick` the commit, or"
    } else if work.progress.pending_commit.is_some() {
        "review it with `tickoff diff`, or"
    } else {
        "run its plan to resume it, or"
    };
    format_with_hint(
        format!("{state} work on \"{}\"", truncate_line(&work.progress.title, 60)),
        format!("{recovery_hint} discard it with `tickoff clean --discard {}`", work.reference),
    )
}

struct RepoCleaner<'a> {
    repo: &'a Rc<Repo>,
    discard_names: &'a [String],
    report: FindingSink,
}

impl RepoCleaner<'_> {
    async fn clean_all(&self) -> Result<()> {
        fs::create_private_dir(&self.repo.state_directory)?;
        let pool = SlotPool::new(self.repo.clone(), Provisioning::default());
        let uncommittable_work = pool.recover_all_work().await?;
        self.clean_transfer_refs().await;
        for warning in SavedWork::repair_refs(self.repo).await? {
            (self.report)(&Finding::warning("removed", warning));
        }
        let saved_work = SavedWork::list(&self.repo.git, "refs/tickoff/").await?;
        self.validate_discard_names(&saved_work, &uncommittable_work)?;

        for work in &saved_work {
            self.clean_saved_work(work).await?;
        }
        for work in &uncommittable_work {
            self.clean_uncommittable_work(&pool, work).await?;
        }
        self.clean_ignored_copies()?;
        // A live runner measures a missing baseline again.
        fs::remove_path(&get_baselines_directory(&self.repo.state_directory))?;
        let initial_slot_count = pool.list_slots().len();
        pool.remove_unused_slots().await?;
        let removed_count = initial_slot_count.saturating_sub(pool.list_slots().len());
        (self.report)(&Finding::ok("removed", format_count(removed_count, "slot")));
        Ok(())
    }

    /// Fetches and deletes the fleet's refs on the remote, for each plan that is not running.
    async fn clean_transfer_refs(&self) {
        for (scope, store) in TransferRefStore::list_all(self.repo) {
            if RunnerRegistry::has_live_runners(&self.repo.state_directory, &scope) {
                continue;
            }
            let description = format_count(store.count_refs(), "fleet ref") + " on the remote";
            let finding = match store.recover_and_delete_all().await {
                Ok(()) => Finding::ok("removed", description),
                Err(error) => Finding::warning("kept", format!("{description}: {error:#}")),
            };
            (self.report)(&finding);
        }
    }

    /// Fails unless each name is a known directory, or matches exactly one saved work that no runner
    /// is using. It is called before any work is discarded.
    fn validate_discard_names(
        &self,
        saved_work: &[SavedWork],
        uncommittable_work: &[UncommittableWork],
    ) -> Result<()> {
        let copies_root = get_backup_root(self.repo);
        for name in self.discard_names {
            let directory = Path::new(name).canonicalize().unwrap_or_default();
            if directory.parent() == Some(&copies_root)
                || uncommittable_work.iter().any(|work| work.directory == directory)
            {
                continue;
            }
            let matches: Vec<_> = saved_work.iter().filter(|work| is_named(work, name)).collect();
            let (message, hint) = match matches[..] {
                [work] if !self.is_in_use(work) => continue,
                [_] => (
                    format!("cannot discard {name} while its plan is running"),
                    "stop the run first",
                ),
                [] => (
                    format!("--discard {name} matches no saved work"),
                    "`tickoff clean` lists the saved work",
                ),
                _ => (
                    format!("several tasks with saved work have the id {name}"),
                    "pass the ref instead; `tickoff clean` lists the refs",
                ),
            };
            return Err(error_with_hint(message, hint));
        }
        Ok(())
    }

    async fn clean_saved_work(&self, work: &SavedWork) -> Result<()> {
        let Some(commit) = &work.commit else { return Ok(()) };
        let is_discarded = self.discard_names.iter().any(|name| is_named(work, name));
        if !is_discarded && !self.has_landed(work, commit).await? {
            (self.report)(&Finding::warning("kept", describe_saved_work(work)));
            return Ok(());
        }
        if let Some((scope, key)) = parse_reference(&work.reference) {
            let store = PlanStateStore::new(&self.repo.state_directory, scope);
            if store.read_pending().has_task(&key) {
                store.update_pending(|state| state.remove_task(&key)).await?;
            }
        }
        self.repo.git.command(["update-ref", "-d", &work.reference, commit]).run().await?;
        if is_discarded {
            fs::remove_path(&get_backup_directory(self.repo, &work.reference))?;
        }
        let reason = if is_discarded { "discarded" } else { "already on the branch" };
        let message = format!("{} ({reason}; it was {commit:.12})", work.reference);
        (self.report)(&Finding::ok("removed", message));
        Ok(())
    }

    /// Returns whether `HEAD` contains everything in `work`, whose snapshot is `commit`.
    async fn has_landed(&self, work: &SavedWork, commit: &Oid) -> Result<bool> {
        let progress = &work.progress;
        // Finished work is kept even without changes, because its task is not ticked yet.
        if progress.is_finished
            || work.progress_error.is_some()
            || !progress.saved_commits.is_empty()
            || !progress.ignored_files.is_empty()
            || self.is_in_use(work)
        {
            return Ok(false);
        }
        let objects = &self.repo.objects;
        let tip = objects.resolve_revision("HEAD").await?;
        let merge = objects.merge_commits(&work.base, &tip, commit).await?;
        Ok(merge.conflict.is_none() && objects.diff_trees(&tip, &merge.tree).await?.is_empty())
    }

    async fn clean_uncommittable_work(
        &self,
        pool: &SlotPool,
        work: &UncommittableWork,
    ) -> Result<()> {
        if self.is_directory_discarded(&work.directory) {
            return pool.discard_work(&work.directory).await;
        }
        let directory = work.directory.display();
        let message = format_with_hint(
            format!("{directory}: {}", work.reason),
            format!("discard it with `tickoff clean --discard {directory}`"),
        );
        (self.report)(&Finding::warning("kept", message));
        Ok(())
    }

    /// Lists or discards the saved copies of ignored files that agents wrote.
    fn clean_ignored_copies(&self) -> Result<()> {
        let entries = get_backup_root(self.repo).read_dir().into_iter().flatten().flatten();
        for directory in entries.map(|entry| entry.path()) {
            let path = directory.display().to_string();
            if self.is_directory_discarded(&directory) {
                fs::remove_path(&directory)?;
                (self.report)(&Finding::ok("removed", path));
            } else {
                let hint = format!(
                    "copy the files that you need, then run `tickoff clean --discard {}`",
                    quote_for_shell(&path)
                );
                let message = format_with_hint("ignored files that an agent wrote", hint);
                (self.report)(&Finding::warning("kept", message));
            }
        }
        Ok(())
    }

    fn is_directory_discarded(&self, directory: &Path) -> bool {
        self.discard_names
            .iter()
            .any(|name| Path::new(name).canonicalize().is_ok_and(|path| path == directory))
    }

    /// Returns whether a runner is live in the scope of the ref `refs/tickoff/SCOPE/...` of `work`.
    fn is_in_use(&self, work: &SavedWork) -> bool {
        let scope = work.reference.split('/').nth(2);
        scope.is_some_and(|scope| {
            RunnerRegistry::has_live_runners(&self.repo.state_directory, scope)
        })
    }
}

/// Returns whether `name` is the ref or the task id of `work`.
fn is_named(work: &SavedWork, name: &str) -> bool {
    name == work.reference || name == work.progress.id
}
