"""From an FX graph of ATen operators to a function in which compiled clusters replace most of them."""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx import GraphModule, Node

from supple._adapters.fallback import Settings, building, refuse_if_strict, with_fallback
from supple._adapters.partition import Role
from supple._adapters.reports import ClusterReport, report
from supple._options import Options
from supple.torch._cluster import compile_cluster
from supple.torch._partition import Partition, fallback_of
from supple.torch._translation import SizeSources, Translation, ancestry, size_sources

_DROPOUT_MASK = torch.ops.aten.bernoulli.p


def placeholders_of(module: GraphModule) -> list[Node]:
    return [node for node in module.graph.nodes if node.op == "placeholder"]


def prepare(module: GraphModule) -> dict[Node, torch.Tensor]:
    """Drops the nodes that check only what tracing has, and gives the tensors that the module holds."""
    for node in module.graph.find_nodes(
        op="call_function", target=torch.ops.aten._assert_tensor_metadata.default
    ):
        module.graph.erase_node(node)
    attributes = {
        node: operator.attrgetter(node.target)(module) for node in module.graph.find_nodes(op="get_attr")
    }
    return {node: value for node, value in attributes.items() if isinstance(value, torch.Tensor)}


def translate(
    partition: Partition,
    cluster: Sequence[Node],
    sources: SizeSources,
    constants: Mapping[Node, torch.Tensor],
) -> Translation:
    free = [node for node, role in partition.roles.items() if role is Role.FREE]
    translation = Translation({*cluster, *free}, sources, constants)
    for node in cluster:
        translation.value_of(node)
    translation.bind_other_sizes()
    return translation


def _needed_outside(partition: Partition, roots: Iterable[Node]) -> set[Node]:
    """The compiled nodes whose values PyTorch must have, for those of `roots`."""
    roots = list(roots)
    outside = ancestry(roots, lambda node: partition.roles.get(node) is not Role.COMPILED)
    reached = {*roots, *(operand for node in outside for operand in node.all_input_nodes)}
    return {node for node in reached if partition.roles.get(node) is Role.COMPILED}


def _assemble(
    module: GraphModule, partition: Partition, translations: Sequence[Translation], options: Options
) -> GraphModule:
    ordered = [node for node, role in partition.roles.items() if role in (Role.FALLBACK, Role.AUXILIARY)]
    output = module.graph.output_node()
    feeds = [feed.node for translation in translations for feed in translation.feeds]
    needed = _needed_outside(partition, [output, *ordered, *feeds])
    graph = torch.fx.Graph()
    graph.set_codegen(torch.fx.graph._BoxedCodeGen())
    copies = {node: graph.placeholder(node.name) for node in placeholders_of(module)}

    def copy_of(node: Node) -> Node:
        for each in ancestry([node], lambda one: one not in copies):
            copies[each] = graph.node_copy(each, copies.__getitem__)
        return copies[node]

    def run_cluster(cluster: Sequence[Node], translation: Translation) -> None:
        if not (outputs := [node for node in cluster if node in needed]):
            return
        with building(cluster):
            function = compile_cluster(translation, outputs, options)
        call = graph.call_function(function, tuple(copy_of(feed.node) for feed in translation.feeds))
        copies.update(
            {node: graph.call_function(operator.getitem, (call, i)) for i, node in enumerate(outputs)}
        )

    for stage in range(-1, len(translations)):
        if stage >= 0:
            run_cluster(partition.clusters[stage], translations[stage])
        for node in partition.outside(stage):
            copy_of(node)
    graph.output(torch.fx.node.map_arg(output.args[0], copy_of))
    return GraphModule(module, graph)


def _attempt(
    module: GraphModule,
    constants: Mapping[Node, torch.Tensor],
    settings: Settings,
    excluded: Mapping[Node, str],
) -> GraphModule:
    sources = size_sources(placeholders_of(module))
    partition = Partition(module.graph, sources, excluded)
    fallbacks = {node: fallback_of(node, reason) for node, reason in partition.reasons.items()}
    refuse_if_strict(
        settings, "PyTorch", (one for node, one in fallbacks.items() if node.target is not _DROPOUT_MASK)
    )
    translations = []
    for cluster in partition.clusters:
        with building(cluster):
            translations.append(translate(partition, cluster, sources, constants))
    assembled = _assemble(module, partition, translations, settings.options)
    names = [
        [str(node.target) for node in cluster if node.target is not operator.getitem]
        for cluster in partition.clusters
    ]
    report([ClusterReport(tuple(own)) for own in names if own], list(fallbacks.values()))
    return assembled


def lower(
    module: GraphModule, settings: Settings, frozen: Mapping[Node, torch.Tensor] | None = None
) -> Callable[..., Any]:
    """`frozen` has the placeholders that are constants.

    The function takes the graph's arguments as a list, and empties it so that each can be freed early.
    """
    constants = prepare(module) | dict(frozen or {})
    with unset_fake_temporarily():  # Constants are real tensors.
        assembled = with_fallback(partial(_attempt, module, constants, settings), settings.strict, "PyTorch")
    compiled: Callable[..., Any] = assembled.forward
    return compiled
