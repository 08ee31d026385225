"""From a model to native code."""

import os
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Literal, Protocol, TypedDict, runtime_checkable

from supple import _native
from supple._errors import InputError, UnsupportedError
from supple._model import Model
from supple._names import encode, quote

_MOST_THREADS = 4096
_PRECISIONS = (None, "float32", "int8", "float16", "bfloat16")


@runtime_checkable
class ModelProto(Protocol):
    """What Supple needs of an `onnx.ModelProto`, so that it need not import onnx."""

    def SerializeToString(self) -> bytes: ...  # noqa: N802


class Stats(TypedDict):
    compilations: int
    cache_hits: int
    compiled_ops: int
    fallback_ops: dict[str, int]


def compile(
    model: str | os.PathLike[str] | bytes | bytearray | memoryview | ModelProto,
    *,
    device: str = "cpu",
    target: str = "host",
    threads: int | None = None,
    shapes: Mapping[str, str | Sequence[int | str]] | None = None,
    precision: str | None = None,
    padding_mask: str | None = None,
    state: Literal["auto"] | Mapping[str, str] | None = None,
    tune: bool = False,
    cache: bool = True,
    fuse: bool = True,
    winograd: bool = True,
) -> Model:
    """Compiles an ONNX model once, for every input shape.

    Args:
        model: A path, a serialised model, or an `onnx.ModelProto`.
        device: Where the model runs. Only "cpu" is supported.
        target: The instructions to use: "host", "x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4" or "aarch64".
        threads: The most threads for one call. By default, the CPUs that this process may use.
        shapes: Restates input shapes, to free, fix or bound sizes: `{"input_ids": "batch, length<=512"}`.
        precision: "int8" quantises the float products, and "float16" or "bfloat16" stores their weights in
            that type. None or "float32" keeps the model's own precision.
        padding_mask: Names a mask input. Its padded positions are skipped, and come back as zeros.
        state: Inputs that each call takes from the outputs of the call before, such as a KV cache, as
            `{"past.0.key": "present.0.key"}`, or "auto" to find them. They move into a `State`.
        tune: Only False is supported.
        cache: Has no effect: Supple keeps no cache on disk.
        fuse: False gives each node of the model kernels of its own, to measure what fusion gains.
        winograd: False computes 3x3 convolutions as written, so that a NaN or an infinity reaches only the
            results whose windows hold it.

    Raises:
        ModelError: The model cannot be read, or is damaged.
        UnsupportedError: The model or an option needs something that Supple lacks.
        InputError: An argument is wrong.
        DeviceError: This CPU cannot run code for `target`.
    """
    _require_default("device", device, "cpu")
    _require_default("tune", tune, False)
    mask = b"" if padding_mask is None else encode(padding_mask, "padding_mask")
    options = (_shapes(shapes), encode(target, "target"), _threads(threads), bool(fuse), bool(winograd), mask)
    source, is_path = _source(model)
    return Model(_native.compile(source, is_path, *options, _precision(precision), *_state(state)))


def stats() -> Stats:
    """A snapshot of this process's counters."""
    compilations, compiled_ops = _native.statistics()
    return Stats(compilations=compilations, cache_hits=0, compiled_ops=compiled_ops, fallback_ops={})


def _require_default(option: str, value: object, default: object) -> None:
    if value != default:
        raise UnsupportedError(f"{option}={value!r} is not supported: only {default!r} is")


def _source(model: object) -> tuple[bytes, bool]:
    """The bytes of a model or of its path, and whether they are a path."""
    if isinstance(model, str | os.PathLike):
        path = os.fsencode(model)
        if b"\0" in path:
            raise InputError("the model's path holds a null character")
        return path, True
    if isinstance(model, bytes | bytearray | memoryview):
        return bytes(model), False
    if isinstance(model, ModelProto):
        return model.SerializeToString(), False
    raise InputError(f"the model must be a path, bytes or an onnx.ModelProto, not {type(model).__name__}")


def _threads(threads: object) -> int:
    if threads is None:
        return 0
    if (
        isinstance(threads, bool)
        or not isinstance(threads, Integral)
        or not 0 < int(threads) <= _MOST_THREADS
    ):
        raise InputError(f"threads must be None or an integer from 1 to {_MOST_THREADS}, not {threads!r}")
    return int(threads)


def _precision(precision: object) -> bytes:
    if not isinstance(precision, str | None) or precision not in _PRECISIONS:
        raise InputError(f"precision must be one of {', '.join(map(repr, _PRECISIONS))}, not {precision!r}")
    return b"" if precision in (None, "float32") else encode(precision, "precision")


def _shapes(shapes: object) -> dict[bytes, bytes]:
    if shapes is None:
        return {}
    if not isinstance(shapes, Mapping):
        raise InputError(f"shapes must be a dict of shapes by input name, not {type(shapes).__name__}")
    result = {}
    for name, shape in shapes.items():
        text = ", ".join(map(str, shape)) if isinstance(shape, list | tuple) else shape
        result[encode(name, "a name in shapes")] = encode(text, f"the shape of {quote(name)}")
    return result


def _state(state: object) -> tuple[bool, dict[bytes, bytes]]:
    """Whether to find the pairs, and those that are given."""
    if state is None or (isinstance(state, str) and state == "auto"):
        return state is not None, {}
    if not isinstance(state, Mapping):
        raise InputError(f'state must be "auto" or a dict of output names by input name, not {state!r}')
    what = "a name in state"
    return False, {encode(name, what): encode(output, what) for name, output in state.items()}
