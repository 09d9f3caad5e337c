//! Reads and represents environment variables.

use std::ffi::OsString;
use std::path::PathBuf;

/// Environment variables for a command. A value of `None` removes the variable.
pub type Variables = Vec<(&'static str, Option<OsString>)>;

/// Returns the environment variable `name` as a path, or `None` if it is unset or empty.
pub fn get_path_variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}
