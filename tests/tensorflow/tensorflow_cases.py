"""TensorFlow's ops. Each case is a function, and the specs of its arguments for `make_inputs`."""

import tensorflow as tf

CASES = {}


def case(name, *specs):
    return lambda function: CASES.update({name: (function, specs)})


def with_gradients(function):
    """Of each float argument, with weights that differ between the elements."""

    def both(*inputs):
        floats = [x for x in inputs if x.dtype.is_floating]
        with tf.GradientTape() as tape:
            tape.watch(floats)
            results = tf.nest.flatten(function(*inputs))
        weights = [tf.reshape(tf.cos(tf.cast(tf.range(tf.size(y)), y.dtype)), tf.shape(y)) for y in results]
        return results, list(map(tf.convert_to_tensor, tape.gradient(results, floats, weights, "zero")))

    return both


def each(module, names, *specs, gradients=False):
    """One case for all these functions, which is quicker than one for each."""
    functions = [getattr(module, name) for name in names.split()]
    functions = map(with_gradients, functions) if gradients else functions
    CASES[f"{names.split()[0]}... of {' '.join(specs)}"] = (
        lambda *x, own=tuple(functions): [one(*x) for one in own],
        specs,
    )


def differentiable(name, *specs):
    return lambda function: case(name, *specs)(with_gradients(function))


math, nn, image, linalg = tf.math, tf.nn, tf.image, tf.linalg

each(
    math,
    "abs negative sign square floor ceil round rint is_nan is_inf is_finite exp log sqrt tanh erf erfc",
    "s n,7",
)
each(
    math,
    "exp expm1 sin cos tanh atan sinh cosh asinh erf erfc sigmoid softplus log_sigmoid",
    "f n,7",
    gradients=True,
)
each(math, "log log1p sqrt rsqrt reciprocal lgamma", "p n,7", gradients=True)
each(math, "tan asin acos atanh erfinv", "u n,7", gradients=True)
each(
    nn,
    "relu relu6 elu selu leaky_relu softsign silu gelu softmax log_softmax l2_loss l2_normalize",
    "f n,7",
    gradients=True,
)
each(
    math,
    "add subtract multiply divide divide_no_nan multiply_no_nan atan2 squared_difference xdivy",
    "s n,7",
    "s 7",
)
each(math, "equal not_equal less less_equal greater greater_equal", "s n,7", "s n,1")
each(math, "add multiply divide maximum minimum squared_difference", "f n,m", "f n,1", gradients=True)
each(math, "pow xlogy xlog1py floormod", "p n,m", "p m", gradients=True)
each(math, "logical_and logical_or logical_xor", "b n,m", "b m")
each(tf.bitwise, "bitwise_and bitwise_or bitwise_xor left_shift right_shift", "i n,7", "i n,7")
each(
    math,
    "reduce_sum reduce_mean reduce_max reduce_min reduce_prod reduce_variance reduce_logsumexp",
    "f n,3",
    gradients=True,
)
each(math, "reduce_sum reduce_mean reduce_max argmax argmin cumsum count_nonzero abs sign", "i n,3")
each(math, "reduce_any reduce_all logical_not", "b n,2")
each(math, "exp reduce_mean tanh", "h n,7")
each(tf, "zeros_like ones_like shape size rank transpose sort argsort", "f n,m")
each(linalg, "diag diag_part trace norm matrix_transpose", "f n,m", gradients=True)
each(
    image,
    "rgb_to_hsv hsv_to_rgb flip_left_right rot90 rgb_to_grayscale per_image_standardization",
    "p n,m,4,3",
)

case("integer division", "i n,7", "k n,7")(
    lambda x, k: (x // (k - 3), x % (k - 3), tf.truncatediv(x, k + 1), tf.truncatemod(x, k + 1), x**k)
)
case("casts", "f n,4")(
    lambda x: [tf.cast(x, dtype) for dtype in ("int32", "bool", "float16", "bfloat16", "float64")]
)
case("views of bits", "f n,4")(
    lambda x: (tf.bitcast(x, "int32"), tf.bitcast(x, "uint8"), tf.bitcast(x[:, :2], "int64"))
)
differentiable("choices", "f n,m", "b n")(
    lambda x, b: (tf.where(x > 0, x, 2 * x[:1]), tf.compat.v1.where(b, x, -x), tf.clip_by_value(x, -1, 1))
)
differentiable("axes", "f n,m,3")(
    lambda x: (
        tf.reduce_sum(x, 1),
        tf.reduce_mean(x, [0, -1], True),
        tf.reduce_max(x, -1),
        nn.moments(x, [1]),
        math.reduce_euclidean_norm(x, 0),
    )
)
differentiable("scans", "u n,m")(
    lambda x: (tf.cumsum(x, 1, True), tf.cumsum(x, 0, reverse=True), math.cumprod(x + 2, 1, True, True))
)
case("ranking", "f n,6", "k n")(
    lambda x, k: (math.top_k(x, 2), math.in_top_k(k, x, 2), tf.argmax(x, 1, "int32"))
)
case("searching", "k n,6", "k n,2")(
    lambda a, x: [tf.searchsorted(tf.sort(a), x, side) for side in ("left", "right")]
)
case("buckets", "f n,6")(lambda x: tf.raw_ops.Bucketize(input=x, boundaries=[-1.0, 0.0, 2.5]))
case("counting", "k n,4", "f n,4")(
    lambda k, w: (
        math.bincount(k),
        math.bincount(k, w, maxlength=2),
        math.bincount(k, axis=-1, binary_output=True),
        math.confusion_matrix(k[:, 0], k[:, 1], 3),
    )
)
differentiable("losses", "f n,3", "k n")(
    lambda x, k: (
        nn.sparse_softmax_cross_entropy_with_logits(k, x),
        nn.softmax_cross_entropy_with_logits(tf.one_hot(k, 3), x),
        nn.sigmoid_cross_entropy_with_logits(tf.one_hot(k, 3), x),
    )
)
case("making", "f n")(
    lambda x: (
        tf.range(tf.size(x), 1, -2),
        tf.range(0.5, 3.2, 0.4),
        tf.eye(tf.size(x)),
        tf.linspace(0.0, x[0], 5),
        tf.fill([tf.size(x), 2], x[0]),
        tf.sequence_mask([1, 3], tf.size(x)),
        tf.meshgrid(x, x),
    )
)
differentiable("joining", "f n,4", "f m,4")(
    lambda x, y: (
        tf.concat([x, y], 0),
        tf.stack([x, x], -1),
        tf.split(x, 2, 1),
        tf.split(y, [1, -1], 0),
        tf.unstack(x, axis=1),
    )
)
differentiable("repeating", "f n,3")(
    lambda x: (
        tf.tile(x, [2, 3]),
        tf.repeat(x, 2, 0),
        tf.roll(x, [-7, 1], [0, 1]),
        tf.broadcast_to(x, [2, tf.shape(x)[0], 3]),
        tf.reverse(x, [0]),
    )
)
differentiable("reshaping", "f n,m,4")(
    lambda x: (
        tf.reshape(x, [-1, 2]),
        tf.squeeze(tf.expand_dims(x, -2), -2),
        tf.transpose(x, [2, 0, 1]),
        tf.ensure_shape(x, [None, None, 4]),
    )
)
differentiable("padding", "f n,4")(
    lambda x: [tf.pad(x, [[1, 0], [2, 3]], mode, 2.0) for mode in ("CONSTANT", "REFLECT", "SYMMETRIC")]
)
differentiable("slices", "f n,m,6")(
    lambda x: (
        x[1:],
        x[:, ::2],
        x[::-1],
        x[-1],
        x[..., 4:0:-3],
        x[:, None, -1:],
        x[:9],
        x[3:1],
        tf.slice(x, [1, 0, 2], [-1, 2, 3]),
    )
)
differentiable("slices at data", "f n,6", "k")(
    lambda x, k: (
        x[k],
        x[:, k : k + 2],
        x[k::-1],
        tf.slice(x, [0, k], [2, -1]),
        tf.reshape(x, [k * 0 - 1, 3]),
    )
)
differentiable("lookups", "f n,5,4", "k n,2")(
    lambda x, k: (
        tf.gather(x, k),
        tf.gather(x, k, axis=1),
        tf.gather_nd(x, k),
        tf.gather(x, k, axis=1, batch_dims=1),
    )
)
case("batched lookups", "f n,5,4", "k n,2")(
    lambda x, k: (tf.gather(x, k, axis=2, batch_dims=1), tf.gather_nd(x, k, batch_dims=1))
)
case("updates", "f n,4", "k m,1")(
    lambda x, k: [
        how(x, k, tf.gather_nd(x, k) * 2)
        for how in (
            tf.tensor_scatter_nd_update,
            tf.tensor_scatter_nd_add,
            tf.tensor_scatter_nd_sub,
            tf.tensor_scatter_nd_min,
            tf.tensor_scatter_nd_max,
        )
    ]
)
case("segments", "f n,4", "k n")(
    lambda x, k: [
        getattr(math, f"unsorted_segment_{how}")(x, k - 1, 3) for how in ("sum", "prod", "min", "max", "mean")
    ]
)
case("sizes that are data", "f n,m")(lambda x: (tf.where(x > 0), tf.boolean_mask(x, x[:, 0] > 0) * 2))
case("sequences", "f n,m,2", "k n")(
    lambda x, k: (tf.reverse_sequence(x, k, 1, 0), tf.one_hot(k - 1, 3, 2.0, -1.0, 0))
)
differentiable("bands", "f 2,n,m")(
    lambda x: (
        linalg.band_part(x, -1, 0),
        linalg.band_part(x, 1, 2),
        linalg.set_diag(x, linalg.diag_part(x) * 2),
    )
)
differentiable("products", "f n,m,4", "f 4,3")(
    lambda x, w: (
        x @ w,
        tf.matmul(x, x, transpose_b=True),
        tf.einsum("bik,kj->bji", x, w),
        tf.tensordot(x, w, 1),
        linalg.matvec(x, w[:, 0]),
    )
)
case("systems", "d n,3,3", "d n,3,2")(
    lambda a, b: (linalg.solve(a, b), linalg.solve(a, b, adjoint=True), linalg.inv(a))
)
case("spectra", "f n,12")(
    lambda x: (
        tf.abs(tf.signal.rfft(x)),
        math.real(tf.signal.rfft(x, [16])),
        math.imag(tf.signal.rfft(x, [7])),
    )
)
case("equality as an operator", "k n,m", "k m")(lambda x, y: (x == y, x != 1))
case("other products", "i n,4", "f n,3,3")(lambda i, x: (tf.matmul(i, i, transpose_a=True), linalg.det(x)))
differentiable("blocks", "f n,4,6,8")(
    lambda x: (
        nn.depth_to_space(x, 2),
        nn.space_to_depth(x, 2),
        tf.batch_to_space(tf.space_to_batch(x, [2, 3], [[1, 1], [0, 0]]), [3, 2], [[0, 1], [1, 0]]),
    )
)
for _padding in ("SAME", "VALID"):
    for _name, _function, _specs in [
        (
            "convolution",
            lambda x, w, p=_padding: (nn.conv2d(x, w, 1, p), nn.conv2d(x, w, [2, 3], p)),
            ["f 3,3,4,6"],
        ),
        ("depthwise", lambda x, w, p=_padding: nn.depthwise_conv2d(x, w, [1, 2, 2, 1], p), ["f 3,2,4,2"]),
        ("atrous", lambda x, w, p=_padding: nn.atrous_conv2d(x, w, 2, p), ["f 2,2,4,3"]),
        (
            "pooling",
            lambda x, p=_padding: (nn.max_pool2d(x, 3, 2, p), nn.avg_pool2d(x, [2, 3], [1, 2], p)),
            [],
        ),
        (
            "volumes",
            lambda x, w, p=_padding: nn.avg_pool3d(
                nn.max_pool3d(nn.conv3d(x[None], w, [1] * 5, p), 2, 1, p), 2, 2, p
            ),
            ["f 2,2,2,4,2"],
        ),
    ]:
        differentiable(f"{_name}, {_padding}", "f n,m,7,4", *_specs)(_function)
    case(f"patches, {_padding}", "f n,m,7,2")(
        lambda x, p=_padding: image.extract_patches(x, [1, 2, 3, 1], [1, 2, 1, 1], [1, 1, 2, 1], p)
    )
case("other convolutions", "f n,m,7,4", "f 3,3,2,6")(
    lambda x, w: (
        nn.conv2d(x, w, 1, "SAME"),
        nn.conv2d(x[..., :2], w, 2, [[0, 0], [2, 0], [1, 1], [0, 0]], dilations=1),
    )
)
differentiable("local response", "f n,m,2,7")(lambda x: nn.lrn(x, 2, 1.5, 0.3, 0.75))
for _training in (True, False):
    differentiable(f"batch norm, {_training}", "f n,m,2,3", "p 3")(
        lambda x, v, t=_training: tf.compat.v1.nn.fused_batch_norm(
            x, v, -v, *map(tf.stop_gradient, (v, v)), is_training=t, exponential_avg_factor=0.5
        )[0]
    )
for _method in ("bilinear", "nearest", "bicubic"):
    differentiable(f"resizing, {_method}", "f n,m,5,2")(
        lambda x, how=_method: (
            [image.resize(x, [9, 3], how)]
            + [
                tf.compat.v1.image.resize(x, [3, 11], ["bilinear", "nearest", "bicubic"].index(how), corners)
                for corners in (False, True)
            ]
        )
    )
case("contrast", "f n,m,5,3")(lambda x: image.adjust_contrast(x, 1.7))


@case("projections", "f n,m,5,2", "u n,8")
def _project(x, u):
    transforms = u * [1, 1, 9, 1, 1, 9, 0.01, 0.01]
    return [
        tf.raw_ops.ImageProjectiveTransformV3(
            images=x,
            transforms=transforms,
            output_shape=[6, 4],
            fill_value=0.5,
            interpolation=how,
            fill_mode=mode,
        )
        for how in ("NEAREST", "BILINEAR")
        for mode in ("CONSTANT", "REFLECT", "WRAP", "NEAREST")
    ]


@case("random numbers", "i n,2")
def _random(seeds):
    shape, seed = [tf.shape(seeds)[0], 3], seeds[0]
    floats = [
        tf.random.stateless_uniform(shape, seed, dtype=dtype)
        for dtype in ("float16", "bfloat16", "float32", "float64")
    ]
    integers = [tf.random.stateless_uniform(shape, seed, -4, 1000, dtype) for dtype in ("int32", "int64")]
    return (
        floats,
        integers,
        [tf.random.stateless_normal(shape, seed, dtype=dtype) for dtype in ("float32", "float64")],
    )


@differentiable("scan", "f n,4", "f 4,4")
def _scan(x, w):
    step = lambda state, row: tf.tanh(linalg.matvec(w, state) + row)  # noqa: E731
    return (
        tf.scan(step, x),
        tf.scan(step, x, x[0], reverse=True),
        tf.map_fn(tf.reduce_sum, x),
        tf.foldl(step, x),
    )


@case("loops", "p n,3", "k")
def _loops(x, k):
    halved = tf.while_loop(lambda i, y: tf.reduce_sum(y) > 1, lambda i, y: (i + 1, y / 2), (0, x))
    counted = tf.while_loop(lambda i, y: i >= k, lambda i, y: (i - 2, y + tf.cast(i, "float32")), (7, x))
    invariants = tf.TensorShape([]), tf.TensorShape([None, 3])
    grown = tf.while_loop(
        lambda i, y: i < k, lambda i, y: (i + 1, tf.concat([y, y[:1] * 2], 0)), (0, x), invariants
    )
    return halved, counted, grown


@case("a list that reads its own items", "f n")
def _recurrence(x):
    items = tf.TensorArray("float32", tf.size(x), clear_after_read=False, element_shape=[]).write(0, x[0])
    for i in tf.range(1, tf.size(x)):
        items = items.write(i, items.read(i - 1) / 2 + x[i])
    return items.stack(), items.gather([0, 2])


@case("branches", "f n,3", "i")
def _branches(x, i):
    chosen = tf.cond(tf.reduce_sum(x) > 0, lambda: x[1:], lambda: tf.sin(x))
    return (
        chosen,
        tf.switch_case(i, [lambda: x, lambda: -x, lambda: x * x]),
        tf.cond(tf.size(x) > 20, lambda: x, lambda: -x),
    )
