"""`cond`, `while_loop` and `scan`."""

from collections.abc import Sequence
from typing import Any

from supple._adapters.building import Dim, filled, item, where
from supple._native import Region, Size, Value, ops
from supple.jax._arrays import layout_of
from supple.jax._rules.registry import Op, rule

_Step = tuple[list[Value], list[Value], Dim]


def _choose(
    op: Op, index: Dim, first: int, branches: Sequence[Any], operands: Sequence[Value]
) -> list[Value]:
    """`branches` are those from the number `first` on. An index beyond them takes the last."""
    is_first = op.graph.simplify(Size.is_less(index, first + 1)) if len(branches) > 1 else 1
    if isinstance(is_first, int):
        return (
            op.translation.run(branches[0], operands)
            if is_first
            else _choose(op, index, first + 1, branches[1:], operands)
        )
    sides: list[Any] = []
    for number, remaining in ((first, branches[:1]), (first + 1, branches[1:])):
        inner = Op(op.translation.within(region := Region(op.graph)), op.node)
        sides += [region, _choose(inner, index, number, remaining, list(map(region.capture, operands)))]
    return ops.branch(op.graph, is_first, *sides)


rule("cond")(lambda op, index, *operands: _choose(op, op.size(index), 0, op["branches"], operands))


@rule("platform_index")
def _platform(op: Op) -> Value:
    """Supple's code is the same on every device, so it takes the branch for any, or else the CPU's."""
    platforms = op["platforms"]
    is_usable = [own is None or "cpu" in own for own in platforms]
    return op.graph.integer(platforms.index(None) if None in platforms else is_usable.index(True))


@rule("while")
def _while(op: Op, *operands: Value) -> list[Value]:
    tested, fixed = op["cond_nconsts"], op["cond_nconsts"] + op["body_nconsts"]

    def step(region: Region, _number: Dim, carried: list[Value]) -> _Step:
        inner, constants = op.translation.within(region), list(map(region.capture, operands[:fixed]))
        results = inner.run(op["body_jaxpr"], [*constants[tested:], *carried])
        tests = inner.run(op["cond_jaxpr"], [*constants[:tested], *results])[0]
        if tests.rank:  # Under `vmap`, each row ends on its own.
            was_running = inner.run(op["cond_jaxpr"], [*constants[:tested], *carried])[0]
            results = [
                where(ops.unsqueeze(was_running, range(tests.rank, new.rank)), new, old)
                for new, old in zip(results, carried, strict=True)
            ]
            tests = inner.run(op["cond_jaxpr"], [*constants[:tested], *results])[0]
        return results, [], _is_any(tests)

    starts = _is_any(op.translation.run(op["cond_jaxpr"], [*operands[:tested], *operands[fixed:]])[0])
    return ops.repeat(op.graph, starts * ops.endless, operands[fixed:], step)


def _is_any(tests: Value) -> Dim:
    return ops.read_truth(ops.reduce("max", tests, range(tests.rank)))


@rule("scan")
def _scan(op: Op, *operands: Value) -> list[Value]:
    fixed, count = op["num_consts"], op["num_carry"]
    length = op.translation.sizes([op["length"]])[0]

    def step(region: Region, number: Dim, carried: list[Value]) -> _Step:
        index = length - 1 - number if op["reverse"] else number
        slices = [item(region.capture(sequence), index) for sequence in operands[fixed + count :]]
        arguments = [*map(region.capture, operands[:fixed]), *carried, *slices]
        results = op.translation.within(region).run(op["jaxpr"], arguments)
        return results[:count], results[count:], 1

    if length == 0:
        layouts = [layout_of(slot.aval) for slot in op.node.outputs[count:]]
        return [
            *operands[fixed:][:count],
            *(filled(op.graph, 0, dtype, op.translation.sizes(shape)) for dtype, shape in layouts),
        ]
    results = ops.repeat(op.graph, length, operands[fixed:][:count], step)
    return [*results[:count], *(ops.flip(stack, 0) if op["reverse"] else stack for stack in results[count:])]
