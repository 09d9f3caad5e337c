"""Writes the record of one invocation of a runner, in the format that `record.rs` defines."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

DIRECTORY_VARIABLE = "TICKOFF_RECORD_DIRECTORY"
MAX_MESSAGE_LENGTH = 4000


def get_function_name(test_name: str) -> str:
    """Removes the parameters, which can differ between runs, from the name of a test."""
    return re.split(r"[\[ @]", test_name)[0]


def clean_text(text: str) -> str:
    """Shortens `text`, and escapes lone surrogates, which are not valid in UTF-8."""
    if len(text) > MAX_MESSAGE_LENGTH:
        half_length = MAX_MESSAGE_LENGTH // 2
        text = text[:half_length] + "\n…\n" + text[-half_length:]
    return text.encode("utf-8", "backslashreplace").decode()


class Record:
    """Results stay in memory until the end, because a test can replace any I/O function."""

    def __init__(self, directory: str, runner: str) -> None:
        with open(os.path.join(directory, "settings.json"), encoding="utf-8") as file:
            settings = json.load(file)
        self.directory = directory
        self.project_root: str = settings["project_root"]
        self.continues_after_failures: bool = settings["continues_after_failures"]
        self.has_selection = settings["selection"] is not None
        self.disables_early_stops = self.continues_after_failures or self.has_selection
        self.selected_functions = {
            (test["suite"], get_function_name(test["name"])) for test in settings["selection"] or []
        }
        self.selected_suites = {suite for suite, _ in self.selected_functions}
        self.cases: list[dict[str, object]] = []
        self.errors: list[str] = []
        self.has_failures = False
        self.is_abandoned = False
        self.process_id = os.getpid()
        self.path = os.path.join(directory, "records", os.urandom(8).hex() + ".jsonl")
        self.append_entries([{"start": {"runner": runner}}])

    @classmethod
    def start(cls, runner: str) -> Record | None:
        """Starts a record and hides the recorder from tests. Returns None inside another runner."""
        if DIRECTORY_VARIABLE not in os.environ:
            return None
        try:
            record = cls(os.environ[DIRECTORY_VARIABLE], runner)
        except OSError:
            return None  # The runner has another user id, or a sandbox of its own.
        del os.environ[DIRECTORY_VARIABLE]
        if "PATH" in os.environ:
            shim_directory = os.path.join(record.directory, "bin")
            paths = os.environ["PATH"].split(os.pathsep)
            os.environ["PATH"] = os.pathsep.join(path for path in paths if path != shim_directory)
        return record

    @contextmanager
    def abandon_on_error(self) -> Iterator[None]:
        """Leaves the verdict to the exit code if a runner's results have an unexpected form."""
        try:
            yield
        except Exception:  # noqa: BLE001
            self.is_abandoned = True

    def get_project_path(self, path: str) -> str | None:
        """Returns the absolute `path` relative to the project, if it is a source file in it."""
        prefix = os.path.join(self.project_root, "")
        path = os.path.normpath(path)
        is_source = path.startswith(prefix) and "/site-packages/" not in path[len(prefix) :]
        return path[len(prefix) :] if is_source else None

    def is_selected(self, suite: str, name: str) -> bool:
        return (suite, get_function_name(name)) in self.selected_functions

    def add_case(
        self, suite: str, name: str, status: str, message: str = "", location: str | None = None
    ) -> None:
        self.has_failures |= status == "failed"
        self.cases.append(
            {
                "id": {"suite": clean_text(suite), "name": clean_text(name)},
                "status": status,
                "message": clean_text(message),
                "location": location and clean_text(location),
            }
        )

    def add_error(self, message: str) -> None:
        self.errors.append(clean_text(message))

    def is_complete(self) -> bool:
        return not self.errors and not self.is_abandoned

    def can_ignore_failures(self) -> bool:
        return self.continues_after_failures and self.is_complete()

    def finish(self, explains_exit_code: bool) -> None:
        # A process that a test has forked can also reach the end of the run.
        if os.getpid() != self.process_id:
            return
        if self.is_abandoned:
            self.discard()
            return
        self.append_entries(
            [
                *({"case": case} for case in self.cases),
                *({"error": error} for error in self.errors),
                {"end": {"explains_exit_code": explains_exit_code}},
            ]
        )
        os.environ[DIRECTORY_VARIABLE] = self.directory

    def discard(self) -> None:
        os.remove(self.path)
        os.environ[DIRECTORY_VARIABLE] = self.directory

    def append_entries(self, entries: list[object]) -> None:
        with open(self.path, "a", encoding="utf-8") as file:
            file.writelines(json.dumps(entry) + "\n" for entry in entries)
