"""`supple.jax.jit`: signatures, fallback and mistakes."""

import gc
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special
import supple
from comparing import assert_same, make_inputs
from counting import counting
from supple.jax import explain, jit

from benchmarks import jax_models
from benchmarks.jax_models import encoder, encoder_weights


def floats(*shape, seed=0):
    return jnp.asarray(make_inputs(["f " + ",".join(map(str, shape))], {}, seed)[0])


def check(compiled, *inputs, scale=1, **keywords):
    actual, expected = compiled(*inputs, **keywords), compiled.__wrapped__(*inputs, **keywords)
    assert jax.tree.structure(actual) == jax.tree.structure(expected)
    assert all(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(actual))
    assert_same(jax.tree.leaves(actual), jax.tree.leaves(expected), scale)
    return actual


def test_a_transformer_compiles_once():
    weights, compiled = encoder_weights(depth=2, width=128), jit(encoder, [None, "batch, length"])
    with counting() as gains:
        for shape in [(1, 1), (3, 17), (1, 512)]:
            check(compiled, weights, np.random.default_rng(0).integers(0, 30000, shape, np.int32), scale=5)
    assert (gains.compilations, gains.fallbacks) == (1, {})


def test_a_training_step_compiles_once():
    state, compiled = jax_models.digit_state(), jit(jax_models.digit_step, [None, "n, 784", "n"])
    state = (*state[:2], jax.tree.map(jnp.ones_like, state[2]), state[3])
    with counting() as gains:
        for size in (16, 1, 50):
            state, _ = check(compiled, state, *make_inputs([f"f {size},784", f"k {size}"], {}), scale=5)
    assert (gains.compilations, gains.fallbacks) == (1, {})


def test_weights_are_packed_again_when_they_change():
    compiled, x = jit(lambda weight, x: x @ weight, [None, "n, 3"]), floats(5, 3)
    mutable = np.array(floats(3, 40))
    with counting() as gains:
        for seed in range(4):
            check(compiled, floats(3, 40, seed=seed), x)
            mutable *= 2
            check(compiled, mutable, x)
    assert gains.compilations == 1


def test_sizes_open_as_they_change():
    compiled = jit(lambda x, y: x @ x.T + y)
    with counting() as gains:
        for rows in (2, 3, 4, 1):
            check(compiled, floats(rows, 5), floats(rows))
    assert gains.compilations == 2


def test_pytrees_keywords_and_static_arguments():
    def formula(batch, how, *, scale):
        return {
            "sum": getattr(jnp, how)(batch["x"] * scale, 0) + batch["y"][0],
            "same": batch["x"],
            "none": None,
            "one": 1,
        }

    compiled = jit(formula, [{"x": "n, _", "y": "..."}], static_argnums=1)
    with counting() as gains:
        for rows, how, scale in [(2, "sum", 2.0), (5, "sum", 3.0), (5, "max", 3.0)]:
            batch = {"x": floats(rows, 3), "y": [floats(3)]}
            expected = jax.jit(formula, static_argnums=1)(batch, how, scale=scale)
            assert_same(jax.tree.leaves(compiled(batch, how, scale=scale)), jax.tree.leaves(expected))
    assert gains.compilations == 2


def test_types_are_those_of_jax():
    def formula(key, number, x):
        return jax.random.split(key), number + 1, x.astype("bfloat16") * 2, x > 0

    arguments = jax.random.key(3), 2.5, np.arange(4.0)
    actual, expected = jit(formula)(*arguments), jax.jit(formula)(*arguments)
    assert list(map(jax.typeof, actual)) == list(map(jax.typeof, expected))
    assert_same(
        [jax.random.key_data(actual[0]), *actual[1:]], [jax.random.key_data(expected[0]), *expected[1:]]
    )
    check(jit(lambda x: x + x), actual[2])


def test_special_functions_keep_their_precision():
    x = np.linspace(-25.3, 25.3, 1001)
    for name, points in [
        ("erfc", x),
        ("erfinv", np.tanh(x / 2)),
        ("gammaln", x[:500] * 3),
        ("digamma", np.exp(x)),
    ]:
        function, exact = jit(getattr(jax.scipy.special, name), strict=True), getattr(scipy.special, name)
        with jax.enable_x64():
            np.testing.assert_allclose(function(points), exact(points), rtol=1e-12, atol=0)
        narrow = np.float32(points)
        np.testing.assert_allclose(function(narrow), exact(np.float64(narrow)), rtol=1e-6, atol=1e-37)


@pytest.mark.parametrize(
    ("middle", "fallbacks"),
    [
        (lambda x: jnp.linalg.cholesky(x @ x.T + 9 * jnp.eye(x.shape[0])), {"cholesky"}),
        (lambda x: jnp.linalg.solve(x @ x.T + 9 * jnp.eye(x.shape[0]), x), {"lu", "custom_linear_solve"}),
        (lambda x: jnp.abs(jnp.fft.rfft(x)), {"fft", "abs"}),
        (
            lambda x: jax.pure_callback(np.cumsum, jax.ShapeDtypeStruct([x.size], x.dtype), x),
            {"pure_callback"},
        ),
        (
            lambda x: jax.lax.scan(
                lambda y, row: (jax.scipy.special.i0e(y + row) / x.shape[0],) * 2, x[0], x
            )[1],
            {"scan"},
        ),
    ],
)
def test_clusters_lie_on_both_sides_of_a_fallback(middle, fallbacks):
    whole = lambda x: jnp.tanh(middle(jnp.sin(x))) + 1  # noqa: E731
    compiled = jit(whole, ["n, 3"])
    with counting() as gains:
        for rows in (2, 5):
            check(compiled, floats(rows, 3), scale=5)
    assert (gains.compilations, set(gains.fallbacks)) == (2, fallbacks)
    assert __file__ in explain(compiled, floats(2, 3)).fallbacks[0].source
    with pytest.raises(supple.UnsupportedError, match=min(fallbacks)):
        jit(whole, strict=True)(floats(2, 3))


def test_effects_keep_their_order():
    seen = []

    def formula(x):
        jax.debug.callback(lambda y: seen.append(float(y)), x.sum(), ordered=True)
        jax.debug.callback(lambda: seen.append(0), ordered=True)

    assert jit(formula, ["n"])(jnp.ones(3)) is None
    jax.effects_barrier()
    assert seen == [3, 0]


def pooled(x, padding):
    return jax.lax.reduce_window(x, -np.inf, jax.lax.max, [3], [2], padding).clip(-9).sum()


TABLE = np.arange(8.0, dtype=np.float32)


@pytest.mark.parametrize(
    ("formula", "sizes", "compilations"),
    [
        (lambda x: -x if x.shape[0] == 1 else x * 2, (3, 1, 4), 2),
        (lambda x: -x if x.shape[0] == np.int64(1) else x * 2, (3, 1, 4), 2),
        (lambda x: -x if x.shape[0] % 2 else x * 2, (3, 4, 5), 2),
        (lambda x: -x if x.shape != (4,) else x * 2, (4, 1, 3), 2),
        (lambda x: -x if len(x.shape) == 1 and x.shape[0] > 3 else x * 2, (2, 9, 3, 4), 2),
        (lambda x: x + jnp.asarray(TABLE)[: x.shape[0]], (8, 1, 3), 1),
        (lambda x: jnp.array_equal(x * 0, jnp.zeros(3)), (2, 3, 4), 2),
        (lambda x: jnp.linspace(0, 1, x.shape[0]), (3, 1, 4), 3),
        (lambda x: (jnp.array(x.shape[0]) * 1103515245 + 12345) % 1000, (5, 9), 1),
        (lambda x: jax.lax.conv(x[None, None], jnp.ones((1, 1, 3)), [2], "VALID"), (7, 2, 3), 2),
        (jax.grad(lambda x: pooled(x, "VALID")), (7, 1, 3), 3),
        (jax.grad(lambda x: pooled(x, [(4, 4)])), (5, 6), 2),
        (lambda x: x.sum() + x, (0, 2, 3), 2),
    ],
)
def test_assumptions_about_sizes_are_checked(formula, sizes, compilations):
    compiled = jit(formula, ["n"])
    with counting() as gains:
        for size in sizes:
            check(compiled, floats(size))
    assert gains.compilations <= compilations


@pytest.mark.parametrize(
    "formula",
    [
        lambda x: sum(x[i] * i for i in range(x.shape[0])),
        lambda x: -x if x.shape[0] in {1, 2} else x * 2,
        lambda x: x * {(3,): 5}.get(x.shape, 1),
    ],
)
def test_a_function_that_needs_its_sizes_compiles_for_each(formula):
    compiled = jit(formula, ["n"])
    with pytest.warns(UserWarning, match="each shape compiles") as caught:
        for size in (2, 3):
            check(compiled, floats(size))
    assert len(caught) == 1


def test_nests_in_itself_and_in_jax():
    inner = jit(jnp.sin, ["n"])
    with counting() as gains:
        assert_same([jit(jax.grad(lambda x: inner(x).sum()), ["n"])(floats(3))], [jnp.cos(floats(3))])
    assert (gains.compilations, gains.fallbacks) == (1, {})
    with counting() as gains:
        assert_same([jax.grad(lambda x: inner(x).sum())(floats(3))], [jnp.cos(floats(3))])
    assert (gains.compilations, gains.fallbacks) == (0, {"jit": 1})


def test_a_nested_function_gets_arrays():
    inner = jit(lambda x, flag: jnp.where(~flag, x, -x))
    assert_same([jit(lambda x: inner(x, True))(floats(3))], [-floats(3)])
    assert_same([jax.vmap(lambda x: inner(x, True))(floats(3))], [-floats(3)])


def test_results_may_be_donated():
    constant, x = np.ones(3, np.float32), floats(3)
    compiled = jit(lambda x: (x, constant, *[x + 1] * 2))
    for _ in range(2):
        results = compiled(x)
        constant[:] = 5
        assert_same(
            jax.jit(lambda *all: all, donate_argnums=range(4))(*results), [x, x * 0 + 1, x + 1, x + 1]
        )


def test_references_and_debugging_are_left_to_jax():
    def update(reference):
        reference[...] += 1

    with counting() as gains:
        jit(update)(reference := jax.new_ref(jnp.zeros(2)))
        with jax.debug_nans(), pytest.raises(FloatingPointError):
            jit(jnp.log)(-1.0)
    np.testing.assert_array_equal(reference[...], [1, 1])
    assert gains.fallbacks == {"jit": 2}


SEVERAL_DEVICES = """
import jax, supple.jax
jax.config.update("jax_num_cpu_devices", 2)
x = jax.numpy.arange(2.0)
assert (supple.jax.jit(lambda x: x + 1)(x) + jax.device_put(x, jax.devices()[1])).tolist() == [1, 3]
assert supple.jax.jit(lambda x: jax.pmap(lambda y: y + 1)(x) * 2)(x).tolist() == [2, 4]
assert (supple.stats()["compilations"], supple.stats()["fallback_ops"]) == (1, {"jit": 1})
"""


def test_several_devices():
    assert subprocess.run([sys.executable, "-c", SEVERAL_DEVICES], check=False).returncode == 0


def test_details_of_primitives():
    def bits(key):
        with jax.threefry_partitionable(False):
            return jax.random.bits(key, [5])

    check(jit(bits, strict=True), jax.random.key(1))
    check(jit(lambda x: jax.lax.top_k(x, 3), strict=True), jnp.float32([-np.nan, -0.0, 0.0, np.nan]))
    product = jit(lambda x, weight: jax.lax.dot(x, weight, preferred_element_type="int32"), strict=True)
    check(product, (floats(3, 4) * 9).astype("int8"), (floats(4, 2) * 9).astype("int8"))
    with jax.enable_x64():
        check(
            jit(lambda x, at: jax.lax.dynamic_slice(x, [at], [2]), strict=True), floats(5), jnp.uint64(2**63)
        )


def test_threads_share_a_function_and_it_keeps_no_argument():
    compiled, weight = jit(lambda weight, x: x @ weight, [None, "n, 16"]), floats(16, 40)
    inputs = [np.ones((rows, 16), np.float32) for rows in range(1, 40)]
    with ThreadPoolExecutor(4) as pool, counting() as gains:
        assert_same(
            list(pool.map(compiled, [weight] * len(inputs), inputs)), [x @ np.array(weight) for x in inputs]
        )
    assert gains.compilations == 1
    reference = weakref.ref(weight)
    del weight
    gc.collect()
    assert reference() is None


def test_runs_on_opencl():
    check(jit(lambda x: jax.nn.softmax(x @ x.T), ["n, 3"], device="opencl", strict=True), floats(5, 3))


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        (["n, 12"], r"argument \[0\]: dimension 1 is 3, but shapes= says 12"),
        (["n, 3", "n"], r"argument \[1\]: dimension 0 is 4, but n is 2"),
        (["n"], r"has the shape \(2, 3\), but shapes= says 'n'"),
        (["n<=1, 3"], "breaks the constraint n <= 1"),
        (["n, 3", "3*m"], r"dimension 0 is 4, but 3\*m is 3"),
        (["n*m, 3"], "no argument's shape tells the size 'm'"),
        (["n +, 3"], "shapes= says"),
        ([None] * 3, "has 3 items"),
        ([("n", 3)], "structure"),
        ([7], "must be a text"),
        ({"x": "n"}, "must be a list"),
    ],
)
def test_mistakes(shapes, message):
    with pytest.raises(supple.InputError, match=message):
        jit(lambda x, y: x.sum() + y, shapes)(floats(2, 3), floats(4))
