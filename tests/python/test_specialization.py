"""Models that compile when they are called, since only a call tells their ranks, axes or forms."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
import supple
from supple import _engine

from tests.onnx.support import assert_same, build, floats, integers, noise

SUM = "y = ReduceSum<keepdims=0>(x, axes)"


@pytest.fixture
def compilations():
    """Counts from the start of the test."""
    before = supple.stats()["compilations"]
    return lambda: supple.stats()["compilations"] - before


def test_axes_compile_once_for_each_value_and_not_for_each_shape(compilations):
    model = supple.compile(build("float[a, b] x, int64[n] axes", SUM, "float[] y"))
    assert compilations() == 0
    assert '"axes" decides a rank' in model.undecided[0]
    assert str(model.inputs[1]) == "axes: int64[n]"
    assert model.outputs == (supple.TensorSpec("y", np.dtype("float32"), None),)
    for shape in [(2, 3), (1, 5), (0, 1)]:
        for axes in [(0,), (1,), (0, 1)]:
            assert_same(model(noise(*shape), integers(*axes)), noise(*shape).sum(axes))
    assert compilations() == 3


def test_a_value_is_not_shared_with_the_caller():
    model = supple.compile(build("float[a, b] x, int64[1] axes", SUM))
    axes = integers(0)
    assert model(noise(2, 3), axes).shape == (3,)
    axes[0] = 1
    assert model(noise(2, 3), axes).shape == (2,)


def test_only_the_inputs_that_decide_are_keys(compilations):
    body = f"axes = Sub(k, one) t = Mul(z, scale) x = Unsqueeze(t, k) {SUM}"
    model = supple.compile(build("float[a] z, int64[1] k, float scale", body, one=[1]))
    for scale in floats(2, 3):
        assert_same(model(floats(1, 2), integers(1), scale), floats(3) * scale)
    assert compilations() == 1


def test_a_later_round_finds_what_an_earlier_one_hid():
    body = "t = Unsqueeze(x, first) u = Squeeze(t) y = Unsqueeze(u, second)"
    model = supple.compile(build("float[a, b] x, int64[1] first, int64[1] second", body))
    assert model(noise(1, 3), integers(0), integers(1)).shape == (3, 1)
    assert model(noise(2, 3), integers(0), integers(1)).shape == (2, 1, 3)


def test_a_rank_is_a_key(compilations):
    model = supple.compile(build("float[] x", "y = Transpose(x)"))
    assert model.inputs[0].shape is None
    for shape in [(), (3,), (2, 3), (1, 0), (4, 1)]:
        assert_same(model(noise(*shape)), noise(*shape).T)
    assert compilations() == 3


def test_the_length_of_a_shape_is_a_key_but_not_its_sizes(compilations):
    model = supple.compile(build("float[a] x, int64[n] shape", "y = Reshape(x, shape)"))
    for shape in [(12,), (3, 4), (2, 6), (2, 2, 3), (1, 12, 1)]:
        assert_same(model(noise(12), integers(*shape)), noise(12).reshape(shape))
    assert compilations() == 3


def test_sizes_are_keys_only_as_0_or_1_or_more(compilations):
    model = supple.compile(build("float[a, 1, 2] x", "y = Squeeze(x)"))
    for size in [5, 1, 0, 2, 1000, 1]:
        assert_same(model(noise(size, 1, 2)), noise(size, 1, 2).squeeze())
    assert compilations() == 3


def test_so_are_computed_sizes(compilations):
    body = "t = MaxPool<kernel_shape=[10], strides=[5]>(x) y = Squeeze(t)"
    model = supple.compile(build("float[1, 2, a] x", body))
    for size, shape in [(100, (2, 19)), (15, (2, 2)), (14, (2,)), (10, (2,)), (5000, (2, 999))]:
        assert model(noise(1, 2, size)).shape == shape
    assert compilations() == 2


def test_a_size_itself_is_the_last_resort(compilations):
    model = supple.compile(build("float[a, b, c, d] x, float[n] z", f"axes = Shape(z) {SUM}"))
    x = noise(2, 3, 4, 5)
    for axis in [2, 3, 1, 2]:
        assert_same(model(x, noise(axis)), x.sum(axis))
    assert compilations() == 3


def test_the_length_of_index_tuples_is_a_key():
    model, x = supple.compile(build("float[2, 3] x, int64[a, b] at", "y = GatherND(x, at)")), noise(2, 3)
    assert_same(model(x, integers([1])), x[1:])
    assert_same(model(x, integers([1, 2], [0, 0])), x[[1, 0], [2, 0]])


def test_a_branch_of_either_rank(compilations):
    body = """
        size = Shape<end=1>(x)
        is_one = Equal(size, one)
        y = If(is_one) <then_branch = drop () => (a) { a = Squeeze(x, zero) },
                        else_branch = keep () => (b) { b = Identity(x) }>
    """
    model = supple.compile(build("float[n, m] x", body, one=[1], zero=[0]))
    for shape, result in [((1, 4), (4,)), ((3, 4), (3, 4)), ((70, 1), (70, 1)), ((1, 2), (2,))]:
        assert model(noise(*shape)).shape == result
    assert compilations() == 2


def test_a_need_of_large_data_is_refused_at_once():
    body = f"axes = ArgMax(z) {SUM}"
    for shape in ["n", "1000"]:
        with pytest.raises(supple.UnsupportedError, match=r"\(ReduceSum\).*decides a rank"):
            supple.compile(build(f"float[a, b] x, float[{shape}] z", body))
    assert supple.compile(build("float[a, b] x, float[2] z", body))(noise(2, 3), floats(0, 1)).shape == (2,)
    model = supple.compile(build("float[a, b] x, int64[n] z", body))
    with pytest.raises(supple.UnsupportedError, match="decides a rank"):
        model(noise(2, 3), np.zeros(1000, np.int64))


def test_sequences_are_lists(compilations):
    model = supple.compile(build("seq(float[2]) s, float[a] x", "y = SequenceInsert(s, x)", "seq(float[]) y"))
    assert str(model.inputs[0]) == "s: list[float32[...]]"
    for items in [[], [noise(2), noise(3, 1)], [noise(0), noise(2, 2)]]:
        result = model(items, floats(7))
        assert isinstance(result, list)
        for actual, expected in zip(result, [*items, floats(7)], strict=True):
            assert_same(actual, expected)
    assert compilations() == 2


def test_a_sequence_whose_length_is_a_size_compiles_once(compilations):
    model = supple.compile(
        build("float[a, 2] x, int64 part", "y = SequenceInsert(s, x) s = SplitToSequence(x, part)")
    )
    assert (compilations(), model.undecided) == (1, ())
    for size in [5, 0, 2]:
        x = noise(size, 2)
        expected = [x[start : start + 2] for start in range(0, size, 2)] + [x]
        for actual, wanted in zip(model(x, np.int64(2)), expected, strict=True):
            assert_same(actual, wanted)
    assert compilations() == 1


def test_an_empty_optional_is_none():
    model = supple.compile(build("optional(float[a]) x", "y = OptionalHasElement(x) z = Identity(x)", "y, z"))
    assert model(None) == (False, None)
    assert model.run({}) == {"y": False, "z": None}
    has_element, element = model(floats(1, 2))
    assert has_element
    assert_same(element, floats(1, 2))


@pytest.mark.parametrize(
    ("feeds", "cause"),
    [
        ({"axes": integers(5)}, r"cannot run on these inputs.*\(ReduceSum\).*axis 5"),
        ({"axes": floats(0)}, '"axes": the dtype is float32'),
        ({"axes": integers(0, 1)}, r'"axes": the shape is \[2\]'),
        ({"axes": [0]}, "must be an array"),
        ({"x": noise(3)}, r'"x": the shape is \[3\]'),
        ({"x": None}, "must be an array"),
        ({"s": noise(3)}, '"s" must be a list of arrays'),
        ({"s": [integers(1)]}, r'"s\[0\]": the dtype'),
        ({"z": noise(3)}, 'unknown input "z"'),
    ],
)
def test_bad_calls_compile_nothing(feeds, cause, compilations):
    model = supple.compile(build("float[a, b] x, int64[1] axes, seq(float[]) s", SUM))
    with pytest.raises(supple.InputError, match=cause):
        model.run({"x": noise(2, 3), "axes": integers(0), "s": []} | feeds)
    assert compilations() == 0


def test_options_are_checked_before_any_call():
    source = build("float[] x", "y = Neg(x)")
    with pytest.raises(supple.InputError, match="target"):
        supple.compile(source, target="z80")
    with pytest.raises(supple.UnsupportedError, match=r'(?s)state=.*input "x"'):
        supple.compile(source, state={"x": "y"})


def test_the_least_recently_used_variant_goes(monkeypatch, compilations):
    monkeypatch.setattr(_engine, "MOST_VARIANTS", 2)
    model = supple.compile(build("float[] x", "y = Neg(x)"))
    for rank, total in [(0, 1), (1, 2), (0, 2), (2, 3), (0, 3), (1, 4)]:
        model(noise(*[2] * rank))
        assert compilations() == total


def test_threads_share_each_compilation(compilations):
    model = supple.compile(build("float[a, b] x, int64[1] axes", SUM))
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda n: model(noise(2, 3), integers(n % 2)), range(32)))
    for n, result in enumerate(results):
        assert_same(result, noise(2, 3).sum(n % 2))
    assert compilations() == 2


def test_the_files_may_go_before_the_first_call(tmp_path, compilations):
    source = build("float[a, 600] z, int64[1] axes", f"x = Mul(z, weight) {SUM}", weight=noise(600))
    onnx.save(source, tmp_path / "model.onnx", save_as_external_data=True, location="weights")
    model = supple.compile(tmp_path / "model.onnx")
    assert str(tmp_path) not in Path("/proc/self/maps").read_text()
    for path in tmp_path.iterdir():
        path.write_bytes(b"")
    z = noise(2, 600)
    assert_same(model(z, integers(0)), (z * noise(600)).sum(0))
    copy = pickle.loads(pickle.dumps(model))
    for axis in (0, 1):
        assert_same(copy(z, integers(axis)), (z * noise(600)).sum(axis))
    assert compilations() == 2
