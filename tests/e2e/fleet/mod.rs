//! Several clones, a bare remote and a real `nats-server`, which `scripts/test` installs.

mod access;
mod faults;
mod tcp_proxy;
mod work;

use std::ops::Deref;
use std::process::{Child, Command, Stdio};

use crate::test_project::*;

pub struct TestFleet {
    pub project: TestProject,
    server: Option<Child>,
    pub port: u16,
    config: String,
}

impl Deref for TestFleet {
    type Target = TestProject;

    fn deref(&self) -> &TestProject {
        &self.project
    }
}

impl TestFleet {
    pub fn new(plan: &str) -> Self {
        Self::with_server(TestProject::new(plan), "")
    }

    /// `config` is in the server's own syntax.
    pub fn with_server(project: TestProject, config: &str) -> Self {
        project.run_shell(
            "git clone -q --bare . ../origin.git && git remote add origin ../origin.git",
        );
        let mut fleet = Self { project, server: None, port: 0, config: config.into() };
        fleet.start_server();
        fleet
    }

    /// Starts the server on a free port the first time, and on the same port afterwards.
    pub fn start_server(&mut self) {
        let (config, log) =
            (self.output_directory.join("nats.conf"), self.output_directory.join("nats.log"));
        let port = if self.port == 0 { -1 } else { self.port.into() };
        let extra_options = format!(
            "listen: \"127.0.0.1:{port}\"\njetstream {{ store_dir: {:?} }}",
            self.output_directory.join("store")
        );
        std::fs::write(&config, format!("{extra_options}\n{}\n", self.config)).unwrap();
        let path = format!("{}:/usr/sbin", std::env::var("PATH").unwrap());
        let mut command = Command::new("nats-server");
        command.env("PATH", path).arg("-c").arg(config).stdout(Stdio::null());
        self.server = Some(
            command.stderr(std::fs::File::create(&log).unwrap()).spawn().expect("nats-server"),
        );
        let log_text = || std::fs::read_to_string(&log).unwrap();
        wait_until("the server", || {
            assert_eq!(self.server.as_mut().unwrap().try_wait().unwrap(), None, "{}", log_text());
            log_text().contains("Server is ready")
        });
        let log_text = log_text();
        let (_, rest) = log_text.split_once("client connections on 127.0.0.1:").unwrap();
        self.port = rest.lines().next().unwrap().parse().unwrap();
    }

    pub fn kill_server(&mut self) {
        if let Some(mut server) = self.server.take() {
            server.kill().unwrap();
            server.wait().unwrap();
        }
    }

    /// Runs `tickoff` in the clone `name`, whose agents receive that name in `$WORKER`.
    pub fn spawn_in_clone(&self, name: &str, arguments: &str) -> TickoffProcess {
        self.run_shell(&format!("test -d ../{name} || git clone -q ../origin.git ../{name}"));
        let mut command = self.build_command(TICKOFF);
        command.current_dir(self.directory.with_file_name(name)).env("WORKER", name);
        command.args(shlex::split(arguments).unwrap()).envs(self.env.iter().cloned());
        TickoffProcess::new(command)
    }

    pub fn spawn_worker(&self, name: &str, arguments: &str) -> TickoffProcess {
        self.spawn_in_clone(
            name,
            &format!(
                "worker --nats 127.0.0.1:{} --name {name} --login {name} {arguments}",
                self.port
            ),
        )
    }

    /// Starts a worker, and waits until it is ready.
    pub fn start_ready_worker(&self, name: &str, arguments: &str) -> TickoffProcess {
        let worker = self.spawn_worker(name, arguments);
        worker.wait_for_output("is ready");
        worker
    }

    /// Starts the coordinator with no local agent.
    pub fn spawn_coordinator(&self, arguments: &str) -> TickoffProcess {
        self.spawn_tickoff(&format!(
            "plan.md --nats 127.0.0.1:{} -j 0 --order free {arguments}",
            self.port
        ))
    }

    pub fn run_git_on_remote(&self, arguments: &str) -> String {
        self.run_shell(&format!("git -C ../origin.git {arguments}"))
    }

    /// Waits until unfinished work that contains `file` has been pushed.
    pub fn wait_for_checkpoint(&self, file: &str) {
        wait_until(file, || {
            !self.run_git_on_remote(&format!("log --all --format=%h -- {file}")).is_empty()
        });
    }

    /// Asserts that every task has landed exactly once, and that no ref remains on the remote.
    #[track_caller]
    pub fn assert_finished(&self) {
        assert_eq!(self.read_checkboxes().replace('x', ""), "");
        let trailers = self.run_shell("git log --format=%B main | grep ^Tickoff-Task: | sort");
        let distinct: std::collections::HashSet<_> = trailers.lines().collect();
        assert_eq!(
            (trailers.lines().count(), distinct.len()),
            (self.read_checkboxes().len(), self.read_checkboxes().len())
        );
        assert_eq!(
            self.run_git_on_remote("for-each-ref --format='%(refname) %(subject)'"),
            "refs/heads/main Start"
        );
        assert_eq!((self.list_saved_refs(), self.read_git_status()), Default::default());
    }
}

impl Drop for TestFleet {
    fn drop(&mut self) {
        self.kill_server();
    }
}

/// Creates `cert.pem` and `key.pem` for 0.0.0.0 in `$OUT`, and their authority `ca.pem`.
pub fn create_certificates(project: &TestProject) {
    project.run_shell("cd ../out; key='-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2'
        openssl req -x509 $key -subj /CN=authority -keyout ca.key -out ca.pem
        openssl req -x509 $key -subj /CN=server -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca.key \
            -addext subjectAltName=IP:0.0.0.0 -addext basicConstraints=CA:FALSE");
}
