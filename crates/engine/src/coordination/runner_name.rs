//! Gives each live runner of a project a unique name, by which the user can refer to it.

use std::path::Path;

use anyhow::Result;
use tickoff_sys::fs::{self, FileLock};
use tickoff_util::diagnostic::error_with_hint;

use crate::state_paths;

const RUNNER_NAMES: &str = "alder aspen basil birch cedar clove dill elder elm fern fig flax gorse hazel holly ivy juniper \
    kelp larch laurel lime maple mint myrtle oak olive pine poppy reed rowan rue sage sorrel thyme willow yew";

/// Locks `requested_name`, or else the first unused name from `start_index` of [`RUNNER_NAMES`].
/// Returns `None` if all names are in use.
pub fn acquire_runner_name(
    state_directory: &Path,
    requested_name: Option<&str>,
    start_index: usize,
) -> Result<Option<(String, FileLock)>> {
    let directory = state_paths::get_runner_names_directory(state_directory);
    fs::create_private_dir(&directory)?;
    if let Some(name) = requested_name {
        let lock = FileLock::try_acquire(&directory.join(name))?.ok_or_else(|| {
            let hint = format!("choose another --name, or stop it with `tickoff stop {name}`");
            error_with_hint(format!("a run named {name} is already running in this project"), hint)
        })?;
        return Ok(Some((name.to_owned(), lock)));
    }
    let names = RUNNER_NAMES.split_whitespace();
    for name in names.clone().cycle().skip(start_index).take(names.count()) {
        if let Some(lock) = FileLock::try_acquire(&directory.join(name))? {
            return Ok(Some((name.to_owned(), lock)));
        }
    }
    Ok(None)
}
