//! The interface through which a landing runs commands.

use anyhow::Result;
use tickoff_sys::git::Oid;

use crate::check::CheckHost;
use crate::slots::{Slot, TaskContext};

/// Runs the commands of one landing. Checks may run on any machine, and hooks only on this one.
pub trait LandingHost: CheckHost {
    /// Returns whether a local setup has to pass on the merged tree, even if there is no check.
    fn has_setup(&self) -> bool;

    /// Returns the number of checks that all of the run's hosts can run concurrently.
    fn count_check_permits(&self) -> usize;

    /// Returns whether checks run on this machine. If not, it must not run package managers either.
    fn runs_checks_locally(&self) -> bool;

    /// Calls `action` with a check slot on this machine, which has the user's hooks and keys.
    async fn with_check_slot<T>(
        &mut self,
        action: impl AsyncFnOnce(&mut Slot) -> Result<T>,
    ) -> Result<T>;

    /// Checks out `commit` in advance, because the next task will probably start from it.
    async fn preload_commit(&mut self, commit: &Oid, context: &TaskContext<'_>);
}
