"""Calls that contradict a model's declared shapes in ways that ONNX Runtime does not check.

Dimensions with one name may differ there, and a declared scalar may have any rank. Code is faster for
believing the declarations, so a session compiles a lenient form only when such a call first comes.
"""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from supple._engine import Engine, build_engine
from supple._sources import Origin


def _stamp(origin: Origin) -> tuple[int, int] | None:
    """What changes when a model's file does."""
    try:
        status = Path(os.fsdecode(origin.content)).stat() if origin.is_path else None
    except OSError:
        return None
    return (status.st_size, status.st_mtime_ns) if status else None


class Leniency:
    def __init__(self, origin: Origin, strict: Engine) -> None:
        if origin.is_path:
            origin = replace(origin, content=os.fsencode(Path(os.fsdecode(origin.content)).absolute()))
        self._options = replace(strict.options, is_lenient=True)
        self._shapes = {spec.name: spec.shape for spec in strict.signature.inputs if spec.shape is not None}
        names = [size for shape in self._shapes.values() for size in shape if isinstance(size, str)]
        may_help = len(set(names)) < len(names) or () in self._shapes.values()
        self._origin = origin if may_help else None
        self._stamp = _stamp(origin)
        self._engine: Engine | None = None

    def engine_for(self, feeds: Mapping[str, Any]) -> Engine | None:
        """None unless the feeds need leniency, and the model's source is still as it was."""
        if not self._needed_by(feeds):
            return None
        if self._engine is None and self._origin is not None and _stamp(self._origin) == self._stamp:
            self._engine = build_engine(self._origin.open(), self._options)
        return self._engine

    def __getstate__(self) -> dict[str, Any]:
        # The bytes of a model would double the size of every pickle, for the sake of a rare call.
        return vars(self) if self._origin and self._origin.is_path else vars(self) | {"_origin": None}

    def _needed_by(self, feeds: Mapping[str, Any]) -> bool:
        sizes: dict[str, int] = {}
        for name, declared in self._shapes.items():
            shape = getattr(feeds.get(name), "shape", ())
            if shape and not declared:
                return True
            for symbol, size in zip(declared, shape, strict=False):
                if isinstance(symbol, str) and sizes.setdefault(symbol, size) != size:
                    return True
        return False
