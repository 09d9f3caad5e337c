//! Builds the prompts that tickoff sends to an agent. This module has no side effects.

mod audit;
mod first_message;
mod follow_up;
mod instructions;
mod planning;
mod priming;
mod revert;
mod review;
mod revision;
mod test_review;

pub use self::audit::{AUDIT_INSTRUCTIONS, format_audit_prompt};
pub(crate) use self::first_message::format_task;
pub use self::first_message::{TaskPromptContext, format_dialogue, format_task_prompt, omit_notes};
pub use self::follow_up::{
    FollowUp, RED_OUTCOME_NOTICE, RESUME_PROMPT, format_clean_copy_notice, format_follow_up,
    format_handoff, format_incomplete_prompt, format_missing_base_notice, format_repair_prompt,
    format_user_messages, format_withheld_notice,
};
pub use self::instructions::{MAX_CONTEXT_BYTES, SystemPromptOptions, format_system_prompt};
pub use self::planning::{GRAPH_INSTRUCTIONS, PLAN_INSTRUCTIONS, format_graph_prompt};
pub use self::priming::{
    fits_primed_session, format_fork_notice, format_primer_request, format_priming_prompt,
};
pub use self::revert::{REVERT_INSTRUCTIONS, RevertPromptInput, format_revert_prompt};
pub use self::review::{
    ReviewInput, TaskDialogue, format_review_instructions, format_review_prompt,
};
pub use self::revision::{SessionUpdate, format_follow_up_notice, format_session_update};
pub use self::test_review::{
    describe_tasks, format_test_review_instructions, format_test_review_prompt,
};
