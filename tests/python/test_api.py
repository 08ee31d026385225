import gc
import os
import re
import subprocess
import sys
from pathlib import Path
from types import MappingProxyType

import numpy as np
import onnx
import pytest
import supple
from toy_models import WIDTH, assert_encodes, encoder, encoder_feeds, from_text, transposer


@pytest.fixture(scope="module")
def model():
    return supple.compile(encoder())


@pytest.mark.parametrize("form", [str, Path, Path.read_bytes, onnx.load], ids=lambda form: form.__name__)
def test_every_form_of_a_model_compiles(form, tmp_path):
    path = tmp_path / "modèle 1.onnx"
    onnx.save(encoder(), path)
    feeds = encoder_feeds(2, 5)
    assert_encodes(supple.compile(form(path)).run(feeds), feeds)


def test_the_signature_is_symbolic(model):
    assert model.inputs == (
        supple.TensorSpec("ids", np.dtype("int64"), ("batch", "length")),
        supple.TensorSpec("mask", np.dtype("float32"), ("batch", "length")),
    )
    assert [spec.shape for spec in model.outputs] == [("batch", "length", WIDTH), ("batch", WIDTH)]
    assert repr(model) == (
        "<supple.Model (ids: int64[batch, length], mask: float32[batch, length])"
        " -> (tokens: float32[batch, length, 24], pooled: float32[batch, 24])>"
    )


def test_calls_by_position_and_by_name_agree(model):
    feeds = encoder_feeds(3, 4)
    tokens, pooled = model(feeds["ids"], feeds["mask"])
    assert_encodes({"tokens": tokens, "pooled": pooled}, feeds)
    assert_encodes(model.run(MappingProxyType(dict(reversed(feeds.items())))), feeds)


def test_no_shape_compiles_anything():
    before = supple.stats()
    model = supple.compile(encoder())
    after = supple.stats()
    assert after["compilations"] == before["compilations"] + 1
    assert after["compiled_ops"] > before["compiled_ops"]
    assert (after["cache_hits"], after["fallback_ops"]) == (before["cache_hits"], before["fallback_ops"])
    for batch, length in [(1, 1), (0, 3), (2, 0), (1, 257), (7, 13), (16, 64)]:
        feeds = encoder_feeds(batch, length)
        assert_encodes(model.run(feeds), feeds)
    assert supple.stats() == after


@pytest.mark.parametrize("shape", ["2, n<=8", (2, "n<=8")])
def test_shapes_fixes_and_bounds_sizes(shape):
    model = supple.compile(transposer(), shapes={"x": shape})
    assert model.inputs[0].shape == (2, "n")
    assert model(np.ones((2, 8), np.float32)).shape == (8, 2)
    for wrong in [(3, 8), (2, 9)]:
        with pytest.raises(supple.InputError, match='"x"'):
            model(np.ones(wrong, np.float32))


def test_threads_default_to_the_usable_cpus(model):
    assert 1 <= model.threads <= len(os.sched_getaffinity(0))
    assert supple.compile(transposer(), threads=3).threads == 3


def test_outputs_belong_to_the_caller():
    model = supple.compile(encoder())
    feeds = encoder_feeds(2, 9)
    kept = model.run(feeds)
    for array in model.run(encoder_feeds(2, 9, seed=1)).values():
        array.fill(-1)
    del model
    gc.collect()
    assert_encodes(kept, feeds)


def test_an_output_shares_memory_with_no_input_weight_or_other_output():
    text = """
    aliases (float[n] x) => (float[n] a, float[n] b, float[3] c) {
        a = Identity(x)
        b = Identity(x)
        c = Identity(weight)
    }"""
    model = supple.compile(from_text(text, weight=np.ones(3, np.float32)))
    x = np.ones(3, np.float32)
    outputs = model(x)
    for output in outputs:
        output += 1
    assert [array.tolist() for array in (x, *outputs, *model(x))] == [[n] * 3 for n in (1, 2, 2, 2, 1, 1, 1)]


@pytest.mark.parametrize("external", [False, True])
def test_the_source_may_be_overwritten_after_compiling(external, tmp_path):
    onnx.save(encoder(), tmp_path / "model.onnx", save_as_external_data=external, location="weights")
    model = supple.compile(tmp_path / "model.onnx")
    assert str(tmp_path) not in Path("/proc/self/maps").read_text()
    feeds = encoder_feeds(2, 5)
    for path in tmp_path.iterdir():
        path.write_bytes(bytes(path.stat().st_size))
        assert_encodes(model.run(feeds), feeds)
        path.write_bytes(b"")
        assert_encodes(model.run(feeds), feeds)


def test_odd_names_stay_as_they_are():
    names = ('in "%s" {0}\n', "größe\\")
    model = supple.compile(transposer(shape=("a b", "{}"), names=names))
    assert model.inputs[0].name == names[0]
    assert list(model.run({names[0]: np.ones((1, 2), np.float32)})) == [names[1]]
    with pytest.raises(supple.InputError, match=re.escape(r'"in \"%s\" {0}')):
        model(np.ones(2, np.float32))


def test_a_name_need_not_be_utf8():
    model = supple.compile(transposer(names=("x@", "y")).SerializeToString().replace(b"x@", b"x\xff"))
    assert model.run({model.inputs[0].name: np.ones((1, 2), np.float32)})["y"].shape == (2, 1)


def test_importing_loads_no_framework():
    program = "import sys, supple; print(supple.__version__, *sys.modules)"
    package_root = Path(supple.__file__).parents[1]
    version, *modules = subprocess.check_output(
        [sys.executable, "-c", program], cwd=package_root, text=True
    ).split()
    assert f'\nversion = "{version}"\n' in (package_root.parent / "pyproject.toml").read_text()
    assert not {"onnx", "onnxruntime", "torch", "tensorflow", "jax", "ml_dtypes"} & set(modules)
