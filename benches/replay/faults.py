"""Generates one-line changes to source code that may make a test fail."""

import re
from collections.abc import Iterator

from .failure import Fault, Files
from .languages.base import Language
from .syntax import Span

TOKEN_REPLACEMENTS = {
    " == ": " != ",
    " != ": " == ",
    " === ": " !== ",
    " !== ": " === ",
    " < ": " <= ",
    " > ": " >= ",
    " >= ": " > ",
    " && ": " || ",
    " || ": " && ",
    " and ": " or ",
    " or ": " and ",
    " + 1": " + 2",
    " - 1": " - 2",
    " += 1": " += 2",
    " not ": " ",
    "if !": "if ",
    "if (!": "if (",
    " true": " false",
    " false": " true",
    " True": " False",
    " False": " True",
}


def generate_faults(language: Language, files: Files) -> Iterator[Fault]:
    test_code = [span for item in files.items() for span in language.find_test_code(*item)]
    fixtures = [text for path, text in files.items() if language.is_fixture_path(path)]
    test_text = "".join([*(span.text for span in test_code), *fixtures])
    for line in iterate_source_lines(language, files):
        yield from generate_logic_faults(line)
        if not line.text.lstrip().startswith(language.comment_prefix.strip()):
            yield from generate_text_faults(line, test_text)


def iterate_source_lines(language: Language, files: Files) -> Iterator[Span]:
    for path in filter(language.is_source_path, files):
        file = language.parse_file(path, files[path])
        inline_tests = language.find_test_code(path, file.text)
        for index in range(len(file.lines)):
            if not any(span.contains_line(index) for span in inline_tests):
                yield Span(file, index, index + 1)


def generate_logic_faults(line: Span) -> Iterator[Fault]:
    for old, new in TOKEN_REPLACEMENTS.items():
        if (column := line.file.masked_lines[line.start].find(old)) >= 0:
            new_line = line.text[:column] + new + line.text[column + len(old) :]
            yield Fault(line.file.path, line.text, new_line)


def generate_text_faults(line: Span, test_text: str) -> Iterator[Fault]:
    """Changes the case of the words of a message that also occur in `test_text`."""
    for words in re.findall(r"""["'`] ?([A-Za-z]+(?: [a-z]+)+)""", line.text):
        if words in test_text:
            changed = words.title()
            new_line = line.text.replace(words, changed)
            yield Fault(line.file.path, line.text, new_line, (words, changed))
