//! The command line with which tickoff starts itself as a supervisor. Pure.
//!
//! The format is `SUBCOMMAND [--record PATH] [--tree ID IS_LOGGED] RUNNER_PID OUTLIVES_RUNNER
//! IS_SANDBOXED LOCK_FILE PROGRAM ARGUMENTS…`. It must stay compatible between versions: after an upgrade
//! during a run, the supervisor inside a sandbox is the newer binary.

use std::ffi::OsString;
use std::path::PathBuf;

use rustix::process::Pid;

use super::tree_id::TreeId;

/// The first argument that makes the binary run as a supervisor.
pub const SUBCOMMAND: &str = "__guard";
const RECORD_OPTION: &str = "--record";
const TREE_OPTION: &str = "--tree";

#[derive(Debug, Default, PartialEq)]
pub struct SupervisorArguments {
    /// The tree's record, to which a `DescendantTracker` appends.
    pub record_path: Option<PathBuf>,
    /// `None` inside a sandbox, where the processes inherit the id from the outer supervisor.
    pub tree_id: Option<TreeId>,
    /// Whether standard output is a `LogFile` to copy the command's output to. Requires `tree_id`.
    pub is_logged: bool,
    /// The supervisor's parent. `None` for PID 1 of a sandbox, which has no parent.
    pub runner_pid: Option<Pid>,
    pub outlives_runner: bool,
    pub is_sandboxed: bool,
    pub process_lock_file: Option<PathBuf>,
    /// The program and the arguments of the command to supervise.
    pub argv: Vec<OsString>,
}

impl SupervisorArguments {
    /// Parses the `arguments` that follow [`SUBCOMMAND`].
    pub fn parse(arguments: &[OsString]) -> Option<Self> {
        let (record_path, arguments) = match arguments {
            [option, path, rest @ ..] if option == RECORD_OPTION => (Some(path.into()), rest),
            _ => (None, arguments),
        };
        let (tree_id, is_logged, positional) = match arguments {
            [option, id, is_logged, rest @ ..] if option == TREE_OPTION => {
                (id.to_str().and_then(TreeId::parse), is_logged == "true", rest)
            }
            _ => (None, false, arguments),
        };
        let [runner, outlives_runner, is_sandboxed, lock_file, argv @ ..] = positional else {
            return None;
        };
        Some(Self {
            record_path,
            tree_id,
            is_logged,
            runner_pid: runner.to_str().and_then(|pid| pid.parse().ok()).and_then(Pid::from_raw),
            outlives_runner: outlives_runner == "true",
            is_sandboxed: is_sandboxed == "true",
            process_lock_file: (!lock_file.is_empty()).then(|| lock_file.into()),
            argv: argv.to_vec(),
        })
    }

    /// Returns the arguments, starting with [`SUBCOMMAND`].
    pub fn into_arguments(self) -> Vec<OsString> {
        let mut arguments = vec![OsString::from(SUBCOMMAND)];
        if let Some(path) = self.record_path {
            arguments.extend([RECORD_OPTION.into(), path.into()]);
        }
        if let Some(id) = self.tree_id {
            arguments.push(TREE_OPTION.into());
            arguments.push(id.get().to_string().into());
            arguments.push(self.is_logged.to_string().into());
        }
        arguments.push(Pid::as_raw(self.runner_pid).to_string().into());
        arguments.push(self.outlives_runner.to_string().into());
        arguments.push(self.is_sandboxed.to_string().into());
        arguments.push(self.process_lock_file.unwrap_or_default().into());
        arguments.extend(self.argv);
        arguments
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_keep_their_format() {
        let outer = "__guard --tree 4611686018427387904 true 7 false true /lock sh -c";
        let inner = "__guard 0 false false  sh";
        for line in [outer, &outer.replace("--tree", "--record /record --tree"), inner] {
            let expected: Vec<_> = line.split(' ').map(OsString::from).collect();
            let parsed = SupervisorArguments::parse(&expected[1..]).unwrap();
            assert_eq!(parsed.argv[0], "sh");
            assert_eq!(parsed.into_arguments(), expected);
        }
    }
}
