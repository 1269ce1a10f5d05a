"""Calls a `file.py:function` model."""

from __future__ import annotations

import importlib.util
import os
import sys
from pathlib import Path
from typing import Any

from .failures import CaseError
from .workloads.network import NetworkRequest


def call_model_function(request: NetworkRequest) -> Any:
    file, _, name = request.model.rpartition(":")
    path = Path(file).resolve()
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(path.parent))
    # A file may share its name with a module that is in use, as `random.py` does.
    module_name = f"_user_{path.stem}" if path.stem in sys.modules else path.stem
    spec = importlib.util.spec_from_file_location(module_name, path)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[module_name] = importlib.util.module_from_spec(spec)

    before = Path.cwd()
    os.chdir(path.parent)
    try:
        spec.loader.exec_module(module)
        if not callable(getattr(module, name, None)):
            named = [
                key
                for key, value in vars(module).items()
                if callable(value) and getattr(value, "__module__", None) == module_name
            ]
            raise CaseError(
                f"{path.name} has no function {name}; it has: {', '.join(named) or 'none'}"
            )
        return getattr(module, name)(**request.args)
    finally:
        os.chdir(before)
