"""Forward and backward graphs under torch.compile."""

import copy

import pytest
import supple
import torch
from supple._adapters.reports import listening
from torch.nn import functional
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

from tests.pytorch.networks import Encoder, UNet, encoder_inputs, images


def strictly(function, dynamic=True):
    return torch.compile(function, backend="supple", dynamic=dynamic, options={"strict": True})


def losses(module, run, inputs, steps):
    """Each step accumulates the gradients of two batches."""
    optimizer, history = torch.optim.SGD(module.parameters(), 0.05, momentum=0.9), []
    torch.manual_seed(1)
    for step in range(2 * steps):
        scores = run(*inputs(2 + step % 3, 5 + step % 4))
        loss = functional.cross_entropy(
            scores.flatten(0, -2), torch.ones(scores.shape[:-1].numel(), dtype=int)
        )
        loss.backward()
        history.append(loss.item())
        if step % 2:
            optimizer.step()
            optimizer.zero_grad()
    return history


@pytest.mark.parametrize(
    ("network", "inputs"),
    [(lambda: Encoder(dropout=0.1), encoder_inputs), (UNet, images)],
    ids=["encoder", "u-net"],
)
def test_training_follows_eager(network, inputs):
    ours = network()
    theirs, before = copy.deepcopy(ours), supple.stats()["compilations"]
    with listening() as seen:
        assert_close(
            losses(ours, strictly(ours), inputs, 6), losses(theirs, theirs, inputs, 6), rtol=1e-3, atol=1e-4
        )
    assert_close(ours.state_dict(), theirs.state_dict(), rtol=1e-2, atol=1e-3)
    assert supple.stats()["compilations"] - before == seen.graph_count <= 4


def gradients(function, *inputs):
    return torch.autograd.grad(function(*inputs).square().sum(), inputs)


def test_attention_with_shared_heads_and_a_causal_mask():
    def function(query, key, value):
        return functional.scaled_dot_product_attention(query, key, value, is_causal=True, enable_gqa=True)

    inputs = [torch.randn(3, heads, 7, 8, requires_grad=True) for heads in (4, 2, 2)]
    assert_close(gradients(strictly(function), *inputs), gradients(function, *inputs), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("window", "settings"),
    [
        ((3, 3), {"padding": 1}),
        ((5, 4), {"padding": (4, 0), "groups": 2}),
        ((3, 7), {"padding": (2, 3), "stride": (2, 3)}),
        ((3, 3), {"padding": 3, "dilation": 2}),
        ((9,), {"padding": 4}),
        ((1, 1), {"stride": 2}),
        ((3, 2), {"padding": (1, 0), "stride": (3, 4), "dilation": (1, 2)}),
        ((3,), {"padding": 2, "stride": 2, "dilation": 3}),
    ],
)
@pytest.mark.parametrize("dynamic", [False, True])
def test_convolutions_with_live_weights(window, settings, dynamic):
    """Neither count of channels fills a whole number of vectors."""
    # Dynamo keeps a module's integers constant, and would make symbols of a dict's.
    layer = (torch.nn.Conv2d if len(window) == 2 else torch.nn.Conv1d)(38, 70, window, **settings)

    def function(x, weight):
        convolve = functional.conv2d if x.dim() == 4 else functional.conv1d
        return convolve(x, weight, None, layer.stride, layer.padding, layer.dilation, layer.groups)

    x = torch.randn(3, 38, *(9, 11)[: len(window)], requires_grad=True)
    weight = (torch.randn_like(layer.weight) / 20).requires_grad_()
    actual, expected = gradients(strictly(function, dynamic), x, weight), gradients(function, x, weight)
    assert_close(actual, expected, rtol=1e-4, atol=2e-3)


def test_activation_checkpointing():
    def function(x, weight):
        return checkpoint(lambda x: (x @ weight).tanh() @ weight, x, use_reentrant=False)

    inputs = torch.randn(5, 6, requires_grad=True), torch.randn(6, 6, requires_grad=True)
    assert_close(gradients(strictly(function), *inputs), gradients(function, *inputs), rtol=1e-4, atol=1e-4)


def test_double_backward_raises():
    x = torch.randn(5, requires_grad=True)
    with pytest.raises(RuntimeError, match=r"double backward|create_graph"):
        torch.autograd.grad(strictly(lambda x: x.sin().sum())(x), x, create_graph=True)[0].sum().backward()


def test_explain_covers_the_backward_graph():
    explanation = supple.explain(Encoder(dropout=0.1), *encoder_inputs(2, 5))
    assert (explanation.graph_count, len(explanation.clusters)) == (2, 2)
    assert [fallback.operator for fallback in explanation.fallbacks] == ["aten.bernoulli.p"]
