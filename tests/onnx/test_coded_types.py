"""The 8-, 6- and 4-bit floats and the 4- and 2-bit integers, against ml_dtypes; and sparse tensors."""

import ml_dtypes
import numpy as np
import pytest
import supple
from onnx import TensorProto, helper, numpy_helper

from tests.onnx.single_nodes import one_node
from tests.onnx.support import build

FLOATS = [
    ml_dtypes.float8_e4m3fn,
    ml_dtypes.float8_e4m3fnuz,
    ml_dtypes.float8_e5m2,
    ml_dtypes.float8_e5m2fnuz,
    ml_dtypes.float6_e2m3fn,
    ml_dtypes.float6_e3m2fn,
    ml_dtypes.float4_e2m1fn,
]
INTEGERS = [ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.int2, ml_dtypes.uint2]
POWER = ml_dtypes.float8_e8m0fnu

pytestmark = pytest.mark.filterwarnings("ignore:.*encountered in cast")


def every_code(dtype):
    bits = (ml_dtypes.iinfo if dtype in INTEGERS else ml_dtypes.finfo)(dtype).bits
    return np.arange(2**bits, dtype=np.uint8).view(dtype)


def element_type(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def cast(x, dtype, constant=False, opset=28, **attributes):
    constants = [0] if constant else []
    model = one_node("Cast", [x], constants=constants, opset=opset, to=element_type(dtype), **attributes)
    return supple.compile(model, threads=1).run({} if constant else {"x0": x})["y0"]


def assert_identical(actual, expected):
    """The same values, with the same sign on each zero."""
    assert actual.dtype == expected.dtype
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    np.testing.assert_array_equal(actual, expected)
    np.testing.assert_array_equal(np.signbit(actual[expected == 0]), np.signbit(expected[expected == 0]))


def edges(dtype, real):
    """Every value, every tie between two, and the neighbours of both."""
    values = every_code(dtype).astype(real)
    values = np.unique(np.abs(values[np.isfinite(values)]))
    values = np.append(values, 2 * values[-1] - values[-2])
    points = np.concatenate([values, (values[1:] + values[:-1]) / 2, real([1e30, np.inf])])
    points = np.concatenate([points, np.nextafter(points, real(0)), np.nextafter(points, real(np.inf))])
    return np.concatenate([points, -points])


@pytest.mark.parametrize("dtype", [*FLOATS, *INTEGERS, POWER])
@pytest.mark.parametrize("constant", [False, True])
def test_every_code_decodes(dtype, constant):
    x = np.concatenate([every_code(dtype)] * 3)[1:]  # The last byte of an initializer is then not full.
    assert_identical(cast(x, np.float32, constant), x.astype(np.float32))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("saturate", [0, 1])
def test_floats_round_to_nearest_even(dtype, saturate):
    x = edges(dtype, np.float32)
    if ml_dtypes.finfo(dtype).bits == 8:
        x = np.append(x, np.float32("nan"))
    greatest = float(ml_dtypes.finfo(dtype).max)
    expected = (np.clip(x, -greatest, greatest) if saturate else x).astype(dtype)
    assert_identical(cast(x, dtype, saturate=saturate), expected)


def test_float64_rounds_once():
    x = np.array([1.0625, 1.0625 + 2**-40, 2**-10, 2**-10 + 2**-50, -1e300])
    assert cast(x, ml_dtypes.float8_e4m3fn).tolist() == [1, 1.125, 0, 2**-9, -448]


def test_infinity_saturates_without_negative_zero_since_opset_24():
    x = np.float32([np.inf, 1e9])
    assert cast(x, ml_dtypes.float8_e4m3fnuz, opset=24).tolist() == [240, 240]
    np.testing.assert_array_equal(cast(x, ml_dtypes.float8_e4m3fnuz, opset=21).astype(float), [np.nan, 240])


@pytest.mark.parametrize("mode", ["up", "down", "nearest"])
def test_powers_of_two(mode):
    x = np.abs(edges(POWER, np.float64))
    x = x[np.isfinite(x)]
    assert_identical(cast(x, POWER, round_mode=mode), numpy_helper.to_float8e8m0(x, True, mode))
    outside = np.float32([0, 2**-130, np.inf, np.nan, 4])
    assert cast(outside, POWER, round_mode=mode).view(np.uint8).tolist() == [0, 0, 254, 255, 129]
    assert cast(outside, POWER, round_mode=mode, saturate=0).view(np.uint8).tolist() == [255] * 4 + [129]


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_wrap_and_floats_truncate(dtype):
    x = np.arange(-300, 300, dtype=np.int32)
    assert_identical(cast(x, dtype), x.astype(dtype))
    inside = every_code(dtype).astype(np.float32)
    assert_identical(cast(inside * 1.05, dtype), inside.astype(dtype))


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.float8_e5m2])
def test_movement_keeps_codes(dtype):
    body = """
        t = Transpose(x)
        padded = Pad(t, pads, fill)
        joined = Concat<axis=0>(padded, padded)
        y = Gather<axis=1>(joined, rows)"""
    constants = {
        "pads": np.int64([0, 1, 0, 0]),
        "fill": np.asarray(3).astype(dtype),
        "rows": np.int64([2, 0]),
    }
    model = build("float[a, b] x", body, opset=25, **constants)
    model.graph.input[0].type.tensor_type.elem_type = element_type(dtype)
    x = every_code(dtype).reshape(-1, 4)
    expected = np.tile(np.stack([x[1], np.full(4, constants["fill"])], 1), (2, 1))
    assert_identical(supple.compile(model, threads=1).run({"x": x})["y"], expected)


@pytest.mark.parametrize(("operator", "count"), [("Add", 2), ("Less", 2), ("MatMul", 2), ("ReduceMax", 1)])
def test_arithmetic_is_refused(operator, count):
    with pytest.raises(supple.ModelError, match="float8_e5m2"):
        supple.compile(one_node(operator, [np.ones((2, 2), ml_dtypes.float8_e5m2)] * count))


def test_constant_of_shape_and_where():
    fill = numpy_helper.from_array(np.array([-1.5]).astype(ml_dtypes.float4_e2m1fn))
    model = build("bool[a] c", "s = Shape(c) f = ConstantOfShape(s) y = Where(c, f, w)", opset=25)
    model.graph.node[1].attribute.append(helper.make_attribute("value", fill))
    model.graph.initializer.append(
        numpy_helper.from_array(np.array([4]).astype(ml_dtypes.float4_e2m1fn), "w")
    )
    assert supple.compile(model).run({"c": np.array([True, False])})["y"].tolist() == [-1.5, 4]


def sparse(indices, shape):
    values = numpy_helper.from_array(np.float32([5, 7]), "w")
    return helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64(indices)), shape)


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_tensors_become_dense(indices):
    model = build("", "y = Add(w, c)")
    model.graph.sparse_initializer.append(sparse(indices, [2, 3]))
    model.graph.node.insert(0, helper.make_node("Constant", [], ["c"], sparse_value=sparse(indices, [2, 3])))
    assert supple.compile(model).run({})["y"].tolist() == [[0, 10, 0], [0, 0, 14]]


@pytest.mark.parametrize(
    ("indices", "shape", "message"),
    [
        ([1, 6], [2, 3], "the index 6, outside"),
        ([[0, 3], [1, 0]], [2, 3], "the index 3, outside"),
        ([1], [2, 3], "an integer index for each"),
        ([1, 2], [2**40], "the limit is"),
    ],
)
def test_bad_sparse_tensors_are_refused(indices, shape, message):
    model = build("", "y = Identity(w)")
    model.graph.sparse_initializer.append(sparse(indices, shape))
    with pytest.raises((supple.ModelError, supple.UnsupportedError), match=message):
        supple.compile(model)


@pytest.mark.parametrize("data_type", [TensorProto.INT4, TensorProto.UINT2, TensorProto.FLOAT6E2M3])
def test_codes_in_the_integer_field(data_type):
    model = build("", "y = Cast<to=1>(w)", opset=28)
    model.graph.initializer.append(helper.make_tensor("w", data_type, [5], [1, 0, 3, 2, 1]))
    assert supple.compile(model).run({})["y"].tolist() == [1, 0, 3, 2, 1]
    model.graph.initializer[0].dims[0] = 50
    with pytest.raises(supple.ModelError, match="needs"):
        supple.compile(model)
