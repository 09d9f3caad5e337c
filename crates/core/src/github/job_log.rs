//! Selects the output of the failed steps from the log of a GitHub Actions job. The log's end is no
//! substitute, because it shows the cleanup after the failure.

use std::sync::LazyLock;

use regex::Regex;
use tickoff_util::text::{compile_regex, strip_control_characters, truncate_middle};

use super::trust::remove_tag_characters;

/// The output is shortened to half of this whenever it exceeds it.
const MAX_OUTPUT_BYTES: usize = 8 << 20;
const ERROR_PREFIX: &str = "##[error]";
const GROUP_PREFIX: &str = "##[group]";
const GROUP_END: &str = "##[endgroup]";
const STEP_PREFIXES: [&str; 3] =
    ["##[group]Run ", "Post job cleanup.", "Cleaning up orphan processes"];

static TIMESTAMP: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r"^\x{feff}?[0-9-]{10}T[0-9:.]+Z ?"));

#[derive(Default)]
pub struct JobLog {
    /// The finished steps that have an error.
    failed_steps: String,
    current_step: String,
    has_current_step_failed: bool,
    /// Whether the lines are the step's script and environment, which precede its output.
    is_in_step_header: bool,
    /// The other finished steps, for a log without an error.
    passed_steps: String,
}

impl JobLog {
    pub fn append_line(&mut self, line: &str) {
        let line = strip_control_characters(&remove_tag_characters(&TIMESTAMP.replace(line, "")));
        if STEP_PREFIXES.iter().any(|prefix| line.starts_with(prefix)) {
            self.finish_step();
            self.is_in_step_header = line.starts_with(GROUP_PREFIX);
        } else if line == GROUP_END {
            self.is_in_step_header = false;
            return;
        } else if line.starts_with(ERROR_PREFIX) {
            self.has_current_step_failed = true;
        } else if self.is_in_step_header {
            return;
        }
        let line =
            line.strip_prefix(GROUP_PREFIX).unwrap_or(&line).replace(ERROR_PREFIX, "Error: ");
        append_bounded(&mut self.current_step, &(line + "\n"));
    }

    pub fn into_failed_output(mut self) -> String {
        self.finish_step();
        if self.failed_steps.is_empty() { self.passed_steps } else { self.failed_steps }
    }

    fn finish_step(&mut self) {
        let step = std::mem::take(&mut self.current_step);
        let has_failed = std::mem::take(&mut self.has_current_step_failed);
        append_bounded(
            if has_failed { &mut self.failed_steps } else { &mut self.passed_steps },
            &step,
        );
    }
}

fn append_bounded(output: &mut String, text: &str) {
    *output += text;
    if output.len() > MAX_OUTPUT_BYTES {
        *output = truncate_middle(output, MAX_OUTPUT_BYTES / 2).into_owned();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn select_output(text: &str) -> String {
        let mut log = JobLog::default();
        text.lines()
            .for_each(|line| log.append_line(&format!("2026-01-01T00:00:00.1234567Z {line}")));
        log.into_failed_output()
    }

    #[test]
    fn only_the_failed_step_is_kept_without_its_environment_and_colours() {
        let log = "##[group]Run setup\n##[endgroup]\nInstalled\n\
            ##[group]Run make test\nenv:\n  A: b\n##[endgroup]\n\x1b[31mFAIL\x1b[0m test_sum\r\n\
            ##[error]Process completed with exit code 1.\nPost job cleanup.\ngit version";
        let expected = "Run make test\nFAIL test_sum\nError: Process completed with exit code 1.\n";
        assert_eq!(select_output(log), expected);
    }

    #[test]
    fn a_log_without_an_error_is_kept() {
        assert_eq!(select_output("a\nPost job cleanup.\nb"), "a\nPost job cleanup.\nb\n");
    }

    #[test]
    fn long_output_keeps_its_start_and_its_end() {
        let mut output = "start".to_owned();
        append_bounded(&mut output, &("x".repeat(MAX_OUTPUT_BYTES) + "end"));
        assert!(output.len() < MAX_OUTPUT_BYTES);
        assert!(output.starts_with("start") && output.ends_with("end"));
    }
}
