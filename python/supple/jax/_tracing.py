"""Tracing with as few assumptions about sizes as a function allows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax

from supple._errors import InputError
from supple.jax._assumptions import noting_questions
from supple.jax._fallback import Numbers
from supple.jax._nodes import equations_in
from supple.jax._signatures import Argument, Signature
from supple.jax._sizes import evaluate

_MOST_CONSTRAINTS = 16
_WINDOWED = ("conv_general_dilated", "select_and_scatter_add", "select_and_gather_add")


@dataclass(frozen=True)
class Trace:
    signature: Signature
    jaxpr: Any
    result_tree: Any
    nonzero: Sequence[Any] = ()
    """The differences of the sizes that it took as unequal, and the counts of windows."""
    obstacle: Exception | None = None
    """Why it has fixed sizes, if the function allows no others."""

    def numbers_for(self, arguments: Sequence[Argument]) -> Numbers | None:
        """None unless it serves them."""
        try:
            values = self.signature.solve(arguments)
        except InputError:
            return None
        if min(values.values(), default=1) < 1 or self.signature.broken_constraint(values):
            return None
        if any(evaluate(difference, values) == 0 for difference in self.nonzero):
            return None
        return tuple((name, values[name]) for name in self.signature.symbols)


def _make_jaxpr(function: Callable[..., Any], avals: Sequence[Any], signature: Signature) -> tuple[Any, Any]:
    pairs = zip(avals, signature.shapes, strict=True)
    specs = [jax.ShapeDtypeStruct(shape, aval.dtype, weak_type=aval.weak_type) for aval, shape in pairs]
    # JAX remembers traces by their function.
    jaxpr, results = jax.make_jaxpr(lambda *leaves: function(*leaves), return_shape=True)(*specs)
    return jaxpr, jax.tree.structure(results)


def _window_counts(jaxpr: Any) -> list[Any]:
    """Where no window fits, JAX has an empty array and Supple an error. So such a call is traced apart."""
    windowed = (one for one in equations_in(jaxpr) if one.primitive.name in _WINDOWED)
    sizes = (size for one in windowed for atom in (*one.invars, *one.outvars) for size in atom.aval.shape)
    return list(filter(jax.export.is_symbolic_dim, sizes))


def trace(
    function: Callable[..., Any],
    avals: Sequence[Any],
    arguments: Sequence[Argument],
    texts: Sequence[str | None],
    stated: Sequence[str],
) -> Trace:
    """With the symbols of `texts` if it can, under the constraints that needs. Else for these sizes alone."""
    constraints, obstacle = list(stated), None
    while obstacle is None:
        signature = Signature(arguments, texts, constraints)
        values = signature.solve(arguments)
        # JAX's symbols are never 0.
        if min(values.values(), default=0) < 1:
            break
        try:
            with noting_questions() as questions:
                jaxpr, tree = _make_jaxpr(function, avals, signature)
        except Exception as error:  # The last attempt raises again whatever has nothing to do with symbols.
            causes = [difference for text, difference in questions.open_signs if text in str(error)]
            found = {f"{one} {'>= 0' if evaluate(one, values) >= 0 else '<= -1'}" for one in causes}
            if found <= set(constraints) or len(constraints) > len(stated) + _MOST_CONSTRAINTS:
                obstacle = error.with_traceback(None)
            constraints += sorted(found - set(constraints))
        else:
            traced = Trace(signature, jaxpr, tree, list({*questions.nonzero, *_window_counts(jaxpr)}))
            if traced.numbers_for(arguments) is not None:
                return traced
            break
    signature = Signature(arguments, [None] * len(arguments), [])
    with noting_questions():
        return Trace(signature, *_make_jaxpr(function, avals, signature), obstacle=obstacle)
