"""Models on OpenCL, through each way in."""

import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
import supple
from programs import outputs_of
from toy_models import assert_encodes, decoder, encoder, encoder_feeds, tokens

from tests.gpu.running import launches, run_python
from tests.gpu.schedules import CASES, weight
from tests.onnx.support import assert_same, build, integers, noise

# PoCL links kernels with the system's linker.
WITH_PATH = ["/usr/bin/env", "PATH=/usr/bin"]


@pytest.fixture(scope="module")
def model():
    return supple.compile(encoder(), device="opencl", target="host")


@pytest.mark.parametrize("name", CASES)
def test_each_schedule_agrees_with_the_cpu(name):
    CASES[name].check(device="opencl")


def test_a_sample_of_node_cases_and_random_graphs():
    assert run_python("-m", "tests.gpu.conformance", "--nodes", 50, "--graphs", 6).stdout.endswith(
        "pass on opencl\n"
    )


def test_one_compilation_serves_many_threads_and_shapes(model):
    assert (model.device, model.targets) == ("opencl:0", ("opencl",))
    before = supple.stats()["compilations"]
    all_feeds = [encoder_feeds(batch, length) for batch in (0, 1, 3) for length in (1, 9, 40)]
    with ThreadPoolExecutor(4) as pool:
        for outputs, feeds in zip(pool.map(model.run, all_feeds), all_feeds, strict=True):
            assert_encodes(outputs, feeds)
    assert supple.stats()["compilations"] == before


def test_a_failed_check_is_reported_and_leaves_the_model_whole(model):
    feeds = encoder_feeds(2, 5)
    with pytest.raises(supple.InputError, match=r"make_embedded.*index 1000000 is out of range"):
        model.run(feeds | {"ids": np.full((2, 5), 1000000)})
    assert_encodes(model.run(feeds), feeds)


def test_a_lack_of_memory_says_what_to_do():
    model = supple.compile(
        build(
            "int64[1] n",
            "ones = ConstantOfShape(n) s = CumSum(ones, axis) y = ReduceSum(s)",
            axis=np.int64(0),
        ),
        device="opencl",
    )
    with pytest.raises(
        supple.DeviceError, match=r"opencl:0 .* has no room for \d+ MiB more: use smaller inputs"
    ):
        model(integers(1 << 42))
    assert model(integers(3)) == 0


def test_a_file_holds_code_for_both_and_each_is_chosen_by_name(tmp_path):
    supple.compile(encoder(), target=["opencl", "host"]).save(tmp_path / "both.supple")
    feeds = encoder_feeds(2, 7)
    for wanted, device in [(None, "cpu"), ("opencl", "opencl:0"), ("auto", "cpu")]:
        loaded = pickle.loads(pickle.dumps(supple.load(tmp_path / "both.supple", device=wanted)))
        assert loaded.device == device
        assert_encodes(loaded.run(feeds), feeds)
    with pytest.raises(supple.DeviceError, match="no code for cuda:0: it was compiled for opencl, "):
        supple.load(tmp_path / "both.supple", device="cuda")


def test_an_executable_runs_on_the_device(model, tmp_path):
    model.save(tmp_path / "it", emit="executable")
    feeds = encoder_feeds(2, 7)
    assert_encodes(dict(outputs_of([*WITH_PATH, tmp_path / "it"], feeds, tmp_path)), feeds)


def test_the_cache_keeps_each_device_s_code_apart(tmp_path):
    script = """
import supple, toy_models
for device in ["opencl", "cpu", "opencl"]:
    print(supple.compile(toy_models.encoder(), device=device).device, supple.stats()["cache_hits"])"""
    result = run_python("-c", script, SUPPLE_CACHE_LIMIT="100M", SUPPLE_CACHE_DIR=str(tmp_path))
    assert result.stdout.splitlines() == ["opencl:0 0", "cpu 0", "opencl:0 1"]


def test_a_state_goes_through_the_same_life_as_on_the_cpu():
    def live(model):
        state = model.new_state()
        seen = [model.run(tokens(2, length, length), state=state)["picked"] for length in (5, 1, 1, 300, 1)]
        with pytest.raises(supple.InputError, match="out of range"):
            model.run(tokens(2, 1) | {"picks": integers(99)}, state=state)
        twin = state.copy()
        state.truncate(6)
        seen.append(model.run(tokens(2, 2), state=state)["picked"])
        state.select([1, 1, 0])
        seen += [model.run(tokens(3, 1), state=state)["picked"], state["past_key"], state["past_value"]]
        state.reset()
        return [*seen, *(model.run(tokens(2, 3), state=each)["picked"] for each in (state, twin))]

    pairs = {"past_key": "present_key", "past_value": "present_value"}
    lives = [live(supple.compile(decoder(), state=pairs, device=device)) for device in ("opencl", "cpu")]
    for pair in zip(*lives, strict=True):
        assert_same(*pair)


def test_sessions_and_kernels_take_a_device():
    session = supple.InferenceSession(encoder(), providers=[("CPUExecutionProvider", {"device": "opencl"})])
    feeds = encoder_feeds(1, 3)
    assert_encodes(dict(zip(["tokens", "pooled"], session.run(None, feeds), strict=True)), feeds)
    kernel = supple.kernel("def f(x: f32[n]) -> (y: f32[n]) { y[i] = x[i] + 1 }", device="opencl")
    assert (kernel.device, kernel(np.zeros(2, np.float32)).tolist()) == ("opencl:0", [1, 1])


def test_a_forked_child_is_refused_and_does_not_hang(model):
    model.run(encoder_feeds(1, 1))
    if (child := os.fork()) == 0:
        try:
            model.run(encoder_feeds(1, 1))
        except supple.DeviceError as error:
            os._exit("spawn" not in str(error))
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize(
    ("keywords", "error", "text"),
    [
        ({"device": "opencl:99"}, supple.DeviceError, "there is no device opencl:99: choose one of opencl:0"),
        ({"device": "cuda:99"}, supple.DeviceError, "there is no (CUDA )?device"),
        ({"device": "gpu"}, supple.InputError, 'unknown device "gpu"'),
        ({"device": "opencl:-1"}, supple.InputError, "unknown device"),
        ({"device": 0}, supple.InputError, "device must be"),
        ({"device": "opencl", "target": "x86-64"}, supple.DeviceError, "no code for opencl:0"),
        ({"device": "opencl", "tune": True}, supple.UnsupportedError, "only code for a CPU can be tuned"),
        ({"target": "cuda:sm_12"}, supple.InputError, "cannot compile for sm_12: choose one of .*sm_80"),
    ],
)
def test_a_wrong_choice_is_named(keywords, error, text):
    with pytest.raises(error, match=text):
        supple.compile(encoder(), **keywords)


def test_without_a_driver_the_cpu_still_works(tmp_path):
    script = """
import supple, toy_models
print(supple.compile(toy_models.encoder(), device="auto").device)
try:
    supple.compile(toy_models.encoder(), device="opencl")
except supple.DeviceError as error:
    print(error)"""
    lines = run_python(
        "-c", script, OCL_ICD_VENDORS=str(tmp_path), CUDA_VISIBLE_DEVICES=""
    ).stdout.splitlines()
    assert lines[0] == "cpu"
    assert lines[1].startswith("there is no OpenCL device: install")


def test_the_command_lists_devices_and_runs_on_one(command):
    listed = command.json("devices")["devices"]
    assert listed == supple.devices()
    assert (listed[0]["device"], listed[-1]["target"]) == ("cpu", "opencl")
    assert "opencl:0" in command.text("devices")
    assert command.json("bench", "encoder.onnx", "--device=opencl", "--runs=1")["device"] == "opencl:0"
    assert "there is no roofline" in command.text("profile", "encoder.onnx", "--device=opencl", "--runs=1")
    assert "reqd_work_group_size" in command.text(
        "explain", "encoder.onnx", "--device=opencl", "--stage=source"
    )


def test_a_long_sum_keeps_within_the_arguments_that_opencl_promises(command):
    names = [f"x{number}" for number in range(100)]
    source = build(", ".join(f"float[n] {name}" for name in names), f"y = Sum({', '.join(names)})")
    text = command.text("explain", command.save(source), "--target=opencl", "--stage=source")
    heads = [line for line in text.splitlines() if line.startswith("supple_kernel_")]
    assert 0 < max(8 * (head.count(",") + 1) for head in heads) <= 1024
    assert supple.compile(source, device="opencl")(*np.ones((100, 3), np.float32)).tolist() == [100] * 3


def test_a_bert_layer_takes_seven_launches(tmp_path):
    projections = " ".join(
        f"{x}0 = MatMul(x, w{x}) {x}1 = Add({x}0, b) {x}2 = Reshape({x}1, heads) "
        f"{x} = Transpose<perm={order}>({x}2)"
        for x, order in [("q", [0, 2, 1, 3]), ("k", [0, 2, 3, 1]), ("v", [0, 2, 1, 3])]
    )
    body = f"""{projections}
        scaled = Mul(q, scale) s0 = MatMul(scaled, k) s = Add(s0, mask) p = Softmax(s) o0 = MatMul(p, v)
        o1 = Transpose<perm=[0, 2, 1, 3]>(o0) o = Reshape(o1, merged)
        d0 = MatMul(o, wq) d1 = Add(d0, b) d = Add(d1, x) n = LayerNormalization(d, b, b)
        u0 = MatMul(n, up) u = Gelu(u0) e0 = MatMul(u, down) e = Add(e0, n) y = LayerNormalization(e, b, b)"""
    wq, wk, wv = weight(3, 64, 64)
    layer = build(
        "float[batch, length, 64] x, float[batch, 1, 1, length] mask",
        body,
        **{"wq": wq, "wk": wk, "wv": wv, "b": noise(64), "up": weight(64, 256), "down": weight(256, 64)},
        heads=integers(0, 0, 2, 32),
        merged=integers(0, 0, 64),
        scale=np.float32(0.2),
    )
    onnx.save(layer, tmp_path / "layer.onnx")
    assert launches(tmp_path / "layer.onnx", "--dim=batch=2", "--dim=length=19") == [1] * 7
    inputs = noise(2, 19, 64), noise(2, 1, 1, 19)
    assert_same(*(supple.compile(layer, device=device)(*inputs) for device in ("opencl", "cpu")))
