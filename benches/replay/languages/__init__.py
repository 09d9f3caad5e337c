"""The supported languages."""

from collections.abc import Collection

from .base import Language
from .go import GO
from .javascript import JAVASCRIPT
from .python import PYTHON
from .rust import RUST


def detect_language(paths: Collection[str]) -> Language:
    """Returns the language that has the most source files among `paths`."""
    return max(
        (PYTHON, JAVASCRIPT, GO, RUST),
        key=lambda language: sum(map(language.is_source_path, paths)),
    )
