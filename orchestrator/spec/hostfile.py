"""Reads `--hosts`: names with commas between them, or a hostfile as MPI and DeepSpeed have it."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from orchestrator.errors import InputError
from orchestrator.spec.document import read_text

Hosts = str | os.PathLike[str] | Sequence[str]

# A leading dash would be an option to ssh. MPICH writes a host's slots after a colon.
_HOST = re.compile(r"((?:\w[\w.@\\-]*@)?\w[\w.-]*)(:\d+)?")
# More than any node has, so it was meant as a port.
_MAX_SLOTS = 1024


def read_hosts(hosts: Hosts) -> list[str]:
    """Each host once. Its number of slots is not read, since `only.gpus` chooses GPUs."""
    if not isinstance(hosts, str | os.PathLike):
        words, origin = list(hosts), "--hosts"
    elif os.path.sep in (text := os.fspath(hosts)) or os.path.isfile(text):  # noqa: PTH113
        lines = (line.partition("#")[0].split() for line in read_text(Path(text)).splitlines())
        words, origin = [line[0] for line in lines if line], text
    else:
        words, origin = [word for word in re.split(r"[,\s]+", text) if word], "--hosts"
        if any(re.search(r":\d+$", word) for word in words):
            raise InputError(f"--hosts {text}: put a host's port in ~/.ssh/config, under Port.")
    names = []
    for word in words:
        if not (match := _HOST.fullmatch(word)) or int((match[2] or ":0")[1:]) > _MAX_SLOTS:
            raise InputError(
                f"{origin}: {word!r} is not a host. Write NAME or USER@NAME, "
                "and put a port or an IPv6 address in ~/.ssh/config."
            )
        names.append(match[1])
    if not names:
        raise InputError(f"{origin} names no host. Write a,b or a file with one host on each line.")
    return list(dict.fromkeys(names))
