"""CUDA without a GPU: NVRTC compiles the kernels, and a mock of the driver runs them and the host's code."""

import onnx
import pytest
import supple
from toy_models import encoder, encoder_feeds

from tests.gpu.running import report, run_on_mock, spills
from tests.gpu.schedules import CASES
from tests.onnx.official_cases import passing_cases


@pytest.mark.parametrize(
    ("name", "target", "flags"),
    [
        ("convolution", "cuda:sm_80", []),
        ("first convolution", "cuda:sm_90", ["--precision=float16"]),
        ("attention", "cuda:sm_90", []),
        ("layer norm", "cuda:sm_90", []),
        ("best few", "cuda:sm_80", []),
        ("bytes", "cuda:sm_90", []),
        ("float16 weights", "cuda:sm_80", ["--precision=float16"]),
    ],
)
def test_nvrtc_compiles_without_spills(tmp_path, name, target, flags):
    onnx.save(CASES[name].model, tmp_path / "model.onnx")
    assert set(spills(tmp_path / "model.onnx", target, *flags).values()) == {0}


def test_code_for_another_machine_is_saved_with_its_ptx(tmp_path):
    # No GPU is that late.
    model = supple.compile(encoder(), target="cuda:sm_121")
    model.save(tmp_path / "it.supple")
    assert all(mark in (tmp_path / "it.supple").read_bytes() for mark in (b".target sm_121", b"\x7fELF"))
    assert report("explain", tmp_path / "it.supple")["targets"][0]["target"] == "cuda:sm_121"
    with pytest.raises(supple.DeviceError, match=r"no CUDA device|compiled for sm_121"):
        model.run(encoder_feeds(1, 1))


def test_warps_and_tensor_cores_on_the_mock():
    names = ["layer norm", "sum of columns", "masked attention", "bfloat16 weights", "float16 operands"]
    result = run_on_mock(
        "-m", "tests.gpu.conformance", "--device=cuda", "--schedules", "--small", "--only", *names
    )
    assert result.stdout == "5 of 5 pass on cuda\n"


def test_graphs_can_be_turned_off(monkeypatch):
    monkeypatch.setenv("SUPPLE_CUDA_GRAPHS", "0")
    script = """
from tests.gpu.mock_cuda.checks import *
model = supple.compile(CHAIN, device="cuda")
for _ in range(4):
    model(noise(2, 8))
print(count("launches"), count("graph_launches"))"""
    assert run_on_mock("-c", script).stdout == "32 0\n"


def test_the_runtime_on_the_mock():
    assert (
        " passed"
        in run_on_mock("-m", "pytest", "-q", "-p", "no:cacheprovider", "tests/gpu/mock_cuda/checks.py").stdout
    )


@pytest.mark.slow
def test_every_schedule_and_a_share_of_the_rest_on_the_mock():
    run_on_mock("-m", "tests.gpu.conformance", "--device=cuda", "--schedules", "--nodes=20", "--graphs=50")


@pytest.mark.slow
def test_nvrtc_compiles_every_operator_for_the_oldest_gpu():
    for case in passing_cases():
        assert supple.compile(case.model, target="cuda:sm_75").targets in [(), ("cuda:sm_75",)]
