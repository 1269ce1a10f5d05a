"""Loads weights from checkpoints as people save them. No object in a file is ever built."""

from __future__ import annotations

import json
import pickle
import re
import zipfile
from collections import Counter
from pathlib import Path
from typing import Any, Iterator

import torch
from torch import nn

from ..failures import CaseError, one_line

_SAFETENSORS_DTYPES = {
    **{"F64": "float64", "F32": "float32", "F16": "float16", "BF16": "bfloat16", "BOOL": "bool"},
    **{"I64": "int64", "I32": "int32", "I16": "int16", "I8": "int8", "U8": "uint8"},
    **{"F8_E4M3": "float8_e4m3fn", "F8_E5M2": "float8_e5m2", "C64": "complex64"},
}
# What DataParallel and torch.compile put into names.
_WRAPPERS = re.compile(r"^(module\.|_orig_mod\.)+|(?<=\.)_orig_mod\.")
_MAX_NESTING = 3


def load_weights(model: Any, path: Path, has_new_head: bool) -> None:
    expected = nn.Module.state_dict(model)
    plain = {_WRAPPERS.sub("", name): name for name in expected}
    states = [_renamed(state, plain) for state in _states(_read(path), _MAX_NESTING)]
    if not states:
        raise CaseError(
            f"weights: {path.name} holds no state_dict that can be read safely; "
            "if it is a whole pickled model, save model.state_dict() instead"
        )
    # The first of the best, since an average of the weights often follows them.
    saved = max(states, key=lambda state: len(state.keys() & expected.keys()))
    _fill_in_tied(saved, expected)
    for name in list(expected)[-2:] if has_new_head else ():
        if name not in saved or saved[name].shape != expected[name].shape:
            saved[name] = expected[name]
    try:
        nn.Module.load_state_dict(model, saved)
    except RuntimeError as error:
        cause = str(error).partition("\n")[2].strip() or one_line(error)
        raise CaseError(f"the weights do not fit: {cause.splitlines()[0][:300]}") from None


def _read(path: Path) -> Any:
    with path.open("rb") as file:
        start = file.read(9)
    try:
        return _read_safetensors(path) if start[8:] == b"{" else _read_pickle(path)
    except pickle.UnpicklingError as error:
        if start.startswith(b"\x80"):
            raise CaseError(
                f"weights: {path.name} has the format of before PyTorch 1.6, which cannot be read "
                "safely; if you trust it, load it and save it again"
            ) from error
        if start.startswith(b"PK"):
            raise CaseError(
                f"weights: {path.name} holds objects that are not safe to load; "
                "save model.state_dict() by itself"
            ) from error
    except (RuntimeError, EOFError, OSError, LookupError, TypeError, ValueError):
        pass
    raise CaseError(
        f"weights: {path.name} is truncated, or is neither a checkpoint nor safetensors"
    )


class _Skipped:
    """Stands in for any other object, such as a training script's arguments."""

    def __new__(cls, *_: Any, **__: Any) -> _Skipped:
        return super().__new__(cls)

    def __setstate__(self, _: Any) -> None:
        pass


def _read_pickle(path: Path) -> Any:
    serialization = torch.serialization
    if not (
        zipfile.is_zipfile(path) and hasattr(serialization, "get_unsafe_globals_in_checkpoint")
    ):
        return torch.load(path, map_location="cpu", weights_only=True)
    others = serialization.get_unsafe_globals_in_checkpoint(path)
    with serialization.safe_globals([(_Skipped, name) for name in others]):
        return torch.load(path, map_location="cpu", weights_only=True)


def _read_safetensors(path: Path) -> dict[str, Any]:
    """The format is a JSON header and raw bytes. Its library is not among the engine's."""
    content = torch.from_file(str(path), size=path.stat().st_size, dtype=torch.uint8)
    start = 8 + int.from_bytes(content[:8].numpy().tobytes(), "little")
    header = json.loads(content[8:start].numpy().tobytes())
    header.pop("__metadata__", None)
    tensors = {}
    for name, entry in header.items():
        first, end = (start + offset for offset in entry["data_offsets"])
        dtype = getattr(torch, _SAFETENSORS_DTYPES[entry["dtype"]])
        tensors[name] = content[first:end].clone().view(dtype).reshape(entry["shape"])
    return tensors


def _states(saved: Any, depth: int) -> Iterator[dict[str, Any]]:
    """Each mapping that has tensors, the outer ones first."""
    if isinstance(saved, dict) and any(map(torch.is_tensor, saved.values())):
        yield {str(name): value for name, value in saved.items()}
    if depth and isinstance(saved, (dict, list, tuple)):
        for value in saved.values() if isinstance(saved, dict) else saved:
            yield from _states(value, depth - 1)


def _renamed(state: dict[str, Any], plain: dict[str, str]) -> dict[str, Any]:
    """Under the model's names. A prefix, such as Lightning's `model.`, picks out its part."""
    state = {_WRAPPERS.sub("", name): value for name, value in state.items()}
    prefixes = Counter({"": sum(name in plain for name in state)})
    for name in state:
        cuts = (dot.end() for dot in re.finditer(r"\.", name))
        prefixes.update(name[:cut] for cut in cuts if name[cut:] in plain)
    prefix = prefixes.most_common(1)[0][0]
    own = {name[len(prefix) :]: value for name, value in state.items() if name.startswith(prefix)}
    return {
        plain.get(name, name): value
        for name, value in own.items()
        if name in plain or torch.is_tensor(value)
    }


def _fill_in_tied(saved: dict[str, Any], expected: dict[str, Any]) -> None:
    """A safetensors file has a shared weight under only one of its names."""
    real = {name: tensor for name, tensor in expected.items() if type(tensor) is torch.Tensor}
    by_address = {real[name].data_ptr(): name for name in saved.keys() & real.keys()}
    for name, tensor in real.items():
        if name not in saved and tensor.data_ptr() in by_address:
            saved[name] = saved[by_address[tensor.data_ptr()]]
