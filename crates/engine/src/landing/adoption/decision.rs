//! Decides which task, if any, a piece of saved work belongs to. This module has no side effects.

use std::collections::{HashMap, HashSet};

use tickoff_core::plan::{Plan, Task, TaskKey, are_titles_similar, summarize_title};

/// A task as a previous run recorded it.
pub struct PreviousTask {
    pub key: TaskKey,
    pub id: String,
    pub title: String,
}

pub struct SavedTask {
    pub task: PreviousTask,
    /// Whether the target branch contains the commit that the work started from.
    pub is_base_on_branch: bool,
}

/// Where the plan of some saved work is now, relative to the current run's.
#[derive(Clone, Copy, PartialEq)]
pub enum PlanLocation {
    /// The same path and the same branch.
    SameScope,
    /// The same path and another branch.
    SamePath,
    /// The plan's file no longer exists, or its path is unknown.
    Missing,
    /// Another file that still exists.
    OtherFile,
}

/// A branch and a plan under which work was saved.
pub struct WorkOrigin {
    pub location: PlanLocation,
    pub is_branch_gone: bool,
    /// Whether a runner is active in this scope. It still uses the previous key of an edited task.
    pub has_live_runner: bool,
    /// All tasks of its plan. Empty if they are unknown.
    pub previous_tasks: Vec<PreviousTask>,
    pub saved_tasks: Vec<SavedTask>,
}

#[derive(Debug, PartialEq)]
pub enum AdoptionDecision {
    /// Move the work to the task with this key.
    Adopt(TaskKey),
    /// Leave the work, and warn about it.
    Report,
    /// The work belongs to another plan, whose next run resumes it.
    Ignore,
}

/// Returns one decision for each saved task of each of `origins`, in order. The tasks in
/// `keys_with_work` have saved work already.
pub fn decide_adoptions(
    plan: &Plan,
    origins: &[WorkOrigin],
    keys_with_work: &HashSet<TaskKey>,
) -> Vec<AdoptionDecision> {
    if origins.is_empty() {
        return Vec::new();
    }
    let lookup = TaskLookup::new(plan);
    let mut decisions = Vec::new();
    for origin in origins {
        let is_same_plan = is_same_plan(origin, &lookup);
        let decide = |saved| decide_adoption(saved, origin, is_same_plan, &lookup);
        decisions.extend(origin.saved_tasks.iter().map(decide));
    }

    // If several pieces of work match one task, the match is ambiguous and none is adopted.
    let mut candidate_counts: HashMap<_, _> =
        keys_with_work.iter().map(|key| (key.clone(), 1)).collect();
    for decision in &decisions {
        if let AdoptionDecision::Adopt(key) = decision {
            *candidate_counts.entry(key.clone()).or_insert(0) += 1;
        }
    }
    let reject_ambiguous = |decision| match decision {
        AdoptionDecision::Adopt(key) if candidate_counts[&key] > 1 => AdoptionDecision::Report,
        decision => decision,
    };
    decisions.into_iter().map(reject_ambiguous).collect()
}

fn decide_adoption(
    saved: &SavedTask,
    origin: &WorkOrigin,
    is_same_plan: bool,
    lookup: &TaskLookup,
) -> AdoptionDecision {
    let is_same_history = origin.location == PlanLocation::SameScope
        || origin.is_branch_gone
        || saved.is_base_on_branch;
    match lookup.find_counterpart(&saved.task).filter(|task| !task.is_done) {
        Some(task) if is_same_plan && is_same_history && !origin.has_live_runner => {
            AdoptionDecision::Adopt(task.key.clone())
        }
        None if origin.location == PlanLocation::OtherFile && !origin.is_branch_gone => {
            AdoptionDecision::Ignore
        }
        _ => AdoptionDecision::Report,
    }
}

/// Returns whether `origin` is a version of the current plan. A path can hold another plan on another
/// branch, and a plan can be replaced, so the two versions must share most of their tasks.
fn is_same_plan(origin: &WorkOrigin, lookup: &TaskLookup) -> bool {
    let previous_tasks = &origin.previous_tasks;
    let shared_count =
        previous_tasks.iter().filter_map(|task| lookup.find_counterpart(task)).count();
    match origin.location {
        PlanLocation::SameScope => true,
        PlanLocation::OtherFile => false,
        // At one path, added tasks do not make it another plan.
        PlanLocation::SamePath => {
            previous_tasks.is_empty() || 2 * shared_count > previous_tasks.len()
        }
        PlanLocation::Missing => 2 * shared_count > previous_tasks.len().max(lookup.by_key.len()),
    }
}

struct TaskLookup<'a> {
    by_key: HashMap<&'a TaskKey, &'a Task>,
    by_id: HashMap<&'a str, Vec<&'a Task>>,
    summaries: HashSet<String>,
}

impl<'a> TaskLookup<'a> {
    fn new(plan: &'a Plan) -> Self {
        let mut by_id: HashMap<_, Vec<_>> = HashMap::new();
        for task in &plan.tasks {
            by_id.entry(task.id.as_str()).or_default().push(task);
        }
        Self {
            by_key: plan.tasks.iter().map(|task| (&task.key, task)).collect(),
            by_id,
            summaries: plan
                .tasks
                .iter()
                .map(|task| summarize_title(&task.id, &task.title))
                .collect(),
        }
    }

    /// Returns the task with the same title, or else with the same explicit id and a similar title.
    fn find_counterpart(&self, previous: &PreviousTask) -> Option<&'a Task> {
        if let Some(task) = self.by_key.get(&previous.key) {
            return Some(task);
        }
        let [task] = self.by_id.get(previous.id.as_str())?[..] else { return None };
        // An id that is only the task's position is not in its title.
        let has_explicit_id =
            task.title.contains(&task.id) && previous.title.contains(&previous.id);
        let old = summarize_title(&previous.id, &previous.title);
        let new = summarize_title(&task.id, &task.title);
        // After a renumbering, the earlier title belongs to a task with another id.
        let is_renumbered = old != new && self.summaries.contains(&old);
        (has_explicit_id && !is_renumbered && are_titles_similar(&old, &new)).then_some(task)
    }
}

#[cfg(test)]
mod tests {
    use super::PlanLocation::*;
    use super::*;

    const TITLES: [&str; 3] = ["T1 Add teh login page", "T2 Write tests", "T3 Publish the crate"];

    fn parse_plan(titles: &[&str]) -> Plan {
        let text: String = titles.iter().map(|title| format!("- [ ] {title}\n")).collect();
        tickoff_core::markdown::parse_plan(text.as_bytes()).unwrap()
    }

    /// Creates an origin in which the first of `titles` has saved work.
    fn create_origin(location: PlanLocation, titles: &[&str]) -> WorkOrigin {
        let plan = parse_plan(titles);
        let convert = |task: &Task| PreviousTask {
            key: task.key.clone(),
            id: task.id.clone(),
            title: task.title.clone(),
        };
        WorkOrigin {
            location,
            is_branch_gone: false,
            has_live_runner: false,
            previous_tasks: plan.tasks.iter().map(convert).collect(),
            saved_tasks: vec![SavedTask { task: convert(&plan.tasks[0]), is_base_on_branch: true }],
        }
    }

    fn decide_single_adoption(origin: WorkOrigin, titles: &[&str]) -> AdoptionDecision {
        decide_adoptions(&parse_plan(titles), &[origin], &HashSet::new()).remove(0)
    }

    fn create_first_task_adoption(titles: &[&str]) -> AdoptionDecision {
        AdoptionDecision::Adopt(parse_plan(titles).tasks[0].key.clone())
    }

    #[test]
    fn a_typo_fix_needs_an_explicit_id_and_no_live_runner() {
        let fixed = ["T1 Add the login page"];
        assert_eq!(
            decide_single_adoption(create_origin(SameScope, &TITLES), &fixed),
            create_first_task_adoption(&fixed)
        );
        let in_use = WorkOrigin { has_live_runner: true, ..create_origin(SameScope, &TITLES) };
        assert_eq!(decide_single_adoption(in_use, &fixed), AdoptionDecision::Report);
        let without_id = create_origin(SameScope, &["Add teh login page"]);
        assert_eq!(
            decide_single_adoption(without_id, &["Add the login page"]),
            AdoptionDecision::Report
        );
    }

    #[test]
    fn a_reused_id_is_another_task() {
        let renumbered = ["T1 Add teh logout page", "T2 Add teh login page"];
        for titles in [&renumbered[..], &["T1 Upgrade the compiler"]] {
            assert_eq!(
                decide_single_adoption(create_origin(SameScope, &TITLES), titles),
                AdoptionDecision::Report
            );
        }
    }

    #[test]
    fn a_plan_on_another_branch_or_path_must_share_most_tasks() {
        for location in [SamePath, Missing] {
            assert_eq!(
                decide_single_adoption(create_origin(location, &TITLES), &TITLES),
                create_first_task_adoption(&TITLES)
            );
            let other = [TITLES[0], "T2 Draw a logo", "T3 Rent a server"];
            assert_eq!(
                decide_single_adoption(create_origin(location, &TITLES), &other),
                AdoptionDecision::Report
            );
        }
        assert_eq!(
            decide_single_adoption(create_origin(Missing, &TITLES[..1]), &TITLES),
            AdoptionDecision::Report
        );
    }

    #[test]
    fn work_stays_on_an_existing_branch_with_other_history() {
        for (is_branch_gone, expected) in
            [(false, AdoptionDecision::Report), (true, create_first_task_adoption(&TITLES))]
        {
            let mut origin = WorkOrigin { is_branch_gone, ..create_origin(SamePath, &TITLES) };
            origin.saved_tasks[0].is_base_on_branch = false;
            assert_eq!(decide_single_adoption(origin, &TITLES), expected);
        }
    }

    #[test]
    fn another_plans_work_is_reported_only_if_a_task_resembles_it() {
        assert_eq!(
            decide_single_adoption(create_origin(OtherFile, &TITLES), &TITLES),
            AdoptionDecision::Report
        );
        assert_eq!(
            decide_single_adoption(create_origin(OtherFile, &TITLES), &TITLES[1..]),
            AdoptionDecision::Ignore
        );
    }

    #[test]
    fn a_task_with_several_candidates_adopts_none() {
        let plan = parse_plan(&TITLES);
        let origins = [create_origin(SamePath, &TITLES), create_origin(Missing, &TITLES)];
        let decisions = decide_adoptions(&plan, &origins, &HashSet::new());
        assert_eq!(decisions, [AdoptionDecision::Report, AdoptionDecision::Report]);
        let keys_with_work = HashSet::from([plan.tasks[0].key.clone()]);
        assert_eq!(
            decide_adoptions(&plan, &origins[..1], &keys_with_work),
            [AdoptionDecision::Report]
        );
    }
}
