"""The attention operators of com.microsoft, against ONNX Runtime."""

import numpy as np
import pytest
import supple

from tests.onnx.single_nodes import codes, compare_node, feeds_of, normal, one_node, scales
from tests.onnx.support import build, onnxruntime_session

MS = "com.microsoft."
# The batch, the new tokens and the cached ones.
SIZES = [(1, 1, 4), (2, 5, 0), (3, 19, 2)]


def mask_of(form, batch, queries, keys):
    ends = np.int32([max(keys - row, 1) for row in range(batch)])
    forms = {
        "ends": ends,
        "ends and starts": np.concatenate([ends, ends // 2]),
        "keys": np.int32(normal(0, batch, keys) > -0.5),
        "scores": np.int32(normal(0, batch, queries, keys) > -0.5),
    }
    if form in ("keys", "scores"):
        forms[form][..., 0] = 1
    return forms.get(form)


def run_onnxruntime(operator, inputs, **options):
    return tuple(onnxruntime_session(one_node(operator, inputs, **options)).run(None, feeds_of(inputs)))


@pytest.mark.parametrize("form", ["none", "ends", "ends and starts", "keys", "scores"])
def test_attention(form):
    weights = [normal(1, 12, 40) / 3, normal(2, 40)]
    calls = [
        [normal(0, b, n, 12), *weights, mask_of(form, b, n, n), None, normal(3, 1, 2, n, n)]
        for b, n, _ in SIZES
    ]
    compare_node(MS + "Attention", calls, (1, 2), num_heads=2, qkv_hidden_sizes=[16, 16, 8], scale=0.3)


def test_attention_with_a_past():
    weights = [normal(1, 12, 48) / 3, normal(2, 48)]
    calls = [
        [normal(0, b, n, 12), *weights, mask_of("keys", b, n, n + p), normal(3, 2, b, 2, p, 8)]
        for b, n, p in SIZES
    ]
    compare_node(MS + "Attention", calls, (1, 2), outputs=2, num_heads=2, unidirectional=1)


def test_quantized_attention():
    rest = [codes(1, 12, 48, dtype=np.int8) // 2, normal(2, 48), np.float32(0.002), scales(3, 48)]
    calls = [
        [codes(0, b, n, 12), *rest, mask_of("ends", b, n, n), np.uint8(120), np.zeros(48, np.int8)]
        for b, n, _ in SIZES
    ]
    compare_node(MS + "QAttention", calls, (1, 2, 4, 7), num_heads=2)


@pytest.mark.parametrize(("form", "causal"), [("none", 1), ("ends", 0), ("keys", 1), ("scores", 0)])
def test_multi_head_attention_with_a_past(form, causal):
    calls = [
        [
            *(normal(seed, b, n, 16) for seed in range(3)),
            normal(3, 48),
            mask_of(form, b, n, n + p),
            normal(4, b, 1, n, n + p),
            *(normal(seed, b, 2, p, 8) for seed in (5, 6)),
        ]
        for b, n, p in SIZES
    ]
    compare_node(
        MS + "MultiHeadAttention", calls, outputs=3 if causal else 4, num_heads=2, unidirectional=causal
    )


@pytest.mark.parametrize("cached", [False, True])
def test_cross_attention(cached):
    def source(seed, batch, length):
        return normal(seed, batch, 2, length, 8) if cached else normal(seed, batch, length, 16)

    calls = [
        [normal(0, b, n, 16), source(1, b, p + 3), source(2, b, p + 3), normal(3, 48)] for b, n, p in SIZES
    ]
    compare_node(MS + "MultiHeadAttention", calls, num_heads=2)


@pytest.mark.parametrize("parts", [2, 3])
def test_packed_multi_head_attention(parts):
    def oracle(*inputs):
        packed = np.moveaxis(inputs[-1], 3, 0)
        separate = [*inputs[:-1], *packed.reshape(*packed.shape[:3], 16)]
        return run_onnxruntime(MS + "MultiHeadAttention", separate, num_heads=2)

    calls = [[normal(0, b, n, 16)] * (3 - parts) + [normal(1, b, n, 2, parts, 8)] for b, n, _ in SIZES]
    compare_node(MS + "MultiHeadAttention", calls, oracle=oracle, num_heads=2)


def grouped_inputs(lengths, new, cache, packed=False, pairs=None, dtype=np.float32):
    """Four query heads and two shared ones, of 32 features. `lengths` include the new tokens."""
    batch = len(lengths)
    parts = [normal(seed, batch, new, size, dtype=dtype) for seed, size in enumerate([128, 64, 64])]
    angles = normal(5, 40, pairs or 1)
    return [
        *([np.concatenate(parts, -1), None, None] if packed else parts),
        *(None if cache is None else normal(seed, batch, 2, cache, 32, dtype=dtype) for seed in (3, 4)),
        np.int32(lengths) - 1,
        np.int32(max(lengths)),
        *([np.cos(angles).astype(dtype), np.sin(angles).astype(dtype)] if pairs else [None, None]),
    ]


def compare_grouped(calls, **options):
    compare_node(MS + "GroupQueryAttention", calls, outputs=3, num_heads=4, kv_num_heads=2, **options)


# A prompt, a token, more of a prompt, and ragged tokens; in a cache that grows, and then in a fixed buffer.
STEPS = [
    ([5, 5], 5, 0),
    ([6], 1, 5),
    ([9], 3, 6),
    ([3, 8, 6], 1, 7),
    ([4], 4, 20),
    ([7, 2], 1, 20),
    ([8], 2, 20),
]


@pytest.mark.parametrize(
    ("layout", "options"),
    [
        ({}, {}),
        ({"packed": True, "pairs": 16}, {"do_rotary": 1, "scale": 0.1}),
        ({"pairs": 8}, {"do_rotary": 1, "rotary_interleaved": 1}),
        ({}, {"local_window_size": 3, "softcap": 2.0}),
        ({}, {"smooth_softmax": 1}),
        ({}, {"causal": 0}),
        ({"dtype": np.float16, "pairs": 16}, {"do_rotary": 1, "atol": 1e-2}),
    ],
)
def test_group_query_attention(layout, options):
    compare_grouped([grouped_inputs(*step, **layout) for step in STEPS], **options)


def test_group_query_attention_with_positions_a_bias_and_sinks():
    calls = [
        [
            *grouped_inputs(lengths, new, cache, pairs=16),
            np.tile(np.arange(new) + 7, (len(lengths), 1)),
            normal(6, 1, 4, new, max(lengths)),
            normal(7, 4),
        ]
        for lengths, new, cache in STEPS
    ]
    compare_grouped(calls, do_rotary=1)


def test_group_query_attention_without_a_past():
    compare_grouped([grouped_inputs([n, n], n, None) for n in (1, 6)])


@pytest.mark.parametrize(("lengths", "real", "cache"), [([5, 3], None, 0), ([9, 4], [5, 2], 12)])
def test_padded_prompts_agree_at_their_real_tokens(lengths, real, cache):
    inputs = grouped_inputs(lengths, 5, cache, pairs=16) + ([None] * 7 + [np.int32(real)] if real else [])
    options = {"outputs": 3, "num_heads": 4, "kv_num_heads": 2, "do_rotary": 1}
    expected = run_onnxruntime(MS + "GroupQueryAttention", inputs, **options)
    model = supple.compile(one_node(MS + "GroupQueryAttention", inputs, **options), threads=1)
    result, keys, _ = model.run(feeds_of(inputs)).values()
    for row, (length, count) in enumerate(zip(lengths, real or lengths, strict=True)):
        np.testing.assert_allclose(result[row, :count], expected[0][row, :count], atol=1e-5)
        np.testing.assert_allclose(keys[row, :, :length], expected[1][row, :, :length], atol=1e-5)


def test_group_query_attention_with_norms():
    def oracle(*inputs):
        def norm(x, weight):
            heads = x.reshape(*x.shape[:2], -1, 32)
            return (heads / np.sqrt((heads**2).mean(-1, keepdims=True) + 1e-6) * weight).reshape(x.shape)

        plain = [norm(inputs[0], inputs[14]), norm(inputs[1], inputs[15]), *inputs[2:7]]
        return run_onnxruntime(MS + "GroupQueryAttention", plain, outputs=3, num_heads=4, kv_num_heads=2)

    compare_grouped([[*grouped_inputs([6], 2, 4), *[None] * 5, normal(1, 32), normal(2, 32)]], oracle=oracle)


@pytest.mark.parametrize(("last", "total"), [(6, 6), (-5, 6), (8, 9)])
def test_lengths_that_do_not_suit_the_cache_fail_the_call(last, total):
    inputs = grouped_inputs([6], 1, 5)
    model = supple.compile(one_node(MS + "GroupQueryAttention", inputs, num_heads=4, kv_num_heads=2))
    with pytest.raises(supple.InputError, match="seqlens_k does not suit"):
        model.run(feeds_of(inputs) | {"x5": np.int32([last]), "x6": np.array(total, np.int32)})


@pytest.mark.parametrize("offset_only", [False, True])
@pytest.mark.parametrize(
    ("by_heads", "pairs", "options"),
    [(False, 4, {}), (True, 4, {"interleaved": 1}), (False, 2, {"rotary_embedding_dim": 4, "num_heads": 3})],
)
def test_rotary_embedding(by_heads, pairs, options, offset_only):
    calls = [
        [
            normal(0, b, 3, n, 8) if by_heads else normal(0, b, n, 24),
            np.int64([p]) if offset_only else codes(0, b, n).astype(np.int64) % 30,
            normal(1, 30, pairs),
            normal(2, 30, pairs),
        ]
        for b, n, p in SIZES
    ]
    compare_node(MS + "RotaryEmbedding", calls, (2, 3), **options)


@pytest.mark.parametrize(
    "option", [{"sliding_window_cache": 1}, {"qk_output": 1}, {"k_quant_type": "PER_TENSOR"}]
)
def test_what_is_not_implemented_is_refused_by_name(option):
    inputs = grouped_inputs([6], 1, 5)
    with pytest.raises(supple.UnsupportedError, match=next(iter(option))):
        supple.compile(one_node(MS + "GroupQueryAttention", inputs, num_heads=4, kv_num_heads=2, **option))


def test_a_decoder_keeps_its_cache_in_a_state():
    """The lengths come from the mask, as in published decoders."""
    body = """
        sums = ReduceSum(mask, one)
        last = Sub(sums, one)
        seqlens = Cast<to=6>(last)
        size = Shape<start=1>(mask)
        total = Cast<to=6>(size)
        y, present_key, present_value = com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2>(
            x, "", "", past_key, past_value, seqlens, total)"""
    inputs = "float[b, n, 64] x, int64[b, t] mask, float[b, 2, p, 8] past_key, float[b, 2, p, 8] past_value"
    model = build(inputs, body, "y, present_key, present_value", one=np.int64([1]))
    model.opset_import.add(domain="com.microsoft", version=1)
    compiled, session = supple.compile(model, state="auto", threads=1), onnxruntime_session(model)
    state = compiled.new_state()
    key = value = np.zeros((1, 2, 0, 8), np.float32)
    for count in (4, 1, 1, 3):
        feeds = {
            "x": normal(key.shape[2], 1, count, 64),
            "mask": np.ones((1, key.shape[2] + count), np.int64),
        }
        expected, key, value = session.run(None, feeds | {"past_key": key, "past_value": value})
        np.testing.assert_allclose(compiled.run(feeds, state=state)["y"], expected, atol=1e-5)
    np.testing.assert_array_equal(state["past_value"], value)
