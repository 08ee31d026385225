"""A random graph while it is built. Each node is run as it is added, so nothing here infers a shape."""

import copy
import functools
import itertools
import random

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tests.differential import oracle
from tests.differential.values import (
    BOOL,
    DTYPES,
    FLOAT32,
    FLOATS,
    INT64,
    TRIALS,
    Step,
    Value,
    is_fixed,
    numbers_of,
    require,
    shape_at,
    size_of,
)

OPSETS = [7, 8, 9, 10, 11, 11, 12, 13, 13, 14, 15, 16, 17, 17, 18, 18, 19, 20, 21, 21, 22, 23, 23, 24, 25]
# Sizes around the widths of vectors and tiles.
FIXED_SIZES = [1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 8, 8, 12, 16, 17, 32, 35]


@functools.cache
def schema_of(operator, opset):
    try:
        schema = onnx.defs.get_schema(operator, opset)
    except onnx.defs.SchemaError:
        return None
    return None if schema.deprecated else schema


@functools.cache
def dtypes_of(operator, opset, position):
    schema = schema_of(operator, opset)
    allowed = schema.inputs[position].types if schema else ()
    names = {dtype: TensorProto.DataType.Name(helper.np_dtype_to_tensor_dtype(dtype)) for dtype in DTYPES}
    return [dtype for dtype in DTYPES if f"tensor({names[dtype].lower()})" in allowed]


class Draft:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.generator = np.random.default_rng(seed)
        self.opset = self.choice(OPSETS)
        self.steps = []
        # What later nodes may choose from.
        self.values = []
        self.numbers = itertools.count()
        # One size comes to 0, one to 1, and one stays large enough for windows.
        self.symbols = [self.symbol(0, 1), self.symbol(1), size_of(self.random.sample(range(4, 14), TRIALS))]
        self.favourite = FLOAT32 if self.chance(0.6) else self.choice(DTYPES)
        self.depth = 0

    def symbol(self, *special):
        numbers = [self.between(2, 5), self.choice([7, 9, 16, 19, 33]), *special, self.between(2, 9)]
        return size_of(self.random.sample(numbers[:TRIALS], TRIALS))

    def inner(self, *values):
        """A draft of a subgraph, which sees this one's values and `values`."""
        inner = copy.copy(self)
        inner.steps, inner.values, inner.depth = [], [*self.values, *values], self.depth + 1
        return inner

    # Random choices.

    def chance(self, probability):
        return self.random.random() < probability

    def choice(self, options):
        require(len(options) > 0)
        return self.random.choice(options)

    def between(self, low, high):
        require(low <= high)
        return self.random.randint(low, high)

    def flag(self):
        return self.between(0, 1)

    def maybe(self, value):
        return value if self.flag() else None

    def spell(self, axis, rank):
        """An axis, perhaps counted from the end."""
        return axis - rank if self.opset >= 11 and self.chance(0.3) else axis

    def axis(self, rank):
        return self.spell(self.between(0, rank - 1), rank)

    def axes(self, rank):
        return [self.spell(axis, rank) for axis in self.random.sample(range(rank), self.between(1, rank))]

    def size(self):
        return self.choice(self.symbols if self.chance(0.55) else FIXED_SIZES)

    def dtype(self, allowed=DTYPES):
        return self.favourite if self.favourite in allowed and self.chance(0.75) else self.choice(allowed)

    def dtypes(self, operator, position=0):
        """The types that an operator takes in this opset."""
        return dtypes_of(operator, self.opset, position)

    # Values that no node computes.

    def name(self):
        return f"v{next(self.numbers)}"

    def elements(self, dtype, shape, low, high, is_coarse):
        if dtype == BOOL:
            return np.asarray(self.generator.random(shape) < 0.5)
        if dtype not in FLOATS:
            low = max(low, np.iinfo(dtype).min)
            return np.asarray(self.generator.integers(low, high, shape, endpoint=True)).astype(dtype)
        # Coarse numbers give ties, and sums that are exact.
        numbers = self.generator.uniform(low, high, shape)
        return np.asarray(np.round(numbers * 4) / 4 + 0.0 if is_coarse else numbers).astype(dtype)

    def source(self, arrays, is_constant=False):
        require(all(array.size <= oracle.MOST_ELEMENTS for array in arrays))
        return Value(self.name(), arrays, is_constant=is_constant)

    def constant(self, array, dtype=None):
        return self.source([np.asarray(array, dtype)] * TRIALS, is_constant=True)

    def argument(self, array, dtype=None):
        """A constant, or now and then an input with the same elements."""
        return self.source([np.asarray(array, dtype)] * TRIALS, is_constant=self.chance(0.8))

    def fresh(self, dtype, shape, low=-3, high=3, weight=0.7):
        """A new input, or with the probability `weight` a constant if its shape is fixed."""
        shapes = [shape_at(shape, trial) for trial in range(TRIALS)]
        require(all(np.prod(sizes) <= oracle.MOST_ELEMENTS for sizes in shapes))
        is_coarse = self.chance(0.7)
        if all(map(is_fixed, shape)) and self.chance(weight):
            return self.constant(self.elements(dtype, shapes[0], low, high, is_coarse))
        return self.source([self.elements(dtype, sizes, low, high, is_coarse) for sizes in shapes])

    def indices(self, shape, size, dtype=INT64):
        """Positions along an axis of `size`, from either end where the opset allows that."""
        sizes = numbers_of(size)
        if all(map(is_fixed, shape)) and sizes.min() > 0 and self.flag():
            return self.fresh(dtype, shape, -sizes.min() * (self.opset >= 11), sizes.min() - 1, weight=1)
        arrays = []
        for trial, count in enumerate(sizes):
            require(count > 0 or 0 in shape_at(shape, trial))
            low, high = -count * (self.opset >= 11), max(count - 1, 0)
            arrays.append(self.elements(dtype, shape_at(shape, trial), low, high, False))
        return self.source(arrays)

    # Operands.

    def find(self, suits):
        """One of the values that suit, most likely a late one; or None."""
        found = [value for value in self.values if suits(value)]
        return found[-1 - int(self.random.expovariate(0.9)) % len(found)] if found else None

    def pick(self, dtypes=DTYPES, ranks=range(6), where=lambda value: True, shape=None):
        """A value of the graph, or a new input if none suits. `shape` proposes the shape of that."""
        dtypes = self.dtypes(dtypes) if isinstance(dtypes, str) else dtypes
        value = self.find(lambda x: x.dtype in dtypes and x.rank in ranks and where(x))
        if value is None or self.chance(0.04):
            rank = self.choice([rank for rank in [0, 1, 2, 2, 2, 3, 3, 3, 4, 4, 5] if rank in ranks])
            value = self.fresh(self.dtype(dtypes), shape or [self.size() for _ in range(rank)], weight=0.2)
            require(where(value))
            self.values.append(value)
        return value

    def operand(self, dtype, shape, **bounds):
        value = self.find(lambda x: x.dtype == dtype and x.shape == tuple(shape))
        return value if value and self.flag() else self.fresh(dtype, shape, **bounds)

    def narrower(self, shape):
        """A shape that broadcasts to `shape`, perhaps only through sizes that are 1 at some trials."""

        def narrow(size):
            if self.chance(0.1):
                return size_of(number if self.flag() else 1 for number in numbers_of(size))
            return 1 if self.chance(0.3 if is_fixed(size) else 0.5) else size

        return [narrow(size) for size in shape[self.choice([0, self.between(0, len(shape))]) :]]

    def partner(self, x, dtype=None, where=lambda value: True):
        """A value that broadcasts with `x`."""
        dtype = x.dtype if dtype is None else dtype
        value = self.find(lambda y: y.dtype == dtype and broadcasts(x, y) and where(y) and y is not x)
        if self.chance(0.05) and x.dtype == dtype:
            return x
        return value if value and self.chance(0.6) else self.fresh(dtype, self.narrower(x.shape))

    def sizes(self, shape):
        """An int64 vector of sizes, computed from the shapes of other values as exporters do it."""
        if all(map(is_fixed, shape)):
            return self.argument(shape, INT64)
        holders = {
            size: self.find(lambda x, size=size: size in x.shape) for size in shape if not is_fixed(size)
        }
        if None in holders.values() or self.chance(0.15):
            return self.source([np.array(shape_at(shape, trial), INT64) for trial in range(TRIALS)])
        whole = self.find(lambda x: x.shape == tuple(shape))
        if whole:
            return self.op("Shape", whole)
        shapes = {holder: self.op("Shape", holder) for holder in dict.fromkeys(holders.values())}
        parts = [
            self.constant([size], INT64)
            if is_fixed(size)
            else self.op("Gather", shapes[holders[size]], self.constant([holders[size].shape.index(size)]))
            for size in shape
        ]
        return self.op("Concat", *parts, axis=0) if len(parts) > 1 else parts[0]

    # Nodes.

    def op(self, operator, *inputs, outputs=1, domain="", captured=(), **keywords):
        """Adds a node. A keyword is an attribute or an input, as this opset has it, or is dropped."""
        inputs = list(inputs)
        keywords = {key: value for key, value in keywords.items() if value is not None}
        if not domain:
            schema = schema_of(operator, self.opset)
            require(schema)
            for position, parameter in enumerate(schema.inputs):
                if (given := keywords.get(parameter.name)) is not None:
                    inputs += [None] * (position + 1 - len(inputs))
                    make = self.constant if parameter.name in ("axes", "axis") else self.argument
                    inputs[position] = given if isinstance(given, Value) else make(given)
            keywords = {key: value for key, value in keywords.items() if key in schema.attributes}
        while inputs and inputs[-1] is None:
            inputs.pop()
        node = helper.make_node(operator, [x.name if x else "" for x in inputs], [], domain=domain)
        node.output.extend(self.name() for _ in range(outputs))
        for key, value in keywords.items():
            require(not isinstance(value, Value))
            if isinstance(value, np.ndarray | np.generic):
                value = numpy_helper.from_array(value) if key == "value" and value.ndim else value.tolist()
            require(value != [])
            node.attribute.append(helper.make_attribute(key, value))
        results = self.step([node], [*filter(None, inputs), *captured], list(node.output))
        return results[0] if outputs == 1 else results

    def step(self, nodes, inputs, output_names):
        inputs = list(dict.fromkeys(inputs))
        outputs = oracle.evaluate(nodes, inputs, output_names, self.opset, self.generator)
        self.steps.append(Step(nodes, inputs, outputs))
        self.values += outputs
        return outputs

    def cast(self, x, dtype):
        return x if x.dtype == dtype else self.op("Cast", x, to=helper.np_dtype_to_tensor_dtype(dtype))


def broadcasts(x, y):
    pairs = zip(reversed(x.shape), reversed(y.shape), strict=False)
    return all(
        a == b or all(m == n or 1 in (m, n) for m, n in zip(numbers_of(a), numbers_of(b), strict=True))
        for a, b in pairs
    )
