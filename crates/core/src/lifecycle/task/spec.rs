//! The facts about a task that are fixed when it starts.

use crate::pending::FollowUpRequest;
use crate::plan::TaskKey;
use crate::scheduler::BaseTask;

#[derive(Clone, Debug, Default)]
pub struct TaskSpec {
    pub id: String,
    pub title: String,
    /// The hash of the task's text.
    pub content_hash: String,
    /// The red tasks whose work the task continues from, in the order of the plan.
    pub red_tasks: Vec<TaskKey>,
    /// The unlanded tasks in the commit that the task starts from, in the order of the queue.
    pub base_tasks: Vec<BaseTask>,
    /// The base tasks of the saved work that have landed since it was saved.
    pub landed_tasks: Vec<TaskKey>,
    /// The task started before earlier open tasks, which only the inferred graph permits.
    pub is_early: bool,
    /// Agents and checks run in the user's own directory.
    pub is_in_place: bool,
    /// The commit that the task starts from has the pending work of other tasks.
    pub has_pending_base: bool,
    /// The user's request for a follow-up commit, if the task has landed before.
    pub follow_up: Option<FollowUpRequest>,
}
