"""A program from `torch.export`: its weights, the calls that it serves, and its standalone form."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import Node
from torch.utils import _pytree as pytree

from supple import _native
from supple._adapters.fallback import refuse_fallbacks
from supple._adapters.partition import Role
from supple._engine import engine_of
from supple._errors import UnsupportedError
from supple._forks import compiling
from supple._model import Model
from supple._names import encode
from supple._options import Options
from supple.torch._decompositions import decompositions
from supple.torch._lowering import placeholders_of, prepare
from supple.torch._partition import Partition, fallback_of
from supple.torch._sizes import Expression, Sizes, expression_of, hint_of
from supple.torch._translation import Translation, size_sources, traced


def named_leaves(tree: object) -> list[tuple[str, Any]]:
    """Each under its keys and positions, as in "past.0.key"."""
    named = []
    for path, leaf in pytree.tree_flatten_with_path(tree)[0]:
        keys = [getattr(key, "key", getattr(key, "name", getattr(key, "idx", key))) for key in path]
        named.append((".".join(map(str, keys)), leaf))
    return named


class Program:
    """In core ATen operators, with its weights as constants."""

    def __init__(self, exported: torch.export.ExportedProgram, input_names: Sequence[str] = ()) -> None:
        exported = exported.run_decompositions(decompositions())
        signature = exported.graph_signature
        if changed := [spec.target for spec in signature.output_specs if spec.kind != OutputKind.USER_OUTPUT]:
            raise UnsupportedError(
                f"a call changes {changed[0]}, which a frozen model cannot: call eval(), or use torch.compile"
            )
        self.module = exported.graph_module
        self.output_tree = exported.call_spec.out_spec
        self.placeholders = placeholders_of(self.module)
        stored = exported.state_dict | exported.constants
        specs = dict(zip(self.placeholders, signature.input_specs, strict=True))
        self.weights = {
            node: stored[spec.target] for node, spec in specs.items() if spec.kind != InputKind.USER_INPUT
        }
        self.inputs = [node for node in self.placeholders if node not in self.weights]
        self._names = {node: node.name for node in self.inputs} | dict(
            zip(self.inputs, input_names, strict=False)
        )
        self._sources = size_sources(self.inputs)
        self._ranges = exported.range_constraints

    def admits(self, values: Sequence[Any]) -> bool:
        """Whether tracing's assumptions about sizes hold for these inputs, which have the right ranks."""
        sizes = Sizes(self._sources)
        given = dict(zip(self.inputs, values, strict=True))
        conditions = [sizes.try_of(guard) for guard in self._guards()]
        for node, value in given.items():
            for traced_size, size in zip(
                getattr(traced(node), "shape", ()), getattr(value, "shape", ()), strict=True
            ):
                known = sizes.try_of(expression_of(traced_size))
                conditions.append(None if known is None else _native.Size.is_equal(known, size))
        sources = [self._sources[symbol] for symbol in sizes.symbols]
        known_sizes = [
            given[feed.node] if feed.axis is None else given[feed.node].shape[feed.axis] for feed in sources
        ]
        symbols = list(sizes.symbols.values())
        return all(
            one is not None and _native.Size.substitute(one, symbols, known_sizes) == 1 for one in conditions
        )

    @property
    def symbols(self) -> list[Expression]:
        return list(self._sources)

    def shapes_at(self, sizes: Mapping[Expression, int]) -> list[list[int]]:
        """Those of the inputs, where the other symbols keep their traced values."""
        values = {
            symbol: hint_of(traced(feed.node).shape[feed.axis]) for symbol, feed in self._sources.items()
        }
        shapes = [map(expression_of, traced(node).shape) for node in self.inputs]
        return [
            [x if isinstance(x, int) else int(x.subs(values | dict(sizes))) for x in shape]
            for shape in shapes
        ]

    def standalone(self, options: Options, conditions: Sequence[Expression] = ()) -> Model:
        """Raises UnsupportedError, which lists them, if any operators would need PyTorch."""
        constants = prepare(self.module) | self.weights
        partition = Partition(self.module.graph, self._sources, {})
        fallbacks = (fallback_of(node, reason) for node, reason in partition.reasons.items())
        refuse_fallbacks("these operators need PyTorch, so the model cannot stand alone:", fallbacks)
        inside = [node for node, role in partition.roles.items() if role in (Role.COMPILED, Role.FREE)]
        translation = Translation(set(inside), self._sources, constants, self._size_name)
        tensors = [node for node in self.inputs if isinstance(traced(node), torch.Tensor)]
        for node in tensors:
            translation.add_input(node, self._names[node])
        for guard in [*self._guards(), *conditions]:
            readable = guard.xreplace({one: type(one)(self._size_name(one)) for one in guard.free_symbols})
            translation.graph.require_equal(
                translation.sizes.of(guard), 1, f"the model was traced for {readable}"
            )
        for node in inside:
            translation.value_of(node)
        for name, node in self._named_outputs():
            value = translation.value_of(node)
            is_tensor = isinstance(value, _native.Value)
            translation.graph.output(
                encode(name, "a name"), value if is_tensor else translation.graph.integer(value)
            )
        translation.bind_other_sizes()
        if extra := translation.feeds[len(tensors) :]:
            raise UnsupportedError(
                f"only Python can compute {traced(extra[0].node)}, so the model cannot stand alone"
            )
        with compiling():
            return Model(engine_of(_native.build_graph(translation.graph, options), options))

    def _guards(self) -> list[Expression]:
        """What tracing assumed of the inputs' sizes."""
        traced_sizes = [
            size for node in self.inputs for size in getattr(traced(node), "shape", [traced(node)])
        ]
        environments = {size.node.shape_env for size in traced_sizes if isinstance(size, torch.SymInt)}
        guards = [own.replace(guard.expr) for own in environments for guard in own.guards]
        for symbol, allowed in self._ranges.items():
            # Tracing gives every free size a lower bound of 2, which PyTorch does not check either.
            guards += [symbol >= allowed.lower] if allowed.lower > 2 else []
            guards += [symbol <= allowed.upper] if allowed.upper.is_Integer else []
        return [guard for guard in guards if guard.free_symbols <= self._sources.keys()]

    def _size_name(self, symbol: Expression) -> str:
        source = self._sources[symbol]
        is_first = source.node is self.inputs[0]
        if is_first and (
            source.axis == 0 or (source.axis == 1 and not traced(source.node).is_floating_point())
        ):
            return "batch" if source.axis == 0 else "length"
        return f"{self._names[source.node]}_{source.axis}"

    def _named_outputs(self) -> list[tuple[str, Node]]:
        """By their keys or positions in what the module returns."""
        nodes = self.module.graph.output_node().args[0]
        named = named_leaves(pytree.tree_unflatten(nodes, self.output_tree))
        return [
            (name if name[:1].isidentifier() else f"output.{name}".rstrip("."), node)
            for name, node in named
            if isinstance(node, Node)
        ]
