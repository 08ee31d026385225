"""Convolutions, pooling, resampling and Fourier transforms."""

from functools import partial
from typing import Any

import numpy as np

from supple.audit._cases import REALISTIC
from supple.audit._catalogue.entry import (
    FLOAT,
    IMAGE,
    LAYER,
    Data,
    Entry,
    Operand,
    Sizes,
    one,
    one_and,
    setting,
)

_LINE = {"odd": (2, 8, 19), "one": (1, 8, 3), "empty": (0, 8, 5), REALISTIC: (1, 128, 1000)}
_VOLUME = {"odd": (2, 4, 5, 7, 3), "one": (1, 4, 2, 2, 2), REALISTIC: (1, 16, 8, 28, 28)}
_PHOTO = {"odd": (2, 3, 19, 15), "one": (1, 3, 7, 7), REALISTIC: (1, 3, 224, 224)}
_BATCH = {name: sizes for name, sizes in IMAGE.items() if name != "empty"}
_SMALL = {**_BATCH, REALISTIC: (1, 32, 28, 28)}
_FIXED = {"odd": (2, 8, 6, 10), "one": (1, 8, 6, 10), REALISTIC: (1, 64, 56, 56)}
_SIGNAL = {"odd": (3, 32), "one": (1, 32), REALISTIC: (64, 1024)}
_ODD_SIGNAL = {"odd": (3, 15), "one": (1, 15), REALISTIC: (64, 400)}
_SOUND = {"odd": (2, 700), "one": (1, 256), REALISTIC: (1, 32000)}
_LENGTH = {"odd": (37,), "one": (2,), REALISTIC: (4096,)}
_SOME = ("float32", "float16")
_window = partial(Entry, dtypes=LAYER, sizes=IMAGE)
_sampler = partial(Entry, dtypes=_SOME, sizes=_BATCH)


def _conv(
    name: str, size: int, sizes: Sizes, *, stride: int = 1, dilation: int = 1, groups: int = 1, **options: Any
) -> Entry:
    """It keeps the number of channels, unless that is 3."""
    axes = len(sizes[REALISTIC]) - 2
    pad = dilation * (size // 2)

    def operands(data: Data, *shape: int) -> list[Operand]:
        filters, channels = 32 if shape[1] == 3 else shape[1], shape[1] // groups
        return [
            data.normal(*shape),
            data.weight(filters, channels, *[size] * axes, terms=channels * size**axes),
        ]

    def in_tensorflow(tf: Any, x: Any, w: Any) -> Any:
        last = (*range(2, axes + 2), 1)
        padded = tf.pad(tf.transpose(x, (0, *last)), [(0, 0), *[(pad, pad)] * axes, (0, 0)])
        y = tf.nn.convolution(padded, tf.transpose(w, (*last, 0)), stride, dilations=dilation)
        return tf.transpose(y, (0, axes + 1, *range(1, axes + 1)))

    return Entry(
        name,
        operands,
        lambda t, x, w: getattr(t, f"conv{axes}d")(x, w, None, stride, pad, dilation, groups),
        lambda j, x, w: j.lax.conv_general_dilated(
            x, w, [stride] * axes, [(pad, pad)] * axes, None, [dilation] * axes, None, groups
        ),
        in_tensorflow,
        {
            "strides": [stride] * axes,
            "pads": [pad] * 2 * axes,
            "dilations": [dilation] * axes,
            "group": groups,
        },
        sizes=sizes,
        **{"dtypes": FLOAT, **options},
    )


def _pool(name: str, function: str, size: int, stride: int, **options: Any) -> Entry:
    def in_jax(j: Any, x: Any) -> Any:
        start, combine = (-np.inf, j.lax.max) if function == "max" else (0.0, j.lax.add)
        y = j.lax.reduce_window(x, start, combine, (1, 1, size, size), (1, 1, stride, stride), "VALID")
        return y if function == "max" else y / size**2

    def in_tensorflow(tf: Any, x: Any) -> Any:
        y = getattr(tf.nn, f"{function}_pool2d")(tf.transpose(x, (0, 2, 3, 1)), size, stride, "VALID")
        return tf.transpose(y, (0, 3, 1, 2))

    return _window(
        name,
        one,
        lambda t, x: getattr(t.nn.functional, f"{function}_pool2d")(x, size, stride),
        in_jax,
        in_tensorflow,
        {"kernel_shape": [size] * 2, "strides": [stride] * 2},
        **options,
    )


def _resize(mode: str, torch: str, jax: str | None, **attributes: Any) -> Entry:
    return _sampler(
        f"Resize {mode}",
        one_and(None, setting([1, 1, 2, 2], np.float32)),
        lambda t, x: t.nn.functional.interpolate(x, scale_factor=2, mode=torch),
        (lambda j, x: j.image.resize(x, (*x.shape[:2], 2 * x.shape[2], 2 * x.shape[3]), jax))
        if jax
        else None,
        attributes={"mode": mode, **attributes},
    )


def _grid(data: Data, *shape: int) -> Operand:
    """Its coordinates have few bits, so that every way of scaling them to pixels is exact."""
    return (data.integers(36, *shape, start=-35) / 32).astype(data.dtype)


def _unpooled(data: Data, b: int, c: int, h: int, w: int) -> list[Operand]:
    """The places are those of a pooling of 2x2 whose greatest is each window's last."""
    places = np.arange(4 * b * c * h * w).reshape(b, c, 2 * h, 2 * w)[:, :, 1::2, 1::2]
    return [data.normal(b, c, h, w), places.copy()]


def _regions(data: Data, b: int, c: int, h: int, w: int) -> tuple[Any, Any, Any]:
    corners = data.uniform(0, min(h, w) / 2, h, 2)
    boxes = np.concatenate([corners, corners + data.uniform(1, min(h, w) / 2 - 0.6, h, 2)], axis=1)
    return data.normal(b, c, h, w), boxes, data.integers(b, h)


def _numbered_regions(data: Data, *shape: int) -> list[Operand]:
    image, boxes, numbers = _regions(data, *shape)
    return [image, np.concatenate([numbers[:, None].astype(data.dtype), np.floor(boxes)], axis=1)]


def _dft(name: str, sizes: Sizes) -> Entry:
    return Entry(
        name,
        lambda d, m, n: [d.normal(m, n, 2)],
        lambda t, x: t.view_as_real(t.fft.fft(t.view_as_complex(x))),
        lambda j, x: j.numpy.fft.fft(j.lax.complex(x[..., 0], x[..., 1]))[..., None].view(x.dtype),
        dtypes=("float32", "float64"),
        sizes=sizes,
    )


def _taper(name: str) -> Entry:
    return Entry(name, lambda d, n: [np.array(n)], dtypes=FLOAT, sizes=_LENGTH)


WINDOWS = [
    _conv("Conv", 3, IMAGE, dtypes=(*LAYER, "float64")),
    _conv("Conv 1x1", 1, IMAGE),
    _conv("Conv with a stride", 3, IMAGE, stride=2),
    _conv("Conv with a dilation", 3, IMAGE, dilation=2),
    _conv("Conv in groups", 3, IMAGE, groups=4),
    _conv("Conv depthwise", 3, {name: (b, 64, h, w) for name, (b, _, h, w) in IMAGE.items()}, groups=64),
    _conv("Conv of a photograph", 7, _PHOTO, stride=2),
    _conv("Conv 1-D", 3, _LINE),
    _conv("Conv 3-D", 3, _VOLUME),
    _window(
        "ConvTranspose",
        lambda d, b, c, h, w: [d.normal(b, c, h, w), d.weight(c, c // 2, 4, 4, terms=4 * c)],
        lambda t, x, w: t.conv_transpose2d(x, w, None, 2, 1),
        attributes={"strides": [2, 2], "pads": [1] * 4},
    ),
    _sampler(
        "DeformConv",
        lambda d, b, c, h, w: [
            d.normal(b, c, h, w),
            d.weight(c, c, 3, 3, terms=9 * c),
            d.normal(b, 18, h, w),
        ],
        attributes={"pads": [1] * 4},
        dtypes=FLOAT,
        sizes=_SMALL,
    ),
    _pool("MaxPool", "max", 3, 2),
    _pool("AveragePool", "avg", 2, 2),
    _window(
        "MaxPool 1-D",
        one,
        lambda t, x: t.max_pool1d(x, 2),
        attributes={"kernel_shape": [2], "strides": [2]},
        dtypes=FLOAT,
        sizes=_LINE,
    ),
    _window(
        "MaxPool with indices",
        one,
        attributes={"kernel_shape": [2, 2], "strides": [2, 2]},
        dtypes=FLOAT,
        outputs=2,
    ),
    _window(
        "AveragePool with padding",
        one,
        lambda t, x: t.nn.functional.avg_pool2d(x, 3, 1, 1, count_include_pad=False),
        attributes={"kernel_shape": [3, 3], "pads": [1] * 4},
        dtypes=FLOAT,
    ),
    _window(
        "LpPool",
        one,
        lambda t, x: t.nn.functional.lp_pool2d(x, 2, 2),
        attributes={"kernel_shape": [2, 2], "strides": [2, 2]},
    ),
    _window(
        "GlobalAveragePool",
        one,
        lambda t, x: t.nn.functional.adaptive_avg_pool2d(x, 1),
        lambda j, x: x.mean((2, 3), keepdims=True),
        lambda tf, x: tf.reduce_mean(x, (2, 3), True),
    ),
    _window(
        "GlobalMaxPool",
        one,
        lambda t, x: t.nn.functional.adaptive_max_pool2d(x, 1),
        lambda j, x: x.max((2, 3), keepdims=True),
        lambda tf, x: tf.reduce_max(x, (2, 3), True),
    ),
    _window("GlobalLpPool", one, lambda t, x: t.linalg.vector_norm(x, 2, (2, 3), True), opset=21),
    _sampler("MaxUnpool", _unpooled, attributes={"kernel_shape": [2, 2], "strides": [2, 2]}),
    _sampler(
        "Col2Im",
        lambda d, b, c, h, w: [d.normal(b, 9 * c, h * w), setting([h, w]), setting([3, 3])],
        lambda t, x: t.nn.functional.fold(x, (6, 10) if x.shape[2] == 60 else (28, 28), 3, padding=1),
        attributes={"pads": [1] * 4},
        sizes={**_FIXED, REALISTIC: (1, 64, 28, 28)},
    ),
]

SAMPLING = [
    _resize("nearest", "nearest", "nearest"),
    _resize("linear", "bilinear", "linear"),
    _resize("cubic", "bicubic", None),
    _sampler(
        "Upsample",
        one_and(setting([1, 1, 2, 2], np.float32)),
        lambda t, x: t.nn.functional.interpolate(x, scale_factor=2),
        dtypes=FLOAT,
        opset=9,
    ),
    _sampler(
        "GridSample",
        lambda d, b, c, h, w: [d.normal(b, c, h, w), _grid(d, b, h, w, 2)],
        lambda t, x, grid: t.nn.functional.grid_sample(x, grid, align_corners=False),
    ),
    Entry(
        "AffineGrid",
        lambda d, b: [d.normal(b, 2, 3), setting([b, 3, 96, 64])],
        lambda t, theta: t.nn.functional.affine_grid(theta, (len(theta), 3, 96, 64), False),
        dtypes=FLOAT,
        sizes={"odd": (3,), REALISTIC: (16,)},
    ),
    _sampler(
        "RoiAlign",
        _regions,
        attributes={"output_height": 7, "output_width": 7, "sampling_ratio": 2},
        dtypes=FLOAT,
        opset=21,
    ),
    _sampler("MaxRoiPool", _numbered_regions, attributes={"pooled_shape": [4, 4]}, dtypes=FLOAT, opset=21),
    _dft("DFT", _SIGNAL),
    _dft("DFT of another length", _ODD_SIGNAL),
    Entry(
        "STFT",
        lambda d, b, n: [d.normal(b, n, 1), setting(128), d.weight(256)],
        lambda t, x, window: t.view_as_real(
            t.stft(x[..., 0], 256, 128, window=window, center=False, return_complex=True).mT
        ),
        dtypes=FLOAT,
        sizes=_SOUND,
    ),
    _taper("HannWindow"),
    _taper("HammingWindow"),
    _taper("BlackmanWindow"),
    Entry(
        "MelWeightMatrix",
        lambda d, bins, n: [np.array(bins), np.array(n), setting(16000), d.scalar(20), d.scalar(7600)],
        dtypes=FLOAT,
        sizes={"odd": (7, 64), "one": (1, 16), REALISTIC: (80, 1024)},
    ),
]
