"""`supple.verify` and the command, on sound models and on models that go wrong by themselves."""

import json
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
import supple
from command import PROGRAM
from toy_models import encoder, encoder_feeds, from_text

KERNELS = sorted((Path(__file__).parents[2] / "examples/kernels").glob("*.sk"))


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def normal(*shape, dtype=np.float32, scale=1.0):
    return (np.random.default_rng(shape).standard_normal(shape) * scale).astype(dtype)


def overflowing():
    """Its mask overflows first, to no effect."""
    text = """
    half (float16[n, 8] x) => (float16[n, 8] y) {
        floor = Cast<to = 10>(lowest)
        kept = Max(x, floor)
        grown = Mul(kept, large)
        squares = Mul(grown, grown)
        y = Div(squares, larger)
    }"""
    return from_text(text, lowest=np.float32(-3e38), large=np.float16(1000), larger=np.float16(60000))


def perceptron(dtype=np.float32, name="float"):
    text = f"""
    net ({name}[n, 96] x) => ({name}[n, 80] y, int64[n] best) {{
        first = Gemm(x, a, bias)
        active = Relu(first)
        second = MatMul(active, b)
        y = Relu(second)
        best = ArgMax<axis = 1, keepdims = 0>(second)
    }}"""
    shapes = {"a": (96, 128), "b": (128, 80), "bias": (128,)}
    return from_text(text, **{key: normal(*shape, dtype=dtype, scale=0.1) for key, shape in shapes.items()})


def test_a_sound_model_passes_at_every_edge():
    report = supple.verify(encoder())
    assert (bool(report), report.ok, report.first_bad_node) == (True, True, None)
    shapes = [tuple(trial["inputs"][0]["shape"]) for trial in report["trials"]]
    assert {(1, 16), (1, 1), (3, 19), (1, 131), (0, 16), (1, 0)} <= set(shapes)
    assert {trial["status"] for trial in report["trials"]} == {"passed"}
    assert all(0 < each["relative_tolerance"] < 1e-3 for each in report["trials"][0]["outputs"])
    assert str(report).endswith("OK")


def test_given_inputs_and_sizes_are_kept():
    report = supple.verify(encoder(), encoder_feeds(2, 7), edges=False)
    assert [(each["name"], each["inputs"][0]["shape"]) for each in report["trials"]] == [("given", [2, 7])]
    trials = supple.verify(encoder(), sizes={"length": 5})["trials"]
    assert len(trials) > 1 and {trial["inputs"][0]["shape"][1] for trial in trials} == {5}


def test_an_overflow_is_laid_at_the_node_where_it_matters():
    report = supple.verify(overflowing())
    assert (bool(report), report.first_bad_node, report["fault"]["kind"]) == (
        False,
        "make_squares",
        "not finite",
    )
    assert report["fault"]["at_node"]["worst"]["actual"] == "inf"
    small = onnx.load(report["fault"]["model"])
    assert [node.name for node in small.graph.node] == ["make_squares"]
    assert np.isinf(supple.compile(small).run(dict(np.load(report["fault"]["inputs"])))["squares"]).any()


def test_a_nan_that_the_reference_has_too_is_no_fault():
    assert supple.verify(from_text("f (float[n] x) => (float[n] y) { y = Log(x) }"))


def test_a_mask_may_overflow_to_minus_infinity():
    text = "f (float16[n] x) => (float16[n] y) { low = Cast<to = 10>(lowest)  y = Add(x, low) }"
    assert supple.verify(from_text(text, lowest=np.float32(-3e38)))


def test_nodes_that_share_a_name_are_told_apart():
    model = overflowing()
    for node in model.graph.node:
        node.name = "same"
    assert onnx.load(supple.verify(model)["fault"]["model"]).graph.node[0].output == ["squares"]


@pytest.mark.parametrize("last", ["Add(x, smaller)", "Identity(smaller)"])
def test_a_fault_among_weights_is_laid_there(last):
    text = "f (float16[5000] x) => (float16[5000] y) { squares = Mul(w, w)  smaller = Div(squares, w)"
    report = supple.verify(from_text(f"{text} y = {last} }}", w=np.full(5000, 1000, np.float16)))
    assert (report.first_bad_node, report["fault"]["nodes"]) == (
        "make_squares",
        ['node "make_squares" (Mul)'],
    )


def test_an_overflow_that_leaves_a_gradient_finite_is_found():
    text = "f (float[n] x) => (float[n] y) { e = Exp(x)  sum = Add(e, one)  y = Log(sum) }"
    report = supple.verify(from_text(text, one=np.float32(1)), {"x": np.float32([200])}, gradients=True)
    assert report.first_bad_node == "make_e"


def test_a_node_of_a_branch_or_of_a_function_is_named():
    branch = """
    f (float16[n] x, bool yes) => (float16[n] y) {
        y = If(yes) <
            then_branch = g () => (float16[n] a) { a = Neg(x) },
            else_branch = h () => (float16[n] b) { [inner] b = Exp(x) }
        >
    }"""
    inputs = {"x": np.float16([1, 20]), "yes": np.array(False)}
    assert supple.verify(from_text(branch), inputs, repro=None).first_bad_node == "make_y"
    call = onnx.parser.parse_model("""
    <ir_version: 9, opset_import: ["" : 20, "own" : 1]>
    f (float16[n] x) => (float16[n] y) { z = Neg(x)  [caller] y = own.Grow(z) }
    <domain: "own", opset_import: ["" : 20]>
    Grow (a) => (b) { b = Exp(a) }""")
    assert supple.verify(call, {"x": np.float16([-20])}).first_bad_node == "caller"


def test_the_tolerance_follows_the_dtype_and_the_length_of_a_sum():
    def tolerance(name, length):
        model = from_text(f"f ({name}[n] x) => ({name}[1] y) {{ y = ReduceSum(x) }}")
        values = np.full(
            length, 0.1, {"float": np.float32, "double": np.float64, "float16": np.float16}[name]
        )
        report = supple.verify(model, {"x": values}, edges=False)
        assert report.ok
        return report["trials"][0]["outputs"][0]["relative_tolerance"]

    assert tolerance("double", 4000) < 1e-12 < tolerance("float", 4) < tolerance("float", 4000) < 1e-4
    assert 1e-3 < tolerance("float16", 4000) < 2e-2


def test_an_index_is_computed_as_written():
    text = """
    buckets (float[n] x) => (int64[n] y) {
        ratio = Div(x, eight)
        logarithm = Log(ratio)
        share = Div(logarithm, range)
        scaled = Mul(share, eight)
        y = Cast<to = 7>(scaled)
    }"""
    model = from_text(text, eight=np.float32(8), range=np.float32(np.log(16)))
    report = supple.verify(model, {"x": np.float32([16, 32, 64])}, edges=False)
    assert (report.ok, report["trials"][0]["outputs"][0]["undecided"]) == (True, 0)


@pytest.mark.parametrize("seed", range(3))
def test_decisions_that_rounding_tips_raise_no_alarm(seed):
    text = """
    f (float[n, 64] x) => (float[n, 64] y, int64[2, k] places, uint8[n, 64] codes) {
        product = MatMul(x, w)
        codes, scale, zero = DynamicQuantizeLinear(product)
        grown = Mul(product, large)
        y = Floor(grown)
        positive = Greater(product, nothing)
        places = NonZero(positive)
    }"""
    model = from_text(text, w=normal(64, 64), large=np.float32(3000), nothing=np.float32(0))
    assert supple.verify(model, sizes={"n": 500}, seed=seed)


@pytest.mark.parametrize("precision", ["int8", "float16", "bfloat16"])
def test_a_lower_precision_passes_and_its_error_is_told(precision):
    report = supple.verify(perceptron(), precision=precision, sizes={"n": 300})
    output = report["trials"][0]["outputs"][0]
    assert (report.ok, report["precision"]) == (True, precision)
    assert 1e-4 < output["relative_error"] < output["relative_tolerance"] < 30 * output["relative_error"]


@pytest.mark.parametrize(("dtype", "name"), [(np.float16, "float16"), (ml_dtypes.bfloat16, "bfloat16")])
def test_a_model_of_16_bits_passes(dtype, name):
    assert supple.verify(perceptron(dtype, name), sizes={"n": 300})


@pytest.mark.parametrize("path", KERNELS, ids=lambda path: path.stem)
def test_every_example_kernel_passes(path):
    assert supple.verify(path)


def test_gradients_are_held_to_the_reference_and_to_finite_differences():
    report = supple.verify(encoder(), gradients=True)
    first = report["trials"][0]
    assert report.ok
    assert [output["name"] for output in first["outputs"]] == ["grad_mask", "grad_table", "grad_weight"]
    assert first["slopes"]["derived"] == pytest.approx(first["slopes"]["measured"], rel=1e-4)
    cube = supple.kernel("def cube(x: f32[N]) -> (y: f32[N]) {\n y[i] = x[i] * x[i] * x[i]\n}")
    second = supple.verify(supple.grad(cube), gradients="x")
    assert (second.ok, second["gradient"]) == (True, True) and second["trials"][0]["slopes"]


def test_random_numbers_sequences_and_specialised_models_pass():
    noisy = from_text("f (float[n] x) => (float[n] y) { r = RandomNormalLike(x)  y = Add(x, r) }")
    assert supple.verify(noisy)
    text = (
        "f (seq(float[n]) parts, int64[1] axes) => (float[a, b] y) { x = ConcatFromSequence<axis = 0>(parts)"
    )
    model = from_text(text + " y = Unsqueeze(x, axes) }")
    report = supple.verify(model, {"parts": [normal(3), normal(2)], "axes": np.array([1])})
    assert (report.ok, report["trials"][0]["outputs"][0]["shape"]) == (True, [5, 1])


def test_a_compiled_models_own_options_are_verified():
    text = """
    f (float[batch, past, 4] before, float[batch, length, 4] x)
        => (float[batch, 1, 4] y, float[batch, all, 4] after) {
        after = Concat<axis = 1>(before, x)
        y = ReduceSum(after, axis)
    }"""
    stateful = supple.compile(from_text(text, axis=np.array([1])), state={"before": "after"})
    assert [output["name"] for output in supple.verify(stateful)["trials"][0]["outputs"]] == ["y", "after"]
    assert supple.verify(stateful)
    assert supple.verify(supple.compile(encoder(), padding_mask="mask"), encoder_feeds(3, 9))


def test_other_judges_and_another_device():
    for options in [{"against": "onnxruntime"}, {"against": "cpu", "device": "opencl"}]:
        report = supple.verify(encoder(), encoder_feeds(2, 5), edges=False, **options)
        assert (report.ok, report["against"]) == (True, options["against"])
    assert report["device"] == "opencl:0"


def test_a_disagreement_with_onnx_runtime_is_located():
    """Its maximum drops a NaN, which the specification's keeps."""
    text = "f (float[n, 3] x) => (float[n, 1] y) { a = Neg(x)  b = ReduceMax(a, axis)  y = Abs(b) }"
    inputs = {"x": np.float32([[1, np.nan, 2], [np.nan, 1, 2], [1, 2, np.nan]])}
    report = supple.verify(from_text(text, axis=np.array([1])), inputs, against="onnxruntime", edges=False)
    assert report.first_bad_node == "make_b"
    assert "ONNX Runtime does not" in report["fault"]["note"]


def test_stored_code_is_held_to_its_source(command):
    command.text("compile", "encoder.onnx", "-o", "encoder.supple")
    assert command.json("verify", "encoder.supple", "--source", "encoder.onnx")["ok"]
    assert "--source" in command.error("verify", "encoder.supple")
    other = encoder()
    other.graph.initializer[-1].CopyFrom(onnx.numpy_helper.from_array(normal(24, 24), "weight"))
    report = supple.verify(supple.load("encoder.supple"), source=other)
    assert (report.ok, report.first_bad_node) == (False, None)
    assert "made from another model" in report["fault"]["note"]


def test_the_command_exits_with_1_on_a_fault_and_saves_what_shows_it(command):
    assert command.text("verify", "encoder.onnx").endswith("OK\n")
    model = overflowing()
    model.graph.node[3].name = name = 'a "b"\n<script>'
    flags = ["--json", "--dim", "n=3", "--shape", "x=n<=9,8"]
    result = subprocess.run([PROGRAM, "verify", command.save(model), *flags], capture_output=True)
    report = json.loads(result.stdout)
    assert (result.returncode, report["ok"], report["first_bad_node"]) == (1, False, name)
    again = subprocess.run([PROGRAM, *report["fault"]["command"][1:]], capture_output=True)
    assert again.returncode == 1
    assert rb'node "a \"b\"\x0a<script>" (Mul)' in again.stdout


def test_a_fault_is_still_reported_where_nothing_can_be_saved():
    Path("taken").write_text("mine")
    report = supple.verify(overflowing(), repro="taken")
    assert (report.first_bad_node, report["fault"]["model"]) == ("make_squares", None)
    assert "taken" in report["fault"]["unsaved"] and Path("taken").read_text() == "mine"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"against": "pytorch"}, "against must be one of reference, cpu, onnxruntime"),
        ({"inputs": {"idz": np.zeros(1)}}, 'unknown input "idz"'),
        ({"inputs": {"ids": np.zeros((1, 2))}}, 'input "ids": the dtype is float64'),
        ({"inputs": {"ids": np.full((1, 2), 99)}}, "out of range"),
        ({"inputs": {"mask": np.ones((1, 2))}}, 'input "mask": the dtype is float64'),
        ({"inputs": [1]}, "inputs must be a dict"),
        ({"sizes": {"width": 3}}, 'unknown size "width"'),
        ({"sizes": {"batch": -1}}, "not negative"),
        ({"gradients": "ids"}, "only floats have gradients"),
        ({"gradients": True, "against": "onnxruntime"}, "computes no gradients"),
        ({"target": ["host", "aarch64"]}, "one device and one target"),
        ({"target": "aarch64"}, "aarch64"),
    ],
)
def test_a_mistake_is_named(arguments, message):
    with pytest.raises(supple.Error, match=message):
        supple.verify(encoder(), **arguments)
