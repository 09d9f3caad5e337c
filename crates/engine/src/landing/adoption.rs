//! Matches saved work with the plan's open tasks at the start of a run.
//!
//! A ref's name depends on the branch, the plan's path and the task's title, so a change to any of
//! them would hide the work. This module reads the inputs for [`decision`], and applies its results.

mod decision;

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use anyhow::Result;

use self::decision::{
    AdoptionDecision, PlanLocation, PreviousTask, SavedTask, WorkOrigin, decide_adoptions,
};
use super::target::BranchTarget;
use crate::coordination::{PlanStateStore, RunnerRegistry};
use crate::journal::TaskIndex;
use crate::slots::SavedWork;
use tickoff_core::plan::{Plan, TaskKey};
use tickoff_sys::fs;
use tickoff_util::diagnostic::format_with_hint;
use tickoff_util::text::truncate_line;

/// The directories of `refs/tickoff/` that belong to no plan.
const RESERVED_SCOPES: [&str; 2] = ["commits", "fleet"];

/// Moves saved work to the open task of `plan` that it belongs to. Returns a warning for each piece
/// that may belong to `plan` and is not used, and for each that is damaged.
pub async fn adopt_saved_work(target: &BranchTarget, plan: &Plan) -> Result<Vec<String>> {
    let repo = &target.repo;
    let (mut warnings, saved_works) = Box::pin(SavedWork::repair_and_list(repo)).await?;
    let state_store = PlanStateStore::new(&repo.state_directory, &target.scope);
    let pending = state_store.read_pending();
    let open_keys: HashSet<_> =
        plan.iter_open_tasks().map(|task| &task.key).chain(pending.follow_ups.keys()).collect();
    let mut keys_with_work = HashSet::new();
    let mut works_by_scope: HashMap<&str, Vec<(TaskKey, &SavedWork)>> = HashMap::new();
    for work in &saved_works {
        let Some((scope, key)) = parse_reference(&work.reference) else { continue };
        if scope == target.scope && open_keys.contains(&key) {
            keys_with_work.insert(key);
        } else if let Some(error) = &work.progress_error {
            // This work cannot be moved, because a move rewrites the progress.
            if scope == target.scope {
                warnings.push(error.to_string());
            }
        } else if scope == target.scope
            || !RunnerRegistry::has_live_runners(&repo.state_directory, scope)
        {
            works_by_scope.entry(scope).or_default().push((key, work));
        }
    }

    let mut origins = Vec::new();
    for (scope, works) in &works_by_scope {
        origins.push(Box::pin(describe_origin(target, scope, works)).await?);
    }
    let decisions = decide_adoptions(plan, &origins, &keys_with_work);
    let works = works_by_scope.values().flatten().map(|(_, work)| *work);
    let mut unused_work_warnings = Vec::new();
    for (work, decision) in works.zip(decisions) {
        tracing::debug!(reference = work.reference, ?decision, "saved work without an open task");
        match decision {
            AdoptionDecision::Adopt(key) => {
                if let Some((scope, old_key)) = parse_reference(&work.reference)
                    && scope == target.scope
                    && pending.has_task(&old_key)
                {
                    state_store.update_pending(|state| state.rename_task(&old_key, &key)).await?;
                }
                Box::pin(move_work(target, work, &key)).await?;
            }
            AdoptionDecision::Report => unused_work_warnings.push(format_warning(target, work)),
            AdoptionDecision::Ignore => {}
        }
    }
    unused_work_warnings.sort();
    warnings.append(&mut unused_work_warnings);
    Ok(warnings)
}

/// Returns the scope and the task of a saved work ref, or `None` for any other ref.
pub fn parse_reference(reference: &str) -> Option<(&str, TaskKey)> {
    let (scope, key) = reference.strip_prefix("refs/tickoff/")?.split_once('/')?;
    (!RESERVED_SCOPES.contains(&scope)).then(|| (scope, TaskKey::from_name(key)))
}

/// Reads the facts about `scope` that decide whether its `works` belong to the plan of `target`.
async fn describe_origin(
    target: &BranchTarget,
    scope: &str,
    works: &[(TaskKey, &SavedWork)],
) -> Result<WorkOrigin> {
    let repo = &target.repo;
    let task_index = read_task_index(target, scope).await;
    // Version 0.1.0 stored the plan's path only in the task index, and did not store the branch.
    let plan_path = works.iter().find_map(|(_, work)| work.progress.plan_path.as_ref());
    let plan_path =
        plan_path.or(task_index.as_ref().map(|task_index| &task_index.landing_config.plan));
    let location = locate_plan(target, scope, plan_path.map(|path| repo.root.join(path)));
    let is_branch_gone = match works.iter().find_map(|(_, work)| work.progress.branch_ref.as_ref())
    {
        Some(branch) if *branch != repo.branch_ref => {
            let lookup = repo.git.command(["show-ref", "--verify", "--quiet", branch]);
            !lookup.run_with_exit_codes(&[1]).await?.status.success()
        }
        _ => false,
    };

    let mut is_ancestor_by_base = HashMap::new();
    let mut saved_tasks = Vec::new();
    for (key, SavedWork { base, progress, .. }) in works {
        let is_relevant = matches!(location, PlanLocation::SamePath | PlanLocation::Missing);
        if is_relevant && !is_ancestor_by_base.contains_key(base) {
            is_ancestor_by_base.insert(base, repo.git.is_ancestor(base, &repo.branch_ref).await?);
        }
        saved_tasks.push(SavedTask {
            task: PreviousTask {
                key: key.clone(),
                id: progress.id.clone(),
                title: progress.title.clone(),
            },
            is_base_on_branch: is_ancestor_by_base.get(base) == Some(&true),
        });
    }
    let previous_tasks = task_index.into_iter().flat_map(|task_index| task_index.tasks);
    let previous_tasks =
        previous_tasks.map(|task| PreviousTask { key: task.key, id: task.id, title: task.title });
    Ok(WorkOrigin {
        location,
        is_branch_gone,
        has_live_runner: scope == target.scope && target.had_live_runner,
        previous_tasks: previous_tasks.collect(),
        saved_tasks,
    })
}

fn locate_plan(target: &BranchTarget, scope: &str, path: Option<PathBuf>) -> PlanLocation {
    match path {
        _ if scope == target.scope => PlanLocation::SameScope,
        // The old path may now be a symbolic link to the new one.
        Some(path) if path.canonicalize().is_ok_and(|path| path == target.source.path()) => {
            PlanLocation::SamePath
        }
        Some(path) if path.exists() => PlanLocation::OtherFile,
        _ => PlanLocation::Missing,
    }
}

/// Reads the tasks of the plan as the last run in `scope` recorded them.
async fn read_task_index(target: &BranchTarget, scope: &str) -> Option<TaskIndex> {
    let state_directory = &target.repo.state_directory;
    let state_store = PlanStateStore::new(state_directory, scope);
    let history_id = state_store
        .ensure_history_id(None)
        .await
        .ok()?
        .or_else(|| state_store.read_last_history_id())?;
    fs::read_record(&TaskIndex::get_path(state_directory, &history_id)).ok()?
}

/// Moves `work` to the ref of `key` in one transaction, so that a crash leaves exactly one ref.
async fn move_work(target: &BranchTarget, work: &SavedWork, key: &TaskKey) -> Result<()> {
    let repo = &target.repo;
    let reference = target.get_task_ref(key);
    let mut moved = work.clone();
    target.record_origin(&mut moved.progress);
    if !work.reference.starts_with(&target.get_ref_prefix()) {
        // The count of delivered messages applies only to the previous scope.
        moved.progress.delivered_message_count = 0;
    }
    let commit = moved.write_commit(repo).await?;
    let previous = work.commit.as_deref().unwrap_or_default();
    let commands = format!("create {reference} {commit}\ndelete {} {previous}\n", work.reference);
    match repo.git.command(["update-ref", "--stdin"]).input(commands).run().await {
        // Another runner that has just started made the same move.
        Err(_) if SavedWork::find(repo, &work.reference).await?.is_none() => Ok(()),
        result => result,
    }
}

/// Returns the warning about saved work that no task of this run uses.
fn format_warning(
    target: &BranchTarget,
    SavedWork { reference, progress, .. }: &SavedWork,
) -> String {
    let title = truncate_line(&progress.title, 60);
    let reason = match progress.plan_path.as_ref().zip(progress.branch_ref.as_ref()) {
        _ if reference.starts_with(&target.get_ref_prefix()) => {
            "which is not an open task".to_owned()
        }
        Some((plan, branch)) => {
            let branch = branch.trim_start_matches("refs/heads/");
            format!("a task of {} on {branch}, which this run does not use", plan.display())
        }
        None => "a task of another plan or branch, which this run does not use".to_owned(),
    };
    format_with_hint(
        format!("{reference} has saved work for \"{title}\", {reason}"),
        format!("`git show` it, or drop it with `tickoff clean --discard {reference}`"),
    )
}
