"""`padding_mask` on small models: what it keeps, what it refuses, and what it checks in each call."""

import re

import numpy as np
import onnx
import onnxruntime
import pytest
import supple
from onnx import numpy_helper

INPUTS = "int64[b, n] ids, int64[b, n] mask"

MASKS = [
    [[1, 1, 1, 0, 0], [1, 1, 1, 1, 1], [1, 0, 0, 0, 0]],
    [[0, 0, 1, 1], [0, 1, 1, 1]],
    [[1, 0, 1, 0, 0, 1, 1, 0, 1], [0, 1, 0, 0, 1, 0, 0, 1, 0]],
    [[1, 1], [1, 1]],
    [[0, 1, 1]],
    [[1]],
]
EMPTY_MASKS = [[[0, 0, 0], [1, 0, 1]], [[0, 0], [0, 0]]]


def constants():
    random = np.random.default_rng(0)
    shapes = {"table": (20, 8), "places": (16, 8), "wq": (8, 8), "wk": (8, 8), "wv": (8, 8), "bias": (8,)}
    shapes |= {"probe": (8, 1), "taps": (8, 8, 3)}
    numbers = {"zero": 0, "one": 1, "two": 2, "weak": -5, "low": -1e4, "lowest": -3.4e38, "never": -np.inf}
    integers = {"i0": 0, "i1": 1, "at0": [0], "at1": [1], "at2": [2], "at12": [1, 2], "at13": [1, 3]}
    integers |= {"at4": [4], "end": [99], "heads": [0, 0, 2, 4], "merged": [0, 0, 8], "rows": [-1, 8]}
    return (
        {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}
        | {name: np.float32(value) for name, value in numbers.items()}
        | {name: np.array(value, np.int64) for name, value in integers.items()}
    )


def build(body, inputs=INPUTS, start="x = Gather(table, ids)"):
    """A model that has `x` from its tokens, a linear layer `h`, and the mask as `weight` and `real`."""
    prelude = f"""{start}
        product = MatMul(x, wv)
        h = Add(product, bias)
        weight = Cast<to=1>(mask)
        real = Cast<to=9>(mask)
        weights = Unsqueeze(weight, at2)
        reals = Unsqueeze(real, at2)"""
    header = '<ir_version: 10, opset_import: ["": 23]>'
    model = onnx.parser.parse_model(f"{header} test ({inputs}) => (y) {{ {prelude} {body} }}")
    for node in model.graph.node:
        node.name = node.output[0]
    used = {name for node in model.graph.node for name in node.input}
    model.graph.initializer.extend(
        numpy_helper.from_array(np.asarray(value), name)
        for name, value in constants().items()
        if name in used
    )
    return model


def attention(masking):
    """Self-attention in two heads. `masking` computes `masked` from `scores`."""
    return f"""
        q0 = MatMul(x, wq)  q1 = Reshape(q0, heads)  q = Transpose<perm=[0, 2, 1, 3]>(q1)
        k0 = MatMul(x, wk)  k1 = Reshape(k0, heads)  k = Transpose<perm=[0, 2, 3, 1]>(k1)
        v1 = Reshape(h, heads)  v = Transpose<perm=[0, 2, 1, 3]>(v1)
        key_weight = Unsqueeze(weight, at12)  key_real = Unsqueeze(real, at12)  padding = Sub(one, key_weight)
        scores = MatMul(q, k)
        {masking}
        shares = Softmax(masked)
        mixed = MatMul(shares, v)  back = Transpose<perm=[0, 2, 1, 3]>(mixed)  joined = Reshape(back, merged)
        out = MatMul(joined, wq)  sum = Add(out, x)  y = LayerNormalization(sum, bias)"""


def added(amount):
    return attention(f"term = Mul(padding, {amount})  masked = Add(scores, term)")


def feeds_for(mask):
    mask = np.array(mask, np.int64)
    return {"ids": np.random.default_rng(1).integers(1, 20, mask.shape), "mask": mask}


def check(model, all_feeds, per_token=True):
    compiled = supple.compile(model, padding_mask="mask")
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    reference = onnxruntime.InferenceSession(model.SerializeToString(), options)
    for feeds in all_feeds:
        actual, expected = compiled.run(feeds)["y"], reference.run(None, feeds)[0]
        if per_token:
            assert not actual[feeds["mask"] == 0].any()
            expected[feeds["mask"] == 0] = 0
        np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-4, err_msg=str(feeds["mask"]))
    return compiled


PER_TOKEN = {
    "no mixing": "y = Tanh(h)",
    "integers": "y = Add(ids, i1)",
    "minus ten thousand": added("low"),
    "lowest": added("lowest"),
    "selected": attention("masked = Where(key_real, scores, lowest)"),
    "minus infinity": attention("term = Where(key_real, zero, never)  masked = Add(scores, term)"),
    "clamped": attention("t = Mul(padding, lowest)  s = Add(scores, t)  masked = Max(s, lowest)"),
    "pairs": attention(
        """query_weight = Unsqueeze(weight, at13)  both = Mul(query_weight, key_weight)
        hidden = Sub(one, both)  term = Mul(hidden, low)  masked = Add(scores, term)"""
    ),
    "selected pairs": attention(
        """query_real = Unsqueeze(real, at13)  both = And(query_real, key_real)
        masked = Where(both, scores, lowest)"""
    ),
    "scores that are 0 / 0 where skipped": attention(
        """square = Mul(k, k)  size = ReduceSum(square, at2)  scaled = Div(scores, size)
        term = Mul(padding, lowest)  masked = Add(scaled, term)"""
    ),
    "causal Attention": """q = MatMul(x, wq)  query = Unsqueeze(real, at13)  key = Unsqueeze(real, at12)
        pairs = And(query, key)  y = Attention<q_num_heads=2, kv_num_heads=2, is_causal=1>(q, x, h, pairs)""",
    "positions from the mask": """counts = CumSum(mask, i1)  p = Gather(places, counts)  y = Add(h, p)""",
    "positions from a table": """n = Shape<start=1>(ids)  p = Slice(places, at0, n)  y = Mul(h, p)""",
    "flattened rows": """s = Shape(h)  r = Reshape(h, rows)  g = Gemm(r, wq, bias)  y = Reshape(g, s)""",
    "length first": """t = Transpose<perm=[1, 0, 2]>(h)  w = Transpose<perm=[1, 0, 2]>(weights)
        m = Mul(t, w)  g = MatMul(m, wq)  a = Add(g, w)  y = Transpose<perm=[1, 0, 2]>(a)""",
    "features split and joined": """a = Slice(h, at0, at4, at2)  c = Slice(h, at4, end, at2)
        j = Concat<axis=2>(c, weights, a)  y = CumSum(j, at2)""",
    "masked convolution": """m = Mul(h, weights)  t = Transpose<perm=[0, 2, 1]>(m)
        c = Conv<pads=[1, 1]>(t, taps)  u = Transpose<perm=[0, 2, 1]>(c)  y = MatMul(u, wq)""",
}


@pytest.mark.parametrize("body", PER_TOKEN.values(), ids=PER_TOKEN)
def test_real_positions_stay_and_padded_ones_are_zero(body):
    check(build(body), map(feeds_for, MASKS + EMPTY_MASKS))


POOLED = {
    "mean": """m = Mul(h, weights)  s = ReduceSum(m, at1)  n = ReduceSum(weights, at1)  c = Max(n, one)
        y = Div(s, c)""",
    "product": "w = Unsqueeze(weight, at1)  y = MatMul(w, h)",
    "maximum": "m = Where(reals, h, low)  y = ReduceMax(m, at1)",
    "whole batch": "m = Where(reals, h, zero)  y = ReduceSum(m)",
}


@pytest.mark.parametrize("body", POOLED.values(), ids=POOLED)
def test_masked_pooling(body):
    check(build(body), map(feeds_for, MASKS + EMPTY_MASKS), per_token=False)


def test_pooling_by_attention_needs_a_real_token():
    body = """s = MatMul(h, probe)  m = Where(reals, s, lowest)  shares = Softmax<axis=1>(m)
        weighted = Mul(shares, h)  y = ReduceSum(weighted, at1)"""
    model = check(build(body), map(feeds_for, MASKS), per_token=False)
    with pytest.raises(supple.InputError, match=r'"shares".*a padded position would have weight'):
        model.run(feeds_for(EMPTY_MASKS[0]))


def test_a_pooler_needs_its_position_to_be_real():
    body = "first = Gather<axis=1>(h, i0)  y = Gemm(first, wq, bias)"
    model = check(build(body), map(feeds_for, [MASKS[0], [[1, 0, 1]]]), per_token=False)
    with pytest.raises(supple.InputError, match=r'"first".*position that is padding'):
        model.run(feeds_for(MASKS[1]))


def test_the_last_real_token_can_be_picked():
    body = "n = ReduceSum(mask, at1)  i = Sub(n, i1)  last = GatherND<batch_dims=1>(h, i)  y = Tanh(last)"
    model = check(build(body), [feeds_for(MASKS[0])], per_token=False)
    with pytest.raises(supple.InputError, match=r'"last".*position that is padding'):
        model.run(feeds_for(MASKS[1]))


def test_a_second_mask_is_checked_in_each_call():
    body = attention("t = Mul(padding, lowest)  term = Min(t, extra)  masked = Add(scores, term)")
    feeds = feeds_for([[1, 1, 0]])
    slopes = {"extra": np.float32([-1, -2, -3])}
    model = check(build(body, INPUTS + ", float[n] extra"), [feeds | slopes])
    with pytest.raises(supple.InputError, match="a padded position would have weight"):
        model.run(feeds | {"extra": np.float32([-3.4e38, -3.4e38, 0])})


REFUSED = {
    "no mask": (attention("masked = Identity(scores)"), "shares"),
    "a weak mask": (added("weak"), "shares"),
    "an inverted mask": (attention("term = Mul(key_weight, low)  masked = Add(scores, term)"), "shares"),
    "a mask on queries": (attention("r = Unsqueeze(real, at13)  masked = Where(r, scores, low)"), "shares"),
    "scores of zero": (attention("masked = Mul(scores, key_weight)"), "mixed"),
    "a squashed mask": (attention("t = Mul(padding, low)  s = Add(scores, t)  masked = Tanh(s)"), "shares"),
    "mean": ("y = ReduceMean(h, at1)", "y"),
    "mean over the batch": ("y = ReduceMean(h, at0)", "y"),
    "sum of the padding": ("p = Sub(one, weights)  m = Mul(h, p)  y = ReduceSum(m, at1)", "y"),
    "running sum": ("y = CumSum(h, i1)", "y"),
    "convolution": ("t = Transpose<perm=[0, 2, 1]>(h)  y = Conv<pads=[1, 1]>(t, taps)", "y"),
    "shift": ("y = Slice(h, at1, end, at1)", "y"),
    "longer sequences": ("y = Concat<axis=1>(h, h)", "y"),
}


@pytest.mark.parametrize(("body", "node"), REFUSED.values(), ids=REFUSED)
def test_padding_that_reaches_real_positions_is_refused_by_node(body, node):
    with pytest.raises(supple.UnsupportedError, match=f'node "{node}".*padded positions can reach real ones'):
        supple.compile(build(body), padding_mask="mask")


@pytest.mark.parametrize(("batch", "length"), [(1, "n"), ("b", 8), (1, 8), (2, 2), (8, 8)])
def test_fixed_sizes_that_equal_other_sizes(batch, length):
    model = build(added("low"), f"int64[{batch}, {length}] ids, int64[{batch}, {length}] mask")
    shape = [size if isinstance(size, int) else 3 for size in (batch, length)]
    check(model, [feeds_for(np.arange(np.prod(shape)).reshape(shape) % 3 != 1)])


def test_inputs_with_their_own_symbols_must_agree():
    model = check(build(added("low"), "int64[a, m] ids, int64[b, n] mask"), map(feeds_for, MASKS))
    with pytest.raises(supple.InputError, match="padding mask is 1, but that of the tokens is 2"):
        model.run(feeds_for(MASKS[1]) | {"mask": np.ones((1, 4), np.int64)})


@pytest.mark.parametrize(("name", "dtype"), [("bool", bool), ("float", np.float32), ("int32", np.int32)])
def test_features_as_input_and_masks_of_any_type(name, dtype):
    model = build(added("low"), f"float[b, n, 8] x, {name}[b, n] mask", start="")
    random = np.random.default_rng(2)
    masks = [np.array(mask, dtype) for mask in MASKS]
    check(model, [{"x": random.standard_normal((*m.shape, 8), np.float32), "mask": m} for m in masks])


def test_a_nan_stays_in_its_own_sequence():
    model = supple.compile(build(added("low"), "float[b, n, 8] x, bool[b, n] mask", ""), padding_mask="mask")
    x = np.ones((2, 3, 8), np.float32)
    x[0] = np.nan
    y = model(x, np.array([[1, 1, 1], [0, 1, 0]], bool))
    assert np.isnan(y[0]).all()
    assert np.isfinite(y[1]).all()


def test_padding_is_not_looked_up():
    model = supple.compile(build(added("low")), padding_mask="mask")
    feeds = feeds_for(MASKS[0])
    wild = feeds | {"ids": np.where(feeds["mask"], feeds["ids"], 999)}
    np.testing.assert_array_equal(model.run(wild)["y"], model.run(feeds)["y"])


def test_empty_batches():
    model = supple.compile(build(added("low")), padding_mask="mask")
    for shape in [(0, 3), (2, 0)]:
        assert model.run(feeds_for(np.ones(shape)))["y"].shape == (*shape, 8)


@pytest.mark.parametrize("value", [2, -1])
def test_other_mask_values_are_an_error(value):
    model = supple.compile(build("y = Tanh(h)"), padding_mask="mask")
    with pytest.raises(supple.InputError, match='input "mask": a padding mask must hold only 0 and 1'):
        model.run(feeds_for([[1, value, 0]]))


@pytest.mark.parametrize(
    ("inputs", "name", "message"),
    [
        (INPUTS, "masks", 'no input "masks"; its inputs are "ids", "mask"'),
        (INPUTS + ", float[b] other", "other", "has the shape [b], not [batch, length]"),
        ("int64[2, 3] ids, int64[2, 4] mask", "mask", "no other input starts with the shape [2, 4]"),
    ],
)
def test_an_unsuitable_input_is_an_error(inputs, name, message):
    with pytest.raises(supple.InputError, match=re.escape(message)):
        supple.compile(build("y = Tanh(h)", inputs), padding_mask=name)
