"""`supple.compile` of SavedModels and .keras files."""

import keras
import numpy as np
import pytest
import supple
import tensorflow as tf
from comparing import assert_same, make_inputs
from keras import layers


@pytest.fixture(scope="module")
def model():
    tokens, extra = keras.Input([None], dtype="int32", name="tokens"), keras.Input([2], name="extra")
    hidden = layers.Dropout(0.5)(layers.LSTM(5, dropout=0.1)(layers.Embedding(3, 4)(tokens)))
    hidden = layers.BatchNormalization()(layers.Concatenate()([hidden, extra]))
    return keras.Model(
        [tokens, extra], [layers.Dense(3, name="scores")(hidden), layers.Dense(1, name="bias")(hidden)]
    )


def assert_serves(compiled, model):
    for sizes in ({"n": 2, "m": 5}, {"n": 7, "m": 1}):
        tokens, extra = make_inputs(["k n,m", "f n,2"], sizes)
        assert_same(list(compiled.run({"tokens": tokens, "extra": extra}).values()), model([tokens, extra]))


def test_a_keras_file(model, tmp_path):
    model.save(tmp_path / "model.keras")
    supple.compile(tmp_path / "model.keras", shapes={"tokens": "batch, length<=9"}).save(
        tmp_path / "model.supple"
    )
    compiled = supple.load(tmp_path / "model.supple")
    assert [(one.name, one.shape) for one in compiled.inputs] == [
        ("tokens", ("batch", "length")),
        ("extra", ("batch", 2)),
    ]
    assert [one.name for one in compiled.outputs] == ["scores", "bias"]
    assert_serves(compiled, model)
    with pytest.raises(supple.InputError, match="length"):
        compiled(*make_inputs(["k 1,10", "f 1,2"], {}))


def test_a_saved_model(model, tmp_path):
    model.export(tmp_path / "saved", verbose=False)
    assert_serves(supple.compile(str(tmp_path / "saved")), model)


def test_objects_are_frozen_as_they_are():
    table = tf.Variable([[1.0, 2.0], [3.0, 4.0]])
    look_up = tf.function(
        lambda ids: tf.gather(table, ids) + tf.constant(np.ones(2, "float32")),
        input_signature=[tf.TensorSpec([None], "int32")],
    )
    compiled = supple.compile(look_up)
    table.assign(table * 0)
    np.testing.assert_array_equal(compiled.run({"ids": np.int32([1])})["output"], [[4, 5]])


def test_what_needs_tensorflow_is_listed():
    count = tf.Variable(0)
    spec = tf.TensorSpec([2])
    both = tf.function(lambda x: (tf.strings.length(tf.strings.as_string(x)), count.assign_add(1)))
    with pytest.raises(
        supple.UnsupportedError, match=r"(?s)AsString.*StringLength.*AssignVariableOp: it changes"
    ):
        supple.compile(both.get_concrete_function(spec))
    with pytest.raises(supple.UnsupportedError, match=r'rank of input "x".*shapes='):
        supple.compile(tf.function(tf.exp).get_concrete_function(tf.TensorSpec(None)))


def test_damaged_files(tmp_path):
    (tmp_path / "saved").mkdir()
    for name, given in [("saved/saved_model.pb", "saved"), ("model.keras", "model.keras")]:
        (tmp_path / name).write_bytes(b"PK nonsense")
        with pytest.raises(supple.ModelError, match="cannot read"):
            supple.compile(tmp_path / given)
    with pytest.raises(supple.ModelError, match="cannot read"):
        supple.compile(tmp_path / "missing.keras")
