"""External data files that are not what they should be."""

import ml_dtypes
import numpy as np
import onnx
import pytest
import supple

from tests.onnx.support import build


def write_model(folder, weight, offset=0):
    model = build("", "y = Cast<to=1>(w)", w=weight)
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], "weights", offset)
    data = model.graph.initializer[0].raw_data
    model.graph.initializer[0].ClearField("raw_data")
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return data


@pytest.mark.parametrize("count", [2, 5000])
@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (None, "this external data file is missing"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 20000\n", "is a Git LFS pointer"),
        (b"<!DOCTYPE html>\n<html><body>Sign in</body></html>", "is an HTML"),
    ],
)
def test_the_cause_is_named(tmp_path, contents, cause, count):
    write_model(tmp_path, np.zeros(count, np.float32))
    if contents:
        (tmp_path / "weights").write_bytes(contents)
    with pytest.raises(supple.ModelError, match=f'weights":? {cause}'):
        supple.compile(tmp_path / "model.onnx")


def test_packed_codes_past_4_gib(tmp_path):
    offset = 2**32 + 3
    data = write_model(tmp_path, np.array([-8, 7, -1]).astype(ml_dtypes.int4), offset)
    with (tmp_path / "weights").open("wb") as file:
        file.seek(offset)
        file.write(data)
    assert supple.compile(tmp_path / "model.onnx").run({})["y"].tolist() == [-8, 7, -1]
