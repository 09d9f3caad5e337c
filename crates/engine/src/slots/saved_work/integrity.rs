//! Repairs refs under `refs/tickoff/` whose objects are missing. `git gc --prune=now` deletes
//! objects that no ref points at yet, and a ref to such an object makes `git fetch` and `git gc`
//! fail.

use anyhow::Result;

use tickoff_sys::git::{Git, Oid, Repo};
use tickoff_util::diagnostic::format_with_hint;

pub const ALL_REFS: &str = "refs/tickoff/";

pub struct SavedRef {
    pub name: String,
    pub commit: Oid,
}

/// Lists the refs that start with `prefix`. Reads no object, so a missing object is not an error.
pub async fn list_refs(git: &Git, prefix: &str) -> Result<Vec<SavedRef>> {
    let command = git.command(["for-each-ref", "--format=%(refname) %(objectname)", prefix]);
    let listing = command.read_text().await?;
    let pairs = listing.lines().filter_map(|line| line.split_once(' '));
    Ok(pairs.map(|(name, commit)| SavedRef { name: name.into(), commit: commit.into() }).collect())
}

/// Returns whether every object reachable from `revisions`, and from no branch, is present.
pub async fn has_all_objects<'a>(
    git: &Git,
    revisions: impl IntoIterator<Item = &'a Oid>,
) -> Result<bool> {
    let input: String = revisions.into_iter().map(|revision| format!("{revision}\n")).collect();
    let options = ["--objects", "--quiet", "--exclude-promisor-objects", "--stdin"];
    let command =
        git.command(["rev-list"].into_iter().chain(options).chain(["--not", "--branches"]));
    Ok(command.input(input).run_with_exit_codes(&[128]).await?.status.success())
}

/// Repairs or deletes each ref with missing objects. Returns a warning for each deleted one.
pub async fn repair_refs(repo: &Repo) -> Result<Vec<String>> {
    let git = &repo.git;
    let refs = list_refs(git, ALL_REFS).await?;
    if refs.is_empty() || has_all_objects(git, refs.iter().map(|saved| &saved.commit)).await? {
        return Ok(Vec::new());
    }
    // If a branch has missing objects, every ref would appear to be broken.
    if !has_all_objects(git, []).await? {
        return Ok(Vec::new());
    }
    let mut warnings = Vec::new();
    for SavedRef { name, commit } in &refs {
        if has_all_objects(git, [commit]).await? {
            continue;
        }
        // Both updates fail if another runner has saved since the listing.
        if let Some(rewritten) = rewrite_without_history(repo, commit).await {
            let result = git.command(["update-ref", name, &rewritten, commit]).run().await;
            tracing::debug!(reference = name, ?result, "removed the broken history of saved work");
        } else if git.command(["update-ref", "-d", name, commit]).run().await.is_ok() {
            let message = format!(
                "dropped {name}, because objects of its commit {commit:.12} are missing; its task will restart"
            );
            warnings
                .push(format_with_hint(message, "do not run `git gc --prune=now` during a run"));
        }
    }
    Ok(warnings)
}

/// Returns whether the objects of all `references` that exist are present.
pub async fn are_refs_complete(git: &Git, references: &[String]) -> Result<bool> {
    let refs = list_refs(git, ALL_REFS).await?;
    let selected = refs.iter().filter(|saved| references.contains(&saved.name));
    has_all_objects(git, selected.map(|saved| &saved.commit)).await
}

/// Returns a copy of `commit` with only its first parent, if that copy has no missing objects.
async fn rewrite_without_history(repo: &Repo, commit: &Oid) -> Option<Oid> {
    let text = String::from_utf8(repo.objects.read_object(commit).await.ok()?).ok()?;
    let (header, message) = text.split_once("\n\n")?;
    let find_field = |name| header.lines().find_map(|line| line.strip_prefix(name));
    let tree = find_field("tree ")?;
    let base = find_field("parent ")?.to_owned();
    let rewritten = repo.objects.write_commit(tree, &[&base], message).await.ok()?;
    has_all_objects(&repo.git, [&rewritten]).await.ok()?.then_some(rewritten)
}
