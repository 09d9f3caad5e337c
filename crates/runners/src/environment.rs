//! Reads the environment that a command will get.

use std::ffi::OsString;

use tickoff_sys::process::SpawnContext;

/// Returns the value of the variable `name` for a command that is spawned with `context`.
pub fn get_variable(context: &SpawnContext, name: &str) -> Option<OsString> {
    match context.env.iter().rfind(|(changed_name, _)| *changed_name == name) {
        Some((_, value)) => value.clone(),
        None => std::env::var_os(name),
    }
}
