"""Calls a `file.py:function` model, and takes what it returns apart."""

from __future__ import annotations

import ast
import importlib
import importlib.util
import inspect
import os
import sys
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Callable

from .failures import CaseError
from .workloads.network import NetworkRequest


@dataclass
class Supplied:
    """A model, with whatever its function supplied beside it. docs/models.md describes each."""

    model: Any
    batch: Any = None
    loss: Callable[..., Any] | None = None
    optimizer: Any = None
    step: Callable[..., Any] | None = None
    find_unused_parameters: bool = False

    @property
    def has_extras(self) -> bool:
        return any(part is not None for part in (self.batch, self.loss, self.optimizer, self.step))

    def notes(self, request: NetworkRequest) -> list[str]:
        """The job's keys for these have no effect, and a reader would assume that they had."""
        parts = {"batch": self.batch, "step": self.step}
        if request.has_backward:
            parts.update(
                loss=self.loss, optimizer=self.optimizer if request.has_optimizer else None
            )
        own = [name for name, part in parts.items() if part is not None]
        return [f"the model's function supplies its own {' and '.join(own)}"] if own else []


def against_the_target(criterion: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """An engine's own loss layer takes a target, which is the batch's last part."""

    def loss(outputs: Any, batch: Any) -> Any:
        parts = list(batch.values()) if isinstance(batch, dict) else batch
        return criterion(outputs, parts[-1] if isinstance(parts, (list, tuple)) else parts)

    return loss


def call_model_function(request: NetworkRequest) -> Supplied:
    file, _, name = request.model.rpartition(":")
    path = Path(file).resolve()
    sys.dont_write_bytecode = True
    before = Path.cwd()
    os.chdir(path.parent)
    try:
        module = _import_file(path, request.code_folder or path.parent)
        if not callable(getattr(module, name, None)):
            named = [
                key
                for key, value in vars(module).items()
                if callable(value) and getattr(value, "__module__", None) == module.__name__
            ]
            raise CaseError(
                f"{path.name} has no function {name}; it has: {', '.join(named) or 'none'}"
            )
        _check_arguments(getattr(module, name), name, request.args)
        return _supplied(getattr(module, name)(**request.args), name, request)
    finally:
        os.chdir(before)


def _check_arguments(function: Any, name: str, args: dict[str, Any]) -> None:
    try:
        signature = inspect.signature(function)
    except ValueError:  # it is native code
        return
    try:
        signature.bind(**args)
    except TypeError as error:
        raise CaseError(f"{name}() does not fit the job's args: {error}") from None


def _supplied(returned: Any, name: str, request: NetworkRequest) -> Supplied:
    if type(returned) is not dict:
        return Supplied(returned)
    known = [item.name for item in fields(Supplied)]
    if "model" not in returned or returned.keys() - set(known):
        raise CaseError(
            f"{name}() returned the keys {', '.join(map(str, returned))}; "
            f"it needs model, and may have {', '.join(known[1:])}"
        )
    supplied = Supplied(**returned)
    if request.data != "synthetic" and supplied.batch is not None:
        raise CaseError(f"{name}() supplies its own batch, so remove data from the job")
    return supplied


def _import_file(path: Path, root: Path) -> Any:
    """As a part of its package if it needs to be, and else as a script would be."""
    folders = [folder for folder in path.parents if root == folder or root in folder.parents]
    packages = [
        folder for folder in folders if (folder / "__init__.py").is_file() and folder != root
    ]
    # A package's own folder comes last, where its modules cannot hide installed ones.
    sys.path[:0] = [str(folder) for folder in folders if folder not in packages]
    sys.path += map(str, packages)
    levels = [node.level for node in _nodes(path) if isinstance(node, ast.ImportFrom)]
    if any(levels):
        above = [folder for folder in folders[max(levels) :] if folder not in packages]
        parts = path.with_suffix("").relative_to(above[0] if above else root).parts
        return importlib.import_module(".".join(part for part in parts if part != "__init__"))
    # A file may share its name with a module that is in use, as `random.py` does.
    name = f"_user_{path.stem}" if path.stem in sys.modules or packages else path.stem
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _nodes(path: Path) -> list[ast.AST]:
    return list(ast.walk(ast.parse(path.read_bytes(), str(path))))
