//! Reads Claude Code's configuration files. A file that is missing or invalid counts as empty.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Map, Value};
use tickoff_sys::sandbox::SandboxRequirements;

use crate::arguments::{Arity, get_option_values};
use crate::json::{self, get_str};
use crate::options::AgentOptions;

pub const API_KEY_VARIABLES: [&str; 2] = ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"];
const MANAGED_SETTINGS_PATH: &str = if cfg!(target_os = "macos") {
    "/Library/Application Support/ClaudeCode/managed-settings.json"
} else {
    "/etc/claude-code/managed-settings.json"
};

pub struct SettingsFile {
    /// The file's path, or `--settings`.
    pub source: String,
    pub is_in_project: bool,
    pub content: Value,
}

impl SettingsFile {
    fn read(path: &Path, is_in_project: bool) -> Option<Self> {
        let content = json::parse_or_null(&std::fs::read(path).ok()?);
        Some(Self { source: path.display().to_string(), is_in_project, content })
    }

    /// Returns the setting that supplies an API key, as `NAME in FILE`.
    pub fn find_api_key(&self) -> Option<String> {
        let variables = API_KEY_VARIABLES.map(|name| (name, &self.content["env"][name]));
        let helper = ("apiKeyHelper", &self.content["apiKeyHelper"]);
        let (name, _) =
            variables.into_iter().chain([helper]).find(|(_, value)| !get_str(value).is_empty())?;
        Some(format!("{name} in {}", self.source))
    }
}

/// Returns the settings of a session in `directory` under `root`, from lowest to highest precedence.
pub fn read_settings(options: &AgentOptions, root: &Path, directory: &Path) -> Vec<SettingsFile> {
    let user_path = get_config_directory().map(|config| config.join("settings.json"));
    let mut files = Vec::from_iter(user_path.and_then(|path| SettingsFile::read(&path, false)));
    let mut project_paths = vec![
        directory.join(".claude/settings.json"),
        directory.join(".claude/settings.local.json"),
        root.join(".claude/settings.local.json"),
    ];
    project_paths.dedup();
    files.extend(project_paths.iter().filter_map(|path| SettingsFile::read(path, true)));
    for value in get_option_values(&options.arguments, &[("--settings", Arity::One)]) {
        files.extend(match serde_json::from_str(value) {
            Ok(content) => {
                Some(SettingsFile { source: "--settings".into(), is_in_project: false, content })
            }
            Err(_) => SettingsFile::read(&directory.join(value), false),
        });
    }
    files.extend(SettingsFile::read(Path::new(MANAGED_SETTINGS_PATH), false));
    files
}

/// Like [`read_settings`], for the directory in which tickoff runs.
pub fn read_checkout_settings(options: &AgentOptions) -> Vec<SettingsFile> {
    let Ok(directory) = std::env::current_dir() else { return Vec::new() };
    read_settings(options, options.checkout_root.as_ref().unwrap_or(&directory), &directory)
}

pub fn get_config_directory() -> Option<PathBuf> {
    SandboxRequirements::resolve_directory("CLAUDE_CONFIG_DIR", ".claude")
}

/// One entry of `projects` in `.claude.json`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ProjectState {
    pub has_trust_dialog_accepted: bool,
    /// The servers of `claude mcp add --scope local`.
    pub mcp_servers: Map<String, Value>,
    pub disabled_mcp_servers: Vec<String>,
    pub enabled_mcpjson_servers: Vec<String>,
    pub disabled_mcpjson_servers: Vec<String>,
}

pub fn read_project_state(main_worktree: &Path) -> Option<ProjectState> {
    #[derive(Deserialize)]
    struct GlobalState {
        projects: HashMap<PathBuf, Value>,
    }

    let path =
        SandboxRequirements::resolve_directory("CLAUDE_CONFIG_DIR", "")?.join(".claude.json");
    let mut state: GlobalState = serde_json::from_slice(&std::fs::read(path).ok()?).ok()?;
    serde_json::from_value(state.projects.remove(main_worktree)?).ok()
}

/// Returns the default auto-memory directory of the repository at `main_worktree`.
pub fn get_memory_directory(main_worktree: &Path) -> Option<PathBuf> {
    // Claude Code truncates a longer name and appends an undocumented hash.
    const MAX_NAME_LENGTH: usize = 200;

    let encode_unit =
        |unit: u16| char::from_u32(unit.into()).filter(char::is_ascii_alphanumeric).unwrap_or('-');
    let name: String = main_worktree.to_str()?.encode_utf16().map(encode_unit).collect();
    let directory = get_config_directory()?.join("projects").join(&name).join("memory");
    (name.len() <= MAX_NAME_LENGTH).then_some(directory)
}
