"""NumPy's files do not say which coded type they hold, so the model's input decides."""

import ml_dtypes
import numpy as np
import pytest
from onnx import helper
from toy_models import transposer


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2])
def test_codes_go_in_and_come_out(command, dtype):
    model = transposer()
    for value in [*model.graph.input, *model.graph.output]:
        value.type.tensor_type.elem_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    array = np.arange(-3, 3).reshape(2, 3).astype(dtype)
    np.save("x", array)
    command.text("run", command.save(model), "--input", "x=x.npy", "-o", "out.npy")
    assert np.load("out.npy").view(dtype).tolist() == array.T.tolist()
