"""Small ONNX models from text, and comparisons with ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import supple
from onnx import helper, numpy_helper

INT64_MAX = np.iinfo(np.int64).max
INT64_MIN = np.iinfo(np.int64).min


def build(inputs, body, outputs="y", opset=23, functions="", **constants):
    """A model in ONNX's text syntax, whose outputs have no declared type. Keywords are initializers."""
    header = f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]>'
    model = onnx.parser.parse_model(f"{header} test ({inputs}) => ({outputs}) {{ {body} }} {functions}")
    for name, value in constants.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    return model


def floats(*values):
    return np.array(values, np.float32)


def integers(*values):
    return np.array(values, np.int64)


def noise(*shape, dtype=np.float32):
    """Values that depend only on the shape and type."""
    generator = np.random.default_rng([len(shape), *shape])
    if np.dtype(dtype).kind in "iub":
        return generator.integers(0 if np.dtype(dtype).kind == "u" else -2, 5, shape).astype(dtype)
    return np.asarray(generator.standard_normal(shape)).astype(dtype)


def random_feeds(model, sizes):
    """Noise for each input, with the named dimensions at `sizes`."""
    feeds = {}
    for position, value in enumerate(model.graph.input):
        tensor = value.type.tensor_type
        shape = [sizes[dim.dim_param] if dim.dim_param else dim.dim_value for dim in tensor.shape.dim]
        dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        feeds[value.name] = noise(position + 1, *shape, dtype=dtype)[position, ...]
    return feeds


def assert_same(actual, expected, rtol=1e-4, atol=1e-5, context=""):
    expected = np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), context
    if expected.dtype.kind in "iub":
        np.testing.assert_array_equal(actual, expected, err_msg=context)
    else:
        np.testing.assert_allclose(actual.astype(float), expected.astype(float), rtol, atol, err_msg=context)


def onnxruntime_session(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def compare(model, all_feeds, oracle=None, **tolerance):
    """Compiles once, and checks each call against `oracle(**feeds)`, or else ONNX Runtime."""
    compiled = supple.compile(model)
    session = None if oracle else onnxruntime_session(model)
    for feeds in all_feeds:
        expected = oracle(**feeds) if oracle else tuple(session.run(None, feeds))
        expected = expected if isinstance(expected, tuple) else (expected,)
        context = ", ".join(f"{name}={x.tolist() if x.size < 9 else x.shape}" for name, x in feeds.items())
        for actual, wanted in zip(compiled.run(feeds).values(), expected, strict=True):
            assert_same(actual, wanted, context=context, **tolerance)


def compare_at(model, sizes, oracle=None, **tolerance):
    """The same on noise, with the dimensions `a`, `b`, `c` and `d` at each tuple of `sizes`."""
    all_feeds = [random_feeds(model, dict(zip("abcd", row, strict=False))) for row in sizes]
    compare(model, all_feeds, oracle, **tolerance)
