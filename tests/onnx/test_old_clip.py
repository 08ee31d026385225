"""Before opset 11, the bounds of Clip are attributes with finite defaults."""

import numpy as np

from tests.onnx.support import build, compare, floats


def test_an_absent_bound_is_the_largest_float():
    compare(build("float[a] x", "y = Clip<min=0.0>(x)", opset=10), [{"x": floats(np.inf, -1, 2)}])
