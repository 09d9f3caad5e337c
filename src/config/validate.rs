//! Rejects the combinations of options with which a plan cannot run.

use anyhow::Result;
use tickoff_engine::publish::PublishMode;
use tickoff_engine::run::CheckAt;
use tickoff_util::diagnostic::{error_with_hint, format_with_hint};

use super::types::Config;

/// Fails if options in `config` conflict. Returns a warning for each option that has no effect.
pub fn validate_plan_config(config: &Config) -> Result<Vec<String>> {
    let is_in_place = config.project.is_in_place;
    let agent_options = &config.run.agent.options;
    let has_fleet = config.fleet.nats.is_some();
    if !has_fleet && config.fleet.requested_job_count == 0 {
        return Err(error_with_hint(
            "--jobs 0 requires --nats, because no agent would run on this machine",
            "set --jobs to at least 1, or use workers with --nats URL",
        ));
    }
    if has_fleet && (is_in_place || agent_options.is_interactive) {
        return Err(error_with_hint(
            "--nats cannot be used with --interactive or a run in place, because workers require commits and have no terminal",
            "run the plan in a repository, without --interactive and --in-place",
        ));
    }
    if is_in_place && config.publish_mode == PublishMode::PullRequestPerTask {
        return Err(error_with_hint(
            "--pr-per-task requires commits, which a run in place does not create",
            "run the plan in a repository, or without it",
        ));
    }
    if is_in_place
        && (config.project.branch.is_some() || config.publish_mode != PublishMode::Disabled)
    {
        return Err(error_with_hint(
            "--branch, --push and --pr require commits, which a run in place does not create",
            "run the plan in a repository, or without them",
        ));
    }
    if is_in_place && config.run.requires_approval {
        return Err(error_with_hint(
            "--require-approval requires commits, which a run in place does not create",
            "run the plan in a repository; TICKOFF_REQUIRE_APPROVAL=0 overrides a settings file",
        ));
    }
    validate_test_settings(config)?;

    let mut warnings = Vec::new();
    if config.run.requires_tests && config.run.checks.is_empty() {
        warnings.push(format_with_hint(
            "no check is detected, so --require-tests rejects each change to source code until a task adds a test runner",
            "if the project has tests, specify their command with --check",
        ));
    }
    let is_published = config.publish_mode != PublishMode::Disabled;
    if config.run.waits_for_work && is_published && config.run.check_at == CheckAt::End {
        warnings.push("with --check-at end, commits are not checked as they land, so --wait pushes only when the run ends".into());
    }
    if let Some(setting) = find_check_batch_conflict(config) {
        warnings.push(format!("--check-batch has no effect {setting}"));
    }
    let format_local_only_warning = |option: &str| {
        format_with_hint(
            format!("{option} is not sent to workers"),
            "pass it to each `tickoff worker`",
        )
    };
    if has_fleet && !config.run.links.is_empty() {
        warnings.push(format_local_only_warning("--link"));
    }
    if has_fleet && !agent_options.arguments.is_empty() {
        warnings.push(format_local_only_warning("the argument list after --"));
    }
    if config.fleet.requested_job_count > config.run.scheduler.job_count {
        warnings.push(if is_in_place {
            "in place, tasks share one directory, so -j has no effect".into()
        } else {
            format_with_hint(
                "with -i, a terminal shows one agent, so -j has no effect",
                "run the same command in more terminals",
            )
        });
    }
    Ok(warnings)
}

/// Returns the setting because of which no commits share a check, despite `--check-batch`.
fn find_check_batch_conflict(config: &Config) -> Option<&'static str> {
    match config.run.check_at {
        _ if config.run.max_check_batch_size == 1 => None,
        _ if config.project.is_in_place => Some("in place, where one task runs at a time"),
        CheckAt::End => Some("with --check-at end, which runs the check once"),
        CheckAt::Each => None,
    }
}

/// Fails if `--check-report` or `--require-tests` lacks the check runs that it depends on.
fn validate_test_settings(config: &Config) -> Result<()> {
    let run = &config.run;
    let is_check_disabled = run.checks.is_empty() && !run.is_check_detected;
    if is_check_disabled && !run.check_report_globs.is_empty() {
        return Err(error_with_hint(
            "--check-report cannot be used with --no-check, because the check writes the report",
            "remove one of them",
        ));
    }
    let conflict = match run.check_at {
        _ if !run.requires_tests => return Ok(()),
        _ if is_check_disabled => "--no-check, because the check runs the tests",
        _ if config.project.is_in_place => "a run in place, because the old code is read from git",
        CheckAt::End => "--check-at end, because each task's tests have to pass before it lands",
        CheckAt::Each => return Ok(()),
    };
    Err(error_with_hint(
        format!("--require-tests cannot be used with {conflict}"),
        "remove one of them; TICKOFF_REQUIRE_TESTS=0 overrides a settings file",
    ))
}
