//! Records per-test results from the test runners that a check command starts.
//!
//! The command runs unchanged. A [`Recorder`] extends its environment so that each runner, at any
//! depth, writes a record into the recorder's directory, and merges the records afterwards. In this
//! crate, a runner is always a test runner, and never a tickoff process.
//!
//! # Adding a test runner
//!
//! - Python or Node: add a file under `hooks/`, and list it in `PYTHON_FILES` or `NODE_FILES` in
//!   `hooks.rs`. Load it from `HOOKS_BY_TARGET` in `_tickoff_finder.py`, or from `instrumentRunner`
//!   in `hook.cjs`.
//! - Any other program: add a module like `shim/go.rs`, and name the program in `list_shim_names`
//!   and in both matches of `run_program`, in `shim/entry_point.rs`.
//!
//! Either must write the entries that `record.rs` defines, and apply the [`RecordSettings`].

mod environment;
mod error;
mod hooks;
mod junit;
mod last_step;
mod limits;
mod merge;
mod message_buffer;
mod record;
mod recorder;
mod settings;
mod shim;
mod source_location;
#[cfg(test)]
mod test_support;

pub use self::error::ReportError;
pub use self::last_step::LastStep;
pub use self::record::RecordWriter;
pub use self::recorder::{RecordOptions, Recorder};
pub use self::settings::RecordSettings;
pub use self::shim::{find_shim_name, register_executable, run_shim};
