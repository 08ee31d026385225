"""Small files that ask for too much. Each is refused, or compiled, quickly and in little memory."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
import supple
from onnx import TensorProto, helper

from tests.onnx.support import INT64_MAX, assert_same, build, floats, integers, noise

TRILLION = 10**12


def test_the_highest_rank():
    model = supple.compile(
        build("float[a] x", "t = Unsqueeze(x, axes) y = Squeeze(t, axes)", axes=range(1, 64))
    )
    assert_same(model(floats(1, 2)), floats(1, 2))


@pytest.mark.parametrize(
    ("inputs", "body"),
    [
        (f"float[{', '.join(['1'] * 65)}] x", "y = Neg(x)"),
        ("float[a] x", "y = Unsqueeze(x, axes)"),
        ("float[1] x", "y = Reshape(x, ones)"),
        ("float[a] x, int64[2000] shape", "y = Expand(x, shape)"),
    ],
    ids=["input", "unsqueeze", "reshape", "expand"],
)
def test_too_many_axes(inputs, body):
    with pytest.raises(supple.UnsupportedError, match="more than 64 axes"):
        supple.compile(build(inputs, body, axes=range(1, 65), ones=[1] * 4000))


def with_field(message, number, content):
    """The bytes of `message` and one more field, with no limit on what that holds."""
    head = bytearray([number << 3 | 2])
    length = len(content)
    while length >= 128:
        head.append(length & 127 | 128)
        length >>= 7
    return message + bytes([*head, length]) + content


def with_graph(content):
    return with_field(
        onnx.ModelProto(opset_import=[helper.make_opsetid("", 23)]).SerializeToString(), 7, content
    )


def test_too_many_nodes():
    with pytest.raises(supple.UnsupportedError, match="more than 1000000 nodes"):
        supple.compile(with_graph(with_field(b"", 1, b"") * 1_000_001))


def test_too_many_declarations():
    with pytest.raises(supple.UnsupportedError, match="more than 4000000 nodes, attributes"):
        supple.compile(with_graph(with_field(b"", 11, b"") * 4_000_001))


def test_graphs_that_nest_too_deeply():
    graph = b""
    for _ in range(2000):
        graph = with_field(b"", 1, with_field(b"", 5, with_field(b"", 6, graph)))
    with pytest.raises(supple.UnsupportedError, match="nest more than 64 deep"):
        supple.compile(with_graph(graph))


def nested_functions(levels, body):
    header = '<domain: "local", opset_import: ["": 23, "local": 1]>'
    functions = [f"{header} F0 (x) => (y) {{ y = Neg(x) }}"]
    functions += [
        f"{header} F{i + 1} (x) => (y) {{ {body.format(f'local.F{i}')} }}" for i in range(levels - 1)
    ]
    return build("float[a] x", f"y = local.F{levels - 1}(x)", functions="\n".join(functions))


def test_calls_that_nest_too_deeply():
    assert_same(supple.compile(nested_functions(64, "y = {0}(x)"))(floats(1)), floats(-1))
    with pytest.raises(supple.UnsupportedError, match="nest more than 64 deep"):
        supple.compile(nested_functions(65, "y = {0}(x)"))


def test_calls_that_multiply():
    with pytest.raises(supple.UnsupportedError, match="more than 1000000 nodes"):
        supple.compile(nested_functions(60, "t = {0}(x) y = {0}(t)"))


HUGE_CONSTANTS = {
    "filled": "huge = ConstantOfShape<value = int64[1] {1}>(size)",
    "expanded": "huge = Expand(one, size)",
    "tiled": "huge = Tile(ones, size)",
    "range": "huge = Range(one, trillion, one)",
    "padded": "huge = Pad(ones, pads)",
    "scanned": "filled = Expand(one, size) huge = CumSum(filled, zero)",
    "doubled": "t0 = Identity(ones) "
    + " ".join(f"t{i + 1} = Concat<axis=0>(t{i}, t{i})" for i in range(40))
    + " huge = Identity(t40)",
}


def with_huge_constant(kind, use):
    constants = {"zero": 0, "one": 1, "ones": [1, 1], "trillion": TRILLION, "size": [TRILLION]}
    return build("float[a] x", f"{HUGE_CONSTANTS[kind]} {use}", pads=[0, TRILLION], **constants)


@pytest.mark.parametrize("kind", HUGE_CONSTANTS)
def test_a_huge_constant_is_not_folded(kind):
    model = supple.compile(with_huge_constant(kind, "y = Neg(huge)"), threads=1)
    assert model.outputs[0].shape[0] >= TRILLION - 1
    with pytest.raises(supple.DeviceError, match="out of memory"):
        model(floats(1))


@pytest.mark.parametrize("kind", HUGE_CONSTANTS)
def test_a_size_that_comes_from_a_huge_constant_is_left_to_run_time(kind):
    model = supple.compile(with_huge_constant(kind, "most = ReduceMax(huge) y = Tile(x, most)"), threads=1)
    assert isinstance(model.outputs[0].shape[0], str)


def test_a_huge_window_over_a_small_constant_is_not_folded():
    line = "y = MaxPool<kernel_shape=[65536, 65536], pads=[65535, 65535, 0, 0]>(weight)"
    weight = np.ones((1, 1, 2, 2), np.float32)
    assert supple.compile(build("", line, weight=weight)).outputs[0].shape == weight.shape


def test_a_window_that_is_nearly_all_padding():
    model = build("float[1, 1, a] x", f'y = MaxPool<kernel_shape=[{TRILLION}], auto_pad="SAME_LOWER">(x)')
    with pytest.raises(supple.InputError, match="more than 65536 longer"):
        supple.compile(model)(noise(1, 1, 3))


def test_an_empty_constant_with_a_huge_axis_is_not_folded():
    model = build("", "y = CumSum(weight, zero)", zero=0)
    model.graph.initializer.add(name="weight", data_type=TensorProto.FLOAT, dims=[TRILLION, 0])
    assert supple.compile(model).outputs[0].shape == (TRILLION, 0)


def test_shape_arithmetic_whose_formula_explodes_is_left_to_run_time():
    steps = " ".join(f"u{i} = Add(t{i}, one) t{i + 1} = Mul(t{i}, u{i})" for i in range(40))
    model = supple.compile(build("float[a] x", f"t0 = Shape(x) {steps} y = Identity(t40)", one=[1]))
    expected = integers(3)
    for _ in range(40):
        expected = expected * (expected + 1)
    assert_same(model(floats(1, 2, 3)), expected)


def test_rolling_an_axis_keeps_its_size():
    step = "a{0} = Slice(t{0}, two, end) b{0} = Slice(t{0}, zero, two) t{1} = Concat<axis=0>(a{0}, b{0})"
    body = " ".join(step.format(i, i + 1) for i in range(20))
    model = supple.compile(build("float[n] t0", body, "t20", zero=[0], two=[2], end=[INT64_MAX]))
    assert model.outputs[0].shape == ("n",)
    for size in [0, 1, 2, 7]:
        assert_same(model(noise(size)), np.roll(noise(size), -40))


def test_a_size_whose_formula_explodes():
    steps = " ".join(
        f"u{i} = Slice(t{i}, zero, end, zero, two) t{i + 1} = Concat<axis=0>(t{i}, u{i})" for i in range(60)
    )
    model = build("float[a] t0", f"{steps} y = Identity(t60)", zero=[0], end=[1000], two=[2])
    with pytest.raises(supple.ModelError, match="formula for a size has more than 20000"):
        supple.compile(model)


UNDER_A_MEMORY_LIMIT = """
import os, resource, sys
import numpy as np, supple

def attempt(spare):
    in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (in_use + spare, resource.RLIM_INFINITY))
    try:
        supple.compile(sys.argv[1], threads=2)(x)
    except supple.DeviceError:
        return 10
    return 20

x = np.ones((4096, 256), np.float32)
for spare in map(int, sys.argv[2:]):
    if os.fork() == 0:
        os._exit(attempt(spare))
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


def test_running_out_of_memory_is_an_error(tmp_path):
    body = "t = MatMul(x, weight) u = Softmax(t) y = Concat<axis=1>(u, t, x)"
    onnx.save(
        build("float[a, 256] x", body, weight=np.ones((256, 1024), np.float32)), tmp_path / "model.onnx"
    )
    spares = [2**power for power in range(17, 31)]
    command = [sys.executable, "-c", UNDER_A_MEMORY_LIMIT, tmp_path / "model.onnx", *map(str, spares)]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert set(result.stdout.split()) == {"10", "20"}, result.stdout + result.stderr
