//! The workspace of a git repository: each task works in a slot, is saved under a ref, and lands on
//! the branch through the merge queue.

mod repair_turns;
mod repository;
mod task_work;

pub use self::repository::{ExecutorConfig, GitWorkspace};
pub use self::task_work::GitTaskWork;
