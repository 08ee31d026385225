"""A function that is traced with symbolic sizes, and compiled once."""

import functools
import inspect
import threading
import warnings
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import numpy as np
from jax._src import config as jax_config
from jax._src.core import trace_state_clean

from supple._adapters.compiling import KEYWORDS
from supple._adapters.fallback import Settings, read_settings, refuse_if_strict
from supple._adapters.reports import Explanation, Fallback, listening, report
from supple._errors import InputError
from supple.jax._assumptions import is_tracing
from supple.jax._devices import (
    cuda_name,
    device_of,
    has_several_devices,
    is_usable,
    names_devices,
    uncommitted,
)
from supple.jax._fallback import Numbers
from supple.jax._program import Program
from supple.jax._signatures import Argument, Signature, opened_texts
from supple.jax._tracing import Trace, trace

_MOST_TRACES = 64
_MOST_REMEMBERED_CALLS = 4096
_DEBUGGING = (jax_config.disable_jit, jax_config.debug_nans, jax_config.debug_infs)


class _LeftToJaxError(Exception):
    """Its message says why JAX must run the whole call."""


@dataclass
class _Kind:
    """The calls that differ only in their sizes."""

    traces: list[tuple[Trace, Program | None]] = field(default_factory=list)
    calls: list[Sequence[Argument]] = field(default_factory=list)
    """Those that were traced."""


def _items(given: Any) -> tuple[Any, ...]:
    return () if given is None else (given,) if isinstance(given, int | str) else tuple(given)


class Function:
    """From `supple.jax.jit`."""

    def __init__(
        self,
        function: Callable[..., Any],
        shapes: Any,
        constraints: Sequence[str],
        static: tuple[Any, Any],
        settings: Settings,
    ) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function, self._shapes, self._constraints, self._settings = (
            function,
            shapes,
            constraints,
            settings,
        )
        self._static = static
        self._static_places, self._static_names = _static_parameters(function, *map(_items, static))
        self._kinds: dict[Hashable, _Kind] = {}
        self._chosen: dict[Hashable, tuple[Trace, Program | None, Numbers]] = {}
        self._lock = threading.RLock()
        self._has_reported: set[str] = set()

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        try:
            if trace_state_clean():
                return self._run(arguments, keywords)
            if not is_tracing():
                raise _LeftToJaxError("a transformation of JAX's is applied to it: apply that inside")
        except _LeftToJaxError as reason:
            self._report_whole(str(reason))
        return self._by_jax(*arguments, **keywords)

    @functools.cached_property
    def _by_jax(self) -> Any:
        return jax.jit(self._function, static_argnums=self._static[0], static_argnames=self._static[1])

    def _run(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        if any(flag.value for flag in _DEBUGGING):
            raise _LeftToJaxError("one of JAX's flags for debugging is set")
        static, dynamic = self._split(arguments, keywords)
        leaves, tree = jax.tree.flatten(dynamic)
        avals = tuple(leaf.aval if isinstance(leaf, jax.Array) else jax.typeof(leaf) for leaf in leaves)
        places = {leaf.sharding for leaf in leaves if isinstance(leaf, jax.Array)}
        context = static, tree, jax_config.trace_context(), frozenset(places)
        if (chosen := self._chosen.get((context, avals))) is None:
            if not all(isinstance(aval, jax.core.ShapedArray) for aval in avals):
                raise _LeftToJaxError("an argument is a reference")
            if (device := device_of(leaves)) is None or not is_usable(device):
                raise _LeftToJaxError("its arrays lie on several devices, or on one that Supple cannot use")
            with self._lock:
                chosen = self._choose((static, tree, context[2], device), dynamic, avals)
                if len(self._chosen) >= _MOST_REMEMBERED_CALLS:
                    self._chosen.clear()
                self._chosen[context, avals] = chosen
        traced, program, numbers = chosen
        if program is None:
            raise _LeftToJaxError("it places arrays on devices")
        given = [
            leaf if isinstance(leaf, jax.Array) else np.asarray(leaf, aval.dtype)
            for leaf, aval in zip(leaves, avals, strict=True)
        ]
        results = program(numbers, given)
        if has_several_devices() and not any(getattr(leaf, "committed", False) for leaf in leaves):
            results = list(map(uncommitted, results))
        return jax.tree.unflatten(traced.result_tree, results)

    def __get__(self, instance: object, _owner: type | None = None) -> Any:
        return self if instance is None else functools.partial(self, instance)

    def _report_whole(self, reason: str) -> None:
        fallbacks = [Fallback("jit", reason, getattr(self._function, "__qualname__", ""))]
        refuse_if_strict(self._settings, "JAX", fallbacks)
        if reason not in self._has_reported:
            self._has_reported.add(reason)
            report([], fallbacks)

    def _split(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Any, Any]:
        """The static arguments by place or name, and the call with None for them."""
        if not self._static_places and not self._static_names:
            return (), (arguments, keywords)
        places = [
            place % len(arguments)
            for place in self._static_places
            if -len(arguments) <= place < len(arguments)
        ]
        static: list[tuple[int | str, Any]] = [(place, arguments[place]) for place in places]
        static += [(name, keywords[name]) for name in self._static_names if name in keywords]
        if unhashable := [key for key, value in static if not isinstance(value, Hashable)]:
            raise InputError(f"the static argument {unhashable[0]!r} is not hashable")
        dynamic = tuple(None if place in places else one for place, one in enumerate(arguments))
        return tuple((key, type(value), value) for key, value in static), (
            dynamic,
            {name: None if name in self._static_names else one for name, one in keywords.items()},
        )

    def _described(self, dynamic: Any, avals: Sequence[Any]) -> list[Argument]:
        arguments, keywords = dynamic
        shapes = (
            [self._shapes] * len(arguments) if isinstance(self._shapes, str | None) else list(self._shapes)
        )
        if len(shapes) > len(arguments):
            raise InputError(
                f"shapes= has {len(shapes)} items, but the call has {len(arguments)} positional arguments"
            )
        texts: list[str | None] = []

        def spread(text: Any, part: Any) -> None:
            if not isinstance(text, str | None):
                raise InputError(f'an item of shapes= must be a text such as "n, 12", or None, not {text!r}')
            texts.extend([text] * len(jax.tree.leaves(part)))

        prefix = (*shapes, *[None] * (len(arguments) - len(shapes))), None
        try:
            jax.tree.map(spread, prefix, (arguments, keywords), is_leaf=lambda one: one is None)
        except ValueError as error:
            raise InputError(f"shapes= does not have the structure of the arguments: {error}") from None
        names = (
            f"argument {jax.tree_util.keystr(path[1:])}" for path, _ in jax.tree.flatten_with_path(dynamic)[0]
        )
        return [
            Argument(name, aval.shape, text) for name, aval, text in zip(names, avals, texts, strict=True)
        ]

    def _choose(
        self, context: tuple[Any, ...], dynamic: Any, avals: Sequence[Any]
    ) -> tuple[Trace, Program | None, Numbers]:
        arguments = self._described(dynamic, avals)
        kind = self._kinds.setdefault(
            (context, tuple((one.dtype, one.weak_type, one.ndim) for one in avals)), _Kind()
        )
        for traced, program in kind.traces:
            if (numbers := traced.numbers_for(arguments)) is not None:
                return traced, program, numbers
        stated = Signature(arguments, [one.stated for one in arguments], self._constraints)
        if broken := stated.broken_constraint(values := stated.solve(arguments)):
            raise InputError(f"the call breaks the constraint {broken}: its sizes are {values}")
        kind.calls = [*kind.calls[-_MOST_TRACES:], arguments]
        static, tree, _, device = context
        traced = trace(
            self._flattened(static, tree), avals, arguments, opened_texts(kind.calls), self._constraints
        )
        if traced.obstacle and not any(earlier.obstacle for earlier, _ in kind.traces):
            cause = str(traced.obstacle).partition("\n")[0]
            warnings.warn(
                f"JAX cannot trace the function for all sizes, so each shape compiles: {cause}", stacklevel=3
            )
        settings = self._settings
        if device.platform != "cpu":
            settings = replace(settings, options=replace(settings.options, device=cuda_name(device)))
        is_placed = has_several_devices() and names_devices(traced.jaxpr)
        program = None if is_placed else Program(traced.jaxpr, traced.signature.symbols, settings, device)
        kind.traces = [*kind.traces[-_MOST_TRACES:], (traced, program)]
        return traced, program, traced.numbers_for(arguments) or ()

    def _flattened(self, static: Any, tree: Any) -> Callable[..., Any]:
        def flat(*leaves: Any) -> Any:
            given, keywords = jax.tree.unflatten(tree, leaves)
            fixed = {key: value for key, _, value in static}
            return self._function(
                *(fixed.get(place, one) for place, one in enumerate(given)),
                **{name: fixed.get(name, one) for name, one in keywords.items()},
            )

        return flat


def _static_parameters(
    function: Callable[..., Any], places: tuple[int, ...], names: tuple[str, ...]
) -> tuple[tuple[int, ...], tuple[str, ...]]:
    """As in JAX, a parameter that is static by one is static by both."""
    try:
        parameters = (
            list(inspect.signature(function).parameters.values()) if bool(places) != bool(names) else []
        )
    except (TypeError, ValueError):
        parameters = []
    both = [
        (place, one.name)
        for place, one in enumerate(parameters)
        if one.kind is one.POSITIONAL_OR_KEYWORD and (place in places or one.name in names)
    ]
    return tuple({*places, *(place for place, _ in both)}), tuple({*names, *(name for _, name in both)})


def jit(
    f: Callable[..., Any] | None = None,
    /,
    shapes: Any = None,
    *,
    constraints: Sequence[str] = (),
    static_argnums: int | Sequence[int] | None = None,
    static_argnames: str | Sequence[str] | None = None,
    donate_argnums: int | Sequence[int] | None = None,
    donate_argnames: str | Sequence[str] | None = None,
    **options: Any,
) -> Any:
    """Compiles a function once for all sizes. It serves as a decorator too.

    Args:
        f: What `jax.jit` takes.
        shapes: An item for each positional argument: a text such as "batch, length<=512, 12", None, or a
            pytree of those. A size with no text stays fixed until it changes, and is open from then on.
        constraints: Further facts about the symbols, as for `jax.export`.
        static_argnums, static_argnames: As for `jax.jit`.
        donate_argnums, donate_argnames: Accepted as `jax.jit`'s are. No argument is ever overwritten.
        **options: `strict=True` forbids fallback. `device`, `threads`, `winograd` and `cublas` are as for
            `supple.compile`.
    """
    settings = read_settings(options, ["strict"], KEYWORDS)
    if not isinstance(shapes, str | list | tuple | None):
        raise InputError(f"shapes must be a list with an item for each argument, not {type(shapes).__name__}")

    def decorate(function: Callable[..., Any]) -> Function:
        if not callable(function):
            raise InputError(f"jit takes a function, not {type(function).__name__}")
        return Function(function, shapes, _items(constraints), (static_argnums, static_argnames), settings)

    return decorate if f is None else decorate(f)


def explain(f: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Explanation:
    """Compiles and calls a function once, and lists its clusters and each fallback."""
    fresh = (
        Function(f._function, f._shapes, f._constraints, f._static, f._settings)
        if isinstance(f, Function)
        else jit(f)
    )
    with listening() as explanation:
        fresh(*arguments, **keywords)
    return explanation
