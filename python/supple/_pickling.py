"""Compiled code, and the source of a model that may compile more, in a pickle."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from supple import _native
from supple._errors import ModelError
from supple._options import Options
from supple._sources import Origin


def _checksum(parts: Iterable[bytes]) -> int:
    checksum = 0
    for part in parts:
        checksum = zlib.crc32(part, checksum)
    return checksum


def _expect_whole(checksum: int, parts: Iterable[bytes]) -> None:
    if checksum != _checksum(parts):
        raise ModelError("the pickled model is damaged: its checksum does not match")


@dataclass(frozen=True)
class PickledVariant:
    file: NDArray[np.uint8]
    """A .supple file, which has its own version and checksums."""
    boundary: Any

    @classmethod
    def of(cls, variant: _native.Variant) -> "PickledVariant":
        return cls(variant.encode(), variant.boundary())

    def load(self, options: Options) -> _native.Variant:
        variant = _native.Variant.decode(
            self.file, b"the pickled model", options.device, options.threads, True, self.boundary
        )
        if options.must_run_here:
            variant.require_runnable()
        return variant


@dataclass(frozen=True)
class PickledSource:
    checksum: int
    model: bytes
    files: dict[bytes, bytes]

    @classmethod
    def of(cls, source: _native.Source) -> "PickledSource":
        model, files = source.contents()
        return cls(_checksum([model, *files.values()]), model, files)

    def load(self) -> _native.Source:
        _expect_whole(self.checksum, [self.model, *self.files.values()])
        return Origin(self.model, False, self.files).open()
