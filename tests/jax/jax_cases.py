"""Everyday JAX. Each case is a function, and the specs of its arguments for `make_inputs`."""

import jax
import jax.numpy as jnp
import jax.scipy.special as special
from jax import lax, nn, random

CASES = {}


def each(module, names, *specs):
    """One case for all these functions, which is quicker than one for each."""
    functions = [getattr(module, name) for name in names.split()]
    CASES[f"{names.split()[0]}... of {' '.join(specs)}"] = lambda *x: [one(*x) for one in functions], specs


def case(name, *specs):
    return lambda function: CASES.update({name: (function, specs)})


def with_gradient(function):
    """Of the first argument, with weights that differ between the elements."""

    def both(x, *others):
        result, pull = jax.vjp(lambda own: function(own, *others), x)
        weigh = lambda y: jnp.cos(jnp.arange(y.size, dtype=y.dtype)).reshape(y.shape)  # noqa: E731
        return result, pull(jax.tree.map(weigh, result))

    return both


UNARY = (
    "abs negative sign square floor ceil round rint trunc isnan isinf isfinite signbit isneginf nan_to_num"
)
each(jnp, UNARY, "s n,7")
each(
    jnp,
    "exp exp2 expm1 sin cos tanh arctan arcsinh sinh cosh cbrt sinc deg2rad reciprocal frexp modf",
    "f n,7",
)
each(jnp, "exp log log1p log2 log10 sqrt tanh arcsin arccos arccosh arctanh", "s n,7")
each(jnp, "tan arcsin arccos arctanh", "u n,7")
each(
    jnp,
    "add subtract multiply divide maximum minimum fmax fmin arctan2 copysign nextafter heaviside",
    "s n,7",
    "s 7",
)
each(
    jnp,
    "equal not_equal less less_equal greater greater_equal isclose logical_and logical_xor",
    "s n,7",
    "s n,1",
)
each(jnp, "mod fmod floor_divide hypot logaddexp logaddexp2", "f n,7", "f n,7")
each(jnp, "power float_power", "p n,7", "f n,7")
each(
    jnp,
    "add floor_divide mod fmod bitwise_and bitwise_or bitwise_xor left_shift right_shift gcd",
    "i n,7",
    "i n,7",
)
each(jnp, "abs sign invert bitwise_count square cumsum sort argsort sum prod mean", "i n,3")
each(jnp, "add multiply maximum logical_or matmul", "b n,n", "b n,n")
each(jnp, "sum prod mean var std max min ptp argmax argmin cumsum cumprod average median", "f n,m")
each(jnp, "max min argmax argmin nansum nanmean nanmax nanargmax sort argsort any all count_nonzero", "s n,7")
each(jnp, "transpose ravel flip tril triu trace diff zeros_like ones_like rot90 fliplr", "f n,5")
each(jnp, "diagonal", "f n,n")
each(jnp, "dot matmul inner kron", "f n,n", "f n,n")
each(jnp, "cov corrcoef", "f 4,n")
each(jnp, "outer convolve correlate", "f 9", "f 3")
each(jnp, "exp tanh sum mean max sqrt", "h n,7")
each(special, "erf erfc expit ndtr log_ndtr logsumexp gammaln digamma", "f n,7")
each(special, "erf erfc erfinv gammaln", "s n,7")
each(special, "erfinv", "u n,50")
each(special, "xlogy xlog1py rel_entr betaln", "p n,7", "p n,7")
_ACTIVATIONS = (
    "relu relu6 sigmoid softplus sparse_plus sparse_sigmoid soft_sign silu log_sigmoid leaky_relu hard_silu "
    "hard_sigmoid hard_tanh elu celu selu gelu glu squareplus mish softmax log_softmax standardize logsumexp"
)
for _name in _ACTIVATIONS.split():
    case(f"nn.{_name}", "f n,6")(with_gradient(getattr(nn, _name)))

case("exact gelu", "f n,6")(with_gradient(lambda x: nn.gelu(x, approximate=False)))
each(nn, "log1mexp logmeanexp", "p n,6")
case("one hot", "i n")(lambda i: nn.one_hot(i, 5))
case("masked softmax", "f n,m", "b n,m")(lambda x, mask: nn.softmax(x, where=mask))
case("attention", "f n,m,4,8", "f n,m,2,8")(
    with_gradient(lambda q, k: nn.dot_product_attention(q, k, k, is_causal=True))
)
case("integer powers", "i n,3", "k n,3")(lambda x, k: (x**3, x**k, x.astype(float) ** -2, x**0))
case("integer division by zero", "i n,7", "k n,7")(lambda x, y: (lax.div(x, y), lax.rem(x, y), lax.clz(x)))
case("shifts", "i n,7", "i n,7")(
    lambda x, y: (lax.shift_right_logical(x, y * 4), lax.shift_right_arithmetic(x, y * 4))
)
case("bit reductions", "i n,3")(
    lambda x: [one.reduce(x, 0) for one in (jnp.bitwise_and, jnp.bitwise_or, jnp.bitwise_xor)]
)
case("casts", "s n,7")(
    lambda x: [
        x.astype(dtype) for dtype in ("int32", "uint8", "int8", "uint32", "bool", "float16", "bfloat16")
    ]
)
case("views of bits", "f n,4")(lambda x: (x.view("int32"), x.view("uint8"), x.view("uint16").view("float32")))
case("rounding away", "s n,7")(lax.round)
case("clip and where", "f n,7")(
    with_gradient(lambda x: jnp.where(x > 0, jnp.clip(x, 0.5, 1.5), jnp.select([x < -1], [x * x])))
)
case("axes", "f n,m,3")(
    with_gradient(lambda x: (x.sum(1), x.mean((0, 2)), x.max(-1, keepdims=True), x.var(0)))
)
case("scans", "f n,m")(lambda x: (lax.cummax(x, 1), lax.cummin(x, 0, reverse=True), jnp.cumsum(x, 1)))
case("sorting", "k n,6", "f n,6")(
    lambda k, x: (lax.top_k(x, 2), lax.sort((k, x), num_keys=2), jnp.argsort(k, descending=True))
)
case("quantiles", "f n,9")(lambda x: (jnp.quantile(x, 0.3, axis=1), jnp.partition(x, 2)[:, 2]))
case("searching", "f 9", "f n")(
    lambda a, x: (jnp.searchsorted(jnp.sort(a), x), jnp.interp(x, jnp.sort(a), a))
)
case("counting", "k n")(
    lambda k: (jnp.bincount(k, length=4), jnp.isin(k, jnp.array([0, 2])), jax.ops.segment_sum(k, k, 2))
)
case("fixed sizes of selections", "k 7")(lambda k: (jnp.nonzero(k, size=4), jnp.unique(k, size=3)))
case("making", "f n")(
    lambda x: (
        jnp.arange(x.shape[0]),
        jnp.eye(x.shape[0]),
        jnp.diag(x),
        jnp.linspace(0, x[0], 5),
        jnp.meshgrid(x, x),
    )
)
case("joining", "f n,4", "f m,4")(
    with_gradient(
        lambda x, y: (
            jnp.concatenate([x, y]),
            jnp.stack([x, x], 1),
            jnp.split(x, 2, 1),
            jnp.unstack(x, axis=1),
        )
    )
)
case("repeating", "f n,3")(
    with_gradient(
        lambda x: (
            jnp.tile(x, (2, 2)),
            jnp.repeat(x, 2, 0),
            jnp.roll(x, 2, 0),
            jnp.broadcast_to(x, (2, *x.shape)),
        )
    )
)
case("padding", "f n,4")(
    with_gradient(
        lambda x: [jnp.pad(x, ((0, 0), (1, 2)), mode) for mode in ("constant", "edge", "reflect", "wrap")]
    )
)
case("interior padding", "f n,4")(with_gradient(lambda x: lax.pad(x, 7.0, ((1, 2, 1), (-1, 0, 2)))))
case("slices", "f n,m,6")(
    with_gradient(lambda x: (x[1:], x[:, ::2], x[::-1], x[-1], x[..., 1:5:3], x[:, None, -1:], x[:3]))
)
case("lookups", "f n,5,4", "i m")(
    with_gradient(lambda x, i: (x[i], x[:, i], x[i, :, i], x[:, i, 1:3], jnp.take(x, i, 1, fill_value=3)))
)
case("along an axis", "f n,5", "k n,2")(with_gradient(lambda x, k: jnp.take_along_axis(x, k, 1)))
case("updates", "f n,4", "i m")(
    lambda x, i: (
        x.at[i].set(1),
        x.at[i].add(x[i]),
        x.at[:, i].max(0),
        x.at[i, 1:3].mul(2),
        x.at[i].min(0, mode="clip"),
    )
)
case("updates of slices", "f n,4")(
    with_gradient(lambda x: (x.at[0].set(1), x.at[:, 1::2].add(x[:, :2]), x.at[-1, :2].subtract(3)))
)
case("windows at data", "f n,6", "i")(
    with_gradient(
        lambda x, i: (
            lax.dynamic_slice_in_dim(x, i, 2, 1),
            lax.dynamic_update_slice(x, x[:1, :3] * 2, (i, i)),
        )
    )
)
case("batched windows", "f n,6", "i n")(
    with_gradient(
        jax.vmap(
            lambda x, i: (
                lax.dynamic_slice(x, (i,), (3,)),
                x.at[i].set(0),
                lax.dynamic_update_slice(x, x[:2], (i,)),
            )
        )
    )
)
case("products", "f n,m,4", "f 4,3")(
    with_gradient(
        lambda x, w: (
            x @ w,
            jnp.einsum("bik,bjk->bij", x, x),
            jnp.tensordot(x, x, ((0, 1), (0, 1))),
            jnp.linalg.norm(x),
        )
    )
)
case("narrow products", "h n,8", "i n,8")(
    lambda h, i: (
        h @ h.T,
        i @ i.T,
        lax.dot(i.astype("int8") * 9, i.T.astype("int8"), preferred_element_type="int32"),
    )
)
case("cross", "f n,3", "f n,3")(jnp.cross)
case("resizing", "f n,4,4")(
    lambda x: [jax.image.resize(x, (x.shape[0], 7, 3), method) for method in ("nearest", "linear", "cubic")]
)

LAYOUT = "NHWC", "HWIO", "NHWC"
for _name, _settings in {
    "plain": {"window_strides": (1, 1), "padding": "SAME"},
    "strided": {"window_strides": (2, 2), "padding": ((2, 1), (1, 1))},
    "dilated": {"window_strides": (1, 2), "padding": ((2, 2), (3, 2)), "rhs_dilation": (2, 2)},
    "grouped": {"window_strides": (1, 1), "padding": "SAME", "feature_group_count": 2},
    "transposed": {"window_strides": (1, 1), "padding": ((2, 1), (0, 2)), "lhs_dilation": (2, 3)},
}.items():

    def _convolve(x, w, settings=_settings):
        convolve = lambda x, w: lax.conv_general_dilated(x, w, dimension_numbers=LAYOUT, **settings)  # noqa: E731
        return with_gradient(convolve)(x, w), with_gradient(lambda w: convolve(x, w))(w)

    case(f"{_name} convolution", "f n,6,5,4", f"f 3,3,{4 // _settings.get('feature_group_count', 1)},6")(
        _convolve
    )


@case("pooling", "f n,m,6,2")
@with_gradient
def _pool(x):
    window = (1, 3, 2, 1), (1, 2, 2, 1), "SAME"
    return [
        lax.reduce_window(x, start, how, *window)
        for start, how in ((-jnp.inf, lax.max), (jnp.inf, lax.min), (0.0, lax.add))
    ]


@case("random numbers", "f n,3")
def _random(x):
    first, second = random.split(random.fold_in(random.key(7), x.shape[0]))
    legacy = random.bernoulli(random.PRNGKey(1), 0.3, x.shape)
    batched = jax.vmap(random.uniform)(random.split(first, 4)[1:])
    drawn = (
        random.randint(second, x.shape, -5, 90),
        random.categorical(first, x),
        random.permutation(first, 6),
    )
    return (
        random.normal(first, x.shape),
        random.truncated_normal(second, -1, 2, x.shape),
        legacy,
        batched,
        drawn,
    )


@case("scan", "f n,4", "f 4,4")
@with_gradient
def _scan(x, w):
    def step(state, row):
        state = jnp.tanh(state @ w + row)
        return state, state.sum()

    return lax.scan(step, x[0], x), lax.scan(step, x[0], x, reverse=True), lax.map(jnp.sum, x)


@case("loops", "p n,3", "k")
def _loops(x, k):
    halve = lambda y: lax.while_loop(lambda y: y.sum() > 1, lambda y: y / 2, y)  # noqa: E731
    counted = lax.fori_loop(0, k + 1, lambda i, y: y.at[0, i].add(i), x)
    return (
        halve(x),
        jax.vmap(halve)(x),
        counted,
        lax.fori_loop(0, x.shape[0], lambda i, total: total + x[i], x[0]),
    )


@case("branches", "f n,3", "i")
@with_gradient
def _branches(x, i):
    choose = lambda y: lax.cond(y.sum() > 0, jnp.sin, lambda y: y * x[0], y)  # noqa: E731
    return choose(x), jax.vmap(choose)(x), lax.switch(i, [jnp.sin, jnp.cos, jnp.tanh], x)


@case("transformations", "f n,3")
def _transformations(x):
    total = lambda y: jax.checkpoint(jnp.tanh)(y).prod()  # noqa: E731
    return (
        jax.vmap(jax.hessian(total))(x),
        jax.jvp(jax.jit(nn.softmax), (x,), (x,)),
        jax.jacfwd(jnp.cumsum)(x[0]),
    )
