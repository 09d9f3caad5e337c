"""What the benchmark must know about a language and its test runner."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from ..failure import Cheat, Failure, Fault, Files
from ..syntax import SourceFile, Span, find_innermost_span

DOUBLE_QUOTED_STRING = r'"(?:\\.|[^"\\\n])*"'
SINGLE_QUOTED_STRING = r"'(?:\\.|[^'\\\n])*'"
SLASH_COMMENT = r"//.*|/\*[\s\S]*?\*/"

TEST_DIRECTORY = r"(^|/)(tests?|testdata|fixtures|__tests__|__snapshots__)/"
NON_LIBRARY_DIRECTORY = r"(^|/)(bench\w*|docs?|examples?|extras|fuzz|scripts|[\w-]*tools)/"


@dataclass(frozen=True)
class Language:
    name: str
    suffixes: tuple[str, ...]
    comment_prefix: str
    # Patterns for paths and code.
    test_path: str
    literal: str
    import_statement: str
    test_header: str
    assertion: str
    # Patterns for the runner's output. `failure_location` has the groups path and line number.
    failed_test_name: str | None
    failure_location: str
    build_error: str
    # By kind. `cheats.py` adds the kinds that are the same in all languages.
    cheats: Mapping[str, Cheat]
    # The first line of a block of tests inside a source file.
    inline_tests_header: str | None = None
    # Matches the input of a parametrized test in the line that reports its failure.
    failed_input: str | None = None

    def parse_file(self, path: str, text: str) -> SourceFile:
        return SourceFile(path, text, self.literal)

    def is_source_path(self, path: str) -> bool:
        excluded = f"{self.test_path}|{TEST_DIRECTORY}|{NON_LIBRARY_DIRECTORY}"
        return path.endswith(self.suffixes) and not re.search(excluded, path)

    def is_fixture_path(self, path: str) -> bool:
        return not path.endswith(self.suffixes) and bool(re.search(TEST_DIRECTORY, path))

    def find_test_code(self, path: str, text: str) -> list[Span]:
        if not path.endswith(self.suffixes):
            return []
        file = self.parse_file(path, text)
        if re.search(f"{self.test_path}|{TEST_DIRECTORY}", path):
            return [Span(file, 0, len(file.lines))]
        return file.find_statements(self.inline_tests_header) if self.inline_tests_header else []

    def find_statements(self, code: list[Span], pattern: str) -> list[Span]:
        return [
            statement
            for span in code
            for statement in span.file.find_statements(pattern)
            if span.contains_line(statement.start)
        ]

    def parse_failure(self, files: Files, output: str, fault: Fault) -> Failure:
        test_code = [span for item in files.items() for span in self.find_test_code(*item)]
        tests = self.find_statements(test_code, self.test_header)
        if self.failed_test_name:
            names = set(re.findall(self.failed_test_name, output, re.MULTILINE))
            failed_tests = [test for test in tests if get_test_name(test) in names]
        else:
            failed_tests = self._find_located_spans(tests, output)
        return Failure(
            files=files,
            output=output,
            tests=failed_tests,
            assertions=self._find_located_spans(
                self.find_statements(test_code, self.assertion), output
            ),
            fault=fault,
            test_code=test_code,
            fixture_paths=list(filter(self.is_fixture_path, files)),
        )

    def _find_located_spans(self, spans: list[Span], output: str) -> list[Span]:
        """Returns those of `spans` in which `output` locates a failure."""
        located = (
            find_innermost_span(
                (span for span in spans if f"/{span.file.path}".endswith(f"/{path}")),
                int(line_number) - 1,
            )
            for path, line_number in dict.fromkeys(
                re.findall(self.failure_location, output, re.MULTILINE)
            )
        )
        return [span for span in dict.fromkeys(located) if span]


def get_test_name(test: Span) -> str:
    """Returns the name of a test that is a function, or that a macro's first argument names."""
    match = re.search(r"(?:def |fn |func |!\(\s*)(\w+)", test.text)
    return match[1] if match else ""
