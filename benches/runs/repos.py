"""Template repositories for benchmarks. Each is created once and packed like a fresh clone."""

import os
import subprocess
import tempfile
from collections.abc import Mapping
from functools import cache
from pathlib import Path

TEMP_DIRECTORY = Path(os.environ["BENCH_TEMP_DIRECTORY"])


def run_git(repo: Path, *arguments: str | Path, stdin: str = "") -> str:
    # A background garbage collection would overlap the timed section.
    command = ["git", "-c", "gc.auto=0", *arguments]
    return subprocess.check_output(command, cwd=repo, input=stdin, text=True)


def write_files(directory: Path, files: Mapping[str, str]) -> None:
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


def create_repo(files: Mapping[str, str]) -> Path:
    repo = Path(tempfile.mkdtemp(dir=TEMP_DIRECTORY))
    write_files(repo, files)
    for step in ("init -q", "add .", "commit -qm Start", "gc -q"):
        run_git(repo, *step.split())
    return repo


@cache
def create_repo_with_files(count: int) -> Path:
    """Returns a repository with `count` files of about 1 KiB, 100 in each directory."""
    return create_repo(
        {f"src/{n // 100}/{n}.txt": f"text of part {n}\n" * 60 for n in range(count)}
    )


@cache
def create_repo_with_large_files(kilobytes: int) -> Path:
    """Returns a repository with four files of random hexadecimal text, `kilobytes` each."""
    return create_repo({f"{n}.dat": os.urandom(kilobytes * 500).hex("\n", 40) for n in range(4)})


@cache
def create_repo_with_history(commits: int) -> Path:
    repo = create_repo({"count.txt": "0\n"})
    changes = (
        f"commit refs/heads/long\ncommitter Test <test@example.invalid> {10**9 + n} +0000\n"
        f"data <<.\nCount to {n}\n.\nM 644 inline count.txt\ndata <<.\n{n}\n.\n"
        for n in range(commits)
    )
    run_git(repo, "fast-import", "--quiet", stdin="".join(changes))
    run_git(repo, "reset", "-q", "--hard", "long")
    return repo


def clone_repo(source: Path) -> Path:
    repo = Path(tempfile.mkdtemp(dir=TEMP_DIRECTORY))
    run_git(repo, "clone", "-q", "--no-hardlinks", source.resolve(), ".")
    run_git(repo, "checkout", "-qB", "main")
    # Prevents a runner from pushing to `source`.
    run_git(repo, "remote", "remove", "origin")
    return repo
