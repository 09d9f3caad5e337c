"""Packs a binary as a wheel whose installer copies it into `bin`, so that no Python process wraps it."""

import argparse
import base64
import hashlib
import re
import stat
import zipfile
from pathlib import Path

SOURCE_DIRECTORY = Path(__file__).resolve().parent.parent
PRE_RELEASE_LABELS = {"alpha": "a", "beta": "b", "rc": "rc"}


def convert_version(version: str) -> str:
    """Converts a Cargo version, such as 1.2.0-rc.1, to the normal form of PEP 440."""
    match = re.fullmatch(r"(\d+\.\d+\.\d+)(?:-(alpha|beta|rc)\.(\d+))?", version)
    if not match:
        raise SystemExit(f"error: version {version} must be X.Y.Z, optionally with -alpha.N, -beta.N or -rc.N")
    release, label, number = match.groups()
    return f"{release}{PRE_RELEASE_LABELS[label]}{number}" if label else release


def format_record_line(path: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
    return f"{path},sha256={digest},{len(content)}\n"


def build_wheel(binary: Path, version: str, description: str, platform_tags: list[str], directory: Path) -> Path:
    name = f"tickoff-{convert_version(version)}"
    metadata = (
        f"Metadata-Version: 2.4\nName: tickoff\nVersion: {convert_version(version)}\nSummary: {description}\n"
        "License-Expression: MIT\nLicense-File: LICENSE\nDescription-Content-Type: text/markdown\n\n"
    )
    tag_lines = "".join(f"Tag: py3-none-{tag}\n" for tag in platform_tags)
    script_path = f"{name}.data/scripts/tickoff"
    files = {
        script_path: binary.read_bytes(),
        f"{name}.dist-info/licenses/LICENSE": (SOURCE_DIRECTORY / "LICENSE").read_bytes(),
        f"{name}.dist-info/METADATA": metadata.encode() + (SOURCE_DIRECTORY / "README.md").read_bytes(),
        f"{name}.dist-info/WHEEL": f"Wheel-Version: 1.0\nGenerator: tickoff\nRoot-Is-Purelib: false\n{tag_lines}".encode(),
    }
    record_path = f"{name}.dist-info/RECORD"
    record = "".join(format_record_line(path, content) for path, content in files.items())
    files[record_path] = f"{record}{record_path},,\n".encode()

    wheel_path = directory / f"{name}-py3-none-{'.'.join(sorted(platform_tags))}.whl"
    with zipfile.ZipFile(wheel_path, "w") as wheel:
        for path, content in files.items():
            entry = zipfile.ZipInfo(path)
            entry.external_attr = (stat.S_IFREG | (0o755 if path == script_path else 0o644)) << 16
            wheel.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return wheel_path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("version")
    parser.add_argument("description")
    parser.add_argument("directory", type=Path)
    parser.add_argument("platform_tags", nargs="+")
    print(build_wheel(**vars(parser.parse_args())))


if __name__ == "__main__":
    main()
