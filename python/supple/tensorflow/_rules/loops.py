"""Loops.

TensorFlow carries everything from step to step. Here, what never changes is captured, a counter is a size,
and a list that gains one item in each step is stacked. Only the rest is carried.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import tensorflow as tf

from supple._adapters.building import Dim, is_within, padded, positions, refuse_if, where
from supple._adapters.partition import reached
from supple._native import Region, Size, Value, ops
from supple.tensorflow._items import Counted, Edited, Items, ItemShape, Repeated, Stacked, Watched
from supple.tensorflow._nodes import Node, Tensor
from supple.tensorflow._rules.branches import truth_of
from supple.tensorflow._rules.registry import Op, rule

_GROWTH = {"TensorListPushBack": 1, "TensorListPopBack": -1, "TensorListSetItem": 0, "AddN": 0}
# For each comparison: whether it holds while its left side is the lower, and if the two are equal.
_COMPARISONS = {"Less": (1, 0), "LessEqual": (1, 1), "Greater": (-1, 0), "GreaterEqual": (-1, 1)}


def _increment(result: Tensor, argument: Node) -> int | None:
    """What a step adds to an integer, or to the length of a list, if that is always the same."""
    node = result.node
    if node is argument:
        return 0
    if node.op in _GROWTH and result.dtype == tf.variant:
        found = (_increment(one, argument) for one in node.inputs if one.dtype == tf.variant)
        return next((one + _GROWTH[node.op] for one in found if one is not None), None)
    if node.op in ("Add", "AddV2", "Sub") and result.dtype in (tf.int32, tf.int64):
        term = node.inputs[1].node
        if node.inputs[0].node is argument and term.op == "Const" and not term.attr("value").tensor_shape.dim:
            return int(tf.make_ndarray(term.attr("value"))) * (-1 if node.op == "Sub" else 1)
    return None


class _MustCarryError(Exception):
    """Its arguments are the position of a list that cannot be stacked, and the shape of its items."""


@dataclass(frozen=True)
class _Written:
    """The items that the steps set in a list."""

    first: Dim
    direction: int
    stack: int
    """Its place among what the loop stacks."""


class _Loop:
    def __init__(self, op: Op, initial: Sequence[Any]) -> None:
        self._op, self._graph, self._initial = op, op.graph, list(initial)
        self._condition, self._step = op.node.bodies
        pairs = list(zip(self._step.results, self._step.arguments, strict=True))
        self._fixed = {place for place, (result, argument) in enumerate(pairs) if result.node is argument}
        self._increments = {
            place: increment
            for place, pair in enumerate(pairs)
            if place not in self._fixed
            and (increment := _increment(*pair)) is not None
            and (isinstance(initial[place], Items) or initial[place].rank == 0)
        }
        self._starts = {
            place: value.length if isinstance(value := initial[place], Items) else op.size(value)
            for place in self._increments
        }
        # The first test also gives the values of the limits.
        starts = op.translation.run(self._condition, initial)[0]
        limits = None if self._condition.targets else self._limits(self._condition.results[0])
        self._steps = None if limits is None else self._count(limits)
        self._most = truth_of(op, starts) * ops.endless if self._steps is None else self._steps
        self._lists: dict[int, Items | _Written] = {}

    def build(self) -> list[Any]:
        while True:
            carried = [
                one.stack(self._graph) if isinstance(one, Items) else one
                for one in map(self._initial.__getitem__, self._carried())
            ]
            try:
                return self._results(ops.repeat(self._graph, self._most, carried, self._build_step))
            except _MustCarryError as failure:
                place, shape = failure.args
                del self._increments[place]
                self._initial[place] = Stacked.of(self._initial[place].stack(self._graph, shape))

    def _carried(self) -> list[int]:
        return [
            place for place in range(len(self._initial)) if place not in (*self._fixed, *self._increments)
        ]

    def _limits(self, test: Tensor) -> list[tuple[int, Tensor, int]] | None:
        """If the test only holds counters to limits: each one's place, limit, and 1 if it may equal that."""
        node, arguments = test.node, self._condition.arguments
        if node.op == "LogicalAnd":
            first, second = map(self._limits, node.inputs)
            return None if first is None or second is None else first + second
        if node.op not in _COMPARISONS or node.inputs[0].node not in arguments:
            return None
        place, (sign, may_equal) = arguments.index(node.inputs[0].node), _COMPARISONS[node.op]
        sources = reached([node.inputs[1].node], lambda one: one.operands)
        is_fixed = all(at in self._fixed for at, argument in enumerate(arguments) if argument in sources)
        return (
            [(place, node.inputs[1], may_equal)]
            if is_fixed and self._increments.get(place, 0) * sign > 0
            else None
        )

    def _count(self, limits: Sequence[tuple[int, Tensor, int]]) -> Dim:
        counts = []
        for place, limit, may_equal in limits:
            increment = self._increments[place]
            distance = self._op.size(self._op.translation.values[limit]) - self._starts[place]
            counts.append(
                (distance * (1 if increment > 0 else -1) + may_equal + abs(increment) - 1) // abs(increment)
            )
        return self._graph.simplify(Size.maximum(reduce(Size.minimum, counts), 0))

    def _after(self, place: int, steps: Dim) -> Dim:
        return self._starts[place] + steps * self._increments[place]

    def _build_step(
        self, region: Region, number: Dim, carried: list[Value]
    ) -> tuple[list[Value], list[Value], Dim]:
        outer, inner = self._op.translation, self._op.translation.within(region)
        given = dict(zip(self._carried(), carried, strict=True))
        arguments: list[Any] = []
        for place, value in enumerate(self._initial):
            if place in given:
                arguments.append(Stacked.of(given[place]) if isinstance(value, Items) else given[place])
            elif place in self._fixed:
                arguments.append(outer.captured(value, region))
            elif isinstance(value, Items):
                arguments.append(
                    Watched(
                        value.dtype, self._after(place, number), value.shape, outer.captured(value, region)
                    )
                )
            else:
                arguments.append(region.graph.integer(self._after(place, number)).to(value.dtype))
        results = inner.run(self._step, arguments)
        op = Op(inner, self._op.node)
        # Where only the condition ends the loop, this counts the steps.
        stacked = [region.graph.integer(number)] if self._steps is None else []
        for place in self._increments:
            if isinstance(arguments[place], Watched):
                self._lists[place] = self._follow(
                    op, region, number, place, arguments[place], results[place], stacked
                )
        proceeds = truth_of(op, inner.run(self._condition, results)[0]) if self._steps is None else 1
        kept = [results[place] for place in given]
        refuse_if(not all(isinstance(one, Value | Items) for one in kept), "it carries what is not numbers")
        return [one.stack(region.graph) if isinstance(one, Items) else one for one in kept], stacked, proceeds

    def _follow(
        self,
        op: Op,
        region: Region,
        number: Dim,
        place: int,
        before: Watched,
        after: Items,
        stacked: list[Value],
    ) -> Items | _Written:
        """What the loop does to a list. It adds to `stacked` what that needs."""

        def is_unedited(items: Items) -> bool:
            return isinstance(items, Watched) and items.reads is before.reads

        def at(size: Dim, step: Dim) -> Dim:
            return Size.substitute(size, [number], [step])

        if is_unedited(after):
            initial: Items = self._initial[place]
            return initial
        shape: ItemShape = after.shape
        refuse_if(
            not all(size is None or (region.is_outer(size)) for size in shape or []),
            "a list's items may differ in shape",
        )
        if not isinstance(after, Edited) or not is_unedited(after.base):
            raise _MustCarryError(place, shape)
        first, direction = at(after.index, 0), at(after.index, number + 1) - after.index
        reads_others = any(
            index is None or not op.graph.is_equal(index, after.index) for index in before.reads
        )
        if (
            not isinstance(direction, int)
            or abs(direction) != 1
            or reads_others
            or not region.is_outer(first)
        ):
            raise _MustCarryError(place, shape)
        # Gradients keep every value of a step so, even its weights and its shapes.
        pushed = self._step.results[place].node
        if pushed.op == "TensorListPushBack" and first == 0:
            if (source := pushed.inputs[1].node) in self._step.arguments and (
                at_place := self._step.arguments.index(source)
            ) in self._fixed:
                return Repeated(after.dtype, 0, shape, self._initial[at_place])
            elements = op.known(after.value)
            if elements is not None and all(region.is_outer(at(one, 0)) for one in elements):
                return Counted(after.dtype, 0, shape, number, elements)
        stacked.append(after.value)
        return _Written(first, direction, len(stacked) - 1)

    def _results(self, given: list[Value]) -> list[Any]:
        results, carried = list(self._initial), self._carried()
        for place, value in zip(carried, given, strict=False):
            results[place] = Stacked.of(value) if isinstance(results[place], Items) else value
        stacks = given[len(carried) :]
        steps = stacks[0].shape[0] if self._steps is None else self._steps
        for place in self._increments:
            last = self._graph.simplify(self._after(place, steps))
            outcome = self._lists.get(place)
            if outcome is None:
                results[place] = self._graph.integer(last)
            elif isinstance(outcome, Items):
                results[place] = replace(outcome, length=last)
            else:
                results[place] = Stacked.of(
                    self._overlay(results[place], last, outcome, stacks[outcome.stack])
                )
        return results

    def _overlay(self, items: Items, length: Dim, written: _Written, stack: Value) -> Value:
        steps, graph = stack.shape[0], self._graph
        first = written.first if written.direction == 1 else written.first + 1 - steps
        stack = stack if written.direction == 1 else ops.flip(stack, 0)
        if graph.is_equal(first, 0) and graph.is_equal(steps, length):
            return stack
        others = padded(items.stack(graph, stack.shape[1:]), 0, 0, length - items.length)
        is_set = is_within(positions(graph, others.shape, 0) - graph.integer(first), steps)
        return where(is_set, padded(stack, 0, first, length - first - steps), others)


@rule("While StatelessWhile", takes=(Items, str))
def _while(op: Op, *initial: Any) -> list[Any]:
    return _Loop(op, initial).build()
