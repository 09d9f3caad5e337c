//! What both kinds of workspace report about a task's work.

/// The note that is added to a task whose agent moved the plan.
pub const PLAN_MOVED_NOTE: &str =
    "the plan stays where it is while tickoff runs it; move it yourself afterwards";

pub struct WorkStatus {
    /// Whether an earlier attempt has left work to continue from.
    pub has_work: bool,
    /// The ref or directory that holds the work that has not landed, for display.
    pub location: Option<String>,
    /// Why the work cannot be committed. The task cannot start until that is fixed.
    pub blocker: Option<String>,
    /// Whether the files of finished work were changed between the run that saved it and this one.
    pub was_modified_externally: bool,
}
