"""Compiled code, and the source of a model that may compile more, in a pickle."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from supple import _native
from supple._errors import ModelError
from supple._sources import Origin


def _version() -> str:
    return f"{_native.version} (format {_native.pickle_format})"


def _checksum(parts: Iterable[bytes | memoryview]) -> int:
    checksum = 0
    for part in parts:
        checksum = zlib.crc32(part, checksum)
    return checksum


def _expect_whole(checksum: int, parts: Iterable[bytes | memoryview]) -> None:
    if checksum != _checksum(parts):
        raise ModelError("the pickled model is damaged: its checksum does not match")


@dataclass(frozen=True)
class PickledVariant:
    version: str
    checksum: int
    header: bytes
    contents: list[NDArray[np.uint8]]

    @classmethod
    def of(cls, variant: _native.Variant) -> "PickledVariant":
        header, contents = variant.flatten()
        for content in contents:
            content.flags.writeable = False  # They are the live model's weights.
        return cls(_version(), _checksum([header, *(content.data for content in contents)]), header, contents)

    def load(self, threads: int) -> _native.Variant:
        if self.version != _version():
            raise ModelError(
                f"the model was pickled by Supple {self.version}, and this is {_version()}: compile it again"
            )
        _expect_whole(self.checksum, [self.header, *(content.data for content in self.contents)])
        return _native.Variant.unflatten(self.header, self.contents, threads)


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
