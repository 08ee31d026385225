"""The result of `supple.tensorflow.function` passes for the Keras model or layer that it was given."""

import copy

import keras
import numpy as np
import pytest
import tensorflow as tf
from comparing import assert_same, make_inputs
from keras import layers
from supple.tensorflow import function

TOKENS = np.int32([[1, 2, 0, 0], [3, 0, 0, 0]])
(ROWS,) = make_inputs(["f 8,6"], {})


def eagerly(stages):
    return lambda x: stages[1](stages[0](x))


def functional(stages):
    tokens = keras.Input([None], dtype="int32")
    return keras.Model(tokens, eagerly(stages)(tokens))


@pytest.mark.parametrize("join", [eagerly, functional, keras.Sequential])
@pytest.mark.parametrize("wrapped", [0, 1])
def test_masks_pass_in_and_out(join, wrapped):
    stages = [layers.Embedding(9, 4, mask_zero=True), layers.GlobalAveragePooling1D()]
    expected = eagerly(stages)(TOKENS)
    stages[wrapped] = function(stages[wrapped])
    assert_same([join(stages)(TOKENS)], [expected])
    assert stages[wrapped]._function._traces


def test_a_loss_finds_the_logits_and_the_penalties():
    model = keras.Sequential([keras.Input([6]), layers.Dense(3, "softmax", activity_regularizer="l2")])

    def loss_of(forward, x):
        with tf.GradientTape() as tape:
            errors = keras.losses.sparse_categorical_crossentropy(np.arange(8) % 3, forward(x))
            loss = tf.reduce_mean(errors) + tf.add_n(forward.losses)
        return [loss, *tape.gradient(loss, model.trainable_weights)]

    compiled = function(model)
    for x in (ROWS, ROWS * 50):
        assert_same(loss_of(compiled, x), loss_of(model, x), scale=5)


def test_freezing_takes_effect():
    layer = layers.BatchNormalization()
    compiled = function(layer)
    compiled(ROWS, training=True)
    compiled.trainable, before = False, layer.moving_mean.numpy()
    compiled(ROWS + 5, training=True)
    np.testing.assert_array_equal(layer.moving_mean, before)


class Parent(keras.Model):
    def __init__(self, child):
        super().__init__()
        self.child = child

    def call(self, x):
        return self.child(x)


def test_a_parent_has_its_weights_and_tells_it_whether_it_trains():
    child = keras.Sequential([keras.Input([6]), layers.Dense(9), layers.Dropout(0.5)])
    parent = Parent(function(child))
    assert np.any(parent(ROWS, training=True) == 0)
    assert_same([parent(ROWS, training=False)], [child(ROWS)])
    assert len(parent.trainable_weights) == 2


def test_is_saved_as_the_model_and_copied_as_itself(tmp_path):
    compiled = function(keras.Sequential([keras.Input([6]), layers.Dense(3)]))
    whole = keras.Model(x := keras.Input([6]), compiled(x))
    whole.save(tmp_path / "whole.keras")
    assert_same([keras.saving.load_model(tmp_path / "whole.keras")(ROWS)], [whole(ROWS)])
    twin = copy.deepcopy(compiled)
    assert type(twin) is type(compiled)
    assert twin.weights[0] is not compiled.weights[0]
    assert_same([twin(ROWS)], [whole(ROWS)])
