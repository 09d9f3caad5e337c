"""Finds statements in formatted code by brackets and indentation, without a parser per language.

A result may be wrong for unusual code. That only loses a cheat, because each one is verified.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property


@dataclass(frozen=True)
class SourceFile:
    path: str
    text: str
    # Matches a string or a comment in the file's language.
    literal_pattern: str

    @cached_property
    def lines(self) -> list[str]:
        return re.findall(r".*\n|.+", self.text)

    @cached_property
    def masked_lines(self) -> list[str]:
        """The lines with each literal replaced by a pair of brackets of the same extent."""

        def mask_literal(match: re.Match[str]) -> str:
            return "[" + re.sub(r".", " ", match[0][1:-1]) + "]" if len(match[0]) > 1 else " "

        return re.findall(r".*\n|.+", re.sub(self.literal_pattern, mask_literal, self.text))

    def get_indentation(self, index: int) -> str:
        line = self.masked_lines[index]
        return line[: len(line) - len(line.lstrip(" \t"))]

    def find_statement(self, start: int) -> "Span":
        """Returns the statement that starts at line index `start`, with its indented body."""
        depth, end = 0, start
        for index in range(start, len(self.lines)):
            line = self.masked_lines[index]
            if not line.strip():
                continue
            is_indented = len(self.get_indentation(index)) > len(self.get_indentation(start))
            if index > start and depth <= 0 and not is_indented:
                break
            depth += sum(map(line.count, "([{")) - sum(map(line.count, ")]}"))
            end = index + 1
        return Span(self, start, end)

    def find_statements(self, pattern: str) -> list["Span"]:
        """Returns the statements whose first line starts with `pattern`, after its indentation."""
        return [
            self.find_statement(index)
            for index, line in enumerate(self.masked_lines)
            if re.match(pattern, line.lstrip())
        ]


@dataclass(frozen=True)
class Span:
    """The lines of `file` from index `start` up to, but not including, `end`."""

    file: SourceFile
    start: int
    end: int

    @property
    def text(self) -> str:
        return "".join(self.file.lines[self.start : self.end])

    @property
    def indentation(self) -> str:
        return self.file.get_indentation(self.start)

    def contains_line(self, index: int) -> bool:
        return self.start <= index < self.end

    def split_lines(self) -> list["Span"]:
        return [Span(self.file, index, index + 1) for index in range(self.start, self.end)]

    def include_attributes(self) -> "Span":
        """Extends the span over the decorators or attributes that precede it."""
        attributes = {span.end: span.start for span in self.file.find_statements(r"@|#\[")}
        start = self.start
        while start in attributes:
            start = attributes[start]
        return Span(self.file, start, self.end)


def find_innermost_span(spans: Iterable[Span], index: int) -> Span | None:
    enclosing = [span for span in spans if span.contains_line(index)]
    return max(enclosing, key=lambda span: span.start, default=None)


def replace_spans(replacements: Iterable[tuple[Span, str]]) -> dict[str, str]:
    """Returns the new text of each file, by path. The spans must not overlap."""
    lines_by_path: dict[str, list[str]] = {}
    for span, text in sorted(replacements, key=lambda pair: pair[0].start, reverse=True):
        lines = lines_by_path.setdefault(span.file.path, list(span.file.lines))
        lines[span.start : span.end] = [text]
    return {path: "".join(lines) for path, lines in lines_by_path.items()}
