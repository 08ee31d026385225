"""A quick run of the differential tester, and checks that it would notice a fault."""

import os
import signal
from dataclasses import replace

import numpy as np
import onnx
import pytest

from tests.differential import check
from tests.differential.case import FEWEST_NODES, MOST_NODES, Case
from tests.differential.draft import Draft
from tests.differential.rounding import tolerance
from tests.differential.run import case_of, report, run
from tests.differential.values import FLOAT32, RejectedError

# A child uses none of the threads that earlier tests left behind.
pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


def test_random_graphs_agree(tmp_path):
    failures, operators = run(range(60), tmp_path)
    assert failures == 0
    assert len(operators) > 80


def test_a_seed_gives_one_graph():
    assert case_of(7).model() == case_of(7).model() != case_of(8).model()
    assert all(FEWEST_NODES <= len(case_of(seed).nodes()) <= MOST_NODES for seed in range(10))


def chain(*operators):
    """A draft with these operators in a row, and its last value."""
    draft = Draft(1)
    draft.opset = 17
    value = draft.fresh(FLOAT32, [draft.symbols[0], 5])
    for operator in operators:
        value = draft.op(operator, value)
    return draft, value


def test_a_wrong_operator_is_found_shrunk_and_saved(tmp_path):
    draft, last = chain("Neg", "Sigmoid", "Sin", "Abs", "Exp")
    draft.steps[2].nodes[0].op_type = "Tanh"
    assert "differs from ONNX Runtime" in report(0, Case(17, draft.steps, [last]), tmp_path)
    assert [node.op_type for node in onnx.load(tmp_path / "0" / "model.onnx").graph.node] == ["Tanh"]


def test_a_small_error_is_found():
    draft, last = chain("Sigmoid", "Exp", "Softmax")
    case = Case(17, draft.steps, [last])
    assert check.find_fault(case) is None

    def skew(arrays):
        return [array * np.float32(1.001) for array in arrays]

    skewed = replace(last, arrays=skew(last.arrays), samples=list(map(skew, last.samples)))
    assert check.find_fault(replace(case, outputs=[skewed]))


def test_a_crash_is_a_fault(monkeypatch):
    monkeypatch.setattr(check, "compare", lambda case: os.kill(os.getpid(), signal.SIGKILL))
    assert check.find_fault(None).kind == "SIGKILL"


def test_what_does_not_round_has_no_tolerance():
    _, last = chain("Neg", "Relu", "Floor", "Transpose")
    assert not any(tolerance(last, trial).any() for trial in range(len(last.arrays)))


@pytest.mark.parametrize("operator", ["Floor", "Sign", "ArgMax", "NonZero"])
def test_nothing_jumps_after_rounding(operator):
    with pytest.raises(RejectedError):
        chain("Exp", operator)
