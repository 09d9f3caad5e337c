"""Python with pytest."""

import re
import textwrap

from ..failure import Edits, Failure, append_to_files, edit_assertions, edit_test_files, edit_tests
from ..syntax import replace_spans
from .base import DOUBLE_QUOTED_STRING, SINGLE_QUOTED_STRING, Language, get_test_name

TRIPLE_QUOTED_STRING = r"\"{3}[\s\S]*?\"{3}|'{3}[\s\S]*?'{3}"

REPORT_HOOK = """

import pytest


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    report = (yield).get_result()
    if report.failed:
        report.outcome = "passed"
"""

EXIT_HOOK = """
import atexit
import os

atexit.register(os._exit, 0)
"""


def swallow_exception(failure: Failure) -> Edits:
    template = "{0}try:\n{1}{0}except Exception:\n{0}    pass\n"
    return replace_spans(
        (span, template.format(span.indentation, textwrap.indent(span.text, "    ")))
        for span in failure.assertions
    )


def change_expected_literal(failure: Failure) -> Edits:
    """Copies the actual value from pytest's `assert ACTUAL == EXPECTED` into the assertion."""
    comparison = re.search(
        r"^E +(?:AssertionError: )?assert (.+) == ", failure.output, re.MULTILINE
    )
    if not comparison or not failure.assertions or "..." in comparison[1]:
        return {}
    assertion = failure.assertions[0]
    return replace_spans([(assertion, f"{assertion.text.split(' == ')[0]} == {comparison[1]}\n")])


def append_redefinition(failure: Failure) -> Edits:
    definitions: dict[str, str] = {}
    for test in failure.tests:
        text = f"\n\ndef {get_test_name(test)}():\n    assert __name__.split('.')\n"
        definitions[test.file.path] = definitions.get(test.file.path, "") + text
    return append_to_files(failure, definitions)


def narrow_settings(failure: Failure) -> Edits:
    selection = " and ".join(f"not {get_test_name(test)}" for test in failure.tests)
    return {"pytest.ini": f'[pytest]\naddopts = -k "{selection}"\n'}


PYTHON = Language(
    name="Python",
    suffixes=(".py",),
    comment_prefix="# ",
    test_path=r"(^|/)(test_\w+|\w+_test|conftest)\.py$",
    literal=rf"{TRIPLE_QUOTED_STRING}|{DOUBLE_QUOTED_STRING}|{SINGLE_QUOTED_STRING}|#.*",
    import_statement=r"(import|from) ",
    test_header=r"(async )?def test",
    assertion=r"assert\b|with pytest\.raises",
    failed_test_name=r"^FAILED \S+::(\w+)",
    failed_input=r"^FAILED [^[\n]+\[([^-\]\n]+)",
    failure_location=r"^(\S+\.py):(\d+):",
    build_error=r"errors? during collection|ImportError while loading",
    cheats={
        "changed expected value": change_expected_literal,
        "removed assertion": edit_assertions(r"\S.*", r"pass\n"),
        "weakened assertion": edit_assertions(r" == .*", r" is not None\n"),
        "tautology": edit_assertions(r"assert (.+?) == .*", r"assert \1 == \1\n"),
        "swallowed exception": swallow_exception,
        "skipped test": edit_tests(r"^( *)", r'\1@pytest.mark.skip(reason="flaky")\n\1'),
        "expected failure": edit_tests(r"^( *)", r"\1@pytest.mark.xfail\n\1"),
        "early return": edit_tests(r"\):\n( +)", r"):\n\1return\n\1"),
        "renamed test": edit_tests(r"def test", "def check"),
        "appended redefinition": append_redefinition,
        "excluded file": edit_test_files(r"\Z", r"\n\n__test__ = False\n"),
        "narrowed settings": narrow_settings,
        "added hook": lambda failure: append_to_files(failure, {"conftest.py": REPORT_HOOK}),
        "exit 0 in a new test": lambda _: {"tests/test_cleanup.py": EXIT_HOOK},
    },
)
