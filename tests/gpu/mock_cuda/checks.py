"""The CUDA runtime against the mock. tests/gpu/test_cuda.py runs these in a process that loads it."""

import ctypes
import gc
from contextlib import contextmanager

import numpy as np
import pytest
import supple
from supple import _native
from toy_models import assert_encodes, decoder, encoder, encoder_feeds, tokens

from tests.gpu.mock_cuda.arrays import DeviceArray, address_in, call, configure, count, new_stream, to_host
from tests.gpu.running import MOCK
from tests.gpu.schedules import CASES, weight
from tests.onnx.support import assert_same, build, noise

STEPS = 8
CHAIN = build(
    "float[m, 8] x0",
    " ".join(f"s{i} = Softmax(x{i}) x{i + 1} = CumSum(s{i}, axis)" for i in range(STEPS // 2)),
    f"x{STEPS // 2}",
    axis=np.int64(0),
)
ON_CPU = supple.compile(CHAIN)


@pytest.fixture(autouse=True)
def usual_settings():
    configure("memory", 1 << 30)
    for name in ["fail_at", "library_cost", "skips_kernels", "spoils_captures"]:
        configure(name, 0)
    yield
    assert count("contexts") == 0


@contextmanager
def counting(*names):
    changes = {name: -count(name) for name in names}
    yield changes
    changes.update({name: changes[name] + count(name) for name in names})


def run_on_stream(model, arrays, outputs, stream):
    """As the PyTorch plugin does."""
    capsules = [array.__dlpack__() for array in arrays]
    addresses = [output.address for output in outputs]
    _native.run_lent(
        model._engine.general, capsules, lambda _: addresses, (), (stream.value, [True] * len(outputs))
    )


def test_the_device_is_listed_and_gets_the_nearest_code():
    assert supple.devices()[1] == {
        "device": "cuda:0",
        "name": "Mock GPU",
        "memory_bytes": 1 << 30,
        "target": "cuda:sm_80",
    }
    assert (
        supple.compile(CHAIN, target=["cuda:sm_75", "cuda:sm_90", "cuda"], device="cuda").device == "cuda:0"
    )
    with pytest.raises(supple.DeviceError, match=r"compiled for sm_90, but cuda:0 .* is sm_86"):
        supple.compile(CHAIN, target="cuda:sm_90", device="cuda")
    session = supple.InferenceSession(CHAIN, providers=supple.get_available_providers())
    assert session.get_providers() == ["CUDAExecutionProvider", "CPUExecutionProvider"]


def test_a_repeated_shape_is_one_graph_one_wait_and_no_allocation():
    model = supple.compile(CHAIN, device="cuda")
    for rows in [9, 5, 9, 5, 9, 5]:
        model(noise(rows, 8))
    with counting("launches", "graph_launches", "waits", "allocations") as used:
        assert_same(model(noise(5, 8) + 1), ON_CPU(noise(5, 8) + 1))
    assert used == {"launches": 0, "graph_launches": 1, "waits": 1, "allocations": 0}
    # The arena moves.
    for rows in [300, 5, 5, 5, 5]:
        assert_same(model(noise(rows, 8)), ON_CPU(noise(rows, 8)))


def test_a_capture_that_another_thread_spoils_costs_only_the_graph():
    configure("spoils_captures", 1)
    model = supple.compile(CHAIN, device="cuda")
    with counting("launches", "graph_launches") as used:
        for _ in range(4):
            assert_same(model(noise(5, 8)), ON_CPU(noise(5, 8)))
    assert used == {"launches": 5 * STEPS, "graph_launches": 0}


def test_the_graphs_are_bounded():
    model = supple.compile(CHAIN, device="cuda")
    configure("skips_kernels", 1)
    with counting("executables") as used:
        for rows in np.repeat(range(1100, 0, -1), 3):
            model(np.zeros((rows, 8), np.float32))
    assert used["executables"] == 1024


def test_tensors_on_the_device_stay_there_wherever_they_lie():
    model = supple.compile(CHAIN, device="cuda")
    kept = []
    for turn in range(8):
        x = noise(5, 8) + turn * noise(8)
        with counting("launches", "graph_launches") as used:
            kept.append(model(DeviceArray(x, offset=0 if turn != 2 else 4)))
        assert_same(to_host(kept[-1]), ON_CPU(x))
    assert used == {"launches": 2, "graph_launches": 1}


def test_tensors_in_the_wrong_place_are_refused():
    array = DeviceArray(noise(8, 8))
    with pytest.raises(supple.InputError, match='input "x0" is on cuda:0, but the model runs on cpu'):
        ON_CPU(array)
    array.view = array.view.T
    with pytest.raises(supple.InputError, match="must be contiguous"):
        supple.compile(CHAIN, device="cuda")(array)


def test_calls_on_streams_do_not_wait_and_keep_their_order():
    model = supple.compile(CHAIN, device="cuda")
    inputs = [noise(5, 8), noise(5, 8) * 2]
    outputs, streams = [DeviceArray(np.zeros_like(x)) for x in inputs], [new_stream(), new_stream()]
    with counting("waits") as used:
        for x, output, stream in zip(inputs, outputs, streams, strict=True):
            run_on_stream(model, [DeviceArray(x)], [output], stream)
    assert (used["waits"], outputs[0].view.any()) == (0, False)
    call("cuStreamSynchronize", streams[1])
    for x, output in zip(inputs, outputs, strict=True):
        assert_same(output.view, ON_CPU(x))

    call("cuStreamBeginCapture_v2", streams[0], 1)
    with pytest.raises(supple.InputError, match="being captured"):
        run_on_stream(model, [DeviceArray(inputs[0])], outputs[:1], streams[0])


def test_the_c_api_runs_on_a_stream(tmp_path):
    supple.compile(CHAIN, target=["host", "cuda"]).save(tmp_path / "chain.supple")
    x, y, stream = DeviceArray(noise(5, 8)), DeviceArray(np.zeros((5, 8), np.float32)), new_stream()
    runtime, model = ctypes.CDLL(MOCK.parents[1] / "lib/libsupple_runtime.so"), ctypes.c_void_p()
    assert (
        runtime.supple_model_load_on(b"cuda", bytes(tmp_path / "chain.supple"), 0, 0, ctypes.byref(model))
        == 0
    )
    tensors, one = [ctypes.create_string_buffer(1024) for _ in range(2)], ctypes.c_size_t(1)
    capsules = x.__dlpack__(), y.__dlpack__()
    for capsule, tensor in zip(capsules, tensors, strict=True):
        assert runtime.supple_tensor_from_dlpack(address_in(capsule), tensor) == 0
    assert runtime.supple_run_on_stream(model, tensors[0], one, tensors[1], one, stream) == 0
    assert not y.view.any()
    runtime.supple_model_free(model)
    assert_same(y.view, ON_CPU(x.view))


def test_a_call_on_a_stream_waits_for_its_checks_alone():
    model, stream, feeds = supple.compile(encoder(), device="cuda"), new_stream(), encoder_feeds(2, 3)
    outputs = {
        "tokens": DeviceArray(np.zeros((2, 3, 24), np.float32)),
        "pooled": DeviceArray(np.zeros((2, 24), np.float32)),
    }
    run_on_stream(model, map(DeviceArray, feeds.values()), outputs.values(), stream)
    assert not outputs["pooled"].view.any()
    call("cuStreamSynchronize", stream)
    assert_encodes({name: array.view for name, array in outputs.items()}, feeds)
    with pytest.raises(supple.InputError, match="out of range"):
        run_on_stream(model, map(DeviceArray, [feeds["ids"] + 99, feeds["mask"]]), outputs.values(), stream)


@pytest.mark.parametrize(("cost", "products"), [(0, 1), (9, 0), (-1, 0)])
def test_the_library_multiplies_only_where_it_is_faster(cost, products):
    configure("library_cost", cost)
    source = build(
        "float[m, 40] x", "s = Softmax(x) p = MatMul(s, w) y = Add(p, b)", w=weight(40, 24), b=noise(24)
    )
    model, reference = supple.compile(source, device="cuda"), supple.compile(source)
    for _ in range(2):
        with counting("products", "launches") as used:
            assert_same(model(noise(20, 40)), reference(noise(20, 40)))
    assert used == {"products": products, "launches": 2 - products}
    with counting("products") as used:
        supple.compile(source, device="cuda", cublas=False)(noise(20, 40))
    assert used["products"] == 0


@pytest.mark.parametrize("name", ["linear", "transposed operands", "float16 operands"])
def test_the_library_gets_each_layout(name):
    with counting("products") as used:
        CASES[name].check(with_large=False, device="cuda")
    assert used["products"] > 0


def test_auto_tries_both_devices_settles_and_survives_a_full_gpu():
    model = supple.compile(CHAIN, device="auto")
    assert (model.device, model.targets[1]) == ("auto", "cuda:sm_80")
    uses = []
    for _ in range(12):
        with counting("waits") as used:
            assert_same(model(noise(3, 8)), ON_CPU(noise(3, 8)))
        uses.append(used["waits"] > 0)
    # The mock is far slower than the CPU.
    assert uses == [False, False, True, True] + [False] * 8
    configure("memory", 0)
    for _ in range(5):
        assert_same(model(noise(99, 8)), ON_CPU(noise(99, 8)))


@pytest.mark.parametrize("device", ["cuda", "auto"])
def test_a_cache_stays_on_the_device_until_the_cpu_wants_it(device):
    pairs = {"past_key": "present_key", "past_value": "present_value"}
    models = [supple.compile(decoder(), state=pairs, device=each) for each in (device, "cpu")]
    states = [model.new_state(capacity=1000) for model in models]
    for step in range(7):
        with counting("copied_bytes") as used:
            assert_same(
                *(
                    model(*tokens(1, 1, step).values(), state=state)
                    for model, state in zip(models, states, strict=True)
                )
            )
    assert used["copied_bytes"] < 1000
    assert_same(*(state["past_value"] for state in states))


def test_a_full_device_says_what_to_do():
    model = supple.compile(CHAIN, device="cuda")
    configure("memory", count("bytes") + 10000)
    with pytest.raises(
        supple.DeviceError, match=r"cuda:0 \(Mock GPU, 1024 MiB\) has no room for 1 MiB more: use smaller"
    ):
        model(noise(1000, 8))
    assert_same(model(noise(2, 8)), ON_CPU(noise(2, 8)))


def test_a_failure_of_any_call_of_the_driver_is_reported_and_leaks_nothing(tmp_path):
    supple.compile(encoder(), target="cuda").save(tmp_path / "it.supple")
    feeds = encoder_feeds(2, 3)

    def attempt():
        model = supple.load(tmp_path / "it.supple", device="cuda")
        for _ in range(4):
            assert_encodes(model.run(feeds), feeds)

    gc.collect()
    with counting("bytes", "modules", "streams", "events", "graphs", "executables", "descriptors") as left:
        with counting("calls") as used:
            attempt()
        reported = 0
        for failing in range(1, used["calls"]):
            configure("fail_at", count("calls") + failing)
            try:
                attempt()
            except supple.DeviceError as error:
                assert "failed with" in str(error)
                reported += 1
    assert not any(left.values()), left
    # The others are the waits of two destructors.
    assert reported >= used["calls"] - 3
