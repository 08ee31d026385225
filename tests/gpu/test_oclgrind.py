"""Oclgrind simulates a GPU: it sees races and bad accesses, and counts what kernels load."""

import re
import subprocess

import onnx
import pytest
from command import PROGRAM

from tests.gpu.running import run_on_oclgrind
from tests.gpu.schedules import HEADS, attention
from tests.onnx.support import build


def test_no_schedule_has_a_race_or_a_bad_access():
    assert "pass on opencl" in run_on_oclgrind("-m", "tests.gpu.conformance", "--schedules", "--small").stdout


def loaded_floats(model, folder, **sizes):
    """What the one launch of a call loads from global memory."""
    onnx.save(model, folder / "model.onnx")
    dims = [f"--dim={name}={size}" for name, size in sizes.items()]
    command = ["oclgrind", "--inst-counts", PROGRAM, "run", folder / "model.onnx", "--device=opencl", *dims]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    (count,) = re.findall(r"load global \(([\d,]+) bytes\)", text)
    return int(count.replace(",", "")) // 4


@pytest.mark.parametrize(
    ("rows", "columns", "depth", "tile"), [(384, 1024, 48, 128), (128, 768, 64, 64), (64, 64, 128, 32)]
)
def test_a_product_loads_what_its_tile_predicts(tmp_path, rows, columns, depth, tile):
    model = build(f"float[m, {depth}] a, float[{depth}, {columns}] b", "y = MatMul(a, b)")
    assert loaded_floats(model, tmp_path, m=rows) == 2 * rows * columns * depth // tile


@pytest.mark.parametrize(("batch", "length", "tile"), [(5, 64, 32), (1, 64, 8)])
def test_attention_loads_what_its_tile_predicts(tmp_path, batch, length, tile):
    operand = batch * 2 * length * 64
    assert loaded_floats(attention(HEADS), tmp_path, b=batch, m=length, n=length) == operand * (
        1 + 2 * length // tile
    )


@pytest.mark.slow
def test_no_operator_or_random_graph_has_a_race_or_a_bad_access():
    # Optimised code may call intrinsics that Oclgrind lacks.
    run_on_oclgrind(
        "-m", "tests.gpu.conformance", "--nodes=5", "--graphs=100", OCLGRIND_BUILD_OPTIONS="-cl-opt-disable"
    )
