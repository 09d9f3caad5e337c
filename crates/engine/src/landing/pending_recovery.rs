//! Brings the records of pending work in line with the branch, after a runner was killed between a
//! landing and the removal of its record.

use anyhow::Result;
use tickoff_core::plan::trailers::{REVISION_TRAILER, TASK_TRAILER};
use tickoff_core::plan::{Plan, TaskKey};
use tickoff_sys::git::Oid;

use super::target::BranchTarget;
use crate::coordination::PlanStateStore;

/// Removes the pending work of each task that `plan` shows as done. If the user has revised such a
/// task meanwhile, that becomes the request for a follow-up.
pub async fn remove_landed_work(target: &BranchTarget, plan: &Plan) -> Result<()> {
    let store = PlanStateStore::new(&target.repo.state_directory, &target.scope);
    let state = store.read_pending();
    for task in plan.tasks.iter().filter(|task| task.is_done) {
        let key = &task.key;
        let Some(work) = state.work.get(key).filter(|_| !state.follow_ups.contains_key(key)) else {
            continue;
        };
        match find_task_commit(target, key, None).await? {
            Some(commit) => store.record_landing(key, &commit, work.message_count).await?,
            // The user has ticked the task. Its saved work is kept, and is reported as unused.
            None => store.update_pending(|state| state.remove_task(key)).await?,
        }
    }
    Ok(())
}

/// Returns the last commit of `task` on the branch. With `revised_commit`, only a follow-up to that
/// commit counts.
pub async fn find_task_commit(
    target: &BranchTarget,
    task: &TaskKey,
    revised_commit: Option<&str>,
) -> Result<Option<Oid>> {
    let repo = &target.repo;
    // After a rebase of the branch, `git gc` may have deleted `revised_commit`.
    let mut arguments =
        Vec::from(["rev-list", "-1", "--all-match", "--ignore-missing"].map(String::from));
    arguments.push(format!("--grep=^{TASK_TRAILER}: {task}$"));
    if let Some(commit) = revised_commit {
        arguments.extend([format!("--grep=^{REVISION_TRAILER}: {commit}$"), format!("^{commit}")]);
    }
    arguments.extend([repo.branch_ref.clone(), "--".into()]);
    let commit = repo.git.command(arguments).read_text().await?;
    Ok(Some(commit).filter(|commit| !commit.is_empty()))
}
