"""The results of one step, from ONNX Runtime, or from onnx.reference for types that it has no kernel for."""

import warnings

import numpy as np
import onnxruntime
from onnx import ValueInfoProto, helper
from onnx.reference import ReferenceEvaluator
from onnxruntime.capi import onnxruntime_pybind11_state as runtime

from tests.differential import rounding
from tests.differential.values import (
    BFLOAT16,
    FLOAT16,
    FLOAT32,
    FLOATS,
    TRIALS,
    RejectedError,
    Value,
    require,
)

MOST_ELEMENTS = 8000
# Far from overflow, on which the specification is silent.
LARGEST = {FLOAT16: 500, **dict.fromkeys(map(np.dtype, ["int32", "int64", "uint32", "uint64"]), 2**20)}
LARGEST_OTHER = 2**16

OPTIONS = onnxruntime.SessionOptions()
OPTIONS.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
OPTIONS.intra_op_num_threads = 1
OPTIONS.enable_cpu_mem_arena = False
OPTIONS.log_severity_level = 4


def declare(name, dtype, shape):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape)


def make_model(nodes, inputs, output_names, opset, initializers=()):
    outputs = [ValueInfoProto(name=name) for name in output_names]
    graph = helper.make_graph(nodes, "random", inputs, outputs, initializers)
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def operators_in(nodes):
    names = {node.op_type for node in nodes}
    for node in nodes:
        for attribute in node.attribute:
            names |= operators_in(attribute.g.node)
    return names


def make_function(nodes, inputs, output_names, opset):
    """A function from a list of the inputs' arrays to a list of the outputs'."""
    is_cast = nodes[0].op_type in ("Cast", "CastLike")
    # ONNX Runtime takes no bfloat16 from NumPy, so it computes in float32.
    widens = not is_cast and any(value.dtype == BFLOAT16 for value in inputs)
    dtypes = [FLOAT32 if widens and value.dtype == BFLOAT16 else value.dtype for value in inputs]
    names = [value.name for value in inputs]
    declared = [declare(x.name, dtype, [None] * x.rank) for x, dtype in zip(inputs, dtypes, strict=True)]
    model = make_model(nodes, declared, output_names, opset)
    try:
        if nodes[0].op_type == "DFT":  # ONNX Runtime loses three digits unless the length is a power of two.
            raise runtime.NotImplemented
        session = runtime.InferenceSession(OPTIONS, model.SerializeToString(), False, False)
        session.initialize_session(["CPUExecutionProvider"], [{}], set())
        if BFLOAT16 in dtypes or any("bfloat16" in output.type for output in session.outputs_meta):
            raise runtime.NotImplemented
        run = lambda feeds: session.run(output_names, feeds, None)  # noqa: E731
    except runtime.NotImplemented:
        require(operators_in(nodes) <= TRUSTED_IN_REFERENCE)
        evaluator = ReferenceEvaluator(model)
        run = lambda feeds: evaluator.run(None, feeds)  # noqa: E731

    def function(arrays):
        feeds = {name: x.astype(dtype) for name, x, dtype in zip(names, arrays, dtypes, strict=True)}
        results = map(np.asarray, run(feeds))
        return [y.astype(BFLOAT16) if widens and y.dtype == FLOAT32 else y for y in results]

    return function


# onnx.reference is NumPy's own function for these.
TRUSTED_IN_REFERENCE = set(
    """Abs Acos Acosh Add And ArgMax ArgMin Asin Asinh Atan Atanh BitShift BitwiseAnd BitwiseNot BitwiseOr
    BitwiseXor Cast CastLike Ceil Clip Concat Cos Cosh CumSum DFT Div Einsum Equal Exp Expand Floor Gemm
    Greater GreaterOrEqual IsInf IsNaN Less LessOrEqual Log MatMul Max Mean Min Mul Neg PRelu Reciprocal
    ReduceMax ReduceMin Relu Round Sign Sin Sinh Softsign Sqrt Sub Sum Tan Tanh Tile Trilu
    Where""".split()  # noqa: SIM905
)


def is_tame(array):
    limit = LARGEST.get(array.dtype, LARGEST_OTHER)
    return array.size <= MOST_ELEMENTS and array.ndim <= 6 and (abs(array.astype(float)) <= limit).all()


def compute(nodes, inputs, output_names, opset, generator):
    function = make_function(nodes, inputs, output_names, opset)
    by_trial = [function([value.arrays[trial] for value in inputs]) for trial in range(TRIALS)]
    results = [list(arrays) for arrays in zip(*by_trial, strict=True)]
    require(all(is_tame(array) for arrays in results for array in arrays))
    is_constant = all(value.is_constant for value in inputs)
    outputs = [Value(*pair, is_constant=is_constant) for pair in zip(output_names, results, strict=True)]

    operators = operators_in(nodes)
    rounds = rounding.rounds(operators - {"If"}, inputs, results)
    is_inexact = not all(value.is_exact for value in inputs)
    if operators <= rounding.READ_ONLY_SHAPES or not (rounds or is_inexact):
        return outputs
    floats = [value for value in outputs if value.dtype in FLOATS]
    require(not is_inexact or (floats == outputs and not operators & rounding.JUMP))

    is_relative = operators <= rounding.ROUND_ONCE
    # With exact inputs, an operator that jumps rounds only its results.
    disturbs_inputs = rounds and floats == outputs and not operators & rounding.JUMP
    # Within a subgraph, errors are those of its coarsest type.
    noise = max(rounding.NOISE.get(x.dtype, 0) for x in inputs) if len(operators) > 1 else 0
    for value in floats:
        value.samples = [[] for _ in range(TRIALS)]
    for trial, number in np.ndindex(TRIALS, rounding.SAMPLES):
        arrays = [x.arrays[trial] if x.is_exact else x.samples[trial][number] for x in inputs]
        if disturbs_inputs:
            # These inputs decide sizes or counts, or must stay whole.
            fixed = (
                1 if operators & {"Pow", "Resize", "Upsample", "RoiAlign", "QuantizeLinear"} else len(arrays)
            )
            fixed = 0 if "Range" in operators else fixed
            arrays[:fixed] = [rounding.disturb(array, generator) for array in arrays[:fixed]]
        for value, sample in zip(outputs, function(arrays), strict=True):
            require(sample.shape == value.arrays[trial].shape)
            if not value.is_exact:
                disturbed = rounding.disturb(sample, generator, noise, is_relative) if rounds else sample
                value.samples[trial].append(disturbed)
    require(all(map(rounding.is_well_conditioned, floats)))
    return outputs


def evaluate(nodes, inputs, output_names, opset, generator):
    """The step's outputs as Values. Raises RejectedError if it fails, or if they would test nothing."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return compute(nodes, inputs, output_names, opset, generator)
    except Exception as error:  # Neither library has one base for its errors.
        raise RejectedError from error
