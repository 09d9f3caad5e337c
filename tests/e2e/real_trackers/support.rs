//! What the tests of both trackers share.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use crate::sealed::assert_sealed;
use crate::test_project::*;

/// An agent that asks a question until its prompt contains the answer.
pub const ASK_UNTIL_ANSWERED: &str = r#"
    if grep -q 'Use blue' "$OUT/$id.$attempt.prompt"; then finish_task
    else emit_result "OUTCOME: blocked: Which colour, @team? I tried $API_TOKEN"; fi"#;

/// A server in `tests/support`. It exits when its standard input is closed.
pub struct SupportServer {
    child: Child,
    pub port: u16,
}

impl SupportServer {
    pub fn start(module: &str, directory: &Path) -> Self {
        let mut command = Command::new("python3");
        command.args(["-B", "-m", module]).arg(directory);
        command.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support"));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut line).unwrap();
        Self { child, port: line.trim().parse().unwrap() }
    }
}

impl Drop for SupportServer {
    fn drop(&mut self) {
        _ = self.child.wait();
    }
}

/// Puts the real `program` on the project's `PATH`, behind the shell code `prologue`. The subcommand
/// of each call is recorded in `tracker-calls`.
pub fn install_tracker_cli(project: &TestProject, program: &str, prologue: &str) {
    assert_sealed();
    let directory = std::env::var("REAL_TRACKERS").expect("scripts/test sets REAL_TRACKERS");
    let record_call = r#"echo "$1" >>"$OUT/tracker-calls""#;
    project.install_stub(
        program,
        &format!("{record_call}\n{prologue}\nexec '{directory}/{program}' \"$@\""),
    );
}
