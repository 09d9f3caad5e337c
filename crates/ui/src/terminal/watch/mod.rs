//! The event loop of `tickoff watch`. It owns the terminal and the clock; `keys` and `screen` are pure.

mod diff_view;
mod keys;
mod screen;
#[cfg(test)]
mod tests;

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event, KeyEventKind};
use tickoff_core::plan::TaskKey;
use tickoff_engine::status::controller::CommandReply;
use tickoff_engine::status::diff::{DiffRequest, read_task_diff};
use tickoff_engine::status::{RunHistory, StatusReport, TaskView, transcript};
use tickoff_util::diagnostic::error_with_hint;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;
use tracing::debug;

use self::diff_view::DiffView;
use self::keys::{KeyAction, ViewState};

const POLL_INTERVAL: Duration = Duration::from_millis(40);
/// Timers and transcripts change without an event, so a live run is redrawn at this interval.
const REDRAW_INTERVAL: Duration = Duration::from_millis(120);
/// The report of a live run is rebuilt at this age, because it contains elapsed times.
const MAX_REPORT_AGE: SignedDuration = SignedDuration::from_millis(500);
const TRANSCRIPT_TAIL_BYTES: u64 = 32 << 10;
const MAX_DIFF_BYTES: usize = 4 << 20;

/// Shows the runs in `history` until the user quits. Fails unless both stdin and stdout are terminals.
pub async fn run_tui(history: RunHistory) -> Result<()> {
    if !(std::io::stdin().is_terminal() && std::io::stdout().is_terminal()) {
        return Err(error_with_hint(
            "`tickoff watch` needs a terminal",
            "use `tickoff status` or `tickoff log -f`",
        ));
    }
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = signal(SignalKind::hangup())?;
    let mut terminal = ratatui::try_init()?;
    let result = tokio::select! {
        result = run_event_loop(history, &mut terminal) => result,
        _ = terminate.recv() => Ok(()),
        _ = hangup.recv() => Ok(()),
    };
    if let Err(error) = ratatui::try_restore().and(terminal.show_cursor()) {
        debug!(%error, "cannot restore the terminal");
    }
    // The terminal's `Drop` would panic if the terminal has been closed.
    std::mem::forget(terminal);
    result
}

async fn run_event_loop(mut history: RunHistory, terminal: &mut DefaultTerminal) -> Result<()> {
    let mut view_state = ViewState::default();
    let mut running_commands = JoinSet::<Result<CommandReply>>::new();
    let mut report = history.build_report(Timestamp::now());
    let mut last_draw: Option<Instant> = None;
    loop {
        let mut needs_redraw = history.follow_new_runs();
        let now = Timestamp::now();
        let is_report_stale =
            report.phase.is_live() && now.duration_since(report.at) > MAX_REPORT_AGE;
        if needs_redraw || is_report_stale {
            report = history.build_report(now);
        }
        while event::poll(Duration::ZERO)? {
            needs_redraw = true;
            let Event::Key(key) = event::read()? else { continue };
            if key.kind != KeyEventKind::Press {
                continue;
            }
            match view_state.handle_key(key, &report) {
                Some(KeyAction::Quit) => return Ok(()),
                Some(KeyAction::Execute(command)) => {
                    running_commands
                        .spawn_local(history.create_controller().execute_command(command));
                }
                Some(KeyAction::LoadDiff(task)) => match load_diff(&report, &task).await {
                    Ok(diff) => view_state.diff = Some(diff),
                    Err(error) => view_state.status_message = Some(format!("{error:#}")),
                },
                None => {}
            }
        }
        while let Some(result) = running_commands.try_join_next() {
            let message = result?.map_or_else(|error| format!("{error:#}"), |reply| reply.text);
            view_state.status_message = Some(message);
            needs_redraw = true;
        }
        needs_redraw |= last_draw
            .is_none_or(|time| report.phase.is_live() && time.elapsed() >= REDRAW_INTERVAL);
        if needs_redraw {
            let read_transcript = |task: &TaskView| {
                transcript::read_tail(&report.list_transcripts(task), TRANSCRIPT_TAIL_BYTES)
            };
            terminal
                .draw(|frame| screen::draw_screen(frame, &report, &view_state, &read_transcript))?;
            last_draw = Some(Instant::now());
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

async fn load_diff(report: &StatusReport, key: &TaskKey) -> Result<DiffView> {
    let task = report.find_task(&key.to_string())?;
    let diff = read_task_diff(&DiffRequest::new(report, task, MAX_DIFF_BYTES)).await?;
    Ok(DiffView::new(task.format_full_name(), &diff))
}
