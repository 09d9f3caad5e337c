//! Decides when a session is primed with the files that a plan's tasks share, and when a task
//! starts as a fork of it. `docs/spending.md` derives the limits.

use jiff::{SignedDuration, Timestamp};

use super::cooldown::Cooldown;
use super::session::AttemptReport;

/// A fork saves about a third of what priming costs, so this many repay it twice.
const MIN_FORK_COUNT: usize = 6;
/// Every request of a fork pays for the primed context, and its task needs the rest of the window.
const MAX_PRIMED_TOKENS: u64 = 80_000;
/// Beyond this number of changed files, the primed session describes another project.
const MAX_CHANGED_FILE_COUNT: usize = 200;
/// The number of primed sessions with fewer than `MIN_FORK_COUNT` forks after which priming is suspended.
const MAX_UNREPAID_COUNT: usize = 2;
/// The number of consecutive forks that fail or miss the cache after which forks are suspended.
const MAX_FAILURE_COUNT: usize = 3;
/// The shortest lifetime of a prompt cache entry. Each use renews it.
const CACHE_LIFETIME: SignedDuration = SignedDuration::from_mins(5);
/// The time that a fork needs to write an expired entry again.
const CACHE_WRITE_DURATION: SignedDuration = SignedDuration::from_secs(20);
/// Some models do not cache a shorter prompt.
const MIN_CACHEABLE_TOKENS: u64 = 4_096;

/// Returns the size beyond which a session is not forked. `max_context` is `--max-context`.
pub fn get_max_primed_tokens(max_context: Option<u64>) -> u64 {
    max_context.map_or(MAX_PRIMED_TOKENS, |limit| MAX_PRIMED_TOKENS.min(limit / 2))
}

/// How a task's files differ from those of the primed session.
#[derive(Clone, Debug, Default)]
pub struct FileDrift {
    /// The number of files that the primed session has read.
    pub read_count: usize,
    pub changed_read_paths: Vec<String>,
    pub changed_other_paths: Vec<String>,
}

impl FileDrift {
    /// Returns whether a fork would pay for more outdated context than current context.
    pub fn is_excessive(&self) -> bool {
        self.changed_read_paths.len() * 2 > self.read_count
            || self.count_changed_files() > MAX_CHANGED_FILE_COUNT
    }

    pub fn count_changed_files(&self) -> usize {
        self.changed_read_paths.len() + self.changed_other_paths.len()
    }
}

/// The state of one runner's primed session, which is a `T`.
pub struct PrimingPolicy<T> {
    state: PrimingState<T>,
    unrepaid_count: usize,
    failure_count: usize,
    cooldown: Cooldown,
}

enum PrimingState<T> {
    Absent,
    Priming,
    Ready(ReadySession<T>),
}

struct ReadySession<T> {
    session: T,
    fork_count: usize,
    /// The cache is expected to have the primed context from this time until `expires_at`.
    cached_at: Timestamp,
    expires_at: Timestamp,
}

impl<T> Default for PrimingPolicy<T> {
    fn default() -> Self {
        Self {
            state: PrimingState::Absent,
            unrepaid_count: 0,
            failure_count: 0,
            cooldown: Cooldown::default(),
        }
    }
}

impl<T> PrimingPolicy<T> {
    /// Returns whether to prime a session now, and records the start. `count_forks` returns how many
    /// tasks would fork it.
    pub fn try_start_priming(
        &mut self,
        now: Timestamp,
        count_forks: impl FnOnce() -> usize,
    ) -> bool {
        let is_useful = matches!(self.state, PrimingState::Absent)
            && !self.cooldown.is_active(now)
            && count_forks() >= MIN_FORK_COUNT;
        if is_useful {
            self.state = PrimingState::Priming;
        }
        is_useful
    }

    pub fn is_priming(&self) -> bool {
        matches!(self.state, PrimingState::Priming)
    }

    /// Ends a priming that has produced no session, so that another one may start.
    pub fn cancel_priming(&mut self) {
        if self.is_priming() {
            self.state = PrimingState::Absent;
        }
    }

    pub fn complete_priming(&mut self, session: T, now: Timestamp) {
        if self.is_priming() {
            let expires_at = now + CACHE_LIFETIME;
            let ready = ReadySession { session, fork_count: 0, cached_at: now, expires_at };
            self.state = PrimingState::Ready(ready);
        }
    }

    /// Drops the session, and prevents priming until the cooldown has ended.
    pub fn suspend_forks(&mut self, now: Timestamp) {
        self.state = PrimingState::Absent;
        self.failure_count = 0;
        self.cooldown.start_period(now);
    }

    pub fn get_session(&self) -> Option<&T> {
        match &self.state {
            PrimingState::Ready(ready) => Some(&ready.session),
            _ => None,
        }
    }

    /// Drops the session because it is outdated, so that another one may be primed.
    pub fn discard_session(&mut self, now: Timestamp) {
        let PrimingState::Ready(ready) = &self.state else { return };
        let is_unrepaid = ready.fork_count < MIN_FORK_COUNT;
        self.state = PrimingState::Absent;
        self.unrepaid_count += usize::from(is_unrepaid);
        if is_unrepaid && self.unrepaid_count >= MAX_UNREPAID_COUNT {
            self.suspend_forks(now);
        }
    }

    /// Records the start of a fork. Returns false if the task must start a new session instead.
    pub fn try_start_fork(&mut self, now: Timestamp) -> bool {
        let PrimingState::Ready(ready) = &mut self.state else { return false };
        // Concurrent forks of an expired entry would each pay for writing it.
        if now < ready.cached_at {
            return false;
        }
        if now > ready.expires_at {
            ready.cached_at = now + CACHE_WRITE_DURATION;
        }
        ready.expires_at = now + CACHE_LIFETIME;
        ready.fork_count += 1;
        true
    }

    /// Records the first attempt of a fork whose parent has `primed_tokens` of context. Returns the
    /// reason if this suspends forks.
    pub fn record_fork_result(
        &mut self,
        report: &AttemptReport,
        primed_tokens: u64,
    ) -> Option<String> {
        let failure = match (report.find_fork_error(), report.first_request_usage) {
            (Some(_), _) => "failed to start",
            (None, None) => return None,
            (None, Some(usage)) => {
                if let PrimingState::Ready(ready) = &mut self.state {
                    ready.expires_at = ready.expires_at.max(report.ended_at + CACHE_LIFETIME);
                }
                if usage.cache_read >= primed_tokens / 2 || primed_tokens < MIN_CACHEABLE_TOKENS {
                    self.failure_count = 0;
                    return None;
                }
                // This includes an expired entry: a fork that writes it costs more than a new session.
                "missed the prompt cache"
            }
        };
        if self.cooldown.is_active(report.ended_at) {
            return None;
        }
        self.failure_count += 1;
        if self.failure_count < MAX_FAILURE_COUNT {
            return None;
        }
        self.suspend_forks(report.ended_at);
        Some(format!("{MAX_FAILURE_COUNT} consecutive forks of the primed session {failure}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lifecycle::test_support::{make_report, make_response};
    use crate::outcome::{AgentError, AttemptResult, Usage};

    const PRIMED_TOKENS: u64 = 40_000;

    fn make_time(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn prime_session(policy: &mut PrimingPolicy<()>) -> bool {
        let has_started = policy.try_start_priming(make_time(0), || MIN_FORK_COUNT);
        policy.complete_priming((), make_time(0));
        has_started
    }

    fn create_ready_policy() -> PrimingPolicy<()> {
        let mut policy = PrimingPolicy::default();
        prime_session(&mut policy);
        policy
    }

    fn make_fork_report(cache_read: u64) -> AttemptReport {
        let first_request_usage = Some(Usage { cache_read, ..Usage::default() });
        AttemptReport { is_fork: true, first_request_usage, ..make_report(make_response(None)) }
    }

    #[test]
    fn one_session_is_primed_at_a_time_and_only_for_enough_tasks() {
        let mut policy = PrimingPolicy::<()>::default();
        assert!(!policy.try_start_priming(make_time(0), || MIN_FORK_COUNT - 1));
        assert!(policy.try_start_priming(make_time(0), || MIN_FORK_COUNT));
        assert!(!policy.try_start_priming(make_time(0), || 100));
        assert!(!policy.try_start_fork(make_time(0)));
        policy.cancel_priming();
        assert!(prime_session(&mut policy));
        assert!(!policy.try_start_priming(make_time(0), || 100));
    }

    #[test]
    fn priming_is_repeated_only_while_the_forks_repay_it() {
        for (fork_count, expected_priming_count) in [(MIN_FORK_COUNT - 1, 2), (MIN_FORK_COUNT, 9)] {
            let mut policy = PrimingPolicy::default();
            let mut priming_count = 0;
            while priming_count < 9 && prime_session(&mut policy) {
                priming_count += 1;
                for _ in 0..fork_count {
                    policy.try_start_fork(make_time(0));
                }
                policy.discard_session(make_time(0));
            }
            assert_eq!(priming_count, expected_priming_count);
        }
    }

    #[test]
    fn only_one_fork_writes_an_expired_cache_entry() {
        let mut policy = create_ready_policy();
        for (second, expected) in
            [(0, true), (0, true), (299, true), (590, true), (900, true), (901, false), (920, true)]
        {
            assert_eq!(policy.try_start_fork(make_time(second)), expected, "at {second} s");
        }
    }

    #[test]
    fn a_running_fork_renews_the_cache_entry() {
        let mut policy = create_ready_policy();
        let report = AttemptReport { ended_at: make_time(900), ..make_fork_report(PRIMED_TOKENS) };
        policy.record_fork_result(&report, PRIMED_TOKENS);
        assert!(policy.try_start_fork(make_time(1000)));
        assert!(policy.try_start_fork(make_time(1001)));
    }

    #[test]
    fn three_consecutive_failures_or_cache_misses_suspend_forks() {
        let crash = AttemptResult::Failed(AgentError::Crash("no such session".into()));
        // The letters stand for a crash, a cache hit and a cache miss.
        for (results, is_suspended) in
            [("ccc", true), ("mcm", true), ("mmm", true), ("mmhmm", false)]
        {
            let mut policy = create_ready_policy();
            let mut reason = None;
            for result in results.chars() {
                let report = match result {
                    'c' => AttemptReport { is_fork: true, ..make_report(crash.clone()) },
                    'h' => make_fork_report(PRIMED_TOKENS),
                    _ => make_fork_report(12_000),
                };
                reason = policy.record_fork_result(&report, PRIMED_TOKENS);
            }
            assert_eq!(reason.is_some(), is_suspended, "{results}");
            assert_eq!(policy.get_session().is_none(), is_suspended, "{results}");
        }
    }

    #[test]
    fn priming_resumes_an_hour_after_a_failure() {
        let mut policy = create_ready_policy();
        policy.suspend_forks(make_time(0));
        assert!(!policy.try_start_priming(make_time(3599), || MIN_FORK_COUNT));
        assert!(policy.try_start_priming(make_time(3600), || MIN_FORK_COUNT));
    }

    #[test]
    fn drift_is_excessive_if_most_read_files_or_very_many_others_have_changed() {
        for (read_count, changed_read_count, other_count, expected) in
            [(10, 5, 100, false), (10, 6, 0, true), (0, 0, 200, false), (0, 0, 201, true)]
        {
            let drift = FileDrift {
                read_count,
                changed_read_paths: vec![String::new(); changed_read_count],
                changed_other_paths: vec![String::new(); other_count],
            };
            assert_eq!(drift.is_excessive(), expected, "{changed_read_count} and {other_count}");
        }
    }

    #[test]
    fn the_primed_context_takes_at_most_half_of_the_context_limit() {
        let limits = [None, Some(1_000_000), Some(50_000)].map(get_max_primed_tokens);
        assert_eq!(limits, [80_000, 80_000, 25_000]);
    }
}
