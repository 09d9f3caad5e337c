//! The agent of the demo. Like a real agent, it acts only on its prompt and its working directory.

use std::collections::BTreeSet;
use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tickoff_agent::AgentEvent;
use tickoff_core::outcome::Usage;

use super::repository::{MANUAL_FILE, OPERATIONS_PREFIX, format_operation_script};

/// The delay of each edit, which makes the demo slow enough to watch.
const WRITE_DELAY: Duration = Duration::from_millis(600);

/// Runs one attempt, with the prompt on standard input.
pub fn run_scripted_agent() -> Result<ExitCode> {
    let prompt = std::io::read_to_string(std::io::stdin())?;
    let title = std::env::var("TICKOFF_TASK_TITLE")
        .context("only `tickoff demo` runs the scripted agent")?;
    let mut note = "";
    if prompt.contains("conflicts with") {
        list_in_manual(None)?;
    } else if prompt.contains("FAIL: cases/div") {
        write_file("ops/div", &format_operation_script('/'))?;
        note = "NOTE: division rounds towards zero";
    } else if title.contains("subtraction") {
        add_operation("sub", '-', 3)?;
        list_in_manual(Some("sub"))?;
    } else if title.contains("multiplication") {
        add_operation("mul", '*', 18)?;
        list_in_manual(Some("mul"))?;
    } else if title.contains("Add division") {
        // The wrong operator is the deliberate mistake that fails the check.
        add_operation("div", '%', 2)?;
    } else if title.contains("List division") {
        list_in_manual(Some("div"))?;
    } else {
        bail!("the scripted agent supports only the demo's tasks");
    }
    emit_event(&AgentEvent::Usage(Usage { cost_usd: Some(0.0), ..Usage::default() }))?;
    emit_event(&AgentEvent::TurnEnded(Ok(format!("{note}\nOUTCOME: done"))))?;
    Ok(ExitCode::SUCCESS)
}

/// Writes the operation and its test case. `expected_result` is that of the operands 6 and 3.
fn add_operation(name: &str, operator: char, expected_result: i32) -> Result<()> {
    write_file(&format!("ops/{name}"), &format_operation_script(operator))?;
    write_file(&format!("cases/{name}"), &format!("6 3 {expected_result}\n"))
}

/// Rewrites the manual as one line with `new_operation` and every listed operation, which also
/// resolves a merge conflict in it.
fn list_in_manual(new_operation: Option<&str>) -> Result<()> {
    let manual = fs_err::read_to_string(MANUAL_FILE)?;
    let listed = manual
        .lines()
        .filter_map(|line| line.strip_prefix(OPERATIONS_PREFIX))
        .flat_map(str::split_whitespace);
    let names: BTreeSet<_> = listed.chain(new_operation).collect();
    write_file(MANUAL_FILE, &format!("{OPERATIONS_PREFIX} {}\n", Vec::from_iter(names).join(" ")))
}

fn write_file(path: &str, content: &str) -> Result<()> {
    emit_event(&AgentEvent::ToolStarted {
        id: path.into(),
        name: "Write".into(),
        detail: path.into(),
    })?;
    std::thread::sleep(WRITE_DELAY);
    Ok(fs_err::write(path, content)?)
}

fn emit_event(event: &AgentEvent) -> Result<()> {
    Ok(writeln!(std::io::stdout(), "{}", serde_json::to_string(event)?)?)
}
