"""The clusters of a body, and their code."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial

import tensorflow as tf

from supple._adapters.fallback import Settings, building, refuse_if_strict, with_fallback
from supple._adapters.partition import Role, reached
from supple._adapters.reports import ClusterReport, Fallback, report
from supple._names import quote
from supple.tensorflow._clusters import Cluster, Compiled, Deferred, compile_now
from supple.tensorflow._nodes import BRANCHES, CALLS, Body, Node
from supple.tensorflow._survey import Survey
from supple.tensorflow._translation import is_numeric
from supple.tensorflow._variables import steady_reads


def fallback_of(node: Node, reason: str) -> Fallback:
    return Fallback(node.op, reason, f"node {quote(node.name)}")


def survey_of(body: Body, excluded: Mapping[Node, str], settings: Settings) -> Survey:
    """TensorFlow keeps the nodes of any list or spectrum that would have to leave its cluster."""
    excluded = dict(excluded)
    while True:
        survey = Survey(body, excluded, bool(settings.options.device))

        def home(node: Node | None, survey: Survey = survey) -> int | None:
            return survey.stages[node] if node and survey.roles[node] is Role.COMPILED else None

        uses = [(tensor, node) for node in body.nodes for tensor in node.inputs]
        torn = {
            end
            for tensor, user in [*uses, *((tensor, None) for tensor in body.results)]
            if not is_numeric(tensor.dtype) and tensor.node.op != "Const" and home(tensor.node) != home(user)
            for end in (tensor.node, user)
            if end and home(end) is not None
        }
        if not torn:
            return survey
        excluded |= dict.fromkeys(torn, "TensorFlow needs its list or its complex numbers too")


def _clusters_of(body: Body, survey: Survey) -> list[Cluster]:
    def with_free(nodes: Iterable[Node]) -> list[Node]:
        return list(
            reached(nodes, lambda node: (one for one in node.operands if survey.roles[one] is Role.FREE))
        )

    groups = [with_free(nodes) for nodes in survey.clusters]
    inputs = []
    for nodes in groups:
        inside = set(nodes)
        inputs.append(
            list(dict.fromkeys(one for node in nodes for one in node.inputs if one.node not in inside))
        )
    kept = [node for node, role in survey.roles.items() if role in (Role.FALLBACK, Role.AUXILIARY)]
    kept += [tensor.node for tensor in body.results if survey.roles[tensor.node] is Role.FREE]
    needed = {
        *body.results,
        *(one for node in with_free(kept) for one in node.inputs),
        *(x for own in inputs for x in own),
    }
    steady = frozenset(node.outputs[0] for node in steady_reads(body))
    return [
        Cluster(nodes, own, steady, [one for node in members for one in node.outputs if one in needed])
        for nodes, own, members in zip(groups, inputs, survey.clusters, strict=True)
    ]


@dataclass
class Plan:
    """It must outlive the operations that are written from it."""

    body: Body
    survey: Survey
    clusters: list[Cluster]
    codes: list[Compiled | Deferred | None]
    """None for a cluster with no nodes."""
    inner: dict[Body, "Plan"] = field(default_factory=dict)
    """For the bodies of the loops and branches that TensorFlow runs."""

    @property
    def is_idle(self) -> bool:
        return not any(self.codes) and all(plan.is_idle for plan in self.inner.values())


def _attempt(body: Body, settings: Settings, excluded: Mapping[Node, str]) -> Plan:
    survey = survey_of(body, excluded, settings)
    fallbacks = [fallback_of(*pair) for pair in survey.reasons.items()]
    refuse_if_strict(settings, "TensorFlow", fallbacks)
    plan = Plan(body, survey, _clusters_of(body, survey), [])
    for cluster, members in zip(plan.clusters, survey.clusters, strict=True):
        forms = [survey.forms.get(tensor) for tensor in cluster.inputs]
        with building(members):
            if None in forms or not survey.undecided.isdisjoint(cluster.nodes):
                plan.codes.append(Deferred(cluster, forms, settings))
            else:
                plan.codes.append(
                    compile_now(cluster, list(filter(None, forms)), settings.options) if members else None
                )
    report([ClusterReport(tuple(_working(members))) for members in survey.clusters if members], fallbacks)
    return plan


def _working(nodes: Iterable[Node]) -> Iterable[str]:
    for node in nodes:
        yield from [node.op] if node.op != "Const" and node.inputs else []
        for body in node.bodies:
            yield from _working(body.nodes)


def plan_of(body: Body, settings: Settings) -> Plan:
    plan = with_fallback(partial(_attempt, body, settings), settings.strict, "TensorFlow")
    for node in plan.survey.reasons:
        for inner in node.bodies if node.op not in CALLS else []:
            for argument, tensor in zip(inner.arguments, node.inputs[node.op in BRANCHES :], strict=True):
                if tensor.dtype == tf.resource:
                    argument.shape, argument.variable_dtype = tensor.node.shape, tensor.node.variable_dtype
            plan.inner[inner] = plan_of(inner, settings)
    return plan
