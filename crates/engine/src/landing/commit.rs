//! Creates the commit for a change, with the hooks and the signing of the user's own `git commit`.

use std::collections::HashSet;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::host::LandingHost;
use super::sandboxed_hooks::{HookResult, run_sandboxed_hooks};
use super::target::BranchTarget;
use crate::slots::{Slot, TaskContext};
use crate::source::generate_change_id;
use tickoff_core::github::neutralize_closing_keywords;
use tickoff_core::outcome::Rejection;
use tickoff_core::plan::trailers::CHANGE_TRAILER;
use tickoff_sys::fs;
use tickoff_sys::git::{Oid, Repo, format_tree_revision};
use tickoff_sys::process::{CommandResult, ProcessExit};
use tickoff_util::command_output::CommandOutput;
use tickoff_util::diagnostic::error_with_hint;
use tickoff_util::text::format_list;

/// The hooks that can change or reject a commit. Other hooks, such as `reference-transaction`, would
/// mistake the slot's branch for the user's.
const COMMIT_HOOKS: [&str; 3] = ["pre-commit", "prepare-commit-msg", "commit-msg"];
/// This hook may publish the commit, so it runs only after the commit has landed.
const POST_COMMIT: &str = "post-commit";

pub struct CommitSpec<'a> {
    pub parent: &'a Oid,
    pub tree: &'a Oid,
    pub message: &'a str,
    /// Whether a check will run on the commit, and with it the setup.
    pub will_be_checked: bool,
}

pub enum CommitResult {
    Created(Oid),
    /// A hook has rejected the commit, or the setup that the hooks need has failed.
    Rejected {
        rejection: Rejection,
        /// The tree as the hooks have left it, with the parent's version of the plan.
        rewritten_tree: Option<Oid>,
    },
}

/// The result of running the commit hooks and `git commit` in a slot.
enum SlotCommit {
    Created(Oid),
    RejectedByHook(CommandOutput),
}

/// Creates the commit for `spec`, with the trailer that identifies a change of tickets if it needs one.
pub async fn create_commit(
    target: &BranchTarget,
    spec: &CommitSpec<'_>,
    host: &mut impl LandingHost,
    context: &TaskContext<'_>,
) -> Result<CommitResult> {
    if target.source.as_outside_tracker().is_none() {
        return create_commit_with_hooks(target, spec, host, context).await;
    }
    // Unlike a title in a plan file, that of a ticket can have any author.
    let message = neutralize_closing_keywords(spec.message);
    let message = format!("{message}{CHANGE_TRAILER}: {}\n", generate_change_id());
    let spec = CommitSpec { message: &message, ..*spec };
    let result = Box::pin(create_commit_with_hooks(target, &spec, host, context)).await?;
    // Without its trailers, the task would still be open after it has landed.
    let trailers = message.trim_end().rsplit("\n\n").next().unwrap_or_default();
    if let CommitResult::Created(commit) = &result
        && !String::from_utf8_lossy(&target.repo.objects.read_object(commit).await?)
            .contains(trailers)
    {
        return Err(error_with_hint(
            "a commit hook has changed the trailers by which tickoff knows that a ticket is done",
            "make the hook keep the lines that start with `Tickoff-` together",
        ));
    }
    Ok(result)
}

/// Uses a check slot only if a hook, the setup or signing needs one.
async fn create_commit_with_hooks(
    target: &BranchTarget,
    spec: &CommitSpec<'_>,
    host: &mut impl LandingHost,
    context: &TaskContext<'_>,
) -> Result<CommitResult> {
    let &CommitSpec { parent, tree, .. } = spec;
    let repo = &*target.repo;
    let has_hooks = repo.has_hooks_in_config() || has_hook_files(repo, tree, &COMMIT_HOOKS).await?;
    // The setup may install hooks, as Husky does.
    let may_have_hooks = repo.get_relative_hooks_directory().is_some();
    let needs_setup = has_hooks || host.has_setup() && (may_have_hooks || !spec.will_be_checked);
    let is_signing_enabled = repo.get_bool_setting("commit.gpgsign") == Some(true);
    tracing::debug!(%tree, has_hooks, needs_setup, is_signing_enabled, "creating a commit");
    if !needs_setup && !is_signing_enabled {
        return Ok(CommitResult::Created(
            commit_without_hooks(repo, tree, &[parent], spec.message).await?,
        ));
    }
    let commit_with_slot = async |slot: &mut Slot| {
        if needs_setup && let Some(rejection) = slot.reset(parent, tree, context).await? {
            return Ok(CommitResult::Rejected { rejection, rewritten_tree: None });
        }
        // This also reverts the setup's changes to tracked files, which a hook could stage.
        slot.reset_without_setup(parent, tree, context).await?;
        if !has_hooks
            && !is_signing_enabled
            && find_slot_hooks(repo, slot, &COMMIT_HOOKS).is_empty()
        {
            let commit = commit_without_hooks(repo, tree, &[parent], spec.message).await?;
            slot.mark_checked_out(&commit);
            return Ok(CommitResult::Created(commit));
        }
        slot.mark_used()?;
        let output = match commit_in_slot(repo, slot, spec, context).await? {
            SlotCommit::Created(commit) => return Ok(CommitResult::Created(commit)),
            SlotCommit::RejectedByHook(output) => output,
        };
        let rewritten_tree = slot.capture_tree(parent, target.plan_path()).await?;
        ensure_hooks_allow_branch(repo, slot, spec, &output, context).await?;
        Ok(CommitResult::Rejected { rejection: Rejection::Hook { output }, rewritten_tree })
    };
    host.with_check_slot(commit_with_slot).await
}

/// Runs the user's `post-commit` hook for `commit`, which has landed. Like git, it ignores the hook's
/// exit code.
pub async fn run_post_commit_hook(
    target: &BranchTarget,
    commit: &Oid,
    host: &mut impl LandingHost,
    context: &TaskContext<'_>,
) -> Result<()> {
    let repo = &*target.repo;
    let tree = format_tree_revision(commit);
    let has_hook =
        repo.has_hooks_in_config() || has_hook_files(repo, &tree, &[POST_COMMIT]).await?;
    if !has_hook || !target.runs_hooks {
        return Ok(());
    }
    let run_hook = async |slot: &mut Slot| {
        slot.reset(commit, &tree, context).await?;
        slot.mark_used()?;
        let hooks = wrap_hooks(repo, slot, &[POST_COMMIT])?;
        let mut command = slot.git().build_user_command();
        command.arg("-c").arg(format_hooks_setting(hooks.as_deref()));
        command.args(["hook", "run", "--ignore-missing", POST_COMMIT]);
        context.run_command(POST_COMMIT, &command, slot.get_spawn_context()).await.map(drop)
    };
    host.with_check_slot(run_hook).await
}

/// Returns whether the user's checkout or `tree` has one of the hooks with these `names`.
async fn has_hook_files(repo: &Repo, tree: &Oid, names: &[&str]) -> Result<bool> {
    if !find_hooks(&repo.hooks_directory, names).is_empty() {
        return Ok(true);
    }
    let Some(directory) = repo.get_relative_hooks_directory() else { return Ok(false) };
    for name in names {
        if repo.objects.find_entry(tree, &directory.join(name)).await?.is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Fails if a hook that rejected `spec` with `output` accepts it on a detached HEAD. No repair can
/// satisfy a hook that forbids commits on the target branch.
async fn ensure_hooks_allow_branch(
    repo: &Repo,
    slot: &mut Slot,
    spec: &CommitSpec<'_>,
    output: &CommandOutput,
    context: &TaskContext<'_>,
) -> Result<()> {
    let branch = repo.branch_name();
    let text = output.excerpt.to_lowercase();
    let mut words = text.split(|c: char| c.is_whitespace() || "'\"`.,:;!".contains(c));
    if !text.contains("branch") && !words.any(|word| word == branch.to_lowercase()) {
        return Ok(());
    }
    slot.reset_without_setup(spec.parent, spec.tree, context).await?;
    slot.mark_used()?;
    slot.detach_head(spec.parent)?;
    if let SlotCommit::RejectedByHook(_) = commit_in_slot(repo, slot, spec, context).await? {
        return Ok(());
    }
    let message =
        format!("a commit hook forbids commits on the branch {branch}\n{}", output.format_tail());
    Err(error_with_hint(message, "switch to another branch, or pass --branch NAME"))
}

/// Creates the same commit as `git commit` would, without scanning a working directory.
pub async fn commit_without_hooks(
    repo: &Repo,
    tree: &Oid,
    parents: &[&Oid],
    message: &str,
) -> Result<Oid> {
    let is_signed = repo.get_bool_setting("commit.gpgsign") == Some(true);
    let options = parents.iter().flat_map(|parent| ["-p", parent.as_str()]);
    let options = options.chain(is_signed.then_some("--gpg-sign"));
    let arguments = list_config_arguments(repo).chain(["commit-tree"]).chain(options);
    let call = repo.git.command(arguments).arg(tree);
    call.input(message).read_text().await
}

/// Runs `git commit` in `slot`, which must contain the tree of `spec`.
async fn commit_in_slot(
    repo: &Repo,
    slot: &mut Slot,
    &CommitSpec { tree, message, .. }: &CommitSpec<'_>,
    context: &TaskContext<'_>,
) -> Result<SlotCommit> {
    let mut hooks = wrap_hooks(repo, slot, &COMMIT_HOOKS)?;
    let has_hooks = hooks.is_some() || repo.has_hooks_in_config();
    let message_file = slot.git_dir().join("TICKOFF_MSG");
    fs_err::write(&message_file, message)?;
    if slot.get_spawn_context().sandbox.is_some() {
        // `git commit` must not run them again, outside the sandbox.
        let hooks = hooks.take();
        let result =
            run_sandboxed_hooks(repo, slot, tree, hooks.as_deref(), &message_file, context);
        if let HookResult::Rejected(output) = result.await? {
            return Ok(SlotCommit::RejectedByHook(output));
        }
    }
    let mut command = slot.git().build_user_command();
    command.args(list_config_arguments(repo));
    command.arg("-c").arg(format_hooks_setting(hooks.as_deref()));
    command
        .args(["commit", "--quiet", "--allow-empty", "--cleanup=whitespace", "--file"])
        .arg(message_file);
    let spawn_context = slot.get_spawn_context().without_sandbox();
    match context.run_command("commit", &command, spawn_context).await? {
        // git exits with 1 when a hook rejects the commit, and with 128 when it cannot sign or write.
        CommandResult::Failed(ProcessExit::Code(1), output) => {
            return Ok(SlotCommit::RejectedByHook(output));
        }
        command_result => command_result.ensure_passed(
            "git commit",
            "make sure that commit signing and your hooks work without a terminal",
        )?,
    }
    let commit = slot.export_head().await?;
    if has_hooks {
        ensure_no_foreign_files(repo, slot, tree, &commit).await?;
    } else {
        slot.mark_checked_out(&commit);
    }
    Ok(SlotCommit::Created(commit))
}

fn format_hooks_setting(directory: Option<&Path>) -> OsString {
    let mut setting = OsString::from("core.hooksPath=");
    setting.push(directory.unwrap_or(Path::new("/dev/null")));
    setting
}

/// Returns `-c` arguments for the checkout's commit settings, some of which may depend on its git
/// directory or its branch.
fn list_config_arguments(repo: &Repo) -> impl Iterator<Item = &str> {
    repo.list_commit_settings()
        .chain(["i18n.commitEncoding=UTF-8"])
        .flat_map(|setting| ["-c", setting])
}

/// Returns the hooks with these `names`. Hooks in the work tree are taken from `slot`, because a hook
/// may locate the project from its own path.
fn find_slot_hooks(repo: &Repo, slot: &Slot, names: &[&str]) -> Vec<PathBuf> {
    match repo.get_relative_hooks_directory() {
        Some(directory) => find_hooks(&slot.directory().join(directory), names),
        None => find_hooks(&repo.hooks_directory, names),
    }
}

fn find_hooks(directory: &Path, names: &[&str]) -> Vec<PathBuf> {
    let is_executable = |path: &PathBuf| {
        path.is_file() && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok()
    };
    names.iter().map(|name| directory.join(name)).filter(is_executable).collect()
}

/// Returns a directory of scripts that call the user's hooks with these `names`, if there are any.
/// git exports `GIT_DIR`, with which a hook's `cd web && git add .` would treat `web` as the root.
fn wrap_hooks(repo: &Repo, slot: &Slot, names: &[&str]) -> Result<Option<PathBuf>> {
    let hooks = find_slot_hooks(repo, slot, names);
    if hooks.is_empty() {
        return Ok(None);
    }
    let wrappers = slot.git_dir().join("tickoff-hooks");
    fs::remove_path(&wrappers)?;
    fs_err::create_dir(&wrappers)?;
    for hook in hooks {
        let wrapper = wrappers.join(hook.file_name().unwrap_or_default());
        let quoted = shlex::bytes::try_quote(hook.as_os_str().as_bytes())?;
        fs_err::write(
            &wrapper,
            [b"#!/bin/sh\nunset GIT_DIR GIT_WORK_TREE\nexec ", &*quoted, b" \"$@\"\n"].concat(),
        )?;
        fs_err::set_permissions(wrapper, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
    }
    Ok(Some(wrappers))
}

/// Fails if `commit` has content that is in neither `tree` nor `slot`. A hook may rewrite files and
/// stage them, but such content comes from another directory and does not belong to the task.
async fn ensure_no_foreign_files(repo: &Repo, slot: &Slot, tree: &Oid, commit: &Oid) -> Result<()> {
    let unstaged = slot
        .git()
        .command(["diff", "-z", "--name-only", "--no-renames", "--no-ext-diff"])
        .read_paths()
        .await?;
    let unstaged: HashSet<_> = unstaged.into_iter().collect();
    let changes = repo.objects.diff_trees(tree, commit).await?;
    let foreign = changes.iter().filter(|change| {
        unstaged.contains(&change.path)
            || change.new.is_absent() && slot.directory().join(&change.path).is_file()
    });
    let foreign: Vec<_> = foreign.map(|change| change.path.to_string_lossy()).collect();
    if foreign.is_empty() {
        return Ok(());
    }
    let message =
        format!("a commit hook staged other content than the task's for {}", format_list(&foreign));
    Err(error_with_hint(
        message,
        "make the hook use its working directory, which git sets, instead of a directory derived from its own path",
    ))
}
