"""`supple.optimize`, and `supple.compile` of an ExportedProgram."""

import pickle
from contextlib import nullcontext, suppress

import pytest
import supple
import torch
from torch import nn
from torch.testing import assert_close

from tests.pytorch.networks import Encoder, UNet, encoder_inputs, images

CLOSE = {"rtol": 1e-4, "atol": 1e-4}


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs, **keywords):
        return self.function(*inputs, **keywords)


@pytest.mark.parametrize(("network", "inputs"), [(Encoder, encoder_inputs), (UNet, images)])
@torch.no_grad()
def test_one_compilation_serves_every_size_and_saves(network, inputs, tmp_path):
    module, before = network().eval(), supple.stats()["compilations"]
    optimized = supple.optimize(module, inputs(1, 7), strict=True)
    optimized.save(tmp_path / "it.supple")
    loaded = supple.load(tmp_path / "it.supple")
    assert loaded.inputs[0].shape[0] == "batch"
    for sizes in [(1, 7), (5, 3), (2, 19)]:
        given = inputs(*sizes)
        assert_close([optimized(*given), torch.from_numpy(loaded(*given))], [module(*given)] * 2, **CLOSE)
    assert supple.stats()["compilations"] == before + 2


def test_a_branch_on_a_size_is_never_taken_wrongly(tmp_path):
    module = Function(lambda x: x * 2 if x.shape[0] % 2 == 0 else x - 1 if x.shape[0] > 1 else -x)
    optimized = supple.optimize(module, torch.ones(4))
    for size in (6, 3, 1, 5, 0):
        assert_close(optimized(torch.ones(size)), module(torch.ones(size)))
    optimized.save(tmp_path / "it.supple")
    with pytest.raises(supple.InputError, match="traced for"):
        supple.load(tmp_path / "it.supple")(torch.ones(3))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.squeeze(0) * 2,
        lambda x: x + 1 if x.shape[1] > 0 else x.sum(1),
        lambda x: x * len(x),
        lambda x: x.squeeze(),
    ],
)
@pytest.mark.parametrize("example", [(3, 4), (1, 4)])
def test_sizes_of_zero_and_one_are_right_or_refused(function, example, tmp_path):
    optimized = supple.optimize(Function(function), torch.randn(example))
    optimized.save(tmp_path / "it.supple")
    loaded = supple.load(tmp_path / "it.supple")
    for shape in [example, (1, 4), (2, 0), (0, 4), (5, 1), (1, 1), (2, 2)]:
        x = torch.randn(shape)
        assert_close(optimized(x), function(x))
        with suppress(supple.InputError) if shape != example else nullcontext():
            assert_close(torch.from_numpy(loaded(x)), function(x))


def test_what_a_trace_would_lose_is_refused():
    x = torch.ones(2)
    with pytest.raises(supple.InputError, match="an argument is a object"):
        supple.optimize(Function(lambda x, settings: x), (x, object()))
    with pytest.raises(supple.UnsupportedError, match="changes a list"):
        supple.optimize(Function(lambda x, past: past.append(x) or x * 2), (x, []))
    optimized = supple.optimize(nn.ReLU(), x)
    with pytest.raises(supple.InputError, match="needs a gradient"):
        optimized(torch.ones(2, requires_grad=True))
    with pytest.raises(supple.UnsupportedError, match="frozen"):
        optimized.train()


def test_keywords_structures_and_other_dtypes():
    module = Function(lambda x, y, scale=1: {"sum": (x + y) * scale, "parts": [x.t(), None]})
    x = torch.randn(3, 4)
    optimized = supple.optimize(module, {"y": x, "x": x})
    for keywords in [
        {"x": x, "y": -2 * x},
        {"x": x.t(), "y": x[:1, :3], "scale": 3},
        {"x": x.double(), "y": x},
    ]:
        assert_close(optimized(**keywords), module(**keywords))


@torch.no_grad()
def test_weights_are_frozen():
    layer, x = nn.Linear(3, 2), torch.randn(4, 3)
    optimized, expected = supple.optimize(layer, x), layer(x)
    layer.weight.zero_()
    assert_close([pickle.loads(pickle.dumps(optimized))(x), optimized(x[0])], [expected, expected[0]])


def test_saving_lists_every_fallback(tmp_path):
    module, x = Function(lambda x: x.lgamma() + x.digamma()), torch.rand(3)
    optimized = supple.optimize(module, x)
    assert_close(optimized(x), module(x))
    with pytest.raises(supple.UnsupportedError, match=r"(?s)lgamma.*digamma"):
        optimized.save(tmp_path / "it.supple")


def test_a_branch_on_data_is_refused():
    with pytest.raises(supple.UnsupportedError, match="branches on its data"):
        supple.optimize(Function(lambda x: x if x.sum() > 0 else -x), torch.ones(2))


@torch.no_grad()
def test_compile_takes_an_exported_program():
    module, sizes = Encoder(), {0: torch.export.Dim("b"), 1: torch.export.Dim("n", max=64)}
    model = supple.compile(torch.export.export(module, encoder_inputs(2, 5), dynamic_shapes=[sizes, sizes]))
    assert [str(spec) for spec in (model.inputs[0], *model.outputs)] == [
        "ids: int64[batch, length]",
        "output: float32[batch, length, 50]",
    ]
    given = encoder_inputs(1, 33)
    assert_close(torch.from_numpy(model(*given)), module(*given), **CLOSE)
    with pytest.raises(supple.InputError, match="length <= 64"):
        model(*encoder_inputs(1, 65))
