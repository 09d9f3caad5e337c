"""Instruments pytest and unittest when they are imported.

It runs at the start of every Python process of a check, so it defers all imports that it can.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType

HOOKS_BY_TARGET = {"_pytest.config": "_tickoff_pytest", "unittest.main": "_tickoff_unittest"}


class RunnerFinder:
    """Passes each target module to its hook after it has loaded."""

    def __init__(self, hook_directory: str) -> None:
        self.hook_directory = hook_directory

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in HOOKS_BY_TARGET or "TICKOFF_RECORD_DIRECTORY" not in os.environ:
            return None
        from importlib.machinery import PathFinder, SourceFileLoader

        spec = PathFinder.find_spec(name, path)
        if spec is None or not isinstance(spec.loader, SourceFileLoader):
            return None
        load_module = self.load_hook_module

        class InstrumentingLoader(SourceFileLoader):
            def exec_module(self, module: ModuleType) -> None:
                super().exec_module(module)
                load_module("_tickoff_record")
                load_module(HOOKS_BY_TARGET[name]).instrument(module)

        spec.loader = InstrumentingLoader(name, spec.loader.path)
        return spec

    def load_hook_module(self, name: str) -> ModuleType:
        """Hides the file's name, so that it does not count towards the project's coverage."""
        if name not in sys.modules:
            with open(os.path.join(self.hook_directory, f"{name}.py"), "rb") as file:
                code = compile(file.read(), f"<{name}>", "exec")
            sys.modules[name] = type(sys)(name)
            exec(code, vars(sys.modules[name]))  # noqa: S102
        return sys.modules[name]


def install(hook_directory: str) -> None:
    sys.meta_path.insert(0, RunnerFinder(hook_directory))
    # The shim that started this process has removed its directory from PATH.
    shim_directory = os.path.join(os.path.dirname(hook_directory), "bin")
    if "PATH" in os.environ and shim_directory not in os.environ["PATH"].split(os.pathsep):
        os.environ["PATH"] = shim_directory + os.pathsep + os.environ["PATH"]
