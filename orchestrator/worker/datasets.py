"""Finds and checks labelled images on disk: MNIST-format files, or a folder per class."""

from __future__ import annotations

import gzip
import math
import struct
import zlib
from dataclasses import dataclass, field
from pathlib import Path

from .failures import CaseError
from .image_folders import find_layout

# By how a file begins, whatever it is called.
_FORMATS = {
    **{b"\xff\xd8": "JPEG", b"\x89PNG": "PNG", b"BM": "BMP", b"RIFF": "WebP", b"GIF8": "GIF"},
    **{b"II*\0": "TIFF", b"MM\0*": "TIFF", b"P5": "PGM", b"P6": "PPM"},
}


@dataclass(frozen=True)
class Images:
    """The training images, then the validation images. Either `files` or `pixels` holds them."""

    labels: list[int]
    training: int
    files: list[str]
    pixels: bytes = b""
    size: tuple[int, ...] = ()
    # What was left unused.
    notes: list[str] = field(default_factory=list)


def find_images(folder: Path) -> Images:
    if not folder.is_dir():
        raise CaseError(f"data: {folder} is not a folder on this node")
    if any(folder.glob("[!.]*idx?-ubyte*")):
        return _idx_images(folder)
    return _image_folders(folder)


def format_of(image: bytes) -> str | None:
    if image[4:8] == b"ftyp":
        return "AVIF or HEIC"
    return next((name for start, name in _FORMATS.items() if image.startswith(start)), None)


def is_whole(image: bytes) -> bool:
    """OpenCV decodes a file that was cut short without complaint, as grey or black."""
    kind = format_of(image)
    if kind == "JPEG":
        return image.rfind(b"\xff\xd9") > image.rfind(b"\xff\xda") > 0
    if kind in ("BMP", "WebP"):
        length = image[2:6] if kind == "BMP" else image[4:8]
        return len(image) >= int.from_bytes(length, "little")
    return image.rfind(b"IEND") > 0 if kind == "PNG" else kind is not None


def _idx_images(folder: Path) -> Images:
    labels: list[int] = []
    pixels, counts, sizes = b"", [], set()
    for part in ("train", "t10k") if any(folder.glob("t10k-*")) else ("train",):
        (count, *size), images = _read_idx(folder, f"{part}-images", 3)
        _, answers = _read_idx(folder, f"{part}-labels", 1)
        if count != len(answers):
            raise CaseError(f"data: {folder} has {count} {part} images but {len(answers)} labels")
        labels += answers
        pixels += images
        counts.append(count)
        sizes.add(tuple(size))
    if len(sizes) > 1:
        raise CaseError(f"data: the train and t10k images in {folder} differ in size")
    return Images(labels, counts[0], [], pixels, sizes.pop())


def _read_idx(folder: Path, stem: str, rank: int) -> tuple[tuple[int, ...], bytes]:
    names = [f"{stem}{dash}idx{rank}-ubyte{end}" for end in ("", ".gz") for dash in "-."]
    path = next((folder / name for name in names if (folder / name).is_file()), None)
    if path is None:
        raise CaseError(f"data: {folder / names[0]} is missing, gzipped or not")
    try:
        content = path.read_bytes()
        content = gzip.decompress(content) if path.suffix == ".gz" else content
        magic, *sizes = struct.unpack_from(f">{rank + 1}I", content)
    except (OSError, EOFError, zlib.error, struct.error) as error:
        raise CaseError(
            f"data: {path} is truncated or unreadable ({error}); copy it again"
        ) from None
    body = content[4 * (rank + 1) :]
    if magic != 0x800 + rank:
        raise CaseError(f"data: {path} is not an idx file of bytes; if gzipped, name it .gz")
    if len(body) != math.prod(sizes):
        raise CaseError(
            f"data: {path} is truncated or damaged: {len(body):,} bytes where its header "
            f"promises {math.prod(sizes):,}; copy it again"
        )
    return tuple(sizes), body


def _image_folders(folder: Path) -> Images:
    training, validation, notes = find_layout(folder)
    number = {name: index for index, name in enumerate(training)}
    images = [
        (file, number[name])
        for part in (training, validation)
        for name, files in part.items()
        for file in files
    ]
    count = sum(map(len, training.values()))
    return Images([label for _, label in images], count, [file for file, _ in images], notes=notes)
