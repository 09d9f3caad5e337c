//! Checks out a slot's submodules, and finds changes in them, which a commit would not include.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::Path;

use anyhow::Result;

use super::TaskContext;
use tickoff_sys::git::Git;
use tickoff_sys::process::SpawnContext;

const GITMODULES: &[&str] = &["--file", ".gitmodules"];

/// An invalid value for `push.recurseSubmodules`. Only `git push` reads that key, so every push
/// fails with this text, regardless of the remote, the hooks and the options.
pub const PUSH_REJECTION_MESSAGE: &str = "tickoff lands your work, so do not push from this clone";

pub fn has_submodules(git: &Git) -> bool {
    git.work_tree.join(".gitmodules").exists()
}

/// Checks out the submodule commits in the slot's index. `user_git_dir` contains the user's clones.
pub async fn update_submodules(
    git: &Git,
    user_git_dir: &Path,
    spawn_context: SpawnContext,
    context: &TaskContext<'_>,
) -> Result<()> {
    clone_from_checkout(git, user_git_dir, &spawn_context, context).await?;
    let mut command = git.build_user_command();
    // The modes `merge` and `rebase` never move backwards. `--checkout` would also override `none`.
    let mut update_modes =
        HashMap::<_, _>::from_iter(read_submodule_settings(git, GITMODULES, "update").await?);
    update_modes.extend(read_submodule_settings(git, &[], "update").await?);
    for (name, _) in update_modes.iter().filter(|(_, mode)| *mode != "none") {
        command.args(["-c", &format!("submodule.{name}.update=checkout")]);
    }
    command.args(["submodule", "--quiet", "update", "--init", "--recursive", "--force"]);
    let hint = "make the submodule's URL reachable, or exclude it with `git config submodule.NAME.update none`";
    context
        .run_command("submodules", &command, spawn_context)
        .await?
        .ensure_passed("checking out submodules", hint)?;
    git.command(["submodule", "--quiet", "foreach", "--recursive", "git clean -ffdq"]).run().await
}

/// Clones each missing submodule, at any depth, from the user's clone under `user_git_dir`. Those
/// need no network, and have the commits that were never pushed.
async fn clone_from_checkout(
    git: &Git,
    user_git_dir: &Path,
    spawn_context: &SpawnContext,
    context: &TaskContext<'_>,
) -> Result<()> {
    for (name, path) in list_submodules(git).await? {
        let user_clone = user_git_dir.join("modules").join(&name);
        let submodule = Git::new(&git.work_tree.join(&path));
        let is_checked_out = || submodule.work_tree.join(".git").exists();
        if !user_clone.join("HEAD").exists() || is_checked_out() {
            continue;
        }
        let mut url = OsString::from(format!("submodule.{name}.url="));
        url.push(&user_clone);
        let mut command = git.build_user_command();
        command.args(["-c", "protocol.file.allow=always"]);
        command.args(["-c", &format!("submodule.{name}.active=true")]).arg("-c").arg(url);
        command.args(["submodule", "--quiet", "update", "--checkout", "--", &path]);
        // A failure is ignored, because `update_submodules` retries this submodule and reports it.
        context
            .run_command(
                "submodules",
                &command,
                SpawnContext { directory: git.work_tree.clone(), ..spawn_context.clone() },
            )
            .await?;
        if is_checked_out() {
            // The submodule's remote is the user's clone, where a commit would count as published.
            submodule
                .command(["config", "push.recurseSubmodules", PUSH_REJECTION_MESSAGE])
                .run()
                .await?;
            if has_submodules(&submodule) {
                Box::pin(clone_from_checkout(&submodule, &user_clone, spawn_context, context))
                    .await?;
            }
        }
    }
    Ok(())
}

/// Returns the submodules that have uncommitted changes, or unpushed commits that `base` lacks.
pub async fn list_modified_submodules(git: &Git, base: &str) -> Result<Vec<String>> {
    let script = format!(
        r#"base_commit=$(git -C "$toplevel" rev-parse -q --verify "{base}:$sm_path")
        if [ -n "$(git status --porcelain -unormal --ignore-submodules=none; git rev-list -1 --ignore-missing HEAD --not --remotes --tags $base_commit)" ]
        then echo "$sm_path"; fi"#
    );
    let output = git.command(["submodule", "--quiet", "foreach", &script]).read_text().await?;
    let mut paths: Vec<_> = output.lines().map(str::to_owned).collect();
    // `git submodule foreach` and `git add` both skip a submodule that is not checked out.
    for (_, path) in list_submodules(git).await? {
        let directory = git.work_tree.join(&path);
        if !directory.join(".git").exists()
            && directory.read_dir().is_ok_and(|mut entries| entries.next().is_some())
            && git
                .read_index_entry(Path::new(&path))
                .await?
                .is_some_and(|entry| entry.is_submodule())
        {
            paths.push(path);
        }
    }
    Ok(paths)
}

/// Returns the name and path of each submodule in `.gitmodules`.
pub async fn list_submodules(git: &Git) -> Result<Vec<(String, String)>> {
    read_submodule_settings(git, GITMODULES, "path").await
}

/// Returns each submodule's name and its value for `key`. `source` holds the `git config` options
/// that select a file; if it is empty, git's configuration is read.
async fn read_submodule_settings(
    git: &Git,
    source: &[&str],
    key: &str,
) -> Result<Vec<(String, String)>> {
    let pattern = format!(r"^submodule\..*\.{key}$");
    let command = git.command([&["config", "-z"], source, &["--get-regexp", &pattern]].concat());
    let output =
        String::from_utf8_lossy(&command.run_with_exit_codes(&[1]).await?.stdout).into_owned();
    let parse_entry = |entry: &str| {
        let (name, value) = entry.strip_prefix("submodule.")?.split_once(&format!(".{key}\n"))?;
        Some((name.to_owned(), value.to_owned()))
    };
    Ok(output.split('\0').filter_map(parse_entry).collect())
}
