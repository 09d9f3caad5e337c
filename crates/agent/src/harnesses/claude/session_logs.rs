//! Reads the hook log, the transcript and the status file of an interactive session.

use std::path::{Path, PathBuf};

use crate::file_tailer::FileTailer;
use crate::json::{self, get_str};
use crate::pipes::LineSource;

pub struct SessionLogTailer {
    hook_log: FileTailer,
    /// The transcript that the latest hook event named. `/clear` starts a new one.
    transcript: FileTailer,
    session_id: String,
    /// The last content of `status_file`.
    last_status_content: Vec<u8>,
    status_file: Option<PathBuf>,
}

impl SessionLogTailer {
    pub fn new(hook_log_path: &Path) -> Self {
        Self {
            hook_log: FileTailer::new(hook_log_path),
            transcript: FileTailer::new(Path::new("")),
            session_id: String::new(),
            last_status_content: Vec::new(),
            status_file: None,
        }
    }

    /// Returns the session's `sessions/<pid>.json`. Unlike the hooks, it shows that the user pressed Esc.
    fn find_status_file(&self) -> Option<PathBuf> {
        let sessions = self.transcript.path.ancestors().nth(3)?.join("sessions");
        let mut files = sessions.read_dir().ok()?.flatten().map(|entry| entry.path());
        files.find(|path| {
            path.extension().is_some_and(|extension| extension == "json")
                && std::fs::read(path).is_ok_and(|status| {
                    json::parse_or_null(&status)["sessionId"] == self.session_id
                })
        })
    }
}

impl LineSource for SessionLogTailer {
    fn poll(&mut self, on_line: &mut dyn FnMut(&[u8])) {
        let mut has_new_hook_event = false;
        self.transcript.poll(on_line);
        self.hook_log.poll(&mut |line| {
            let hook = json::parse_or_null(line);
            if let Some(path) = hook["transcript_path"].as_str().map(Path::new) {
                if path != self.transcript.path {
                    self.transcript = FileTailer::new(path);
                }
                self.transcript.poll(on_line);
                self.session_id = get_str(&hook["session_id"]).into();
                has_new_hook_event = true;
            }
            on_line(line);
        });
        if has_new_hook_event && self.status_file.is_none() {
            self.status_file = self.find_status_file();
        }
        let status = self.status_file.as_ref().and_then(|path| std::fs::read(path).ok());
        if let Some(status) = status.filter(|status| *status != self.last_status_content) {
            on_line(&status);
            self.last_status_content = status;
        }
    }
}
