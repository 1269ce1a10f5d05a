"""Writes a record whose last field is a very long list, without having all its text in memory."""

from collections.abc import Iterator

from pydantic import BaseModel

from orchestrator.records.base import adapter


def json_pieces(record: BaseModel, field: str, indent: int | None) -> Iterator[bytes]:
    """Each item of the field starts a line."""
    head = record.model_dump_json(indent=1, exclude={field}).removesuffix("\n}")
    yield f'{head},\n "{field}": ['.encode()
    for index, item in enumerate(getattr(record, field)):
        yield (b",\n" if index else b"\n") + adapter(type(item)).dump_json(item, indent=indent)
    yield b"\n ]\n}\n"
