"""`supple.tensorflow.function`."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest
import supple
import tensorflow as tf
from comparing import assert_same, make_inputs
from counting import counting
from supple.tensorflow import explain, function


def floats(*shape, seed=0):
    return tf.constant(make_inputs(["f " + ",".join(map(str, shape))], {}, seed)[0])


def check(compiled, plain, *inputs):
    assert_same(tf.nest.flatten(compiled(*inputs)), tf.nest.flatten(plain(*inputs)))


def test_one_compilation_serves_every_size():
    weight = tf.Variable(floats(3, 40))
    layer = lambda x: tf.nn.softmax(tf.nn.relu(x @ weight) + 1)  # noqa: E731
    compiled = function(layer)
    with counting() as gains:
        for rows in (4, 1, 0, 33):
            check(compiled, layer, floats(rows, 3))
    assert (gains.compilations, gains.compiled_ops, gains.fallbacks) == (1, 4, {})


@pytest.mark.parametrize(
    "change",
    [
        lambda v: v.assign(v * 2),
        lambda v: v.assign_add(tf.ones_like(v)),
        lambda v: v[1, 2].assign(9),
        lambda v: v.scatter_add(tf.IndexedSlices(tf.ones([1, 40]), [2])),
        lambda v: tf.raw_ops.ResourceApplyGradientDescent(var=v.handle, alpha=0.5, delta=tf.ones_like(v)),
        lambda v: function(lambda: v.assign_sub(v * v))(),
    ],
)
def test_variables_stay_live_though_they_are_packed(change):
    weight, x = tf.Variable(floats(3, 40) / 4), floats(5, 3)
    compiled = function(lambda x: x @ weight)
    compiled(x)
    for _ in range(3):
        change(weight)
        with counting() as gains:
            check(compiled, lambda x: x @ weight, x)
        assert gains.compilations == 0


def test_models_that_share_code_keep_their_own_weights():
    weights, x = [tf.Variable(floats(3, 40, seed=seed)) for seed in range(6)], floats(5, 3)
    compiled = function(lambda x, weight: x @ weight)
    for weight in weights * 2:
        check(compiled, tf.matmul, x, weight)


def test_reads_and_writes_keep_their_order():
    def update(v, x):
        before = v.read_value()
        v.assign_add(x)
        between = tf.gather(v, [1, 1])
        v.scatter_nd_update([[0]], [7.0])
        v.assign(v * before)
        tf.cond(x[0] > 0, lambda: v.assign_sub(x), lambda: v.assign_add(x))
        return before, between, v + 0

    variables = [tf.Variable([1.0, 2.0, 3.0]) for _ in range(2)]
    compiled = function(update)
    for x in (tf.constant([1.0, 5.0, 2.0]), tf.constant([-1.0, 0.5, 2.0])):
        assert_same([*compiled(variables[0], x), variables[0]], [*update(variables[1], x), variables[1]])


def test_one_variable_behind_two_handles():
    first, second = tf.Variable(1.0), tf.Variable(1.0)
    compiled = function(lambda given: given.assign_add(1.0) + first.assign_add(10.0))
    outer = tf.function(compiled)
    for given, expected in [(second, 11), (first, 22)]:
        outer(given)
        assert first.numpy() == expected


def test_python_and_locks_find_variables_up_to_date():
    v, section = tf.Variable(1.0), tf.CriticalSection()

    def update():
        with tf.control_dependencies([v.assign(v + 1)]):
            seen = tf.py_function(lambda: v.assign(v * 10) / 10, [], tf.float32)
        with tf.control_dependencies([seen]):
            return seen, v + 0

    assert_same(function(update)(), [np.float32(2), np.float32(20)])
    count = function(lambda _: section.execute(lambda: v.assign(v + 1)))
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(count, [None] * 1500))
    assert v.numpy() == 1520


def test_a_failed_call_changes_no_variable():
    v = tf.Variable([1.0, 2.0])
    compiled = function(lambda i: v.assign_add(v + tf.gather([1.0, 2.0], i)))
    for index in (2, -1):
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"GatherV2.*out of range"):
            compiled(tf.constant(index))
    np.testing.assert_array_equal(v, [1, 2])


def test_gradients_flow():
    kernel, bias = tf.Variable(floats(3, 3, 2, 4)), tf.Variable(floats(4))

    def network(x):
        hidden = tf.nn.max_pool2d(tf.nn.relu(tf.nn.conv2d(x, kernel, 2, "SAME") + bias), 2, 2, "SAME")
        return tf.reduce_mean(tf.tanh(hidden / 9), [1, 2]) * bias

    def gradients(forward, x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            loss = tf.reduce_sum(forward(x) ** 2)
        return tape.gradient(loss, [x, kernel, bias])

    compiled = function(network, strict=True)
    with counting() as gains:
        for shape in [(2, 7, 6, 2), (1, 4, 9, 2)]:
            assert_same(gradients(compiled, floats(*shape)), gradients(network, floats(*shape)))
            kernel.assign(kernel * 0.9)
    assert gains.compilations == 2


def test_second_derivatives_and_custom_gradients():
    @tf.custom_gradient
    def doubled_back(x):
        return tf.sin(x), lambda gradient: 2 * gradient * x

    def derivatives(forward, x):
        with tf.GradientTape() as outer:
            outer.watch(x)
            with tf.GradientTape() as inner:
                inner.watch(x)
                y = forward(x)
            first = inner.gradient(y, x)
        return [first, outer.gradient(first, x)]

    formula = lambda x: doubled_back(x) * tf.exp(x / 4)  # noqa: E731
    assert_same(derivatives(function(formula), floats(5)), derivatives(formula, floats(5)))


def test_gradients_flow_through_a_loop_that_tensorflow_keeps():
    def gradient(forward, x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = forward(x)
        return [y, tape.gradient(y, x)]

    recurrence = lambda x: tf.scan(lambda state, row: tf.tanh(state * row + 1), x)  # noqa: E731
    assert_same(gradient(function(recurrence), floats(5, 3)), gradient(recurrence, floats(5, 3)))


def through_strings(x):
    return tf.strings.to_number(tf.strings.as_string(x, precision=3))


@pytest.mark.parametrize(
    ("middle", "fallbacks"),
    [
        (through_strings, {"AsString": 1, "StringToNumber": 1}),
        (lambda x: tf.py_function(lambda x: x[::-1] * 2, [x], tf.float32), {"EagerPyFunc": 1}),
        (lambda x: tf.numpy_function(np.sort, [x], tf.float32), {"PyFunc": 1}),
        (lambda x: tf.linalg.qr(x, full_matrices=True).r, {"Qr": 1}),
        (lambda x: tf.abs(tf.signal.fft(tf.cast(x, "complex64"))), {"Cast": 1, "FFT": 1, "ComplexAbs": 1}),
    ],
)
def test_clusters_lie_on_both_sides_of_a_fallback(middle, fallbacks):
    weight = tf.Variable(floats(4, 3))
    whole = lambda x: tf.reduce_sum(tf.tanh(middle(tf.round(x * 8) + 1) @ weight / 50), -1)  # noqa: E731
    compiled = function(whole)
    with counting() as gains:
        for rows in (2, 7):
            check(compiled, whole, floats(rows, 4))
    assert (gains.compilations, gains.fallbacks) == (2, fallbacks)
    with pytest.raises(supple.UnsupportedError, match=next(iter(fallbacks))):
        function(whole, strict=True)(floats(2, 4))


def test_a_rank_or_an_axis_that_only_a_call_tells():
    formula = lambda x, axis: tf.reduce_sum(tf.exp(x), axis)  # noqa: E731
    compiled = function(formula, input_signature=[tf.TensorSpec(None), tf.TensorSpec([], "int32")])
    with counting() as gains:
        for shape, axis in [((2, 3), 0), ((4, 5), 0), ((4, 5), 1), ((2, 3, 4), 1), ((3, 3), 1)]:
            check(compiled, formula, floats(*shape), tf.constant(axis))
    assert (gains.compilations, gains.fallbacks) == (3, {})


def test_a_cluster_that_fails_in_a_call_falls_back():
    formula = lambda x: tf.nn.max_pool2d(tf.exp(x), [1, 1, 1, 2], [1, 1, 1, 2], "VALID")  # noqa: E731
    compiled = function(formula, input_signature=[tf.TensorSpec(None)])
    with counting() as gains, pytest.warns(UserWarning, match="slides along the batch or the channels"):
        check(compiled, formula, floats(2, 3, 3, 4))
    assert gains.fallbacks == {"Exp": 1, "MaxPool": 1}


def test_a_loop_that_falls_back_has_clusters_within():
    weight = tf.Variable(floats(3))

    def repeat(x):
        for _ in tf.range(3):
            x = through_strings(tf.round(x * weight)) + 1
        return x

    explanation = explain(repeat, floats(2, 3))
    assert [one.operator for one in explanation.fallbacks] == ["While", "AsString", "StringToNumber"]
    assert any("Round" in cluster.operators for cluster in explanation.clusters)
    check(function(repeat), repeat, floats(2, 3))


TABLE = np.arange(40, dtype=np.float32).reshape(20, 2)


def by_size(x):
    if x.shape[0] == 1:
        return -x
    return x


def by_arithmetic(x):
    rows = tf.reshape(x, [x.shape[0] * x.shape[1] // 2, -1]) * tf.cast(len(x) > 2, x.dtype)
    return rows, tf.range(9)[: keras.ops.shape(x)[0]] + tf.range(9)[: int(x.shape[0])]


def by_methods(x):
    return tf.reduce_sum(tf.range(9)[: x.shape.as_list()[0]]) + tf.reduce_sum(tf.range(9)[: x.get_shape()[0]])


def by_compatibility(x):
    return -x if x.shape.is_compatible_with([1, 2]) else x


def by_steps(x):
    rows = []
    for place in range(len(x)):
        rows.append(x[place] * 2)
    if x.shape[0] > 4:
        rows.append(x[0])
    return tf.add_n(rows)


@pytest.mark.parametrize(
    ("formula", "compilations"),
    [
        (lambda x: tf.constant(TABLE)[: x.shape[0]] * tf.reduce_sum(x), 1),
        (lambda x: tf.reshape(x, [*x.shape[:-1], 1, x.shape.as_list()[-1]]), 1),
        (by_arithmetic, 1),
        (lambda x: tf.zeros([tf.shape(x)[0] ** 2]) + tf.cast(tf.shape(x)[0] ** tf.shape(x)[1], "float32"), 1),
        (lambda x: (tf.size(x) * 1103515245 + 12345) % 1000, 1),
        (lambda x: x[-4::-1], 1),
        (by_methods, 1),
        (by_compatibility, 3),
        (lambda x: x * len(f"{x.shape[0]}"), 3),
        (by_size, 3),
        (by_steps, 3),
        (lambda x: tf.concat([x] * x.shape[0], 0), 3),
        (lambda x: x * (x.shape[0] / 2) / 2 ** (x.shape[0] + 40), 3),
        (lambda x: tf.reduce_sum(x[: x.shape.dims[0].value - 1]), 3),
        (lambda x: x * tf.squeeze(x).shape.rank, 3),
        (lambda x: x * x.shape[-1] ** -0.5, 1),
        (lambda x: x * (x.shape == (1, 2)), 3),
        (lambda x: x / float(np.prod(x.shape)), 3),
    ],
)
def test_code_that_reads_shapes(formula, compilations):
    compiled = function(formula)
    with counting() as gains:
        for rows in (3, 1, 6):
            check(compiled, formula, floats(rows, 2))
    assert 1 <= gains.compilations <= compilations


def test_a_product_of_sizes_does_not_wrap():
    compiled = function(lambda x: tf.cast(x.shape[0] * x.shape[0], "float32"))
    assert compiled(tf.zeros(3)) == 9
    with pytest.raises(tf.errors.InvalidArgumentError, match="does not fit in int32"):
        compiled(tf.zeros(70000))


def test_what_is_built_in_the_first_call_has_real_sizes():
    model, made = keras.Sequential([keras.layers.Flatten(), keras.layers.Dense(3)]), []

    def forward(x):
        if not made:
            made.append(tf.Variable(tf.ones([x.shape[-1], 2])))
        return model(x @ made[0])

    compiled = function(forward)
    with counting() as gains:
        for rows in (4, 2):
            check(compiled, forward, floats(rows, 5, 3))
    assert gains.compilations == 1


def test_sizes_that_must_be_fixed_come_from_the_call():
    def formula(x, kernel, indices):
        with tf.GradientTape() as tape:
            tape.watch(kernel)
            y = tf.nn.conv2d(x, kernel, 1, "SAME")
        return tf.gather_nd(tape.gradient(y, kernel), indices)

    compiled = function(formula, strict=True)
    with counting() as gains:
        for side in (4, 6):
            check(compiled, formula, floats(2, side, 5, 2), floats(3, 3, 2, 4), tf.constant([[1, 2]] * side))
    assert (gains.compilations, gains.fallbacks) == (1, {})


def test_a_weight_of_bytes():
    weight, x = tf.Variable(tf.cast(floats(6, 5) * 9, "int8")), tf.cast(floats(4, 6) * 9, "int8")
    product = lambda x: tf.matmul(x, weight, output_type=tf.int32)  # noqa: E731
    check(function(product, strict=True), product, x)


def test_arguments_of_every_kind():
    def formula(parts, ragged, *, factor, name=None):
        return {
            "sum": (parts["a"] + parts["b"][0]) * factor,
            name: tf.reduce_sum(ragged * 2, 1),
            "none": None,
        }

    compiled = function(formula)
    for factor, rows in [(2, [[1.0], [2.0, 3.0]]), (2.5, [[4.0, 1.0, 1.0]]), (2, [[], [], [5.0]])]:
        call = {"a": floats(3), "b": [np.float32([1, 2, 3])]}, tf.ragged.constant(rows)
        actual, expected = (one(*call, factor=factor, name="rows") for one in (compiled, formula))
        assert actual.pop("none") is expected.pop("none")
        assert_same(tf.nest.flatten(actual), tf.nest.flatten(expected))


def test_decorates_methods_and_tf_functions():
    class Scaler(tf.Module):
        factor = None

        @function(threads=1)
        def __call__(self, x):
            if self.factor is None:
                self.factor = tf.Variable(3.0)
            return x * self.factor

    with counting() as gains:
        np.testing.assert_array_equal(Scaler()(tf.ones(2)), [3, 3])
        np.testing.assert_array_equal(function(tf.function(lambda x: x + 1))(tf.ones(2)), [2, 2])
    assert gains.compilations == 2


def test_is_compiled_within_a_tf_function_and_saved_as_plain_tensorflow(tmp_path):
    module, inner = tf.Module(), function(lambda x: tf.exp(x) * 2)
    module.serve = tf.function(lambda x: inner(x) + 1, input_signature=[tf.TensorSpec([None])])
    with counting() as gains:
        check(module.serve, lambda x: tf.exp(x) * 2 + 1, floats(4))
    assert gains.compilations == 1
    tf.saved_model.save(module, tmp_path)
    assert b"Supple" not in (tmp_path / "saved_model.pb").read_bytes()


def test_assertions_hold():
    def checked(x):
        tf.debugging.assert_positive(x, message="<x> must be positive {}")
        return tf.debugging.check_numerics(1 / (x - 1), "the quotient")

    compiled = function(checked, strict=True)
    check(compiled, checked, tf.constant([2.0]))
    for value, message in [(-1.0, "<x> must be positive {}"), (1.0, "the quotient")]:
        with pytest.raises(tf.errors.InvalidArgumentError, match=message):
            compiled(tf.constant([value]))


def test_threads_share_a_function():
    weight = tf.Variable(floats(16, 40))
    compiled, inputs = function(lambda x: x @ weight), [floats(rows, 16) for rows in range(1, 40)]
    with ThreadPoolExecutor(4) as pool, counting() as gains:
        assert_same(list(pool.map(compiled, inputs)), [x @ weight for x in inputs])
    assert gains.compilations == 1


def test_a_function_keeps_no_argument_and_takes_its_code_with_it():
    x, compiled = floats(4, 2), function(lambda x: tf.atan(x) * 5)
    compiled(x)
    argument = weakref.ref(x)
    del x, compiled
    gc.collect()
    assert argument() is None
    with counting() as gains:
        function(lambda x: tf.atan(x) * 5)(floats(4, 2))
    assert gains.compilations == 1


def test_runs_on_opencl():
    weight = tf.Variable(floats(3, 4))
    check(
        function(lambda x: tf.tanh(x @ weight), device="opencl", strict=True),
        lambda x: tf.tanh(x @ weight),
        floats(5, 3),
    )


def test_mistakes():
    with pytest.raises(supple.InputError, match="unknown option 'fast'"):
        function(tf.exp, fast=True)
    with pytest.raises(supple.InputError, match="takes a callable"):
        function("model")
    compiled = function(lambda x, y: x @ y)
    compiled(floats(2, 3), floats(3, 2))
    with pytest.raises(tf.errors.InvalidArgumentError, match="MatMul"):
        compiled(floats(2, 3), floats(4, 2))
