"""Compiled code in a pickle."""

import zlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from supple import _native
from supple._errors import ModelError


def _version() -> str:
    return f"{_native.version} (format {_native.pickle_format})"


def _checksum(header: bytes, contents: list[NDArray[np.uint8]]) -> int:
    checksum = zlib.crc32(header)
    for content in contents:
        checksum = zlib.crc32(content.data, checksum)
    return checksum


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
        return cls(_version(), _checksum(header, contents), header, contents)

    def load(self, threads: int) -> _native.Variant:
        if self.version != _version():
            raise ModelError(
                f"the model was pickled by Supple {self.version}, and this is {_version()}: compile it again"
            )
        if self.checksum != _checksum(self.header, self.contents):
            raise ModelError("the pickled model is damaged: its checksum does not match")
        return _native.Variant.unflatten(self.header, self.contents, threads)
