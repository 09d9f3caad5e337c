//! Decides which workers a run may use, without I/O.

use std::cell::RefCell;
use std::collections::HashMap;

use tickoff_engine::executor::WorkerInfo;
use tickoff_util::diagnostic::format_with_hint;

use crate::protocol::VERSION;

pub struct WorkerFilter {
    requires_sandbox: bool,
    /// The reason for each exclusion.
    exclusions: RefCell<HashMap<Exclusion, String>>,
}

#[derive(Eq, Hash, PartialEq)]
struct Exclusion {
    /// A restarted worker has a new address, which ends its exclusions.
    worker_address: String,
    /// `None` excludes the worker from all jobs.
    harness: Option<String>,
}

impl Exclusion {
    fn new(worker: &WorkerInfo, harness: Option<&str>) -> Self {
        Self { worker_address: worker.address.clone(), harness: harness.map(Into::into) }
    }
}

impl WorkerFilter {
    pub fn new(requires_sandbox: bool) -> Self {
        Self { requires_sandbox, exclusions: RefCell::default() }
    }

    /// Returns why the version or the configuration of `worker` does not match this run.
    pub fn find_mismatch(&self, worker: &WorkerInfo) -> Option<String> {
        if worker.version != VERSION {
            return Some(format_with_hint(
                format!("it runs tickoff {}, and this is {VERSION}", worker.version),
                "install the same version on all machines",
            ));
        }
        if self.requires_sandbox && !worker.is_sandboxed {
            let hint = "start the worker with --sandbox";
            return Some(format_with_hint("this run requires a sandbox", hint));
        }
        None
    }

    /// Returns why `worker` cannot run agents of `harness` or, if that is `None`, cannot run checks.
    pub fn find_incompatibility(
        &self,
        worker: &WorkerInfo,
        harness: Option<&str>,
    ) -> Option<String> {
        let find_exclusion =
            |harness| self.exclusions.borrow().get(&Exclusion::new(worker, harness)).cloned();
        self.find_mismatch(worker)
            .or_else(|| find_exclusion(None))
            .or_else(|| find_exclusion(harness))
    }

    /// Excludes `worker` from agents of `harness` or, if that is `None`, from all jobs.
    pub fn exclude_worker(&self, worker: &WorkerInfo, harness: Option<&str>, reason: &str) {
        self.exclusions.borrow_mut().insert(Exclusion::new(worker, harness), reason.into());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_worker(address: &str) -> WorkerInfo {
        WorkerInfo { version: VERSION.into(), address: address.into(), ..WorkerInfo::default() }
    }

    #[test]
    fn harness_exclusion_allows_checks_and_other_harnesses() {
        let filter = WorkerFilter::new(false);
        let worker = create_worker("a");
        filter.exclude_worker(&worker, Some("claude"), "no login");
        assert_eq!(filter.find_incompatibility(&worker, Some("claude")).unwrap(), "no login");
        assert_eq!(filter.find_incompatibility(&worker, Some("codex")), None);
        assert_eq!(filter.find_incompatibility(&worker, None), None);
    }

    #[test]
    fn full_exclusion_ends_when_worker_restarts() {
        let filter = WorkerFilter::new(false);
        filter.exclude_worker(&create_worker("a"), None, "disk full");
        assert!(filter.find_incompatibility(&create_worker("a"), Some("claude")).is_some());
        assert!(filter.find_incompatibility(&create_worker("b"), Some("claude")).is_none());
    }
}
