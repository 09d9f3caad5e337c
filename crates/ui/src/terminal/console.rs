//! Prints a run's events as text or JSON lines, with a progress display below them on a terminal.

use std::io::Write;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use tickoff_core::plan::TaskKey;
use tickoff_engine::journal::{Event, EventSink, JournalRecord};
use tickoff_engine::status::run_state::RunState;
use tickoff_util::text::strip_control_characters;
use tokio::sync::mpsc::Sender;
use tracing::debug;

use super::event_lines::format_event;
use super::notify::{Notification, build_notification};
use super::output::{print, print_bytes, print_stderr};
use super::progress::ProgressDisplay;

/// The number of landed tasks that a run with `--wait` keeps in memory, and lists in its summary.
const MAX_LANDED_TASKS: usize = 100;

#[derive(Clone, Copy, Default)]
pub struct ConsoleMode {
    pub is_json: bool,
    /// Each agent uses the terminal while it runs.
    pub is_interactive: bool,
    pub is_detached: bool,
    pub waits_for_work: bool,
    /// Events go to standard error, because standard output is reserved for the command's result.
    pub uses_stderr: bool,
}

pub struct Console {
    mode: ConsoleMode,
    /// Receives the text lines too, even under `--json`.
    transcript: Box<dyn Write>,
    progress: Option<ProgressDisplay>,
    deferred_output: Option<DeferredOutput>,
    run_state: RunState,
    zone: TimeZone,
    notification_queues: Vec<Sender<Notification>>,
}

/// Output that is delayed while the agent of `task` uses the terminal. Output to a pipe is delayed
/// too, because `tee` may write it to the terminal.
struct DeferredOutput {
    task: TaskKey,
    text: String,
}

impl Console {
    pub fn new(
        mode: ConsoleMode,
        transcript: impl Write + 'static,
        notification_queues: Vec<Sender<Notification>>,
    ) -> Self {
        let is_plain = mode.is_json || mode.is_interactive || mode.is_detached || mode.uses_stderr;
        let progress = if is_plain { None } else { ProgressDisplay::for_stdout() };
        Self {
            mode,
            transcript: Box::new(transcript),
            progress,
            deferred_output: None,
            run_state: RunState::default(),
            zone: TimeZone::system(),
            notification_queues,
        }
    }

    fn write(&mut self, text: &str) {
        if let Some(deferred) = &mut self.deferred_output {
            deferred.text += text;
        } else if self.mode.uses_stderr {
            print_stderr(text);
        } else if self.mode.is_json {
            print_bytes(text.as_bytes());
        } else if let Some(progress) = &self.progress {
            progress.print_above(|| print(text));
        } else {
            print(text);
        }
    }

    fn queue_notification(&self, record: &JournalRecord) {
        let Some(notification) = build_notification(record, &self.run_state) else { return };
        for queue in &self.notification_queues {
            // A queue is full only if its target is unresponsive.
            if let Err(error) = queue.try_send(notification.clone()) {
                debug!(%error, "dropping a notification");
            }
        }
    }

    /// Defers output while an interactive agent runs, and writes that output when the agent ends.
    fn update_deferred_output(&mut self, event: &Event) {
        match event {
            Event::AttemptStarted { task, is_interactive: true, .. } => {
                self.deferred_output =
                    Some(DeferredOutput { task: task.clone(), text: String::new() });
            }
            Event::AttemptEnded { task, .. } | Event::TaskEnded { task, .. } => {
                if let Some(deferred) =
                    self.deferred_output.take_if(|deferred| deferred.task == *task)
                {
                    self.write(&deferred.text);
                }
            }
            _ => {}
        }
    }
}

impl EventSink for Console {
    fn handle_record(&mut self, record: &JournalRecord, json: &str) {
        self.run_state.apply_record(record);
        self.queue_notification(record);
        if matches!(record.event, Event::RunEnded(_))
            && let Some(mut progress) = self.progress.take()
        {
            progress.resize(0);
        }
        let text = format_event(record, &self.run_state, &self.zone);
        if let Some(text) = &text
            && let Err(error) = self.transcript.write_all(strip_control_characters(text).as_bytes())
        {
            debug!(%error, "cannot write the console transcript");
        }
        if self.mode.is_json {
            self.write(json);
        } else if let Some(text) = &text {
            self.write(text);
        }
        self.update_deferred_output(&record.event);
        if self.mode.waits_for_work {
            self.run_state.evict_landed_tasks(MAX_LANDED_TASKS);
        }
        self.refresh_display();
    }

    fn refresh_display(&mut self) {
        if let Some(progress) = &mut self.progress {
            progress.draw(&self.run_state, Timestamp::now());
        }
    }
}
