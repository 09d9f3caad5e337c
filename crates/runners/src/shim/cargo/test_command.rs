//! Runs and records `cargo test`.
//!
//! No option that is added here affects the build. The harness gets no additional option, because a
//! target with `harness = false` may reject it.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;
use std::process::{ExitCode, ExitStatus, Stdio};

use anyhow::Result;
use tokio::process::Command;

use super::command_line::CommandLine;
use super::output::{CargoOutput, CargoOutputParser, TargetExit, TargetOutput, TestTarget};
use super::test_report::{DOCTEST_PREFIX, build_report};
use crate::shim::invocation::{Invocation, Runner};
use crate::shim::process::{CapturedStreams, has_combined_output, run_filtered};
use tickoff_core::testing::{TestId, TestStatus};

const RUNNER: Runner = Runner { name: "cargo test", failure_exit_code: 101 };
const VALUE_OPTIONS: &str = "-p --package --exclude --bin --example --test --bench -F --features \
    -j --jobs --profile --target --target-dir --manifest-path --message-format --color --config -Z";
const HARNESS_VALUE_OPTIONS: &str = "--skip --test-threads --color --format --logfile -Z";

pub async fn run_tests(
    mut invocation: Invocation<'_>,
    mut command_line: CommandLine,
) -> Result<Option<ExitCode>> {
    invocation.disable_nested_recording();
    if command_line.runs_no_tests()
        || !has_combined_output()
        || !select_pretty_format(&mut command_line)
    {
        return Ok(None);
    }
    let selection = invocation.get_selection().filter(|_| !has_filter(&command_line));
    let filters = selection.and_then(build_filters);
    if filters.as_ref().is_some_and(BTreeSet::is_empty) {
        return Ok(Some(ExitCode::SUCCESS));
    }
    let Some(recording) = invocation.start_record(RUNNER) else { return Ok(None) };

    let is_filtered = filters.is_some();
    let mut parser = CargoOutputParser::new(select_json_messages(&mut command_line));
    command_line.options.remove_flags("--no-fail-fast");
    command_line.options.0.insert(0, "--no-fail-fast".into());
    if is_filtered && command_line.harness_arguments.0.is_empty() {
        command_line.harness_arguments.0.push("--".into());
    }
    command_line.harness_arguments.0.extend(filters.into_iter().flatten());
    let command =
        invocation.command.args(command_line.into_arguments()).env_remove("CARGO_TERM_QUIET");
    let mut status = run_filtered(command, CapturedStreams::StdoutAndStderr, &mut parser).await?;

    let mut output = parser.finish();
    if let CargoOutput::Built { targets, .. } = &mut output {
        targets.iter_mut().for_each(remove_custom_output);
        if is_filtered {
            status = remove_custom_harnesses(targets, status);
        }
        for target in targets {
            remove_unlisted_cases(target).await;
        }
    }
    let report = build_report(output, status.success(), &invocation.settings.project_root);
    recording.finish(report, status).map(Some)
}

/// Removes the options that replace the tests' names with dots. Returns `false` if the user has
/// requested a machine-readable format.
fn select_pretty_format(command_line: &mut CommandLine) -> bool {
    let CommandLine { global_options, options, harness_arguments, .. } = command_line;
    let formats = harness_arguments.take_values("--format");
    for arguments in [global_options, options, harness_arguments] {
        arguments.remove_flags("-q --quiet");
    }
    formats.iter().all(|format| matches!(format.as_str(), "pretty" | "terse"))
}

/// Enables Cargo's JSON messages, and returns whether the user has requested them too.
fn select_json_messages(command_line: &mut CommandLine) -> bool {
    let requested_formats = command_line.options.take_values("--message-format").join(",");
    let formats = match requested_formats.as_str() {
        "" | "human" => "json-render-diagnostics",
        "short" => "json-render-diagnostics,json-diagnostic-short",
        formats => formats,
    };
    command_line.options.0.insert(0, format!("--message-format={formats}"));
    requested_formats.contains("json")
}

/// libtest runs the union of its filters, so further filters would run tests that the user excluded.
fn has_filter(command_line: &CommandLine) -> bool {
    command_line.options.has_operand(VALUE_OPTIONS)
        || command_line.harness_arguments.has_operand(HARNESS_VALUE_OPTIONS)
        || command_line.harness_arguments.has_option("--exact")
}

/// Returns substrings that match the Rust tests in `selection`, or `None` if one has no filter.
fn build_filters(selection: &[TestId]) -> Option<BTreeSet<String>> {
    let mut filters = BTreeSet::new();
    for id in selection {
        let filter = match id.name.split_once(' ') {
            Some((DOCTEST_PREFIX, item)) => item,
            None if id.name == DOCTEST_PREFIX => Path::new(&id.suite).file_name()?.to_str()?,
            _ if id.suite.ends_with(".rs") => &id.name,
            _ => continue,
        };
        // rustdoc splits its arguments at spaces.
        if filter.starts_with('-') || filter.contains(char::is_whitespace) {
            return None;
        }
        filters.insert(filter.to_owned());
    }
    Some(filters)
}

/// Removes the runs of a target with `harness = false` whose output only resembles libtest's. They
/// would look unfinished, although its exit code is all that such a target must provide.
fn remove_custom_output(output: &mut TargetOutput) {
    if output.runs.iter().any(|run| !run.is_complete) && has_custom_harness(&output.target) {
        output.runs.clear();
    }
}

fn has_custom_harness(target: &TestTarget) -> bool {
    let text = fs_err::read_to_string(&target.manifest_path).unwrap_or_default();
    let manifest: toml::Table = text.parse().unwrap_or_default();
    let sections = ["test", "bench", "example", "bin"]
        .into_iter()
        .filter_map(|kind| manifest.get(kind)?.as_array());
    sections.flatten().any(|section| {
        section.get("name").and_then(toml::Value::as_str) == Some(&target.name)
            && section.get("harness").and_then(toml::Value::as_bool) == Some(false)
    })
}

/// Removes the targets with `harness = false` from a filtered run, because they may have rejected
/// or misread the filters. Returns the status that the other targets would have caused.
fn remove_custom_harnesses(targets: &mut Vec<TargetOutput>, status: ExitStatus) -> ExitStatus {
    let has_failure =
        |targets: &[TargetOutput]| targets.iter().any(|output| output.exit != TargetExit::Success);
    let had_failure = has_failure(targets);
    targets.retain(|output| !output.runs.is_empty() || output.target.executable.is_none());
    let is_resolved = had_failure && !has_failure(targets);
    if is_resolved && status.code() == Some(RUNNER.failure_exit_code) {
        ExitStatus::default()
    } else {
        status
    }
}

/// Removes the result lines that a test has printed, by asking the binary which tests it has.
async fn remove_unlisted_cases(output: &mut TargetOutput) {
    let (Some(executable), [run]) = (&output.target.executable, output.runs.as_mut_slice()) else {
        return;
    };
    if run.cases.len() <= run.test_count {
        return;
    }
    let listing = Command::new(executable).arg("--list").stdin(Stdio::null()).output().await;
    if let Some(listing) = listing.ok().filter(|listing| listing.status.success()) {
        let text = String::from_utf8_lossy(&listing.stdout);
        let names: HashSet<_> =
            text.lines().filter_map(|line| Some(line.rsplit_once(": ")?.0)).collect();
        run.cases.retain(|name, case| {
            names.contains(name.as_str()) || case.get_status() == TestStatus::Failed
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_support::split_arguments;

    #[test]
    fn a_selection_becomes_filters_unless_a_test_cannot_be_named() {
        for (ids, expected) in [
            (&[("src/lib.rs", "tests::adds"), ("test_a.py", "test_a")][..], Some("tests::adds")),
            (
                &[("src/a.rs", "doctest a::parse"), ("README.md", "doctest")],
                Some("README.md a::parse"),
            ),
            (&[("example.com/app", "TestAdd")], Some("")),
            (&[("src/lib.rs", "adds"), ("tests/ui.rs", "(custom harness)")], None),
            (&[("src/lib.rs", "--list")], None),
        ] {
            let ids =
                ids.iter().map(|&(suite, name)| TestId { suite: suite.into(), name: name.into() });
            let filters = build_filters(&Vec::from_iter(ids));
            assert_eq!(
                filters.map(|filters| Vec::from_iter(filters).join(" ")).as_deref(),
                expected
            );
        }
    }

    #[test]
    fn the_values_of_options_are_not_filters() {
        for (arguments, expected) in [
            ("test -p app --features=a --test ui -- --skip slow --test-threads 1", false),
            ("test --lib parse", true),
            ("test -- --nocapture parse", true),
        ] {
            let command_line = CommandLine::parse(&split_arguments(arguments), |_| None).unwrap();
            assert_eq!(has_filter(&command_line), expected, "{arguments}");
        }
    }
}
