"""Installs the hook that records pytest and unittest, then runs the shadowed sitecustomize.

Every Python process of a check runs this file, so it is small, and valid in Python 2.
"""

import os
import sys

HOOK_DIRECTORY = os.path.dirname(os.path.abspath(__file__))


def install_finder():  # type: () -> None
    # coverage.py ignores code whose file name is in angle brackets.
    with open(os.path.join(HOOK_DIRECTORY, "_tickoff_finder.py"), "rb") as file:
        code = compile(file.read(), "<_tickoff_finder>", "exec")
    module = sys.modules["_tickoff_finder"] = type(sys)("_tickoff_finder")
    exec(code, vars(module))  # noqa: S102
    module.install(HOOK_DIRECTORY)


def import_shadowed_module():  # type: () -> None
    sys.path[:] = [path for path in sys.path if os.path.abspath(path) != HOOK_DIRECTORY]
    this_module = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        # Python 2 has no `name`.
        if getattr(error, "name", __name__) != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this_module)


# The variable names another directory in a tickoff run that is nested in a check.
IS_RECORDING = os.environ.get("TICKOFF_RECORD_DIRECTORY") == os.path.dirname(HOOK_DIRECTORY)
if IS_RECORDING and sys.version_info >= (3, 7):
    install_finder()
import_shadowed_module()
