//! `tickoff audit`: has a read-only agent compare the branch with a plan's requirements, and appends
//! its findings to the plan.

use std::io::Read;
use std::path::{Component, Path};
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use tickoff_core::audit::{Finding, parse_audit_response, select_new_tasks};
use tickoff_core::lifecycle::Termination;
use tickoff_core::prompt::{AUDIT_INSTRUCTIONS, MAX_CONTEXT_BYTES, format_audit_prompt};
use tickoff_util::diagnostic::error_with_hint;
use tickoff_util::text::Document;

use super::read_only::BranchPlan;
use crate::executor::{AgentExecutor, ProjectReader};
use crate::run::{PlannerQuery, RunContext, SessionResult};
use crate::slots::TaskContext;

/// The title of the plan's section to which findings are appended.
const SECTION_TITLE: &str = "Audit findings";
const MAX_CITED_FILE_BYTES: u64 = 32 << 20;

pub struct Audit<'a> {
    branch_plan: &'a BranchPlan,
    /// The path by which findings cite the plan: relative to the project root if it is inside it.
    plan_name: String,
    plan_text: String,
}

impl<'a> Audit<'a> {
    /// Fails if the plan does not fit in a prompt, because an audit of a part would seem complete.
    pub fn new(branch_plan: &'a BranchPlan) -> Result<Self> {
        let BranchPlan { project, source, .. } = branch_plan;
        let plan_text = source.get_cached_text();
        if plan_text.len() > MAX_CONTEXT_BYTES {
            return Err(error_with_hint(
                format!(
                    "cannot audit {}, because it is larger than {} kB",
                    source.name(),
                    MAX_CONTEXT_BYTES / 1_000
                ),
                "move its requirements to specification files that it refers to, or split it",
            ));
        }
        let plan_path = source.path().strip_prefix(&project.root).unwrap_or(source.path());
        Ok(Self {
            branch_plan,
            plan_name: plan_path.display().to_string(),
            plan_text: plan_text.replace("\r\n", "\n").replace('\r', "\n"),
        })
    }

    /// Fails if [`Self::write_tasks`] cannot succeed, so that no session is paid for in vain.
    pub fn ensure_writable(&self) -> Result<()> {
        self.branch_plan.ensure_matches_file()?;
        self.branch_plan.source.ensure_appendable()
    }

    /// Returns the agent's validated findings. Fails if it gives no usable response.
    pub async fn query_agent(
        &self,
        run: &RunContext,
        reader: &ProjectReader,
    ) -> Result<Vec<Finding>> {
        let query = PlannerQuery {
            session_title: "audit",
            instructions: AUDIT_INSTRUCTIONS,
            prompt: format_audit_prompt(&self.plan_name, &self.plan_text),
        };
        let job = async |context: &TaskContext| {
            let run_query = async |executor: Rc<dyn AgentExecutor>| {
                let root = executor.local_directory().context("an audit cannot run on a worker")?;
                let read_file = |file: &str| {
                    self.read_cited_file(&root, file).map_err(|error| format!("{error:#}"))
                };
                let parse_response = |message: &str| parse_audit_response(message, read_file);
                query.run_on_executor(run, executor, context, parse_response).await
            };
            let harness = &run.config.agent.harness_name;
            Ok((reader.with_executor(harness, context, run_query).await?, None))
        };
        let title = "comparing the project with the plan";
        match run.run_background_job("audit", title, &run.cancel_token, job).await? {
            SessionResult::Completed(findings) => Ok(findings),
            SessionResult::Stopped(Termination { reason, .. }) => {
                bail!("the audit has no result: {reason}")
            }
        }
    }

    /// Appends the `findings` that no open task covers to the plan, and returns their number.
    pub async fn write_tasks(&self, findings: &[Finding]) -> Result<usize> {
        let BranchPlan { project, source, .. } = self.branch_plan;
        // A landing replaces the plan file while it holds this lock.
        let _branch_lock = match &project.repo {
            Some(repo) => Some(repo.branch_lock.acquire().await?),
            None => None,
        };
        source.append_tasks(SECTION_TITLE, &|plan| select_new_tasks(plan, findings)).await
    }

    /// Returns the text of `file` as the agent has seen it in `root`. A cited line is copied to the
    /// plan, so no file outside `root` is read.
    fn read_cited_file(&self, root: &Path, file: &str) -> Result<String> {
        if file == self.plan_name {
            return Ok(self.plan_text.clone());
        }
        let is_valid = |component| matches!(component, Component::Normal(name) if name != ".git");
        ensure!(
            Path::new(file).components().all(is_valid),
            "it is not a path relative to the project's root"
        );
        let path = root.join(file).canonicalize()?;
        ensure!(path.starts_with(root.canonicalize()?), "it is a link that leaves the project");
        ensure!(path.is_file(), "it is not a regular file");
        let mut content = Vec::new();
        std::fs::File::open(path)?.take(MAX_CITED_FILE_BYTES).read_to_end(&mut content)?;
        // Source files can have a legacy encoding, in which lines are still counted correctly.
        Ok(match Document::decode(&content) {
            Ok(document) => document.text,
            Err(_) => String::from_utf8_lossy(&content).into_owned(),
        })
    }
}
