//! A slot: one reusable clone of the user's repository, in which an agent or a check runs.
//!
//! [`Slot`] is the interface for other modules. It delegates to these parts:
//!
//! - `repository`: the paths and git handles, which never change.
//! - `work_tree`: checks out trees, and tracks what the files are known to contain.
//! - `setup`: runs the setup command whenever its result is stale.
//! - `assignment`: what the current agent was given.
//! - `capture`: reads the agent's work back as a git tree.

mod assignment;
mod capture;
mod git_config;
mod history;
mod ignored_files;
mod index_flags;
mod origin;
mod outputs;
mod reflog;
mod repository;
mod setup;
mod snapshot;
mod stage;
mod work_tree;

use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::Result;
use tickoff_core::outcome::Rejection;
use tickoff_sys::fs::FileLock;
use tickoff_sys::git::{Git, Oid, format_tree_revision};
use tickoff_sys::process::SpawnContext;
use tokio::sync::SemaphorePermit;

use self::assignment::Assignment;
use self::repository::SlotRepository;
use self::setup::{SetupRunner, SetupState};
pub use self::snapshot::{EditedPlanFile, SnapshotOutcome, TreeSnapshot};
use self::stage::Stager;
use self::work_tree::WorkTree;
use super::inventory::{SlotFile, SlotInventory};
use super::location::{LocationRecord, SlotKind};
use super::ports::PortRange;
use super::saved_work::SavedWork;
use super::setup_spec::SetupSpec;
use super::task_context::TaskContext;
use super::work_record::WorkRecord;
use crate::state_paths;

pub struct Slot {
    work_tree: WorkTree,
    setup: SetupState,
    assignment: Assignment,
    _lock: FileLock,
    /// The clone of the pool's counter by which an agent slot is counted while it exists.
    _counter: Option<Rc<()>>,
}

impl Slot {
    pub(super) fn new(
        inventory: Rc<SlotInventory>,
        number: usize,
        location: &LocationRecord,
        lock: FileLock,
        counter: Option<Rc<()>>,
    ) -> Self {
        Self {
            setup: SetupState::new(inventory.provisioning.setup.clone()),
            work_tree: WorkTree::new(SlotRepository::new(inventory, number, location)),
            assignment: Assignment::default(),
            _lock: lock,
            _counter: counter,
        }
    }

    pub fn number(&self) -> usize {
        self.repository().number
    }

    pub(super) fn kind(&self) -> SlotKind {
        self.repository().kind
    }

    pub fn directory(&self) -> &Path {
        &self.repository().directory
    }

    pub fn git(&self) -> &Git {
        &self.repository().git
    }

    pub fn git_dir(&self) -> &Path {
        self.repository().git_dir()
    }

    pub fn ports(&self) -> Option<Rc<PortRange>> {
        self.work_tree.ports.clone()
    }

    pub(super) fn set_ports(&mut self, ports: Option<Rc<PortRange>>) {
        self.work_tree.ports = ports;
    }

    /// Replaces the setup configuration. On a worker, each run provides its own.
    pub fn set_setup_spec(&mut self, spec: SetupSpec) {
        self.setup.set_spec(spec);
    }

    /// Returns the directory, environment and sandbox for a command at the slot's root.
    pub fn get_spawn_context(&self) -> SpawnContext {
        self.work_tree.get_spawn_context()
    }

    /// Returns the directory, outside the work tree, in which a check records its test results.
    pub fn get_record_directory(&self) -> PathBuf {
        let private_directory = self.repository().get_state_path(SlotFile::PrivateDirectory);
        state_paths::get_record_directory(&private_directory)
    }

    /// Moves the slot's branch to `head`, checks out `tree`, and runs the setup if it is stale.
    /// Returns the setup's failure if `tree` causes it, and an error if the setup also fails on the
    /// commit that `tree` is based on.
    pub async fn reset(
        &mut self,
        head: &Oid,
        tree: &Oid,
        context: &TaskContext<'_>,
    ) -> Result<Option<Rejection>> {
        SetupRunner::new(&mut self.setup, &mut self.work_tree, context).reset(head, tree).await
    }

    /// Moves the slot's branch to `head` and checks out `tree`.
    pub async fn reset_without_setup(
        &mut self,
        head: &Oid,
        tree: &Oid,
        context: &TaskContext<'_>,
    ) -> Result<()> {
        let mut runner = SetupRunner::new(&mut self.setup, &mut self.work_tree, context);
        runner.reset_work_tree(head, tree).await
    }

    /// Provisions the slot at `head`, with a checkout permit that the caller has acquired.
    pub(super) async fn provision(
        &mut self,
        head: &Oid,
        permit: SemaphorePermit<'_>,
        context: &TaskContext<'_>,
    ) -> Result<()> {
        self.setup.invalidate();
        self.work_tree.provision(head, permit, context).await
    }

    /// Prepares the slot for an agent, after a reset to `work`. From now on, a later run recovers
    /// the slot's files after a kill.
    pub async fn assign_work(&mut self, work: &SavedWork, plan: Option<&Path>) -> Result<()> {
        self.assignment.assign_work(&mut self.work_tree, work).await?;
        self.write_work_record(work, plan)
    }

    /// Prepares the slot for an agent whose changes are discarded, after a reset to `tree`.
    pub async fn assign_read_only(&mut self, tree: &Oid) -> Result<()> {
        self.assignment.assign_read_only(&mut self.work_tree, tree).await
    }

    /// Must be called before running a command that may change the files, refs or configuration.
    pub fn mark_used(&mut self) -> Result<()> {
        self.work_tree.mark_used()
    }

    /// Records that the index and the files match `commit`, which was just created in the slot.
    pub fn mark_checked_out(&mut self, commit: &Oid) {
        self.work_tree.checked_out_tree = Some(format_tree_revision(commit));
    }

    /// Must be called between a sandboxed command and the next git command that reads the files.
    pub async fn validate_nested_repositories(&self) -> Result<()> {
        self.repository().validate_nested_repositories().await
    }

    /// Copies the slot's new objects to the user's repository, and returns the commit at HEAD.
    pub async fn export_head(&self) -> Result<Oid> {
        self.repository().export_objects()?;
        self.git().command(["rev-parse", "HEAD"]).read_text().await
    }

    /// Detaches HEAD at `commit` until the next reset.
    pub fn detach_head(&self, commit: &Oid) -> Result<()> {
        self.repository().clone.detach_head(commit)
    }

    /// Records and returns the slot's untracked paths as output of the setup or the check. An agent
    /// that runs those commands creates the same paths, which are not its work.
    pub async fn record_generated_paths(&self) -> Result<Vec<PathBuf>> {
        outputs::record_generated_paths(self.repository()).await
    }

    /// Returns the agent's change to `work.base`, committed or not, without `plan` and the
    /// provisioned files. Saves the commits and ignored files that this change does not include.
    pub async fn capture_snapshot(
        &mut self,
        work: &SavedWork,
        plan: Option<&Path>,
    ) -> Result<SnapshotOutcome> {
        let Self { work_tree, setup, assignment, .. } = self;
        capture::capture_snapshot(work_tree, setup, assignment, work, plan).await
    }

    /// Returns the tree of the work while the agent is running, without modifying the agent's
    /// index. Returns `None` if there is no change to `base` yet, or it cannot be read safely.
    pub async fn capture_live_tree(&self, base: &Oid, plan: Option<&Path>) -> Result<Option<Oid>> {
        capture::capture_live_tree(&self.create_stager(plan), base).await
    }

    /// Returns the tree of the slot's files with the `plan` of `base`, or `None` if the files
    /// cannot be committed.
    pub async fn capture_tree(&self, base: &Oid, plan: Option<&Path>) -> Result<Option<Oid>> {
        capture::capture_tree(&self.create_stager(plan), base).await
    }

    /// Records which task's work is in the slot, so that a later run can recover it after a kill.
    pub fn write_work_record(&self, work: &SavedWork, plan: Option<&Path>) -> Result<()> {
        let record = WorkRecord::new(work, plan, &self.assignment.documents);
        self.repository().inventory.write_work_record(self.number(), &record)
    }

    pub fn remove_work_record(&self) -> Result<()> {
        self.repository().inventory.remove_work_record(self.number())
    }

    pub fn has_work_record(&self) -> bool {
        self.repository().inventory.has_work_record(self.number())
    }

    /// Restores the state that a killed run stored for this slot, and returns its work record.
    pub(super) fn load_work_record(&mut self) -> Result<Option<WorkRecord>> {
        let record = self.repository().inventory.read_work_record(self.number())?;
        if let Some(record) = &record {
            self.work_tree.load_provisioned_paths()?;
            self.assignment.documents.clone_from(&record.documents);
        }
        Ok(record)
    }

    pub(super) async fn has_missing_objects(&self) -> Result<bool> {
        let walk = self.git().command(["rev-list", "--objects", "--quiet", "--all", "--reflog"]);
        Ok(!walk.run_with_exit_codes(&[128]).await?.status.success())
    }

    fn repository(&self) -> &SlotRepository {
        &self.work_tree.repository
    }

    fn create_stager<'a>(&'a self, plan: Option<&'a Path>) -> Stager<'a> {
        Stager { work_tree: &self.work_tree, assignment: &self.assignment, plan }
    }
}
