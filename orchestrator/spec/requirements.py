"""A case's `requirements`: the packages that it needs beside its engine's."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from orchestrator.errors import InputError
from orchestrator.spec.credentials import found_in_urls
from orchestrator.spec.document import read_text
from orchestrator.spec.secrets import has_secret

_INCLUDE = re.compile(r"(?:-r|--requirement)[ =]*(.+)")
_SOURCE_OPTION = re.compile(r"(-i|-f|--index-url|--extra-index-url|--find-links)[ =]+https?://")
_LOCAL = re.compile(r"(-e|--editable)\b|[./~]|.*\bfile:|[^@]*\.(whl|tar\.gz|zip)$")
MAX_INCLUDES = 10


def expanded(lines: list[str], folder: Path, depth: int = 0) -> Iterator[str]:
    """With each `-r FILE` replaced by its lines, so that a stored case needs no file."""
    for line in lines:
        if include := _INCLUDE.fullmatch(line):
            path = folder / os.path.expanduser(include[1])  # noqa: PTH111 (it does not raise)
            if depth == MAX_INCLUDES:
                raise InputError(f"{path} includes itself. Remove that -r line.")
            yield from expanded(_lines_of(read_text(path)), path.parent, depth + 1)
        else:
            yield _checked(line)


def _lines_of(text: str) -> list[str]:
    """The run makes its own hashes, for the versions that it resolves."""
    joined = re.sub(r"\\\r?\n", " ", text)
    lines = (re.sub(r"(^|\s)#.*|--hash[= ]\S+", "", line).strip() for line in joined.splitlines())
    return list(filter(None, lines))


def _checked(line: str) -> str:
    if has_secret(line) or found_in_urls(line):
        raise InputError(
            "a requirement holds a password or a token, and would be stored with the run. "
            "Put the credentials in ~/.netrc on each node."
        )
    if _LOCAL.match(line):
        raise InputError(
            f"{line!r} is a path on this machine, which nodes do not have. Put your own package "
            "beside the model, which brings it along, or name an interpreter with python."
        )
    if line.startswith("-") and not _SOURCE_OPTION.match(line):
        raise InputError(f"{line!r} is an option that has no effect here. Remove it.")
    return line
