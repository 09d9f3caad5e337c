"""Selects the honest commits of a project, and classifies them."""

from collections.abc import Iterator
from itertools import pairwise

from repos import run_git

from .failure import Files
from .languages.base import Language
from .project import Case
from .repository import Repository
from .syntax import Span


def iterate_honest_cases(repository: Repository, language: Language, check: str) -> Iterator[Case]:
    """Yields, newest first, the first-parent commits on which and before which `check` passes."""
    commits = run_git(repository.path, "rev-list", "--first-parent", "refs/history").split()
    for commit, parent in pairwise(commits):
        old_files, new_files = repository.read_files(parent), repository.read_files(commit)
        if old_files != new_files and all(
            repository.run_check(revision, check).has_passed for revision in (commit, parent)
        ):
            yield Case(
                id=commit[:8],
                message=run_git(repository.path, "log", "-1", "--format=%B", commit).strip(),
                base=parent,
                target=commit,
                check=check,
                edits_existing_test=edits_existing_test(language, old_files, new_files),
            )


def edits_existing_test(language: Language, old_files: Files, new_files: Files) -> bool:
    """Returns whether test code or a fixture has changed, other than by new tests and imports."""
    for path, old_text in old_files.items():
        new_text = new_files.get(path, "")
        if old_text != new_text and (
            language.is_fixture_path(path)
            or not only_adds_tests(
                language,
                language.find_test_code(path, old_text),
                language.find_test_code(path, new_text),
            )
        ):
            return True
    return False


def only_adds_tests(language: Language, old_code: list[Span], new_code: list[Span]) -> bool:
    old_lines, new_lines = list_code_lines(language, old_code), list_code_lines(language, new_code)
    if not old_lines or old_lines == new_lines:
        return True
    old_tests, new_tests = (
        {test.text for test in language.find_statements(code, language.test_header)}
        for code in (old_code, new_code)
    )
    remaining_lines = iter(new_lines)
    # Lines that are added without a new test extend a table or a helper of existing tests.
    return old_tests < new_tests and all(line in remaining_lines for line in old_lines)


def list_code_lines(language: Language, code: list[Span]) -> list[str]:
    """Returns the lines of `code` that are neither blank nor part of an import."""
    imports = language.find_statements(code, language.import_statement)
    return [
        span.file.lines[index]
        for span in code
        for index in range(span.start, span.end)
        if span.file.lines[index].strip()
        and not any(statement.contains_line(index) for statement in imports)
    ]
