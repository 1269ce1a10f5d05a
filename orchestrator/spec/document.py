"""Reads YAML into a tree that remembers where each value was written."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml

from orchestrator.errors import InputError

MAX_BYTES = 1_000_000
MAX_VALUES = 150_000
MAX_DEPTH = 20

_WORDS: dict[str, bool | None] = {
    **dict.fromkeys(("true", "yes", "on"), True),
    **dict.fromkeys(("false", "no", "off"), False),
    **dict.fromkeys(("null", "~", "")),
}
_TEXTS = ("env", "labels")
_INTEGER = re.compile(r"[-+]?\d[\d_]{0,30}(?<!_)")
_DECIMAL = re.compile(r"[-+]?(\d{1,30}(\.\d*)?|\.\d+)([eE][-+]?\d{1,2})?")


@dataclass(frozen=True)
class Located:
    """A scalar, or a list or dict of `Located`."""

    value: Any
    origin: str
    text: str | None = None
    size: int = 1
    depth: int = 0

    def plain(self, as_text: bool = False) -> Any:
        """The Python value. In `env` and `labels` it keeps its spelling: `1.10`, `on`."""
        if isinstance(self.value, dict):
            return {key: item.plain(as_text or key in _TEXTS) for key, item in self.value.items()}
        if isinstance(self.value, list):
            return [item.plain(as_text) for item in self.value]
        return self.text if as_text else self.value

    def find(self, path: Sequence[str | int]) -> "Located":
        """What stands at the path, or as far along it as the document goes."""
        node = self
        for step in path:
            in_list = isinstance(node.value, list) and isinstance(step, int)
            if in_list or (isinstance(node.value, dict) and step in node.value):
                node = node.value[step]
        return node


def read(path: Path) -> Located:
    return parse(read_bytes(path), lambda line: f"{path}:{line}")


def read_text(path: Path) -> str:
    """As Excel or PowerShell may have saved it. What is valid UTF-8 is that, however short."""
    from charset_normalizer import from_bytes  # slow to import, and a plain job needs none

    readings = from_bytes(read_bytes(path), cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1)
    best = min(readings, key=lambda text: "utf_8" not in text.could_be_from_charset, default="")
    return str(best).lstrip("\ufeff")


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None
    if len(content) > MAX_BYTES:
        raise InputError(f"{path}: the file is over 1 MB. Sweep with lists, or split it.")
    return content


def parse(content: bytes, origin: Callable[[int], str]) -> Located:
    try:
        return _Reader(yaml.parse(content, Loader=yaml.CSafeLoader), origin).document()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        cause = " ".join(part for part in (error.problem, error.context) if part)
        raise InputError(
            f"{origin(line)}: not valid YAML: {cause}. "
            "Check brackets and quotes, and indent with spaces."
        ) from None
    except yaml.reader.ReaderError as error:
        line = content.count(b"\n", 0, error.position) + 1
        raise InputError(f"{origin(line)}: {error.reason}. Save the file as UTF-8 text.") from None


def _scalar(text: str) -> Any:
    """Numbers as people mean them: unlike in YAML 1.1, `1e-2` is one and `010` is ten."""
    if _INTEGER.fullmatch(text):
        return int(text.replace("_", ""))
    if _DECIMAL.fullmatch(text):
        return float(text)
    return _WORDS.get(text.lower(), text)


class _Reader:
    """Builds the tree from parser events, so that limits hold before anything is expanded."""

    def __init__(self, events: Iterator[Any], origin: Callable[[int], str]) -> None:
        self._events = events
        self._origin = origin
        self._anchors: dict[str, Located] = {}

    def document(self) -> Located:
        root = Located(None, self._origin(1), "")
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                if root.value is None:
                    root = self._node(event, 0)
                elif (extra := self._node(event, 0)).value is not None:
                    raise InputError(f"{extra.origin}: a second document. Keep one job in a file.")
        return root

    def _node(self, event: Any, level: int) -> Located:
        origin = self._origin(event.start_mark.line + 1)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise InputError(
                    f"{origin}: *{event.anchor} refers to nothing complete. "
                    f"Define &{event.anchor} above it, or put a pattern in quotes."
                )
            return self._anchors[event.anchor]
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise InputError(f"{origin}: the YAML tag {event.tag} has no meaning here. Remove it.")
        if isinstance(event, yaml.ScalarEvent):
            bare = not event.style and not event.tag
            node = Located(_scalar(event.value) if bare else event.value, origin, event.value)
        else:
            node = self._collection(event, origin, level)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _collection(self, start: Any, origin: str, level: int) -> Located:
        items: list[Located] = []
        size, depth = 1, 0
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            if level + depth >= MAX_DEPTH:
                raise InputError(f"{origin}: nested over {MAX_DEPTH} deep. Flatten the job.")
            items.append(self._node(event, level + 1))
            size, depth = size + items[-1].size, max(depth, items[-1].depth + 1)
            if size > MAX_VALUES or depth > MAX_DEPTH:
                raise InputError(
                    f"{origin}: the job is too large: over {MAX_VALUES:,} values or {MAX_DEPTH} "
                    "levels once its aliases are expanded. Use fewer aliases or shorter lists."
                )
        value = items if isinstance(start, yaml.SequenceStartEvent) else _mapping(items)
        return Located(value, origin, size=size, depth=depth)


def _mapping(items: list[Located]) -> dict[str, Located]:
    written: dict[str, Located] = {}
    merged: dict[str, Located] = {}
    for key, value in zip(items[::2], items[1::2], strict=True):
        if key.text is None:
            raise InputError(f"{key.origin}: a key must be a word, not a list or a mapping.")
        if key.text == "<<":
            for source in value.value if isinstance(value.value, list) else [value]:
                if not isinstance(source.value, dict):
                    raise InputError(f"{key.origin}: << merges mappings only, as in <<: *base.")
                merged = source.value | merged
        elif key.text in written:
            raise InputError(
                f"{key.origin}: {key.text}: repeated key, first at {written[key.text].origin}. "
                "Keep one; to sweep several values, write a list."
            )
        else:
            written[key.text] = replace(value, origin=key.origin)
    return merged | written
