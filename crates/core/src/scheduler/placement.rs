//! Selects the host for a task's agent, and computes how many tasks all hosts can run.

use std::cmp::Reverse;

use jiff::Timestamp;

/// The state of one host, from the perspective of one task.
#[derive(Clone, Copy, Debug, Default)]
pub struct HostCapacity {
    /// The maximum number of concurrent agents. It is 0 while the host is paused or draining.
    pub job_count: usize,
    /// The number of agent permits in use.
    pub active_count: usize,
    /// The end of the usage limit of the host's login. `None` sorts before every time.
    pub limited_until: Option<Timestamp>,
    /// Whether the host has the task's session and build cache.
    pub has_task: bool,
}

impl HostCapacity {
    fn count_free_permits(&self) -> usize {
        match self.job_count {
            // A draining host still finishes the tasks that it has.
            0 => usize::from(self.has_task),
            job_count => job_count.saturating_sub(self.active_count),
        }
    }
}

/// Returns the index of the host on which the task acquires a permit, or `None` if it has to wait.
///
/// Among the hosts whose usage limit ends first, the task uses the one that has its session, and
/// otherwise the first with the most free permits. If that host is full, the task waits.
pub fn select_host(hosts: &[HostCapacity]) -> Option<usize> {
    let (index, host) = hosts
        .iter()
        .enumerate()
        .filter(|(_, host)| host.job_count > 0 || host.has_task)
        .min_by_key(|(_, host)| {
            (host.limited_until, !host.has_task, Reverse(host.count_free_permits()))
        })?;
    (host.count_free_permits() > 0).then_some(index)
}

/// Returns how many tasks may run, given that `landing_count` tasks have released their permit in
/// order to land. The result is at least 1, so that a task waits for a host if there is none.
pub fn get_total_capacity(hosts: &[HostCapacity], landing_count: usize) -> usize {
    let earliest_start =
        hosts.iter().filter(|host| host.job_count > 0).map(|host| host.limited_until).min();
    let usable_hosts = hosts.iter().filter(|host| Some(host.limited_until) == earliest_start);
    match usable_hosts.map(|host| host.job_count).sum() {
        // With one job, each task must start from the commit of the previous task.
        0 | 1 => 1,
        job_count => job_count + landing_count.min(job_count),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_host(job_count: usize, active_count: usize) -> HostCapacity {
        HostCapacity { job_count, active_count, ..HostCapacity::default() }
    }

    fn with_usage_limit(second: i64, host: HostCapacity) -> HostCapacity {
        HostCapacity { limited_until: Timestamp::from_second(second).ok(), ..host }
    }

    fn with_task(host: HostCapacity) -> HostCapacity {
        HostCapacity { has_task: true, ..host }
    }

    #[test]
    fn new_task_goes_to_host_with_most_free_permits() {
        assert_eq!(
            select_host(&[create_host(2, 1), create_host(4, 1), create_host(3, 0)]),
            Some(1)
        );
        assert_eq!(select_host(&[create_host(2, 2), create_host(0, 0)]), None);
        assert_eq!(select_host(&[]), None);
    }

    #[test]
    fn task_stays_on_its_host_even_if_host_drains() {
        assert_eq!(select_host(&[create_host(4, 0), with_task(create_host(1, 1))]), None);
        assert_eq!(select_host(&[create_host(4, 0), with_task(create_host(0, 3))]), Some(1));
    }

    #[test]
    fn usage_limit_moves_task_to_login_that_can_start_first() {
        assert_eq!(
            select_host(&[with_task(with_usage_limit(9, create_host(2, 0))), create_host(1, 0)]),
            Some(1)
        );
        assert_eq!(
            select_host(&[with_task(with_usage_limit(9, create_host(2, 0))), create_host(1, 1)]),
            None
        );
        assert_eq!(
            select_host(&[
                with_task(with_usage_limit(9, create_host(2, 0))),
                with_usage_limit(5, create_host(1, 0))
            ]),
            Some(1)
        );
    }

    #[test]
    fn capacity_counts_usable_permits_and_landing_tasks() {
        let fleet = [create_host(3, 0), with_usage_limit(9, create_host(8, 0))];
        assert_eq!([0, 2, 7].map(|landing| get_total_capacity(&fleet, landing)), [3, 5, 6]);
        assert_eq!(get_total_capacity(&fleet[1..], 0), 8);
        assert_eq!(
            [get_total_capacity(&[], 1), get_total_capacity(&[create_host(1, 0)], 1)],
            [1, 1]
        );
    }
}
