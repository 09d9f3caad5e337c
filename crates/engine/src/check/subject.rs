//! The two things that checks run on: a commit, and a directory.

use std::path::PathBuf;

use anyhow::Result;
use tickoff_sys::git::{ObjectStore, Oid, format_tree_revision};
use tickoff_sys::process::SpawnContext;

use super::execution::execute_check;
use super::job::{CheckHost, CheckJob, RunSpec};
use super::outcome::CheckStatus;
use crate::slots::TaskContext;

/// Selects one side of the comparison between a change and its parent.
#[derive(Clone, Copy, PartialEq)]
pub enum Version {
    Current,
    /// The project without the change.
    Parent,
}

/// The files that a check runs on.
pub trait CheckSubject {
    /// Runs `spec` once. [`Version::Parent`] requires that [`Self::get_commit`] returns its commit.
    async fn run_check(
        &mut self,
        version: Version,
        spec: RunSpec,
        context: &TaskContext<'_>,
    ) -> Result<CheckStatus>;

    /// Returns `None` for a directory, and for the parent of a commit that is not compared.
    fn get_commit(&self, version: Version) -> Option<&Oid>;

    /// Returns the key of the stored baselines of `version`, or `None` if it cannot have any.
    async fn find_baseline_key(&self, version: Version) -> Result<Option<String>>;

    /// Returns whether the subject is a [`CommitKind::Synthetic`] commit.
    fn is_synthetic(&self) -> bool;
}

/// A clean checkout of `commit` on `host`.
pub struct CommitSubject<'a, H> {
    pub host: &'a mut H,
    pub objects: &'a ObjectStore,
    pub commit: Oid,
    /// The commit with which `commit` is compared.
    pub parent: Option<Oid>,
    pub kind: CommitKind,
}

#[derive(Clone, Copy, PartialEq)]
pub enum CommitKind {
    /// A task's commit, which is rejected if its lock files are out of date.
    AgentWork,
    Revert,
    /// The tip of the branch.
    Base,
    /// A combination of two commits' files, which is only measured, and never lands.
    Synthetic,
}

impl<H: CheckHost> CheckSubject for CommitSubject<'_, H> {
    async fn run_check(
        &mut self,
        version: Version,
        spec: RunSpec,
        context: &TaskContext<'_>,
    ) -> Result<CheckStatus> {
        let job = CheckJob {
            commit: self.get_commit(version).unwrap_or(&self.commit).clone(),
            parent: self.parent.clone().filter(|_| self.kind == CommitKind::AgentWork),
            examines_files: version == Version::Current
                && !self.is_synthetic()
                && spec.recording.selection.is_none(),
            run: spec,
        };
        // Boxed, because the callers' nested futures would exceed the compiler's recursion limit.
        Box::pin(self.host.run_check(&job, context)).await
    }

    fn get_commit(&self, version: Version) -> Option<&Oid> {
        match version {
            Version::Current => Some(&self.commit),
            Version::Parent => self.parent.as_ref(),
        }
    }

    /// The key is the tree, because a commit is created again after a review.
    async fn find_baseline_key(&self, version: Version) -> Result<Option<String>> {
        match self.get_commit(version) {
            Some(_) if version == Version::Current && self.is_synthetic() => Ok(None),
            Some(commit) => {
                self.objects.resolve_revision(&format_tree_revision(commit)).await.map(Some)
            }
            None => Ok(None),
        }
    }

    fn is_synthetic(&self) -> bool {
        self.kind == CommitKind::Synthetic
    }
}

/// The current files of a directory in which no other command is running. Its parent is the last
/// state that has passed the checks, of which only the baselines remain.
pub struct DirectorySubject {
    pub spawn_context: SpawnContext,
    /// See [`execute_check`].
    pub record_directory: PathBuf,
}

impl CheckSubject for DirectorySubject {
    async fn run_check(
        &mut self,
        _version: Version,
        spec: RunSpec,
        context: &TaskContext<'_>,
    ) -> Result<CheckStatus> {
        let run = execute_check(&spec, self.spawn_context.clone(), &self.record_directory, context);
        Ok(Box::pin(run).await?.map_or(CheckStatus::Cancelled, CheckStatus::Completed))
    }

    fn get_commit(&self, _version: Version) -> Option<&Oid> {
        None
    }

    async fn find_baseline_key(&self, _version: Version) -> Result<Option<String>> {
        Ok(Some("directory".to_owned()))
    }

    fn is_synthetic(&self) -> bool {
        false
    }
}
