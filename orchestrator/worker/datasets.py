"""Finds and checks labelled images on disk: MNIST-format files, or a folder per class."""

from __future__ import annotations

import gzip
import math
import struct
import zlib
from dataclasses import dataclass
from pathlib import Path

from .failures import CaseError

_IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp")
_VALIDATION_FOLDERS = ("val", "validation", "test")


@dataclass(frozen=True)
class Images:
    """The training images, then the validation images. Either `files` or `pixels` holds them."""

    labels: list[int]
    training: int
    files: list[str]
    pixels: bytes = b""
    size: tuple[int, ...] = ()


def find_images(folder: Path) -> Images:
    if not folder.is_dir():
        raise CaseError(f"data: {folder} is not a folder on this node")
    if any(folder.glob("[!.]*idx?-ubyte*")):
        return _idx_images(folder)
    return _image_folders(folder)


def is_whole(image: bytes) -> bool:
    """OpenCV decodes a file that was cut short without complaint, as grey or black."""
    if image.startswith(b"\xff\xd8"):
        return image.rfind(b"\xff\xd9") > image.rfind(b"\xff\xda") > 0
    if image.startswith(b"BM"):
        return len(image) >= int.from_bytes(image[2:6], "little")
    return image.rfind(b"IEND") > 0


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
    is_split = (folder / "train").is_dir()
    training = _classes(folder / "train" if is_split else folder)
    if not training:
        raise CaseError(f"data: {folder} holds neither idx files nor a folder of images per class")
    held_out = [folder / name for name in _VALIDATION_FOLDERS if is_split]
    validation = next(filter(None, map(_classes, held_out)), {})
    unknown = validation.keys() - training.keys()
    if unknown:
        raise CaseError(f"data: the validation class {min(unknown)} is not in {folder / 'train'}")
    number = {name: index for index, name in enumerate(training)}
    images = [
        (file, number[name])
        for part in (training, validation)
        for name, files in part.items()
        for file in files
    ]
    count = sum(map(len, training.values()))
    return Images([label for _, label in images], count, [file for file, _ in images])


def _classes(folder: Path) -> dict[str, list[str]]:
    """Hidden files, such as the `._photo.jpg` of macOS, are not images."""
    classes = {
        path.name: sorted(
            str(file) for file in path.glob("[!.]*") if file.suffix.lower() in _IMAGE_SUFFIXES
        )
        for path in sorted(folder.glob("[!.]*"))
        if path.is_dir()
    }
    return {name: files for name, files in classes.items() if files}
