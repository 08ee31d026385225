"""A compiled model."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from supple import _native
from supple._arrays import numpy_dtype
from supple._errors import InputError
from supple._names import decode, encode, quote
from supple._state import State, to_count


@dataclass(frozen=True)
class TensorSpec:
    """An input or an output. Each size is a number, or the text of a symbolic one."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str, ...]

    def __str__(self) -> str:
        return f"{self.name}: {self.dtype}[{', '.join(map(str, self.shape))}]"


def _spec(name: bytes, dtype: str, shape: list[int | bytes]) -> TensorSpec:
    sizes = tuple(decode(size) if isinstance(size, bytes) else size for size in shape)
    return TensorSpec(decode(name), numpy_dtype(dtype), sizes)


def _listed(names: Iterable[object]) -> str:
    return ", ".join(map(quote, names)) or "none"


class Model:
    """Native code for every input shape, from `supple.compile`. Many threads may run it at once.

    Inputs are NumPy arrays, or anything with `__dlpack__`; contiguous ones are not copied.
    Outputs belong to the caller.
    """

    def __init__(self, native: _native.Model) -> None:
        self._native = native
        self._inputs = tuple(_spec(*fields) for fields in native.inputs())
        self._outputs = tuple(_spec(*fields) for fields in native.outputs())
        self._state_inputs = tuple(_spec(*fields) for fields in native.state_inputs())
        self._input_names = dict.fromkeys(spec.name for spec in self._inputs).keys()
        self._output_names = tuple(spec.name for spec in self._outputs)

    @property
    def inputs(self) -> tuple[TensorSpec, ...]:
        return self._inputs

    @property
    def outputs(self) -> tuple[TensorSpec, ...]:
        return self._outputs

    @property
    def state_inputs(self) -> tuple[TensorSpec, ...]:
        """The inputs that `state=` moved into a `State`."""
        return self._state_inputs

    @property
    def threads(self) -> int:
        """The most threads that one call uses."""
        return self._native.threads()

    def new_state(self, initial: Mapping[str, Any] | None = None, *, capacity: int = 0) -> State:
        """The start of a sequence, for a model that was compiled with `state=`.

        Args:
            initial: Values to start from, by input name, which are copied. Other tensors start empty, or as
                zeros if their size is fixed, and take sizes such as the batch from the first call.
            capacity: The length to make room for at once. The room doubles whenever it runs out.
        """
        if not isinstance(initial, Mapping | None):
            raise InputError(f"initial must be a dict of arrays by input name, not {type(initial).__name__}")
        values = {encode(name, "a name in initial"): value for name, value in (initial or {}).items()}
        return State(self, self._native.new_state(to_count(capacity, "capacity"), values))

    def run(self, feeds: Mapping[str, Any], *, state: State | None = None) -> dict[str, NDArray[Any]]:
        """Runs on inputs given by name, and returns the outputs by name, in the model's order.

        A call that succeeds advances `state`; one that fails leaves it as it was.
        """
        if not isinstance(feeds, (dict, Mapping)):  # dict first: the abstract test is several times slower.
            raise InputError(f"run takes a dict of arrays by input name, not {type(feeds).__name__}")
        if feeds.keys() != self._input_names:
            raise self._wrong_names(feeds)
        arrays = self._native.run(self._native_state(state), *map(feeds.__getitem__, self._input_names))
        return dict(zip(self._output_names, arrays, strict=True))

    def __call__(self, *inputs: Any, state: State | None = None) -> Any:
        """Runs on inputs in the model's order. Returns the only output, or a tuple of them all."""
        if len(inputs) != len(self._inputs):
            names = _listed(self._input_names)
            raise InputError(f"the model takes {len(self._inputs)} inputs ({names}), not {len(inputs)}")
        arrays = self._native.run(self._native_state(state), *inputs)
        return arrays[0] if len(arrays) == 1 else tuple(arrays)

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(map(str, specs)) for specs in (self._inputs, self._outputs))
        return f"<supple.Model ({inputs}) -> ({outputs})>"

    def _native_state(self, state: State | None) -> _native.State | None:
        if state is None:
            if self._state_inputs:
                raise InputError("the model was compiled with state=, so pass it a state from new_state()")
            return None
        if not isinstance(state, State):
            raise InputError(f"state must come from new_state(), not be a {type(state).__name__}")
        return state._native

    def _wrong_names(self, feeds: Mapping[str, Any]) -> InputError:
        causes = []
        if unknown := [name for name in feeds if name not in self._input_names]:
            causes.append(f"unknown input {_listed(unknown)}")
        if missing := [name for name in self._input_names if name not in feeds]:
            causes.append(f"missing input {_listed(missing)}")
        return InputError("; ".join([*causes, f"the model's inputs are {_listed(self._input_names)}"]))
