//! Matches the tasks of two versions of a plan, so that a task keeps its key when the plan is edited.

use std::collections::{HashMap, HashSet};

use super::details::TaskDetails;
use super::key::TaskKey;
use super::shared_tasks::SharedTasks;
use super::task::Task;

/// The number of features that [`list_features`] can return.
const FEATURE_COUNT: usize = 5;
/// The Sørensen-Dice coefficient from which two titles count as edits of the same task.
const MIN_TITLE_SIMILARITY: f64 = 0.5;
const MAX_COMPARED_CHARACTERS: usize = 200;

#[derive(Clone, Copy)]
pub struct PlanVersion<'a> {
    pub tasks: &'a SharedTasks,
    pub details: &'a dyn TaskDetails,
}

/// Returns the key of each task, derived only from the titles of `tasks`.
pub fn compute_canonical_keys(tasks: &SharedTasks) -> Vec<TaskKey> {
    let entries = tasks.iter().zip(count_duplicates(tasks));
    entries.map(|(task, count)| TaskKey::from_title(&task.title, count)).collect()
}

/// Returns, for each task, the number of earlier tasks that have its title.
pub fn count_duplicates(tasks: &SharedTasks) -> Vec<usize> {
    let mut counts = vec![0; tasks.len()];
    for indices in group_by_title(tasks).into_values() {
        for (count, index) in indices.into_iter().enumerate() {
            counts[index] = count;
        }
    }
    counts
}

/// Returns the key of each task of `new`: its key in `old`, or else one that `old` does not use.
pub fn inherit_keys(old: PlanVersion, new: PlanVersion) -> Vec<TaskKey> {
    let old_keys = old.tasks.iter().map(|task| task.key.clone());
    if has_same_titles(old, new) {
        return old_keys.collect();
    }
    let mut matches = match_by_title(old, new);
    match_edited_titles(old, new, &mut matches);

    let mut used_keys: HashSet<_> = old_keys.collect();
    let mut keys = compute_canonical_keys(new.tasks);
    for ((key, task), old_index) in keys.iter_mut().zip(new.tasks).zip(matches) {
        if let Some(old_index) = old_index {
            *key = old.tasks[old_index].key.clone();
            continue;
        }
        let mut duplicate_count = used_keys.len();
        while !used_keys.insert(key.clone()) {
            *key = TaskKey::from_title(&task.title, duplicate_count);
            duplicate_count += 1;
        }
    }
    keys
}

/// Returns, for each task of `new`, the index of the task with the same title in `old`.
pub fn match_by_title(old: PlanVersion, new: PlanVersion) -> Vec<Option<usize>> {
    if has_same_titles(old, new) {
        return (0..new.tasks.len()).map(Some).collect();
    }
    let mut matches = vec![None; new.tasks.len()];
    let old_groups = group_by_title(old.tasks);
    for (title, mut new_indices) in group_by_title(new.tasks) {
        let mut old_indices = old_groups.get(title).cloned().unwrap_or_default();
        // If a duplicate was added or removed, match on all features first, then on ever fewer.
        let max_feature_count =
            if old_indices.len() == new_indices.len() { 0 } else { FEATURE_COUNT };
        for feature_count in (0..=max_feature_count).rev() {
            let mut candidates: HashMap<_, Vec<_>> = HashMap::new();
            for &index in old_indices.iter().rev() {
                candidates.entry(list_features(old, index, feature_count)).or_default().push(index);
            }
            new_indices.retain(|&index| {
                let features = list_features(new, index, feature_count);
                matches[index] = candidates.get_mut(&features).and_then(Vec::pop);
                matches[index].is_none()
            });
            old_indices = candidates.into_values().flatten().collect();
            old_indices.sort_unstable();
        }
    }
    matches
}

/// Matches each unmatched task of `new` with the unmatched task at the same position in `old`, if
/// their titles are similar.
fn match_edited_titles(old: PlanVersion, new: PlanVersion, matches: &mut [Option<usize>]) {
    let mut matched_indices: HashSet<_> = matches.iter().flatten().copied().collect();
    let mut expected_index = 0;
    for (task, old_index) in new.tasks.iter().zip(matches) {
        if old_index.is_none()
            && !matched_indices.contains(&expected_index)
            && old.tasks.get(expected_index).is_some_and(|old| may_be_edited(old, task))
        {
            *old_index = Some(expected_index);
            matched_indices.insert(expected_index);
        }
        if let Some(index) = *old_index {
            expected_index = index + 1;
        }
    }
}

/// An open task in the position of a done one has replaced it, however similar their titles are.
fn may_be_edited(old: &Task, new: &Task) -> bool {
    (new.is_done || !old.is_done) && has_similar_title(old, new)
}

fn has_similar_title(old: &Task, new: &Task) -> bool {
    let [old, new] =
        [old, new].map(|task| task.title.chars().take(MAX_COMPARED_CHARACTERS).collect::<String>());
    strsim::sorensen_dice(&old, &new) >= MIN_TITLE_SIMILARITY
}

/// Returns whether both versions have the same titles in the same order. This is the common case,
/// because ticks and notes change no title.
fn has_same_titles(old: PlanVersion, new: PlanVersion) -> bool {
    old.tasks.iter().map(|task| &task.title).eq(new.tasks.iter().map(|task| &task.title))
}

fn group_by_title(tasks: &SharedTasks) -> HashMap<&str, Vec<usize>> {
    let mut groups: HashMap<_, Vec<_>> = HashMap::with_capacity(tasks.len());
    for (index, task) in tasks.iter().enumerate() {
        groups.entry(task.title.as_str()).or_default().push(index);
    }
    groups
}

/// Returns the first `feature_count` values that distinguish tasks with the same title, the most
/// significant first.
fn list_features(version: PlanVersion<'_>, index: usize, feature_count: usize) -> Vec<&str> {
    let get_title = |index: usize| version.tasks.get(index).map_or("", |task| &task.title);
    let [section_title, parent_title] = version.details.get_phase_titles(index);
    let features: [&str; FEATURE_COUNT] = [
        section_title,
        parent_title,
        if version.tasks[index].is_done { "done" } else { "open" },
        get_title(index.wrapping_sub(1)),
        get_title(index + 1),
    ];
    features[..feature_count].to_vec()
}
