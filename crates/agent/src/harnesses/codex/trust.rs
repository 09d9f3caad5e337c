//! Extends the trust that the user has given the checkout to a slot. Pure.
//!
//! Codex loads `.codex/config.toml` only from a trusted path, and runs only those project hooks
//! whose hash is recorded for their path.

use std::path::Path;

use toml::{Table, Value};

use crate::slot_paths::SlotPaths;

/// Returns values for `-c`. They are inline tables, so that a dot in a path does not separate keys.
pub fn format_overrides(config: &Table, paths: &SlotPaths) -> Vec<String> {
    [("projects", map_project_trust(config, paths)), ("hooks.state", map_hook_trust(config, paths))]
        .into_iter()
        .filter_map(|(key, table)| Some(format!("{key}={}", Value::Table(table?))))
        .collect()
}

fn map_project_trust(config: &Table, paths: &SlotPaths) -> Option<Table> {
    let projects = config.get("projects")?;
    let project = [&paths.checkout_directory, &paths.checkout_root, &paths.main_worktree]
        .into_iter()
        .find_map(|path| projects.get(path.to_str()?))?;
    Some(Table::from_iter([(paths.slot_root.to_str()?.to_owned(), project.clone())]))
}

/// A key has the form `FILE:EVENT:GROUP:INDEX`. The hash is kept, so an edited hook is not trusted.
fn map_hook_trust(config: &Table, paths: &SlotPaths) -> Option<Table> {
    let hook_states = config.get("hooks")?.get("state")?.as_table()?;
    let slot_states = hook_states.iter().filter_map(|(key, state)| {
        let relative_key = Path::new(key).strip_prefix(&paths.main_worktree).ok()?;
        Some((paths.slot_root.join(relative_key).to_str()?.to_owned(), state.clone()))
    });
    Some(slot_states.collect::<Table>()).filter(|table| !table.is_empty())
}
