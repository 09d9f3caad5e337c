//! Limits the number of concurrent checks on one machine, and keeps exclusive checks apart from
//! speculative work.

use std::cell::Cell;
use std::sync::Arc;

use anyhow::Result;
use tokio::sync::{
    OwnedRwLockReadGuard, RwLock, RwLockWriteGuard, Semaphore, SemaphorePermit, watch,
};

use super::job::CheckPriority;

pub struct CheckLimiter {
    semaphore: Semaphore,
    max_concurrency: u32,
    start_count: Cell<usize>,
    /// The number of running and waiting checks that are not in the background.
    foreground_count: watch::Sender<usize>,
    /// Shared by speculative work, and held by an exclusive check. It is locked before `semaphore`.
    speculation_lock: Arc<RwLock<()>>,
    /// The number of times that speculative work has started.
    speculation_count: Cell<usize>,
}

/// Delays exclusive checks until it is dropped. It is held during a setup or an agent's attempt
/// that only speculation runs beside a check, and that may use the check's port or database.
pub struct SpeculationGuard {
    _lock: OwnedRwLockReadGuard<()>,
}

pub struct CheckPermit<'a> {
    limiter: &'a CheckLimiter,
    _permit: SemaphorePermit<'a>,
    /// `None` for a background check.
    foreground_guard: Option<ForegroundGuard<'a>>,
    /// The limiter's `start_count` when this check started, if no other check was running then.
    exclusive_start_count: Option<usize>,
    /// The limiter's `speculation_count` when this check started, if no speculative work ran then.
    speculation_count: Option<usize>,
    /// Held by an exclusive check.
    _speculation_lock: Option<RwLockWriteGuard<'a, ()>>,
}

/// Adds one to a limiter's `foreground_count` until it is dropped.
struct ForegroundGuard<'a>(&'a watch::Sender<usize>);

impl CheckLimiter {
    pub fn new(max_concurrency: usize) -> Self {
        let max_concurrency = u32::try_from(max_concurrency.max(1)).unwrap_or(1);
        Self {
            semaphore: Semaphore::new(max_concurrency as usize),
            max_concurrency,
            start_count: Cell::new(0),
            foreground_count: watch::Sender::new(0),
            speculation_lock: Arc::default(),
            speculation_count: Cell::new(0),
        }
    }

    pub fn get_max_concurrency(&self) -> usize {
        self.max_concurrency as usize
    }

    pub async fn acquire(&self, priority: CheckPriority) -> Result<CheckPermit<'_>> {
        let foreground_guard = if priority == CheckPriority::Background {
            self.foreground_count.subscribe().wait_for(|&count| count == 0).await?;
            None
        } else {
            Some(ForegroundGuard::new(&self.foreground_count))
        };
        let speculation_lock = match priority {
            CheckPriority::Exclusive => Some(self.speculation_lock.write().await),
            CheckPriority::Normal | CheckPriority::Background => None,
        };
        // A background check takes all permits, so that the next check reuses its slot and ports.
        let permit_count = if priority == CheckPriority::Normal { 1 } else { self.max_concurrency };
        let permit = self.semaphore.acquire_many(permit_count).await?;
        self.start_count.update(|count| count + 1);
        let is_alone = self.semaphore.available_permits() + permit.num_permits()
            == self.max_concurrency as usize;
        let has_no_speculation =
            speculation_lock.is_some() || self.speculation_lock.try_write().is_ok();
        Ok(CheckPermit {
            limiter: self,
            _permit: permit,
            foreground_guard,
            exclusive_start_count: is_alone.then(|| self.start_count.get()),
            speculation_count: has_no_speculation.then(|| self.speculation_count.get()),
            _speculation_lock: speculation_lock,
        })
    }

    /// Waits for the exclusive checks that are running or waiting.
    pub async fn start_speculation(&self) -> SpeculationGuard {
        let lock = self.speculation_lock.clone().read_owned().await;
        self.speculation_count.update(|count| count + 1);
        SpeculationGuard { _lock: lock }
    }

    /// Returns whether an exclusive check is running or waiting.
    pub fn has_exclusive_check(&self) -> bool {
        self.speculation_lock.try_read().is_err()
    }

    /// Waits until no check runs, and starts none until the result is dropped. The caller may hold
    /// a [`SpeculationGuard`].
    pub async fn pause_checks(&self) -> Result<SemaphorePermit<'_>> {
        Ok(self.semaphore.acquire_many(self.max_concurrency).await?)
    }
}

impl CheckPermit<'_> {
    /// Returns whether another check or speculative work has run since this permit was acquired.
    pub fn has_overlapped(&self) -> bool {
        self.exclusive_start_count != Some(self.limiter.start_count.get())
            || self.has_overlapped_speculation()
    }

    pub fn has_overlapped_speculation(&self) -> bool {
        self.speculation_count != Some(self.limiter.speculation_count.get())
    }

    /// Returns only if this is a background check, and another check is waiting for it.
    pub async fn wait_for_preemption(&self) {
        if self.foreground_guard.is_some() {
            return std::future::pending().await;
        }
        _ = self.limiter.foreground_count.subscribe().wait_for(|&count| count > 0).await;
    }
}

impl<'a> ForegroundGuard<'a> {
    fn new(foreground_count: &'a watch::Sender<usize>) -> Self {
        foreground_count.send_modify(|count| *count += 1);
        Self(foreground_count)
    }
}

impl Drop for ForegroundGuard<'_> {
    fn drop(&mut self) {
        self.0.send_modify(|count| *count -= 1);
    }
}

#[cfg(test)]
mod tests {
    use std::pin::{Pin, pin};
    use std::task::{Context, Waker};

    use super::*;

    fn is_ready(future: Pin<&mut impl Future>) -> bool {
        future.poll(&mut Context::from_waker(Waker::noop())).is_ready()
    }

    #[tokio::test]
    async fn overlap_is_detected_even_after_the_other_check_has_ended() {
        let limiter = CheckLimiter::new(2);
        let first = limiter.acquire(CheckPriority::Normal).await.unwrap();
        assert!(!first.has_overlapped());
        assert!(limiter.acquire(CheckPriority::Normal).await.unwrap().has_overlapped());
        assert!(first.has_overlapped());
    }

    #[tokio::test]
    async fn exclusive_check_waits_for_all_others_and_blocks_later_ones() {
        let limiter = CheckLimiter::new(3);
        let running = limiter.acquire(CheckPriority::Normal).await.unwrap();
        let mut exclusive = pin!(limiter.acquire(CheckPriority::Exclusive));
        assert!(!is_ready(exclusive.as_mut()));
        drop(running);
        let permit = exclusive.await.unwrap();
        assert!(!is_ready(pin!(limiter.acquire(CheckPriority::Normal))));
        assert!(!permit.has_overlapped());
    }

    #[tokio::test]
    async fn exclusive_check_waits_for_speculative_work_and_delays_the_next() {
        let limiter = CheckLimiter::new(1);
        let first_run = limiter.acquire(CheckPriority::Normal).await.unwrap();
        let speculation = limiter.start_speculation().await;
        assert!(first_run.has_overlapped());
        drop(first_run);
        let mut exclusive = pin!(limiter.acquire(CheckPriority::Exclusive));
        assert!(!is_ready(exclusive.as_mut()) && limiter.has_exclusive_check());
        assert!(is_ready(pin!(limiter.pause_checks())));
        drop(speculation);
        let permit = exclusive.await.unwrap();
        assert!(!is_ready(pin!(limiter.start_speculation())));
        assert!(!permit.has_overlapped());
    }

    #[tokio::test]
    async fn waiting_background_check_delays_no_other_check() {
        let limiter = CheckLimiter::new(2);
        let running = limiter.acquire(CheckPriority::Normal).await.unwrap();
        let mut background = pin!(limiter.acquire(CheckPriority::Background));
        assert!(!is_ready(background.as_mut()));
        assert!(is_ready(pin!(limiter.acquire(CheckPriority::Normal))));
        drop(running);
        assert!(is_ready(background));
    }

    #[tokio::test]
    async fn running_background_check_is_preempted_by_a_waiting_check() {
        let limiter = CheckLimiter::new(2);
        let background = limiter.acquire(CheckPriority::Background).await.unwrap();
        assert!(!is_ready(pin!(background.wait_for_preemption())));
        let mut normal = pin!(limiter.acquire(CheckPriority::Normal));
        assert!(!is_ready(normal.as_mut()));
        assert!(is_ready(pin!(background.wait_for_preemption())));
        drop(background);
        assert!(!is_ready(pin!(normal.await.unwrap().wait_for_preemption())));
    }
}
