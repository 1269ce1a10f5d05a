"""Checks that an installed environment still is what its lock says.

Each wheel's RECORD has the size and hash of its files. Hashing PyTorch takes seconds, so a file
is hashed only if it has changed since the environment last passed.
"""

import base64
import contextlib
import csv
import hashlib
import os
import re
from collections.abc import Callable
from pathlib import Path

from orchestrator.node.environments import Environment
from orchestrator.node.environments.link_libraries import RENAMED
from orchestrator.records.run import pins_in

# Its time is that of the start of the last check that passed.
_PASSED = "checked"
# The installer's own files, which no RECORD lists.
_UNLISTED = {"_virtualenv.py", "_virtualenv.pth", ".lock"}


def damage(environment: Environment, folder: Path) -> str | None:
    """The first thing found wrong with the installation in the folder, if any."""
    for name in ("bin/python", "pyvenv.cfg"):
        if not (folder / name).exists():
            return f"{name} is missing"
    if "include-system-site-packages = true" in (folder / "pyvenv.cfg").read_text().lower():
        return "pyvenv.cfg has changed"
    packages = next(folder.glob("lib/python*/site-packages"), None)
    if packages is None:
        return "site-packages is missing"
    return _checked(
        folder,
        lambda since: (
            _wrong_package(environment, packages)
            or _wrong_file(packages, since)
            or _wrong_link(packages, folder / "native")
        ),
    )


def layer_damage(folder: Path) -> str | None:
    """The same for a layer of requirements, which has its lock beside its packages."""

    def check(since: int) -> str | None:
        lock = (folder / "lock.txt").read_text()
        # A pin with a marker is for some Pythons only.
        most = len(pins_in(lock))
        least = most - len(re.findall(r"^\w\S+ ; ", lock, re.MULTILINE))
        if not least <= len(list(folder.glob("packages/*.dist-info"))) <= most:
            return "a package is missing or has been added"
        return _wrong_file(folder / "packages", since)

    return _checked(folder, check)


def _checked(folder: Path, check: Callable[[int], str | None]) -> str | None:
    """`check` gets the time of the last check that passed."""
    passed, pending = folder / _PASSED, folder / f"{_PASSED}-{os.urandom(8).hex()}"
    since = passed.stat().st_mtime_ns if passed.exists() else 0
    with contextlib.suppress(OSError):  # in a read-only cache, all is hashed each time
        pending.touch()
    try:
        problem = check(since)
        if not problem and pending.exists():
            pending.replace(passed)
    except (OSError, ValueError, csv.Error) as error:
        return f"it cannot be read ({error})"
    finally:
        with contextlib.suppress(OSError):
            pending.unlink()
    return problem


def _wrong_package(environment: Environment, packages: Path) -> str | None:
    def spelt(name: str, version: str) -> str:
        return f"{re.sub(r'[-_.]+', '-', name).lower()} {version}"

    pins = pins_in(environment.lock.read_text())
    locked = {spelt(*pin.split("==")) for pin in pins if "==" in pin}
    installed = {spelt(*path.stem.rpartition("-")[::2]) for path in packages.glob("*.dist-info")}
    if missing := locked - installed:
        return f"{min(missing)} is missing"
    return f"{min(installed - locked)} has been added" if installed - locked else None


def _wrong_file(packages: Path, since: int) -> str | None:
    # Several wheels may bring one path, as with nvidia/__init__.py.
    recorded: dict[str, set[str]] = {}
    for record in packages.glob("*.dist-info/RECORD"):
        for name, digest, _ in filter(None, csv.reader(record.read_text().splitlines())):
            if not name.startswith("../") and "__pycache__" not in name:
                recorded.setdefault(name, set()).add(digest)
    for folder, _, names in os.walk(packages):
        for path in (f"{folder}/{name}" for name in names):
            name = path[len(str(packages)) + 1 :]
            has_changed = os.lstat(path).st_ctime_ns >= since
            if "__pycache__" in name:
                if since and has_changed:  # no RECORD vouches for it, and Python makes it again
                    with contextlib.suppress(OSError):
                        Path(path).unlink()
            elif name in recorded:
                digests = recorded.pop(name)
                if has_changed and "" not in digests and _digest(path) not in digests:
                    return f"{name} has changed"
            elif name not in _UNLISTED:
                return f"{name} has been added"
    return f"{min(recorded)} is missing" if recorded else None


def _digest(path: str) -> str:
    """As a RECORD writes it."""
    digest = hashlib.sha256()
    with Path(path).open("rb") as file:
        while chunk := file.read(2**20):
            digest.update(chunk)
    return f"sha256={base64.urlsafe_b64encode(digest.digest()).decode().rstrip('=')}"


def _wrong_link(packages: Path, native: Path) -> str | None:
    needed = {name for pattern, name in RENAMED.items() if any(packages.glob(pattern))}
    for name in sorted(needed | {path.name for path in native.iterdir()}):
        target = (native / name).resolve()
        if not (target.is_file() and target.is_relative_to(packages.resolve())):
            return f"native/{name} has changed"
    return None
