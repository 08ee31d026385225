"""Sorting, and results whose size depends on data."""

import ml_dtypes
import numpy as np
import pytest
import supple

from tests.onnx.support import INT64_MAX, assert_same, build, compare, floats, integers, noise

TYPES = {
    "float": np.float32,
    "double": np.float64,
    "float16": np.float16,
    "bfloat16": ml_dtypes.bfloat16,
    "int8": np.int8,
    "int64": np.int64,
    "uint8": np.uint8,
    "uint32": np.uint32,
    "uint64": np.uint64,
}


def with_extremes(dtype, *shape):
    """Many ties, and the values at the ends of the type's order."""
    if np.dtype(dtype).kind in "iu":
        limits = np.iinfo(dtype)
        choices = np.array([limits.min, limits.min + 1, limits.max - 1, limits.max, *range(40)], dtype)
    else:
        choices = np.array([np.nan, -np.nan, np.inf, -np.inf, -0.0, *np.arange(-20, 20) / 4], dtype)
    return np.random.default_rng(shape).choice(choices, shape)


@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize("name", TYPES)
def test_top_k_is_stable_and_counts_nan_as_greatest(name, largest):
    def oracle(x, k):
        comparable = x if x.dtype.kind in "iu" else x.astype(float)
        ranks = np.unique(comparable, return_inverse=True)[1].reshape(x.shape)
        order = np.argsort(-ranks if largest else ranks, axis=-1, kind="stable")[:, : k[0]]
        return np.take_along_axis(x, order, -1), order

    model = build(f"{name}[a, b] x, int64[1] k", f"y, i = TopK<largest={largest}>(x, k)", "y, i", opset=24)
    cases = [
        (0, 3, 2),
        (2, 0, 0),
        (1, 1, 1),
        (3, 17, 0),
        (3, 17, 17),
        (2, 999, 1),
        (2, 999, 30),
        (2, 999, 70),
        (1, 999, 999),
    ]
    compare(model, [{"x": with_extremes(TYPES[name], a, b), "k": integers(k)} for a, b, k in cases], oracle)


def test_top_k_along_an_inner_axis_of_ordered_rows():
    model = build("float[a, b, 2] x", "y, i = TopK<axis=1, k=3>(x)", "y, i", opset=9)
    ramp = np.arange(400, dtype=np.float32).reshape(1, 200, 2)
    compare(model, [{"x": x} for x in (noise(2, 3, 2), noise(3, 50, 2), ramp, -ramp)])
    with pytest.raises(supple.InputError, match="cannot take 3 of 2 elements"):
        supple.compile(model).run({"x": noise(1, 2, 2)})


def test_non_zero():
    model = build("float[a, b, c] x", "y = NonZero(x)")
    shapes = [(0, 2, 3), (2, 0, 1), (1, 1, 1), (3, 5, 7), (2, 40, 33)]
    inputs = [noise(*shape) * (noise(*shape) > least) for shape in shapes for least in (-9, 0, 2.5, 9)]
    compare(model, [{"x": x} for x in [*inputs, floats(np.nan, -0.0).reshape(1, 1, 2)]])


def test_non_zero_of_a_scalar_has_no_rows():
    feeds = [{"x": np.array(value, np.float32)} for value in (0, 2)]
    compare(build("float x", "y = NonZero(x)"), feeds, lambda x: np.zeros((0, int(x != 0)), np.int64))


def test_non_zero_of_ones_reads_no_size():
    body = "s = Shape(x) ones = ConstantOfShape<value=int64[1] {1}>(s) y = NonZero(ones)"
    compare(build("float[a] x", body), [{"x": noise(size)} for size in (0, 1, 20)])


@pytest.mark.parametrize("axis", ["", "<axis=0>", "<axis=-1>"])
def test_compress(axis):
    model = build("float[a, b] x, bool[c] keep", f"y = Compress{axis}(x, keep)")
    sizes = [(3, 4, 3), (40, 50, 33), (3, 2, 0), (1, 1, 1), (2, 2, 9)]
    compare(model, [{"x": noise(a, b), "keep": noise(c) > 0} for a, b, c in sizes])


@pytest.mark.parametrize("ordered", [0, 1])
@pytest.mark.parametrize("axis", [None, 0, 1])
def test_unique(axis, ordered):
    def oracle(x):
        _, firsts, inverse, counts = np.unique(x, True, True, True, axis)
        order = np.arange(len(firsts)) if ordered else np.argsort(firsts)
        return (
            np.take(x, firsts[order], axis),
            firsts[order],
            np.argsort(order)[inverse.ravel()],
            counts[order],
        )

    attributes = f"sorted={ordered}" + ("" if axis is None else f", axis={axis}")
    model = build("int32[a, b] x", f"y, i, v, c = Unique<{attributes}>(x)", "y, i, v, c")
    shapes = [(1, 1), (90, 2), (2, 90), (7, 7), (0, 3), (3, 0)]
    compare(model, [{"x": noise(*shape, dtype=np.int32)} for shape in shapes], oracle)


def test_unique_joins_nans_and_zeros():
    compiled = supple.compile(build("float[a] x", "y, i, v, c = Unique(x)", "y, c"))
    values, counts = compiled.run({"x": floats(np.nan, 0, 1, -0.0, np.nan)}).values()
    assert_same(values, floats(0, 1, np.nan))
    assert_same(counts, integers(2, 1, 2))


def detections(batch, classes, count):
    generator = np.random.default_rng(count)
    boxes = generator.uniform(0, 10, (batch, count, 4)).astype(np.float32)
    return {
        "boxes": boxes,
        "scores": generator.integers(0, 200, (batch, classes, count)).astype(np.float32) / 200,
    }


@pytest.mark.parametrize(("centred", "threshold"), [(0, ""), (0, ", least"), (1, ", least")])
def test_non_max_suppression(centred, threshold):
    model = build(
        "float[a, c, 4] boxes, float[a, b, c] scores, int64[1] most, float[1] overlap",
        f"y = NonMaxSuppression<center_point_box={centred}>(boxes, scores, most, overlap{threshold})",
        least=floats(0.5),
    )
    feeds = [
        {**detections(*sizes), "most": integers(most), "overlap": floats(overlap)}
        for sizes in [(1, 1, 0), (1, 0, 3), (1, 1, 1), (2, 3, 40), (1, 2, 700)]
        for most in (0, 1, 9, INT64_MAX)
        for overlap in (0, 0.5)
    ]
    compare(model, feeds)


def test_folding_agrees_with_the_compiled_routines():
    feeds = detections(2, 2, 60)
    body = """
        kept = NonMaxSuppression(boxes, scores, most, half, half)
        top, order = TopK(scores, nine)
        distinct = Unique(scores)
        where = NonZero(scores)
    """
    outputs = "kept, order, distinct, where"
    constants = {"most": integers(INT64_MAX), "half": floats(0.5), "nine": integers(9)}
    compiled = supple.compile(
        build("float[a, c, 4] boxes, float[a, b, c] scores", body, outputs, **constants)
    )
    compare(build("", body, outputs, **constants, **feeds), [{}], lambda: tuple(compiled.run(feeds).values()))


@pytest.mark.parametrize(
    ("inputs", "body", "message"),
    [
        ("float[3] x", "y, i = TopK(x, five)", "cannot take 5 of 3"),
        ("float x", "y, i = TopK(x, five)", "axis"),
        ("float[3] x", "y = Compress(x, five)", "must hold bools"),
        ("float[1, 2, 3] x", "y = NonMaxSuppression(x, x)", "4 coordinates"),
        ("float[1, 2, 4] x", "y = NonMaxSuppression(x, x)", "do not suit"),
    ],
)
def test_bad_nodes(inputs, body, message):
    with pytest.raises(supple.ModelError, match=message):
        supple.compile(build(inputs, body, five=integers(5)))
