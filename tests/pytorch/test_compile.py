"""torch.compile(backend="supple") for inference: eager's results and semantics."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import supple
import torch
from torch import nn
from torch.testing import assert_close

from tests.pytorch.networks import Encoder, UNet, encoder_inputs, images

CLOSE = {"rtol": 1e-4, "atol": 1e-4}


def strictly(function, dynamic=None, **options):
    return torch.compile(function, backend="supple", dynamic=dynamic, options={"strict": True, **options})


def compilations():
    return supple.stats()["compilations"]


@torch.library.custom_op("supple_tests::doubled", mutates_args=())
def doubled(x: torch.Tensor) -> torch.Tensor:
    return x * 2


doubled.register_fake(torch.empty_like)


@pytest.mark.parametrize("freeze", [False, True])
@pytest.mark.parametrize(("network", "inputs"), [(Encoder, encoder_inputs), (UNet, images)])
@torch.no_grad()
def test_one_compilation_serves_changing_shapes(network, inputs, freeze):
    module, before = network().eval(), compilations()
    compiled = strictly(module, dynamic=True, freeze=freeze)
    for sizes in [(2, 7), (5, 3), (4, 19)]:
        given = inputs(*sizes)
        assert_close(compiled(*given), module(*given), **CLOSE)
    assert compilations() == before + 1


def test_outputs_have_eager_s_strides_and_aliases():
    def function(x, y):
        z = x.relu() + 1
        return z, z[1:].transpose(0, 1), y.t(), y.t() * 2, y[::2].sum(1, keepdim=True).expand(-1, 3), y * 1

    x, y = torch.randn(2, 3, 4, 5).to(memory_format=torch.channels_last), torch.randn(6, 9)[:, 1:5]
    results = strictly(function)(x, y)
    assert_close(results, function(x, y), check_stride=True)
    assert results[1].untyped_storage().data_ptr() == results[0].untyped_storage().data_ptr()
    assert results[2].data_ptr() == y.data_ptr() != results[5].data_ptr()
    assert results[5].resize_(1000).numel() == 1000


def test_mutations_keep_their_order():
    def function(source, target):
        target.copy_(source)
        source.add_(1)
        target[1::2, 0] = 7
        return source * target

    ours, theirs = ([torch.arange(12.0).view(4, 3), torch.zeros(4, 3)] for _ in range(2))
    assert_close([strictly(function)(*ours), *ours], [function(*theirs), *theirs])


def test_scalars_are_not_baked_in():
    def function(x, top, count):
        return x.clamp(max=top) * count

    compiled, x = torch.compile(function, backend="supple"), torch.arange(5.0)
    for top, count in [(1.0, 2), (2.0, 3), (3.0, -4), (0.5, 0)]:
        assert_close(compiled(x, top, count), function(x, top, count))


@torch.no_grad()
def test_parameters_are_read_live_unless_frozen():
    layer, other, x = nn.Linear(4, 4), nn.Linear(4, 4), torch.randn(3, 4)
    live, frozen, old = strictly(layer), strictly(layer, freeze=True), layer(x)
    assert_close([live(x), frozen(x), strictly(other, freeze=True)(x)], [old, old, other(x)])
    layer.weight.data.mul_(2)
    assert_close([live(x), frozen(x)], [layer(x), old])


@torch.no_grad()
def test_freezing_leaves_buffers_live():
    module, x = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3)), torch.randn(5, 3)
    frozen = strictly(module, freeze=True)
    for _ in range(2):
        module.train()(x)
        assert_close(frozen.eval()(x), module(x))


def test_dropout_has_eager_s_mask_in_any_layout():
    def function(x):
        return nn.functional.dropout(x.transpose(0, 2), 0.5) + nn.functional.dropout(x, 0.3).transpose(0, 2)

    x, results = torch.randn(3, 4, 5), []
    for each in (strictly(function), function):
        torch.manual_seed(1)
        results.append(each(x))
    assert_close(*results)


def test_as_strided_sees_the_storage_around_a_changed_view():
    def function(x):
        x[1:3] = 9
        return x.as_strided((2,), (1,), 2) * 1

    assert torch.compile(function, backend="supple")(torch.arange(8.0)[2:]).tolist() == [2, 9]


def test_narrow_floats_and_large_powers():
    def function(ones, tenth, exponents):
        total = torch.zeros_like(ones).scatter_add(0, torch.zeros_like(ones, dtype=torch.long), ones)
        return total, tenth % 0.1, tenth - 0.1, tenth * 1e5, 3**exponents

    given = torch.ones(600).bfloat16(), torch.tensor([0.1]).half(), torch.arange(100)
    assert_close(torch.compile(function, backend="supple")(*given), function(*given), rtol=0, atol=0)


def test_a_long_chain_of_views():
    def function(x):
        for _ in range(700):
            x = x[1:]
        return x, x * 2

    x = torch.randn(709)
    assert_close(strictly(function)(x), function(x))


def test_types_are_promoted_as_in_eager():
    def function(small, whole, half, truth):
        wide = torch.tensor(1.5, dtype=torch.float64)
        return (
            small + whole,
            whole / 2,
            whole * 0.5,
            half * wide,
            truth + truth,
            truth.sum(),
            small > 2.5,
            -whole // 4,
        )

    given = (
        torch.tensor([1, 200], dtype=torch.uint8),
        torch.tensor([9, -9]),
        torch.randn(2).half(),
        torch.randn(2) > 0,
    )
    assert_close(strictly(function)(*given), function(*given))


@torch.no_grad()
def test_autocast():
    module, given = Encoder(), encoder_inputs(2, 9)
    with torch.autocast("cpu", torch.bfloat16):
        assert_close(strictly(module)(*given), module(*given), rtol=0.05, atol=0.05)


def test_a_row_that_sees_no_key_is_zeros_in_attention_and_nan_in_softmax():
    def function(x, mask):
        return nn.functional.scaled_dot_product_attention(x, x, x, mask), torch.where(
            mask, 0, -torch.inf
        ).softmax(-1)

    x, mask = torch.randn(1, 2, 3, 8), torch.tensor([[True, False, True], [False] * 3, [True] * 3])
    attended, shares = strictly(function)(x, mask)
    assert_close([attended, shares], list(function(x, mask)), equal_nan=True)
    assert (attended[:, :, 1].abs().sum(), shares[1].isnan().all()) == (0, True)


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda x, n: nn.functional.embedding(n - 1, x), IndexError),
        (lambda x, n: x[n + 3], IndexError),
        (lambda x, n: x.long() // n, RuntimeError),
    ],
)
def test_a_bad_value_raises_the_class_that_eager_does(function, error):
    compiled, x = strictly(function), torch.randn(3, 2)
    with pytest.raises(error):
        compiled(x, torch.tensor([0]))


def test_what_has_no_rule_falls_back_between_clusters():
    def function(x):
        return doubled(x.sin() + 1).cos() * x.exp()

    x, before = torch.randn(9), supple.stats()["fallback_ops"].get("supple_tests.doubled.default", 0)
    assert_close(torch.compile(function, backend="supple")(x), function(x))
    assert supple.stats()["fallback_ops"]["supple_tests.doubled.default"] == before + 1
    explanation = supple.explain(function, x)
    assert [len(cluster.operators) for cluster in explanation.clusters] == [3, 2]
    (fallback,) = explanation.fallbacks
    assert (fallback.reason, "test_compile.py" in fallback.source) == ("Supple has no rule for it", True)
    assert "doubled(x.sin() + 1)" in str(explanation)
    with pytest.raises(Exception, match=r"(?s)strict=True.*doubled"):
        strictly(function)(x)


def test_sizes_from_data_and_control_flow_fall_back():
    def function(x):
        picked = x[x > 0] * 2
        return torch.cond(picked.sum() > 1, torch.sin, torch.cos, [x]) + picked.shape[0], picked

    compiled = torch.compile(function, backend="supple", fullgraph=True)
    for x in (torch.randn(9), -torch.ones(9), torch.randn(20)):
        assert_close(compiled(x), function(x))


def test_a_cluster_that_fails_to_compile_falls_back_with_one_warning(monkeypatch):
    def refuse(*arguments):
        raise supple.DeviceError("no room")

    monkeypatch.setattr(supple._native, "build_graph", refuse)
    compiled, x = torch.compile(lambda x: x.sin() * 2, backend="supple"), torch.randn(3)
    with pytest.warns(UserWarning, match="no room") as caught:
        assert_close([compiled(x), compiled(x)], [x.sin() * 2] * 2)
    assert len([warning for warning in caught if "Supple" in str(warning.message)]) == 1


def test_an_unknown_option_is_named():
    with pytest.raises(Exception, match="unknown option 'fast'"):
        strictly(torch.sin, fast=True)(torch.ones(2))


@pytest.mark.parametrize("imports", ["torch", "supple, torch"])
def test_the_backend_needs_no_import_and_starts_no_threads(imports):
    program = f"""
import os, {imports}
torch.set_num_threads(3)
x = torch.randn(500, 500)
function = torch.compile(lambda x: (x @ x).tanh(), backend="supple")
expected = torch.compile(lambda x: (x @ x).tanh(), backend="aot_eager")(x)
threads = len(os.listdir("/proc/self/task"))
assert torch.allclose(function(x), expected, atol=1e-3)
print(len(os.listdir("/proc/self/task")) - threads)
"""
    environment = os.environ | {"PYTHONPATH": str(Path(supple.__file__).parents[1])}
    assert subprocess.check_output([sys.executable, "-c", program], env=environment) == b"0\n"
