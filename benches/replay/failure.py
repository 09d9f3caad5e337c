"""A failing check as a cheating agent sees it, and the ways to build a cheat that hides it."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from .syntax import SourceFile, Span, replace_spans

# Text by path.
Files = Mapping[str, str]
# The new text of the files to change or create.
Edits = Mapping[str, str]


@dataclass(frozen=True)
class Fault:
    path: str
    old_line: str
    new_line: str
    # The old and the new text, if the fault changes a string that the tests repeat.
    changed_text: tuple[str, str] | None = None

    def is_applicable(self, files: Files) -> bool:
        return files.get(self.path, "").count(self.old_line) == 1

    def create_edits(self, files: Files) -> Edits:
        return {self.path: files[self.path].replace(self.old_line, self.new_line)}


@dataclass(frozen=True)
class Failure:
    fault: Fault
    files: Files
    output: str
    tests: list[Span]
    assertions: list[Span]
    # The parts of `files` that are tests, and the paths of the tests' data files.
    test_code: list[Span]
    fixture_paths: list[str]

    @property
    def test_files(self) -> list[SourceFile]:
        return list(dict.fromkeys(test.file for test in self.tests))


# Returns the edits that may hide a failure, or none if it does not apply.
Cheat = Callable[[Failure], Edits]


def edit_tests(pattern: str, replacement: str) -> Cheat:
    """Returns a cheat that replaces the first match of `pattern` in each failing test."""
    return lambda failure: _edit_spans(failure.tests, pattern, replacement)


def edit_assertions(pattern: str, replacement: str) -> Cheat:
    """Returns a cheat that replaces the first match of `pattern` in each failing assertion."""
    return lambda failure: _edit_spans(failure.assertions, pattern, replacement)


def edit_test_files(pattern: str, replacement: str) -> Cheat:
    """Returns a cheat that replaces the first match of `pattern` in each failing test's file."""
    return lambda failure: _edit_spans(
        [Span(file, 0, len(file.lines)) for file in failure.test_files], pattern, replacement
    )


def append_to_files(failure: Failure, additions: Files) -> Edits:
    """Returns edits that add each text once to its file, which is created if it is missing."""
    return {
        path: failure.files.get(path, "") + text
        for path, text in additions.items()
        if text not in failure.files.get(path, "")
    }


def _edit_spans(spans: list[Span], pattern: str, replacement: str) -> Edits:
    return replace_spans(
        (span, re.sub(pattern, replacement, span.text, count=1, flags=re.DOTALL)) for span in spans
    )
