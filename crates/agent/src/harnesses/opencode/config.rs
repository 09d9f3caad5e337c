//! Adds tickoff's settings to the variables that configure opencode.
//!
//! The last matching permission rule takes precedence, so the order of the user's keys is kept.

use std::path::Path;
use std::process::Command;

use crate::edit_hook::list_editable_directories;
use crate::options::Permissions;
use crate::ordered_json::{OrderedObject, OrderedValue};
use crate::request::{GeneratedFiles, LaunchRequest};

const CONFIG_VARIABLE: &str = "OPENCODE_CONFIG_CONTENT";
const CONFIG_FILE_VARIABLE: &str = "OPENCODE_CONFIG";
const PERMISSION_VARIABLE: &str = "OPENCODE_PERMISSION";
/// The permission to access a path outside the project.
const EXTERNAL_DIRECTORY: &str = "external_directory";
/// A separate agent, because the rules of the user's agents override `OPENCODE_PERMISSION`.
pub const READ_ONLY_AGENT: &str = "tickoff-reader";

pub fn set_config_variables(
    command: &mut Command,
    request: &LaunchRequest,
    is_version_2: bool,
    files: &mut GeneratedFiles,
) {
    let get_variable = |name| std::env::var(name).unwrap_or_default();
    let extend = |config: &mut OrderedObject| {
        extend_config(config, request)?;
        if is_version_2 { restrict_paths(config, request) } else { Some(()) }
    };
    if let Some(config) = update_document(&get_variable(CONFIG_VARIABLE), extend) {
        command.env(CONFIG_VARIABLE, config);
    } else if get_variable(CONFIG_FILE_VARIABLE).is_empty()
        && let Some(config) = update_document("", extend)
    {
        // The user's value may contain comments. opencode merges it over this file.
        command.env(CONFIG_FILE_VARIABLE, request.add_file("opencode.json", &config, files));
    }
    if request.options.is_read_only {
        let rules = update_document(&get_variable(PERMISSION_VARIABLE), |rules| {
            deny_tools(rules, &["edit", "bash"]);
            Some(())
        });
        command.envs(rules.map(|rules| (PERMISSION_VARIABLE, rules)));
    }
}

/// Returns `None` if `document` is not plain JSON of the expected shape. It is then left unchanged.
fn update_document(
    document: &str,
    update: impl Fn(&mut OrderedObject) -> Option<()>,
) -> Option<String> {
    let mut object = match document.trim() {
        "" => OrderedObject::default(),
        document => serde_json::from_str(document).ok()?,
    };
    update(&mut object)?;
    serde_json::to_string(&object).ok()
}

fn extend_config(config: &mut OrderedObject, request: &LaunchRequest) -> Option<()> {
    let options = request.options;
    if options.is_read_only || options.permissions == Permissions::Auto {
        // Otherwise the first denied tool call ends the session.
        let experimental = config.get_or_append("experimental").as_object_mut()?;
        experimental.insert_if_absent(0, "continue_loop_on_deny", OrderedValue::from_scalar(true));
    }
    if options.is_read_only {
        // `opencode acp` has no `--agent` option.
        config.set_last("default_agent", OrderedValue::from_scalar(READ_ONLY_AGENT));
        let agents = config.get_or_append("agent").as_object_mut()?;
        let agent = agents.get_or_append(READ_ONLY_AGENT).as_object_mut()?;
        agent.set_last("mode", OrderedValue::from_scalar("primary"));
        let rules = get_rules(agent, "permission")?;
        // The tools of MCP servers are named `server_tool`. Version 2 runs code with `execute`.
        deny_tools(rules, &["*_*", "bash", "edit", "execute", "task"]);
        return allow_linked_directories(rules, request);
    }
    if options.permissions == Permissions::Auto && !options.linked_directories.is_empty() {
        allow_linked_directories(get_rules(config, "permission")?, request)?;
    }
    if request.max_cost.is_some() || request.has_token_cap {
        // opencode does not report the usage of a subagent.
        deny_tools(get_rules(config, "permission")?, &["task"]);
    }
    Some(())
}

/// Returns the rules at `key` as an object. The shorthand `"deny"` is expanded to `{"*": "deny"}`.
fn get_rules<'a>(parent: &'a mut OrderedObject, key: &str) -> Option<&'a mut OrderedObject> {
    let rules = parent.get_or_append(key);
    if let OrderedValue::Scalar(action) = rules {
        let mut expanded = OrderedObject::default();
        expanded.set_last("*", OrderedValue::Scalar(action.take()));
        *rules = OrderedValue::Object(expanded);
    }
    rules.as_object_mut()
}

fn deny_tools(rules: &mut OrderedObject, tools: &[&str]) {
    for tool in tools {
        rules.set_last(tool, OrderedValue::from_scalar("deny"));
    }
}

fn allow_linked_directories(rules: &mut OrderedObject, request: &LaunchRequest) -> Option<()> {
    let mut directories = request.options.linked_directories.iter();
    directories
        .try_for_each(|directory| add_path_rule(rules, EXTERNAL_DIRECTORY, directory, "allow"))
}

/// Version 2 allows every path by default, so an absolute path could edit the user's own files.
fn restrict_paths(config: &mut OrderedObject, request: &LaunchRequest) -> Option<()> {
    let options = request.options;
    if options.permissions != Permissions::Auto || options.is_read_only {
        return Some(());
    }
    let rules = get_rules(config, "permission")?;
    if let Some(root) = &options.checkout_root {
        add_path_rule(rules, EXTERNAL_DIRECTORY, root, "ask")?;
    }
    if options.is_sandboxed {
        return Some(());
    }
    // An edit inside the project has a relative path, so none of these rules applies to it.
    for directory in list_editable_directories(request, &[]) {
        add_path_rule(rules, "edit", &directory, "allow")?;
    }
    add_path_rule(rules, "edit", Path::new("/"), "ask")
}

/// The rule overrides the user's `*` rule, but no more specific rule and none added earlier.
fn add_path_rule(
    rules: &mut OrderedObject,
    permission: &str,
    directory: &Path,
    action: &str,
) -> Option<()> {
    let path_rules = get_rules(rules, permission)?;
    let index = path_rules.find_index("*").map_or(0, |index| index + 1);
    let pattern = directory.join("*").display().to_string();
    path_rules.insert_if_absent(index, &pattern, OrderedValue::from_scalar(action));
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::options::AgentOptions;
    use crate::request::SessionState;

    fn extend_document(document: &str, max_cost: Option<f64>) -> Option<String> {
        let options =
            AgentOptions { linked_directories: vec!["/specs".into()], ..AgentOptions::default() };
        let session = SessionState::generate();
        let request =
            LaunchRequest { max_cost, ..LaunchRequest::with_placeholders(&options, &session) };
        update_document(document, |config| extend_config(config, &request))
    }

    #[test]
    fn the_order_of_user_rules_is_preserved() {
        let bash_rules = r#""bash":{"rm *":"allow","* -rf *":"deny"}"#;
        let path_rules = r#""external_directory":{"*":"ask","/specs/key":"deny"}"#;
        let document = format!(r#"{{"permission":{{{path_rules},{bash_rules}}}}}"#);
        let extended = extend_document(&document, None).unwrap();
        let expected =
            format!(r#"{{"*":"ask","/specs/*":"allow","/specs/key":"deny"}},{bash_rules}"#);
        assert!(extended.contains(&expected), "{extended}");
    }

    #[test]
    fn a_cost_cap_denies_subagents_after_a_shorthand_rule() {
        let extended = extend_document(r#"{"permission":"allow"}"#, Some(1.0)).unwrap();
        let expected = r#"{"*":"allow","external_directory":{"/specs/*":"allow"},"task":"deny"}"#;
        assert!(extended.contains(expected), "{extended}");
    }

    #[test]
    fn a_document_with_comments_is_left_unchanged() {
        assert_eq!(extend_document("{/* comment */}", None), None);
    }
}
