//! Spawns, monitors and terminates process trees. This module does not know about tasks or git.
//!
//! Every tree runs under a [`supervisor`] process, which exits last. When [`ProcessTree::wait`] returns,
//! no process that the command started is left. If the supervisor is killed, the `orphans` module
//! terminates the remaining processes.

mod ancestor;
mod cancel;
mod descendants;
mod excerpt;
mod lines;
mod log_file;
mod logged;
mod orphans;
mod platform;
mod process_lock;
mod sandbox_rules;
mod signals;
mod sleep_inhibitor;
mod spawn_context;
pub mod supervisor;
mod supervisor_arguments;
mod suspension;
mod table;
pub mod terminal;
pub(crate) mod trace;
mod tracker;
mod tree;
mod tree_id;

pub use self::ancestor::{Ancestor, iter_ancestors, terminate_with_ancestor};
pub use self::cancel::{CancelReason, CancelSource, CancelToken};
pub use self::excerpt::{build_excerpt, format_line};
pub use self::lines::LineSplitter;
pub use self::log_file::LogFile;
pub use self::logged::{CommandResult, read_output, run_logged};
pub use self::orphans::{set_state_directory, terminate_orphans};
pub use self::platform::{CurrentPlatform, Platform};
pub use self::process_lock::wait_for_process_lock;
pub use self::sandbox_rules::{PathAccess, Sandbox};
pub use self::signals::{CancelSignals, is_hangup_ignored};
pub use self::sleep_inhibitor::run_with_sleep_inhibited;
pub use self::spawn_context::SpawnContext;
pub use self::suspension::{Stopwatch, listen_for_suspension};
pub use self::tree::{
    ProcessExit, ProcessTree, StdioStreams, TerminationSignal, build_shell_command,
};
