"""Small models for each GPU schedule, at sizes that reach each of its versions and its ragged edges."""

from dataclasses import dataclass, field

import numpy as np
import supple

from tests.onnx.support import assert_same, build, integers, noise, random_feeds


@dataclass(frozen=True)
class Case:
    model: object
    # The sizes of each call. The `large` ones are too slow for a simulator.
    small: list
    large: list = field(default_factory=list)
    options: dict = field(default_factory=dict)
    tolerance: float = 2e-5
    # Changes the random inputs of a call.
    adjust: object = None

    def calls(self, with_large=True):
        for sizes in self.small + self.large * with_large:
            feeds = random_feeds(self.model, sizes)
            yield self.adjust(feeds) if self.adjust else feeds

    def check(self, with_large=True, **where):
        """Holds a device to the CPU."""
        compiled = supple.compile(self.model, **where, **self.options)
        reference = supple.compile(self.model, threads=1, winograd=False, **self.options)
        for feeds in self.calls(with_large):
            shapes = [array.shape for array in feeds.values()]
            for actual, expected in zip(
                compiled.run(feeds).values(), reference.run(feeds).values(), strict=True
            ):
                finite = np.abs(expected[np.isfinite(expected)].astype(float))
                assert_same(
                    actual, expected, self.tolerance, self.tolerance * finite.max(initial=0), str(shapes)
                )


def sizes(names, *calls):
    return [dict(zip(names, call if isinstance(call, tuple) else [call], strict=True)) for call in calls]


def weight(*shape, dtype=np.float32):
    return (noise(*shape) / np.sqrt(max(shape))).astype(dtype)


def attention(inputs, logits="s = Identity(raw)", weights="p = Softmax(s)", **constants):
    body = f"kt = Transpose<perm=[0, 1, 3, 2]>(k) raw = MatMul(q, kt) {logits} {weights} y = MatMul(p, v)"
    return build(inputs, body, **constants)


def with_awkward_rows(feeds):
    """One row sees no key, one only the last, and one a NaN."""
    mask = feeds["mask"]
    mask[0], mask[1, :-1], mask[2, 1] = -np.inf, -np.inf, np.nan
    return feeds


def convolution(channels, weight_shape, attributes):
    return build(
        f"float[n, {channels}, h, w] x",
        f"c = Conv<{attributes}>(x, k, b) y = Relu(c)",
        k=weight(*weight_shape),
        b=noise(weight_shape[0]),
    )


HEADS = "float[b, 2, m, 64] q, float[b, 2, n, 64] k, float[b, 2, n, 64] v"
LINEAR = "p = MatMul(x, w) s = Add(p, b) y = Tanh(s)"
HALF_WEIGHT = build("float[m, 72] x", LINEAR, w=weight(72, 136), b=noise(136))

CASES = {
    "line": Case(
        build("float[n] a, float[n] b", "c = Mul(a, b) y = Tanh(c)"), sizes("n", 0, 1, 7, 1024, 2051)
    ),
    "line of halves": Case(build("float16[n] a", "y = Relu(a)"), sizes("n", 3, 8, 1037)),
    "broadcast": Case(
        build("float[m, 24] a, float[24] b, float[m, 1] c", "y = Sum(a, b, c)"), sizes("m", 1, 77)
    ),
    "transposition": Case(
        build("float[b, m, n] a, float[b, n, m] c", "t = Transpose<perm=[0, 2, 1]>(a) y = Sub(t, c)"),
        sizes("bmn", (1, 1, 1), (2, 33, 70)),
    ),
    "lookup": Case(
        build("int64[n] at", "y = Gather(table, at)", table=noise(5, 40)),
        sizes("n", 0, 19),
    ),
    "sum of rows": Case(
        build("float[m, n] x", "y = ReduceSum(x, axes)", axes=integers(1)),
        sizes("mn", (3, 0), (37, 5), (5, 100), (2, 2500), (2, 17000)),
        sizes("mn", (300, 1000), (1, 3000001)),
    ),
    "sum of columns": Case(
        build("float[m, n] x", "y = ReduceSum(x, axes)", axes=integers(0)),
        sizes("mn", (0, 3), (9, 70), (700, 33)),
        sizes("mn", (100000, 10), (600, 5000)),
    ),
    "sum of all": Case(
        build("float[m, 64] x", "s = Abs(x) y = ReduceSum(s)"), sizes("m", 1, 300), sizes("m", 70001)
    ),
    "greatest place": Case(build("float[m, n] x", "y = ArgMax<axis=1>(x)"), sizes("mn", (5, 9), (3, 700))),
    "softmax": Case(
        build("float[m, n] x", "y = Softmax(x)"), sizes("mn", (19, 1), (19, 30), (5, 200), (2, 2100))
    ),
    "layer norm": Case(
        build(
            "float[m, 768] x, float[m, 768] r",
            "s = Add(x, r) y = LayerNormalization(s, scale, bias)",
            "y, s",
            scale=noise(768),
            bias=noise(1, 768)[0],
        ),
        sizes("m", 1, 5),
    ),
    "turned norm": Case(
        build(
            "float[m, 96] x",
            "e = Softmax(x) back = Slice(e, last, first, last, last) d = Mul(e, back) y = Softmax(d)",
            last=integers(-1),
            first=integers(-97),
        ),
        sizes("m", 1, 21),
    ),
    "linear": Case(
        build("float[m, 72] x", LINEAR, w=weight(72, 136), b=noise(136)),
        sizes("m", 0, 1, 9, 70),
        sizes("m", 2000, 6001),
    ),
    "product of any sizes": Case(
        build("float[b, m, k] x, float[b, k, n] w", "y = MatMul(x, w)"),
        sizes("bmkn", (1, 2, 0, 3), (2, 3, 131, 5), (1, 33, 7, 35), (24, 33, 3, 1), (24, 65, 2, 1)),
        sizes("bmkn", (3, 257, 129, 900), (90, 70, 33, 50), (100, 40, 33, 50)),
    ),
    "transposed operands": Case(
        build("float[68, 40] x, float[n, 68] w", "y = Gemm<transA=1, transB=1>(x, w)"),
        sizes("n", 1, 45),
        sizes("n", 7000),
    ),
    "few columns as rows": Case(
        build("float[k, m] x, float[k, n] w", "y = Gemm<transA=1>(x, w)"), sizes("kmn", (130, 5, 9))
    ),
    "a dozen kernels": Case(
        build(
            "float[m, 72] x",
            "a = MatMul(x, u) b = MatMul(a, v) y = MatMul(b, w)",
            u=weight(72, 80),
            v=weight(80, 88),
            w=weight(88, 96),
        ),
        sizes("m", 2),
    ),
    "one row": Case(build("float[1, 600] x", "y = MatMul(x, w)", w=weight(600, 50)), [{}]),
    "doubles": Case(
        build("double[m, k] x, double[k, 20] w", "y = MatMul(x, w)"), sizes("mk", (70, 19)), tolerance=1e-13
    ),
    "bytes": Case(
        build("uint8[m, 70] x", "y = MatMulInteger(x, w)", w=noise(70, 40, dtype=np.int8)), sizes("m", 3, 41)
    ),
    "float16 weights": Case(
        HALF_WEIGHT, sizes("m", 1, 40), sizes("m", 2000, 6001), {"precision": "float16"}, tolerance=2e-3
    ),
    "bfloat16 weights": Case(HALF_WEIGHT, sizes("m", 35), options={"precision": "bfloat16"}, tolerance=2e-2),
    "float16 operands": Case(
        build("float16[40, m] x, float16[24, 40] w", "y = Gemm<transA=1, transB=1>(x, w)"),
        sizes("m", 5, 50),
        tolerance=2e-3,
    ),
    "convolution": Case(
        convolution(32, (40, 32, 3, 3), "pads=[1, 1, 1, 1]"),
        sizes("nhw", (1, 1, 1), (2, 5, 4)),
        sizes("nhw", (2, 80, 77)),
    ),
    "first convolution": Case(
        convolution(3, (32, 3, 7, 7), "pads=[3, 3, 3, 3], strides=[2, 2]"),
        sizes("nhw", (1, 13, 9)),
        sizes("nhw", (1, 224, 225)),
    ),
    "depthwise": Case(convolution(16, (16, 1, 3, 3), "pads=[1, 1, 1, 1], group=16"), sizes("nhw", (2, 6, 7))),
    "attention": Case(
        attention(HEADS, "s = Mul(raw, scale)", scale=np.float32(0.125)),
        sizes("bmn", (1, 1, 0), (1, 1, 70), (1, 9, 5), (9, 9, 3)),
        sizes("bmn", (4, 300, 257)),
    ),
    "masked attention": Case(
        attention(
            "float[1, 1, m, 6] q, float[1, 1, n, 6] k, float[1, 1, n, 70] v, float[m, n] mask",
            "s = Add(raw, mask)",
        ),
        sizes("mn", (5, 75)),
        adjust=with_awkward_rows,
    ),
    "safe attention": Case(
        attention(
            "float[1, 1, m, d] q, float[1, 1, n, d] k, float[1, 1, n, d] v, float[m, n] mask",
            "s = Add(raw, mask)",
            "raw_p = Softmax(s) bad = IsNaN(raw_p) p = Where(bad, zero, raw_p)",
            zero=np.float32(0),
        ),
        sizes("mnd", (5, 75, 3), (4, 9, 70)),
        adjust=with_awkward_rows,
    ),
    "causal attention": Case(
        build(
            "float[1, 4, m, 32] q, float[1, 2, m, 32] k, float[1, 2, m, 32] v",
            "y = Attention<is_causal=1>(q, k, v)",
        ),
        sizes("m", 1, 37),
        sizes("m", 600),
    ),
    "attention that shows its weights": Case(
        build(
            HEADS,
            "kt = Transpose<perm=[0, 1, 3, 2]>(k) s = MatMul(q, kt) p = Softmax(s) y = MatMul(p, v)",
            "y, p",
        ),
        sizes("bmn", (1, 10, 13)),
    ),
    "running sum": Case(
        build("float[m, n] x", "y = CumSum(x, axis)", axis=np.int64(1)), sizes("mn", (3, 50))
    ),
    "best few": Case(
        build("float[m, n] x", "y, at = TopK(x, k)", "y, at", k=integers(3)), sizes("mn", (1, 3), (40, 50))
    ),
    "sizes from data": Case(
        build("float[n] x", "r = Relu(x) y = NonZero(r)"),
        sizes("n", 0, 100),
    ),
}
