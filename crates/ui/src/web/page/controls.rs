//! The forms for the actions that the report offers on a run or a task.

use tickoff_engine::status::{RunAction, TaskAction, TaskView, UndoAttempt};

/// A form with one button.
#[derive(Default)]
pub struct ActionButton {
    /// The command's `action` field.
    pub action: &'static str,
    pub label: &'static str,
    pub css_class: &'static str,
    pub fields: Vec<(&'static str, String)>,
    /// Whether an undo hands its conflict to an agent.
    pub resolves_conflict: bool,
    pub confirmation: Option<&'static str>,
    /// The page to open after the command has succeeded.
    pub next_url: Option<String>,
}

/// The form that sends a text to a task's agent.
pub struct MessageForm {
    pub action: &'static str,
    pub label: &'static str,
    pub css_class: &'static str,
    pub placeholder: &'static str,
}

#[derive(Default)]
pub struct TaskControls {
    pub buttons: Vec<ActionButton>,
    pub message: Option<MessageForm>,
    pub approval: Option<ActionButton>,
}

impl ActionButton {
    fn new(action: &'static str, label: &'static str, css_class: &'static str) -> Self {
        Self { action, label, css_class, ..Self::default() }
    }

    fn with_confirmation(self, question: &'static str) -> Self {
        Self { confirmation: Some(question), ..self }
    }

    /// Returns `None` for an action that needs more input than a button.
    pub fn from_run_action(action: RunAction) -> Option<Self> {
        Some(match action {
            RunAction::Pause => Self::new("pause", "Pause", ""),
            RunAction::Resume => Self::new("resume", "Resume", "primary"),
            RunAction::Drain => Self::new("drain", "Drain", "")
                .with_confirmation("Stop once the running tasks have landed?"),
            RunAction::Stop => Self::new("stop", "Stop", "danger")
                .with_confirmation("Stop the run now? All work is kept."),
            RunAction::Continue => Self::new("continue", "Continue run", "primary"),
            RunAction::EndWait => Self::new("retry", "End the wait", ""),
            RunAction::AddTask => return None,
        })
    }
}

impl TaskControls {
    /// An approval opens `next_review_url`, or stays on the page if that is `None`.
    pub fn new(task: &TaskView, next_review_url: Option<&str>) -> Self {
        let create_button = |action, label, css_class| ActionButton {
            fields: vec![("task", task.key.to_string())],
            ..ActionButton::new(action, label, css_class)
        };
        let mut controls = Self::default();
        for &action in &task.actions {
            match action {
                TaskAction::Answer | TaskAction::Say | TaskAction::Revise => {
                    controls.message = Some(MessageForm::new(action));
                }
                TaskAction::Approve => {
                    let label =
                        if next_review_url.is_some() { "Approve and next" } else { "Approve" };
                    let mut button = create_button("approve", label, "primary");
                    let commit = task.pending.as_ref().map(|pending| pending.commit.clone());
                    button.fields.extend(commit.map(|commit| ("commit", commit)));
                    button.next_url = next_review_url.map(str::to_owned);
                    controls.approval = Some(button);
                }
                TaskAction::Tick => {
                    controls.buttons.push(create_button("tick", "Mark as done", "primary"));
                }
                TaskAction::Retry => controls.buttons.push(create_button("retry", "Retry", "")),
                TaskAction::Skip => controls.buttons.push(
                    create_button("skip", "Skip", "")
                        .with_confirmation("Skip this task? Its work is kept."),
                ),
                TaskAction::Undo if has_undo_conflict(task) => {
                    controls.buttons.push(ActionButton {
                        resolves_conflict: true,
                        ..create_button("undo", "Undo with an agent", "danger").with_confirmation(
                            "Revert this task, and have an agent resolve the conflict?",
                        )
                    })
                }
                TaskAction::Undo => controls.buttons.push(
                    create_button("undo", "Undo", "danger")
                        .with_confirmation("Revert this task and untick it?"),
                ),
                TaskAction::Diff | TaskAction::Log => {}
            }
        }
        controls
    }

    /// Returns whether the message form sends the diff's line comments.
    pub fn accepts_comments(&self) -> bool {
        self.message.is_some()
    }
}

fn has_undo_conflict(task: &TaskView) -> bool {
    matches!(task.undo_attempt, Some(UndoAttempt::Failed { has_conflict: true, .. }))
}

impl MessageForm {
    fn new(task_action: TaskAction) -> Self {
        let (action, label, css_class, placeholder) = match task_action {
            TaskAction::Revise => ("revise", "Request changes", "", "What should change?"),
            TaskAction::Answer => ("say", "Answer", "primary", "Your answer"),
            _ => ("say", "Send", "primary", "Message for the agent"),
        };
        Self { action, label, css_class, placeholder }
    }
}
