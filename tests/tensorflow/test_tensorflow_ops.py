"""Each case compiles whole, and gives TensorFlow's results at changing sizes."""

import pytest
import supple
import supple.tensorflow
import tensorflow as tf
from comparing import assert_same, make_inputs
from tensorflow_cases import CASES

SIZES = [{"n": 5, "m": 7}, {"n": 18, "m": 4}]


@pytest.mark.parametrize("name", CASES)
def test_case(name):
    function, specs = CASES[name]
    examples = make_inputs(specs, {"n": 101, "m": 101})
    signature = [
        tf.TensorSpec([None if size == 101 else size for size in x.shape], x.dtype) for x in examples
    ]
    compiled = supple.tensorflow.function(function, input_signature=signature, strict=True)
    plain = tf.function(function, input_signature=signature)
    counts = [supple.stats()["compilations"]]
    for sizes in SIZES:
        inputs = make_inputs(specs, sizes)
        assert_same(tf.nest.flatten(compiled(*inputs)), tf.nest.flatten(plain(*inputs)))
        counts.append(supple.stats()["compilations"])
    assert counts[0] + 1 == counts[1] == counts[2]
