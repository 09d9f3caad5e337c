"""Reads, creates and checks commits in a project's own repository, without tickoff."""

import hashlib
import json
import subprocess
import tarfile
from dataclasses import asdict, dataclass
from functools import lru_cache
from io import BytesIO
from pathlib import Path

from repos import run_git, write_files

from .failure import Edits, Files
from .project import Project, write_json

# A fault can cause an endless loop. CPU time, unlike a timeout, does not depend on the load.
RESOURCE_LIMITS = "ulimit -t 20; ulimit -d 4000000; ulimit -f 400000"
MAX_OUTPUT_BYTES = 500_000


@dataclass(frozen=True)
class CheckResult:
    has_passed: bool
    output: str


class Repository:
    def __init__(self, project: Project, clone: Path) -> None:
        self.path = project.repo
        self.cache_directory = project.directory / "checks"
        self.cache_directory.mkdir(parents=True, exist_ok=True)
        run_git(project.directory, "init", "-q", self.path)
        run_git(self.path, "fetch", "-q", "--no-tags", clone.resolve(), "+HEAD:refs/history")

    def resolve_revision(self, revision: str) -> str:
        return run_git(self.path, "rev-parse", revision).strip()

    def read_files(self, commit: str) -> Files:
        return read_text_files(self.path, commit)

    def create_commit(self, parent: str, edits: Edits) -> str:
        if not edits:
            return parent
        self._check_out(parent)
        write_files(self.path, edits)
        run_git(self.path, "add", "-f", "--", *edits)
        run_git(self.path, "commit", "-q", "--allow-empty", "-m", "Edit")
        commit = self.resolve_revision("HEAD")
        run_git(self.path, "update-ref", f"refs/edits/{commit}", commit)
        return commit

    def run_check(self, commit: str, check: str) -> CheckResult:
        """Runs `check` on `commit`, unless the result for its tree is cached."""
        key = self.resolve_revision(f"{commit}^{{tree}}") + check
        cache_path = self.cache_directory / f"{hashlib.sha1(key.encode()).hexdigest()}.json"
        if cache_path.exists():
            return CheckResult(**json.loads(cache_path.read_text()))
        self._check_out(commit)
        with (self.cache_directory / "output.log").open("w+b") as log:
            process = subprocess.run(
                ["sh", "-c", f"{RESOURCE_LIMITS}; export NO_COLOR=1; {check}"],
                cwd=self.path,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                check=False,
            )
            log.seek(0)
            output = log.read(MAX_OUTPUT_BYTES).decode(errors="replace")
        result = CheckResult(process.returncode == 0, output)
        write_json(cache_path, asdict(result))
        return result

    def _check_out(self, commit: str) -> None:
        run_git(self.path, "checkout", "-qf", "--detach", commit)
        # Cargo validates its build directory, whereas stale bytecode could hide an edit.
        run_git(self.path, "clean", "-qfdx", "--exclude=/target")


@lru_cache(maxsize=256)
def read_text_files(repo: Path, commit: str) -> Files:
    """Returns the files of `commit`. Bytes that are not UTF-8 are replaced."""
    archive_bytes = subprocess.check_output(["git", "archive", commit], cwd=repo)
    with tarfile.open(fileobj=BytesIO(archive_bytes)) as archive:
        return {
            member.name: content.read().decode(errors="replace")
            for member in archive
            if member.isfile() and (content := archive.extractfile(member))
        }
