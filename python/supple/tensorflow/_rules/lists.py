"""The ops on lists of tensors."""

from dataclasses import replace

import tensorflow as tf

from supple._adapters.building import DTYPES, Dim, refuse_if
from supple._native import Value, ops
from supple.tensorflow._items import Edited, Items, ItemShape, Stacked
from supple.tensorflow._rules.registry import Op, rule


def _item_shape(op: Op, shape: Value) -> ItemShape:
    """A scalar is for any rank, and -1 for any size."""
    if shape.rank == 0 or not isinstance(shape.shape[0], int):
        return None
    sizes = op.translation.known.partial_elements(shape)
    return [size if size is not None and op.graph.is_at_most(0, size) else None for size in sizes]


def _new(op: Op, shape: Value, length: Dim) -> Items:
    dtype = tf.as_dtype(op["element_dtype"]).name
    refuse_if(dtype not in DTYPES, f"it is a list of {dtype}")
    return Items(dtype, length, _item_shape(op, shape))


rule("EmptyTensorList")(lambda op, shape, _most: _new(op, shape, 0))
rule("TensorListReserve")(lambda op, shape, length: _new(op, shape, op.shape(length)[0]))
rule("TensorListFromTensor")(lambda op, x, _shape: Stacked.of(x))
rule("TensorListLength", (Items,))(lambda op, items: op.graph.integer(items.length))
rule("TensorListStack", (Items,))(lambda op, items, shape: items.stack(op.graph, _item_shape(op, shape)))
rule("TensorListPushBack", (Items,))(lambda op, items, x: Edited.of(items, items.length, x, items.length + 1))


@rule("TensorListElementShape", takes=(Items,))
def _shape(op: Op, items: Items) -> Value:
    if items.shape is None:
        return op.graph.integer(-1)
    return op.graph.integers([-1 if size is None else size for size in items.shape])


@rule("TensorListGetItem", takes=(Items,))
def _get(op: Op, items: Items, index: Value, shape: Value) -> Value:
    return items.get(op.graph, op.in_range(op.size(index), items.length), _item_shape(op, shape))


@rule("TensorListSetItem", takes=(Items,))
def _set(op: Op, items: Items, index: Value, x: Value) -> Items:
    refuse_if(op["resize_if_index_out_of_bounds"], "its list may grow")
    return Edited.of(items, op.in_range(op.size(index), items.length), x, items.length)


@rule("TensorListPopBack", takes=(Items,))
def _pop(op: Op, items: Items, shape: Value) -> list[Items | Value]:
    last = op.in_range(items.length - 1, items.length)
    return [replace(items, length=last), items.get(op.graph, last, _item_shape(op, shape))]


@rule("TensorListGather", takes=(Items,))
def _gather(op: Op, items: Items, indices: Value, shape: Value) -> Value:
    return ops.gather(items.stack(op.graph, _item_shape(op, shape)), [op.indices(indices, items.length)], 0)


def add_lists(op: Op, a: Items, b: Items) -> Items:
    op.graph.require_equal(a.length, b.length, "the lists differ in length")
    for one, other in ((a, b), (b, a)):
        if type(one) is Items:
            return other
        if isinstance(one, Edited) and type(one.base) is Items:
            total = other.get(op.graph, one.index, one.shape) + one.value
            return Edited.of(other, one.index, total, other.length)
    return Stacked.of(a.stack(op.graph, b.shape) + b.stack(op.graph, a.shape))
