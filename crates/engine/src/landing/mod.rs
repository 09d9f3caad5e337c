//! Lands changes on the target branch. [`MergeQueue`] is the entry point.

mod adoption;
mod branch_update;
mod candidate;
mod change;
mod check_batcher;
mod checkout;
mod commit;
mod detection;
mod host;
mod intent;
mod intent_log;
mod lock_files;
mod measurement;
mod merge_queue;
pub mod message;
mod queue;
mod rebase;
mod requirements;
mod revert_change;
mod sandboxed_hooks;
mod target;
mod task_change;
mod test_changes;
mod tick;

pub use self::adoption::adopt_saved_work;
pub use self::check_batcher::CheckBatcher;
pub use self::detection::CheckDetector;
pub use self::host::LandingHost;
pub use self::measurement::Measurement;
pub use self::merge_queue::MergeQueue;
pub use self::queue::SpeculativeQueue;
pub use self::rebase::{merge_work, rebase_work};
pub use self::requirements::{DueChecks, LandingRequirements};
pub use self::target::{BranchTarget, compute_plan_scope, load_plan_from_branch};
