//! `tickoff plan`: has a read-only agent write a new plan for a goal.

use std::io::Write;
use std::path::Path;

use anyhow::{Result, bail};
use tickoff_core::lifecycle::Termination;
use tickoff_core::markdown::parse_plan;
use tickoff_core::plan::{Graph, TaskOrder};
use tickoff_core::prompt::PLAN_INSTRUCTIONS;
use tickoff_util::diagnostic::error_with_hint;
use tickoff_util::text::strip_control_characters;

use crate::executor::ProjectReader;
use crate::run::{PlannerQuery, RunContext, SessionResult};
use crate::slots::TaskContext;

pub struct PlanDraft {
    pub text: String,
    pub task_count: usize,
}

impl PlanDraft {
    /// Fails if `path` exists.
    pub fn write_new_file(&self, path: &Path) -> Result<()> {
        Ok(fs_err::File::create_new(path)?.write_all(self.text.as_bytes())?)
    }
}

/// Fails unless a new file can be created at `path`.
pub fn validate_output_path(path: &Path) -> Result<()> {
    if path.symlink_metadata().is_ok() {
        return Err(error_with_hint(
            format!("{} exists", path.display()),
            "specify a new file with --output",
        ));
    }
    let directory = std::path::absolute(path)?.parent().map(Path::to_owned).unwrap_or_default();
    rustix::fs::access(&directory, rustix::fs::Access::WRITE_OK).map_err(|error| {
        error_with_hint(
            format!("cannot write to {}: {error}", directory.display()),
            "specify another file with --output",
        )
    })
}

/// Returns a valid plan for `goal`. Fails if the agent produces none.
pub async fn draft_plan(run: &RunContext, reader: &ProjectReader, goal: &str) -> Result<PlanDraft> {
    let query = PlannerQuery {
        session_title: "plan",
        instructions: PLAN_INSTRUCTIONS,
        prompt: format!("The goal:\n\n{goal}\n"),
    };
    let job = async |context: &TaskContext| {
        Ok((query.run_on_project(run, reader, context, parse_draft).await?, None))
    };
    match run.run_background_job("plan", "analyzing the project", &run.cancel_token, job).await? {
        SessionResult::Completed(draft) => Ok(draft),
        SessionResult::Stopped(Termination { reason, .. }) => {
            bail!("no plan was written: {reason}")
        }
    }
}

/// Extracts the plan from the agent's final `message`. An error is sent back to the agent.
fn parse_draft(message: &str) -> Result<PlanDraft, String> {
    let (content, _) = message
        .split_once("<plan>")
        .and_then(|(_, suffix)| suffix.rsplit_once("</plan>"))
        .ok_or("it has no <plan>…</plan>")?;
    let text = format!("{}\n", strip_control_characters(content).trim());
    let plan = parse_plan(text.as_bytes()).map_err(|error| error.to_string())?;
    if let Some(error) = Graph::new(&plan, TaskOrder::Auto).errors.first() {
        return Err(error.clone());
    }
    if plan.iter_open_tasks().next().is_none() {
        return Err("it has no `- [ ]` task".into());
    }
    // A task's `--check` option would run a command that no permission mode has approved.
    if plan.tasks.iter().any(|task| !plan.list_options(task).is_empty()) {
        return Err("it has a `tickoff:` bullet, which only the user may write".into());
    }
    Ok(PlanDraft { text, task_count: plan.tasks.len() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_plan_element_is_extracted_from_the_message() {
        let draft = parse_draft("Here it is.\n<plan>\n- [ ] A\n- [ ] B\n</plan>\nDone.").unwrap();
        assert_eq!(draft.text, "- [ ] A\n- [ ] B\n");
        assert_eq!(draft.task_count, 2);
    }

    #[test]
    fn a_draft_without_open_tasks_or_with_task_options_is_rejected() {
        for (message, expected) in [
            ("- [ ] A", "no <plan>"),
            ("<plan>- [x] A</plan>", "no `- [ ]` task"),
            ("<plan>- [ ] A\n  - tickoff: --check true</plan>", "`tickoff:` bullet"),
        ] {
            let error = parse_draft(message).err().unwrap();
            assert!(error.contains(expected), "{error}");
        }
    }
}
