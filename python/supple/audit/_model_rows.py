"""The rows for one model: the whole of it, each kind of node at its own sizes, and its operators."""

import collections
import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

import supple
from supple import _native
from supple._engine import build_engine
from supple._names import decode, quote
from supple._options import check_options
from supple._sources import origin_of
from supple.audit._cases import REALISTIC, Array, Case, Row
from supple.audit._catalogue import ENTRIES, catalogue_rows
from supple.audit._catalogue.entry import Constant, Operand, node_model
from supple.audit._judge import oracle_of

_LONGEST_SHAPE = 8
_RELABELLING = {entry.operator for entry in ENTRIES.values() if not entry.is_timed}


def _operator(node: onnx.NodeProto) -> str:
    return node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}"


def _all_nodes(nodes: Any) -> Iterator[onnx.NodeProto]:
    for node in nodes:
        yield node
        for attribute in node.attribute:
            yield from _all_nodes(attribute.g.node)


def _values(path: Path, model: onnx.ModelProto, feeds: Mapping[str, Array]) -> dict[str, Any]:
    """Every value of one call. Weights that lie beside the model stay there."""
    exposed = onnx.ModelProto()
    exposed.CopyFrom(model)
    exposed.graph.output.extend(
        onnx.ValueInfoProto(name=name) for node in model.graph.node for name in node.output if name
    )
    source = _native.Source.open(exposed.SerializeToString(), False, {}, bytes(path.resolve().parent))
    engine = build_engine(source, check_options(cache=False))
    return {**feeds, **supple.Model(engine).run(feeds)}


def _node_rows(path: Path, model: onnx.ModelProto, feeds: Mapping[str, Array]) -> list[Row]:
    values = _values(path, model, feeds)
    weights = {tensor.name: tensor for tensor in model.graph.initializer}
    varying = set(feeds)
    alike: dict[object, list[onnx.NodeProto]] = collections.defaultdict(list)

    def operand_of(name: str) -> Operand:
        if not name:
            return None
        array = values[name] if name in values else numpy_helper.to_array(weights[name], str(path.parent))
        is_shape = array.dtype == np.int64 and array.ndim <= 1 and array.size <= _LONGEST_SHAPE
        return array if name in varying and not is_shape else Constant(array, is_weight=False)

    for node in model.graph.node:
        if varying.intersection(node.input) and node.op_type not in ("Shape", "Size"):
            varying.update(node.output)
        names = [name for name in (*node.input, *node.output) if name]
        is_plain = all(name in weights or isinstance(values.get(name), np.ndarray) for name in names)
        # A branch or a loop reads more than its inputs, so only the whole model has it.
        if not is_plain or any(attribute.HasField("g") for attribute in node.attribute):
            continue
        if any(isinstance(operand_of(name), np.ndarray) for name in node.input if name in varying):
            types = [
                (weights[name].data_type, *weights[name].dims)
                if name in weights
                else (values[name].dtype, *values[name].shape)
                for name in names
            ]
            alike[_operator(node), str(node.attribute), tuple(types)].append(node)

    def row_of(nodes: list[onnx.NodeProto]) -> Row:
        node = nodes[0]
        name = node.name or node.output[0]

        def cases() -> list[Case]:
            operands = {label: operand_of(label) for label in node.input}
            own = {label: each for label, each in operands.items() if isinstance(each, np.ndarray)}
            serialised = node_model(node, operands, model.opset_import, {}, model.functions)
            return [Case(next(iter(own.values())).dtype.name, REALISTIC, serialised, own)]

        shapes = [list(values[each].shape) for each in node.input if each in varying and each]
        label = f"{_operator(node)} {quote(name)}"
        is_timed = node.op_type not in _RELABELLING
        details = {"node": name, "count": len(nodes), "shapes": shapes}
        return Row(label, "its nodes", _operator(node), cases, is_timed, details=details)

    return [row_of(nodes) for nodes in alike.values()]


def model_rows(path: Path, given: Mapping[str, Array], sizes: Mapping[str, int], seed: int) -> list[Row]:
    """Raises ModelError if the file is no model, and InputError if the inputs do not suit it."""
    content = origin_of(path).open().contents()[0]
    model = onnx.ModelProto.FromString(content)
    feeds = None
    kinds = {each.type.WhichOneof("value") for each in (*model.graph.input, *model.graph.output)}
    if kinds <= {"tensor_type", None}:
        with contextlib.suppress(supple.UnsupportedError):
            feeds = {
                decode(name): each for name, each in oracle_of(path, given, sizes, seed).inputs().items()
            }
    is_kernel = any(node.domain == "supple" for node in model.graph.node)
    whole = Case("its own", REALISTIC, content if is_kernel else str(path), feeds)
    details = {"shapes": [list(each.shape) for each in (feeds or {}).values()], "only_loaded": feeds is None}
    rows = [Row("the whole model", "the model", "", lambda: [whole], feeds is not None, details=details)]
    if feeds is not None and len(model.graph.node) > 1:
        rows += _node_rows(path, model, feeds)
    bodies = [model.graph.node, *(function.node for function in model.functions)]
    used = {_operator(node) for nodes in bodies for node in _all_nodes(nodes)}
    return rows + [replace(row, family="its operators") for row in catalogue_rows() if row.operator in used]
