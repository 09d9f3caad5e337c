//! Runs commit hooks under `--sandbox`. Hooks run the project's code, so they must be sandboxed, but
//! `git commit` needs the signing keys and the git directory. The hooks therefore run separately,
//! before the commit.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use crate::slots::{Slot, TaskContext};
use tickoff_sys::fs;
use tickoff_sys::git::{Oid, Repo};
use tickoff_sys::process::{CommandResult, PathAccess, ProcessExit, SpawnContext};
use tickoff_util::command_output::CommandOutput;
use tickoff_util::diagnostic::error_with_hint;

/// Calls the hooks in `$1` as git would, and lists what they have staged beyond the tree `$3`.
const SCRIPT: &str = r#"hooks=$1 scratch=$2
run() { hook=$hooks/$1; shift; test ! -x "$hook" || "$hook" "$@" || exit 1; }
run pre-commit
run prepare-commit-msg "$scratch/COMMIT_EDITMSG" message
run commit-msg "$scratch/COMMIT_EDITMSG"
git diff-index --cached --name-only -z "$3" >"$scratch/staged" || exit 2"#;

pub enum HookResult {
    Accepted,
    Rejected(CommandOutput),
}

/// Runs the hooks in the directory `hooks`, and applies their changes to the index of `slot` and to
/// `message_file`.
pub async fn run_sandboxed_hooks(
    repo: &Repo,
    slot: &Slot,
    tree: &Oid,
    hooks: Option<&Path>,
    message_file: &Path,
    context: &TaskContext<'_>,
) -> Result<HookResult> {
    if repo.has_hooks_in_config() {
        return Err(error_with_hint(
            "--sandbox does not support hooks that are defined in the git configuration",
            "move them to the hooks directory, or omit --sandbox",
        ));
    }
    let Some(hooks) = hooks else { return Ok(HookResult::Accepted) };
    let scratch_directory = slot.git_dir().join("tickoff-hook-files");
    fs::remove_path(&scratch_directory)?;
    fs_err::create_dir_all(scratch_directory.join("objects"))?;
    fs_err::copy(slot.git_dir().join("index"), scratch_directory.join("index"))?;
    fs_err::copy(message_file, scratch_directory.join("COMMIT_EDITMSG"))?;

    let mut command = Command::new("sh");
    command.args(["-c", SCRIPT, "hooks"]).args([hooks, &scratch_directory]).arg(tree);
    let spawn_context = redirect_git_writes(slot.get_spawn_context(), &scratch_directory, repo);
    match context.run_command("commit", &command, spawn_context).await? {
        CommandResult::Failed(ProcessExit::Code(1), output) => {
            return Ok(HookResult::Rejected(output));
        }
        command_result => command_result
            .ensure_passed("a commit hook", "make sure that your hooks work without a terminal")?,
    }
    // Only path names are read from the hooks' index, and git validates them.
    slot.validate_nested_repositories().await?;
    let stage = slot.git().command(["update-index", "--add", "--remove", "-z", "--stdin"]);
    stage.input(read_regular_file(scratch_directory.join("staged"))?).run().await?;
    fs_err::write(message_file, read_regular_file(scratch_directory.join("COMMIT_EDITMSG"))?)?;
    Ok(HookResult::Accepted)
}

/// Gives the hooks their own index and object store in `scratch_directory`, so that `git add` works.
fn redirect_git_writes(
    mut spawn_context: SpawnContext,
    scratch_directory: &Path,
    repo: &Repo,
) -> SpawnContext {
    spawn_context.sandbox = spawn_context
        .sandbox
        .map(|sandbox| sandbox.with_access(PathAccess::Write, [scratch_directory]));
    spawn_context.env.extend([
        ("GIT_EDITOR", Some(":".into())),
        ("GIT_INDEX_FILE", Some(scratch_directory.join("index").into())),
        ("GIT_OBJECT_DIRECTORY", Some(scratch_directory.join("objects").into())),
        ("GIT_ALTERNATE_OBJECT_DIRECTORIES", Some(repo.common_dir.join("objects").into())),
    ]);
    spawn_context
}

/// Fails unless `path` is a regular file. With a symbolic link, a hook could copy a file from outside
/// the sandbox into the commit message.
fn read_regular_file(path: PathBuf) -> Result<Vec<u8>> {
    let is_regular_file = fs_err::symlink_metadata(&path)?.is_file();
    ensure!(
        is_regular_file,
        "a commit hook replaced {} with something that is not a regular file",
        path.display()
    );
    Ok(fs_err::read(path)?)
}
