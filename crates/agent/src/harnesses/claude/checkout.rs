//! Applies the configuration of the user's checkout to a session in a slot, through options alone.
//!
//! Claude Code loads a slot's hooks, `.mcp.json` and deny rules by itself. It does not apply the
//! checkout's trust, local-scope MCP servers or auto-memory, and resolves relative rules in the slot.

use std::process::Command;

use serde_json::{Value, json};

use super::config::{self, ProjectState, SettingsFile};
use super::rules::{resolve_relative_deny_rule, resolve_source_relative_rule, split_rule_list};
use crate::arguments::{Arity, OptionSpec, get_option_values};
use crate::json::iter_array;
use crate::options::AgentOptions;
use crate::request::{GeneratedFiles, LaunchRequest};
use crate::slot_paths::SlotPaths;

const DENY_OPTIONS: [OptionSpec; 2] =
    [("--disallowedTools", Arity::Variadic), ("--disallowed-tools", Arity::Variadic)];
/// With one of these, the user has chosen not to load all of the project's configuration.
const ISOLATION_OPTIONS: [&str; 4] = ["--setting-sources", "--restricted", "--safe-mode", "--bare"];
/// Skips the trust dialog and persists nothing. It does not enable the project's allow rules.
const SKIP_TRUST_DIALOG_VARIABLE: &str = "CLAUDE_CODE_SANDBOXED";

pub struct CheckoutConfig {
    paths: SlotPaths,
    project_state: ProjectState,
    settings_files: Vec<SettingsFile>,
}

impl CheckoutConfig {
    /// Returns `None` unless the agent works in a slot.
    pub fn read(request: &LaunchRequest) -> Option<Self> {
        let paths = SlotPaths::find(request)?;
        let state = config::read_project_state(&paths.main_worktree).unwrap_or_default();
        let settings_files =
            config::read_settings(request.options, &paths.checkout_root, &paths.checkout_directory);
        tracing::debug!(
            is_trusted = state.has_trust_dialog_accepted,
            settings_file_count = settings_files.len(),
            "read the Claude Code configuration of the checkout"
        );
        Some(Self { paths, project_state: state, settings_files })
    }

    /// Adds variadic options, so the next argument of `command` must be an option.
    pub fn extend_command(
        &self,
        command: &mut Command,
        request: &LaunchRequest,
        files: &mut GeneratedFiles,
    ) {
        let options = request.options;
        // The rules are passed as an option, because a `--settings` from the user replaces tickoff's.
        let deny_rules = self.collect_deny_rules(options);
        if !deny_rules.is_empty() {
            command.arg("--disallowedTools").args(deny_rules);
        }
        if options.has_any_option(&["--settings"]) && self.is_trusted(options) {
            self.add_trusted_options(command);
        }
        let mut servers = self.project_state.mcp_servers.clone();
        servers.retain(|name, _| !self.project_state.disabled_mcp_servers.contains(name));
        let excludes_servers = options.is_read_only && !options.is_primer
            || options.has_any_option(&ISOLATION_OPTIONS)
            || options.has_any_option(&["--strict-mcp-config"]);
        if !servers.is_empty() && !excludes_servers {
            // The servers are passed in a file, because they can contain a token and other users can read arguments.
            let content = json!({"mcpServers": servers}).to_string();
            command.arg("--mcp-config").arg(request.add_file("mcp.json", &content, files));
        }
        if options.is_interactive && self.project_state.has_trust_dialog_accepted {
            command.env(SKIP_TRUST_DIALOG_VARIABLE, "1");
        }
    }

    /// Extends the value of `--settings`.
    pub fn extend_settings(&self, settings: &mut Value, options: &AgentOptions) {
        let state = &self.project_state;
        if let Some(directory) = self.find_memory_directory() {
            settings["autoMemoryDirectory"] = directory.into();
        }
        if !state.disabled_mcp_servers.is_empty() {
            let servers = state.disabled_mcp_servers.iter();
            settings["deniedMcpServers"] =
                servers.map(|name| json!({"serverName": name})).collect();
        }
        if !state.disabled_mcpjson_servers.is_empty() {
            settings["disabledMcpjsonServers"] = json!(state.disabled_mcpjson_servers);
        }
        if self.is_trusted(options) {
            self.add_trusted_settings(settings);
        }
    }

    fn is_trusted(&self, options: &AgentOptions) -> bool {
        self.project_state.has_trust_dialog_accepted && !options.has_any_option(&ISOLATION_OPTIONS)
    }

    fn list_allow_rules(&self) -> impl Iterator<Item = String> {
        self.list_project_values("/permissions/allow").map(|rule| {
            resolve_source_relative_rule(rule, &self.paths.slot_directory).unwrap_or(rule.into())
        })
    }

    /// Passes the project's permissions as options, for when the user replaces `--settings`.
    fn add_trusted_options(&self, command: &mut Command) {
        // The CLI would split a rule after an inner parenthesis.
        for rule in self.list_allow_rules().filter(|rule| rule.matches(')').count() <= 1) {
            command.arg(format!("--allowedTools={rule}"));
        }
        for directory in self.list_project_values("/permissions/additionalDirectories") {
            command.arg(format!("--add-dir={directory}"));
        }
    }

    /// Adds the project settings that Claude Code ignores in an untrusted directory.
    fn add_trusted_settings(&self, settings: &mut Value) {
        settings["permissions"]["allow"] = self.list_allow_rules().collect();
        settings["permissions"]["additionalDirectories"] =
            self.list_project_values("/permissions/additionalDirectories").collect();
        let approved_servers =
            self.project_state.enabled_mcpjson_servers.iter().map(String::as_str);
        settings["enabledMcpjsonServers"] =
            self.list_project_values("/enabledMcpjsonServers").chain(approved_servers).collect();
        let mut files = self.settings_files.iter().rev();
        if let Some(value) = files.find_map(|file| file.content.get("enableAllProjectMcpServers")) {
            settings["enableAllProjectMcpServers"] = value.clone();
        }
    }

    fn list_project_values(&self, pointer: &'static str) -> impl Iterator<Item = &str> {
        let files = self.settings_files.iter().filter(|file| file.is_in_project);
        files.flat_map(move |file| list_values(file, pointer))
    }

    fn find_memory_directory(&self) -> Option<String> {
        let is_trusted = |file: &&SettingsFile| {
            self.project_state.has_trust_dialog_accepted || !file.is_in_project
        };
        let mut files = self.settings_files.iter().rev().filter(is_trusted);
        match files.find_map(|file| file.content["autoMemoryDirectory"].as_str()) {
            Some(directory) => Some(directory.to_owned()),
            None => Some(config::get_memory_directory(&self.paths.main_worktree)?.to_str()?.into()),
        }
    }

    /// Returns the user's relative deny and ask rules, resolved in the checkout.
    fn collect_deny_rules(&self, options: &AgentOptions) -> Vec<String> {
        let SlotPaths { checkout_root, checkout_directory, .. } = &self.paths;
        let file_rules = self.settings_files.iter().flat_map(|file| {
            let rules =
                list_values(file, "/permissions/deny").chain(list_values(file, "/permissions/ask"));
            rules.map(|rule| (rule, file.is_in_project))
        });
        let option_values = get_option_values(&options.arguments, &DENY_OPTIONS);
        let option_rules =
            option_values.into_iter().flat_map(split_rule_list).map(|rule| (rule, true));

        let mut resolved_rules = Vec::new();
        for (rule, has_source_in_checkout) in file_rules.chain(option_rules) {
            resolved_rules.extend(resolve_relative_deny_rule(rule, checkout_root));
            if has_source_in_checkout {
                resolved_rules.extend(resolve_source_relative_rule(rule, checkout_directory));
            }
        }
        resolved_rules
    }
}

/// Returns the strings of the array at the JSON pointer `pointer`.
fn list_values<'a>(
    file: &'a SettingsFile,
    pointer: &str,
) -> impl Iterator<Item = &'a str> + use<'a> {
    file.content.pointer(pointer).into_iter().flat_map(iter_array).filter_map(Value::as_str)
}
