"""If, Loop and Scan, and the limits on inlining."""

import pickle

import numpy as np
import pytest
import supple

from tests.onnx.support import INT64_MAX, assert_same, build, compare, compare_at, floats, integers, noise

CONSTANTS = {"yes": True, "zero": 0, "one": 1, "first": [0], "half": np.float32(0.5)}


def model_of(inputs, body, outputs="y", **more):
    return build(inputs, body, outputs, **CONSTANTS, **more)


def trips(*counts, **feeds):
    return [{"n": np.array(count), **feeds} for count in counts]


def test_branches_on_data_and_sizes_give_different_shapes():
    body = """
        total = ReduceSum<keepdims=0>(x) is_large = Greater(total, half)
        size = Size(x) is_long = Greater(size, one)
        y = If(is_large) <
            then_branch = large () => (float[?] a) {
                a = If(is_long) <then_branch = long () => (float[?] b) { b = Concat<axis=0>(x, x) },
                                 else_branch = short () => (float[?] c) { c = Mul(x, half) }>
            },
            else_branch = small () => (float[?] d) { d = Identity(weight) }>
    """
    model = model_of("float[a] x", body, weight=floats(7, 8, 9))
    compare(model, [{"x": floats(*x)} for x in [(1, 2), (3,), (-1, 0), ()]])


def test_a_branch_that_cannot_run_fails_only_when_taken():
    body = """y = If(c) <then_branch = bad () => (a) { a = Add(x, weight) },
                         else_branch = good () => (b) { b = Neg(x) }>"""
    compiled = supple.compile(model_of("bool c, float[2] x", body, weight=floats(1, 2, 3)))
    assert_same(compiled(np.array(False), floats(1, 2)), floats(-1, -2))
    with pytest.raises(supple.InputError, match=r"cannot run.*\(Add\).*do not broadcast"):
        compiled(np.array(True), floats(1, 2))


def test_a_loop_that_grows_its_state_and_stops_on_data():
    body = """y, totals = Loop(n, yes, x) <body = step (int64 i, bool go, float[?] s) => (bool on, t, total) {
        count = Cast<to=1>(i) moved = Add(s, count) t = Concat<axis=0>(moved, x)
        total = ReduceSum<keepdims=0>(t) on = Less(total, limit)
    }>"""
    model = model_of("int64 n, float[a] x", body, "y, totals", limit=np.float32(500))
    compare(model, trips(1, 3, INT64_MAX, x=floats(1, 2)) + trips(4, x=floats()))
    y, totals = supple.compile(model)(np.array(-3), floats(1))
    assert (y.tolist(), totals.shape) == ([1], (0,))


def test_nested_loops_see_every_outer_name():
    body = """y = Loop(n, yes, x) <body = outer (int64 i, bool go, float[?, 3] s) => (bool on, t) {
        on = Identity(go)
        t, w = Loop(i, yes, s, weight) <body = inner (int64 j, bool g, float[?, 3] u, float[3, 3] m)
                => (bool o, v, same) {
            o = Identity(g) same = Identity(m) row = Gather(x, j) p = MatMul(u, m) q = Tanh(p) v = Add(q, row)
        }>
    }>"""
    model = model_of("int64 n, float[a, 3] x", body, weight=noise(3, 3))
    compare(model, trips(0, 1, 5, x=noise(4, 3)))
    with pytest.raises(supple.InputError, match="out of range"):
        supple.compile(model)(np.array(6), noise(4, 3))


def test_a_loop_with_only_a_count_ignores_its_condition():
    body = 'y = Loop(n, "", x) <body = step (i, go, s) => (on, t) { on = Not(go) t = Add(s, s) }>'
    compare(model_of("int64 n, float[a] x", body), trips(0, 3, x=floats(1)), lambda n, x: x * 2 ** int(n))


def test_steps_that_change_a_rank_are_inlined():
    grows = "y = Loop(n, yes, x) <body = step (i, go, s) => (go, t) { t = Unsqueeze(s, first) }>"
    compare_at(model_of("float[a] x", grows, n=3), [(2,)], lambda x: x[None, None, None])
    settles = "y, all = Loop(n, yes, half) <body = step (i, go, s) => (go, t, t) { t = Add(s, x) }>"
    y, steps = supple.compile(model_of("float[a] x", settles, "y, all", n=5000))(floats(1, 2))
    assert_same(y, floats(5000.5, 10000.5))
    assert_same(steps, np.arange(1, 5001, dtype=np.float32)[:, None] * floats(1, 2) + 0.5)


def test_a_call_decides_what_changes_a_rank():
    body = """size = Size(x) is_single = Equal(size, one)
        squeezed = If(is_single) <then_branch = a () => (p) { p = Squeeze(x, first) },
                                  else_branch = b () => (x) {}>
        y = Loop(n, yes, squeezed) <body = step (i, go, s) => (go, t) { t = Unsqueeze(s, first) }>"""
    session = supple.InferenceSession(model_of("int64 n, float[a] x", body).SerializeToString())
    for n, size, shape in [(0, 1, ()), (2, 1, (1, 1)), (1, 3, (1, 3))]:
        assert_same(session.run(None, {"n": np.array(n), "x": noise(size)})[0], noise(size).reshape(shape))


def test_an_axis_that_is_the_step_number():
    body = """y = Loop(n, yes, x) <body = step (i, go, s) => (go, t) {
        axes = Unsqueeze(i, first) t = ReduceSum(s, axes)
    }>"""
    model = model_of("float[a, b, c] x", body, n=2)
    compare_at(model, [(2, 3, 4)], lambda x: x.sum((0, 1), keepdims=True))


def test_obstacles_in_bodies_are_listed_once():
    body = """y = Loop(n, yes, x) <body = step (i, go, s) => (go, t) {
        t = Concat<axis=0>(s, s)
        u = If(c) <then_branch = a () => (p) { p = local.Mystery(s) },
                   else_branch = b () => (q) { q = local.Enigma(s) }>
    }>"""
    with pytest.raises(supple.UnsupportedError) as error:
        supple.compile(model_of("int64 n, bool c, float[a] x", body))
    assert [line.split()[1] for line in str(error.value).splitlines()[1:]] == ['"p"', '"q"']


SCAN_BODY = """body = step (float[?] s, float[?] p, float[?] q) => (float[?] t, float[?] u, float[?] v) {
    m = Mul(s, p) t = Add(m, q) u = Identity(t) v = Sub(p, q)
}"""


def test_scan_along_any_axis_in_either_direction():
    body = f"""y, u, v = Scan<num_scan_inputs=2, scan_input_axes=[0, -1], scan_input_directions=[1, 0],
        scan_output_axes=[1, 0], scan_output_directions=[0, 1], {SCAN_BODY}>(state, x, z)"""
    model = build("float[b] state, float[a, b] x, float[b, a] z", body, "y, u, v")
    compare_at(model, [(1, 1), (5, 3)])
    y, u, v = supple.compile(model)(floats(1, 2), noise(0, 2), noise(2, 0))
    assert (y.tolist(), u.shape, v.shape) == ([1, 2], (2, 0), (0, 2))


def test_scan_over_a_batch_of_lengths():
    def expected(lengths, state, x, z):
        y, u, v = state.copy(), np.zeros_like(x), np.zeros_like(x)
        for row, length in enumerate(lengths):
            for t in range(length):
                p, q = x[row, length - 1 - t], z[row, t]
                y[row] = y[row] * p + q
                u[row, t], v[row, t] = y[row], p - q
        return y, u, v

    body = f"y, u, v = Scan<num_scan_inputs=2, directions=[1, 0], {SCAN_BODY}>(lengths, state, x, z)"
    inputs = "int64[a] lengths, float[a, c] state, float[a, b, c] x, float[a, b, c] z"
    feeds = [
        {"lengths": integers(*lengths), "state": noise(3, 2), "x": noise(3, b, 2), "z": noise(3, b, 2) + 1}
        for lengths, b in [((4, 0, 2), 4), ((0, 0, 0), 0)]
    ]
    compare(build(inputs, body, "y, u, v", opset=8), feeds, expected)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("y = If(x) <then_branch = a () => (x) {}, else_branch = b () => (x) {}>", "must be a bool"),
        ("y = If(c) <then_branch = a () => (x, x) {}, else_branch = b () => (x) {}>", "as many outputs"),
        ("y = If(c) <then_branch = a () => (absent) {}, else_branch = b () => (x) {}>", "nothing defines"),
        ("y = If(c) <then_branch = a (p) => (p) {}, else_branch = b () => (x) {}>", "must take 0 inputs"),
        ("y = Loop(one, c, x) <body = step (i, go) => (go) {}>", "must have 3 inputs"),
        ("y = Loop(one, c, x) <body = step (i, go, s) => (s, s) {}>", "must be a bool"),
        ("y = Scan<num_scan_inputs=2, body = step (p) => (p) {}>(x)", "num_scan_inputs"),
        ("y = Scan<num_scan_inputs=1, scan_input_axes=[1], body = step (p) => (p) {}>(x)", "axis 1"),
        ("y = Scan<num_scan_inputs=1, scan_output_axes=[0, 0], body = step (p) => (p) {}>(x)", "1 items"),
    ],
)
def test_malformed_control_flow(body, cause):
    with pytest.raises(supple.ModelError, match=cause):
        supple.compile(model_of("bool c, float[a] x", body))


def test_loops_that_multiply_at_each_level_are_refused():
    body = "t0 = Concat<axis=0>(s0, x)"
    for i in range(25):
        body = f"""u{i} = Loop(n, yes, x) <body = step (i{i}, go{i}, s{i}) => (go{i}, t{i}) {{ {body} }}>
            t{i + 1} = Concat<axis=0>(u{i}, s{i + 1})"""
    with pytest.raises(supple.UnsupportedError, match="nests its loops too deeply"):
        supple.compile(model_of("int64 n, float[a] x, float[b] s25", body, "t25"))


def test_a_model_s_own_function_comes_before_a_vendor_s_operator():
    functions = '<domain: "ai.onnx.preview", opset_import: ["": 23]> FlexAttention (x) => (y) { y = Neg(x) }'
    model = build("float[a] x", "y = ai.onnx.preview.FlexAttention(x)", functions=functions)
    compare_at(model, [(3,)], lambda x: -x)


def test_a_loop_with_no_steps_has_no_negative_size():
    body = """
        stack = Loop(n, yes) <body = step (int64 i, bool go) => (bool on, float[1, 1, ?] w) {
            on = Identity(go) w = Conv(x, kernel)
        }>
        total = ReduceSum(stack, first) y = Concat<axis=3>(total, more)"""
    model = model_of("int64 n, float[1, 1, a] x, float[1, 1, 1, b] more", body, kernel=noise(1, 1, 7))
    more = noise(1, 1, 1, 9)
    assert_same(supple.compile(model)(np.array(0), noise(1, 1, 2), more), more)


def test_a_loop_with_no_steps_has_the_sizes_that_its_body_declares():
    body = """
        stack = Loop(n, yes) <body = step (int64 i, bool go) => (bool on, float[4] s) {
            on = Identity(go) s = Slice(x, first, end)
        }>
        y = MatMul(stack, weight)"""
    model = model_of("int64 n, float[6] x, int64[1] end", body, weight=noise(4, 2))
    compare(model, trips(0, 2, x=noise(6), end=integers(4)))


def test_what_a_loop_starts_from_outlives_it_when_it_takes_no_step():
    step = """<body = step (int64 i, bool go, float[a] v) => (bool on, float[a] w) {
        on = Identity(go) w = Sin(v)
    }>"""
    layers = " ".join(
        f"s{i} = Softmax(t{i}) r{i} = Loop(n, yes, s{i}) {step} t{i + 1} = CumSum(r{i}, zero)"
        for i in range(4)
    )
    compare(
        model_of("int64 n, float[a] t0", layers + " y = Sum(r0, r1, t4)"), trips(0, 1, 2, 3, t0=noise(50))
    )


def test_branches_share_a_weight():
    body = """y = If(c) <then_branch = one () => (float[?, ?] p) { p = MatMul(x, w) },
                        else_branch = two () => (float[?, ?] q) { n = Neg(x) q = MatMul(n, w) }>"""
    weight = noise(512, 512)
    model = model_of("bool c, float[a, 512] x", body, w=weight)
    compare(model, [{"c": np.array(c), "x": noise(2, 512)} for c in (True, False)], atol=1e-4)
    assert len(pickle.dumps(supple.compile(model))) < 1.5 * weight.nbytes
