//! Selects the task source for the plan that the user specified.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result};

use super::file_layout::FileLayout;
use super::file_source::FileSource;
use super::task_source::TaskSource;

/// Opens the plan at `path` and loads its tasks. Fails if it is missing or cannot be parsed.
pub fn open_source(path: &Path) -> Result<Rc<dyn TaskSource>> {
    let name = path.display().to_string();
    let source = FileLayout::detect(path).and_then(|layout| FileSource::open(name.clone(), layout));
    Ok(Rc::new(source.with_context(|| format!("cannot read the plan {name}"))?))
}

/// Returns a source with no cached tasks, for a plan that an interrupted landing may have removed
/// or truncated. `path` must be absolute, and its directory must contain no symbolic links.
pub fn open_missing_source(path: PathBuf) -> Result<Rc<dyn TaskSource>> {
    Ok(Rc::new(FileSource::from_missing_files(FileLayout::detect_missing(path))?))
}
