"""Conditionals, calls and assertions."""

from collections.abc import Sequence
from typing import Any

from supple._adapters.building import Dim, refuse_if
from supple._native import Region, Size, Value, ops
from supple.tensorflow._items import Items, Stacked
from supple.tensorflow._nodes import Body
from supple.tensorflow._rules.registry import Op, rule


def truth_of(op: Op, condition: Value) -> Dim:
    """1 or 0."""
    refuse_if(condition.rank != 0, "its condition is no scalar")
    known = op.known(condition.to("bool"))
    return ops.read_truth(condition) if known is None else known[0]


def _choose(op: Op, choices: Sequence[tuple[Dim, Body]], arguments: Sequence[Any]) -> list[Any]:
    """Runs the first body whose condition holds, or else the last."""
    (condition, body), *others = choices
    condition = op.graph.simplify(condition) if others else 1
    if isinstance(condition, int):
        return op.translation.run(body, arguments) if condition else _choose(op, others, arguments)
    sides = []
    for remaining in ([choices[0]], others):
        region = Region(op.graph)
        captured = [op.translation.captured(argument, region) for argument in arguments]
        results = _choose(Op(op.translation.within(region), op.node), remaining, captured)
        refuse_if(not all(isinstance(one, Value | Items) for one in results), "a result is not of numbers")
        tensors = [one if isinstance(one, Value) else one.stack(region.graph) for one in results]
        sides.append((region, [*tensors, region.graph.integer(1)]))
    *chosen, has_run = ops.branch(op.graph, condition, *sides[0], *sides[1])
    if any(one.targets for _, one in choices):  # Its assertions hold even if nothing reads its results.
        ops.read_truth(has_run)
    return [
        Stacked.of(one) if isinstance(like, Items) else one for one, like in zip(chosen, results, strict=True)
    ]


@rule("If StatelessIf", takes=(Items, str))
def _if(op: Op, condition: Value, *arguments: Any) -> list[Any]:
    refuse_if(not isinstance(condition, Value), "its condition is no number")
    return _choose(op, [(truth_of(op, condition), op.node.bodies[0]), (1, op.node.bodies[1])], arguments)


@rule("Case StatelessCase", takes=(Items, str))
def _case(op: Op, given: Value, *arguments: Any) -> list[Any]:
    index = op.size(given)
    return _choose(
        op, [(Size.is_equal(index, place), body) for place, body in enumerate(op.node.bodies)], arguments
    )


@rule("PartitionedCall StatefulPartitionedCall", takes=(Items, str))
def _call(op: Op, *arguments: Any) -> list[Any]:
    refuse_if(not op.node.bodies, "it has jit_compile=True")
    return op.translation.run(op.node.bodies[0], arguments)


@rule("Assert", takes=(str,))
def _assert(op: Op, condition: Value, *data: Value | str) -> list[Value]:
    message = " ".join(f"[{text}]" for text in data if isinstance(text, str))
    op.graph.require_equal(truth_of(op, condition), 1, f"assertion failed: {message}")
    return []
