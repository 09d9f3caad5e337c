//! The configuration of the setup command, which a coordinator also sends to its workers.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tickoff_util::shell_command::ShellCommand;

#[derive(Clone, Default, Deserialize, PartialEq, Serialize)]
pub struct SetupSpec {
    #[serde(rename = "script")]
    pub command: Option<ShellCommand>,
    /// If set, each slot detects its setup from its own files, starting in this subdirectory.
    pub detection_prefix: Option<PathBuf>,
}
