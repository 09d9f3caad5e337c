//! Reads Cargo's aliases from its variables and configuration files.

use std::env;
use std::path::Path;

use toml::{Table, Value};

use tickoff_sys::sandbox::SandboxRequirements;

/// Returns the arguments for which the alias `name` stands in `working_directory`.
pub fn find_alias(name: &str, working_directory: &Path) -> Option<Vec<String>> {
    let variable = format!("CARGO_ALIAS_{}", name.to_uppercase().replace('-', "_"));
    if let Ok(value) = env::var(variable) {
        return Some(split_words(&value));
    }
    let directories = working_directory.ancestors().map(|directory| directory.join(".cargo"));
    let mut directories: Vec<_> = directories.collect();
    let cargo_home = SandboxRequirements::resolve_directory("CARGO_HOME", ".cargo");
    directories.extend(cargo_home.filter(|home| !directories.contains(home)));

    // The nearest string wins. Arrays are concatenated, with the nearest last.
    let mut arguments = Vec::new();
    for value in directories.iter().filter_map(|directory| read_alias(directory, name)) {
        match value {
            Value::String(text) => return Some(split_words(&text)),
            value => arguments = [value.try_into::<Vec<String>>().ok()?, arguments].concat(),
        }
    }
    if arguments.is_empty() { (name == "t").then(|| vec!["test".into()]) } else { Some(arguments) }
}

fn read_alias(directory: &Path, name: &str) -> Option<Value> {
    let read_file = |file_name| fs_err::read_to_string(directory.join(file_name)).ok();
    let config: Table = ["config", "config.toml"].into_iter().find_map(read_file)?.parse().ok()?;
    config.get("alias")?.get(name).cloned()
}

fn split_words(text: &str) -> Vec<String> {
    text.split_whitespace().map(str::to_owned).collect()
}
