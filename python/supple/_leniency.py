"""Calls that contradict a model's declared shapes in ways that ONNX Runtime does not check.

Dimensions with one name may differ there, and a declared scalar may have any rank. Code is faster for
believing the declarations, so a session compiles a lenient form only when such a call first comes.
"""

import os
import threading
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from supple import _native
from supple._engine import Engine, build_engine
from supple._forks import compiling
from supple._sources import Origin

_building = threading.Lock()


def _stamp(path: Path) -> tuple[int, int] | None:
    """What changes when a file does."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_size, status.st_mtime_ns


class Snapshot:
    """Where a model came from, and the state of its files when it was read."""

    def __init__(self, origin: Origin, source: _native.Source) -> None:
        if origin.is_path:
            model = Path(os.fsdecode(origin.content)).absolute()
            self.origin, folder, paths = replace(origin, content=os.fsencode(model)), model.parent, [model]
        else:
            folder, paths = Path(os.fsdecode(origin.folder)).absolute(), []
            self.origin = replace(origin, folder=origin.folder and os.fsencode(folder))
        if origin.is_path or origin.folder:
            paths += [folder / os.fsdecode(location) for location in source.locations()]
        self._stamps = {path: _stamp(path) for path in paths}

    def is_current(self) -> bool:
        return all(_stamp(path) == stamp for path, stamp in self._stamps.items())


class Leniency:
    def __init__(self, snapshot: Snapshot, strict: Engine) -> None:
        self._options = replace(strict.options, is_lenient=True)
        self._shapes = {spec.name: spec.shape for spec in strict.signature.inputs if spec.shape is not None}
        names = [size for shape in self._shapes.values() for size in shape if isinstance(size, str)]
        may_help = len(set(names)) < len(names) or () in self._shapes.values()
        self._snapshot = snapshot if may_help else None
        self._engine: Engine | None = None

    def engine_for(self, feeds: Mapping[str, Any]) -> Engine | None:
        """None unless the feeds need leniency, and the model's source is still as it was."""
        if not self._needed_by(feeds):
            return None
        if self._engine is None and self._snapshot is not None:
            # The lock is taken inside the gate, so that no fork finds it held.
            with compiling(), _building:
                if self._engine is None and self._snapshot.is_current():
                    self._engine = build_engine(self._snapshot.origin.open(), self._options)
        return self._engine

    def __getstate__(self) -> dict[str, Any]:
        # The bytes of a model would double the size of every pickle, for the sake of a rare call.
        is_file = self._snapshot is not None and self._snapshot.origin.is_path
        return vars(self) if is_file else vars(self) | {"_snapshot": None}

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
