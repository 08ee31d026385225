"""`supple.tensorflow.enable`: functions, Keras and sessions."""

import keras
import numpy as np
import pytest
import supple.tensorflow
import tensorflow as tf
from comparing import assert_same, make_inputs
from counting import counting
from keras import layers
from supple.tensorflow import disable, enable

v1 = tf.compat.v1


def test_a_function_that_was_traced_before_is_compiled_until_it_is_disabled():
    formula = tf.function(lambda x: tf.gather([1.0, 2.0], x))
    formula(tf.constant(0))
    enable()
    with pytest.raises(tf.errors.InvalidArgumentError, match="SuppleCluster"):
        formula(tf.constant(2))
    disable()
    with pytest.raises(tf.errors.InvalidArgumentError, match="is not in"):
        formula(tf.constant(2))


def test_traces_for_other_shapes_share_their_code():
    formula = tf.function(lambda x: tf.nn.softmax(tf.sinh(x)))
    enable()
    with counting() as gains:
        for rows in (2, 3, 4, 9):
            (x,) = make_inputs([f"f {rows},3"], {})
            assert_same([formula(x)], [formula.python_function(x)])
    assert gains.compilations == 2


def test_a_function_for_xla_is_left_to_it_and_counted():
    enable()
    with counting() as gains:
        assert tf.function(lambda x: x + 1, jit_compile=True)(tf.constant(1)) == 2
    assert (gains.compilations, gains.fallbacks) == (0, {"PartitionedCall": 1})


def perceptron():
    return [
        keras.Input([6]),
        layers.Dense(8, "relu"),
        layers.BatchNormalization(),
        layers.Dropout(0.2),
    ], "f 22,6"


def recurrent():
    return [
        keras.Input([None], dtype="int32"),
        layers.Embedding(3, 4, mask_zero=True),
        layers.LSTM(5),
    ], "k 22,6"


def train(network, wrap=lambda model: model, optimizer="adam", **settings):
    keras.utils.set_random_seed(0)
    start, spec = network()
    model = wrap(keras.Sequential([*start, layers.Dense(3, "softmax")]))
    model.compile(optimizer, "sparse_categorical_crossentropy", metrics=["accuracy"], **settings)
    x, labels = make_inputs([spec, "k 22"], {})
    history = model.fit(x, labels, batch_size=8, epochs=2, verbose=0, validation_split=0.2).history
    return [
        *map(np.float32, history.values()),
        model.predict(x, batch_size=16, verbose=0),
        *model.get_weights(),
    ]


@pytest.mark.parametrize(
    ("network", "optimizer"), [(perceptron, "sgd"), (recurrent, "adam"), (recurrent, "rmsprop")]
)
def test_keras_trains_as_it_would(network, optimizer):
    expected = train(network, optimizer=optimizer)
    enable(strict=True)
    with counting() as gains:
        assert_same(train(network, optimizer=optimizer), expected, scale=20)
    assert gains.compiled_ops > 100


def test_several_steps_in_one_execution():
    expected = train(perceptron, optimizer="sgd", steps_per_execution=2)
    enable()
    with counting() as gains:
        assert_same(train(perceptron, optimizer="sgd", steps_per_execution=2), expected, scale=20)
    assert gains.compiled_ops > 100
    assert "MatMul" not in gains.fallbacks


def as_layer(model):
    inputs = keras.Input([6])
    return keras.Model(inputs, supple.tensorflow.function(model)(inputs))


@pytest.mark.parametrize("wrap", [supple.tensorflow.function, as_layer])
def test_one_keras_model_trains_compiled(wrap):
    with counting() as gains:
        actual = train(perceptron, wrap, "sgd")
    assert gains.compiled_ops > 100
    with counting() as gains:
        assert_same(actual, train(perceptron, optimizer="sgd"), scale=20)
    assert gains.compilations == 0


def test_a_keras_model_that_is_not_built():
    model, (x,) = keras.Sequential([layers.Flatten(), layers.Dense(2)]), make_inputs(["f 4,3,2"], {})
    assert_same([supple.tensorflow.function(model)(x)], [model(x)])


def run_session(use_resource):
    with tf.Graph().as_default() as graph:
        x, start = v1.placeholder("float32", [None, 3], "x"), make_inputs(["f 3,2"], {})[0]
        weight = v1.get_variable("weight", initializer=start, use_resource=use_resource)
        hidden = tf.tanh(x @ weight)
        loss = tf.reduce_mean(tf.square(hidden - 0.5))
        step, begin = v1.train.AdamOptimizer(0.1).minimize(loss), v1.global_variables_initializer()
        same = tf.identity(loss)
    graph.finalize()
    built = graph.as_graph_def()
    with v1.Session(graph=graph) as session:
        session.run(begin)
        results = [
            session.run([loss, step], {x: make_inputs([f"f {rows},3"], {})[0]})[0] for rows in (4, 1, 9)
        ]
        results += [session.run(weight), *session.run([loss, same, hidden], {hidden: np.ones([2, 2])})]
    assert graph.finalized
    assert graph.as_graph_def() == built
    return results


@pytest.mark.parametrize("use_resource", [True, False])
def test_sessions(use_resource):
    expected = run_session(use_resource)
    enable()
    with counting() as gains:
        assert_same(run_session(use_resource), expected)
    assert gains.compiled_ops > 10
    assert {name.removeprefix("Resource") for name in gains.fallbacks} <= {"ApplyAdam", "Assign"}


@pytest.mark.parametrize("old_control_flow", [True, False])
def test_control_flow_and_unknown_ranks_in_a_session(old_control_flow):
    if old_control_flow:
        v1.disable_control_flow_v2()
    try:
        with tf.Graph().as_default() as graph:
            x = v1.placeholder("float32")
            y = tf.cond(tf.reduce_sum(x * 2) > 0, lambda: tf.exp(x), lambda: x - 1)
            y = tf.sqrt(tf.abs(tf.while_loop(lambda i, y: i < 3, lambda i, y: (i + 1, y * 2), (0, y))[1]))
        with v1.Session(graph=graph) as session:
            feeds = [{x: [1.0, 2.0]}, {x: [[-3.0]]}]
            expected = [session.run(y, one) for one in feeds]
            enable()
            with counting() as gains:
                assert_same([session.run(y, one) for one in feeds], expected)
        assert gains.compiled_ops >= 4
    finally:
        v1.enable_control_flow_v2()
