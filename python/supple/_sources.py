"""The forms in which a model may be given."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol, TypeAlias, runtime_checkable

from supple import _native
from supple._errors import InputError, ModelError


@runtime_checkable
class ModelProto(Protocol):
    """What Supple needs of an `onnx.ModelProto`, so that it need not import onnx."""

    def SerializeToString(self) -> bytes: ...  # noqa: N802


ModelLike: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | ModelProto


@dataclass(frozen=True)
class Origin:
    """The bytes of a model or of its path, and any external data that is in memory, by location.

    `folder` holds the other external data of a model that is no file.
    """

    content: bytes
    is_path: bool
    files: Mapping[bytes, bytes] = field(default_factory=dict)
    folder: bytes = b""

    def settled(self) -> "Origin":
        """The same, whatever the working directory will be."""
        if not self.is_path or self.content.startswith(b"/"):
            return self
        return replace(self, content=bytes(Path.cwd()) + b"/" + self.content)

    def open(self) -> _native.Source:
        return _native.Source.open(self.content, self.is_path, dict(self.files), self.folder)


def encode_path(path: object) -> bytes:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"a path must be a str or a Path, not {type(path).__name__}")
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        raise InputError("the model's path holds a null character")
    return encoded


def kernel_text(source: object) -> bytes:
    if isinstance(source, str):
        return source.encode(errors="replace")
    if isinstance(source, bytes):
        return source
    if not isinstance(source, os.PathLike):
        raise InputError(f"a kernel must be text or a Path, not {type(source).__name__}")
    try:
        return Path(os.fsdecode(encode_path(source))).read_bytes()
    except OSError as error:
        raise ModelError(f"cannot read {os.fspath(source)!r}: {error.strerror}") from None


def is_of_tensorflow(model: object) -> bool:
    """It imports nothing."""
    if isinstance(model, str | os.PathLike):
        path = os.fsdecode(encode_path(model))
        return path.endswith(".keras") or os.path.isfile(f"{path}/saved_model.pb")  # noqa: PTH113 (it never raises)
    return any(kind.__module__.startswith(("tensorflow.", "keras.")) for kind in type(model).__mro__)


def origin_of(model: object) -> Origin:
    if isinstance(model, str | os.PathLike):
        return Origin(encode_path(model), is_path=True)
    if isinstance(model, bytes | bytearray | memoryview):
        return Origin(bytes(model), is_path=False)
    if isinstance(model, ModelProto):
        return Origin(model.SerializeToString(), is_path=False)
    raise InputError(f"the model must be a path, bytes or an onnx.ModelProto, not {type(model).__name__}")
