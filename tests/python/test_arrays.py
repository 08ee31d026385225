"""Every kind of array that a user may pass."""

import resource
import sys

import numpy as np
import pytest
import supple
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices
from toy_models import DTYPES, from_text, transposer

MATRIX = np.arange(35, dtype=np.float32).reshape(5, 7)


@pytest.fixture(scope="module")
def transpose():
    return supple.compile(transposer())


def unaligned(array):
    copy = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def field_of_records(array):
    """Its strides are no multiple of its element's size."""
    records = np.zeros(array.shape, [("padding", "u1"), ("value", array.dtype)])
    records["value"] = array
    return records["value"]


class OnlyDLPack:
    def __init__(self, array):
        self._array = array

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()


LAYOUTS = {
    "column-major": np.asfortranarray,
    "reversed": lambda array: array[::-1, ::-1].copy()[::-1, ::-1],
    "byte-swapped": lambda array: array.byteswap().view(array.dtype.newbyteorder()),
    "read-only": lambda array: np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape),
    "unaligned": unaligned,
    "field of records": field_of_records,
}


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_in_every_layout(dtype):
    model = supple.compile(transposer(dtype))
    assert model.inputs[0].dtype == model.outputs[0].dtype == dtype
    array = (MATRIX % 3).astype(dtype)
    np.testing.assert_array_equal(model(array), array.T, strict=True)
    for name, arrange in LAYOUTS.items():
        np.testing.assert_array_equal(model(arrange(array)), array.T, err_msg=name, strict=True)


@settings(derandomize=True, deadline=None)
@given(index=basic_indices(MATRIX.shape, min_dims=2, max_dims=2, allow_newaxis=True), flip=st.booleans())
def test_any_view(transpose, index, flip):
    view = MATRIX[index].T if flip else MATRIX[index]
    np.testing.assert_array_equal(transpose(view), view.T, strict=True)


def test_a_broadcast_view(transpose):
    view = np.broadcast_to(MATRIX[0], (3, 7))
    np.testing.assert_array_equal(transpose(view), view.T, strict=True)


def test_anything_with_dlpack(transpose):
    np.testing.assert_array_equal(transpose(OnlyDLPack(MATRIX[::2])), MATRIX[::2].T, strict=True)


@pytest.mark.parametrize("dtype", ["bool", "int64", "float16", "bfloat16", "float32"])
def test_scalars(dtype):
    model = supple.compile(transposer(dtype, shape=()))
    array = np.ones((), dtype)
    for value in (array, array[()]):
        result = model(value)
        assert isinstance(result, np.ndarray)
        assert (result.shape, result.dtype, result) == ((), dtype, 1)


def test_a_contiguous_input_is_not_copied():
    text = "first (float[n] x) => (float y) { y = Gather(x, zero) }"
    model = supple.compile(from_text(text, zero=np.array(0)))
    # These pages do not exist until something touches them.
    huge = np.zeros(1 << 28, np.float32)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    assert model(huge) == 0
    assert resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before < 256


def test_a_call_keeps_no_reference_to_its_inputs(transpose):
    good, bad = MATRIX.copy(), MATRIX.astype(np.int8)
    before = sys.getrefcount(good), sys.getrefcount(bad)
    result = transpose(good)
    with pytest.raises(supple.InputError):
        transpose(bad)
    assert (sys.getrefcount(good), sys.getrefcount(bad)) == before
    assert result.flags.writeable and result.flags.c_contiguous
