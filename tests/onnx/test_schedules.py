"""Sizes on either side of where a schedule changes its blocks, tiles or tasks."""

import contextlib
import platform

import numpy as np
import pytest
import supple

from tests.onnx.support import assert_same, build, floats, integers, noise, onnxruntime_session, random_feeds

X86_TARGETS = ["x86-64", "x86-64-v3", "x86-64-v4"]


def compare_everywhere(model, all_feeds):
    """On each target that this CPU runs. The number of threads must not change a bit."""
    session = onnxruntime_session(model)
    models = []
    for target in X86_TARGETS if platform.machine() == "x86_64" else ["host"]:
        with contextlib.suppress(supple.DeviceError):
            models.append([supple.compile(model, target=target, threads=n, winograd=False) for n in (1, 5)])
    assert models
    for feeds in all_feeds:
        expected = session.run(None, feeds)[0]
        for alone, shared in models:
            actual = alone.run(feeds)["y"]
            context = str([x.shape for x in feeds.values()])
            assert_same(actual, expected, atol=1e-5 * np.abs(expected).max(), context=context)
            np.testing.assert_array_equal(shared.run(feeds)["y"], actual)


def at_sizes(model, sizes):
    return [random_feeds(model, dict(zip("abc", row, strict=False))) for row in sizes]


def convolution(groups, inputs, outputs, side=3, stride=1):
    attributes = f"group={groups}, strides=[{stride}, {stride}], pads={[side // 2] * 4}"
    return build(
        f"float[a, {groups * inputs}, b, c] x",
        f"y = Conv<{attributes}>(x, weight, bias)",
        weight=noise(groups * outputs, inputs, side, side),
        bias=noise(groups * outputs),
    )


IMAGES = [(1, 1, 1), (1, 2, 3), (2, 5, 4), (1, 7, 19)]


@pytest.mark.parametrize("depth", [129, 700])
def test_a_deep_product_at_every_count_of_rows(depth):
    model = build(f"float[a, {depth}] x", "y = MatMul(x, weight)", weight=noise(depth, 200))
    compare_everywhere(model, at_sizes(model, [(rows,) for rows in [*range(1, 80), 121, 201, 450]]))


def test_a_deep_padded_convolution():
    model = convolution(1, 600, 40, stride=2)
    compare_everywhere(model, at_sizes(model, IMAGES))


@pytest.mark.parametrize(
    ("groups", "size", "side", "stride"),
    [(35, 1, 5, 1), (9, 2, 3, 2), (6, 4, 3, 1), (5, 4, 1, 1), (3, 8, 3, 1), (2, 8, 5, 2)],
)
def test_groups_narrower_than_a_vector(groups, size, side, stride):
    model = convolution(groups, size, size, side, stride)
    compare_everywhere(model, at_sizes(model, IMAGES))


def test_a_nan_stays_in_its_group():
    x = noise(1, 24, 3, 9)
    x[0, 6] = np.nan
    has_nan = np.isnan(supple.compile(convolution(6, 4, 4))(x)).any(axis=(0, 2, 3))
    assert np.flatnonzero(has_nan).tolist() == [4, 5, 6, 7]


def test_a_transposed_gather_of_elements():
    model = build(
        "float[5, a, b] x, int64[2, a, b] i", "e = GatherElements(x, i)  y = Transpose<perm=[0, 2, 1]>(e)"
    )
    compare_everywhere(model, at_sizes(model, [(1, 1), (17, 35)]))


def test_a_deep_product_of_constants_stays_accurate():
    left, right = np.full((1, 1 << 20), 0.125 - 2**-12, np.float32), np.ones((1 << 20, 2), np.float32)
    model = build("float[1, 2] x", "p = MatMul(left, right)  y = Add(x, p)", left=left, right=right)
    np.testing.assert_allclose(supple.compile(model)(np.zeros((1, 2), np.float32)), left[0, 0] * 2**20, 1e-6)


def test_attention_over_blocks_strips_and_panels():
    model = build(
        "float[a, b, 40] q, float[a, c, 40] k, float[a, c, 20] v",
        "keys = Transpose<perm=[0, 2, 1]>(k)  s = MatMul(q, keys)  p = Softmax(s)  y = MatMul(p, v)",
    )
    sizes = [(1, 1, 1), (3, 2, 33), (1, 9, 31), (2, 24, 64), (1, 25, 1), (1, 200, 530), (23, 50, 17)]
    compare_everywhere(model, at_sizes(model, sizes))


@pytest.mark.parametrize(
    "body",
    [
        "y = GroupNormalization<num_groups=3>(image, scale, scale)",
        # As PyTorch exports it.
        """shape = Shape(image)  grouped = Reshape(image, by_group)
        unit = InstanceNormalization(grouped, three, three)  y = Reshape(unit, shape)""",
        "grouped = Reshape(image, by_group)  y = Softmax(grouped)",
        "y = InstanceNormalization(image, scale, scale)",
        'y = Resize<mode="linear">(image, , factors)',
    ],
)
def test_work_on_all_of_an_image_with_channels_last(body):
    model = build(
        "float[a, 5, b, c] x",
        f"image = Conv(x, weight)  {body}",
        weight=noise(18, 5, 1, 1),
        scale=noise(18),
        three=noise(3),
        by_group=integers(0, 3, -1),
        factors=floats(1, 1, 2, 1.5),
    )
    compare_everywhere(model, at_sizes(model, [*IMAGES[1:], (2, 23, 17)]))
