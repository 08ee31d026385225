"""Holds a model's results on a device to the reference's."""

import json
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any, Literal

from supple import _native
from supple._errors import InputError
from supple._forks import compiling
from supple._grad import lineage_of
from supple._lineage import Request
from supple._model import Model
from supple._names import decode, encode, encode_all, quote
from supple._sources import ModelLike, encode_path


class Verification(Mapping[str, Any]):
    """What `verify` found. It is true if the model passed, prints as the command's report does, and maps the
    keys of that report's JSON."""

    def __init__(self, report: bytes, text: bytes, subject: bytes) -> None:
        self._json, self._text, self._subject = report, decode(text), subject
        self._report: dict[str, Any] = json.loads(report)

    @property
    def ok(self) -> bool:
        return bool(self["ok"])

    @property
    def first_bad_node(self) -> str | None:
        name: str | None = self["first_bad_node"]
        return name

    def save_html(self, path: str | os.PathLike[str]) -> None:
        """Writes the report as one self-contained page."""
        write_page(path, b"verify", self._subject, self._json)

    def __getitem__(self, key: str) -> Any:
        return self._report[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._report)

    def __len__(self) -> int:
        return len(self._report)

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return self._text.rstrip()


def write_page(path: str | os.PathLike[str], kind: bytes, subject: bytes, report: bytes) -> None:
    try:
        Path(os.fsdecode(encode_path(path))).write_bytes(_native.page(kind, subject, report))
    except OSError as error:
        raise InputError(f"cannot write {quote(os.fspath(path))}: {error.strerror}") from None


@dataclass(frozen=True)
class _Request:
    """In the form that the native module reads."""

    feeds: dict[bytes, Any]
    sizes: dict[bytes, int]
    seed: int
    against: bytes
    gradients: list[Request]
    whole_gradient: bool
    edges: bool
    stored: _native.Variant | None
    folder: bytes
    python: bytes


def _whole(value: object, what: str, limit: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not 0 <= int(value) < limit:
        raise InputError(f"{what} must be an integer that is not negative, not {value!r}")
    return int(value)


def _mapping(value: object, what: str) -> Mapping[Any, Any]:
    if not isinstance(value, Mapping | None):
        raise InputError(f"{what} must be a dict by name, not {type(value).__name__}")
    return value or {}


def _feeds(inputs: object) -> dict[bytes, Any]:
    """Each item of a sequence gets a name of its own."""
    feeds = {}
    for name, value in _mapping(inputs, "inputs").items():
        label = encode(name, "a name in inputs")
        if isinstance(value, list | tuple):
            feeds.update({b"%s[%d]" % (label, i): item for i, item in enumerate(value)})
        elif value is not None:
            feeds[label] = value
    return feeds


def verify(
    model: Model | ModelLike,
    inputs: Mapping[str, Any] | None = None,
    *,
    against: Literal["reference", "cpu", "onnxruntime"] = "reference",
    sizes: Mapping[str, int] | None = None,
    seed: int = 0,
    edges: bool = True,
    gradients: bool | str | Sequence[str] = False,
    source: ModelLike | None = None,
    repro: str | os.PathLike[str] | None = "supple-repro",
    **options: Any,
) -> Verification:
    """Checks a model's results, and names the first node at fault if they are wrong.

    Args:
        model: A compiled model, a kernel, a gradient, or what `supple.compile` takes.
        inputs: Arrays by name. The others are seeded random data.
        against: What gives the right results.
        sizes: The values of symbolic sizes, by name.
        seed: That of the random inputs.
        edges: Whether to try other sizes too: 1, odd, long and 0.
        gradients: True verifies the gradient by the float inputs and the weights, and names by those alone.
        source: For a model from `supple.load`, what it was compiled from.
        repro: The folder in which to save a fault's small model and its inputs, or None.
        **options: The keywords of `supple.compile`. A compiled model's own are the defaults.

    Raises:
        supple.Error: As compiling the model and calling it would. A wrong result raises nothing.
    """
    stored = None
    if source is not None:
        if not isinstance(model, Model) or model._engine.general is None:
            raise InputError("source= is for a model from supple.load")
        stored = model._engine.general
        options = {"device": model.device or None, **options}
    lineage = lineage_of(model if source is None else source, options)
    named = [] if isinstance(gradients, bool) else [Request(encode_all(gradients, "gradients"), ())]
    request = _Request(
        feeds=_feeds(inputs),
        sizes={
            encode(name, "a name in sizes"): _whole(size, "a size", 2**63)
            for name, size in _mapping(sizes, "sizes").items()
        },
        seed=_whole(seed, "seed", 2**64),
        against=encode(against, "against"),
        gradients=[*lineage.requests, *named],
        whole_gradient=gradients is True,
        edges=bool(edges),
        stored=stored,
        folder=b"" if repro is None else encode_path(repro),
        python=os.fsencode(sys.executable or ""),
    )
    with compiling():
        report, text = _native.verify(lineage.open(), lineage.options(), request)
    return Verification(report, text, lineage.file_name() or b"the model")
