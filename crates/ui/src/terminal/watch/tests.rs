use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::crossterm::event::KeyCode;
use tickoff_core::outcome::IncompleteReason;
use tickoff_core::plan::TaskKey;
use tickoff_engine::status::controller::ControlCommand;
use tickoff_engine::status::{RunAction, StatusReport, TaskStatus, TaskView, list_task_actions};

use super::keys::{KeyAction, ViewState};

fn build_report() -> StatusReport {
    let build_task = |id: &str, title: &str, state| TaskView {
        key: TaskKey::from_name(id),
        id: id.into(),
        title: title.into(),
        state,
        ..TaskView::default()
    };
    let tasks = vec![
        TaskView {
            commit: Some("0123456789".into()),
            ..build_task("T1", "Parse the file", TaskStatus::Landed)
        },
        TaskView {
            activity: Some("Bash cargo test".into()),
            context_tokens: Some(41_200),
            ..build_task("T2", &"宽字符".repeat(20), TaskStatus::Running)
        },
        TaskView {
            cause: Some(IncompleteReason::Blocked),
            reason: Some("which \x1b[2Jport?".into()),
            ..build_task("T3", "Serve it", TaskStatus::NeedsYou)
        },
        TaskView {
            activity: Some("checking".into()),
            ..build_task("T4", "Write the docs", TaskStatus::Landing)
        },
        build_task("T5", "Release", TaskStatus::Waiting),
    ];
    let mut report = StatusReport {
        actions: vec![RunAction::Pause, RunAction::Drain, RunAction::Stop],
        subject: "plan.md".into(),
        progress: "1/5 done".into(),
        active_seconds: 250.0,
        tasks,
        ..StatusReport::default()
    };
    for index in 0..report.tasks.len() {
        report.tasks[index].actions = list_task_actions(&report, &report.tasks[index]);
    }
    report
}

fn render_screen(view_state: &ViewState, width: u16, height: u16) -> String {
    let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
    let read_transcript = |task: &TaskView| {
        (1..=30)
            .map(|line| format!("12:00:00    agent line {line} of {}\n", task.id))
            .chain(["12:00:01   prompt Your task:\n                  Do it\n".into()])
            .collect()
    };
    terminal
        .draw(|frame| {
            super::screen::draw_screen(frame, &build_report(), view_state, &read_transcript)
        })
        .unwrap();
    terminal.backend().to_string()
}

fn press_keys(view_state: &mut ViewState, keys: &str) -> Option<KeyAction> {
    let to_key_code = |key| if key == '\n' { KeyCode::Enter } else { KeyCode::Char(key) };
    keys.chars()
        .fold(None, |_, key| view_state.handle_key(to_key_code(key).into(), &build_report()))
}

#[test]
fn screens_match_their_snapshots() {
    let mut view_state = ViewState::default();
    insta::assert_snapshot!("overview", render_screen(&view_state, 80, 24));
    insta::assert_snapshot!("narrow", render_screen(&view_state, 44, 12));
    press_keys(&mut view_state, "j\nkksuse 宽");
    insta::assert_snapshot!("zoomed_with_a_message", render_screen(&view_state, 80, 10));
}

#[test]
fn any_size_can_be_drawn() {
    let mut view_state = ViewState::default();
    for keys in ["", "jjjjjj", "\n", "sa long message"] {
        press_keys(&mut view_state, keys);
        for (width, height) in [(1, 0), (1, 1), (2, 40), (19, 3), (300, 2), (300, 100)] {
            assert_eq!(
                render_screen(&view_state, width, height).lines().count(),
                usize::from(height)
            );
        }
    }
}

#[test]
fn destructive_commands_require_confirmation() {
    let get_action = |keys| press_keys(&mut ViewState::default(), keys);
    let task = TaskKey::from_name("T3");
    assert_eq!(
        get_action("s80q\n"),
        Some(KeyAction::Execute(ControlCommand::Say { task: task.clone(), text: "80q".into() }))
    );
    assert_eq!(
        get_action("r"),
        Some(KeyAction::Execute(ControlCommand::Retry { task: Some(task) }))
    );
    assert_eq!(
        get_action("jxy"),
        Some(KeyAction::Execute(ControlCommand::Skip { task: TaskKey::from_name("T2") }))
    );
    assert_eq!(get_action("Qy"), Some(KeyAction::Execute(ControlCommand::Stop)));
    assert!(["x", "xn", "u", "d", "Q", "Q\n"].into_iter().all(|keys| get_action(keys).is_none()));
}

#[test]
fn key_of_an_invalid_action_opens_no_dialog() {
    let mut view_state = ViewState::default();
    assert_eq!(press_keys(&mut view_state, "u"), None);
    assert!(view_state.dialog.is_none());
    assert_eq!(view_state.status_message.unwrap(), "`undo` does not apply to T3 (blocked).");
}
