//! Appends a run's events to its journal, and passes them to a sink.

use std::cell::RefCell;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use tempfile::NamedTempFile;
use tickoff_sys::fs::{FORMAT_VERSION, create_private_file};
use tickoff_sys::process::LogFile;

use super::event::{Event, JournalRecord};
use super::redaction::redact_event;

/// The file next to the journal for transient events. They are the majority, and no history needs them.
pub(super) const ACTIVITY_FILE_NAME: &str = "activity.jsonl";

/// Receives the events of a run as they occur.
pub trait EventSink {
    /// Handles `record`. `json` is its line in the journal.
    fn handle_record(&mut self, record: &JournalRecord, json: &str);
    /// Called periodically when there is no event.
    fn refresh_display(&mut self);
}

/// The open journal of the current run.
pub struct Journal {
    path: PathBuf,
    file: RefCell<File>,
    activity: RefCell<LogFile>,
    sink: RefCell<Box<dyn EventSink>>,
}

impl Journal {
    pub fn create(path: &Path, sink: Box<dyn EventSink>) -> Result<Self> {
        Ok(Self {
            activity: RefCell::new(LogFile::create(&path.with_file_name(ACTIVITY_FILE_NAME))?),
            path: path.to_owned(),
            file: RefCell::new(create_private_file(path)?),
            sink: RefCell::new(sink),
        })
    }

    /// Records `event`. It is redacted first, which covers every view, report and notification.
    pub fn record(&self, event: Event) {
        let event = redact_event(event);
        let record = JournalRecord { format: FORMAT_VERSION, at: jiff::Timestamp::now(), event };
        let json = record.to_line();
        let result = if record.event.is_transient() {
            self.activity.borrow_mut().write_all(json.as_bytes())
        } else {
            self.file.borrow_mut().write_all(json.as_bytes())
        };
        if let Err(error) = result {
            tracing::debug!(%error, "cannot append to the journal");
        }
        self.sink.borrow_mut().handle_record(&record, &json);
    }

    /// Replaces the file in one step with what `rewrite` returns for its text, unless that is `None`.
    pub fn rewrite_file(&self, rewrite: impl FnOnce(&str) -> Option<String>) -> Result<()> {
        let Some(text) = rewrite(&fs_err::read_to_string(&self.path)?) else { return Ok(()) };
        let mut file = NamedTempFile::new_in(self.path.parent().unwrap_or(&self.path))?;
        file.write_all(text.as_bytes())?;
        self.file.replace(file.persist(&self.path)?);
        Ok(())
    }

    /// Records a warning that concerns no particular task.
    pub fn warn(&self, text: impl Into<String>) {
        self.record(Event::Warned { task: None, text: text.into() });
    }

    /// Lets the sink update a display that depends on the time.
    pub fn refresh_display(&self) {
        self.sink.borrow_mut().refresh_display();
    }
}
