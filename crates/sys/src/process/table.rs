//! A snapshot of the system's processes, and the trees in it. Pure.

use std::collections::{HashMap, HashSet};

use rustix::process::Pid;

use super::tree_id::TreeId;

/// Identifies a process even after its `pid` has been reused.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct ProcessId {
    pub pid: Pid,
    /// In the platform's own unit. It is only compared.
    pub start_time: u64,
}

/// A process that has not exited.
#[derive(Clone, Debug, PartialEq)]
pub struct ProcessInfo {
    pub id: ProcessId,
    pub parent_pid: Option<Pid>,
    pub session_id: Option<Pid>,
    pub is_stopped: bool,
}

/// What identifies the processes of one or more trees.
#[derive(Clone, Debug, Default)]
pub struct TreeSelector {
    /// The ids that the processes have inherited.
    pub ids: Vec<TreeId>,
    /// Processes that have been observed as descendants of a supervisor.
    pub descendants: HashSet<ProcessId>,
    /// Sessions that a supervisor or its descendants have created, and whose ids cannot have been reused.
    pub sessions: HashSet<Pid>,
}

impl TreeSelector {
    /// Returns the matching `processes` and their descendants, each after its parent. `has_id` returns
    /// whether a process has one of `self.ids`.
    ///
    /// A process can join a session only by inheritance, and a supervisor creates a new one. So every
    /// process in the session of one of its descendants is a descendant too. An id does not prove that:
    /// a build server outside the tree may start a process with its client's environment.
    pub fn select_members(
        &self,
        processes: Vec<ProcessInfo>,
        has_id: impl Fn(Pid) -> bool,
    ) -> Vec<ProcessInfo> {
        let mut sessions = self.sessions.clone();
        let mut member_pids: HashSet<Pid> = loop {
            let members = select_trees(processes.clone(), |process| {
                self.descendants.contains(&process.id)
                    || process.session_id.is_some_and(|id| sessions.contains(&id))
            });
            let session_count = sessions.len();
            sessions.extend(members.iter().filter_map(|member| member.session_id));
            if sessions.len() == session_count {
                break members.iter().map(|member| member.id.pid).collect();
            }
        };
        member_pids
            .extend(processes.iter().map(|process| process.id.pid).filter(|&pid| has_id(pid)));
        let members = select_trees(processes, |process| member_pids.contains(&process.id.pid));
        member_pids.extend(members.iter().map(|member| member.id.pid));
        select_trees(members, |member| {
            member.parent_pid.is_none_or(|pid| !member_pids.contains(&pid))
        })
    }
}

/// Returns the processes that satisfy `is_root` and all their descendants. A process that is not a
/// root comes after its parent.
pub fn select_trees(
    processes: Vec<ProcessInfo>,
    is_root: impl Fn(&ProcessInfo) -> bool,
) -> Vec<ProcessInfo> {
    let (mut selected, others): (Vec<_>, Vec<_>) = processes.into_iter().partition(is_root);
    let mut children: HashMap<_, Vec<_>> = HashMap::new();
    for process in others {
        children.entry(process.parent_pid).or_default().push(process);
    }
    let mut index = 0;
    while let Some(pid) = selected.get(index).map(|process| process.id.pid) {
        selected.extend(children.remove(&Some(pid)).unwrap_or_default());
        index += 1;
    }
    selected
}

#[cfg(test)]
pub mod tests {
    use super::*;

    /// Each row has a pid, the parent's pid and the session's id. Every start time is 0.
    pub fn build_table(rows: &[(i32, i32, i32)]) -> Vec<ProcessInfo> {
        let build_process = |&(pid, parent_pid, session_id)| ProcessInfo {
            id: ProcessId { pid: Pid::from_raw(pid).unwrap(), start_time: 0 },
            parent_pid: Pid::from_raw(parent_pid),
            session_id: Pid::from_raw(session_id),
            is_stopped: false,
        };
        rows.iter().map(build_process).collect()
    }

    fn list_pids(processes: &[ProcessInfo]) -> Vec<i32> {
        processes.iter().map(|process| process.id.pid.as_raw_pid()).collect()
    }

    #[test]
    fn a_tree_has_all_descendants_with_parents_first() {
        let table =
            build_table(&[(1, 0, 1), (2, 9, 1), (3, 1, 1), (5, 1, 1), (7, 3, 1), (9, 5, 1)]);
        let tree = select_trees(table, |process| process.id.pid.as_raw_pid() == 5);
        assert_eq!(list_pids(&tree), [5, 9, 2]);
    }

    #[test]
    fn orphans_in_the_sessions_of_descendants_are_members() {
        let table = build_table(&[
            (1, 0, 1),
            (6, 5, 6),
            (5, 1, 4),
            (7, 1, 6),
            (8, 7, 8),
            (9, 1, 8),
            (3, 1, 3),
        ]);
        let selector = TreeSelector {
            sessions: Pid::from_raw(4).into_iter().collect(),
            ..TreeSelector::default()
        };
        assert_eq!(list_pids(&selector.select_members(table, |_| false)), [5, 7, 9, 6, 8]);
    }

    #[test]
    fn an_observed_descendant_is_a_member_unless_its_pid_has_been_reused() {
        let table = build_table(&[(5, 1, 4), (6, 1, 4), (7, 1, 7)]);
        let descendants = [table[0].id, ProcessId { start_time: 1, ..table[2].id }].into();
        let selector = TreeSelector { descendants, ..TreeSelector::default() };
        assert_eq!(list_pids(&selector.select_members(table, |_| false)), [5, 6]);
    }

    #[test]
    fn an_id_selects_a_process_and_its_descendants_but_not_its_session() {
        let table = build_table(&[(5, 1, 4), (6, 5, 4), (7, 6, 4)]);
        let selector = TreeSelector { ids: vec![TreeId::generate()], ..TreeSelector::default() };
        let has_id = |pid: Pid| pid.as_raw_pid() == 6;
        assert_eq!(list_pids(&selector.select_members(table, has_id)), [6, 7]);
    }
}
