use proptest::prelude::RngExt as _;
use proptest::test_runner::TestRng;

use super::*;

/// Commit `n` is the child of commit `n - 1`, and the group is a letter.
type TestScheduler = BatchScheduler<usize, char>;

fn create_enqueued_event(commit: usize, group: char) -> BatchEvent<usize, char> {
    let group = (group != '-').then_some(group);
    BatchEvent::Enqueued(BatchEntry { commit, parent: commit - 1, group })
}

fn create_check(base: usize, tip: usize) -> BatchAction<usize> {
    BatchAction::Check { base, commits: (base + 1..=tip).collect() }
}

/// Enqueues one commit for each letter of `groups` while no permit is free, and then performs all
/// checks. Returns the actions. `get_result` receives the base and the checked commit.
fn run_checks(
    max_batch_size: usize,
    groups: &str,
    get_result: impl Fn(usize, usize) -> BatchResult,
) -> String {
    const UNRELATED_COMMIT: usize = 1000;
    let mut scheduler = TestScheduler::new(max_batch_size);
    scheduler.handle_event(create_enqueued_event(UNRELATED_COMMIT, '-'), 1);
    for (index, group) in groups.chars().enumerate() {
        assert_eq!(scheduler.handle_event(create_enqueued_event(index + 1, group), 1), []);
    }
    let mut next_event = Some(BatchEvent::Removed(UNRELATED_COMMIT));
    let mut log = Vec::new();
    while let Some(event) = next_event.take() {
        for action in scheduler.handle_event(event, 1) {
            log.push(match action {
                BatchAction::Check { base, commits } => {
                    let commit = *commits.last().unwrap();
                    let result = get_result(base, commit);
                    next_event = Some(BatchEvent::CheckEnded { commit, result });
                    format!("{base}..{commit}")
                }
                BatchAction::Accept(commits) => format!("+{commits:?}"),
                BatchAction::Reject(commit) => format!("-{commit}"),
            });
        }
    }
    log.join(" ")
}

fn fail_from(first_failure: usize) -> impl Fn(usize, usize) -> BatchResult {
    move |_, commit| if commit >= first_failure { BatchResult::Failed } else { BatchResult::Passed }
}

#[test]
fn batch_ends_at_the_size_limit_and_at_another_group() {
    for (max_batch_size, groups, expected) in [
        (1, "aa", "0..1 +[1] 1..2 +[2]"),
        (3, "aaaa", "0..3 +[1, 2, 3] 3..4 +[4]"),
        (4, "aabb", "0..2 +[1, 2] 2..4 +[3, 4]"),
        (4, "a--aa", "0..1 +[1] 1..2 +[2] 2..3 +[3] 3..5 +[4, 5]"),
    ] {
        assert_eq!(run_checks(max_batch_size, groups, fail_from(usize::MAX)), expected);
    }
}

#[test]
fn bisection_accepts_the_passing_prefix_and_rejects_the_first_failure() {
    for (first_failure, expected) in [
        (1, "0..4 0..2 0..1 -1"),
        (2, "0..4 0..2 0..1 +[1] -2"),
        (3, "0..4 0..2 +[1, 2] 2..3 -3"),
        (4, "0..4 0..2 +[1, 2] 2..3 +[3] -4"),
    ] {
        assert_eq!(run_checks(4, "aaaaaa", fail_from(first_failure)), expected);
    }
}

#[test]
fn bisection_needs_a_logarithmic_number_of_checks() {
    for first_failure in 1..=64 {
        let log = run_checks(64, &"a".repeat(64), fail_from(first_failure));
        assert_eq!(log.matches("..").count(), 7, "{log}");
        assert!(log.ends_with(&format!(" -{first_failure}")), "{log}");
    }
}

#[test]
fn commits_of_an_inconclusive_check_are_checked_alone() {
    let get_result = |base, commit| match (base, commit) {
        (_, 4..) => BatchResult::Failed,
        (0, 2) => BatchResult::Inconclusive,
        _ => BatchResult::Passed,
    };
    assert_eq!(run_checks(4, "aaaa", get_result), "0..4 0..2 0..1 +[1] 1..2 +[2] 2..3 +[3] -4");
}

#[test]
fn free_permit_starts_a_check_at_once() {
    let mut scheduler = TestScheduler::new(8);
    let actions =
        (1..=3).map(|commit| scheduler.handle_event(create_enqueued_event(commit, 'a'), 2));
    assert_eq!(
        Vec::from_iter(actions),
        [vec![create_check(0, 1)], vec![create_check(1, 2)], vec![]]
    );
}

#[test]
fn commits_form_a_batch_in_any_order_of_arrival() {
    let mut scheduler = TestScheduler::new(8);
    for commit in [2, 4, 1, 3] {
        scheduler.handle_event(create_enqueued_event(commit, 'a'), 0);
    }
    assert_eq!(scheduler.handle_event(BatchEvent::PermitCountChanged, 2), [create_check(0, 4)]);
}

#[test]
fn batch_ends_at_the_parent_of_a_commit_that_is_checked_alone() {
    let mut scheduler = TestScheduler::new(8);
    for commit in 1..=3 {
        scheduler.handle_event(create_enqueued_event(commit, 'a'), 0);
    }
    let sibling = BatchEntry { commit: 9, parent: 2, group: None };
    assert_eq!(scheduler.handle_event(BatchEvent::Enqueued(sibling), 1), [create_check(0, 2)]);
}

#[test]
fn removal_of_one_commit_checks_its_predecessors_without_it() {
    let mut scheduler = TestScheduler::new(3);
    for commit in 1..=5 {
        scheduler.handle_event(create_enqueued_event(commit, 'a'), 1);
    }
    let mut handle_event = |event| scheduler.handle_event(event, 1);
    let pass = |commit| BatchEvent::CheckEnded { commit, result: BatchResult::Passed };
    assert_eq!(handle_event(pass(1)), [BatchAction::Accept(vec![1]), create_check(1, 4)]);
    assert_eq!(handle_event(BatchEvent::Removed(3)), [create_check(1, 2)]);
    assert_eq!(handle_event(pass(4)), []);
    assert_eq!(handle_event(pass(2)), [BatchAction::Accept(vec![2])]);
}

#[test]
fn every_commit_before_the_first_removal_gets_one_verdict_from_a_real_check() {
    const COMMIT_COUNT: usize = 24;
    const RESULTS: [BatchResult; 2] = [BatchResult::Failed, BatchResult::Inconclusive];
    let mut rng = TestRng::deterministic_rng(Default::default());
    for _ in 0..2_000 {
        let mut scheduler = TestScheduler::new(rng.random_range(1..=8));
        let permit_count = rng.random_range(1..=3);
        let (mut running, mut accepted) = (Vec::new(), Vec::new());
        let mut last_results = [None; COMMIT_COUNT + 1];
        let (mut enqueued_count, mut first_removed) = (0, COMMIT_COUNT + 1);
        loop {
            let can_enqueue = enqueued_count + 1 < first_removed;
            let event = if can_enqueue && (running.is_empty() || rng.random_bool(0.7)) {
                enqueued_count += 1;
                create_enqueued_event(enqueued_count, if rng.random_bool(0.9) { 'a' } else { '-' })
            } else if running.is_empty() {
                break;
            } else if rng.random_bool(0.05) {
                let commit = rng.random_range(1..=enqueued_count);
                if last_results[commit].is_some() || accepted.contains(&commit) {
                    continue;
                }
                first_removed = first_removed.min(commit);
                BatchEvent::Removed(commit)
            } else {
                let commit: usize = running.swap_remove(rng.random_range(0..running.len()));
                let result = *RESULTS.get(rng.random_range(0..10)).unwrap_or(&BatchResult::Passed);
                last_results[commit] = Some(result);
                BatchEvent::CheckEnded { commit, result }
            };
            for action in scheduler.handle_event(event, permit_count) {
                match action {
                    BatchAction::Check { commits, .. } => running.extend(commits.last()),
                    BatchAction::Accept(commits) => {
                        let result = last_results[*commits.last().unwrap()].unwrap();
                        assert!(result == BatchResult::Passed || commits.len() == 1);
                        assert_ne!(result, BatchResult::Failed);
                        accepted.extend(commits);
                    }
                    BatchAction::Reject(commit) => {
                        assert_eq!(last_results[commit], Some(BatchResult::Failed));
                        first_removed = first_removed.min(commit);
                    }
                }
            }
            assert!(scheduler.batches.len() <= permit_count);
        }
        accepted.retain(|&commit| commit < first_removed);
        accepted.sort_unstable();
        assert_eq!(accepted, Vec::from_iter(1..first_removed));
    }
}
