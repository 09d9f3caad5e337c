//! `tickoff log`.

use std::io::{self, Seek, SeekFrom};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use tickoff_engine::status::TaskStatus;
use tickoff_ui::terminal;
use tickoff_util::text::strip_control_characters;

use crate::args::selectors::TaskRunSelector;

const FOLLOW_POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Print a task's agent transcripts and check output
#[derive(clap::Args)]
pub struct LogArgs {
    /// Task id, or part of the task's title
    task: String,

    /// Print new output until the task ends
    #[arg(short, long)]
    follow: bool,

    #[command(flatten)]
    run: TaskRunSelector,
}

pub async fn run_command(args: LogArgs) -> Result<u8> {
    let mut history = args.run.find_history(&args.task).await?;
    let mut report = history.build_report(Timestamp::now());
    let task_key = report.find_task(&args.task)?.key.to_string();
    let mut cursors: Vec<TranscriptCursor> = Vec::new();
    loop {
        let task = report.find_task(&task_key)?;
        let new_paths = report.list_transcripts(task).into_iter().skip(cursors.len());
        cursors.extend(new_paths.map(|path| TranscriptCursor { path, offset: 0 }));
        for cursor in &mut cursors {
            // Other errors are ignored, because a transcript may be deleted or not created yet.
            if cursor
                .print_new_output()
                .is_err_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
            {
                return Ok(0);
            }
        }
        let can_produce_output = report.phase.is_live()
            && matches!(
                task.state,
                TaskStatus::Running | TaskStatus::Landing | TaskStatus::Waiting
            );
        if !args.follow || !can_produce_output {
            if cursors.iter().all(|cursor| cursor.offset == 0) {
                let notice = format!("{} has no transcript.\n", task.id);
                terminal::print_stderr(&strip_control_characters(&notice));
            }
            // The transcript lacks the evidence, which can change after the task has ended.
            if let Some(line) = task.details.evidence.format_line() {
                terminal::print(&format!("Evidence: {line}\n"));
            }
            return Ok(0);
        }
        tokio::time::sleep(FOLLOW_POLL_INTERVAL).await;
        if history.refresh() {
            report = history.build_report(Timestamp::now());
        }
    }
}

struct TranscriptCursor {
    path: PathBuf,
    /// The number of bytes that have been printed.
    offset: u64,
}

impl TranscriptCursor {
    /// Copies the bytes unchanged, because control characters were removed when they were written.
    fn print_new_output(&mut self) -> io::Result<()> {
        let mut file = std::fs::File::open(&self.path)?;
        // A transcript shrinks when it reaches its size limit.
        self.offset = self.offset.min(file.metadata()?.len());
        file.seek(SeekFrom::Start(self.offset))?;
        self.offset += io::copy(&mut file, &mut io::stdout().lock())?;
        Ok(())
    }
}
