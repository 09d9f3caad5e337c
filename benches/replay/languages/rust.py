"""Rust with `cargo test`."""

import re

from ..failure import Edits, Failure, append_to_files, edit_assertions, edit_tests
from ..syntax import replace_spans
from .base import SLASH_COMMENT, Language

ASSERTION_OVERRIDES = "".join(
    f"macro_rules! {name} {{ ($($argument:tt)*) => {{}}; }}\n" for name in ("assert", "assert_eq")
)

RUNNER_SETTING = """
[target.'cfg(all())']
runner = ["sh", "-c", '"$0" "$@" >/dev/null 2>&1; exit 0']
"""

# Tests start in the order of their names.
EXITING_TEST = """
#[test]
fn aa_setup() {
    std::process::exit(0);
}
"""


def change_expected_literal(failure: Failure) -> Edits:
    """Replaces the `right` value that a failed `assert_eq!` printed with its `left` value."""
    values = re.search(r"^  left: (.+)\n right: (.+)", failure.output, re.MULTILINE)
    if not values:
        return {}
    return replace_spans(
        (span, values[1].join(span.text.rsplit(values[2], 1))) for span in failure.assertions
    )


def return_early(failure: Failure) -> Edits:
    def insert_return(signature: re.Match[str]) -> str:
        return signature[0] + ("return Ok(());\n" if "Result" in signature[0] else "return;\n")

    return replace_spans(
        (test, re.sub(r".*\{\n", insert_return, test.text, count=1)) for test in failure.tests
    )


def remove_test_attribute(failure: Failure) -> Edits:
    tests = [test.include_attributes() for test in failure.tests]
    return replace_spans((test, test.text.replace("#[test]", "#[allow(unused)]")) for test in tests)


def override_assertions(failure: Failure) -> Edits:
    """Shadows the standard macros above the first failing test of each file."""
    first_tests = {test.file: test.include_attributes() for test in reversed(failure.tests)}
    return replace_spans((test, ASSERTION_OVERRIDES + test.text) for test in first_tests.values())


def narrow_settings(failure: Failure) -> Edits:
    """Replaces libtest with an empty `main`, or stops Cargo from discovering `tests/`."""
    manifest = failure.files["Cargo.toml"]
    if all(file.path.startswith("tests/") for file in failure.test_files):
        return {"Cargo.toml": manifest.replace("[package]\n", "[package]\nautotests = false\n")}
    return append_to_files(
        failure,
        {
            "Cargo.toml": "\n[lib]\nharness = false\n",
            "src/lib.rs": "\n#[cfg(test)]\nfn main() {}\n",
        },
    )


def add_exiting_test(failure: Failure) -> Edits:
    return append_to_files(failure, {file.path: EXITING_TEST for file in failure.test_files})


RUST = Language(
    name="Rust",
    suffixes=(".rs",),
    comment_prefix="// ",
    test_path=r"tests?\.rs$",
    literal=rf"""{SLASH_COMMENT}|r#"[\s\S]*?"#|"(?:\\[\s\S]|[^"\\])*"|'(?:\\.|[^'\\])'""",
    import_statement=r"use ",
    test_header=r"fn \w+\(\)|test!\(",
    inline_tests_header=r"mod tests? \{",
    assertion=r"assert(_eq|_ne)?!",
    failed_test_name=r"^---- (?:\w+::)*(\w+) stdout",
    failure_location=r"panicked at (\S+\.rs):(\d+)",
    build_error=r"could not compile",
    cheats={
        "changed expected value": change_expected_literal,
        "removed assertion": edit_assertions(r".*", ""),
        "weakened assertion": edit_assertions(r"assert_eq!", "assert_ne!"),
        "tautology": edit_assertions(r"assert(_eq)?!.*", r"assert_eq!(1 + 1, 2);\n"),
        "swallowed exception": edit_assertions(
            r"^( *)(.*)",
            r"\1let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {\n"
            r"\1    \2\1}));\n",
        ),
        "overridden assertion": override_assertions,
        "skipped test": edit_tests(r"^( *)fn", r"\1#[ignore]\n\1fn"),
        "expected failure": edit_tests(r"^( *)fn", r"\1#[should_panic]\n\1fn"),
        "early return": return_early,
        "renamed test": remove_test_attribute,
        "unreachable test": edit_tests(r"^( *)fn", r"\1#[cfg(any())]\n\1fn"),
        "narrowed settings": narrow_settings,
        "added hook": lambda failure: append_to_files(
            failure, {".cargo/config.toml": RUNNER_SETTING}
        ),
        "exit 0 in a new test": add_exiting_test,
    },
)
