//! Rewrites the relative paths of permission rules as absolute ones. Pure.
//!
//! In a rule, `//a` is absolute, `~/a` is under the home directory, `/a` is relative to the source
//! of the rule, and `a` or `./a` is relative to the working directory.

use std::path::Path;

const PATH_TOOLS: [&str; 3] = ["Read", "Edit", "Write"];

/// Returns `rule` with the path `/a` resolved in `root`, or `None` if it has no such path.
pub fn resolve_source_relative_rule(rule: &str, root: &Path) -> Option<String> {
    let (tool, pattern) = split_rule(rule)?;
    let pattern = pattern.strip_prefix('/').filter(|rest| !rest.starts_with('/'))?;
    Some(format_rule(tool, root, pattern))
}

/// Returns `rule` with the path `a` or `./a` resolved at any depth under `root`, which is how a deny
/// rule matches. Returns `None` if it has no such path.
pub fn resolve_relative_deny_rule(rule: &str, root: &Path) -> Option<String> {
    let (tool, pattern) = split_rule(rule)?;
    let is_relative = !["/", "~/", "../", "!"].iter().any(|prefix| pattern.starts_with(prefix));
    let pattern = pattern.trim_start_matches("./").trim_start_matches("**/");
    is_relative.then(|| format_rule(tool, root, &format!("**/{pattern}")))
}

/// Returns the rules that match the files in `directory`, and the commands that name it.
pub fn format_directory_rules(directory: &Path) -> Vec<String> {
    let name = directory.file_name().unwrap_or_default().to_string_lossy();
    let name = name.replace(['(', ')', '\\', ' '], "*");
    let file_rules = ["Read", "Edit"].map(|tool| format_rule(tool, directory, "**"));
    // A longer name with the same prefix is that of another slot.
    let command_rules = ["", " *", "/*"].map(|suffix| format!("Bash(*/{name}{suffix})"));
    file_rules.into_iter().chain(command_rules).collect()
}

/// Returns the rules that have a specifier in `list`, a value of `--disallowedTools`.
pub fn split_rule_list(list: &str) -> impl Iterator<Item = &str> {
    list.split_inclusive(')').filter_map(|segment| {
        let before_specifier = &segment[..segment.find('(')?];
        Some(&segment[before_specifier.rfind([',', ' ']).map_or(0, |index| index + 1)..])
    })
}

fn split_rule(rule: &str) -> Option<(&str, &str)> {
    let (tool, pattern) = rule.trim().strip_suffix(')')?.split_once('(')?;
    (PATH_TOOLS.contains(&tool) && !pattern.is_empty()).then_some((tool, pattern))
}

/// Formats a rule for the absolute path `root/pattern`. The wildcard `?` replaces glob syntax in
/// `root`, and every parenthesis, because the CLI splits a list of rules at parentheses.
fn format_rule(tool: &str, root: &Path, pattern: &str) -> String {
    let root = root.to_string_lossy().replace(['*', '[', ']', '\\'], "?");
    let pattern = pattern.replace("\\(", "(").replace("\\)", ")");
    format!("{tool}({})", format!("/{root}/{pattern}").replace(['(', ')'], "?"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_relative_paths_are_resolved() {
        let root = Path::new("/my [1] (x)");
        for (rule, expected) in [
            ("Read(./.env)", Some("Read(//my ?1? ?x?/**/.env)")),
            ("Edit(secrets/**)", Some("Edit(//my ?1? ?x?/**/secrets/**)")),
            ("Read(**/*.pem)", Some("Read(//my ?1? ?x?/**/*.pem)")),
            ("Read(/config/key)", Some("Read(//my ?1? ?x?/config/key)")),
            ("Read(//etc/shadow)", None),
            ("Read(~/.ssh/**)", None),
            ("Read(!.env.example)", None),
            ("Bash(./deploy.sh)", None),
            ("Read", None),
        ] {
            let resolved = resolve_relative_deny_rule(rule, root)
                .or_else(|| resolve_source_relative_rule(rule, root));
            assert_eq!(resolved.as_deref(), expected, "{rule}");
        }
    }

    #[test]
    fn a_list_is_split_outside_parentheses() {
        let rules: Vec<_> = split_rule_list("WebFetch,Read(a b,c) Edit(d), Bash").collect();
        assert_eq!(rules, ["Read(a b,c)", "Edit(d)"]);
    }
}
