"""Operators that rearrange elements, or make them."""

from functools import partial
from typing import Any

import numpy as np
from onnx import numpy_helper

from supple.audit._cases import REALISTIC
from supple.audit._catalogue.entry import ANY, FLOAT, IMAGE, Entry, one, one_and, setting, two

_move = partial(Entry, dtypes=ANY)
_relabel = partial(Entry, dtypes=ANY, is_timed=False)
_WIDE = {"odd": (5, 38), "one": (1, 6), "empty": (0, 8), REALISTIC: (512, 768)}
_EVEN = {"odd": (2, 8, 10, 6), "one": (1, 8, 2, 2), "empty": (0, 8, 4, 8), REALISTIC: (1, 64, 56, 56)}
_LENGTH = {"odd": (37,), "one": (1,), "empty": (0,), REALISTIC: (400_000,)}
_BORDER = ((0, 0), (0, 0), (2, 2), (1, 1))


def _transpose(name: str, order: tuple[int, ...], **options: Any) -> Entry:
    return Entry(
        name,
        one,
        lambda t, x: x.permute(order),
        lambda j, x: x.transpose(order),
        lambda tf, x: tf.transpose(x, order),
        {"perm": order},
        **options,
    )


def _sliced(name: str, index: tuple[slice, ...], *settings: list[int]) -> Entry:
    def spelled(_: Any, x: Any) -> Any:
        return x[index]

    return _move(name, one_and(*map(setting, settings)), spelled, spelled, spelled, sizes=_WIDE)


def _concat(name: str, axis: int) -> Entry:
    return _move(
        name,
        two,
        lambda t, *parts: t.cat(parts, axis),
        lambda j, *parts: j.numpy.concatenate(parts, axis),
        lambda tf, *parts: tf.concat(parts, axis),
        {"axis": axis},
    )


def _pad(mode: str, torch: str, tensorflow: str | None) -> Entry:
    return Entry(
        f"Pad {mode}",
        one_and(setting([0, 0, 2, 1] * 2)),
        lambda t, x: t.nn.functional.pad(x, (1, 1, 2, 2), torch),
        lambda j, x: j.numpy.pad(x, _BORDER, mode),
        (lambda tf, x: tf.pad(x, _BORDER, tensorflow)) if tensorflow else None,
        {"mode": mode},
        dtypes=("float32", "float16", "int64"),
        sizes=IMAGE,
    )


MOVEMENT = [
    _relabel("Identity", one, "clone", "numpy.copy", "identity"),
    _relabel("Dropout", one, lambda t, x: t.dropout(x, 0.5, False), dtypes=FLOAT),
    _relabel("Reshape", one_and(setting([-1])), "ravel", "numpy.ravel", lambda tf, x: tf.reshape(x, [-1])),
    _relabel("Flatten", one, lambda t, x: x.flatten(1), lambda j, x: j.lax.collapse(x, 1), sizes=IMAGE),
    _relabel(
        "Squeeze",
        lambda d, m, n: [d.normal(m, 1, n), setting([1])],
        lambda t, x: x.squeeze(1),
        lambda j, x: x.squeeze(1),
        lambda tf, x: tf.squeeze(x, 1),
    ),
    _relabel(
        "Unsqueeze",
        one_and(setting([1])),
        lambda t, x: x.unsqueeze(1),
        lambda j, x: j.numpy.expand_dims(x, 1),
        lambda tf, x: tf.expand_dims(x, 1),
    ),
    _relabel("Shape", one, tensorflow="shape"),
    _relabel("Size", one, tensorflow="size"),
    _transpose("Transpose", (1, 0), dtypes=ANY),
    _transpose("Transpose to channels last", (0, 2, 3, 1), dtypes=FLOAT, sizes=IMAGE),
    _transpose("Transpose of heads", (0, 2, 1, 3), dtypes=FLOAT, sizes=IMAGE),
    _sliced("Slice", np.s_[:, 1:-1], [1], [-1], [1]),
    _sliced("Slice with a step", np.s_[:, 1::2], [1], [2**62], [1], [2]),
    _move(
        "Slice in reverse",
        one_and(setting([-1]), setting([-(2**62)]), setting([1]), setting([-1])),
        lambda t, x: x.flip(1),
        lambda j, x: x[:, ::-1],
        lambda tf, x: tf.reverse(x, [1]),
    ),
    _concat("Concat", 1),
    _concat("Concat of rows", 0),
    _move(
        "Split",
        one,
        lambda t, x: x.chunk(2, 1),
        lambda j, x: j.numpy.split(x, 2, 1),
        lambda tf, x: tf.split(x, 2, 1),
        {"axis": 1, "num_outputs": 2},
        sizes=_WIDE,
        outputs=2,
    ),
    _move(
        "Expand",
        one_and(setting([4, 1, 1])),
        lambda t, x: x.expand(4, *x.shape),
        lambda j, x: j.numpy.broadcast_to(x, (4, *x.shape)),
        lambda tf, x: tf.broadcast_to(x, (4, *x.shape)),
    ),
    _move(
        "Tile",
        one_and(setting([2, 2])),
        lambda t, x: x.tile(2, 2),
        lambda j, x: j.numpy.tile(x, (2, 2)),
        lambda tf, x: tf.tile(x, (2, 2)),
    ),
    _pad("constant", "constant", "CONSTANT"),
    _pad("reflect", "reflect", "REFLECT"),
    _pad("edge", "replicate", None),
    _pad("wrap", "circular", None),
    _move("CenterCropPad", one_and(setting([16, 48])), attributes={"axes": [0, 1]}, dtypes=FLOAT),
    _move(
        "DepthToSpace",
        one,
        lambda t, x: t.pixel_shuffle(x, 2),
        attributes={"blocksize": 2, "mode": "CRD"},
        sizes=IMAGE,
    ),
    _move(
        "SpaceToDepth",
        one,
        tensorflow=lambda tf, x: tf.transpose(
            tf.nn.space_to_depth(tf.transpose(x, (0, 2, 3, 1)), 2), (0, 3, 1, 2)
        ),
        attributes={"blocksize": 2},
        sizes=_EVEN,
    ),
    _move("Trilu", one, "triu", "numpy.triu", lambda tf, x: tf.linalg.band_part(x, 0, -1)),
    _move(
        "ReverseSequence",
        lambda d, m, n: [d.normal(m, n), d.integers(n + 1, m, start=1)],
        tensorflow=lambda tf, x, lengths: tf.reverse_sequence(x, lengths, 1, 0),
        attributes={"batch_axis": 0, "time_axis": 1},
    ),
    Entry(
        "EyeLike",
        one,
        lambda t, x: t.eye(*x.shape, dtype=x.dtype, device=x.device),
        lambda j, x: j.numpy.eye(*x.shape, dtype=x.dtype),
        lambda tf, x: tf.eye(*x.shape, dtype=x.dtype),
        dtypes=("float32", "int64"),
    ),
    Entry(
        "ConstantOfShape",
        lambda d, m, n: [np.array([m, n])],
        tensorflow=lambda tf, shape: tf.fill(shape, 2.0),
        attributes={"value": numpy_helper.from_array(np.array([2], np.float32))},
        dtypes=FLOAT,
    ),
    Entry(
        "Range",
        lambda d, n: [np.array(value, d.dtype) for value in (3, 3 + 2 * n, 2)],
        tensorflow="range",
        dtypes=("int64", "int32", "float32"),
        sizes=_LENGTH,
    ),
]
