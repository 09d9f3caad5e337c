"""The bare repositories behind the mock, and the three merge methods."""

from __future__ import annotations

import os
import subprocess
import tempfile
from functools import cache
from pathlib import Path

ENVIRONMENT = {
    **os.environ,
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_AUTHOR_NAME": "GitHub",
    "GIT_AUTHOR_EMAIL": "noreply@github.localhost",
    "GIT_COMMITTER_NAME": "GitHub",
    "GIT_COMMITTER_EMAIL": "noreply@github.localhost",
}


def try_git(directory: Path, *arguments: str) -> str | None:
    """Returns the standard output, or `None` if git fails."""
    command = ["git", "-C", str(directory), *arguments]
    result = subprocess.run(command, capture_output=True, text=True, check=False, env=ENVIRONMENT)
    return result.stdout.strip() if result.returncode == 0 else None


def run_git(directory: Path, *arguments: str) -> str:
    output = try_git(directory, *arguments)
    if output is None:
        raise RuntimeError(f"git {arguments} failed in {directory}")
    return output


def read_branches(directory: Path) -> dict[str, str]:
    output = try_git(directory, "show-ref", "--heads") or ""
    pairs = map(str.split, output.splitlines())
    return {name.removeprefix("refs/heads/"): commit for commit, name in pairs}


@cache
def is_ancestor(directory: Path, ancestor: str, descendant: str) -> bool:
    return try_git(directory, "merge-base", "--is-ancestor", ancestor, descendant) is not None


@cache
def merge_trees(directory: Path, base: str, head: str) -> str | None:
    """Returns the merged tree of two commit ids, or `None` if they conflict."""
    return try_git(directory, "merge-tree", "--write-tree", base, head)


def rebase_commits(directory: Path, base: str, head: str) -> str | None:
    """Like GitHub, always creates new commits, and drops those that were empty."""
    with tempfile.TemporaryDirectory() as worktree:
        run_git(directory, "worktree", "add", "--detach", worktree, head)
        output = try_git(Path(worktree), "rebase", "--force-rebase", "--no-keep-empty", base)
        tip = None if output is None else run_git(Path(worktree), "rev-parse", "HEAD")
    run_git(directory, "worktree", "prune")
    return tip


def commit_merge(
    directory: Path, base: str, head: str, message: str, *, is_squash: bool
) -> str | None:
    if not (tree := merge_trees(directory, base, head)):
        return None
    parents = ["-p", base] if is_squash else ["-p", base, "-p", head]
    return run_git(directory, "commit-tree", tree, *parents, "-m", message)


def list_messages(directory: Path, base: str, head: str) -> list[str]:
    output = run_git(directory, "log", "--reverse", "--format=%B%x00", f"{base}..{head}")
    return [message.strip() for message in output.split("\0")[:-1]]
