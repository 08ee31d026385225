"""Sequences and optionals within a model."""

import numpy as np
import pytest
import supple

from tests.onnx.support import build, compare, compare_at, floats, integers, noise

CONSTANTS = {"yes": True, "one": 1, "three": 3, "first": [0], "second": [1]}


def model_of(inputs, body, outputs="y", **more):
    return build(inputs, body, outputs, **CONSTANTS, **more)


def loop_over(step):
    """A loop of `n` steps, in which `step` makes the sequence `t` from `s`."""
    return f"""empty = SequenceEmpty()
        list = Loop(n, yes, empty) <body = step (int64 i, bool go, seq(float) s) => (bool on, seq(float) t) {{
            on = Identity(go) {step}
        }}>"""


@pytest.mark.parametrize(
    "step",
    [
        "row = Gather(x, i) t = SequenceInsert(s, row)",
        "row = Gather(x, i) u = SequenceInsert(s, row) other = Neg(row) t = SequenceInsert(u, other)",
        "row = Gather(x, i) place = Div(i, three) t = SequenceInsert(s, row, place)",
        """row = Gather(x, i) count = SequenceLength(s) has_any = Greater(count, one)
        item = If(has_any) <then_branch = a () => (p) { before = SequenceAt(s, one) p = Add(before, row) },
                            else_branch = b () => (q) { q = Identity(row) }>
        t = SequenceInsert(s, item)""",
    ],
)
def test_items_that_a_loop_collects(step):
    joins = "y = ConcatFromSequence<axis=-1>(list) z = ConcatFromSequence<axis=1, new_axis=1>(list)"
    model = model_of("int64 n, float[a, b, 2] x", loop_over(step) + joins, "y, z")
    compare(model, [{"n": np.array(n), "x": noise(5, b, 2)} for n, b in [(1, 1), (5, 3)]])


def test_ragged_items_from_a_loop():
    step = "end = Unsqueeze(i, first) part = Slice(x, first, end, second) t = SequenceInsert(s, part)"
    uses = """y = ConcatFromSequence<axis=1>(list) item = SequenceAt(list, at)
        fewer = SequenceErase(list, at) z = ConcatFromSequence<axis=1>(fewer)"""
    model = model_of("int64 n, int64 at, float[a, b] x", loop_over(step) + uses, "y, item, z")
    cases = [(2, 0), (4, -1), (7, 2)]
    compare(model, [{"n": np.array(n), "at": np.array(at), "x": noise(2, 5)} for n, at in cases])
    with pytest.raises(supple.InputError, match="position -4 is out of range for a sequence of length 3"):
        supple.compile(model)(np.array(3), np.array(-4), noise(2, 5))
    stacked = model_of("int64 n, float[a, b] x", loop_over(step) + "y = ConcatFromSequence<axis=0>(list)")
    for n, cause in [(3, "differ in size on axis 1"), (0, "nothing to join")]:
        with pytest.raises(supple.InputError, match=cause):
            supple.compile(stacked)(np.array(n), noise(2, 5))


@pytest.mark.parametrize("width", ["b", "7"])
@pytest.mark.parametrize(
    "split",
    [
        "<axis=1, keepdims=0>(x)",
        "<axis=1>(x)",
        "<axis=-1>(x, three)",
        "<axis=1>(x, size)",
        "<axis=1>(x, sizes)",
    ],
)
def test_splitting_and_mapping(split, width):
    body = f"""pieces = SplitToSequence{split} count = SequenceLength(pieces)
        soft, shapes = SequenceMap<body = each (float[] p, int64 k) => (float[] q, int64[?] r) {{
            q = Softmax(p) own = Shape(p) r = Mul(own, k)
        }}>(pieces, size)
        y = ConcatFromSequence<axis=-1>(soft) z = ConcatFromSequence<axis=0, new_axis=1>(shapes)"""
    body = body.replace("float[] ", "float[?] " if "keepdims" in split else "float[?, ?] ")
    model = model_of(f"float[a, {width}] x, int64 size, int64[c] sizes", body, "y, z, count")
    cases = [(2, (3, 0, 4)), (7, (7,)), (2**40, (1, 6))]
    compare(model, [{"x": noise(2, 7), "size": np.array(k), "sizes": integers(*parts)} for k, parts in cases])


def test_pieces_of_one_stated_length_can_be_shapes():
    body = """count = Shape(repeats) ones = ConstantOfShape<value=int64[1] {1}>(count)
        pieces = SplitToSequence(repeats, ones)
        runs = SequenceMap<body = each (int64[?] p) => (int64[?] q) { q = Expand(p, p) }>(pieces)
        y = ConcatFromSequence<axis=0>(runs)"""
    feeds = [{"repeats": integers(*repeats)} for repeats in [(2,), (3, 0, 1)]]
    compare(model_of("int64[a] repeats", body), feeds, lambda repeats: np.repeat(repeats, repeats))


def test_lists_that_a_branch_merges_and_data_indexes():
    body = """list = If(c) <then_branch = a () => (seq(float) p) { p = SequenceConstruct(x, z, x) },
                            else_branch = b () => (seq(float) q) { q = SequenceConstruct(z) }>
        same = Identity(list) y = SequenceAt(same, at)
        pair = SequenceConstruct(x, z) more = SequenceInsert(pair, y, at)
        all = ConcatFromSequence<axis=0>(more)"""
    model = model_of("bool c, int64 at, float[a] x, float[b] z", body, "y, all")
    cases = [(True, 1), (True, -1), (False, 0), (False, -1)]
    compare(model, [{"c": np.array(c), "at": np.array(at), "x": noise(3), "z": noise(2)} for c, at in cases])


def test_a_list_of_many_sizes():
    inputs = "".join(f"float[size{i}] x{i}, " for i in range(9)) + "int64 at"
    body = f"list = SequenceConstruct({', '.join(f'x{i}' for i in range(9))}) y = SequenceAt(list, at)"
    items = {f"x{i}": noise(i * 5 % 9) for i in range(9)}
    compare(model_of(inputs, body), [{**items, "at": np.array(at)} for at in (0, 4, -2)])


def test_a_list_may_mix_ranks():
    body = """list = SequenceConstruct(x, z) longer = SequenceInsert(list, z, first)
        shorter = SequenceErase(longer) y = SequenceAt(shorter, one)"""
    compare_at(model_of("float[a] x, float[a, b] z", body), [(2, 3)], lambda x, z: x)


def test_an_optional_that_the_first_step_fills():
    body = """none = Optional<type=float[?]>()
        held = Loop(three, yes, none) <body = step (i, go, s) => (go, t) {
            is_there = OptionalHasElement(s)
            sum = If(is_there) <
                then_branch = a () => (p) { before = OptionalGetElement(s) p = Add(before, x) },
                else_branch = b () => (x) {}>
            t = Optional(sum)
        }>
        y = OptionalGetElement(held)"""
    compare(model_of("float[a] x", body), [{"x": floats(1, 2)}], lambda x: 3 * x)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("y = SequenceAt(x, one)", "must be a sequence"),
        ("s = SequenceConstruct(x) y = Neg(s)", "must be a tensor"),
        ("s = SequenceConstruct(x) y = SequenceAt(s, one)", "out of range"),
        ("s = SequenceEmpty() y = SequenceErase(s)", "out of range"),
        ("y = SequenceConstruct(x, one)", "float32 cannot hold int64"),
        ("s = SequenceEmpty() y = ConcatFromSequence<axis=0>(s)", "nothing to join"),
        ("zero = Sub(one, one) y = SplitToSequence(x, zero)", "length 0"),
        ("s = Optional<type=float>() y = OptionalGetElement(s)", "holds nothing"),
    ],
)
def test_malformed_sequences(body, cause):
    with pytest.raises(supple.ModelError, match=cause):
        supple.compile(model_of("float[a] x", body))


def test_unbind_as_pytorch_writes_it():
    body = "s = SplitToSequence<keepdims=0>(x, one) y = ConcatFromSequence<axis=0, new_axis=1>(s)"
    compare_at(model_of("float[a, 2] x", body), [(1,), (4,)])


def test_an_empty_list_has_no_negative_size():
    body = """e = SequenceEmpty()
        s = If(c) <then_branch = long () => (seq(float[?]) u) { r = Pad(x, cut) u = SequenceInsert(e, r) },
                   else_branch = short () => (seq(float[?]) v) { v = Identity(e) }>"""
    model = supple.compile(model_of("bool c, float[a] x", body, "s", cut=[-5, 0]))
    assert model(np.array(False), noise(2)) == []
