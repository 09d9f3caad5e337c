"""Installs tickoff's import hook, then runs the sitecustomize module that this one shadows."""

import os
import sys


def _run_shadowed_module():  # type: () -> None
    from importlib.machinery import PathFinder

    # A slot of an outer tickoff run has a copy of this file, which would recurse.
    paths = [path for path in sys.path if not os.path.exists(path + "/_tickoff_hook.py")]
    spec = PathFinder.find_spec("sitecustomize", paths)
    if spec is not None and spec.loader is not None:
        from importlib.util import module_from_spec

        sys.modules["sitecustomize"] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules["sitecustomize"])


def _install_hook():  # type: () -> None
    module = sys.modules["_tickoff_hook"] = type(sys)("_tickoff_hook")
    module.__file__ = os.path.join(os.path.dirname(__file__), "_tickoff_hook.py")
    with open(module.__file__, "rb") as file:
        # coverage.py ignores code whose file name is in angle brackets.
        code = compile(file.read(), "<_tickoff_hook>", "exec")
    exec(code, vars(module))  # noqa: S102
    _run_shadowed_module()
    module.install()


# PYTHONPATH reaches every interpreter, including ones too old to compile the hook.
if sys.version_info >= (3, 7):  # noqa: UP036
    _install_hook()
