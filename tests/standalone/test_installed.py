"""Programs in C and C++, built against an installation as a user would."""

import json
import os
import subprocess
import sys

import numpy as np
import onnx
import pytest
import supple
from programs import CHECKOUT, attempt, build_program, needed_libraries, output_of, prefix
from tokenizers import Tokenizer, models, pre_tokenizers
from toy_models import VOCABULARY, decoder, encoder, transposer

from tests.onnx.support import build, noise

PROGRAMS = CHECKOUT / "tests/standalone/programs"
TABLE = noise(VOCABULARY, 8)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """Moved after it was installed."""
    folder = tmp_path_factory.mktemp("installed")
    subprocess.run(
        ["cmake", "--install", prefix(), "--prefix", folder / "first"], check=True, capture_output=True
    )
    return (folder / "first").rename(folder / "second")


@pytest.fixture(scope="module")
def examples(installed):
    folder = installed.with_name("examples")
    configure = ["cmake", "-S", CHECKOUT / "examples", "-B", folder, f"-DCMAKE_PREFIX_PATH={installed}"]
    subprocess.run(configure, check=True, capture_output=True)
    subprocess.run(["cmake", "--build", folder], check=True)
    return folder


def pkg_config(installed, *words):
    environment = os.environ | {"PKG_CONFIG_PATH": str(installed / "lib/pkgconfig")}
    flags = subprocess.check_output(["pkg-config", "--cflags", "--libs", *words], env=environment, text=True)
    return [*flags.split(), f"-Wl,-rpath,{installed / 'lib'}"]


def saved(source, folder, **options):
    supple.compile(source, **options).save(folder / "model.supple")
    return folder / "model.supple"


def embedder():
    inputs = "int64[b, n] attention_mask, int64[b, n] input_ids"
    return build(inputs, "y = Gather(table, input_ids)", table=TABLE)


def embedding(ids):
    return TABLE[ids].sum(0) / np.linalg.norm(TABLE[ids].sum(0))


def test_the_runtime_is_small_and_exports_only_its_api(installed):
    library = installed / "lib/libsupple_runtime.so"
    assert library.stat().st_size < 1_000_000
    assert needed_libraries(library) == []
    exported = subprocess.check_output(
        ["nm", "--dynamic", "--defined-only", "-j", library], text=True
    ).split()
    header = (installed / "include/supple/supple.h").read_text()
    assert len(exported) > 20
    assert [name for name in exported if f" {name}(" not in header] == []


def test_the_installed_command_emits(installed, tmp_path):
    onnx.save(encoder(), tmp_path / "model.onnx")
    output_of(
        installed / "bin/supple",
        "compile",
        tmp_path / "model.onnx",
        "--emit=executable",
        "-o",
        tmp_path / "it",
    )
    assert "pooled" in output_of(tmp_path / "it")


def test_a_program_compiles_and_saves(installed, tmp_path):
    program = build_program(
        PROGRAMS / "compile_and_run.cpp", tmp_path / "it", *pkg_config(installed, "supple")
    )
    onnx.save(transposer(), tmp_path / "model.onnx")
    printed = output_of(program, tmp_path / "model.onnx", tmp_path / "model.supple")
    assert printed == '1 4 2 5 3 6 input "x": dimension 0 is 3, but the model takes 2'


def test_a_static_program_needs_no_library(installed, tmp_path):
    flags = ["-static", *pkg_config(installed, "--static", "supple_runtime")]
    program = build_program(CHECKOUT / "examples/embed.c", tmp_path / "embed", *flags)
    printed = output_of(program, saved(embedder(), tmp_path), "4")
    np.testing.assert_allclose(np.float32(printed.split()), embedding([4]), 1e-5)


@pytest.mark.parametrize(
    ("source", "options", "size"),
    [
        (build("float[n] x", "y = Relu(x)"), {}, 4),
        (encoder(), {}, 200),
        (build("float[n] x", "y = NonZero(x)"), {}, 9),
        (
            build("float[n] x, float[n] old", "new = Sin(old) y = Add(x, new)", "y, new"),
            {"state": {"old": "new"}},
            9,
        ),
        (decoder(), {"state": "auto"}, 1),
    ],
    ids=["one op", "threads", "sizes from data", "replaced state", "growing state"],
)
def test_a_warm_call_allocates_nothing(installed, tmp_path, source, options, size):
    flags = pkg_config(installed, "supple_runtime")
    program = build_program(PROGRAMS / "count_allocations.c", tmp_path / "count", *flags)
    cold, warm = map(int, output_of(program, saved(source, tmp_path, **options), str(size)).split())
    assert (cold > 0, warm) == (True, 0)


def test_the_c_example_embeds(examples, tmp_path):
    path = saved(embedder(), tmp_path)
    printed = output_of(examples / "embed", path, "3", "1", "4")
    np.testing.assert_allclose(np.float32(printed.split()), embedding([3, 1, 4]), 1e-5)
    assert "out of range" in attempt(examples / "embed", path, "999").stderr


def test_the_cxx_example_classifies(examples, tmp_path):
    path = saved(build("float[1, 3, h, w] x", "means = GlobalAveragePool(x) y = Flatten(means)"), tmp_path)
    (tmp_path / "blue.ppm").write_bytes(b"P6\n# A comment\n5 2 255\n" + bytes([10, 90, 255]) * 10)
    (tmp_path / "labels").write_text("red\ngreen\nblue\n")
    printed = output_of(examples / "classify", path, tmp_path / "blue.ppm", tmp_path / "labels")
    assert [line.split()[-1] for line in printed.splitlines()] == ["blue", "green", "red"]
    assert needed_libraries(examples / "classify") == []
    assert "not a binary PPM" in attempt(examples / "classify", path, tmp_path / "labels").stderr


def test_the_service_embeds(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [str(CHECKOUT / "examples"), *sys.path])
    from serve import create_app

    tokenizer = Tokenizer(models.WordLevel({"?": 0, "cat": 1, "naps": 2}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    client = create_app(saved(embedder(), tmp_path), str(tmp_path / "tokenizer.json")).test_client()
    reply = client.post("/embed", json={"texts": ["cat naps", "cat", "\ud800"]})
    np.testing.assert_allclose(reply.json["embeddings"], [embedding(ids) for ids in ([1, 2], [1], [0])], 1e-5)
    for body in ["{", "[]", json.dumps({"texts": []}), json.dumps({"texts": [1]})]:
        assert client.post("/embed", data=body).status_code == 400
