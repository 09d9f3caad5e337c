//! Adds tickoff's settings to Qwen Code's system defaults, which have the lowest precedence.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Map, Value, json};

use crate::edit_hook;
use crate::request::{GeneratedFiles, LaunchRequest};

const DEFAULTS_VARIABLE: &str = "QWEN_CODE_SYSTEM_DEFAULTS_PATH";
const SYSTEM_SETTINGS_VARIABLE: &str = "QWEN_CODE_SYSTEM_SETTINGS_PATH";
const SYSTEM_DIRECTORIES: [&str; 2] = ["/etc/qwen-code", "/Library/Application Support/QwenCode"];
const DEFAULTS_FILE_NAME: &str = "system-defaults.json";
/// Memory extraction makes requests after the result, so their usage is never reported.
const MEMORY_SETTINGS: [&str; 2] = ["enableManagedAutoMemory", "enableManagedAutoDream"];

/// Gives `command` an extended copy of the machine's defaults, unless those are not plain JSON.
pub fn set_default_settings(
    command: &mut Command,
    request: &LaunchRequest,
    has_edit_hook: bool,
    files: &mut GeneratedFiles,
) {
    let document = list_defaults_paths().iter().find_map(|path| std::fs::read_to_string(path).ok());
    if let Some(settings) = extend_settings(document.as_deref().unwrap_or("{}"), has_edit_hook) {
        command.env(DEFAULTS_VARIABLE, request.add_file("qwen-defaults.json", &settings, files));
    }
}

fn list_defaults_paths() -> Vec<PathBuf> {
    let get_path = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let sibling_path =
        || Some(get_path(SYSTEM_SETTINGS_VARIABLE)?.with_file_name(DEFAULTS_FILE_NAME));
    match get_path(DEFAULTS_VARIABLE).or_else(sibling_path) {
        Some(path) => vec![path],
        None => SYSTEM_DIRECTORIES.map(|path| Path::new(path).join(DEFAULTS_FILE_NAME)).into(),
    }
}

/// Returns `None` if `document` is not plain JSON of the expected shape.
fn extend_settings(document: &str, has_edit_hook: bool) -> Option<String> {
    let mut settings: Map<String, Value> = serde_json::from_str(document).ok()?;
    let memory = settings.entry("memory").or_insert(json!({})).as_object_mut()?;
    for name in MEMORY_SETTINGS {
        memory.entry(name).or_insert(false.into());
    }
    if has_edit_hook {
        // Qwen Code expands variables in its settings, and `args` makes it use no shell.
        let hook = json!({
            "type": "command",
            "command": format!("${}", edit_hook::EXECUTABLE_VARIABLE),
            "args": [edit_hook::SUBCOMMAND],
        });
        let hooks = settings.entry("hooks").or_insert(json!({})).as_object_mut()?;
        let groups = hooks.entry("PreToolUse").or_insert(json!([])).as_array_mut()?;
        groups.push(json!({"matcher": "^(edit|write_file|notebook_edit)$", "hooks": [hook]}));
    }
    serde_json::to_string(&settings).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_settings_and_hooks_of_the_machine_are_preserved() {
        let document =
            r#"{"memory": {"enableManagedAutoDream": true}, "hooks": {"PreToolUse": [1]}}"#;
        let settings: Value = extend_settings(document, true).unwrap().parse().unwrap();
        let expected = json!({"enableManagedAutoDream": true, "enableManagedAutoMemory": false});
        assert_eq!(settings["memory"], expected);
        assert_eq!(settings["hooks"]["PreToolUse"][0], 1);
        assert_eq!(
            settings["hooks"]["PreToolUse"][1]["hooks"][0]["args"][0],
            edit_hook::SUBCOMMAND
        );
    }

    #[test]
    fn a_document_with_comments_or_another_shape_is_left_unchanged() {
        for document in ["{/* comment */}", "[]", r#"{"hooks": 1}"#] {
            assert_eq!(extend_settings(document, true), None, "{document}");
        }
    }
}
