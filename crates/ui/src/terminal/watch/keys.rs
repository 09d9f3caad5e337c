//! Maps key presses to changes of the view state and to control commands. Pure.

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use tickoff_core::plan::TaskKey;
use tickoff_engine::status::controller::{Approval, ControlCommand};
use tickoff_engine::status::{RunAction, StatusReport, TaskAction, TaskStatus, TaskView};

use super::diff_view::DiffView;
use crate::labels::get_state_label;

const PAGE_ROWS: isize = 10;

/// The key and the hint of each action. Of those that share a key, the first valid one applies.
pub const TASK_KEYS: &[(char, TaskAction, &str)] = &[
    ('v', TaskAction::Diff, "diff"),
    ('a', TaskAction::Approve, "approve"),
    ('e', TaskAction::Revise, "revise"),
    ('s', TaskAction::Answer, "answer"),
    ('s', TaskAction::Say, "say"),
    ('t', TaskAction::Tick, "tick"),
    ('r', TaskAction::Retry, "retry"),
    ('x', TaskAction::Skip, "skip"),
    ('u', TaskAction::Undo, "undo"),
];
pub const RUN_KEYS: &[(char, RunAction, &str)] = &[
    ('r', RunAction::EndWait, "end wait"),
    ('p', RunAction::Pause, "pause"),
    ('p', RunAction::Resume, "resume"),
    ('d', RunAction::Drain, "drain"),
    ('Q', RunAction::Stop, "stop"),
    ('c', RunAction::Continue, "continue"),
];

#[derive(Default)]
pub struct ViewState {
    /// `None` selects the first row, whichever task that is.
    selected: Option<TaskKey>,
    /// If set, the selected task's transcript fills the screen, scrolled back by this many lines.
    pub zoom_offset: Option<usize>,
    /// If set, the selected task's diff fills the screen.
    pub diff: Option<DiffView>,
    pub dialog: Option<Dialog>,
    /// The result of the last command, shown until the next key press.
    pub status_message: Option<String>,
}

pub enum Dialog {
    /// `build_command` receives `task` and the final `text`.
    Message {
        prompt: String,
        task: TaskKey,
        text: String,
        build_command: fn(TaskKey, String) -> ControlCommand,
    },
    Confirm {
        question: String,
        command: ControlCommand,
    },
}

#[derive(Debug, PartialEq)]
pub enum KeyAction {
    Execute(ControlCommand),
    LoadDiff(TaskKey),
    Quit,
}

/// Returns the tasks by state, those that need the user first. Landed tasks are newest first.
pub fn sort_rows(report: &StatusReport) -> Vec<&TaskView> {
    let mut rows: Vec<_> = report.tasks.iter().collect();
    let get_landing_time = |task: &TaskView| match task.state {
        TaskStatus::Landed => task.spans.last().map(|span| span.ended_at),
        _ => None,
    };
    rows.sort_by_key(|task| (task.state, std::cmp::Reverse(get_landing_time(task))));
    rows
}

/// Returns the action that `key` has in `bindings`, if it is one of `valid_actions`.
fn find_action<A: Copy + PartialEq>(
    bindings: &[(char, A, &str)],
    key: char,
    valid_actions: &[A],
) -> Option<A> {
    let actions = bindings.iter().filter(|binding| binding.0 == key);
    actions.map(|binding| binding.1).find(|action| valid_actions.contains(action))
}

impl ViewState {
    pub fn find_selected_index(&self, rows: &[&TaskView]) -> usize {
        rows.iter().position(|task| Some(&task.key) == self.selected.as_ref()).unwrap_or(0)
    }

    pub fn handle_key(&mut self, key: KeyEvent, report: &StatusReport) -> Option<KeyAction> {
        self.status_message = None;
        if key.modifiers.contains(KeyModifiers::CONTROL) {
            return (key.code == KeyCode::Char('c')).then_some(KeyAction::Quit);
        }
        let key_action = match self.dialog.take() {
            Some(dialog) => self.handle_dialog_key(dialog, key.code),
            None => self.handle_list_key(key.code, report),
        };
        if matches!(key_action, Some(KeyAction::Execute(_))) {
            self.status_message = Some("…".into());
            // The command can change the diff.
            self.diff = None;
        }
        key_action
    }

    fn handle_dialog_key(&mut self, mut dialog: Dialog, key: KeyCode) -> Option<KeyAction> {
        match (&mut dialog, key) {
            (Dialog::Confirm { command, .. }, KeyCode::Char('y')) => {
                return Some(KeyAction::Execute(command.clone()));
            }
            (Dialog::Message { task, text, build_command, .. }, KeyCode::Enter) => {
                return Some(KeyAction::Execute(build_command(task.clone(), text.clone())));
            }
            (Dialog::Confirm { .. }, _) | (_, KeyCode::Esc) => return None,
            (Dialog::Message { text, .. }, KeyCode::Backspace) => _ = text.pop(),
            (Dialog::Message { text, .. }, key) => text.extend(key.as_char()),
        }
        self.dialog = Some(dialog);
        None
    }

    fn handle_list_key(&mut self, key: KeyCode, report: &StatusReport) -> Option<KeyAction> {
        let row_delta = match key {
            KeyCode::Up | KeyCode::Char('k') => -1,
            KeyCode::Down | KeyCode::Char('j') => 1,
            KeyCode::PageUp => -PAGE_ROWS,
            KeyCode::PageDown | KeyCode::Char(' ') => PAGE_ROWS,
            _ => 0,
        };
        let selected_task = self.scroll(row_delta, report);
        match key {
            KeyCode::Char('q' | 'v') | KeyCode::Enter | KeyCode::Esc if self.diff.is_some() => {
                self.diff = None;
            }
            KeyCode::Char('q') => return Some(KeyAction::Quit),
            KeyCode::Char(key) => return self.handle_action_key(key, selected_task, report),
            KeyCode::Enter if self.zoom_offset.is_none() => self.zoom_offset = Some(0),
            KeyCode::Enter | KeyCode::Esc => self.zoom_offset = None,
            _ => {}
        }
        None
    }

    fn handle_action_key(
        &mut self,
        key: char,
        task: Option<&TaskView>,
        report: &StatusReport,
    ) -> Option<KeyAction> {
        if let Some(task) = task
            && let Some(action) = find_action(TASK_KEYS, key, &task.actions)
        {
            return self.start_task_action(action, task);
        }
        if let Some(action) = find_action(RUN_KEYS, key, &report.actions) {
            return self.start_run_action(action);
        }
        let (_, _, hint) = TASK_KEYS.iter().rfind(|binding| binding.0 == key)?;
        let task = task?;
        let state = get_state_label(task);
        self.status_message = Some(format!("`{hint}` does not apply to {} ({state}).", task.id));
        None
    }

    fn start_task_action(&mut self, action: TaskAction, view: &TaskView) -> Option<KeyAction> {
        let task = view.key.clone();
        let name = view.format_name(40);
        match action {
            TaskAction::Diff => Some(KeyAction::LoadDiff(task)),
            TaskAction::Retry => {
                Some(KeyAction::Execute(ControlCommand::Retry { task: Some(task) }))
            }
            TaskAction::Answer | TaskAction::Say => {
                let prompt = format!("Say to {}", view.id);
                self.request_text(prompt, task, |task, text| ControlCommand::Say { task, text })
            }
            TaskAction::Skip => {
                self.request_confirmation(format!("Skip {name}?"), ControlCommand::Skip { task })
            }
            TaskAction::Tick => {
                self.request_confirmation(format!("Tick {name}?"), ControlCommand::Tick { task })
            }
            TaskAction::Undo => self.request_confirmation(
                format!("Revert and untick {name}?"),
                ControlCommand::Undo { task, resolve: false },
            ),
            TaskAction::Approve => {
                let shown_commit = self.diff.as_ref().and_then(|diff| diff.pending_commit.clone());
                let commit = shown_commit.or_else(|| Some(view.pending.as_ref()?.commit.clone()));
                let command = ControlCommand::Approve { tasks: vec![Approval { task, commit }] };
                self.request_confirmation(format!("Approve {name}?"), command)
            }
            TaskAction::Revise => {
                let prompt = format!("Revise {}", view.id);
                self.request_text(prompt, task, |task, text| ControlCommand::Revise { task, text })
            }
            TaskAction::Log => None,
        }
    }

    fn start_run_action(&mut self, action: RunAction) -> Option<KeyAction> {
        let (question, command) = match action {
            RunAction::Pause => return Some(KeyAction::Execute(ControlCommand::Pause)),
            RunAction::Resume => return Some(KeyAction::Execute(ControlCommand::Resume)),
            RunAction::EndWait => {
                return Some(KeyAction::Execute(ControlCommand::Retry { task: None }));
            }
            RunAction::Drain => ("Stop once the running tasks have landed?", ControlCommand::Drain),
            RunAction::Stop => ("Stop the run now? All work is kept.", ControlCommand::Stop),
            RunAction::Continue => {
                ("Continue the run in the background?", ControlCommand::Continue)
            }
            RunAction::AddTask => return None,
        };
        self.request_confirmation(question.into(), command)
    }

    /// Moves the selection down by `row_delta`, or scrolls the text that fills the screen. Returns
    /// the selected task.
    fn scroll<'a>(&mut self, row_delta: isize, report: &'a StatusReport) -> Option<&'a TaskView> {
        let rows = sort_rows(report);
        let mut index = self.find_selected_index(&rows);
        match (&mut self.diff, &mut self.zoom_offset) {
            (Some(diff), _) => diff.scroll_down(row_delta),
            (None, Some(offset)) => *offset = offset.saturating_add_signed(-row_delta),
            (None, None) => index = index.saturating_add_signed(row_delta),
        }
        let task = rows.get(index).or(rows.last()).copied();
        self.selected = task.map(|task| task.key.clone());
        task
    }

    /// Opens a dialog. Returns `None`, because its command waits for further keys.
    fn request_confirmation(
        &mut self,
        question: String,
        command: ControlCommand,
    ) -> Option<KeyAction> {
        self.dialog = Some(Dialog::Confirm { question, command });
        None
    }

    /// Like [`Self::request_confirmation`], for a command that needs text.
    fn request_text(
        &mut self,
        prompt: String,
        task: TaskKey,
        build_command: fn(TaskKey, String) -> ControlCommand,
    ) -> Option<KeyAction> {
        self.dialog = Some(Dialog::Message { prompt, task, text: String::new(), build_command });
        None
    }
}
