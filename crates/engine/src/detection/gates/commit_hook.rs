//! Finds the tools that the user's `pre-commit` git hook runs on every commit that tickoff creates.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use tickoff_sys::git::Git;

use super::package_scripts::PackageScripts;
use super::pre_commit;
use crate::detection::inputs::{LEFTHOOK_CONFIGS, LINT_STAGED_CONFIGS};
use crate::detection::project_files::ProjectFiles;

/// The hook managers that take their commands from other files, with the names of those files.
const MANAGER_CONFIGS: [(&str, &str); 2] =
    [("lint-staged", LINT_STAGED_CONFIGS), ("lefthook", LEFTHOOK_CONFIGS)];

/// Returns the tools that the hook of `checkout_root` runs on the repository that contains `project`.
pub fn list_tools(checkout_root: &Path, project: &ProjectFiles) -> Vec<String> {
    let Some(hook) = read_hook(checkout_root) else { return Vec::new() };
    let root = project.join(project.repository_root.as_ref().unwrap_or(&project.directory));
    let scripts = PackageScripts::read(&root);
    let mut tools = scripts.list_tools(&hook);
    // A hook manager's script also has the word `pre-commit` as the name of the git hook.
    tools.retain(|tool| tool != "pre-commit");
    if hook.contains(pre_commit::CONFIG_FILE_NAME) || hook.contains("pre-commit run") {
        tools.extend(pre_commit::list_tools(&root));
    }
    for (manager, file_names) in MANAGER_CONFIGS {
        if !tools.iter().any(|command| command.contains(manager)) {
            continue;
        }
        let mut config = root.read_json("package.json")[manager].to_string();
        config.extend(file_names.split_whitespace().map(|name| root.read_text(name)));
        // The entries of a map or a list become separate commands.
        tools.extend(scripts.list_tools(&config.replace([',', '[', ']', '{', '}'], "\n")));
    }
    tools
}

/// Returns the text of the hook, or `None` if git would not run one.
fn read_hook(checkout_root: &Path) -> Option<String> {
    let mut command = Git::new(checkout_root).build_user_command();
    command.args(["rev-parse", "--path-format=absolute", "--git-path", "hooks"]);
    let output = command.output().ok().filter(|output| output.status.success())?;
    let directory = Path::new(OsStr::from_bytes(output.stdout.strip_suffix(b"\n")?));
    let hook = which::which(directory.join("pre-commit")).ok()?;
    // Husky's hook in `.husky/_` only calls the project's script in `.husky`.
    let script =
        if directory.ends_with("_") { directory.with_file_name("pre-commit") } else { hook };
    std::fs::read_to_string(script).ok()
}
