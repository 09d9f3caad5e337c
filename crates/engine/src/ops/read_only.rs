//! The plan and the files for the read-only agent of `tickoff graph`, `plan`, `clarify` and `audit`.

use std::path::Path;
use std::rc::Rc;

use anyhow::Result;
use tickoff_core::plan::Plan;
use tickoff_sys::process::SpawnContext;
use tickoff_util::diagnostic::error_with_hint;

use crate::executor::ProjectReader;
use crate::project::{
    BranchAccess, Project, ProjectConfig, open_plan, open_project, resolve_slot_files,
};
use crate::run::RunConfig;
use crate::slots::{SlotPool, find_documents};
use crate::source::TaskSource;

/// A plan in the version that a run with the same settings would read.
pub struct BranchPlan {
    pub project: Project,
    pub source: Rc<dyn TaskSource>,
    pub plan: Rc<Plan>,
    /// Whether `plan` is from a branch whose version differs from the file in the checkout.
    differs_from_file: bool,
}

impl BranchPlan {
    pub async fn open(config: &ProjectConfig, path: &Path, access: BranchAccess) -> Result<Self> {
        let source = open_plan(config, path).await?;
        let file_plan = source.get_cached_plan();
        let project = open_project(config, access).await?;
        let plan = project.load_plan(&*source).await?;
        let differs_from_file = !Rc::ptr_eq(&plan, &file_plan);
        Ok(Self { project, source, plan, differs_from_file })
    }

    /// Fails if `--write` would edit a file that has another version of the plan.
    pub fn ensure_matches_file(&self) -> Result<()> {
        if !self.differs_from_file {
            return Ok(());
        }
        let branch = self.project.get_branch_name().unwrap_or_default();
        Err(error_with_hint(
            format!(
                "cannot use --write, because {} differs from its version on the branch {branch}",
                self.source.name()
            ),
            format!("run the command in a checkout of {branch}"),
        ))
    }
}

pub struct ReadOnlyCheckout {
    pub reader: ProjectReader,
    /// The slots to remove afterwards. `None` in place, and if an earlier run has left slots to reuse.
    temporary_slots: Option<Rc<SlotPool>>,
}

impl ReadOnlyCheckout {
    /// The agent also gets the uncommitted documents that the plan in `source` refers to.
    pub async fn open(
        project: &Project,
        config: &RunConfig,
        source: Option<&dyn TaskSource>,
    ) -> Result<Self> {
        let root = &project.root;
        let Some(repo) = &project.repo else {
            let spawn_context = SpawnContext {
                directory: root.clone(),
                sandbox: config.sandbox.as_ref().map(|policy| policy.build_in_place_sandbox(root)),
                ..SpawnContext::default()
            };
            let reader = ProjectReader::for_directory(spawn_context);
            return Ok(Self { reader, temporary_slots: None });
        };
        let plan_path = source.and_then(|source| source.path().strip_prefix(root).ok());
        let plan_text = source.map(TaskSource::get_cached_text).unwrap_or_default();
        let mut provisioning = resolve_slot_files(repo, config).await?;
        provisioning.documents = find_documents(repo, plan_path, &plan_text).await?;
        let slots = Rc::new(SlotPool::new(repo.clone(), provisioning));
        let temporary_slots = slots.list_slots().is_empty().then(|| slots.clone());
        Ok(Self { reader: ProjectReader::for_slots(slots), temporary_slots })
    }

    /// Removes the slot that was created for the agent.
    pub async fn close(self) -> Result<()> {
        match self.temporary_slots {
            Some(slots) => slots.remove_unused_slots().await,
            None => Ok(()),
        }
    }
}
