//! A temporary project with its own home directory, and helpers to run tickoff in it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use pty_process::blocking::Pty;
use rustix::process::{Pid, Signal};
use tempfile::TempDir;

pub const TICKOFF: &str = env!("CARGO_BIN_EXE_tickoff");
/// With the value `portable`, tickoff finds processes on Linux as it does on macOS.
pub const PROCESS_API_VARIABLE: &str = "TICKOFF_PROCESS_API";
/// The timeout after which a broken test fails instead of hanging.
const WAIT_TIMEOUT: Duration = Duration::from_secs(120);

pub struct TestProject {
    _temp_directory: TempDir,
    pub home: PathBuf,
    pub directory: PathBuf,
    /// `$OUT`, where the agent records its calls and where scripts synchronize through files.
    pub output_directory: PathBuf,
    pub env: Vec<(String, String)>,
}

impl TestProject {
    /// Creates a directory with `plan` in `plan.md`, and an agent that completes every task.
    pub fn without_git(plan: &str) -> Self {
        let temp_directory = tempfile::tempdir().unwrap();
        let [home, dir, out] = ["home", "my project", "out"]
            .map(|name| temp_directory.path().canonicalize().unwrap().join(name));
        write_with_parents(
            &home.join(".gitconfig"),
            "[user]\nname = Test\nemail = test@example.invalid\n",
        );
        let project = Self {
            _temp_directory: temp_directory,
            home,
            directory: dir,
            output_directory: out,
            env: Vec::new(),
        };
        project.write_file("plan.md", plan).set_agent_script("finish_task");
        project
    }

    /// Creates a repository with `plan` committed on `main`, and an agent that completes every task.
    pub fn new(plan: &str) -> Self {
        let project = Self::without_git(plan);
        project.run_shell("git init -q -b main && git add -A && git commit -qm Start");
        project
    }

    /// Sets the agent's shell script, which can use the functions in `tests/support/bin/claude`.
    pub fn set_agent_script(&self, script: &str) -> &Self {
        self.set_role_script("worker", script)
    }

    pub fn set_role_script(&self, role: &str, script: &str) -> &Self {
        write_with_parents(&self.output_directory.join(format!("{role}.sh")), script);
        self
    }

    pub fn write_file(&self, path: &str, content: impl AsRef<[u8]>) -> &Self {
        write_with_parents(&self.directory.join(path), content);
        self
    }

    pub fn commit_file(&self, path: &str, content: &str) -> &Self {
        self.write_file(path, content)
            .run_shell(&format!("git add -f {path} && git commit -qm 'Add {path}'"));
        self
    }

    pub fn write_script(&self, path: &str, body: &str) -> &Self {
        self.write_file(path, format!("#!/bin/sh\n{body}\n"));
        fs::set_permissions(self.directory.join(path), fs::Permissions::from_mode(0o755)).unwrap();
        self
    }

    pub fn set_env(&mut self, name: &str, value: impl AsRef<Path>) -> &mut Self {
        self.env.push((name.into(), value.as_ref().to_str().unwrap().into()));
        self
    }

    /// Installs a shell script as `program`, first on `PATH`.
    pub fn install_stub(&self, program: &str, body: &str) -> &Self {
        self.write_script(&format!("../home/bin/{program}"), body)
    }

    pub fn read_file(&self, path: &str) -> String {
        fs::read_to_string(self.directory.join(path))
            .unwrap_or_else(|error| panic!("{path}: {error}"))
    }

    pub fn has_path(&self, path: &str) -> bool {
        self.directory.join(path).symlink_metadata().is_ok()
    }

    /// Returns whether a slot exists beside the checkout.
    pub fn has_slots(&self) -> bool {
        let mut entries = self.directory.parent().unwrap().read_dir().unwrap().flatten();
        entries.any(|entry| entry.file_name().to_string_lossy().contains("-tickoff-"))
    }

    /// Returns the file `name` that the agent recorded, such as `A.1.prompt`.
    pub fn read_recording(&self, name: &str) -> String {
        self.read_file(&format!("../out/{name}"))
    }

    /// Returns the id of each attempt's task, in order.
    pub fn read_agent_calls(&self) -> String {
        let calls = fs::read_to_string(self.output_directory.join("calls")).unwrap_or_default();
        calls.split_whitespace().collect::<Vec<_>>().join(" ")
    }

    /// Returns the plan's checkboxes, such as `x_x` if only the second of three is open.
    pub fn read_checkboxes(&self) -> String {
        format_checkboxes(&self.read_file("plan.md"))
    }

    /// Waits until the plan's checkboxes match. The file is briefly missing while git replaces it.
    pub fn wait_for_checkboxes(&self, description: &str, is_expected: impl Fn(&str) -> bool) {
        wait_until(description, || {
            let plan = std::fs::read_to_string(self.directory.join("plan.md"));
            plan.is_ok_and(|plan| is_expected(&format_checkboxes(&plan)))
        });
    }

    pub fn read_commit_subjects(&self) -> String {
        self.run_shell("git log --reverse --format=%s main | paste -sd '|' -")
    }

    pub fn read_git_status(&self) -> String {
        self.run_shell("git status --porcelain")
    }

    pub fn list_saved_refs(&self) -> String {
        self.run_shell("git for-each-ref --format='%(refname)' refs/tickoff")
    }

    pub fn read_saved_file(&self, path: &str) -> String {
        self.run_shell(&format!("git show {}:{path}", self.list_saved_refs()))
    }

    #[track_caller]
    pub fn run_shell(&self, script: &str) -> String {
        let output = self.build_command("sh").args(["-ec", script]).output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim_end().to_owned()
    }

    /// Returns a command that inherits only `PATH`, on which the stub precedes any real agent.
    pub fn build_command(&self, program: &str) -> Command {
        let path = format!(
            "{}/bin:{}/tests/support/bin:{}",
            self.home.display(),
            env!("CARGO_MANIFEST_DIR"),
            std::env::var("PATH").unwrap()
        );
        let mut command = Command::new(program);
        command.env_clear().current_dir(&self.directory).stdin(Stdio::null());
        command
            .env("PATH", path)
            .env("HOME", &self.home)
            .env("TMPDIR", &self.home)
            .env("GIT_CONFIG_NOSYSTEM", "1");
        command
            .env("OUT", &self.output_directory)
            .env("REPO", &self.directory)
            .env("TICKOFF_RETRY_DELAY", "1ms");
        command.env("TICKOFF_ALLOW_SLEEP", "1");
        command
            .envs(std::env::var_os(PROCESS_API_VARIABLE).map(|name| (PROCESS_API_VARIABLE, name)));
        command
    }

    /// Starts `tickoff` with `arguments`, which are split by shell rules.
    pub fn spawn_tickoff(&self, arguments: &str) -> TickoffProcess {
        let mut command = self.build_command(TICKOFF);
        command.args(shlex::split(arguments).unwrap()).envs(self.env.iter().cloned());
        TickoffProcess::new(command)
    }

    /// Starts `tickoff` with `arguments`, and its process id in `$RUNNER`, so that a stub can kill it.
    pub fn spawn_killable_tickoff(&self, arguments: &str) -> TickoffProcess {
        let mut command = self.build_command("sh");
        command.args(["-c", &format!(r#"RUNNER=$$ exec "$0" {arguments}"#), TICKOFF]);
        TickoffProcess::new(command)
    }

    /// Starts `tickoff` in a pseudo-terminal of 80 by 24, and returns the terminal's controlling end.
    pub fn spawn_tickoff_in_pty(&self, arguments: &str) -> (Pty, Child) {
        self.spawn_in_pty(TICKOFF, &shlex::split(arguments).unwrap())
    }

    pub fn spawn_in_pty(&self, program: &str, arguments: &[String]) -> (Pty, Child) {
        let (terminal, pts) = pty_process::blocking::open().unwrap();
        terminal.resize(pty_process::Size::new(24, 80)).unwrap();
        let base_command = self.build_command(program);
        let command = pty_process::blocking::Command::new(program).args(arguments);
        let command = command
            .current_dir(&self.directory)
            .env_clear()
            .env("TERM", "xterm")
            .env("TICKOFF_TIMEOUT", "60");
        let command =
            command.envs(base_command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        (terminal, command.envs(self.env.iter().cloned()).spawn(pts).unwrap())
    }

    /// Lets scripts call `tickoff` by its name.
    pub fn add_tickoff_to_path(&self) -> &Self {
        // Writing it again while it runs would fail with ETXTBSY.
        if !self.home.join("bin/tickoff").exists() {
            self.install_stub("tickoff", &format!("exec '{TICKOFF}' \"$@\""));
        }
        self
    }

    pub fn run_tickoff(&self, arguments: &str) -> ProcessOutput {
        self.spawn_tickoff(arguments).wait()
    }

    /// Runs `tickoff plan.md` with additional `arguments`.
    pub fn run_plan(&self, arguments: &str) -> ProcessOutput {
        self.run_tickoff(&format!("plan.md {arguments}"))
    }

    pub fn read_json_report(&self) -> serde_json::Value {
        let output = self.run_tickoff("report --format json").assert_exit_code(0);
        serde_json::from_str(&output.stdout).unwrap()
    }

    pub fn release_agent(&self) {
        self.write_file("../out/go", "");
    }

    /// Waits until the output of `tickoff status` contains `expected`.
    #[track_caller]
    pub fn wait_for_status(&self, expected: &str) {
        wait_until(expected, || self.run_tickoff("status").stdout.contains(expected));
    }

    /// Waits for a process to write its id to the file `name` in `$OUT`.
    pub fn wait_for_pid(&self, name: &str) -> Pid {
        let read =
            || fs::read_to_string(self.output_directory.join(name)).ok()?.trim().parse().ok();
        wait_until(name, || read().is_some());
        Pid::from_raw(read().unwrap()).unwrap()
    }
}

pub struct TickoffProcess {
    child: Child,
    stdout: tempfile::NamedTempFile,
    stderr: tempfile::NamedTempFile,
}

impl TickoffProcess {
    pub fn new(mut command: Command) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| tempfile::NamedTempFile::new().unwrap());
        command.stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap()).process_group(0);
        Self { child: command.spawn().unwrap(), stdout, stderr }
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub fn has_exited(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Sends `signal` to the whole process group, as a terminal would.
    pub fn send_signal(self, signal: Signal) -> Self {
        let result = rustix::process::kill_process_group(self.pid(), signal);
        // macOS reports EPERM for a group of zombies.
        assert!(matches!(result, Ok(()) | Err(rustix::io::Errno::PERM)), "{result:?}");
        self
    }

    pub fn wait_for_output(&self, text: &str) {
        wait_until(text, || fs::read_to_string(&self.stdout).is_ok_and(|out| out.contains(text)));
    }

    pub fn read_first_line(&self) -> String {
        self.wait_for_output("\n");
        fs::read_to_string(&self.stdout).unwrap().lines().next().unwrap().into()
    }

    pub fn wait(mut self) -> ProcessOutput {
        wait_until("the process to exit", || self.has_exited());
        let [stdout, stderr] =
            [&self.stdout, &self.stderr].map(|file| fs::read_to_string(file).unwrap());
        ProcessOutput { code: self.child.wait().unwrap().code(), stdout, stderr }
    }
}

impl Drop for TickoffProcess {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", fs::read_to_string(&self.stdout).unwrap_or_default());
        }
        _ = self.child.kill();
    }
}

#[derive(Debug)]
pub struct ProcessOutput {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl ProcessOutput {
    #[track_caller]
    pub fn assert_exit_code(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn assert_output_contains(self, text: &str) -> Self {
        assert_contains(&format!("{}{}", self.stdout, self.stderr), text);
        self
    }

    #[track_caller]
    pub fn assert_output_lacks(self, text: &str) -> Self {
        assert_lacks(&format!("{}{}", self.stdout, self.stderr), text);
        self
    }

    pub fn parse_json_lines(&self) -> Vec<serde_json::Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}

#[track_caller]
pub fn assert_lacks(text: &str, part: &str) {
    assert!(!text.contains(part), "{part:?} in:\n{text}");
}

#[track_caller]
pub fn wait_until(description: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + WAIT_TIMEOUT;
    while !condition() {
        assert!(Instant::now() < deadline, "timed out waiting for {description}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

pub fn is_alive(pid: Pid) -> bool {
    crate::processes::read_state(pid).is_some()
}

fn write_with_parents(path: &Path, content: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

/// An agent script that records its process id, and waits for [`TestProject::release_agent`].
pub const WAIT_FOR_RELEASE: &str = r#"echo $$ >"$OUT/$id.pid"; wait_until test -f "$OUT/go""#;

/// Returns a plan of `count` tasks with the ids A, B and so on.
pub fn build_plan(count: u8) -> String {
    (b'A'..b'A' + count).map(char::from).map(|id| format!("- [ ] {id}: Do {id}\n")).collect()
}

fn format_checkboxes(plan: &str) -> String {
    let marks = plan.split("- [").skip(1).filter(|rest| rest.get(1..2) == Some("]"));
    marks.map(|rest| rest[..1].replace(' ', "_")).collect()
}
