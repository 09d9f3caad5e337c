"""Builds a slot's virtual environment, which inherits the packages of the running interpreter.

Inherited packages are symlinked into directories outside the environment's prefix. Installers
count them as installed, and never modify or uninstall anything outside the prefix.

    build     Creates or refreshes the environment. Run by the user's interpreter.
    verify    Succeeds if no package index is reachable and the project needs none.
"""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
import site
import subprocess
import sys
import sysconfig
import tempfile
import venv
from importlib import import_module
from importlib.metadata import Distribution, PathDistribution
from pathlib import Path
from urllib.parse import unquote, urlparse

import _tickoff_hook as hook

PACKAGES_DIRECTORY = Path(hook.PYTHON_DIRECTORY, "inherited")
LAUNCHERS_DIRECTORY = Path(hook.PYTHON_DIRECTORY, "launchers")
ENTRY_POINTS_DIRECTORY = Path(hook.PYTHON_DIRECTORY, "entry-points")
MANIFEST_PATTERNS = (
    "pyproject.toml",
    "setup.py",
    "setup.cfg",
    "poetry.lock",
    "uv.lock",
    "*requirements*.txt",
    "requirements/*.txt",
)
# These never import the project, and the slot's packages could shadow their dependencies.
STANDALONE_TOOLS = {
    *("aider-chat", "conda", "hatch", "mamba", "nox", "pdm"),
    *("pipenv", "pipx", "poetry", "pre-commit", "tox", "uv"),
}


def normalize_name(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def read_manifests(root: str) -> dict[Path, str]:
    """Returns the text of each manifest in `root` and its subdirectories, by relative path."""
    return {
        path.relative_to(root): path.read_text(errors="replace")
        for pattern in MANIFEST_PATTERNS
        for prefix in ("", "[!.]*/")
        for path in Path(root).glob(prefix + pattern)
        if path.is_file()
    }


def find_names(text: str) -> set[str]:
    uncommented = re.sub(r"(?m)(^|\s)#.*", "", text)
    return {normalize_name(word) for word in re.findall(r"\w[\w.-]*", uncommented)}


def find_project_directories(manifests: dict[Path, str]) -> dict[str, Path]:
    """Returns the slot directory of each distribution that `manifests` define, by its name."""
    directories = {}
    for path, text in manifests.items():
        if path.name == "pyproject.toml":
            section = re.search(r"(?ms)^\[(?:project|tool\.poetry)\].*?(?=^\[|\Z)", text)
            match = re.search(r"(?m)^name\s*=\s*.([\w.-]+)", section[0] if section else "")
        elif path.name == "setup.cfg":
            match = re.search(r"(?m)^name\s*=\s*([\w.-]+)", text)
        else:
            match = re.search(r"""(?s)setup\(.*?\bname\s*=\s*["']([\w.-]+)""", text)
        if match:
            directories[normalize_name(match[1])] = Path(hook.SLOT, path.parent)
    return directories


class Package:
    """A distribution in one of the user's site directories."""

    def __init__(self, metadata_path: Path) -> None:
        self.metadata_path = metadata_path
        self.distribution: Distribution = PathDistribution(metadata_path)
        self.name = normalize_name(metadata_path.stem.split("-")[0])
        origin = json.loads(self.distribution.read_text("direct_url.json") or "{}")
        source = unquote(urlparse(origin.get("url", "")).path) if "dir_info" in origin else ""
        slot_source = hook.map_to_slot(source)
        self.slot_directory = Path(slot_source) if slot_source != source else None
        self.is_editable = bool(origin.get("dir_info", {}).get("editable"))

    def is_redirectable(self) -> bool:
        """Returns whether the hook can substitute the slot's code. Native code needs a rebuild."""
        is_native = "Root-Is-Purelib: false" in (self.distribution.read_text("WHEEL") or "")
        return self.slot_directory is not None and self.is_editable and not is_native

    def list_entries(self) -> set[Path]:
        """Lists the top-level files and directories that it has in its site directory."""
        entries = {self.metadata_path}
        site_directory = self.metadata_path.parent
        top_level = (self.distribution.read_text("top_level.txt") or "").split()
        entries.update(site_directory / name for name in top_level)
        entries.update(site_directory / file.parts[0] for file in self.distribution.files or [])
        return entries

    def list_requirements(self) -> set[str]:
        specifiers = self.distribution.requires or []
        required = (text for text in specifiers if not re.search(r"extra\s*==", text))
        return {normalize_name(re.split(r"[^\w.-]", text)[0]) for text in required}


def list_site_directories() -> list[Path]:
    directories = {*site.getsitepackages(), site.getusersitepackages()}
    return [Path(path) for path in sys.path if path in directories and os.path.isdir(path)]


def select_excluded(packages: list[Package], manifests: dict[Path, str]) -> list[Package]:
    """Selects stale copies of the project, and the dependencies that the slot has removed."""
    project_names = find_project_directories(manifests)
    project_packages = [
        package for package in packages if package.slot_directory or package.name in project_names
    ]
    removed = find_names("\n".join(read_manifests(hook.CHECKOUT).values()))
    removed -= find_names("\n".join(manifests.values())) | {"pip"}
    removed &= {package.name for package in packages}
    for package in packages:
        if removed and package not in project_packages and package.name not in removed:
            removed -= package.list_requirements()
    stale = [package for package in project_packages if not package.is_redirectable()]
    return stale + [package for package in packages if package.name in removed]


def find_pip() -> Path | None:
    """Finds pip for an environment that lacks it, as a package or as an importable wheel."""
    for directory in site.getsitepackages([sys.base_prefix]):
        if Path(directory, "pip").is_dir():
            return Path(directory, "pip")
    wheel_directories = [
        Path(sysconfig.get_path("stdlib"), "ensurepip", "_bundled"),
        Path(sysconfig.get_config_var("WHEEL_PKG_DIR") or os.devnull),
    ]
    return next((wheel for path in wheel_directories for wheel in path.glob("pip-*.whl")), None)


def link_entries(directory: Path, entries: list[Path]) -> Path:
    directory.mkdir(parents=True)
    for entry in entries:
        (directory / entry.name).symlink_to(entry)
    return directory


def write_launcher(name: str, *arguments: str) -> None:
    launcher = LAUNCHERS_DIRECTORY / name
    launcher.write_text(f'#!/bin/sh\nexec {shlex.join([hook.VENV_INTERPRETER, *arguments])} "$@"\n')
    launcher.chmod(0o755)


def write_launchers(packages: list[Package]) -> None:
    """Shadows the console scripts of `packages`, whose shebangs name the user's interpreter."""
    LAUNCHERS_DIRECTORY.mkdir()
    ENTRY_POINTS_DIRECTORY.mkdir()
    # The first package on the search path is written last, and wins.
    for package in reversed(packages):
        for entry_point in package.distribution.entry_points:
            if entry_point.group != "console_scripts" or package.name in STANDALONE_TOOLS:
                continue
            name = os.path.basename(entry_point.name)
            script = ENTRY_POINTS_DIRECTORY / name
            target = entry_point.value.split("[")[0].replace(" ", "")
            module, _, function = target.partition(":")
            script.write_text(
                "import sys\n"
                "if __name__ == '__main__':\n"
                f"    from {module} import {function.split('.')[0]}\n"
                f"    sys.exit({function}())\n"
            )
            write_launcher(name, str(script))
    write_launcher("pip", "-m", "pip")
    write_launcher("pip3", "-m", "pip")
    write_launcher("tickoff-verify-packages", hook.BUILDER, "verify")


def build_environment() -> None:
    is_current = os.path.realpath(hook.VENV_INTERPRETER) == os.path.realpath(sys.executable)
    if not is_current:
        venv.create(hook.VENV, clear=True, symlinks=True)
    for directory in (PACKAGES_DIRECTORY, LAUNCHERS_DIRECTORY, ENTRY_POINTS_DIRECTORY):
        shutil.rmtree(directory, ignore_errors=True)

    site_directories = list_site_directories()
    packages = [Package(path) for parent in site_directories for path in parent.glob("*.*-info")]
    manifests = read_manifests(hook.SLOT)
    excluded = select_excluded(packages, manifests)
    excluded_entries = {entry for package in excluded for entry in package.list_entries()}
    layers = [
        link_entries(
            PACKAGES_DIRECTORY / str(index),
            [entry for entry in parent.iterdir() if entry not in excluded_entries],
        )
        for index, parent in enumerate(site_directories)
    ]

    paths = [*layers, Path(hook.HOOK_DIRECTORY)]
    # The slot's sources replace a stale copy until the setup installs the project.
    project_directories = find_project_directories(manifests)
    for package in excluded:
        source = package.slot_directory or project_directories.get(package.name)
        if source is not None:
            paths.insert(0, source / "src" if (source / "src").is_dir() else source)
    pip = None if any((layer / "pip").is_dir() for layer in layers) else find_pip()
    if pip is not None:
        paths.append(pip if pip.is_file() else link_entries(PACKAGES_DIRECTORY / "pip", [pip]))

    # pip's build isolation removes plain path lines, but not what `addsitedir` alone adds.
    lines = [str(path) for path in paths]
    lines += [f"import site; site.addsitedir({str(layer)!r})" for layer in layers]
    lines.append("import _tickoff_hook; _tickoff_hook.install()")
    # Files are processed by name, so the slot's own editable installs take precedence.
    Path(hook.VENV_PACKAGES, "zzz_tickoff.pth").write_text("\n".join(lines) + "\n")
    write_launchers([package for package in packages if package not in excluded])


def list_requirements(pyproject: str) -> tuple[set[str], set[str]]:
    """Returns the required and the optional specifiers in the text of a pyproject.toml."""
    toml = import_module("tomllib" if sys.version_info >= (3, 11) else "pip._vendor.tomli")
    document = toml.loads(pyproject)
    project = document.get("project", {})
    groups = [
        *project.get("optional-dependencies", {}).values(),
        *document.get("dependency-groups", {}).values(),
        document.get("build-system", {}).get("requires", []),
    ]
    optional = {item for group in groups for item in group if isinstance(item, str)}
    return set(project.get("dependencies", [])), optional


def verify_packages() -> None:
    pip = [sys.executable, "-m", "pip", "--disable-pip-version-check", "--quiet"]
    with tempfile.TemporaryDirectory() as directory:
        probe = [*pip, "download", "--retries=0", "--no-deps", "--dest", directory, "setuptools"]
        if subprocess.run(probe, capture_output=True, check=False).returncode == 0:
            sys.exit(1)  # The index is reachable, so the install failed for another reason.

    relative_directory = os.path.relpath(os.getcwd(), hook.SLOT)
    checkout_manifests = read_manifests(os.path.join(hook.CHECKOUT, relative_directory))
    requirements: set[str] = set()
    for path, text in read_manifests(os.getcwd()).items():
        checkout_text = checkout_manifests.get(path, "")
        if path == Path("pyproject.toml"):
            required, optional = list_requirements(text)
            requirements = required | (optional - list_requirements(checkout_text)[1])
        elif text != checkout_text:
            sys.exit(f"{path} has changed, and installing from it requires a package index")
    if requirements:
        install = subprocess.run([*pip, "install", "--no-index", *requirements], check=False)
        if install.returncode != 0:
            sys.exit(install.returncode)
    print("No package index is reachable; using the packages of your own environment.")


if __name__ == "__main__":
    {"build": build_environment, "verify": verify_packages}[sys.argv[1]]()
