"""Small linear systems, such as those of a projection of an image."""

from supple._adapters.building import Dim, apply, equal, less, positions, refuse_if, where, widen
from supple._native import Region, Value, ops
from supple.tensorflow._rules.registry import Op, rule

# Each step passes over the whole matrix, so TensorFlow's blocked elimination is faster beyond this.
_MOST_UNKNOWNS = 32


def _unknowns(op: Op, matrix: Value) -> int:
    count = matrix.shape[-1]
    refuse_if(not isinstance(count, int) or count > _MOST_UNKNOWNS, "its matrices may be large")
    op.require_shape(matrix, [*matrix.shape[:-2], count, count])
    return int(count)


def _eliminate(region: Region, column: Dim, carried: list[Value]) -> tuple[list[Value], list[Value], Dim]:
    """A step of Gauss and Jordan's method, with partial pivoting."""
    (system,), rows = carried, positions(region.graph, carried[0].shape[-2:], 0)
    sizes = where(less(rows, column), system.like(-1), apply("abs", ops.narrow(system, -1, column, 1, 1)))
    is_pivot = equal(rows, ops.arg_extreme("max", sizes, -2))
    chosen = ops.reduce("add", where(is_pivot, system, 0), [-2])
    pivot = ops.narrow(chosen, -1, column, 1, 1)
    ops.require_between(equal(pivot, 0).to("int64"), 0, 0, "a matrix is not invertible")
    swapped = where(is_pivot, ops.narrow(system, -2, column, 1, 1), system)
    cleared = swapped - ops.narrow(swapped, -1, column, 1, 1) * (chosen / pivot)
    return [where(equal(rows, column), chosen / pivot, cleared)], [], 1


@rule("MatrixSolve")
def _solve(op: Op, matrix: Value, sides: Value) -> Value:
    count = _unknowns(op, matrix)
    system = ops.concat([widen(ops.move_axis(matrix, -1, -2) if op["adjoint"] else matrix), widen(sides)], -1)
    return ops.narrow(ops.repeat(op.graph, count, [system], _eliminate)[0], -1, count, sides.shape[-1], 1)


@rule("MatrixInverse")
def _invert(op: Op, matrix: Value) -> Value:
    identity = equal(*(positions(op.graph, [_unknowns(op, matrix)] * 2, axis) for axis in (0, 1)))
    return _solve(op, matrix, ops.broadcast_to(identity.to(matrix.dtype), matrix.shape))


@rule("MatrixDeterminant")
def _determinant(op: Op, matrix: Value) -> Value:
    _unknowns(op, matrix)
    return ops.determinant(matrix)
