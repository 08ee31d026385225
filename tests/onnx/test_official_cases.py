"""ONNX's own node tests: each passes or is refused, and none gives a wrong value."""

import re
import unittest

import onnx
import onnx.backend.test
import pytest
import supple
from supple import _native

from tests.onnx.official_cases import (
    DISPUTED,
    ROUNDED,
    all_cases,
    check,
    is_among,
    is_numeric,
    name_of,
    passing_cases,
    refusal,
)
from tests.onnx.operators_page import PAGE

CASES = all_cases()

PASSING = passing_cases()
# An operator has many similar cases, so a share of them is enough for the variations.
VARIED = [case for case in PASSING if "_expanded" not in case.name and is_numeric(case)][::2]


@pytest.mark.parametrize("case", CASES, ids=name_of)
def test_case(case):
    if cause := refusal(case):
        with pytest.raises(supple.UnsupportedError, match=cause):
            check(case)
    elif is_among(case, DISPUTED):
        # Its dtypes and shapes must still be right.
        with pytest.raises(AssertionError, match=r"Not equal to tolerance|Arrays are not equal"):
            check(case)
    else:
        check(case, atol=1e-3 if is_among(case, ROUNDED) else 0)


def state_defaults(model):
    """Spells out each default attribute, as some exporters do: an operator must accept all of its own."""
    opsets = {entry.domain: entry.version for entry in model.opset_import}
    for node in model.graph.node:
        stated = {attribute.name for attribute in node.attribute}
        schema = onnx.defs.get_schema(node.op_type, opsets[node.domain], node.domain)
        for name, attribute in schema.attributes.items():
            if name not in stated and attribute.default_value.type:
                node.attribute.append(attribute.default_value)


def free_dimensions(model):
    """Gives each dimension of the first input a symbol of its own."""
    for value in model.graph.input[:1]:
        for axis, dim in enumerate(value.type.tensor_type.shape.dim):
            dim.dim_param = f"size{axis}"


@pytest.mark.parametrize("case", VARIED, ids=name_of)
def test_case_with_stated_defaults_and_free_dimensions(case):
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    state_defaults(model)
    free_dimensions(model)
    check(case, model)


def test_nearly_all_numeric_cases_pass():
    assert sum(map(is_numeric, PASSING)) >= 0.95 * sum(map(is_numeric, CASES))


def test_each_dispute_applies_to_some_case():
    for pattern in DISPUTED | ROUNDED:
        assert any(is_among(case, [pattern]) for case in CASES), pattern


@pytest.mark.parametrize(
    "backend", [supple.onnx_backend, supple.onnx_backend.Backend], ids=["module", "class"]
)
def test_onnx_s_own_runner_takes_the_backend(backend):
    runner = onnx.backend.test.BackendTest(backend, __name__)
    tests = runner.test_cases["OnnxBackendNodeModelTest"]
    result = unittest.TestResult()
    unittest.TestSuite(map(tests, ["test_add_cpu", "test_sequence_insert_at_back_cpu"])).run(result)
    assert (result.testsRun, result.errors, result.failures, result.skipped) == (2, [], [], [])


def test_the_page_lists_exactly_the_supported_operators():
    section = PAGE.read_text().partition("## Supported")[2].partition("\n## ")[0]
    listed = re.findall(r"^\| `(\S+)`", section, re.MULTILINE)
    assert listed == list(_native.operators()), "run `make operators-page`"
