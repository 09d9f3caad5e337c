//! Lets one task at a time repair a conflict in a file. Of several concurrent repairs, only the
//! first to finish could land, and all others would conflict again.

use std::collections::BTreeSet;

use crate::plan::TaskKey;

/// After this many conflicts in one turn, other changes to the files also wait. Otherwise short
/// tasks that merge cleanly could invalidate every repair of a slower one.
const RESERVING_CONFLICT_COUNT: usize = 2;

/// Grants turns in the order of their requests, for all files of a request at once. A task that waits
/// holds no file, so tasks cannot deadlock.
#[derive(Default)]
pub struct RepairQueue {
    requests: Vec<TurnRequest>,
}

struct TurnRequest {
    task: TaskKey,
    files: BTreeSet<String>,
    is_granted: bool,
    /// The number of conflicts that have been sent to the task's agent.
    conflict_count: usize,
}

impl RepairQueue {
    /// Requests a turn for `files`. If `task` needs other files than before, it gives up its turn,
    /// but keeps its position.
    pub fn request_turn(&mut self, task: &TaskKey, files: &[String]) {
        let files = BTreeSet::from_iter(files.iter().cloned());
        match self.find_request(task) {
            Some(request) => {
                request.is_granted &= files.is_subset(&request.files);
                request.files.extend(files);
            }
            None => self.requests.push(TurnRequest {
                task: task.clone(),
                files,
                is_granted: false,
                conflict_count: 0,
            }),
        }
        self.grant_turns();
    }

    pub fn has_turn(&self, task: &TaskKey) -> bool {
        self.requests.iter().any(|request| request.task == *task && request.is_granted)
    }

    /// Records that the agent of `task` repairs a conflict in its turn.
    pub fn record_repair(&mut self, task: &TaskKey) {
        if let Some(request) = self.find_request(task) {
            request.conflict_count += 1;
        }
    }

    /// Ends the turn of `task`, or withdraws its request.
    pub fn release_turn(&mut self, task: &TaskKey) {
        self.requests.retain(|request| request.task != *task);
        self.grant_turns();
    }

    /// Returns the files to which `task` must not land any change without a turn.
    pub fn list_reserved_files(&self, task: &TaskKey) -> Vec<String> {
        let reservations = self.requests.iter().filter(|request| {
            request.task != *task
                && request.is_granted
                && request.conflict_count >= RESERVING_CONFLICT_COUNT
        });
        reservations.flat_map(|request| request.files.iter().cloned()).collect()
    }

    fn find_request(&mut self, task: &TaskKey) -> Option<&mut TurnRequest> {
        self.requests.iter_mut().find(|request| request.task == *task)
    }

    fn grant_turns(&mut self) {
        let granted = self.requests.iter().filter(|request| request.is_granted);
        let mut taken_files: BTreeSet<_> =
            granted.flat_map(|request| request.files.iter().cloned()).collect();
        for request in self.requests.iter_mut().filter(|request| !request.is_granted) {
            request.is_granted = request.files.is_disjoint(&taken_files);
            taken_files.extend(request.files.iter().cloned());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Applies `steps`, and returns the tasks that then have a turn. The step `A:xy` requests the files
    /// x and y for the task A, and `A` releases its turn.
    fn list_turns(steps: &str) -> String {
        let mut queue = RepairQueue::default();
        for step in steps.split(' ') {
            match step.split_once(':') {
                Some((task, files)) => {
                    let files: Vec<_> = files.chars().map(String::from).collect();
                    queue.request_turn(&TaskKey::from_name(task), &files);
                }
                None => queue.release_turn(&TaskKey::from_name(step)),
            }
        }
        ["A", "B", "C"]
            .into_iter()
            .filter(|task| queue.has_turn(&TaskKey::from_name(task)))
            .collect()
    }

    #[test]
    fn turns_for_one_file_are_granted_in_order() {
        for (steps, expected) in [
            ("A:x B:x C:y", "AC"),
            ("A:x C:x B:x A", "C"),
            ("A:x B:x C:x B A", "C"),
            ("A:x B:x A:x", "A"),
            // C does not overtake B, which waits for two files.
            ("A:x B:xy C:y", "A"),
            // Two tasks that need each other's file do not deadlock.
            ("A:x B:y A:y B:x", "A"),
            ("A:x B:y A:y B:x A", "B"),
        ] {
            assert_eq!(list_turns(steps), expected, "{steps}");
        }
    }

    #[test]
    fn a_second_conflict_reserves_the_files() {
        let [a, b] = ["A", "B"].map(TaskKey::from_name);
        let mut queue = RepairQueue::default();
        queue.request_turn(&a, &["x".into()]);
        queue.record_repair(&a);
        assert!(queue.list_reserved_files(&b).is_empty());
        queue.record_repair(&a);
        assert_eq!(queue.list_reserved_files(&b), ["x"]);
        assert!(queue.list_reserved_files(&a).is_empty());
    }
}
