"""Code for CPUs that this machine is not, under qemu-user, which traps any instruction that its CPU lacks."""

import numpy as np
import pytest
import supple
from programs import (
    ARM_PREFIX,
    attempt,
    build_library_runner,
    emulator,
    library_outputs,
    outputs_of,
    prefix,
)
from toy_models import assert_encodes, decoder, encoder, encoder_feeds

from tests.differential.emulated import check_official_case, check_random_graph, official_cases
from tests.onnx.official_cases import name_of
from tests.onnx.support import assert_same, build, noise, random_feeds

OLDEST = [("aarch64", "cortex-a53"), ("x86-64", "Nehalem")]
CPUS = [*OLDEST, ("aarch64+dotprod", "neoverse-n1"), ("x86-64", "qemu64"), ("x86-64-v2", "Nehalem")]
NETWORK = """
    wide = Conv<pads = [1, 1, 1, 1]>(x, first)
    smooth = Gelu(wide)
    mixed = Conv<pads = [1, 1, 1, 1]>(smooth, second)
    each = Conv<group = 32, strides = [2, 2]>(mixed, depthwise)
    pooled = MaxPool<kernel_shape = [2, 2]>(each)
    last = Transpose<perm = [0, 2, 3, 1]>(pooled)
    projected = MatMul(last, weight)
    y = LayerNormalization(projected, scale)
"""
WEIGHTS = {
    "first": noise(32, 3, 3, 3) / 5,
    "second": noise(32, 32, 3, 3) / 16,
    "depthwise": noise(32, 1, 3, 3),
    "weight": noise(32, 70),
    "scale": noise(70),
}


def executable(source, target, folder, **options):
    supple.compile(source, target=[target], **options).save(folder / "it", emit="executable")
    return folder / "it"


@pytest.mark.parametrize(("target", "cpu"), CPUS)
@pytest.mark.parametrize("precision", [None, "int8", "float16", "bfloat16"])
def test_a_network_gives_the_host_s_results(target, cpu, precision, tmp_path):
    source = build("float[a, 3, b, c] x", NETWORK, **WEIGHTS)
    program, host = executable(source, target, tmp_path, precision=precision), supple.compile(source)
    for shape in [(1, 3, 5, 5), (2, 3, 23, 30)]:
        outputs = outputs_of([*emulator(cpu), program, "--threads=2"], {"x": noise(*shape)}, tmp_path)
        assert_same(outputs["y"], host(noise(*shape)), atol=0.15 if precision else 1e-4)


@pytest.mark.parametrize(("target", "cpu"), CPUS)
def test_attention_and_products_of_bytes(target, cpu, tmp_path):
    weight = np.random.default_rng(0).integers(-128, 128, (300, 37), np.int8)
    product = build("uint8[a, 300] x", "y = MatMulInteger(x, w)", w=weight)
    x = np.random.default_rng(1).integers(0, 256, (21, 300), np.uint8)
    feeds = random_feeds(decoder(), {"batch": 2, "past": 19, "length": 13, "n": 5})
    for source, given in [(product, {"x": x}), (decoder(), feeds)]:
        outputs = outputs_of([*emulator(cpu), executable(source, target, tmp_path)], given, tmp_path)
        for name, expected in supple.compile(source).run(given).items():
            assert_same(outputs[name], expected)


@pytest.mark.parametrize(("target", "cpu"), OLDEST)
@pytest.mark.parametrize("case", official_cases()[::24], ids=name_of)
def test_official_case(case, target, cpu, tmp_path):
    check_official_case(case, target, cpu, tmp_path)


@pytest.mark.parametrize(("target", "cpu"), OLDEST)
@pytest.mark.parametrize("seed", range(15))
def test_random_graph(seed, target, cpu, tmp_path):
    check_random_graph(seed, target, cpu, tmp_path)


def test_one_file_runs_on_every_cpu(tmp_path):
    targets = ["x86-64-v4", "aarch64+dotprod", "x86-64", "x86-64-v3", "aarch64"]
    supple.compile(encoder(), target=targets).save(tmp_path / "it.supple")
    feeds = encoder_feeds(3, 11)
    for root, cpu in [(ARM_PREFIX, "cortex-a53"), (prefix(), "Nehalem"), (prefix(), "Haswell")]:
        program = [*emulator(cpu), root / "bin/supple-run", tmp_path / "it.supple"]
        assert_encodes(outputs_of(program, feeds, tmp_path), feeds)


def test_a_library_runs_on_arm(tmp_path):
    model, feeds = supple.compile(encoder(), target=["aarch64"]), encoder_feeds(3, 11)
    model.save(tmp_path / "libit.so", emit="library")
    runner = build_library_runner(tmp_path / "libit.so", "it", compiler="aarch64-linux-gnu-gcc")
    assert_encodes(library_outputs([*emulator("cortex-a53"), runner], model, feeds, tmp_path), feeds)


@pytest.mark.parametrize(
    ("target", "cpu", "missing"),
    [
        ("x86-64-v3", "Nehalem", "avx2, fma, bmi, bmi2, f16c"),
        ("x86-64-v4", "Haswell", "avx512f"),
        ("x86-64-v2", "qemu64", "sse4.2"),
        ("aarch64+dotprod", "cortex-a53", "dotprod"),
    ],
)
def test_a_missing_feature_is_named(target, cpu, missing, tmp_path):
    result = attempt(*emulator(cpu), executable(encoder(), target, tmp_path))
    assert result.returncode == 2
    assert f"needs {missing}" in result.stderr
