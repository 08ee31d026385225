"""ONNX's own node cases, and how one is run and judged."""

import warnings
from fnmatch import fnmatchcase
from functools import cache

import numpy as np
import supple
from onnx import ModelProto, TensorProto, numpy_helper
from onnx.backend.test.case.node import collect_testcases
from supple import onnx_backend

from tests.onnx.support import assert_same

# Cases whose expected values Supple does not give, and why.
DISPUTED = {
    "averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        "It counts what hangs over the padded end as padding. ONNX Runtime does not."
    ),
    "bernoulli*": "It expects NumPy's random numbers.",
    "training_dropout": "It expects NumPy's random numbers.",
    "training_dropout_mask": "It expects NumPy's random numbers.",
    "training_dropout_default*": "It expects NumPy's random numbers.",
}
# Cases that differ only by rounding, in ways that their own tolerance does not allow.
ROUNDED = {
    "dft_inverse": "It expects the rounding error of a float32 FFT where the exact result is 0.",
    "dft_inverse_opset19": "It expects the rounding error of a float32 FFT where the exact result is 0.",
    "logsoftmax_small_log_probability_*_expanded*": (
        "Its graph rounds the result away in `log(1 + x)`, as it does in `onnx.reference`."
    ),
    "attention_4d_causal_fp16_expanded": "Two of its elements are off by a float16 rounding or two.",
}


@cache
def all_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return collect_testcases()


def name_of(case):
    return case.name.removeprefix("test_")


def is_among(case, patterns):
    return any(fnmatchcase(name_of(case), pattern) for pattern in patterns)


def _types(case):
    return [value.type for value in (*case.model.graph.input, *case.model.graph.output)]


def has_strings(case):
    return any(kind.tensor_type.elem_type == TensorProto.STRING for kind in _types(case))


def is_numeric(case):
    """Whether all its inputs and outputs are tensors of numbers."""
    return all(kind.HasField("tensor_type") for kind in _types(case)) and not has_strings(case)


UNSUPPORTED_OPERATORS = {"ImageDecoder"}


def refusal(case):
    """The cause for which a case must be refused, or None."""
    if has_strings(case):
        return "the element type string is not supported"
    if any(node.op_type in UNSUPPORTED_OPERATORS for node in case.model.graph.node):
        return "the operator is not supported"
    return None


def passing_cases():
    return [case for case in all_cases() if not refusal(case) and not is_among(case, DISPUTED | ROUNDED)]


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


def decided(case):
    """A numeric case's model, and its first feeds. Inputs become constants until no call decides anything."""
    source = ModelProto()
    source.CopyFrom(case.model)
    feeds = {
        value.name: as_array(array)
        for value, array in zip(source.graph.input, case.data_sets[0][0], strict=False)
    }
    while supple.compile(source, cache=False).undecided:
        name, array = feeds.popitem()
        source.graph.initializer.append(numpy_helper.from_array(array, name))
    return source, feeds


def assert_expected(actual, expected, rtol, atol):
    if isinstance(expected, list | tuple):
        assert isinstance(actual, list | tuple)
        assert len(actual) == len(expected)
        for pair in zip(actual, expected, strict=True):
            assert_expected(*pair, rtol, atol)
    elif expected is None:
        assert actual is None
    else:
        expected = as_array(expected)
        # As in ONNX's own runner, bfloat16 may be off by two units in the last place.
        assert_same(actual, expected, max(rtol, 2**-6) if expected.dtype.name == "bfloat16" else rtol, atol)


def check(case, model=None, atol=0, device="CPU"):
    """Runs a case, on its own model or on a variation of it. Raises AssertionError on a wrong value."""
    prepared = onnx_backend.prepare(model or case.model, device, threads=1)
    for inputs, expected in case.data_sets:
        assert_expected(prepared.run(list(inputs)), list(expected), case.rtol, max(case.atol, atol))
