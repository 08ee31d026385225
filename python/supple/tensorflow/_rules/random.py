"""Stateless random numbers, with the bits that TensorFlow draws."""

import math
from math import prod

from supple._adapters.building import Dim, apply, equal, flat, item, less, refuse_if, stack, where
from supple._native import Value, ops
from supple.tensorflow._rules.registry import Op, rule

_PHILOX, _AUTOMATIC = 1, 3
# With which a seed is scrambled.
_SEED_KEY = 0x3EC8F720, 0x02461E29
# The bits of each float's fraction, and those of its 1.
_FLOATS = {
    "float16": ("uint16", 10, 0x3C00),
    "bfloat16": ("uint16", 7, 0x3F80),
    "float32": ("uint32", 23, 0x3F800000),
}


def _halves(x: Value) -> list[Value]:
    wide = x.to("uint64")
    return [wide.to("uint32"), apply("shift_right", wide, wide.like(32)).to("uint32")]


def _joined(low: Value, high: Value) -> Value:
    return apply("or", low.to("uint64"), high.to("uint64") * 2.0**32)


rule("StatelessRandomGetAlg")(lambda op: op.graph.integer(_PHILOX))


@rule("StatelessRandomGetKeyCounter StatelessRandomGetKeyCounterAlg")
def _key_and_counter(op: Op, seed: Value) -> list[Value]:
    seed = op.require_shape(seed, [2]).to("int64")
    words = ops.philox(
        [op.graph.real(word, "uint32") for word in _SEED_KEY],
        [*_halves(item(seed, 0)), *_halves(item(seed, 1))],
    )
    key, high = _joined(*words[:2]), _joined(*words[2:])
    return [flat(key), stack([high.like(0), high], 0), op.graph.integer(_PHILOX)][: len(op.node.dtypes)]


def _words(op: Op, groups: Dim, key: Value, counter: Value, algorithm: Value) -> list[Value]:
    """Each group of the stream has four."""
    refuse_if(op.integer(algorithm) not in (_PHILOX, _AUTOMATIC), "its generator is not Philox")
    op.graph.require_at_most(2, counter.shape[0], "its counter is too short")
    low = item(counter, 0) + op.graph.iota(groups).to("uint64")
    high = item(counter, 1) + less(low, item(counter, 0)).to("uint64")
    return ops.philox(_halves(ops.reshape(key, [])), [*_halves(low), *_halves(high)])


def _fractions(words: list[Value], dtype: str) -> list[Value]:
    """From 0 to just below 1."""
    if dtype == "float64":
        wide = (
            _joined(words[place + 1], apply("and", words[place], words[0].like(2**20 - 1)))
            for place in (0, 2)
        )
        return [bits.to("float64") * 2.0**-52 for bits in wide]
    unsigned, digits, one = _FLOATS[dtype]
    bits = (apply("or", apply("and", word, word.like(2**digits - 1)), word.like(one)) for word in words)
    return [ops.bitcast(each.to(unsigned), dtype) - 1 for each in bits]


def _normal(fractions: list[Value]) -> list[Value]:
    """By the method of Box and Muller."""
    results = []
    for first, second in zip(fractions[::2], fractions[1::2], strict=True):
        radius = apply("sqrt", apply("log", apply("max", first, first.like(1e-7))) * -2)
        angle = (second.to("float64") * (2 * math.pi)).to(second.dtype)
        results += [apply("sin", angle) * radius, apply("cos", angle) * radius]
    return results


@rule("StatelessRandomUniformV2 StatelessRandomNormalV2 StatelessRandomUniformIntV2")
def _draw(op: Op, given: Value, *operands: Value) -> Value:
    shape, per_group = op.shape(given), 2 if op.dtype.endswith("64") else 4
    words = _words(op, (prod(shape) + per_group - 1) // per_group, *operands[:3])
    if bounds := operands[3:]:
        ops.require_between(
            less(*bounds).to("int64"), int(prod(shape) != 0), 1, "minval must be less than maxval"
        )
        numbers = [_joined(*words[:2]), _joined(*words[2:])] if per_group == 2 else words
        span = (bounds[1] - bounds[0]).to(numbers[0].dtype)
        parts = [
            bounds[0] + apply("rem", one, where(equal(span, 0), span.like(1), span)).to(op.dtype)
            for one in numbers
        ]
    elif "Normal" in op.node.op:
        parts = _normal(_fractions(words, "float64" if per_group == 2 else "float32"))
    else:
        parts = _fractions(words, op.dtype)
    return ops.reshape(ops.narrow(flat(stack(parts, 1)), 0, 0, prod(shape), 1), shape)
