//! Programs on a check's `PATH` that record the results of `cargo test`, nextest and `go test`.
//!
//! A shim is a symbolic link to the tickoff binary, with the name of the program that it wraps. For
//! any command line that it does not record, it replaces its process with the real program. Python
//! and Node programs also have shims, which only restore the variable that loads their hook.

mod arguments;
mod cargo;
mod entry_point;
mod go;
mod invocation;
mod process;
mod search_path;

pub use self::entry_point::{find_shim_name, install_shims, run_shim};
#[cfg(test)]
pub use self::process::OutputFilter;
pub use self::search_path::register_executable;
