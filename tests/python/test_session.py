"""Each script runs on ONNX Runtime and on Supple, and must give the same result."""

import json
import pickle
import queue
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import supple
from onnx import helper
from supple.capi.onnxruntime_pybind11_state import InvalidArgument
from toy_models import WIDTH, encoder, encoder_feeds, from_text

FEEDS = encoder_feeds(2, 5)
SCRIPTS = []


def script(function):
    SCRIPTS.append(function)
    return function


def session_of(runtime, model=None, options=None, **keywords):
    options = options or runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return runtime.InferenceSession((model or encoder()).SerializeToString(), options, **keywords)


def described(arguments):
    return [(argument.name, argument.type, argument.shape) for argument in arguments]


def assert_alike(actual, expected):
    assert type(actual) is type(expected)
    if isinstance(expected, np.ndarray):
        np.testing.assert_allclose(actual, expected, 1e-4, 1e-6, strict=True)
    elif isinstance(expected, list | tuple):
        for pair in zip(actual, expected, strict=True):
            assert_alike(*pair)
    else:
        assert actual == expected


@script
def choose_outputs(runtime):
    session = session_of(runtime)
    return [session.run(names, FEEDS) for names in (None, [], ["pooled"], ("pooled", "tokens", "pooled"))]


@script
def feed_lists_and_values(runtime):
    feeds = {"ids": [[1, 2, 3]], "mask": runtime.OrtValue.ortvalue_from_numpy(np.ones((1, 3), np.float32))}
    return session_of(runtime).run(output_names=None, input_feed=feeds)


@script
def set_options(runtime):
    options = runtime.SessionOptions()
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.execution_mode = runtime.ExecutionMode.ORT_SEQUENTIAL
    options.enable_cpu_mem_arena = False
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_free_dimension_override_by_name("batch", 2)
    with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
        session = session_of(
            runtime,
            options=options,
            providers=[("CUDAExecutionProvider", {"device_id": 0}), "CPUExecutionProvider"],
        )
    kept = session.get_session_options()
    return [
        (session.get_providers(), session.get_provider_options(), runtime.get_device()),
        (kept.intra_op_num_threads, kept.get_session_config_entry("session.intra_op.allow_spinning")),
        described(session.get_inputs()),
        session.run(None, FEEDS),
    ]


@script
def read_the_metadata(runtime):
    model = encoder()
    model.producer_name, model.domain, model.doc_string, model.model_version = (
        "maker",
        "org.example",
        "About",
        3,
    )
    helper.set_model_props(model, {"labels": "ä,b"})
    session = session_of(runtime, model)
    meta = session.get_modelmeta()
    texts = (meta.producer_name, meta.graph_name, meta.domain, meta.description, meta.graph_description)
    return (
        texts,
        meta.version,
        meta.custom_metadata_map,
        described(session.get_inputs() + session.get_outputs()),
    )


@script
def pass_sequences_and_optionals(runtime):
    text = """kinds (float[n, ?] x, seq(float[2]) s, optional(int64[3]) p, double[] u)
        => (float[n, ?] y, seq(float[]) t, optional(int64[3]) q, double[] v) {
        y = Neg(x) t = Identity(s) q = Identity(p) v = Neg(u)
    }"""
    session = session_of(runtime, from_text(text))
    feeds = {"x": [[1, 2]], "s": [np.ones(3, np.float32)], "u": np.ones((1, 2))}
    results = session.run(None, feeds), session.run(None, feeds | {"p": [1, 2, 3]})
    return described(session.get_inputs() + session.get_outputs()), results


@script
def override_an_initializer(runtime):
    model = from_text("scaled (float[n] x, float[1] w) => (float[n] y) { y = Mul(x, w) }", w=np.float32([2]))
    session = session_of(runtime, model)
    results = [
        session.run(None, {"x": [1, 2]} | more)
        for more in ({}, {"w": np.float32([3])}, {"w": np.float32([4])}, {})
    ]
    model.ir_version = 3
    old = session_of(runtime, model)
    lists = session.get_inputs(), session.get_overridable_initializers(), old.get_overridable_initializers()
    return results, [described(arguments) for arguments in lists]


@script
def contradict_the_declared_shapes(runtime):
    text = (
        "joined (float[n] a, float[n] b, float c) => (float[] y) { t = Concat<axis=0>(a, b) y = Mul(t, c) }"
    )
    session = session_of(runtime, from_text(text))
    return [
        session.run(None, {"a": [1], "b": b, "c": c}) for b, c in [([2, 3], np.float32(2)[...]), ([2], [3])]
    ]


@script
def run_with_values(runtime):
    values = {name: runtime.OrtValue.ortvalue_from_numpy(array.copy()) for name, array in FEEDS.items()}
    values["mask"].update_inplace(np.ones((2, 5), np.float32))
    (value,) = session_of(runtime).run_with_ort_values(["pooled"], values)
    return (
        value.numpy(),
        value.shape(),
        value.data_type(),
        value.element_type(),
        value.device_name(),
        value.is_tensor(),
    )


@script
def bind_inputs_and_outputs(runtime):
    session = session_of(runtime)
    mask, pooled = FEEDS["mask"].copy(), np.empty((2, WIDTH), np.float32)
    binding = session.io_binding()
    binding.bind_cpu_input("ids", FEEDS["ids"])
    binding.bind_input("mask", "cpu", 0, np.float32, mask.shape, mask.ctypes.data)
    binding.bind_output("pooled", "cpu", 0, np.float32, pooled.shape, pooled.ctypes.data)
    binding.bind_output("tokens")
    session.run_with_iobinding(binding)
    first = binding.copy_outputs_to_cpu()
    mask.fill(2)
    session.run_with_iobinding(binding)
    target = runtime.OrtValue.ortvalue_from_shape_and_type([2, WIDTH], np.float32)
    binding.clear_binding_outputs()
    binding.bind_ortvalue_output("pooled", target)
    session.run_with_iobinding(binding)
    return first, pooled, target.numpy().copy(), [value.shape() for value in binding.get_outputs()]


@script
def run_in_the_background(runtime):
    session = runtime.InferenceSession(encoder().SerializeToString(), threads_options(runtime))
    answers = queue.Queue()
    session.run_async(["pooled"], FEEDS, lambda *answer: answers.put(answer), "note")
    return answers.get(timeout=60)


def threads_options(runtime):
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 2
    return options


@script
def terminate(runtime):
    session, options = session_of(runtime), runtime.RunOptions()
    options.terminate = True
    with pytest.raises(runtime.capi.onnxruntime_pybind11_state.Fail, match="terminate flag"):
        session.run(None, FEEDS, options)
    options.terminate = False
    return session.run(None, FEEDS, options)


@script
def edit_what_it_is_told(runtime):
    session = session_of(runtime)
    session.get_inputs()[0].shape[0] = 1
    session.get_modelmeta().custom_metadata_map["key"] = "value"
    return (
        described(session.get_inputs()),
        session.get_modelmeta().custom_metadata_map,
        len({*session.get_inputs()}),
    )


@script
def feed_none_for_an_input_that_the_model_lacks(runtime):
    options = runtime.SessionOptions()
    options.intra_op_num_threads = -1
    session = runtime.InferenceSession(encoder().SerializeToString(), options)
    return session.run(None, FEEDS | {"token_type_ids": None})


@script
def list_an_output_twice(runtime):
    session = session_of(
        runtime, from_text("g (float[2] x) => (float[2] y, float[2] y, float[2] z) { y = Neg(x) z = Abs(x) }")
    )
    return described(session.get_outputs()), session.run(None, {"x": np.float32([1, -2])})


@pytest.mark.parametrize("function", SCRIPTS, ids=lambda function: function.__name__)
def test_a_script_runs_unchanged(function):
    assert_alike(function(supple), function(onnxruntime))


@pytest.fixture(scope="module")
def session():
    return session_of(supple)


@pytest.mark.parametrize(
    ("names", "feeds", "cause"),
    [
        (["other"], FEEDS, 'some of "tokens", "pooled"'),
        ("pooled", FEEDS, "must be a list"),
        (None, [1], "must be a dict"),
        (None, FEEDS | {"other": [1]}, 'unknown input "other"'),
        (None, FEEDS | {"ids": [[1], [2, 3]]}, '"ids" is no array of int64'),
        (None, FEEDS | {"mask": np.ones((2, 5))}, "the dtype is float64"),
        (None, FEEDS | {"mask": np.ones((2, 4), np.float32)}, '"length" is 5 in input "ids"'),
    ],
)
def test_bad_calls(session, names, feeds, cause):
    with pytest.raises(InvalidArgument, match=cause):
        session.run(names, feeds)


def test_a_missing_input_is_also_a_value_error(session):
    with pytest.raises(ValueError, match='missing input "mask"') as error:
        session.run(None, {"ids": FEEDS["ids"]})
    assert isinstance(error.value, supple.InputError)


def test_a_failure_in_the_background_reaches_the_callback(session):
    answers = queue.Queue()
    session.run_async(None, {}, lambda *answer: answers.put(answer), None)
    assert "missing input" in answers.get(timeout=60)[2]


def test_bad_bindings(session):
    binding = session.io_binding()
    for name, array in FEEDS.items():
        binding.bind_cpu_input(name, array)
    with pytest.raises(supple.InputError, match="no output is bound"):
        session.run_with_iobinding(binding)
    with pytest.raises(supple.DeviceError, match="cuda"):
        binding.bind_output("pooled", "cuda")
    binding.bind_ortvalue_output("pooled", supple.OrtValue.ortvalue_from_shape_and_type([WIDTH], np.float32))
    with pytest.raises(supple.InputError, match=r'output "pooled".*its buffer'):
        session.run_with_iobinding(binding)


def test_provider_options_reach_the_compiler():
    with pytest.raises(supple.InputError, match="precision"):
        session_of(supple, providers=["CPUExecutionProvider"], provider_options=[{"precision": "int3"}])


def test_external_data_from_memory(tmp_path):
    onnx.save(encoder(), tmp_path / "model.onnx", save_as_external_data=True, location="weights")
    options, data = supple.SessionOptions(), (tmp_path / "weights").read_bytes()
    options.add_external_initializers_from_files_in_memory(["weights"], [data], [len(data)])
    session = supple.InferenceSession((tmp_path / "model.onnx").read_bytes(), options)
    assert_alike(session.run(None, FEEDS), supple.InferenceSession(tmp_path / "model.onnx").run(None, FEEDS))


def test_the_files_that_options_ask_for(tmp_path):
    options = supple.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
    options.optimized_model_filepath = str(tmp_path / "optimized.onnx")
    session = session_of(supple, options=options)
    session.run(None, FEEDS)
    events = json.loads(Path(session.end_profiling()).read_text())
    assert [event["name"] for event in events] == ["session_initialization", "model_run"]
    assert onnx.load(tmp_path / "optimized.onnx") == encoder()


def test_external_data_from_a_folder(tmp_path):
    onnx.save(encoder(), tmp_path / "model.onnx", save_as_external_data=True, location="weights")
    options, model = supple.SessionOptions(), (tmp_path / "model.onnx").read_bytes()
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(tmp_path))
    assert_alike(
        supple.InferenceSession(model, options).run(None, FEEDS), session_of(supple).run(None, FEEDS)
    )


def test_a_session_never_takes_up_other_weights(tmp_path):
    model = from_text("g (float[n] x, float[n] z) => (float[?] y) { y = Concat<axis = 0>(x, z, w) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(4, np.float32), "w"))
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, location="w", size_threshold=0)
    session = supple.InferenceSession(tmp_path / "model.onnx")
    (tmp_path / "w").write_bytes(bytes(32))
    with pytest.raises(supple.InputError, match='"n" is 1'):
        session.run(None, {"x": np.float32([1]), "z": np.float32([1, 2])})


def test_a_session_pickles_at_the_oldest_protocol(session):
    assert_alike(pickle.loads(pickle.dumps(session, 0)).run(None, FEEDS), session.run(None, FEEDS))
