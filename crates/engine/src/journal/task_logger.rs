//! Writes one task's journal events, transcript and log files.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};

use super::{Event, Journal, Stage};
use tickoff_core::merge::MergeRule;
use tickoff_core::plan::TaskKey;
use tickoff_sys::process::LogFile;
use tickoff_util::secrets::redact;
use tickoff_util::text::{strip_control_characters, truncate_line, truncate_middle};

const MAX_ENTRY_BYTES: usize = 16_000;

/// The journal and the log files of one task or background job.
pub struct TaskLogger<'a> {
    pub journal: &'a Journal,
    pub key: &'a TaskKey,
    log_directory: &'a Path,
    /// The file name prefix of the task's logs.
    file_stem: String,
    attempt_number: Cell<usize>,
    transcript_path: PathBuf,
    reported_resolutions: RefCell<BTreeSet<(String, Vec<MergeRule>)>>,
    /// On a worker, forwards each entry to the coordinator.
    pub forwarder: Option<&'a dyn Fn(TaskLogEntry)>,
}

/// An entry that a [`TaskLogger`] records. It is part of the fleet protocol.
#[derive(Clone, serde::Deserialize, serde::Serialize)]
pub enum TaskLogEntry {
    #[serde(rename = "Entry")]
    Transcript {
        label: String,
        text: String,
    },
    Stage(Stage),
    Warning(String),
}

impl<'a> TaskLogger<'a> {
    pub fn new(
        journal: &'a Journal,
        key: &'a TaskKey,
        log_directory: &'a Path,
        file_stem: String,
    ) -> Self {
        let transcript_path = Self::transcript_path(log_directory, &file_stem);
        Self {
            journal,
            key,
            log_directory,
            file_stem,
            attempt_number: Cell::new(0),
            transcript_path,
            reported_resolutions: RefCell::default(),
            forwarder: None,
        }
    }

    /// Returns a logger for another agent or a check, with its own logs and attempt numbers.
    pub fn create_child(&self, name: &str) -> Self {
        let file_stem = format!("{}.{name}", self.file_stem);
        Self {
            transcript_path: self.transcript_path.clone(),
            ..Self::new(self.journal, self.key, self.log_directory, file_stem)
        }
    }

    pub fn file_stem(&self) -> &str {
        &self.file_stem
    }

    pub fn transcript_path(log_directory: &Path, file_stem: &str) -> PathBuf {
        log_directory.join(format!("{file_stem}.transcript.log"))
    }

    /// Appends `text` to the transcript that `tickoff log` prints. Write errors are ignored.
    pub fn append_transcript(&self, label: &str, text: &str) {
        let text = truncate_middle(&redact(text.trim()), MAX_ENTRY_BYTES).into_owned();
        self.record_entry(TaskLogEntry::Transcript { label: label.into(), text });
    }

    fn write_entry(&self, label: &str, text: &str) {
        let time = jiff::ZonedDateTime::now().strftime("%T").to_string();
        let text = strip_control_characters(&truncate_middle(text.trim(), MAX_ENTRY_BYTES))
            .replace('\n', "\n                  ");
        let entry = format!("{time} {:>8} {text}\n", truncate_line(label, 30));
        let result = LogFile::open(&self.transcript_path)
            .and_then(|mut log| log.write_all(entry.as_bytes()));
        if let Err(error) = result {
            tracing::debug!(%error, task = %self.key, "cannot append to the transcript");
        }
    }

    /// Increments the attempt number, and returns it. The first attempt is 1.
    pub fn start_attempt(&self) -> usize {
        self.attempt_number.update(|attempt| attempt + 1);
        self.attempt_number.get()
    }

    /// Returns the current attempt's log path, such as `002.jsonl` or `002.attempt2.check.log`.
    pub fn get_log_path(&self, extension: &str) -> PathBuf {
        self.log_directory.join(match self.attempt_number.get() {
            0 => format!("{}.before.{extension}", self.file_stem),
            1 => format!("{}.{extension}", self.file_stem),
            attempt => format!("{}.attempt{attempt}.{extension}", self.file_stem),
        })
    }

    pub fn record_stage(&self, stage: Stage) {
        self.record_entry(TaskLogEntry::Stage(stage));
    }

    /// Records each resolution once, because the queue repeats a merge whenever an earlier commit changes.
    pub fn record_resolved_conflict(&self, path: String, rules: Vec<MergeRule>) {
        if !self.reported_resolutions.borrow_mut().insert((path.clone(), rules.clone())) {
            return;
        }
        self.append_transcript("merged", &MergeRule::format_resolution(&path, &rules));
        self.journal.record(Event::ConflictResolved { task: self.key.clone(), path, rules });
    }

    pub fn warn(&self, text: impl Into<String>) {
        self.record_entry(TaskLogEntry::Warning(text.into()));
    }

    /// Writes `entry` to the transcript or the journal, and passes it to the forwarder.
    pub fn record_entry(&self, entry: TaskLogEntry) {
        self.forwarder.inspect(|forwarder| forwarder(entry.clone()));
        let task = self.key.clone();
        match entry {
            TaskLogEntry::Transcript { label, text } => self.write_entry(&label, &text),
            TaskLogEntry::Stage(stage) => self.journal.record(Event::StageReached { task, stage }),
            TaskLogEntry::Warning(text) => {
                self.write_entry("warning", &text);
                self.journal.record(Event::Warned { task: Some(task), text });
            }
        }
    }
}
