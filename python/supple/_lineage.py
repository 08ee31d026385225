"""The way back from a compiled model to its source, where gradients and training start."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from os import fsdecode
from typing import Any, NamedTuple

from supple import _native
from supple._errors import ModelError, UnsupportedError
from supple._names import quote
from supple._options import Options, check_options
from supple._sources import Origin


class Request(NamedTuple):
    """One differentiation. No outputs means all that are floats."""

    wrt: tuple[bytes, ...]
    outputs: tuple[bytes, ...]


@dataclass(frozen=True)
class Lineage:
    origin: Origin | _native.Source
    keywords: Mapping[str, Any] = field(default_factory=dict)
    """Those of `supple.compile`."""
    digest: bytes | None = None
    """That of the source when it was first read."""
    requests: tuple[Request, ...] = ()

    def with_keywords(self, keywords: Mapping[str, Any]) -> "Lineage":
        if keywords.get("tune"):
            raise UnsupportedError("tune= serves inference alone")
        return replace(self, keywords={**self.keywords, **keywords, "tune": False})

    def file_name(self) -> bytes:
        """Empty for a model that is no file."""
        if isinstance(self.origin, Origin) and self.origin.is_path:
            return self.origin.content.rpartition(b"/")[2]
        return b""

    def options(self) -> Options:
        return check_options(**self.keywords)

    def open(self) -> _native.Source:
        """Raises ModelError if the source is no longer what it was."""
        if isinstance(self.origin, _native.Source):
            return self.origin
        source = self.origin.open()
        if self.origin.is_path and self.digest not in (None, source.digest()):
            raise ModelError(f"{quote(fsdecode(self.origin.content))} has changed since it was compiled")
        return source
