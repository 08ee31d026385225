"""How models are read: tensors, external data, structure, input shapes, and what is refused."""

import contextlib

import ml_dtypes
import numpy as np
import pytest
import supple
from onnx import TensorProto, helper

from tests.onnx.support import assert_same, build, floats, integers, noise

DTYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64"


@pytest.mark.parametrize("dtype", [*map(np.dtype, DTYPES.split()), np.dtype(ml_dtypes.bfloat16)], ids=str)
def test_typed_and_raw_data(dtype):
    values = np.array([0, 1, -3, 100]).astype(dtype)
    model = build("", "y = Concat<axis=0>(typed, raw)", raw=values)
    model.graph.initializer.append(
        helper.make_tensor("typed", helper.np_dtype_to_tensor_dtype(dtype), [4], values)
    )
    assert_same(supple.compile(model)(), np.concatenate([values, values]))


def with_external_weight(location, **fields):
    model = build("float[a] x", "y = Add(x, weight)")
    weight = model.graph.initializer.add(name="weight", data_type=TensorProto.FLOAT, dims=[3])
    weight.data_location = TensorProto.EXTERNAL
    for key, value in {"location": location, **fields}.items():
        weight.external_data.add(key=key, value=str(value))
    return model.SerializeToString()


def test_external_data_past_4_gib_and_unaligned(tmp_path):
    offset = 2**32 + 1
    with (tmp_path / "weights").open("wb") as sparse_file:
        sparse_file.seek(offset)
        sparse_file.write(floats(1, 2, 3).tobytes())
    (tmp_path / "model.onnx").write_bytes(with_external_weight("weights", offset=offset, length=12))
    assert_same(supple.compile(tmp_path / "model.onnx")(floats(10)), floats(11, 12, 13))


def test_external_data_in_a_cache_of_links(tmp_path, monkeypatch):
    (tmp_path / "blobs").mkdir()
    (tmp_path / "snapshot").mkdir()
    for name, content in [
        ("model.onnx", with_external_weight("./data")),
        ("data", floats(1, 2, 3).tobytes()),
    ]:
        (tmp_path / "blobs" / f"hash-of-{name}").write_bytes(content)
        (tmp_path / "snapshot" / name).symlink_to(f"../blobs/hash-of-{name}")
    monkeypatch.chdir(tmp_path / "snapshot")
    assert_same(supple.compile("model.onnx")(floats(0)), floats(1, 2, 3))


@pytest.mark.parametrize(
    ("location", "fields", "cause"),
    [
        ("../outside", {}, "outside the model's folder"),
        ("inner/../../outside", {}, "outside the model's folder"),
        ("{root}/outside", {}, "outside the model's folder"),
        ("link", {}, "outside the model's folder"),
        ("absent", {}, "cannot read .*absent"),
        ("", {}, "names no file"),
        ("data", {"offset": 4}, "truncated"),
        ("data", {"offset": 2**64 - 1}, "truncated"),
        ("data", {"offset": -1}, "invalid offset"),
        ("data", {"length": 8}, "8 bytes of data"),
    ],
)
def test_bad_external_data(tmp_path, location, fields, cause):
    folder = tmp_path / "model"
    folder.mkdir()
    for path in [folder / "data", tmp_path / "outside"]:
        path.write_bytes(bytes(12))
    (folder / "link").symlink_to(tmp_path / "outside")
    (folder / "model.onnx").write_bytes(with_external_weight(location.format(root=tmp_path), **fields))
    with pytest.raises(supple.ModelError, match=cause):
        supple.compile(folder / "model.onnx")


def test_external_data_needs_a_path():
    with pytest.raises(supple.ModelError, match="must be given as a path"):
        supple.compile(with_external_weight("data"))


def test_an_initializer_that_is_also_an_input_is_a_constant():
    model = supple.compile(build("float[2] x, float[2] bias", "y = Add(x, bias)", bias=floats(1, 2)))
    assert [value.name for value in model.inputs] == ["x"]


def test_outputs_that_no_node_computes():
    results = supple.compile(build("float[a] x", "y = Identity(x)", "y, x, bias", bias=floats(5)))(
        floats(1, 2)
    )
    assert [result.tolist() for result in results] == [[1, 2], [1, 2], [5]]


def test_nodes_in_any_order():
    model = build(
        "float[a] x", "y = Sub(square, negative) square = Mul(negative, negative) negative = Neg(x)"
    )
    assert_same(supple.compile(model)(floats(3)), floats(12))


FUNCTIONS = """
    <domain: "local", opset_import: ["": 23]>
    Leak <slope: float = 0.5> (x, top) => (y) { t = LeakyRelu<alpha: float = @slope>(x) y = Clip(t, "", top) }
    <domain: "local", opset_import: ["local": 1]>
    Twice <first> (x) => (y) { t = local.Leak<slope: float = @first>(x) y = local.Leak(t) }
    <domain: "local", opset_import: ["local": 1]>
    Forever (x) => (y) { y = local.Forever(x) }
"""


def test_local_functions():
    body = "t = local.Twice<first=0.25>(x) u = local.Twice(x) y = local.Leak(x, top)"
    model = build("float[a] x", body, "t, u, y", functions=FUNCTIONS, top=np.float32(1))
    assert [result.tolist() for result in supple.compile(model)(floats(-8, 2))] == [[-1, 2], [-2, 2], [-4, 1]]


def test_a_branch_that_shapes_decide():
    body = """
        y = If(is_short) <then_branch = short () => (a) { a = Neg(twice) },
                          else_branch = long () => (b) { b = Identity(twice) }>
        size = Size(x)
        is_short = Less(size, four)
        twice = Add(x, x)
    """
    model = build("float[n] x", body, four=4)
    assert_same(supple.compile(model, shapes={"x": "n<=3"})(floats(1)), floats(-2))
    assert_same(supple.compile(model, shapes={"x": "4"})(floats(1, 1, 1, 1)), floats(2, 2, 2, 2))
    assert_same(supple.compile(model)(floats(1)), floats(-2))


def test_everything_unsupported_is_listed_at_once():
    body = """
        [first] found = StringNormalizer(x)
        fine = Neg(found)
        text = Cast<to=8>(fine)
        [custom] y = local.Mystery(text)
        complex = Identity(weight)
    """
    with pytest.raises(supple.UnsupportedError) as error:
        supple.compile(build("float[a] x, string[1] words", body, weight=1j))
    assert [line.strip() for line in str(error.value).splitlines()[1:]] == [
        'input "words": the element type string is not supported',
        'node "first" (StringNormalizer): the operator is not supported',
        'node "text" (Cast): the element type string is not supported',
        'node "custom" (local.Mystery): the operator is not supported',
        'node "complex" (Identity): the element type complex128 is not supported',
    ]


@pytest.mark.parametrize("opset", [6, 1000])
def test_opsets_out_of_range(opset):
    with pytest.raises(supple.UnsupportedError, match=f"not in opset {opset}"):
        supple.compile(build("float[a] x", "y = Add(x, x)", opset=opset))


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("y = Add(x, t) t = Neg(y)", "cycle"),
        ("y = Add(x, absent)", r'node "y" \(Add\): nothing defines "absent"'),
        ("t = Neg(x)", 'output "y": nothing defines'),
        ("y = Neg(x) y = Abs(x)", "defined twice"),
        ("y = Add(x)", "input 1 is missing"),
        ("y = Neg(x, x)", "no input 1"),
        ("y, t = Neg(x)", "no output 1"),
        ("y = Concat(x, x)", '"axis" is missing'),
        ("y = Softmax<axis=1.0>(x)", "must be an integer, but is a float"),
        ("y = Softmax<axis=2>(x)", "axis 2 is out of range"),
        ("y = ReduceSum<axes=[0]>(x)", 'no attribute "axes" in opset 23'),
        ("y = Transpose<perm=[0, 0]>(x)", "each axis once"),
        ("y = Add(x, seven)", "float32, int64"),
        ("y = Reshape(x, seven)", "cannot reshape"),
        ('y = Einsum<equation="i->i">(x)', "does not suit"),
        ("y = local.Forever(x)", "calls itself"),
        ("y = local.Leak<slope=1>(x)", r'node "t" \(LeakyRelu\) in node "y" \(local.Leak\)'),
    ],
)
def test_malformed_nodes(body, cause):
    with pytest.raises(supple.ModelError, match=cause):
        supple.compile(build("float[a, 2] x", body, functions=FUNCTIONS, seven=[7]))


@pytest.mark.parametrize("dims", [[3], [-2], [2**62, 4]])
def test_data_that_does_not_suit_its_shape(dims):
    model = build("", "y = Neg(weight)", weight=floats(1, 2))
    model.graph.initializer[0].dims[:] = dims
    with pytest.raises(supple.ModelError, match="shape"):
        supple.compile(model)


def varied_model():
    body = """
        features = Conv<pads=[1, 1], strides=[2]>(x, weight)
        pooled = AveragePool<kernel_shape=[2], ceil_mode=1>(features)
        part = Slice(pooled, start, end)
        rows = Reshape(part, shape)
        y = Softmax<axis=-1>(rows)
    """
    constants = {"weight": noise(2, 1, 3), "start": [0], "end": [9], "shape": [-1, 2]}
    return build("float[a, 1, b] x", body, **constants)


def test_every_truncation_is_an_error():
    model = varied_model()
    del model.opset_import[1]  # Without it, the file ends with a field that the model needs.
    content = model.SerializeToString()
    for length in range(len(content)):
        with pytest.raises(supple.ModelError, match="truncated"):
            supple.compile(content[:length])


def test_damaged_bytes_give_an_error_or_a_model():
    content = varied_model().SerializeToString()
    generator = np.random.default_rng(0)
    for _ in range(200):
        damaged = bytearray(content)
        for position in generator.integers(len(content), size=2):
            damaged[position] ^= 1 << generator.integers(8)
        with contextlib.suppress(supple.Error):
            supple.compile(bytes(damaged))


def two_inputs(first, second):
    model = build("float x, float z", "y = Concat<axis=1>(x, z)")
    for value, shape in zip(model.graph.input, [first, second], strict=True):
        value.CopyFrom(helper.make_tensor_value_info(value.name, TensorProto.FLOAT, shape))
    return model


@pytest.mark.parametrize("free", [None, "?", -1])
def test_dimensions_without_a_name_are_each_their_own(free):
    assert supple.compile(two_inputs([1, free], [1, free]))(noise(1, 2), noise(1, 3)).shape == (1, 5)


def test_dimensions_with_one_name_are_equal():
    with pytest.raises(supple.InputError, match='"n"'):
        supple.compile(two_inputs([1, "n"], [1, "n"]))(noise(1, 2), noise(1, 3))


def test_restated_shapes_free_fix_and_bound():
    model = supple.compile(two_inputs([1, 4], ["rows", "n"]), shapes={"x": "[rows<=2, ?]", "z": "rows, 3"})
    assert model.inputs[1].shape == ("rows", 3)
    assert model(noise(2, 7), noise(2, 3)).shape == (2, 10)
    with pytest.raises(supple.InputError):
        model(noise(3, 7), noise(3, 3))


def test_an_input_of_unknown_rank_needs_a_shape_to_compile_at_once():
    model = two_inputs(None, [1, 1])
    assert "shapes=" in supple.compile(model).undecided[0]
    assert supple.compile(model, shapes={"x": "1, n"})(noise(1, 2), noise(1, 1)).shape == (1, 3)


@pytest.mark.parametrize(
    ("shapes", "cause"),
    [
        ({"w": "1, 2"}, 'no input "w"; its inputs are "x", "z"'),
        ({"x": "1"}, "has rank 1, but the input has rank 2"),
        *[
            ({"x": text}, "is not a size")
            for text in ["1,", "1, 2x", "1, n<=", "1, n<=-1", "1, 2<=3", "1, a b"]
        ],
    ],
)
def test_bad_restated_shapes(shapes, cause):
    with pytest.raises(supple.InputError, match=cause):
        supple.compile(two_inputs([1, 2], [1, 2]), shapes=shapes)


def test_declared_output_shapes_are_ignored():
    model = build("int64[a] x", "y = Neg(x)", "int64[7] y")
    assert_same(supple.compile(model)(integers(1, 2)), integers(-1, -2))


@pytest.mark.parametrize(
    ("data_type", "field"), [("INT32", "float_data"), ("FLOAT16", "float_data"), ("FLOAT", "double_data")]
)
def test_data_in_the_field_for_another_type(data_type, field):
    model = build("", "y = Identity(w)")
    model.graph.initializer.add(name="w", data_type=getattr(TensorProto, data_type), dims=[2], **{field: [1]})
    with pytest.raises(supple.ModelError, match="field for another type"):
        supple.compile(model)
