//! Detects a launcher: a package manager, such as npx or uv, that runs tickoff as its descendant.
//!
//! A launcher forwards the signals that it can catch, but SIGKILL would leave the run going.

use std::env;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::Result;
use rustix::process::{self as os, Pid};
use tickoff_sys::process::{
    Ancestor, CurrentPlatform, Platform, is_hangup_ignored, iter_ancestors, terminate_with_ancestor,
};
use tickoff_util::program::{PROGRAM_COMMAND_VARIABLE, set_program_command};
use tickoff_util::text::compile_regex;

/// Every launcher sets one of these. Without them, no other process has to be read.
const LAUNCHER_VARIABLES: [&str; 2] = ["npm_config_user_agent", "UV"];
const SHELLS: [&str; 5] = ["ash", "bash", "dash", "sh", "zsh"];

static LAUNCHER: LazyLock<Option<Launcher>> = LazyLock::new(|| {
    LAUNCHER_VARIABLES.iter().find_map(env::var_os)?;
    // A launcher does not give its child a process group, so `setsid` has detached this process.
    let is_group_leader = CurrentPlatform::find_process_group(os::getpid()) == Some(os::getpid());
    if is_group_leader { None } else { find_launcher(iter_ancestors()) }
});

#[derive(Debug, PartialEq)]
struct Launcher {
    pid: Pid,
    /// What the user types to run tickoff. `None` if the launcher runs a package's script.
    program_command: Option<&'static str>,
    /// Whether `nohup LAUNCHER` reaches this process. Node.js resets every signal's disposition.
    preserves_nohup: bool,
}

impl Launcher {
    /// Returns whether the launcher has run `nohup tickoff`, which must outlive a hangup that ends it.
    fn has_run_nohup(&self) -> bool {
        !self.preserves_nohup && is_hangup_ignored()
    }
}

/// Makes this process terminate with its launcher, and suggest commands that start with it.
pub fn attach_to_launcher() -> Result<()> {
    let program_command = (LAUNCHER.as_ref().and_then(|launcher| launcher.program_command))
        .or_else(|| find_cache_command(&env::current_exe().ok()?))
        .map(str::to_owned)
        .or_else(|| env::var(PROGRAM_COMMAND_VARIABLE).ok());
    if let Some(command) = program_command {
        set_program_command(command);
    }
    match &*LAUNCHER {
        Some(launcher) if !launcher.has_run_nohup() => terminate_with_ancestor(launcher.pid),
        _ => Ok(()),
    }
}

pub fn has_launcher() -> bool {
    LAUNCHER.is_some()
}

/// Finds a launcher that is the parent, or the parent of a shell that waits for this process.
fn find_launcher(mut ancestors: impl Iterator<Item = Ancestor>) -> Option<Launcher> {
    let parent = ancestors.next()?;
    // npm and Yarn use `sh -c`. bash and BusyBox then `exec` a simple command, but dash does not.
    match &parent.arguments[..] {
        [program, flag, script, ..] if flag == "-c" && is_shell(program) => {
            parse_launcher(&ancestors.next()?).filter(|_| !has_background_command(script))
        }
        _ => parse_launcher(&parent),
    }
}

fn is_shell(program: &str) -> bool {
    SHELLS.iter().any(|shell| Path::new(program).ends_with(shell))
}

/// Returns whether `script` has the operator `&`, as opposed to a quoted `&` or a longer operator.
fn has_background_command(script: &str) -> bool {
    let tokens = compile_regex(r#"(?s)\\.|'[^']*'|"(?:\\.|[^"\\])*"|&&|[<>]&|&"#);
    tokens.find_iter(script).any(|token| token.as_str() == "&")
}

fn parse_launcher(process: &Ancestor) -> Option<Launcher> {
    // npm replaces its arguments with a single one, such as `npm exec tickoff plan.md`.
    let arguments: Vec<&str> = match process.arguments.first()? {
        title if title.starts_with("npm ") => title.split(' ').collect(),
        _ => process.arguments.iter().map(String::as_str).collect(),
    };
    let mut arguments = arguments.into_iter();
    let program = (arguments.by_ref().filter_map(|path| Path::new(path).file_stem()?.to_str()))
        .find(|name| *name != "node")?;
    let operands: Vec<_> = arguments.filter(|argument| !argument.starts_with('-')).collect();
    let program_command = match (program, &operands[..]) {
        ("npm", ["exec", ..]) => Some("npx tickoff"),
        ("pnpx", _) | ("pnpm", ["dlx", ..]) => Some("pnpm dlx tickoff"),
        ("pnpm", ["tickoff", ..] | ["exec", "tickoff", ..]) => Some("pnpm tickoff"),
        ("yarn", ["tickoff", ..]) => Some("yarn tickoff"),
        ("bunx", _) | ("bun", ["x", ..]) => Some("bunx tickoff"),
        ("uv", ["tool", ..]) => Some("uvx tickoff"),
        ("uv", ["run", rest @ ..]) if rest.contains(&"tickoff") => Some("uv run tickoff"),
        ("npm" | "pnpm" | "yarn" | "uv", _) | ("bun", ["run", ..]) => None,
        _ => return None,
    };
    Some(Launcher { pid: process.pid, program_command, preserves_nohup: program == "uv" })
}

/// Recognizes `pipx run`, which replaces itself with `CACHE/pipx/ENVIRONMENT/bin/tickoff`.
fn find_cache_command(executable: &Path) -> Option<&'static str> {
    (executable.ancestors().nth(3)?.file_name()? == "pipx").then_some("pipx run tickoff")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `command_lines` start with the parent's, whose pid is 1. Returns the launcher's pid and command.
    fn find_in(command_lines: &[&str]) -> Option<(i32, Option<&'static str>)> {
        let ancestors = command_lines.iter().zip(1..).map(|(command_line, pid)| Ancestor {
            pid: Pid::from_raw(pid).unwrap(),
            arguments: shlex::split(command_line).unwrap(),
        });
        let launcher = find_launcher(ancestors)?;
        Some((launcher.pid.as_raw_pid(), launcher.program_command))
    }

    #[test]
    fn a_package_manager_that_is_the_parent_is_the_launcher() {
        let cases = [
            ("'npm exec tickoff plan.md' '' ''", Some("npx tickoff")),
            ("'npm run nightly'", None),
            ("node /usr/bin/pnpm dlx tickoff@1", Some("pnpm dlx tickoff")),
            ("/usr/bin/node /a/pnpm.cjs --silent exec tickoff", Some("pnpm tickoff")),
            ("node /a/yarn.js tickoff", Some("yarn tickoff")),
            ("bunx tickoff", Some("bunx tickoff")),
            ("'/a b/uv' tool uvx --from a.whl tickoff", Some("uvx tickoff")),
            ("uv run tickoff plan.md", Some("uv run tickoff")),
        ];
        for (parent, expected) in cases {
            assert_eq!(find_in(&[parent]), Some((1, expected)), "{parent}");
        }
    }

    #[test]
    fn a_shell_that_waits_for_tickoff_is_skipped() {
        let script = "sh -c 'make && tickoff plan.md >log 2>&1'";
        assert_eq!(find_in(&[script, "'npm run nightly'"]), Some((2, None)));
        let quoted = r#"sh -c "tickoff add 'R&D'""#;
        assert_eq!(find_in(&[quoted, "'npm exec tickoff'"]), Some((2, Some("npx tickoff"))));
    }

    #[test]
    fn a_background_command_and_any_other_parent_have_no_launcher() {
        let parents = [
            "sh -c 'nohup tickoff plan.md &'",
            r#"/bin/sh -c "tickoff 'a' & echo 'b'""#,
            "python3 -c 'Popen(command)'",
            "sh nightly.sh",
            "-bash",
            "tmux new-session",
            "node server.js",
            "bun server.ts",
            "",
        ];
        for parent in parents {
            assert_eq!(find_in(&[parent, "'npm run nightly'"]), None, "{parent}");
        }
    }

    #[test]
    fn only_a_cached_environment_implies_pipx_run() {
        let cases = [
            ("/home/u/.cache/pipx/0a1b/bin/tickoff", Some("pipx run tickoff")),
            ("/home/u/.local/share/pipx/venvs/tickoff/bin/tickoff", None),
            ("/usr/bin/tickoff", None),
        ];
        for (path, expected) in cases {
            assert_eq!(find_cache_command(Path::new(path)), expected, "{path}");
        }
    }
}
