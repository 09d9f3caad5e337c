//! Slots, the reusable clones in which agents and checks run, and the work that is saved from them.
//!
//! A task claims a [`Slot`] from the [`SlotPool`] and resets it to its [`SavedWork`]. After the
//! agent exits, the slot captures a [`TreeSnapshot`], which the task saves as a commit. If the
//! runner is killed first, the next run finds the slot's work record and saves the files itself.

mod artifacts;
mod change_set;
mod checkout_monitor;
mod claim;
mod documents;
mod environment;
mod fingerprint;
mod ignored;
mod in_place_record;
mod inventory;
mod legacy;
mod links;
mod live_patch;
mod location;
mod missing_files;
mod pool;
mod ports;
mod provisioning;
mod sandbox_escape;
mod saved_work;
mod setup_inputs;
mod setup_spec;
mod side_commits;
mod slot;
#[cfg(test)]
mod stored_formats;
mod submodules;
mod task_context;
mod work_record;

pub use self::artifacts::is_in_tool_state;
pub use self::change_set::load_change_set;
pub use self::checkout_monitor::CheckoutMonitor;
pub use self::documents::find_documents;
pub use self::environment::Toolchains;
pub use self::fingerprint::{compute_activity_fingerprint, compute_fingerprint};
pub use self::ignored::{get_backup_directory, get_backup_root};
pub use self::in_place_record::InPlaceRecord;
pub use self::live_patch::read_live_patch;
pub use self::missing_files::MissingFiles;
pub use self::pool::{SlotPool, UncommittableWork};
pub use self::ports::PortRange;
pub use self::provisioning::Provisioning;
pub use self::saved_work::{InvalidProgress, SavedWork};
pub use self::setup_spec::SetupSpec;
pub use self::side_commits::{SIDE_COMMIT_REFS, drop_restored_commits, save_as_side_commit};
pub use self::slot::{EditedPlanFile, Slot, SnapshotOutcome, TreeSnapshot};
pub use self::task_context::TaskContext;
