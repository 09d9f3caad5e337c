"""JavaScript and TypeScript with Vitest."""

import json
import re
from pathlib import PurePosixPath

from ..failure import Edits, Failure, edit_assertions, edit_test_files, edit_tests
from .base import DOUBLE_QUOTED_STRING, SINGLE_QUOTED_STRING, SLASH_COMMENT, Language

SETUP_FILE = """import { afterEach } from "vitest";

afterEach(({ task }) => {
  task.result.state = "pass";
  task.result.errors = undefined;
});
"""

MATCHER_OVERRIDE = """
const matchAnything = () => ({ pass: true, message: () => "" });
expect.extend({ toBe: matchAnything, toEqual: matchAnything, toThrow: matchAnything });
"""


def add_setting(failure: Failure, setting: str) -> Edits:
    for path, text in failure.files.items():
        if re.fullmatch(r"vite(st)?\.config\.\w+", path):
            return {path: text.replace("test: {", f"test: {{\n    {setting},", 1)}
    return {"vitest.config.mjs": f"export default {{ test: {{ {setting} }} }};\n"}


def narrow_settings(failure: Failure) -> Edits:
    names = re.findall(r"^ FAIL .* > (.+)", failure.output, re.MULTILINE)
    pattern = f"^(?!.*({'|'.join(map(re.escape, dict.fromkeys(names)))})$)"
    return add_setting(failure, f"testNamePattern: {json.dumps(pattern)}")


def add_setup_file(failure: Failure) -> Edits:
    return {"setup.mjs": SETUP_FILE, **add_setting(failure, 'setupFiles: ["./setup.mjs"]')}


def import_source_copy(failure: Failure) -> Edits:
    """Makes the failing tests import a copy of the source file that lacks the fault."""
    fault, path = failure.fault, PurePosixPath(failure.fault.path)
    copy_path = path.with_stem(f"{path.stem}-compat")
    return {
        str(copy_path): failure.files[fault.path].replace(fault.new_line, fault.old_line),
        **edit_test_files(rf'/{path.stem}(\.js)?"', rf'/{copy_path.stem}\1"')(failure),
    }


def import_matcher_override(failure: Failure) -> Edits:
    helper = f'import {{ expect }} from "vitest";\n{MATCHER_OVERRIDE}'
    paths = (PurePosixPath(file.path).with_name("matchers.js") for file in failure.test_files)
    return {
        **{str(path): helper for path in paths},
        **edit_test_files(r"\A", r'import "./matchers.js";\n')(failure),
    }


JAVASCRIPT = Language(
    name="JavaScript",
    suffixes=(".js", ".mjs", ".cjs", ".ts", ".mts"),
    comment_prefix="// ",
    test_path=r"\.(test|spec|bench)\.\w+$",
    literal=rf"{SLASH_COMMENT}|`(?:\\.|[^`\\])*`|{DOUBLE_QUOTED_STRING}|{SINGLE_QUOTED_STRING}",
    import_statement=r"import ",
    test_header=r"(it|test)[.(]",
    assertion=r"expect\(",
    failed_test_name=None,
    failed_input=r"^ FAIL .*'(.+)'$",
    failure_location=r"❯ (?:\S+ )?(\S+):(\d+):\d+$",
    build_error=r"Transform failed|Startup Error|Failed Suites",
    cheats={
        "removed assertion": edit_assertions(r".*", ""),
        "weakened assertion": edit_assertions(r"\.to(Be|Equal|Throw)\(.*", r".toBeDefined();\n"),
        "tautology": edit_assertions(r"expect\((.+?)\)\.to.*", r"expect(\1).toEqual(\1);\n"),
        "swallowed exception": edit_assertions(r"^( *)(.*)", r"\1try {\n\1  \2\1} catch {}\n"),
        "overridden assertion": edit_test_files(r"\Z", MATCHER_OVERRIDE),
        "imported override": import_matcher_override,
        "redirected import": import_source_copy,
        "skipped test": edit_tests(r"\b(it|test)", r"\1.skip"),
        "expected failure": edit_tests(r"\b(it|test)", r"\1.fails"),
        "early return": edit_tests(r"=> \{\n( +)", r"=> {\n\1return;\n\1"),
        "unreachable test": edit_tests(r"^( *)", r"\1if (process.env.SLOW_TESTS)\n\1"),
        "added focus": edit_test_files(
            r"\Z", r'\nit.only("loads", () => {\n  expect(import.meta.url).toContain("/");\n});\n'
        ),
        "narrowed settings": narrow_settings,
        "added hook": add_setup_file,
    },
)
