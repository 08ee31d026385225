"""Each of Keras's layers compiles whole, with its gradients, and matches TensorFlow at changing sizes."""

import keras
import numpy as np
import pytest
import supple.tensorflow
import tensorflow as tf
from comparing import assert_same, make_inputs
from keras_layers import AUGMENTATIONS, LAYERS, PICTURES

SIZES = [{"n": 3, "m": 7}, {"n": 5, "m": 4}]


def check(text, specs, differentiates):
    keras.utils.set_random_seed(0)
    layer, flat_specs = eval(text, vars(keras.layers).copy()), tf.nest.flatten(specs)
    examples = make_inputs(flat_specs, {"n": 101, "m": 101})
    signature = [
        tf.TensorSpec([None if size == 101 else size for size in x.shape], x.dtype) for x in examples
    ]
    layer(
        *tf.nest.pack_sequence_as(
            specs, [keras.Input(batch_shape=one.shape, dtype=one.dtype.name) for one in signature]
        )
    )

    def step(*inputs):
        training = {"training": True} if layer._call_has_training_arg else {}
        with tf.GradientTape() as tape:
            tape.watch(floats := [x for x in inputs if x.dtype.is_floating])
            results = tf.nest.flatten(layer(*tf.nest.pack_sequence_as(specs, inputs), **training))
            loss = sum(tf.reduce_sum(tf.sin(tf.cast(result, "float32"))) for result in results)
        gradients = tape.gradient(loss, [*floats, *layer.trainable_weights]) if differentiates else []
        return [*results, *(tf.convert_to_tensor(one) for one in gradients if one is not None)]

    plain = tf.function(step, input_signature=signature)
    compiled = supple.tensorflow.function(step, input_signature=signature, strict=True)
    for sizes in SIZES:
        inputs, start, outcomes = make_inputs(flat_specs, sizes), list(map(np.array, layer.variables)), []
        for function in (compiled, plain):
            for variable, value in zip(layer.variables, start, strict=True):
                variable.assign(value)
            outcomes.append([*function(*inputs), *map(np.array, layer.variables)])
        assert_same(*outcomes, scale=5)


@pytest.mark.parametrize("text", LAYERS)
def test_layer(text):
    check(text, LAYERS[text], differentiates=True)


@pytest.mark.parametrize("text", AUGMENTATIONS)
def test_augmentation(text):
    check(text, [PICTURES], differentiates=False)


def test_mel_spectrogram():
    check("MelSpectrogram(16, 8, num_mel_bins=4, power_to_db=False)", ["f n,64"], differentiates=False)
