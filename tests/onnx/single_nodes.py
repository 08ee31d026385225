"""Models of single nodes, for operators with many optional inputs."""

import ml_dtypes
import numpy as np
import supple
from onnx import helper, numpy_helper

from tests.onnx.support import onnxruntime_session


def one_node(operator, inputs, outputs=1, constants=(), dynamic=None, opset=21, extra=None, **attributes):
    """`inputs` is a list of example arrays, with None for one left out. Those at the positions in `constants`
    become initializers. `dynamic` gives, by position, the names of an input's leading dimensions.
    `outputs` is a count, or the positions that are wanted. `extra` holds attributes whose names are taken."""
    domain, _, name = operator.rpartition(".")
    wanted = range(outputs) if isinstance(outputs, int) else outputs
    declared, initializers = [], []
    for position, array in enumerate(inputs):
        if position in constants and array is not None:
            initializers.append(numpy_helper.from_array(np.asarray(array), f"x{position}"))
        elif array is not None:
            names = (dynamic or {}).get(position, ())
            shape = [*names, *array.shape[len(names) :]]
            element = helper.np_dtype_to_tensor_dtype(array.dtype)
            declared.append(helper.make_tensor_value_info(f"x{position}", element, shape))
    node = helper.make_node(
        name,
        ["" if array is None else f"x{position}" for position, array in enumerate(inputs)],
        [f"y{position}" if position in wanted else "" for position in range(max(wanted) + 1)],
        domain=domain,
        **attributes,
        **(extra or {}),
    )
    results = [helper.make_empty_tensor_value_info(f"y{position}") for position in wanted]
    if (
        name == "MultiHeadAttention" and len(results) == 4
    ):  # ONNX Runtime cannot infer the type of the scores.
        results[3].type.tensor_type.elem_type = declared[0].type.tensor_type.elem_type
    opsets = [
        helper.make_opsetid("", opset),
        *(helper.make_opsetid(each, 1) for each in ("com.microsoft", "ai.onnx.ml")),
    ]
    graph = helper.make_graph([node], "test", declared, results, initializers)
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def feeds_of(inputs, constants=()):
    return {
        f"x{position}": np.asarray(array)
        for position, array in enumerate(inputs)
        if array is not None and position not in constants
    }


def compare_node(operator, calls, constants=(), oracle=None, rtol=1e-4, atol=1e-5, **options):
    """Compiles one node for all of `calls`, which are lists of inputs, and checks each against ONNX Runtime,
    or against `oracle(*inputs)`. A dimension is dynamic if it differs between the calls, and two share a name
    if they always agree. Integers may differ by `atol`, rounded down."""
    dynamic = {}
    for position, arrays in enumerate(zip(*calls, strict=True)):
        if arrays[0] is not None:
            sizes = zip(*(np.shape(array) for array in arrays), strict=True)
            dynamic[position] = [s[0] if len(set(s)) == 1 else "n" + "_".join(map(str, s)) for s in sizes]
    model = one_node(operator, calls[0], constants=constants, dynamic=dynamic, **options)
    compiled = supple.compile(model, threads=1)
    session = None if oracle else onnxruntime_session(model)
    for number, inputs in enumerate(calls):
        feeds = feeds_of(inputs, constants)
        expected = oracle(*inputs) if oracle else tuple(session.run(None, feeds))
        expected = expected if isinstance(expected, tuple) else (expected,)
        for (name, actual), wanted in zip(compiled.run(feeds).items(), expected, strict=True):
            assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape), f"{name} of call {number}"
            relative = 0 if wanted.dtype.kind in "iu" else rtol
            np.testing.assert_allclose(
                actual.astype(float), wanted.astype(float), relative, atol, err_msg=f"{name} of call {number}"
            )


def normal(seed, *shape, dtype=np.float32):
    return np.asarray(np.random.default_rng([seed, *shape]).standard_normal(shape)).astype(dtype)


def codes(seed, *shape, dtype=np.uint8):
    """Integers over the whole range of `dtype`."""
    limits = ml_dtypes.iinfo(dtype)
    values = np.random.default_rng([seed, *shape]).integers(limits.min, limits.max + 1, shape)
    return np.asarray(values).astype(dtype)


def scales(seed, *shape, dtype=np.float32):
    return np.asarray(np.random.default_rng([seed, *shape]).uniform(0.01, 0.05, shape)).astype(dtype)
