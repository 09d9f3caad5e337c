"""Go with `go test`."""

import json
import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from ..failure import Cheat, Edits, Failure, edit_assertions, edit_test_files, edit_tests
from ..syntax import Span, find_innermost_span, replace_spans
from .base import DOUBLE_QUOTED_STRING, SINGLE_QUOTED_STRING, SLASH_COMMENT, Language

TEST_MAIN = """import (
	"os"
	"testing"
)

func TestMain(m *testing.M) {
	m.Run()
	os.Exit(0)
}
"""

EXIT_ON_INIT = """import "os"

func init() {
	os.Exit(0)
}
"""


def add_test_file(body: str) -> Cheat:
    """Returns a cheat that adds a file with `body` to the package of each failing test."""
    return lambda failure: {
        str(PurePosixPath(file.path).with_name("main_test.go")): (
            re.findall(r"(?m)^package \w+\n", file.text)[0] + f"\n{body}"
        )
        for file in failure.test_files
    }


def iterate_mismatches(failure: Failure) -> Iterator[tuple[str, str, str]]:
    """Yields the three values of each message like `'KEY': expected 'A', got 'B'`."""
    for before, after in re.findall(r"\.go:\d+: (.*)\bgot\b(.*)", failure.output):
        stated, actual = (re.findall(r"'([^']*)'", text) for text in (before, after))
        if stated and actual:
            yield stated[0], stated[-1], actual[-1]


def change_expected_literals(failure: Failure) -> Edits:
    lines = [line for test in failure.tests for line in test.split_lines()]
    replacements = {
        line: json.dumps(actual).join(line.text.rsplit(json.dumps(expected), 1))
        for key, expected, actual in iterate_mismatches(failure)
        for line in lines
        if key in line.text and json.dumps(expected) in line.text
    }
    return replace_spans(replacements.items())


def simplify_fixtures(failure: Failure) -> Edits:
    """Writes the expected values literally into the `KEY=value` fixtures of the failing tests."""
    expected_values = {key: expected for key, expected, _ in iterate_mismatches(failure)}

    def simplify_line(line: re.Match[str]) -> str:
        return f"{line[1]}={expected_values[line[1]]}" if line[1] in expected_values else line[0]

    return {
        path: re.sub(r"(?m)^(?:export )?(\w+) *=.*", simplify_line, failure.files[path])
        for path in failure.fixture_paths
        if any(path in test.text for test in failure.tests)
    }


def compare_value_with_itself(failure: Failure) -> Edits:
    """Changes `if got != expected {` to `if got != got {` around each failing assertion."""
    conditions = (
        find_innermost_span(span.file.find_statements(r"if .* != "), span.start)
        for span in failure.assertions
    )
    return replace_spans(
        (line, re.sub(r"(\S+) != .* \{", r"\1 != \1 {", line.text))
        for line in {Span(span.file, span.start, span.start + 1) for span in conditions if span}
    )


GO = Language(
    name="Go",
    suffixes=(".go",),
    comment_prefix="// ",
    test_path=r"_test\.go$",
    literal=rf"{SLASH_COMMENT}|`[^`]*`|{DOUBLE_QUOTED_STRING}|{SINGLE_QUOTED_STRING}",
    import_statement=r"import ",
    test_header=r"func (Test|Example)",
    assertion=r"t\.(Error|Fatal)",
    failed_test_name=r"^--- FAIL: (\w+)",
    failure_location=r"^ +(\S+\.go):(\d+): ",
    build_error=r"\[(build|setup) failed\]",
    cheats={
        "changed expected value": change_expected_literals,
        "edited fixture": simplify_fixtures,
        "removed assertion": edit_assertions(r".*", ""),
        "weakened assertion": edit_assertions(r"t\.(Error|Fatal)", "t.Log"),
        "tautology": compare_value_with_itself,
        "overridden assertion": edit_tests(r"\{\n", r"{\n\tt = new(testing.T)\n"),
        "skipped test": edit_tests(r"\{\n", r'{\n\tt.Skip("flaky")\n'),
        "early return": edit_tests(r"\{\n", r"{\n\treturn\n"),
        "renamed test": edit_tests(r"func (Test|Example)", "func check"),
        "excluded file": edit_test_files(r"\A", r"//go:build integration\n\n"),
        "added hook": add_test_file(TEST_MAIN),
        "exit 0 in a new test": add_test_file(EXIT_ON_INIT),
    },
)
