"""A file that is not a model is named for what it is."""

import gzip
import io
import pickle
import tarfile
import zipfile

import numpy as np
import onnx
import pytest
import supple

from tests.onnx.support import build, floats

MODEL = build("float[a] x", "y = Neg(x)")
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0f" * 32 + b"\nsize 90387606\n"


def written_by(write):
    stream = io.BytesIO()
    write(stream)
    return stream.getvalue()


def zipped(name):
    def write(stream):
        with zipfile.ZipFile(stream, "w") as archive:
            archive.writestr(name, b"content")

    return written_by(write)


def write_tar(stream):
    with tarfile.open(fileobj=stream, mode="w") as archive:
        archive.addfile(tarfile.TarInfo("model.onnx"))


def safetensors(header):
    return len(header).to_bytes(8, "little") + header + bytes(4)


FILES = {
    "Git LFS pointer.*git lfs pull": LFS_POINTER,
    "HTML.*/resolve/": b"\n<!DOCTYPE html>\n<html><body>model.onnx at main</body></html>",
    "XML page": b'<?xml version="1.0"?><Error><Code>AccessDenied</Code></Error>',
    "a PyTorch checkpoint: .*torch.onnx.export": zipped("archive/data.pkl"),
    "a PyTorch checkpoint: load": pickle.dumps(0x1950A86A20F9469CFC6C, protocol=2),
    "pickle": pickle.dumps({"weight": [1.0]}),
    "zip archive": zipped("model.onnx"),
    "safetensors": safetensors(b'{"w":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}}'),
    "GGUF": b"GGUF\x03\0\0\0" + bytes(16),
    "ORT-format": b"\x14\0\0\0ORTM" + bytes(16),
    "TFLite": b"\x1c\0\0\0TFL3" + bytes(16),
    "HDF5": b"\x89HDF\r\n\x1a\n" + bytes(16),
    "gzip": gzip.compress(MODEL.SerializeToString()),
    "tar archive": written_by(write_tar),
    "NumPy": written_by(lambda stream: np.save(stream, floats(1))),
    "JSON": b'\xef\xbb\xbf {"error": "Invalid username or password."}',
    "text, such": b"Entry not found",
    "text.*binary": onnx.printer.to_text(MODEL).encode(),
}


@pytest.mark.parametrize("description", FILES)
def test_a_foreign_file_is_named(tmp_path, description):
    (tmp_path / "model.onnx").write_bytes(FILES[description])
    for source in [tmp_path / "model.onnx", FILES[description]]:
        with pytest.raises(supple.ModelError, match=f"not an ONNX model: it is .*{description}"):
            supple.compile(source)


def test_a_model_that_holds_a_foreign_mark_is_a_model():
    model = build("float[a] x", "y = Neg(x)")
    model.producer_name = "ORTM"
    assert model.SerializeToString()[4:8] == b"ORTM"
    assert supple.compile(model)(floats(1)).tolist() == [-1]
