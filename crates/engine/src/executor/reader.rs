//! Gives a read-only agent, such as the planner, an executor with the project's files.

use std::rc::Rc;

use anyhow::{Context, Result};
use tickoff_sys::git::format_tree_revision;
use tickoff_sys::process::SpawnContext;

use super::directory::DirectoryExecutor;
use super::handle::{ExecutorHandle, ExecutorResources};
use super::interface::AgentExecutor;
use crate::slots::{PortRange, SlotPool, TaskContext};

/// The slot number that the journal shows for an agent that has no task.
const READER_SLOT_NUMBER: usize = 0;

pub enum ProjectReader {
    /// The user's own directory. `ports` stay reserved for as long as the reader exists.
    Directory { spawn_context: SpawnContext, ports: Option<PortRange> },
    /// A local slot at the branch's tip.
    Slots(Rc<SlotPool>),
    /// A worker's slot at the branch's tip.
    Fleet(Rc<ExecutorResources>),
}

impl ProjectReader {
    pub fn for_directory(spawn_context: SpawnContext) -> Self {
        Self::Directory { spawn_context, ports: None }
    }

    pub fn for_slots(slots: Rc<SlotPool>) -> Self {
        Self::Slots(slots)
    }

    /// Calls `read` with an executor that can run agents of `harness`.
    pub async fn with_executor<T>(
        &self,
        harness: &str,
        context: &TaskContext<'_>,
        read: impl AsyncFnOnce(Rc<dyn AgentExecutor>) -> Result<T>,
    ) -> Result<T> {
        let create_executor =
            |spawn_context| Rc::new(DirectoryExecutor::new(spawn_context, READER_SLOT_NUMBER));
        match self {
            Self::Directory { spawn_context, .. } => {
                read(create_executor(spawn_context.clone())).await
            }
            Self::Slots(slots) => {
                let tip = slots.repo().read_branch().await?.tip;
                let read_slot = async |spawn_context| read(create_executor(spawn_context)).await;
                slots.with_read_only_slot(&tip, context, read_slot).await
            }
            Self::Fleet(resources) => {
                let mut handle = ExecutorHandle::new(resources.clone());
                let host = handle.wait_for_any_host(Some(harness), context).await?;
                let host = host.context("interrupted while waiting for a worker")?;
                let executor = handle.open_executor(host, context).await?;
                let tip = resources.local.slots.repo().read_branch().await?.tip;
                executor.check_out_read_only(&tip, &format_tree_revision(&tip), context).await?;
                read(executor).await
            }
        }
    }
}
