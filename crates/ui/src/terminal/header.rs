//! Formats the settings that the console shows at the start of a run. Pure.

use std::fmt::Write;

use tickoff_engine::journal::{RunMode, RunStarted};
use tickoff_util::text::format_count;

use super::style::{BOLD, apply_style, format_labeled_line};

const LABEL_COLUMNS: usize = 5;

/// Returns `None` for an auxiliary run, which has no header.
pub fn format_header(run: &RunStarted) -> Option<String> {
    let mut text = format_row("run", &format!("{} ({})", run.runner_name, run.id));
    match &run.mode {
        RunMode::Auxiliary => return None,
        RunMode::Worker { name, server, job_count: jobs } => {
            return Some(format_worker_header(run, name, server, *jobs));
        }
        RunMode::Plan {
            plan,
            open_count: open,
            done_count: done,
            branch,
            job_count: jobs,
            order,
            server,
            setup,
            ..
        } => {
            let open_tasks = format_count(*open, "open task");
            let work = match branch {
                Some(branch) => {
                    let hosts = describe_hosts(*jobs, server.as_deref());
                    format!("lands on {branch}, {hosts}, order {order}")
                }
                None => "in place, one task at a time; git is not used".into(),
            };
            text += &format_row("plan", &format!("{plan}: {open_tasks}, {done} done"));
            text += &format_row("agent", &describe_agent(run));
            text += &format_row("work", &work);
            if let Some(setup) = setup {
                text += &format_row("setup", setup);
            }
        }
        RunMode::Loop { prompts, max_iterations, completion_phrase: completion } => {
            text += &format_row("loop", &prompts.join(", then "));
            text += &format_row("agent", &describe_agent(run));
            text += &format_row("work", &describe_loop(completion.as_deref(), *max_iterations));
        }
    }
    text += &format_row("check", &describe_check(run));
    if !run.gates.is_empty() {
        text += &format_row("gates", &run.gates.join("\n"));
    }
    text += &format_row("logs", &run.log_directory);
    Some(text + "\n")
}

fn format_row(label: &str, value: &str) -> String {
    format_labeled_line(BOLD, &format!("{label:>LABEL_COLUMNS$}"), value, LABEL_COLUMNS + 1)
}

fn format_worker_header(run: &RunStarted, name: &str, server: &str, job_count: usize) -> String {
    format!(
        "{} is ready at {server}, with capacity for {} and at most -P {}{}.\nIts logs are in {}\n\n",
        apply_style(BOLD, name),
        format_count(job_count, "job"),
        run.permissions,
        get_sandbox_suffix(run),
        run.log_directory
    )
}

fn describe_hosts(local_job_count: usize, server: Option<&str>) -> String {
    let mut hosts = Vec::new();
    if local_job_count > 0 {
        hosts.push(format!("{local_job_count} at a time"));
    }
    if let Some(server) = server {
        hosts.push(format!("by workers at {server}"));
    }
    hosts.join(" and ")
}

fn describe_loop(completion_phrase: Option<&str>, max_iterations: Option<usize>) -> String {
    let until = completion_phrase.map(|phrase| format!(", until \"{phrase}\"")).unwrap_or_default();
    match max_iterations {
        Some(count) => format!("in place{until}, at most {}", format_count(count, "round")),
        None => format!("in place{until}, no limit of rounds"),
    }
}

fn describe_agent(run: &RunStarted) -> String {
    let mut text = run.harness.clone();
    if let Some(model) = &run.model {
        _ = write!(text, ", model {model}");
    }
    _ = write!(text, ", permissions {}{}", run.permissions, get_sandbox_suffix(run));
    for fallback in &run.fallbacks {
        _ = write!(text, "; if limited, {fallback}");
    }
    if let Some(escalation) = &run.escalation {
        _ = write!(text, "; escalates to {escalation}");
    }
    if let Some(reviewer) = &run.reviewer {
        _ = write!(text, "; reviewed by {reviewer}");
    }
    text
}

fn describe_check(run: &RunStarted) -> String {
    let Some(mut text) = run.check.clone() else {
        return "none, so work is not tested; give one with --check".into();
    };
    if let RunMode::Plan { is_check_detected: true, .. } = run.mode {
        text += " (detected)";
    }
    if let RunMode::Plan { checks_only_at_end: true, .. } = run.mode {
        text += ", with the last task";
    }
    text
}

fn get_sandbox_suffix(run: &RunStarted) -> &'static str {
    if run.is_sandboxed { ", in a sandbox" } else { "" }
}
