//! Updates the checkout that has the branch. Moving only its ref would show the work as reverted.
//!
//! `git merge --ff-only` moves whichever branch HEAD names at that instant. A landing therefore
//! runs its two steps itself, under `index.lock`: `read-tree` for the files, and `update-ref` for the
//! branch, by name and only from the expected commit.

mod activity;
mod conflicts;
mod fast_forward;
mod index_lock;
mod locker;
mod partial_update;
mod work_tree;

pub use self::activity::{ActivityWaiter, GitActivity};
pub use self::conflicts::{find_modified_conflicts, find_untracked_conflicts};
pub use self::fast_forward::{FastForward, FastForwardError, StepResult};
pub use self::index_lock::IndexLock;
pub use self::locker::CheckoutLocker;
pub use self::partial_update::{remove_stale_locks, revert_partial_update};
pub use self::work_tree::WorkTree;
