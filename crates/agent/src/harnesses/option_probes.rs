//! Tests whether a CLI accepts tickoff's options, without using tokens.

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;
use tickoff_core::outcome::AgentError;
use tickoff_util::diagnostic::format_with_hint;
use tickoff_util::text::{truncate_line, truncate_middle};

use crate::error_classifier::ErrorClassifier;
use crate::harness::Harness;
use crate::options::AgentOptions;
use crate::probe::Probe;
use crate::request::{LaunchRequest, write_missing_files};

/// Returns probes that start `harness` as for a task and as for a review, but with an empty
/// prompt. A CLI that accepts the options then prints `expected_output`, and calls no model.
pub fn build_option_probes(
    harness: &dyn Harness,
    request: &LaunchRequest,
    classifier: ErrorClassifier<'static>,
    expected_output: &'static str,
) -> [Probe; 2] {
    [(false, "a task"), (true, "a review")].map(|(is_read_only, purpose)| {
        // The user's arguments are omitted, because one of them could be a prompt.
        let options =
            AgentOptions { is_read_only, arguments: Vec::new(), ..request.options.clone() };
        let request = LaunchRequest { options: &options, directory: Path::new("."), ..*request };
        let (command, temp_directory) = match build_command_with_files(harness, &request) {
            Ok((command, temp_directory)) => (command, Some(temp_directory)),
            // The probe then fails with the same error, because it needs temporary files too.
            Err(_) => (harness.build_launch_spec(&request).command, None),
        };
        let parse_output = move |output: &str, _: bool| {
            if output.contains(expected_output) {
                return Ok(format!("{} accepts the options for {purpose}", classifier.label));
            }
            Err(describe_rejection(classifier, purpose, output))
        };
        let probe = Probe::new("options", command, Box::new(parse_output));
        Probe { _temp_directory: temp_directory, ..probe }
    })
}

/// Returns the command for `request`, and the directory to which its generated files have been written.
fn build_command_with_files(
    harness: &dyn Harness,
    request: &LaunchRequest,
) -> Result<(Command, TempDir)> {
    let temp_directory = tempfile::tempdir()?;
    let log_path = temp_directory.path().join("probe.log");
    let spec = harness.build_launch_spec(&LaunchRequest { log_path: &log_path, ..*request });
    write_missing_files(&spec.files)?;
    Ok((spec.command, temp_directory))
}

/// Returns the error for a CLI that printed `output` instead of asking for a prompt.
fn describe_rejection(classifier: ErrorClassifier, purpose: &str, output: &str) -> String {
    let ErrorClassifier { label, .. } = classifier;
    // The phrases of other errors can occur in a help text.
    let has_help_text = output.contains("--help");
    match classifier.classify_or_crash(None, output) {
        AgentError::Fatal(message) if !has_help_text => message,
        _ => format_with_hint(
            format!(
                "{label} does not start with tickoff's options for {purpose}: {}",
                truncate_line(&truncate_middle(output, 400), 500)
            ),
            format!("update tickoff, or install the version of {label} that its manual lists"),
        ),
    }
}
