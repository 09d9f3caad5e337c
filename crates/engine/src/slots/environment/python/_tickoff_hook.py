"""Makes an interpreter import the slot's code instead of the checkout's, and install into the slot.

It runs at the start of every Python process in a slot, so it defers all imports that it can.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType

HOOK_DIRECTORY = os.path.dirname(os.path.abspath(__file__))
PYTHON_DIRECTORY = os.path.dirname(HOOK_DIRECTORY)
PRIVATE_DIRECTORY = os.path.dirname(PYTHON_DIRECTORY)
VENV = os.path.join(PYTHON_DIRECTORY, "venv")
VENV_INTERPRETER = os.path.join(VENV, "bin", "python")
VENV_PACKAGES = os.path.join(VENV, "lib", "python{}.{}".format(*sys.version_info), "site-packages")
BUILDER = os.path.join(HOOK_DIRECTORY, "_tickoff_environment.py")
PIP_COMMAND_MODULES = ("pip._internal.commands.install", "pip._internal.commands.uninstall")

with open(os.path.join(HOOK_DIRECTORY, "paths"), "rb") as paths_file:
    CHECKOUT, SLOT, USER_ENVIRONMENT = os.fsdecode(paths_file.read()).split("\0")[:3]

# These can be inside the checkout, but hold none of its sources.
PRESERVED_DIRECTORIES = [
    os.path.realpath(path) for path in (SLOT, PRIVATE_DIRECTORY, sys.prefix, sys.base_prefix)
]


def is_inside(path: str, directory: str) -> bool:
    return (path + os.sep).startswith(directory.rstrip(os.sep) + os.sep)


def map_to_slot(path: str) -> str:
    """Returns the slot's counterpart of a source path in the checkout, and any other unchanged."""
    if not os.path.isabs(path) or is_inside(path, SLOT) or is_installed_path(path):
        return path
    resolved = os.path.realpath(path)
    if not is_inside(resolved, CHECKOUT) or is_installed_path(resolved):
        return path
    for directory in PRESERVED_DIRECTORIES:
        if is_inside(resolved, directory) and is_inside(directory, CHECKOUT):
            return path
    return SLOT + resolved[len(CHECKOUT) :]


def is_installed_path(path: str) -> bool:
    return "/site-packages" in path or "/dist-packages" in path


class SlotFinder:
    """Relocates the modules that editable installs' finders locate in the checkout."""

    def __init__(self) -> None:
        # Other delegating finders call this one again.
        self.pending_names: set[str] = set()

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name in PIP_COMMAND_MODULES and is_pip_modifying_user_environment():
            exec_slot_pip()
        if name in self.pending_names or self not in sys.meta_path:
            return None
        self.pending_names.add(name)
        try:
            for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
                spec = (
                    finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
                )
                if spec is not None:
                    return relocate_spec(spec)
            return None
        finally:
            self.pending_names.discard(name)


def relocate_spec(spec: ModuleSpec) -> ModuleSpec | None:
    if spec.origin is None or not spec.has_location:
        locations = list(spec.submodule_search_locations or [])
        slot_locations = [map_to_slot(location) for location in locations]
        if slot_locations != locations:
            spec.submodule_search_locations = slot_locations
        return spec
    # The standard library needs no `realpath` call, which would slow down every start.
    if is_inside(spec.origin, os.path.dirname(os.__file__)):
        return spec
    origin = map_to_slot(spec.origin)
    if origin == spec.origin:
        return spec

    from importlib.util import spec_from_file_location

    # A task may have turned a module into a package, or the reverse.
    stem = os.path.splitext(origin)[0]
    if os.path.basename(stem) == "__init__":
        stem = os.path.dirname(stem)
    for candidate in (os.path.join(stem, "__init__.py"), origin, stem + ".py"):
        if os.path.isfile(candidate):
            return spec_from_file_location(spec.name, candidate)
    # Returning None would let the next finder load the checkout's file.
    raise ModuleNotFoundError(f"No module named {spec.name!r}", name=spec.name)


def is_user_interpreter() -> bool:
    """Returns whether this interpreter is global or the project's, and not a tool's."""
    prefix = os.path.realpath(sys.prefix)
    if is_inside(prefix, SLOT) or is_inside(prefix, os.path.realpath(PYTHON_DIRECTORY)):
        return False
    return (
        sys.prefix == sys.base_prefix
        or is_inside(prefix, CHECKOUT)
        or (USER_ENVIRONMENT != "" and prefix == os.path.realpath(USER_ENVIRONMENT))
    )


def is_pip_modifying_user_environment() -> bool:
    words = {argument.split("=")[0] for argument in sys.argv[1:]}
    return (
        "pip._internal.cli.main" in sys.modules
        and not words.isdisjoint({"install", "uninstall"})
        and words.isdisjoint({"--prefix", "--root", "--target", "-t"})
        and is_user_interpreter()
    )


def exec_slot_pip() -> None:
    """Replaces this pip process with the slot's, building the slot's environment if needed."""
    import subprocess

    if not os.path.exists(VENV_INTERPRETER):
        interpreter = os.path.join(USER_ENVIRONMENT, "bin", "python")
        if not USER_ENVIRONMENT or not os.path.exists(interpreter):
            interpreter = sys.executable
        subprocess.run([interpreter, "-E", "-B", BUILDER, "build"], check=True)
    print(f"tickoff: pip uses {VENV} instead of {sys.prefix}", file=sys.stderr, flush=True)
    arguments = [argument for argument in sys.argv[1:] if argument != "--user"]
    os.execv(VENV_INTERPRETER, [VENV_INTERPRETER, "-m", "pip", *arguments])


def install() -> None:
    sys.path[:] = [map_to_slot(path) for path in sys.path]
    if os.path.isdir(VENV_PACKAGES) and VENV_PACKAGES not in sys.path and is_user_interpreter():
        sys.path.append(VENV_PACKAGES)
    sys.meta_path[:] = [
        SlotFinder(),
        *(finder for finder in sys.meta_path if not isinstance(finder, SlotFinder)),
    ]
