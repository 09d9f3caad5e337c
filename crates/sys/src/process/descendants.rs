//! Decides which processes descend from a supervisor, from successive samples of the process table. Pure.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use rustix::process::Pid;

use super::table::{ProcessId, ProcessInfo, TreeSelector};

/// The time for which an observation of a pid is trusted. The kernel allocates pids in a cycle, so it
/// does not reuse a pid this soon unless the cycle happens to be about to reach it.
const MAX_OBSERVATION_AGE: Duration = Duration::from_secs(2);

pub struct DescendantSet {
    /// The supervisor, which leads a session.
    root_pid: Pid,
    /// The root and its descendants in the last sample.
    members: HashSet<ProcessId>,
    /// The pids and session ids of members, each with the time of its last observation. They outlast
    /// the members, because a process can be forked and orphaned between two samples.
    recent_pids: HashMap<Pid, Instant>,
    /// The processes that are not read again, so that a sample costs little.
    unrelated_pids: HashSet<Pid>,
    sampled_at: Instant,
}

impl DescendantSet {
    /// `existing_pids` are the system's processes before `root_pid` has any child.
    pub fn new(root_pid: Pid, existing_pids: Vec<Pid>, now: Instant) -> Self {
        Self {
            root_pid,
            members: HashSet::new(),
            recent_pids: HashMap::new(),
            unrelated_pids: existing_pids.into_iter().filter(|&pid| pid != root_pid).collect(),
            sampled_at: now,
        }
    }

    /// Updates the set from `pids`, which are the system's processes, and returns the new members.
    pub fn apply_sample(
        &mut self,
        pids: Vec<Pid>,
        now: Instant,
        read_process: impl Fn(Pid) -> Option<ProcessInfo>,
        has_marker: impl Fn(Pid) -> bool,
    ) -> Vec<ProcessId> {
        self.remove_expired_observations(now);
        let member_pids: HashSet<Pid> = self.members.iter().map(|member| member.pid).collect();
        let is_new = |pid: &&Pid| !self.unrelated_pids.contains(pid) && !member_pids.contains(pid);
        let new_pids: Vec<_> = pids.iter().filter(is_new).collect();
        for pid in &new_pids {
            // A known pid has been reused, perhaps by another user's process, which cannot be read.
            self.recent_pids.remove(pid);
        }
        // New processes are read first, because their parents may be about to exit.
        let pids_to_read = new_pids.into_iter().chain(&member_pids);
        let processes: Vec<_> = pids_to_read.filter_map(|&pid| read_process(pid)).collect();

        let members = self.select_members(processes, has_marker);
        self.unrelated_pids = pids.into_iter().collect();
        for member in &members {
            self.unrelated_pids.remove(&member.id.pid);
            let observed_pids = member.session_id.into_iter().chain([member.id.pid]);
            self.recent_pids.extend(observed_pids.map(|pid| (pid, now)));
        }
        let members: HashSet<_> = members.iter().map(|member| member.id).collect();
        let new_members = members.difference(&self.members).copied().collect();
        self.members = members;
        self.sampled_at = now;
        new_members
    }

    /// Returns a selector for the root and its descendants, as of the last sample.
    pub fn build_selector(&self) -> TreeSelector {
        TreeSelector {
            ids: Vec::new(),
            descendants: self.members.clone(),
            // A member may have created a session since, whose id is its pid.
            sessions: self.recent_pids.keys().copied().chain([self.root_pid]).collect(),
        }
    }

    fn remove_expired_observations(&mut self, now: Instant) {
        let is_recent = |time: Instant| now - time < MAX_OBSERVATION_AGE;
        self.recent_pids.retain(|_, time| is_recent(*time));
        if !is_recent(self.sampled_at) {
            self.unrelated_pids.clear();
        }
    }

    fn select_members(
        &mut self,
        processes: Vec<ProcessInfo>,
        has_marker: impl Fn(Pid) -> bool,
    ) -> Vec<ProcessInfo> {
        let new_processes: Vec<_> =
            processes.iter().filter(|process| !self.members.contains(&process.id)).collect();
        for process in &new_processes {
            // The pid of a member can be reused between two samples.
            self.recent_pids.remove(&process.id.pid);
        }
        // The parent may have exited since its child was read.
        let is_descendant = |process: &&ProcessInfo| {
            process.parent_pid.is_some_and(|pid| self.recent_pids.contains_key(&pid))
                || has_marker(process.id.pid)
        };
        let mut selector = self.build_selector();
        selector
            .descendants
            .extend(new_processes.into_iter().filter(is_descendant).map(|process| process.id));
        selector.select_members(processes, |_| false)
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;
    use crate::process::table::tests::build_table;

    const INIT: (i32, i32, i32) = (1, 0, 1);
    const ROOT: (i32, i32, i32) = (2, 1, 2);
    /// The only process that has the marker.
    const MARKED_PID: i32 = 99;

    /// Returns a set in which process 3 is a child of the root, and leads a session.
    fn create_set() -> DescendantSet {
        let mut set =
            DescendantSet::new(Pid::from_raw(2).unwrap(), vec![Pid::INIT], Instant::now());
        assert_eq!(apply_table(&mut set, &build_table(&[INIT, ROOT, (3, 2, 3)])), [2, 3]);
        set
    }

    /// Returns the pids of the new members.
    fn apply_table(set: &mut DescendantSet, table: &[ProcessInfo]) -> Vec<i32> {
        apply_table_after(set, table, Duration::ZERO)
    }

    fn apply_table_after(
        set: &mut DescendantSet,
        table: &[ProcessInfo],
        delay: Duration,
    ) -> Vec<i32> {
        let new_members = set.apply_sample(
            table.iter().map(|process| process.id.pid).collect(),
            set.sampled_at + delay,
            |pid| table.iter().find(|process| process.id.pid == pid).cloned(),
            |pid| pid.as_raw_pid() == MARKED_PID,
        );
        let mut pids: Vec<_> = new_members.iter().map(|member| member.pid.as_raw_pid()).collect();
        pids.sort_unstable();
        pids
    }

    #[test]
    fn the_session_of_an_exited_member_identifies_orphans_until_it_expires() {
        for (delay, expected_pids) in [(Duration::ZERO, &[4][..]), (MAX_OBSERVATION_AGE, &[])] {
            let mut set = create_set();
            apply_table(&mut set, &build_table(&[INIT, ROOT]));
            let table = build_table(&[INIT, ROOT, (4, 1, 3), (5, 1, 5)]);
            assert_eq!(apply_table_after(&mut set, &table, delay), expected_pids);
        }
    }

    #[test]
    fn a_child_whose_parent_exits_during_the_sample_is_a_member() {
        assert_eq!(apply_table(&mut create_set(), &build_table(&[INIT, ROOT, (4, 3, 4)])), [4]);
    }

    #[test]
    fn a_marked_orphan_and_its_session_are_members() {
        let table = build_table(&[INIT, ROOT, (MARKED_PID, 1, 7), (8, 1, 7), (9, 1, 9)]);
        assert_eq!(apply_table(&mut create_set(), &table), [8, MARKED_PID]);
    }

    #[test]
    fn a_reused_pid_identifies_neither_children_nor_a_session() {
        let mut set = create_set();
        let mut table = build_table(&[INIT, ROOT, (3, 1, 3), (4, 3, 3)]);
        table[2].id.start_time = 1;
        assert_eq!(apply_table(&mut set, &table), [0; 0]);
        assert_eq!(set.build_selector().sessions, [set.root_pid].into());
    }

    #[test]
    fn a_pid_that_an_unreadable_process_has_reused_identifies_no_child() {
        let mut set = create_set();
        apply_table(&mut set, &build_table(&[INIT, ROOT]));
        // On macOS, the `login` of a new terminal belongs to root, and its child is the user's shell.
        let table = build_table(&[INIT, ROOT, (3, 1, 3), (4, 3, 3)]);
        let read_process = |pid: Pid| {
            table.iter().find(|process| process.id.pid == pid && pid.as_raw_pid() != 3).cloned()
        };
        let pids = table.iter().map(|process| process.id.pid).collect();
        assert_eq!(set.apply_sample(pids, set.sampled_at, read_process, |_| false), []);
    }

    #[test]
    fn an_unrelated_pid_is_read_once_unless_it_could_have_been_reused() {
        let mut set = create_set();
        let table = build_table(&[INIT, ROOT, (7, 1, 7)]);
        apply_table(&mut set, &table);
        let read_pids = RefCell::new(Vec::new());
        let read_process = |pid: Pid| {
            read_pids.borrow_mut().push(pid);
            Some(table[1].clone())
        };
        let pids = table.iter().map(|process| process.id.pid).collect();
        set.apply_sample(pids, set.sampled_at, read_process, |_| false);
        assert_eq!(read_pids.take(), [set.root_pid]);

        let table = build_table(&[INIT, ROOT, (7, 2, 2)]);
        assert_eq!(apply_table_after(&mut set, &table, MAX_OBSERVATION_AGE), [7]);
    }
}
