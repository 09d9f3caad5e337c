//! Remembers the major version of opencode. Versions 1 and 2 have the same command name, and each
//! rejects options that the other requires.

use std::cell::Cell;
use std::rc::Rc;
use std::time::SystemTime;

use crate::probe::Probe;

#[derive(Clone, Copy)]
struct DetectedVersion {
    is_version_2: bool,
    /// opencode updates itself, so the version can change during a run.
    program_modified_at: Option<SystemTime>,
}

#[derive(Default)]
pub struct VersionCache(Rc<Cell<Option<DetectedVersion>>>);

impl VersionCache {
    /// Returns false until the version is detected.
    pub fn is_version_2(&self) -> bool {
        self.0.get().is_some_and(|version| version.is_version_2)
    }

    /// Returns the probe that fills the cache, or `None` if the cache is current.
    pub fn build_probe(&self, install_hint: &'static str) -> Option<Probe> {
        let program = which::which("opencode").ok();
        let program_modified_at = program.and_then(|path| path.metadata().ok()?.modified().ok());
        if self.0.get().is_some_and(|version| version.program_modified_at == program_modified_at) {
            return None;
        }
        let probe = Probe::for_version("opencode", install_hint);
        let (cache, parse_version) = (Rc::clone(&self.0), probe.parse_output);
        let parse_output = Box::new(move |output: &str, has_succeeded: bool| {
            let status = parse_version(output, has_succeeded)?;
            // Version 1 prints only the number. The prefix also identifies preview builds of version 2.
            let is_version_2 = output.lines().any(|line| line.starts_with("opencode v"));
            cache.set(Some(DetectedVersion { is_version_2, program_modified_at }));
            Ok(status)
        });
        Some(Probe { parse_output, ..probe })
    }
}
