"""Writes a record whose last field is a very long list, without having all its text in memory."""

from collections.abc import Iterator

from pydantic import BaseModel


def json_pieces(record: BaseModel, field: str, indent: int | None) -> Iterator[str]:
    """Each item of the field starts a line."""
    head = record.model_dump_json(indent=1, exclude={field}).removesuffix("\n}")
    yield f'{head},\n "{field}": ['
    for index, item in enumerate(getattr(record, field)):
        yield (",\n" if index else "\n") + item.model_dump_json(indent=indent)
    yield "\n ]\n}\n"
