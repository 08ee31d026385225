"""`supple compile`, and the files, libraries and executables that it writes."""

import ctypes
import json
import shutil
import subprocess
from pathlib import Path

import onnx
import pytest
import supple
from programs import (
    CHECKOUT,
    assert_identical,
    attempt,
    build_library_runner,
    build_program,
    library_flags,
    library_outputs,
    needed_libraries,
    output_of,
    outputs_of,
    prefix,
)
from toy_models import decoder, encoder, encoder_feeds, transposer

from tests.onnx.support import build, noise

ALL_FEEDS = [encoder_feeds(*sizes) for sizes in [(1, 1), (3, 17), (0, 4), (9, 200)]]

TWO_MODELS = """
#include <stdio.h>
#include "first.h"
#include "second.h"
#include "first.h"
int main(void) {
  supple_model* models[2];
  float values[] = {2, 3};
  if (first_load(0, 0, &models[0]) || second_load(0, 0, &models[1])) return 1;
  for (int i = 0; i < 2; ++i) {
    supple_tensor x = {.data = values, .dtype = SUPPLE_FLOAT32, .rank = 1, .shape = {2}}, y;
    if (supple_run(models[i], &x, 1, &y, 1)) return 1;
    printf("%g ", ((float*)y.data)[1]);
  }
}
"""


@pytest.fixture(scope="module")
def model():
    return supple.compile(encoder())


def test_each_form_gives_the_results_of_the_process(model, command, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("PATH", "")  # No compiler and no linker.
        for kind, name in [("model", "it.supple"), ("library", "libit.so"), ("executable", "it")]:
            command.text("compile", "encoder.onnx", "-o", name, "--emit", kind)
    (tmp_path / "encoder.onnx").unlink()
    assert needed_libraries("it") == needed_libraries("libit.so") == []
    runner = build_library_runner(tmp_path / "libit.so", "it")
    for feeds in ALL_FEEDS:
        expected = model.run(feeds)
        assert_identical(outputs_of([prefix() / "bin/supple-run", "it.supple"], feeds, tmp_path), expected)
        assert_identical(outputs_of(["./it"], feeds, tmp_path), expected)
        assert_identical(library_outputs([runner], model, feeds, tmp_path), expected)


def test_both_survive_strip(model, tmp_path):
    model.save(tmp_path / "it", emit="executable")
    model.save(tmp_path / "libit.so", emit="library")
    subprocess.run(["strip", tmp_path / "it", tmp_path / "libit.so"], check=True)
    runner, feeds = build_library_runner(tmp_path / "libit.so", "it"), ALL_FEEDS[1]
    assert_identical(outputs_of([tmp_path / "it"], feeds, tmp_path), model.run(feeds))
    assert_identical(library_outputs([runner], model, feeds, tmp_path), model.run(feeds))


def test_two_libraries_link_into_one_program(tmp_path):
    libraries = [tmp_path / "libfirst.so", tmp_path / "libsecond.so"]
    for library, body in zip(libraries, ["y = Neg(x)", "y = Mul(x, x)"], strict=True):
        supple.compile(build("float[n] x", body)).save(library, emit="library")
    (tmp_path / "main.c").write_text(TWO_MODELS)
    assert (
        output_of(build_program(tmp_path / "main.c", tmp_path / "main", *library_flags(*libraries)))
        == "-3 9 "
    )


@pytest.mark.parametrize(
    ("file", "name"), [("libmini-LM.v2.so.1", "mini_LM_v2"), ("3d.so", "model_3d"), ("lib.so", "lib")]
)
def test_a_library_is_named_after_its_file(model, tmp_path, file, name):
    model.save(tmp_path / file, emit="library")
    assert f"{name}_load(" in (tmp_path / f"{name}.h").read_text()
    loaded = ctypes.c_void_p()
    assert ctypes.CDLL(tmp_path / file)[f"{name}_load"](0, 0, ctypes.byref(loaded)) == 0


def test_a_library_is_a_good_guest(tmp_path):
    libraries = [tmp_path / "old.so", tmp_path / "new.so"]
    for library, body in zip(libraries, ["y = Neg(x)", "y = Mul(x, x)"], strict=True):
        supple.compile(build("float[n] x", body)).save(library, emit="library", name="it")
    source, flags = (
        CHECKOUT / "tests/standalone/programs/host_library.c",
        [f"-I{prefix()}/include", "-Wno-pedantic"],
    )
    assert output_of(build_program(source, tmp_path / "host", *flags), *libraries) == "-3 9 "


def test_names_stay_text_in_a_header(tmp_path):
    names = ("*/\n#error x\\", "y??/")
    model = supple.compile(transposer(shape=("\n#error rows\n", "\\"), names=names))
    model.save(tmp_path / "libit.so", emit="library")
    runner = build_library_runner(tmp_path / "libit.so", "it")
    outputs = library_outputs([runner], model, {names[0]: noise(2, 3)}, tmp_path)
    assert_identical(outputs, {names[1]: noise(2, 3).T})


def test_an_executable_takes_the_flags_of_run(command):
    command.text("compile", "encoder.onnx", "-o", "it.supple")
    command.text("compile", "it.supple", "-o", "it", "--emit", "executable")
    flags = ["--dim", "length=5", "--seed", "7", "--threads", "2"]
    expected = command.json("run", "encoder.onnx", *flags)
    assert (
        json.loads(output_of("./it", *flags, "--json"))
        == command.json("run", "it.supple", *flags)
        == expected
    )
    assert json.loads(output_of("./it", "--bench", "--runs", "3", "--json"))["runs"] == 3
    refused = attempt("./it", "--dim", "width=5")
    assert (refused.returncode, refused.stdout) == (2, "")
    assert refused.stderr.startswith('it: unknown size "width"')


def test_every_command_takes_a_compiled_model(command):
    targets = ["--target", "aarch64", "--target", "x86-64", "--target", "host"]
    written = command.json("compile", "encoder.onnx", "-o", "it.supple", *targets)
    assert written["files"] == [{"path": "it.supple", "bytes": Path("it.supple").stat().st_size}]
    explained = command.json("explain", "it.supple")
    assert [target["chosen_here"] for target in explained["targets"]] == [False, False, True]
    groups = command.json("explain", "encoder.onnx")["groups"]
    assert [group["sources"] for group in explained["groups"]] == [group["sources"] for group in groups]
    assert len(command.json("profile", "it.supple", "--runs", "1")["steps"]) == len(groups)
    assert command.json("bench", "it.supple", "--runs", "2")["runs"] == 2
    command.text("compile", "it.supple", "-o", "old", "--emit", "executable", "--target", "x86-64")
    assert "pooled" in output_of("./old")
    assert "runs here" in command.text("explain", "it.supple")
    assert "Softmax" in command.text("profile", "it.supple", "--runs", "1")


def test_a_model_with_state_runs_from_a_new_one(command):
    command.text("compile", command.save(decoder()), "--state", "-o", "it.supple")
    report = command.json("run", "it.supple", "--dim", "length=100")
    assert [tensor["name"] for tensor in report["inputs"] + report["outputs"]] == ["ids", "picks", "picked"]
    assert report["outputs"][0]["shape"] == [1, 2, 100, 16]
    assert command.json("bench", "it.supple", "--runs", "2")["runs"] == 2


@pytest.mark.parametrize("damage", ["weights", "code", "half", "all"])
def test_a_damaged_executable_says_so(tmp_path, damage):
    program = tmp_path / "it"
    supple.compile(build("float[n, 999] x", "y = MatMul(x, w)", w=noise(999, 99))).save(
        program, emit="executable"
    )
    data = bytearray(program.read_bytes())
    start = data.rindex(b"\x89SUPPLE\n")
    if damage in ("weights", "code"):
        data[start + 999 if damage == "weights" else -999] ^= 1
    else:
        del data[(start + len(data)) // 2 if damage == "half" else start - 64 :]
    program.write_bytes(data)
    result = attempt(program)
    assert (result.returncode, result.stdout) == (2, "")
    assert "the embedded model is damaged" in result.stderr


def test_a_file_that_is_named_as_onnx_is_never_run_as_code(command):
    command.text("compile", "encoder.onnx", "-o", "plain")
    assert command.json("run", "plain")["outputs"]
    shutil.copy("plain", "disguised.onnx")
    assert "a model that Supple has compiled" in command.error("run", "disguised.onnx")


def test_mistakes(command):
    command.text("compile", "encoder.onnx", "-o", "it.supple")
    command.save(build("float[] x", "y = Neg(x)"), "open.onnx")
    onnx.save(encoder(), "apart.onnx", save_as_external_data=True, location="weights")
    Path("mine.h").write_text("precious")
    Path("short.supple").write_bytes(Path("it.supple").read_bytes()[:-1])
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for words, message in [
        ("compile encoder.onnx", "--output is required"),
        ("compile encoder.onnx -o encoder.onnx", "would replace the model"),
        ("compile apart.onnx -o weights", "would replace the model"),
        ("run it.supple -o it.supple", "would replace the model"),
        ("profile apart.onnx --trace weights", "would replace the model"),
        ("compile encoder.onnx -o open.onnx", "named as an ONNX file"),
        ("compile encoder.onnx -o liba.so", "named as a library"),
        ("compile encoder.onnx -o libsupple_runtime.so --emit library", "not one of Supple's"),
        ("compile it.supple -o a --target aarch64", "no code for aarch64"),
        ("compile encoder.onnx -o a --emit wheel", "emit must be"),
        ("compile encoder.onnx -o a --target z80", "unknown target"),
        ("compile encoder.onnx -o a --name b", "only a library has a name"),
        ("compile encoder.onnx -o a.so --emit library --name a-b", "identifier of C"),
        ("compile encoder.onnx -o liba.a --emit library", "a shared one"),
        ("compile encoder.onnx -o libmine.so --emit library", "which Supple did not write"),
        ("compile encoder.onnx -o a --emit executable --target x86-64 --target aarch64", "one architecture"),
        ("compile encoder.onnx -o a --emit executable --stubs .", "make cross"),
        ("compile open.onnx -o a", "its rank is not declared"),
        ("compile short.supple -o a", "cut short"),
        ("run it.supple --precision int8", "compiled already"),
        ("explain it.supple --stage loop", "compiled already"),
        ("explain encoder.onnx --target x86-64 --target aarch64", "one --target"),
    ]:
        assert message in command.error(*words.split()), words
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
