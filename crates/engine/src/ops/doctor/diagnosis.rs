//! Examines the plan, the sandbox, the repository and the agents.

use std::path::{Path, PathBuf};

use anyhow::Result;
use tickoff_agent::{LaunchRequest, SessionState};
use tickoff_core::plan::Graph;
use tickoff_sys::process::{CancelToken, SpawnContext};
use tickoff_util::diagnostic::format_with_hint;
use tickoff_util::shell_command::ShellCommand;
use tickoff_util::text::format_count;

use super::report::DoctorReport;
use super::trial_run::TrialRun;
use crate::ops::clean::describe_saved_work;
use crate::ops::finding::Finding;
use crate::ops::validation::{
    AgentConditions, ensure_has_tasks, iter_agents, list_billing_notices, resolve_task_agents,
    validate_agents, validate_plan,
};
use crate::project::{
    BranchAccess, Project, ProjectConfig, open_plan, open_project, resolve_provisioning,
};
use crate::run::RunConfig;
use crate::slots::{SavedWork, SlotPool};
use crate::state_paths::get_in_place_state_directory;
use crate::transfer::TransferRefStore;

pub struct Doctor<'a> {
    pub project_config: &'a ProjectConfig,
    pub config: &'a RunConfig,
    pub plan_path: Option<&'a Path>,
    pub cancel_token: &'a CancelToken,
    pub report: &'a DoctorReport,
}

impl Doctor<'_> {
    /// Examines the plan, the sandbox, git, the setup and the checks. Returns the project's state
    /// directory, or `None` if the project cannot be opened.
    pub async fn examine_project(&self) -> Option<PathBuf> {
        if let Some(plan_path) = self.plan_path {
            self.report.add_result("plan", self.examine_plan(plan_path).await);
        }
        let mut can_run_commands = true;
        if let Some(sandbox) = &self.config.sandbox {
            let result = sandbox.prepare().await;
            can_run_commands = result.is_ok();
            self.report.add_result("sandbox", result);
        }
        if self.project_config.is_in_place {
            self.examine_directory();
            return get_in_place_state_directory(&self.project_config.root).ok();
        }
        let (project, slots) = match self.examine_repo().await {
            Ok(opened) => opened,
            Err(error) => {
                self.report.add_finding(Finding::error("git", &error));
                return None;
            }
        };
        let branch = project.get_branch_name().unwrap_or_default();
        self.report.add_finding(Finding::ok("git", format!("work would land on {branch}")));
        let trial_run = TrialRun {
            config: self.config,
            slots: &slots,
            plan_path: self.plan_path,
            report: self.report,
        };
        if can_run_commands && let Err(error) = trial_run.run_commands(self.cancel_token).await {
            self.report.add_finding(Finding::error("setup", &error));
        }
        Some(project.state_directory)
    }

    /// Examines each agent's harness, login and billing.
    pub async fn examine_agents(&self, conditions: AgentConditions) {
        if let Err(error) = validate_agents(self.config, &[], conditions) {
            return self.report.add_finding(Finding::error("harness", &error));
        }
        let directory = self.project_config.root.clone();
        let spawn_context = SpawnContext { directory, ..SpawnContext::default() };
        for agent in iter_agents(self.config) {
            if let Err(error) = agent.detect_version(&spawn_context, self.cancel_token).await {
                return self.report.add_finding(Finding::error("harness", &error));
            }
            let session = SessionState::generate();
            let request = LaunchRequest::with_placeholders(&agent.options, &session);
            let probes = agent.harness.build_probes(&request);
            for probe in &probes {
                let result = probe.run(&spawn_context, self.cancel_token).await;
                let has_failed_to_start =
                    result.is_err() && matches!(probe.name, "harness" | "options");
                self.report.add_result(probe.name, result);
                // The remaining probes would repeat the same error.
                if has_failed_to_start {
                    return;
                }
            }
            if probes.iter().all(|probe| probe.name != "login") {
                let message = format_with_hint(
                    format!("not tested for {}", agent.harness.label()),
                    "send it one prompt yourself before a long run",
                );
                self.report.add_finding(Finding::warning("login", message));
            }
        }
        for notice in list_billing_notices(self.config) {
            self.report.add_finding(Finding::warning("billing", notice));
        }
    }

    async fn examine_plan(&self, plan_path: &Path) -> Result<String> {
        let source = open_plan(self.project_config, plan_path).await?;
        let plan = source.get_cached_plan();
        ensure_has_tasks(&*source)?;
        validate_plan(&*source, &Graph::new(&plan, self.config.order))?;
        resolve_task_agents(&plan, self.config)?;
        Ok(format_count(plan.iter_open_tasks().count(), "open task"))
    }

    fn examine_directory(&self) {
        self.report.add_finding(Finding::ok("git", "not used: tasks would run in place"));
        match ShellCommand::format_list(&self.config.checks) {
            Some(check) => self.report.add_finding(Finding::warning(
                "check",
                format!("{check} (not run, because it would run in your working directory)"),
            )),
            None => self.report.add_missing_check(),
        }
    }

    /// Opens the repository, and reports what earlier runs have left in it.
    async fn examine_repo(&self) -> Result<(Project, SlotPool)> {
        let project = open_project(self.project_config, BranchAccess::ReadOnly).await?;
        let repo = project.require_repo()?;
        let provisioning = resolve_provisioning(&repo, self.config).await?;
        let (mut leftovers, saved_work) = SavedWork::repair_and_list(&repo).await?;
        leftovers.extend(saved_work.iter().map(describe_saved_work));
        let slots = SlotPool::new(repo.clone(), provisioning);
        for (directory, is_occupied) in slots.list_slots() {
            let directory = directory.display();
            leftovers.push(if is_occupied {
                format_with_hint(
                    format!("{directory} is in use, or holds unsaved work"),
                    "run the plan again to save and resume it",
                )
            } else {
                format_with_hint(
                    format!("{directory} is kept for the next run"),
                    "`tickoff clean` removes it",
                )
            });
        }
        for (_, store) in TransferRefStore::list_all(&repo) {
            leftovers.push(format_with_hint(
                format!("a fleet has {} on the remote", format_count(store.count_refs(), "ref")),
                "the plan's next run, or `tickoff clean`, fetches and removes them",
            ));
        }
        if leftovers.is_empty() {
            self.report.add_finding(Finding::ok("leftovers", "none"));
        }
        for message in leftovers {
            self.report.add_finding(Finding::warning("leftovers", message));
        }
        Ok((project, slots))
    }
}
