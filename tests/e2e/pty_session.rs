//! A shell script in a pseudo-terminal, with a screen that tests can read and type into.

use std::io::{Read, Write};
use std::process::Child;
use std::sync::{Arc, Mutex};

use pty_process::blocking::Pty;

use crate::test_project::*;

pub struct PtySession {
    pub terminal: Arc<Pty>,
    shell: Child,
    emulator: Arc<Mutex<vt100::Parser>>,
}

impl PtySession {
    pub fn open(project: &TestProject, script: &str) -> Self {
        // The shell keeps running, because a terminal is reset when its last process exits.
        let script = format!("trap : INT; {script}\necho \"exit code $?.\"; read -r _");
        let (terminal, shell) =
            project.add_tickoff_to_path().spawn_in_pty("sh", &["-c".into(), script]);
        let terminal = Arc::new(terminal);
        let emulator = Arc::new(Mutex::new(vt100::Parser::new(24, 80, 0)));
        let (source, sink) = (terminal.clone(), emulator.clone());
        std::thread::spawn(move || {
            let mut chunk = [0; 4096];
            while let Ok(length @ 1..) = (&*source).read(&mut chunk) {
                sink.lock().unwrap().process(&chunk[..length]);
            }
        });
        Self { terminal, shell, emulator }
    }

    pub fn read_screen(&self) -> String {
        self.emulator.lock().unwrap().screen().contents()
    }

    #[track_caller]
    pub fn wait_for_text(&self, text: &str) -> &Self {
        wait_until(text, || self.read_screen().contains(text));
        self
    }

    pub fn send_keys(&self, keys: &str) -> &Self {
        (&*self.terminal).write_all(keys.as_bytes()).unwrap();
        self
    }

    /// Returns whether the terminal has line input, echo and a cursor, and shows the main screen.
    pub fn is_usable(&self) -> bool {
        use rustix::termios::{LocalModes, tcgetattr};
        let emulator = self.emulator.lock().unwrap();
        let screen = emulator.screen();
        tcgetattr(&*self.terminal)
            .unwrap()
            .local_modes
            .contains(LocalModes::ICANON | LocalModes::ECHO)
            && !(screen.hide_cursor() || screen.alternate_screen() || screen.bracketed_paste())
    }
}

impl Drop for PtySession {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.read_screen());
        }
        _ = self.shell.kill();
        _ = self.shell.wait();
    }
}
