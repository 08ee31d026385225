"""Bad input raises a supple.Error that names the cause, and harms nothing."""

import pickle
import platform

import numpy as np
import pytest
import supple
from toy_models import VOCABULARY, assert_encodes, encoder, encoder_feeds, from_text, transposer

FEEDS = encoder_feeds(2, 16)
IDS, MASK = FEEDS.values()


class RefusesDLPack:
    def __dlpack__(self, **options):
        raise BufferError("it requires a gradient")


WRONG_FEEDS = {
    "wrong name": ({"idz": IDS, "mask": MASK}, ['unknown input "idz"', 'missing input "ids"']),
    "missing": ({"ids": IDS}, ['missing input "mask"']),
    "extra": (FEEDS | {"types": IDS}, ['unknown input "types"', '"ids", "mask"']),
    "no dict": ([IDS, MASK], ["dict", "list"]),
    "dtype": (FEEDS | {"ids": IDS.astype(np.int32)}, ['"ids"', "int32", "int64"]),
    "complex": (FEEDS | {"mask": MASK.astype(np.complex64)}, ['"mask"', "complex64"]),
    "strings": (FEEDS | {"mask": MASK.astype(str)}, ['"mask"', "<U"]),
    "objects": (FEEDS | {"mask": MASK.astype(object)}, ['"mask"', "object"]),
    "date": (FEEDS | {"mask": np.datetime64(0, "s")}, ['"mask"', "datetime64"]),
    "bytes": (FEEDS | {"ids": IDS.tobytes()}, ['"ids"', "must be an array, not bytes"]),
    "list": (FEEDS | {"ids": IDS.tolist()}, ['"ids"', "list"]),
    "none": (FEEDS | {"ids": None}, ['"ids"', "NoneType"]),
    "refused": (FEEDS | {"mask": RefusesDLPack()}, ['"mask"', "requires a gradient"]),
    "rank": (FEEDS | {"mask": MASK[0]}, ['"mask"', "1", "2"]),
    "size": (FEEDS | {"mask": MASK[:, :12]}, ['"mask"', "12", '"length"', "16", '"ids"']),
    "index too high": (
        FEEDS | {"ids": np.full_like(IDS, VOCABULARY)},
        ["make_embedded", "index 50", "range"],
    ),
    "index too low": (FEEDS | {"ids": np.full_like(IDS, -(1 << 62))}, ["make_embedded", str(-(1 << 62))]),
}


@pytest.fixture(scope="module")
def model():
    return supple.compile(encoder())


@pytest.mark.parametrize("case", WRONG_FEEDS)
def test_wrong_inputs_leave_the_model_working(model, case):
    feeds, causes = WRONG_FEEDS[case]
    with pytest.raises(supple.InputError) as raised:
        model.run(feeds)
    assert [cause for cause in causes if cause not in str(raised.value)] == [], str(raised.value)
    assert_encodes(model.run(FEEDS), FEEDS)


def test_the_wrong_number_of_arguments(model):
    with pytest.raises(supple.InputError, match=r'takes 2 inputs \("ids", "mask"\), not 1'):
        model(IDS)


def test_an_output_too_large_for_memory():
    text = "fill (int64[1] shape) => (float[n] y) { y = ConstantOfShape(shape) }"
    model = supple.compile(from_text(text))
    with pytest.raises(supple.Error, match=r"memory|large"):
        model(np.array([1 << 55]))
    assert model(np.array([2])).tolist() == [0, 0]


def test_a_truncated_file(tmp_path):
    whole = encoder().SerializeToString()
    path = tmp_path / "cut.onnx"
    for length in [0, 1, *range(5, len(whole), 97), len(whole) - 1]:
        path.write_bytes(whole[:length])
        with pytest.raises(supple.ModelError):
            supple.compile(path)


def test_a_path_that_cannot_be_read(tmp_path):
    with pytest.raises(supple.ModelError, match=r"absent\.onnx.*No such file"):
        supple.compile(tmp_path / "absent.onnx")
    with pytest.raises(supple.ModelError, match="not a regular file"):
        supple.compile(tmp_path)


def test_unsupported_nodes_are_listed_together():
    text = "odd (float[n] x) => (float[n] b) { a = vendor.First(x)  b = vendor.Second(a) }"
    with pytest.raises(supple.UnsupportedError, match=r"(?s)First.*make_a.*Second|make_a.*First.*make_b"):
        supple.compile(from_text(text))


def test_a_missing_device():
    with pytest.raises(supple.DeviceError, match="there is no"):
        supple.compile(transposer(), device="cuda:99")


@pytest.mark.parametrize("precision", ["int4", "i8", "", 8, np.float16], ids=repr)
def test_unknown_precisions(precision):
    with pytest.raises(supple.InputError, match=r"precision must be one of .*'int8'"):
        supple.compile(transposer(), precision=precision)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"model": 7}, "not int"),
        ({"model": "a\0b"}, "null character"),
        ({"threads": 0}, "threads"),
        ({"threads": 1.5}, "threads"),
        ({"target": "vax"}, "vax"),
        ({"target": 3}, "target"),
        ({"shapes": "1, 2"}, "shapes"),
        ({"shapes": {"z": "1, 2"}}, '"z"'),
        ({"shapes": {"x": "1"}}, '"x"'),
        ({"shapes": {"x": 1}}, '"x"'),
    ],
    ids=str,
)
def test_wrong_options(options, cause):
    with pytest.raises(supple.InputError, match=cause):
        supple.compile(**{"model": transposer()} | options)


def test_code_for_another_machine_does_not_load():
    other = "aarch64" if platform.machine() == "x86_64" else "x86-64"
    with pytest.raises(supple.DeviceError, match=other):
        supple.compile(transposer(), target=other)


@pytest.mark.parametrize("name", ["ModelError", "UnsupportedError", "InputError", "DeviceError"])
def test_errors_share_a_base_and_cross_processes(name):
    error = pickle.loads(pickle.dumps(getattr(supple, name)("the cause")))
    assert isinstance(error, supple.Error)
    assert repr(error) == f"{name}('the cause')"
