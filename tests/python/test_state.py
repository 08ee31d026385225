import copy
import gc
import json
import subprocess
import threading
from pathlib import Path

import numpy as np
import pytest
import supple
from toy_models import HEADS, SIZE, decoder, from_text, tokens

PAIRS = {"past_key": "present_key", "past_value": "present_value"}


def empty_cache(batch):
    shapes = {"past_key": (batch, HEADS, SIZE, 0), "past_value": (batch, HEADS, 0, SIZE)}
    return {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}


@pytest.fixture(scope="module")
def model():
    return supple.compile(decoder(), state="auto")


@pytest.fixture(scope="module")
def stateless():
    return supple.compile(decoder())


def assert_steps_alike(model, state, stateless, cache, feeds, pairs=PAIRS):
    """Advances both `state` and `cache`, which stands for it in the stateless model."""
    outputs = model.run(feeds, state=state)
    expected = stateless.run(feeds | cache)
    cache.update({name: expected.pop(output) for name, output in pairs.items()})
    assert list(outputs) == list(expected)
    for name, array in (outputs | dict(state)).items():
        np.testing.assert_allclose(array, (expected | cache)[name], rtol=1e-5, atol=1e-5, strict=True)


def assert_holds(state, tensors):
    for name, array in tensors.items():
        np.testing.assert_array_equal(state[name], array, strict=True)


def prefilled(model, batch, length):
    state = model.new_state()
    model.run(tokens(batch, length), state=state)
    return state


@pytest.mark.parametrize("pairs", ["auto", PAIRS])
def test_the_pairs_leave_the_signature(pairs):
    model = supple.compile(decoder(), state=pairs)
    assert [spec.name for spec in model.inputs] == ["ids", "picks"]
    assert [spec.name for spec in model.outputs] == ["picked"]
    assert [str(spec) for spec in model.state_inputs] == [
        f"past_key: float32[batch, {HEADS}, {SIZE}, past]",
        f"past_value: float32[batch, {HEADS}, past, {SIZE}]",
    ]


@pytest.mark.parametrize("batch", [0, 1, 3])
def test_decoding_matches_the_stateless_model_as_the_capacity_doubles(model, stateless, batch):
    state, cache = model.new_state(), empty_cache(batch)
    lengths = [37, 0, *[1] * 100, 400, 1]
    capacities = set()
    for seed, length in enumerate(lengths):
        assert_steps_alike(model, state, stateless, cache, tokens(batch, length, seed))
        capacities.add(state.capacity)
    assert state.length == sum(lengths)
    assert capacities == {64, 128, 256, 1024}


def test_a_capacity_that_is_asked_for_can_be_filled(model):
    state = model.new_state(capacity=100)
    model(*tokens(1, 100).values(), state=state)
    assert (state.length, state.capacity) == (100, 100)
    model(*tokens(1, 1).values(), state=state)
    assert (state.length, state.capacity) == (101, 200)


def test_a_sequence_continues_from_initial_values(model, stateless):
    cache = dict(prefilled(model, 2, 70))
    initial = {name: np.asfortranarray(array) for name, array in cache.items()}
    state = model.new_state(initial)
    initial["past_key"][:] = 0
    assert state.length == 70
    assert_steps_alike(model, state, stateless, cache, tokens(2, 3))


def test_reset_starts_a_sequence_of_any_batch(model, stateless):
    state = prefilled(model, 2, 70)
    for batch in (2, 3):
        state.reset()
        assert (state.length, state.capacity) == (0, 128)
        assert_holds(state, empty_cache(0))
        assert_steps_alike(model, state, stateless, empty_cache(batch), tokens(batch, 5))


def test_truncate_forgets_the_end(model, stateless):
    state = prefilled(model, 2, 9)
    cache = {"past_key": state["past_key"][..., :4], "past_value": state["past_value"][:, :, :4]}
    state.truncate(4)
    assert_steps_alike(model, state, stateless, cache, tokens(2, 2, seed=1))
    assert state.length == 6


def test_select_reorders_and_repeats_rows(model, stateless):
    state = prefilled(model, 3, 9)
    rows = np.array([2, 0, 2, 2])
    cache = {name: state[name][rows] for name in state}
    state.select(rows)
    assert_steps_alike(model, state, stateless, cache, tokens(4, 1, seed=1))


@pytest.mark.parametrize("duplicate", [supple.State.copy, copy.copy, copy.deepcopy])
def test_a_copy_goes_its_own_way(model, stateless, duplicate):
    state = prefilled(model, 1, 9)
    branches = [(state, dict(state)), (duplicate(state), dict(state))]
    for seed in range(4):
        branch, cache = branches[seed % 2]
        assert_steps_alike(model, branch, stateless, cache, tokens(1, 2, seed))


def test_a_state_outlives_the_last_name_for_its_model():
    state = prefilled(supple.compile(decoder(), state="auto"), 1, 3)
    gc.collect()
    assert state.copy()["past_value"].shape == (1, HEADS, 3, SIZE)


@pytest.mark.parametrize(
    ("feeds", "message"),
    [
        (tokens(2, 1) | {"picks": np.array([99])}, "index 99 is out of range"),
        (tokens(2, 500) | {"picks": np.array([99])}, "index 99 is out of range"),
        (tokens(3, 1), 'input "past_key": dimension 0 is 2, but "batch" is 3 in input "ids"'),
        (tokens(2, 1) | {"ids": np.array(1)}, 'input "ids".*rank 0'),
    ],
)
def test_a_failed_call_changes_nothing(model, stateless, feeds, message):
    state = prefilled(model, 2, 9)
    cache = dict(state)
    with pytest.raises(supple.InputError, match=message):
        model.run(feeds, state=state)
    assert (state.length, state.capacity) == (9, 64)
    assert_holds(state, cache)
    assert_steps_alike(model, state, stateless, cache, tokens(2, 1, seed=1))


def test_a_failed_first_call_fixes_no_size(model, stateless):
    state = model.new_state()
    with pytest.raises(supple.InputError, match="index 99"):
        model.run(tokens(2, 4) | {"picks": np.array([99])}, state=state)
    assert_steps_alike(model, state, stateless, empty_cache(3), tokens(3, 4))


def test_a_state_in_use_refuses_another_thread(model):
    state, feeds = model.new_state(), tokens(2, 300)
    refusals, successes = [], []

    def work():
        for _ in range(10_000):
            if refusals:
                return
            try:
                model.run(feeds, state=state)
                successes.append(True)
            except supple.InputError as error:
                refusals.append(str(error))

    threads = [threading.Thread(target=work) for _ in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert "in use by another thread" in refusals[0]
    assert state.length == 300 * len(successes)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda model, state: model.run(tokens(1, 1)), "pass it a state"),
        (lambda model, state: model.run(tokens(1, 1), state={}), "not be a dict"),
        (lambda model, state: model.run(tokens(1, 1) | empty_cache(1), state=state), "unknown input"),
        (lambda model, state: model.new_state(capacity=-1), "capacity must be"),
        (lambda model, state: model.new_state(capacity=2**40), "capacity must be"),
        (lambda model, state: model.new_state(100), "initial must be a dict"),
        (lambda model, state: model.new_state({"key": np.zeros(1)}), 'no tensor "key"; it has "past_key"'),
        (lambda model, state: model.new_state({"past_key": np.zeros(1)}), r"is float64\[1\], but"),
        (lambda model, state: model.new_state().select([0]), "before the first call"),
        (lambda model, state: state["ids"], 'no tensor "ids"'),
        (lambda model, state: state.truncate(4), "of length 3 to 4"),
        (lambda model, state: state.truncate(1.5), "length must be an integer"),
        (lambda model, state: state.select([0, 1]), "row 1 is out of range for a batch of 1"),
        (lambda model, state: state.select(0), "rows must be a sequence"),
    ],
)
def test_misuse_is_named(model, misuse, message):
    state = prefilled(model, 1, 3)
    before = dict(state)
    with pytest.raises(supple.InputError, match=message):
        misuse(model, state)
    assert_holds(state, before)


def test_a_state_suits_only_its_own_model(model, stateless):
    with pytest.raises(supple.InputError, match="belongs to another model"):
        supple.compile(decoder(), state="auto").run(tokens(1, 1), state=model.new_state())
    with pytest.raises(supple.InputError, match="belongs to another model"):
        stateless.run(tokens(1, 1) | empty_cache(1), state=model.new_state())
    with pytest.raises(supple.InputError, match="has no state"):
        stateless.new_state()


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        ("yes", 'state must be "auto" or a dict'),
        ({"key": "present_key"}, 'no input "key"'),
        ({"past_key": "key"}, 'no output "key"'),
        ({"ids": "picked"}, 'cannot take output "picked"'),
        ({"past_key": "present_key", "past_value": "present_key"}, "given to two inputs"),
    ],
)
def test_wrong_pairs_are_named(pairs, message):
    with pytest.raises(supple.InputError, match=message):
        supple.compile(decoder(), state=pairs)


def test_auto_must_find_a_pair():
    with pytest.raises(supple.InputError, match="name the pairs"):
        supple.compile(from_text("f (float[n] x) => (float[n] y) { y = Neg(x) }"), state="auto")


def cache_writers(onnx_model, folder, caches):
    """The kernels that write a cache, or a copy of one, as `explain` lists them."""
    path = folder / "model.onnx"
    path.write_bytes(onnx_model.SerializeToString())
    command = Path(supple.__file__).parent / "bin" / "supple"
    groups = json.loads(subprocess.check_output([command, "explain", path, "--state", "--json"]))["groups"]

    def holds_a_cache(shape):
        # The scores are as long, but have a row for each new position.
        return "length" not in shape and any("past" in str(size) or size == "capacity" for size in shape)

    return [
        (group["kernel"], written["name"])
        for group in groups
        for written in group["writes"]
        if written["name"] in caches or holds_a_cache(written["shape"])
    ]


def test_no_kernel_copies_the_cache(tmp_path):
    assert cache_writers(decoder(), tmp_path, PAIRS) == [("scatter", name) for name in PAIRS]


SPELLINGS = {
    "transposed": """old = Transpose<perm = [2, 0, 1]>(cache)
        added = Transpose<perm = [2, 0, 1]>(x)
        all = Concat<axis = 2>(old, added)
        next = Transpose<perm = [1, 2, 0]>(all)""",
    "reshaped": """old = Unsqueeze(cache, first)
        added = Unsqueeze(x, first)
        all = Concat<axis = 2>(old, added)
        next = Squeeze(all, first)""",
    "read again": """old = Identity(cache)
        all = Concat<axis = 1>(old, x)
        next = Identity(all)""",
}


def spelled(body):
    text = f"""f (float[batch, length, 3] x, float[rows, past, 3] cache)
        => (float y, float[rows, total, 3] next) {{
        {body}
        before = ReduceSumSquare<keepdims = 0>(old)
        after = ReduceL1<keepdims = 0>(all)
        y = Sub(before, after)
    }}"""
    return from_text(text, first=np.array([0]))


def assert_runs_alike(onnx_model, cache, pairs=None):
    """Returns the state after a few calls on an input "x" of shape [2, length, 3]."""
    model, stateless = supple.compile(onnx_model, state=pairs or "auto"), supple.compile(onnx_model)
    state = model.new_state()
    for length in (5, 1, 70, 1):
        feeds = {"x": np.random.default_rng(length).integers(-3, 4, (2, length, 3)).astype(np.float32)}
        assert_steps_alike(model, state, stateless, cache, feeds, pairs or {"cache": "next"})
    return state


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_growth_is_found_through_views(spelling, tmp_path):
    onnx_model = spelled(SPELLINGS[spelling])
    assert assert_runs_alike(onnx_model, {"cache": np.zeros((2, 0, 3), np.float32)}).length == 77
    assert cache_writers(onnx_model, tmp_path, ["cache"]) == [("scatter", "cache")]


@pytest.mark.parametrize("scaling", ["Mul(next, factor)", "Mul(factor, next)", "Div(next, divisor)"])
def test_a_factor_on_the_keys_makes_no_copy(scaling, tmp_path):
    text = f"""f (float[batch, length, 3] x, float[batch, past, 3] cache)
        => (float[4, batch, length, total] y, float[batch, total, 3] next) {{
        next = Concat<axis = 1>(cache, x)
        scaled = {scaling}
        keys = Transpose<perm = [0, 2, 1]>(scaled)
        queries = Mul(x, heads)
        y = MatMul(queries, keys)
    }}"""
    heads = np.linspace(0.25, 1, 4, dtype=np.float32).reshape(4, 1, 1, 1)
    onnx_model = from_text(
        text, factor=np.array(0.3, np.float32), divisor=np.array(3, np.float32), heads=heads
    )
    assert_runs_alike(onnx_model, {"cache": np.zeros((2, 0, 3), np.float32)})
    assert cache_writers(onnx_model, tmp_path, ["cache"]) == [("scatter", "cache")]


def test_several_parts_may_be_joined_on():
    onnx_model = spelled(
        "old = Neg(cache) \n twice = Add(x, x) \n next = Concat<axis = 1>(cache, x, twice) \n all = Abs(next)"
    )
    assert assert_runs_alike(onnx_model, {"cache": np.zeros((2, 0, 3), np.float32)}).length == 154


def test_a_recurrent_state_starts_as_zeros():
    text = """f (float[batch, length, 3] x, float[rows, 3] hidden)
        => (float[batch, 3] y, float[batch, 3] next) {
        total = ReduceSum<keepdims = 0>(x, second)
        next = Sub(total, hidden)
        y = Mul(next, hidden)
    }"""
    onnx_model = from_text(text, second=np.array([1]))
    state = assert_runs_alike(onnx_model, {"hidden": np.zeros((2, 3), np.float32)}, {"hidden": "next"})
    assert state.length == 0
    with pytest.raises(supple.InputError, match='"hidden" is replaced by each call'):
        state.truncate(0)


def test_a_sliding_window_is_carried_over():
    text = """f (float[batch, length, 3] x, float[batch, past, 3] cache)
        => (float y, float[batch, n, 3] next) {
        all = Concat<axis = 1>(cache, x)
        next = Slice(all, start, end, second)
        y = ReduceL1<keepdims = 0>(all)
    }"""
    onnx_model = from_text(text, start=np.array([-8]), end=np.array([2**63 - 1]), second=np.array([1]))
    state = assert_runs_alike(onnx_model, {"cache": np.zeros((2, 0, 3), np.float32)}, {"cache": "next"})
    assert state["cache"].shape == (2, 8, 3)


def test_a_tensor_that_passes_through_is_kept_without_a_copy(tmp_path):
    text = """f (float[n] x, float[n] past_memory) => (float[n] present_memory, float[n] y) {
        present_memory = Identity(past_memory)
        y = Add(x, past_memory)
    }"""
    model = supple.compile(from_text(text), state="auto")
    memory = np.arange(4, dtype=np.float32)
    state = model.new_state({"past_memory": memory})
    for _ in range(2):
        np.testing.assert_array_equal(model(memory, state=state), 2 * memory)
    assert cache_writers(from_text(text), tmp_path, ["past_memory"]) == []
