"""From a cluster's graph to its code."""

from collections.abc import Sequence
from dataclasses import dataclass

from supple import _native
from supple._adapters.building import Dim
from supple._forks import compiling
from supple._names import encode
from supple._options import Options

KEYWORDS = ("device", "threads", "winograd", "cublas")
"""Those of `compile` that make sense where weights stay live."""


@dataclass(frozen=True)
class Code:
    """`main` takes the graph's inputs, and then the outputs of any `preparation`."""

    main: _native.Variant
    preparation: _native.Variant | None
    """It packs weights. Its results hold for as long as its inputs keep their values."""
    steady: list[int]
    """The positions of its inputs among the graph's."""


def add_input(
    graph: _native.Graph, name: str, dtype: str, shape: Sequence[Dim], is_steady: bool, options: Options
) -> _native.Value:
    """`is_steady` means that it is a weight which seldom changes."""
    if is_steady and options.device in (b"", b"cpu") and all(isinstance(size, int) for size in shape):
        return graph.steady_input(encode(name, "a name"), dtype, shape)
    return graph.input(encode(name, "a name"), dtype, shape, False)


def compile_graph(graph: _native.Graph, options: Options) -> Code:
    """The graph's inputs must have distinct names."""
    with compiling():
        if options.device not in (b"", b"cpu"):
            return Code(_native.build_graph(graph, options), None, [])
        main, preparation = _native.build_prepared(graph, options)
    places = {name: place for place, (name, _, _) in enumerate(main.inputs())}
    return Code(
        main, preparation, [places[name] for name, _, _ in (preparation.inputs() if preparation else ())]
    )
