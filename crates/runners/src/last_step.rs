//! Detects that the last step of a command such as `gradle test && ./lint` has not run.
//!
//! Some runners keep their nonzero exit code after a known failure. That exit code can be tolerated
//! only if it has not kept a later step from running.

use std::path::Path;

use tickoff_core::testing::TestReport;

use crate::record::DIRECTORY_VARIABLE;

const MARKER_FILE: &str = "last-step";
/// In a command that contains any of these tokens, the last `&&` may not precede the last step.
const COMPOUND_SYNTAX: [&str; 7] = ["\n", ";", "||", "[[", "(", "`", "#"];

pub struct LastStep<'a> {
    earlier_steps: &'a str,
    command: &'a str,
}

impl<'a> LastStep<'a> {
    /// Returns the last step of `command`, if that is a plain list of steps joined by `&&`.
    pub fn find(command: &'a str) -> Option<Self> {
        if COMPOUND_SYNTAX.iter().any(|syntax| command.contains(syntax)) {
            return None;
        }
        let is_unquoted = |&index: &usize| shlex::split(&command[..index]).is_some();
        let index = command.rmatch_indices("&&").map(|(index, _)| index).find(is_unquoted)?;
        Some(Self { earlier_steps: command[..index].trim(), command: command[index + 2..].trim() })
    }

    /// Returns the whole command, which also creates a marker in the recorder's directory before
    /// its last step.
    pub fn format_marked_command(&self) -> String {
        let Self { earlier_steps, command } = self;
        format!(r#"{earlier_steps} && : >"${DIRECTORY_VARIABLE}/{MARKER_FILE}" && {command}"#)
    }

    /// Makes `report` incomplete if its failing tests have kept the last step from running.
    pub fn verify_completion(&self, record_directory: &Path, report: &mut TestReport) {
        if report.explains_exit_code && !record_directory.join(MARKER_FILE).exists() {
            report.errors.push(format!(
                "`{}` did not run after the failing tests; to tolerate known failures, make the tests the last step of the check",
                self.command
            ));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn last_step_is_found_only_in_a_plain_list() {
        for (command, expected) in [
            ("cd app&&gradle test && ./lint -a", Some("./lint -a")),
            ("build && sh -c 'a && b'", Some("sh -c 'a && b'")),
            ("sh -c \"a && b\"", None),
            ("gradle test", None),
            ("[[ -f a && -f b ]]", None),
            ("test -f a && build; gradle test", None),
        ] {
            assert_eq!(LastStep::find(command).map(|step| step.command), expected, "{command}");
        }
    }
}
