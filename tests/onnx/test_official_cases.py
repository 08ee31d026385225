"""ONNX's own node tests, for every operator that docs/onnx.md lists."""

import re
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
import supple
from onnx import TensorProto, helper, numpy_helper
from onnx.backend.test.case.node import collect_testcases

from tests.onnx.support import assert_same

MANUAL = (Path(__file__).parents[2] / "docs" / "onnx.md").read_text()
OPERATORS = set(re.findall(r"`(\w+)`", "".join(re.findall(r"^\|.*", MANUAL.split("\n## ")[1], re.MULTILINE))))

# Inputs that decide a rank or an axis, which must be constants.
CONSTANT_INPUTS = {
    **{name: 1 for name in OPERATORS if name.startswith("Reduce")},
    **{"CumProd": 1, "CumSum": 1, "Dropout": 2, "If": 0, "Pad": 3, "Slice": 3, "Squeeze": 1, "Unsqueeze": 1},
}

# Operators whose first input is absent, or decides a rank by its shape.
FIXED_FIRST_INPUT = {"Constant", "ConstantOfShape", "If"}

# Cases that must raise UnsupportedError, and the cause that it must give.
REFUSED = {
    r"FLOAT[468]|U?INT[24]\b|U?INT[24]_|string": "the element type .* is not supported",
    r"_(seq|sequence|opt)$": "sequences, maps and optionals|the operator is not supported",
    r"training_dropout|training_mode": "training.mode",
    r"antialias": "antialias",
}


# Cases whose expected values Supple does not give, and why.
DISPUTED = {
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        "it counts what hangs over the end as padding, unlike ONNX Runtime"
    ),
}


def collect_cases():
    """The cases of one listed operator. The rest spell a function out, and only repeat its parts."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = collect_testcases()
    return [
        case
        for case in cases
        if "_expanded" not in case.name and all(node.op_type in OPERATORS for node in case.model.graph.node)
    ]


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


def prepare(case):
    """The case's model and feeds, with the inputs that must be constant moved into the model."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    feeds = dict(zip((value.name for value in model.graph.input), case.data_sets[0][0], strict=True))
    for node in model.graph.node:
        position = CONSTANT_INPUTS.get(node.op_type, len(node.input))
        for name in feeds.keys() & node.input[position : position + 1]:
            model.graph.initializer.append(numpy_helper.from_array(as_array(feeds.pop(name)), name))
    return model, feeds


def state_defaults(model):
    """Spells out each default attribute, as some exporters do: an operator must accept all of its own."""
    opset = next(entry.version for entry in model.opset_import if not entry.domain)
    for node in model.graph.node:
        stated = {attribute.name for attribute in node.attribute}
        for name, attribute in onnx.defs.get_schema(node.op_type, opset).attributes.items():
            if name not in stated and attribute.default_value.type:
                node.attribute.append(attribute.default_value)


def free_dimensions(model):
    """Gives each dimension of the first input a symbol of its own."""
    for axis, dim in enumerate(model.graph.input[0].type.tensor_type.shape.dim):
        dim.dim_param = f"size{axis}"


CASES = collect_cases()


@pytest.mark.parametrize(
    "position", range(len(CASES)), ids=[case.name.removeprefix("test_") for case in CASES]
)
def test_case(position, request):
    case = CASES[position]
    if reason := DISPUTED.get(case.name):
        request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True))
    model, feeds = prepare(case)
    for pattern, cause in REFUSED.items():
        if re.search(pattern, case.name):
            with pytest.raises(supple.UnsupportedError, match=cause):
                supple.compile(model)
            return
    # An operator has many similar cases, so they take turns at each variation.
    if position % 2 == 1:
        state_defaults(model)
    if position % 3 != 0 and model.graph.node[0].op_type not in FIXED_FIRST_INPUT:
        free_dimensions(model)
    results = supple.compile(model).run({name: as_array(value) for name, value in feeds.items()})
    for actual, expected in zip(results.values(), case.data_sets[0][1], strict=True):
        # The expected 16-bit values are rounded after every step, and Supple's only at the end.
        rtol = {"float16": 4e-3, "bfloat16": 2e-2}.get(actual.dtype.name, 0)
        assert_same(actual, as_array(expected), max(case.rtol, rtol), max(case.atol, 1e-6))


def test_each_refusal_applies_to_some_case():
    for pattern in REFUSED:
        assert any(re.search(pattern, case.name) for case in CASES), pattern


def test_the_manual_lists_exactly_the_supported_operators():
    names = {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}
    # Each node is looked up, though its inputs come from one that cannot be compiled.
    unknown = helper.make_node("Unknown", [], ["blocked"])
    supported = set()
    for name in names:
        node = helper.make_node(name, ["blocked"] * 5, ["y"])
        graph = helper.make_graph([unknown, node], "test", [], [onnx.ValueInfoProto(name="y")])
        with pytest.raises(supple.Error) as error:
            supple.compile(helper.make_model(graph))
        if f"({name}): the operator is not supported" not in str(error.value):
            supported.add(name)
    assert supported == OPERATORS
