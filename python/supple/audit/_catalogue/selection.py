"""Operators whose subscripts or sizes are data."""

from functools import partial
from typing import Any

import numpy as np

from supple.audit._cases import REALISTIC
from supple.audit._catalogue.entry import ANY, FLOAT, Data, Entry, Operand, setting

_index = partial(Entry, dtypes=ANY)
_SUMS = ("float32", "int64")
_FULL = {"odd": (5, 37), "one": (1, 1), REALISTIC: (512, 768)}
_LOOKUP = {"odd": (50, 12, 7), "one": (50, 12, 1), "empty": (50, 12, 0), REALISTIC: (8000, 384, 1024)}
_RANKED = {"odd": (5, 37), "one": (1, 8), "empty": (0, 9), REALISTIC: (64, 8000)}
_SORTED = {"odd": (5, 37), "one": (1, 37), REALISTIC: (256, 512)}
_LIST = {"odd": (37,), "one": (1,), "empty": (0,), REALISTIC: (100_000,)}
_BOXES = {"odd": (37,), "one": (1,), REALISTIC: (2000,)}
_CACHE = {"odd": (2, 9, 3), "one": (1, 4, 1), REALISTIC: (2, 512, 16)}


def _row_updates(data: Data, m: int, n: int) -> list[Operand]:
    rows = data.orders(1, m)[0, : (m + 1) // 2]
    return [data.normal(m, n), rows[:, None], data.normal(len(rows), n)]


def _boxes(data: Data, count: int) -> list[Operand]:
    corners = data.uniform(0, 100, 1, count, 2)
    boxes = np.concatenate([corners, corners + data.uniform(5, 30, 1, count, 2)], axis=2)
    scores = (data.orders(1, count)[None] / count).astype(np.float32)
    return [boxes, scores, setting([100]), setting([0.5], np.float32)]


def _suppress(tf: Any, boxes: Any, scores: Any) -> Any:
    kept = tf.image.non_max_suppression(boxes[0], scores[0, 0], 100, 0.5)
    return tf.pad(kept[:, None], [[0, 0], [2, 0]])


def _distinct(data: Data, m: int, n: int) -> Any:
    """No two in a row are equal, so that any way of breaking ties is right."""
    return data.orders(m, n).astype(data.dtype)


def _ranking(name: str, count: Any, **options: Any) -> Entry:
    return Entry(
        name,
        lambda d, m, n: [_distinct(d, m, n), setting([count(n)])],
        lambda t, x: x.topk(count(x.shape[1])),
        lambda j, x: j.lax.top_k(x, count(x.shape[1])),
        lambda tf, x: tf.math.top_k(x, count(x.shape[1])),
        outputs=2,
        **options,
    )


INDEXING = [
    _index(
        "Gather",
        lambda d, rows, width, count: [d.weight(rows, width), d.integers(rows, count)],
        lambda t, table, ids: table.index_select(0, ids),
        lambda j, table, ids: table[ids],
        "gather",
        sizes=_LOOKUP,
    ),
    _index(
        "Gather of columns",
        lambda d, m, n: [d.normal(m, n), d.integers(n, n)],
        lambda t, x, ids: x.index_select(1, ids),
        lambda j, x, ids: x[:, ids],
        lambda tf, x, ids: tf.gather(x, ids, axis=1),
        {"axis": 1},
    ),
    _index(
        "GatherElements",
        lambda d, m, n: [d.normal(m, n), d.integers(n, m, n)],
        lambda t, x, ids: x.gather(1, ids),
        lambda j, x, ids: j.numpy.take_along_axis(x, ids, 1),
        lambda tf, x, ids: tf.gather(x, ids, batch_dims=1),
        {"axis": 1},
    ),
    _index(
        "GatherND",
        lambda d, m, n: [d.normal(m, n), d.integers(min(m, n), m * n // 4 + 1, 2)],
        lambda t, x, ids: x[ids[:, 0], ids[:, 1]],
        lambda j, x, ids: x[ids[:, 0], ids[:, 1]],
        "gather_nd",
        sizes=_FULL,
    ),
    _index(
        "ScatterElements",
        lambda d, m, n: [d.normal(m, n), d.orders(m, n), d.normal(m, n)],
        lambda t, x, ids, new: x.scatter(1, ids, new),
        lambda j, x, ids, new: j.numpy.put_along_axis(x, ids, new, 1, inplace=False),
        attributes={"axis": 1},
    ),
    Entry(
        "ScatterElements add",
        lambda d, m, n: [d.normal(m, n), d.integers(m, m, n), d.normal(m, n)],
        lambda t, x, ids, new: x.scatter_add(0, ids, new),
        attributes={"reduction": "add"},
        dtypes=_SUMS,
    ),
    _index(
        "ScatterND",
        _row_updates,
        lambda t, x, ids, new: x.index_copy(0, ids[:, 0], new),
        lambda j, x, ids, new: x.at[ids[:, 0]].set(new),
        "tensor_scatter_nd_update",
        sizes=_FULL,
    ),
    Entry(
        "ScatterND add",
        lambda d, m, n: [d.normal(m, n), d.integers(m, m, 1), d.normal(m, n)],
        lambda t, x, ids, new: x.index_add(0, ids[:, 0], new),
        lambda j, x, ids, new: x.at[ids[:, 0]].add(new),
        "tensor_scatter_nd_add",
        {"reduction": "add"},
        dtypes=_SUMS,
        sizes=_FULL,
    ),
    Entry(
        "TensorScatter",
        lambda d, b, room, n: [d.normal(b, 4, room, 64), d.normal(b, 4, n, 64), d.integers(room - n, b)],
        dtypes=("float32", "float16"),
        sizes=_CACHE,
        opset=24,
    ),
    Entry(
        "OneHot",
        lambda d, n: [d.integers(16, n // 4), setting(16), setting([0, 1], d.dtype)],
        lambda t, ids: t.nn.functional.one_hot(ids, 16).float(),
        lambda j, ids: j.nn.one_hot(ids, 16, dtype="float32"),
        lambda tf, ids: tf.one_hot(ids, 16),
        dtypes=FLOAT,
        sizes=_LIST,
    ),
]

SELECTION = [
    _ranking("TopK", lambda _: 8, dtypes=("float32", "float16", "int64"), sizes=_RANKED),
    _ranking("TopK of a whole row", lambda length: length, dtypes=FLOAT, sizes=_SORTED),
    Entry(
        "NonZero",
        lambda d, m, n: [d.flags(m, n).astype(d.dtype)],
        lambda t, x: x.nonzero().T,
        tensorflow=lambda tf, x: tf.transpose(tf.where(x)),
        dtypes=("bool", "float32", "int64"),
    ),
    _index(
        "Compress",
        lambda d, m, n: [d.normal(m, n), d.flags(m)],
        lambda t, x, kept: x[kept],
        tensorflow="boolean_mask",
        attributes={"axis": 0},
    ),
    Entry(
        "Unique",
        lambda d, n: [d.integers(n // 2, n, dtype=d.dtype)],
        "unique",
        dtypes=("int64", "float32"),
        sizes=_LIST,
    ),
    Entry("NonMaxSuppression", _boxes, tensorflow=_suppress, dtypes=FLOAT, sizes=_BOXES),
]
