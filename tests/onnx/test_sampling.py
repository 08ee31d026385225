"""Sampling on grids and in regions, and the inverses of windows."""

import numpy as np
import pytest
import supple
from onnx.reference import ReferenceEvaluator

from tests.onnx.support import build, compare, compare_at, floats, integers, noise


def reference_of(model):
    evaluator = ReferenceEvaluator(model)
    return lambda **feeds: tuple(evaluator.run(None, feeds))


@pytest.mark.parametrize("aligns", [0, 1])
@pytest.mark.parametrize("outside", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_grid_sample(mode, outside, aligns):
    body = f'y = GridSample<mode="{mode}", padding_mode="{outside}", align_corners={aligns}>(x, grid)'
    model = build("float[a, b, c, d] x, float[a, d, 5, 2] grid", body, opset=20)
    compare_at(model, [(2, 3, 4, 7), (1, 19, 2, 3), (1, 1, 1, 1)], atol=1e-4)


@pytest.mark.parametrize(("space", "rank"), [("b", 1), ("2, b, 3", 3)])
def test_grid_sample_in_other_ranks(space, rank):
    model = build(f"double[a, 2, {space}] x, float[a, {space}, {rank}] grid", "y = GridSample(x, grid)")
    compare_at(model, [(2, 3), (1, 1)], reference_of(model))


def test_nothing_leaks_into_samples_outside_the_image():
    model = build("float[1, 1, a, b] x, float[1, 1, c, 2] grid", "y = GridSample(x, grid)")
    grid = floats(9, 0, 0, -np.inf, 1e30, 1e30).reshape(1, 1, 3, 2)
    feeds = {"x": np.full((1, 1, 2, 2), np.nan, np.float32), "grid": grid}
    compare(model, [feeds], lambda **_: np.zeros((1, 1, 1, 3), np.float32))


@pytest.mark.parametrize("aligns", [0, 1])
@pytest.mark.parametrize("rank", [2, 3])
def test_affine_grid(rank, aligns):
    inputs = f"float[a, {rank}, {rank + 1}] theta, int64[{rank + 2}] size"
    model = build(inputs, f"y = AffineGrid<align_corners={aligns}>(theta, size)")
    sizes = [(2, 1, 3, 4, 5), (1, 3, 20, 2, 2)]
    compare(model, [{"theta": noise(s[0], rank, rank + 1), "size": integers(*s[: rank + 2])} for s in sizes])


def test_affine_grid_puts_a_lone_pixel_at_the_centre():
    model = build(
        "float[1, 2, 3] theta", "y = AffineGrid<align_corners=1>(theta, size)", size=integers(1, 1, 1, 1)
    )
    compare_at(model, [()], lambda theta: theta[:, :, 2].reshape(1, 1, 1, 2))


def regions(count):
    """Boxes in two images of 18 by 24. Some hang over the edge, and the first is empty."""
    generator = np.random.default_rng(count)
    corners = generator.uniform(-6, 22, (count, 2))
    sizes = generator.uniform(0, 20, (count, 2)) * (np.arange(count) > 0)[:, None]
    return np.hstack([corners, corners + sizes]).astype(np.float32), generator.integers(0, 2, count)


@pytest.mark.parametrize("samples", [0, 2])
@pytest.mark.parametrize(("mode", "opset"), [("avg", 10), ("avg", 16), ("max", 16)])
def test_roi_align(mode, opset, samples):
    attributes = (
        f'mode="{mode}", sampling_ratio={samples}, output_height=2, output_width=3, spatial_scale=0.5'
    )
    inputs = "float[2, c, h, w] x, float[r, 4] boxes, int64[r] images"
    model = build(inputs, f"y = RoiAlign<{attributes}>(x, boxes, images)", opset=opset)
    feeds = [
        dict(zip(["boxes", "images"], regions(n), strict=True), x=noise(2, n + 1, 9, 12)) for n in (0, 1, 20)
    ]
    compare(model, feeds)
    with pytest.raises(supple.InputError, match="index 2 is out of range"):
        supple.compile(model).run({**feeds[1], "images": integers(2)})


def test_an_enormous_region_is_refused():
    compiled = supple.compile(
        build("float[1, 1, 2, 2] x, float[1, 4] b", "y = RoiAlign(x, b, i)", i=integers(0))
    )
    with pytest.raises(supple.InputError, match="samples along one axis"):
        compiled.run({"x": noise(1, 1, 2, 2), "b": floats([0, 0, np.inf, 1])})


def test_max_roi_pool():
    body = "y = MaxRoiPool<pooled_shape=[2, 3], spatial_scale=0.5>(x, boxes)"
    rows = [np.column_stack(regions(count)[::-1]).astype(np.float32) for count in (1, 20)]
    feeds = [{"x": noise(2, 3, 9, 12), "boxes": boxes} for boxes in rows]
    compare(build("float[2, c, h, w] x, float[r, 5] boxes", body, opset=21), feeds)


@pytest.mark.parametrize(
    "attributes", ["pads=[1, 1, 1, 1]", "dilations=[2, 1], pads=[0, 3, 2, 0]", "strides=[1, 1]"]
)
def test_windows_one_element_apart_are_folded_by_shifts(attributes):
    body = "image = Constant<value_ints=[7, 19]>()  block = Constant<value_ints=[3, 2]>()"
    counts = {"p": 7 * 20, "d": 5 * 21, "s": 5 * 18}[attributes[0]]
    model = build("float[a, b, c] x", f"{body}  y = Col2Im<{attributes}>(x, image, block)")
    compare(model, [{"x": noise(2, 12, counts)}, {"x": noise(1, 6, counts)}])


def test_col_to_im():
    body = "y = Col2Im<strides=[2, 1], dilations=[1, 2], pads=[1, 0, 2, 1]>(x, image, block)"
    model = build("float[a, b, c] x, int64[2] image, int64[2] block", body)
    cases = [((2, 12, 20), (6, 8), (2, 3)), ((1, 1, 4), (1, 1), (1, 1))]
    feeds = [
        {"x": noise(*x), "image": integers(*image), "block": integers(*block)} for x, image, block in cases
    ]
    compare(model, feeds)
    with pytest.raises(supple.InputError, match="does not hold"):
        supple.compile(model).run({**feeds[0], "x": noise(2, 12, 19)})


@pytest.mark.parametrize("shape", ["", ", shape"])
def test_max_unpool(shape):
    window = "<kernel_shape=[2, 2], strides=[2, 2]>"
    body = f"shape = Shape(x) pooled, at = MaxPool{window}(x) y = MaxUnpool{window}(pooled, at{shape})"
    compare_at(
        build("float[a, b, c, d] x", body, opset=21),
        [(2, 3, 4, 6), (1, 1, 2, 2)] + [(2, 2, 5, 7)] * bool(shape),
    )


@pytest.mark.parametrize(("groups", "offset_groups"), [(1, 1), (2, 3)])
def test_deform_conv(groups, offset_groups):
    attributes = f"group={groups}, offset_group={offset_groups}, pads=[2, 0, 2, 1], dilations=[2, 1]"
    taps = 6 * offset_groups
    model = build(
        f"float[a, 6, b, c] x, float[a, {2 * taps}, b, c] moves, float[a, {taps}, b, c] mask",
        f"y = DeformConv<{attributes}>(x, w, moves, bias, mask)",
        opset=22,
        w=noise(4, 6 // groups, 3, 2),
        bias=noise(4),
    )
    compare_at(model, [(2, 5, 4), (1, 1, 1), (1, 3, 19)])


def test_deform_conv_by_whole_steps_is_a_convolution():
    constants = {"w": noise(3, 2, 2, 2, 2), "moves": np.zeros((1, 24, 2, 2, 1), np.float32)}
    body = "a = DeformConv<strides=[2, 1, 1]>(x, w, moves) b = Conv<strides=[2, 1, 1]>(x, w) y = Sub(a, b)"
    compare_at(
        build("float[1, 2, 4, 3, 2] x", body, **constants), [()], lambda x: np.zeros((1, 3, 2, 2, 1), x.dtype)
    )


@pytest.mark.parametrize("excludes", [0, 1])
@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_resize_with_antialiasing(mode, excludes):
    body = (
        f'y = Resize<mode="{mode}", antialias=1, exclude_outside={excludes}, axes=[2, 3]>(x, "", "", sizes)'
    )
    model = build("float[1, 2, a, b] x, int64[2] sizes", body, opset=19)
    cases = [((17, 30), (5, 7)), ((4, 9), (7, 4)), ((6, 1), (1, 1))]
    compare(
        model, [{"x": noise(1, 2, *x), "sizes": integers(*sizes)} for x, sizes in cases], reference_of(model)
    )


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = GridSample(x, x)", "does not suit"),
        ("y = AffineGrid(x, pair)", "4 or 5 elements"),
        ("y = RoiAlign<output_height=0>(x, x, pair)", "positive height"),
        ("y = DeformConv<offset_group=0>(x, x, x)", "must be positive"),
        ("y = MaxUnpool<kernel_shape=[2]>(x, pair)", "do not suit"),
    ],
)
def test_bad_nodes(body, message):
    with pytest.raises(supple.ModelError, match=message):
        supple.compile(build("float[1, 2, 3, 4] x", body, pair=integers(1, 2)))
