//! Divides the output of `cargo test` among its test targets.
//!
//! Cargo's JSON messages identify the targets. They end with the build, and are followed by a status
//! line and the harness's text for each target.

use std::collections::HashMap;
use std::path::PathBuf;

use serde::Deserialize;

use super::libtest::{LibtestParser, LibtestRun};
use crate::shim::process::OutputFilter;
use tickoff_core::paths::get_file_name;
use tickoff_util::text::strip_control_characters;

#[derive(Deserialize)]
#[serde(tag = "reason", rename_all = "kebab-case")]
enum BuildMessage {
    CompilerArtifact(Artifact),
    BuildFinished {
        success: bool,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct Artifact {
    package_id: String,
    manifest_path: PathBuf,
    target: ArtifactTarget,
    profile: ArtifactProfile,
    executable: Option<PathBuf>,
}

#[derive(Deserialize)]
struct ArtifactTarget {
    name: String,
    src_path: PathBuf,
    #[serde(default)]
    doctest: bool,
}

#[derive(Deserialize)]
struct ArtifactProfile {
    test: bool,
}

#[derive(Clone, Debug)]
pub struct TestTarget {
    pub name: String,
    pub manifest_path: PathBuf,
    /// The root file of the crate.
    pub source_path: PathBuf,
    /// `None` for a library's doctests.
    pub executable: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TargetExit {
    Success,
    Failure,
    Signal,
}

#[derive(Debug)]
pub struct TargetOutput {
    pub target: TestTarget,
    pub runs: Vec<LibtestRun>,
    pub exit: TargetExit,
}

#[derive(Debug)]
pub enum CargoOutput {
    /// The build has failed with this first error message, which may be empty.
    BuildFailed(String),
    Built {
        targets: Vec<TargetOutput>,
        unstarted_targets: Vec<TestTarget>,
    },
}

struct RunningTarget {
    target: TestTarget,
    parser: LibtestParser,
    exit: TargetExit,
}

#[derive(Default)]
pub struct CargoOutputParser {
    shows_json: bool,
    is_built: bool,
    first_error: String,
    /// The test binaries that have not started, by file name.
    pending_binaries: HashMap<String, TestTarget>,
    /// The libraries whose doctests have not started, by crate name.
    pending_libraries: HashMap<String, TestTarget>,
    started_targets: Vec<RunningTarget>,
}

impl CargoOutputParser {
    /// `shows_json` keeps the JSON messages in the log, for a user who has requested them.
    pub fn new(shows_json: bool) -> Self {
        Self { shows_json, ..Self::default() }
    }

    pub fn finish(self) -> CargoOutput {
        if !self.is_built {
            return CargoOutput::BuildFailed(self.first_error);
        }
        let targets =
            self.started_targets.into_iter().map(|RunningTarget { target, parser, exit }| {
                TargetOutput { target, runs: parser.finish(), exit }
            });
        let unstarted_targets = self.pending_binaries.into_values().collect();
        CargoOutput::Built { targets: targets.collect(), unstarted_targets }
    }

    /// Returns whether `line` is a JSON message.
    fn parse_build_line(&mut self, line: &str) -> bool {
        match serde_json::from_str(line) {
            Ok(BuildMessage::CompilerArtifact(artifact)) => self.add_artifact(artifact),
            Ok(BuildMessage::BuildFinished { success }) => self.is_built = success,
            Ok(BuildMessage::Other) => {}
            Err(_) => {
                if self.first_error.is_empty() && line.starts_with("error") {
                    self.first_error = line.to_owned();
                }
                return false;
            }
        }
        true
    }

    fn add_artifact(&mut self, artifact: Artifact) {
        let target = TestTarget {
            name: artifact.target.name,
            manifest_path: artifact.manifest_path,
            source_path: artifact.target.src_path,
            executable: None,
        };
        if artifact.target.doctest && artifact.package_id.contains("path+file:") {
            self.pending_libraries.insert(target.name.replace('-', "_"), target.clone());
        }
        if let Some(path) = artifact.executable.filter(|_| artifact.profile.test) {
            let file_name = get_file_name(&path.to_string_lossy()).to_owned();
            self.pending_binaries
                .insert(file_name, TestTarget { executable: Some(path), ..target });
        }
    }

    fn parse_test_line(&mut self, line: &str) {
        if let Some(target) = self.take_started_target(line) {
            let parser = LibtestParser::new(target.executable.is_none());
            self.started_targets.push(RunningTarget { target, parser, exit: TargetExit::Success });
            return;
        }
        let Some(running) = self.started_targets.last_mut() else { return };
        if line.contains("test failed, to rerun pass ") {
            running.exit = TargetExit::Failure;
        } else if line.starts_with("  process didn't exit successfully: ")
            && line.contains("(signal: ")
        {
            running.exit = TargetExit::Signal;
        } else if line.starts_with("test result: ") {
            // Cargo reports a failure after the summary, so any earlier report was a test's output.
            running.exit = TargetExit::Success;
        }
        running.parser.parse_line(line);
    }

    /// Returns the target whose start `line` announces. Each target starts once, and doctests come
    /// last, so the output of a test that runs Cargo does not match.
    fn take_started_target(&mut self, line: &str) -> Option<TestTarget> {
        if let Some((_, command)) = line.split_once("     Running ") {
            let mut words = command.split([' ', '(', ')', '`', '\'']);
            return words.find_map(|word| self.pending_binaries.remove(get_file_name(word)));
        }
        let (_, name) =
            line.split_once("   Doc-tests ").filter(|_| self.pending_binaries.is_empty())?;
        self.pending_libraries.remove(&name.replace('-', "_"))
    }
}

impl OutputFilter for CargoOutputParser {
    fn filter_line(&mut self, line: &[u8], log: &mut Vec<u8>) {
        let text = strip_control_characters(&String::from_utf8_lossy(line));
        if self.is_built {
            self.parse_test_line(text.trim_end());
        } else if self.parse_build_line(text.trim_end()) && !self.shows_json {
            return;
        }
        log.extend(line);
    }
}
