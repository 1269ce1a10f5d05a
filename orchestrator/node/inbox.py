"""Takes in a supply that the driver sends, piece by piece."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from orchestrator.node.cache import cache_folder, files_in, put_in_place

# Ray holds what is on its way in an object store of 128 MiB.
PARCEL_BYTES = 16 * 2**20


class Piece(NamedTuple):
    """It is added to the end of its file."""

    name: str
    content: bytes
    is_program: bool


def parcels(folder: Path) -> Iterator[list[Piece]]:
    parcel, room = list[Piece](), PARCEL_BYTES
    for path in files_in(folder):
        name, is_program = str(path.relative_to(folder)), bool(path.stat().st_mode & 0o100)
        with path.open("rb") as file:
            while True:
                parcel.append(Piece(name, file.read(room), is_program))
                if room := room - len(parcel[-1].content):
                    break
                yield parcel
                parcel, room = [], PARCEL_BYTES
    yield parcel


class Inbox:
    def __init__(self, owner: str) -> None:
        self._owner = owner

    def add(self, place: str, parcel: list[Piece]) -> None:
        for piece in parcel:
            path = self._aside(place) / piece.name
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("ab") as file:
                file.write(piece.content)
            if piece.is_program:
                path.chmod(0o755)

    def finish(self, place: str) -> None:
        put_in_place(self._aside(place), cache_folder() / place)
        shutil.rmtree(self._aside(place), ignore_errors=True)

    def _aside(self, place: str) -> Path:
        return cache_folder() / f"{place}.partial-{self._owner}"
