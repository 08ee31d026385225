"""Real architectures under torch.compile, at changing shapes and in training."""

import copy

import pytest
import supple
import torch
from supple._adapters.reports import listening
from torch.nn import functional

from benchmarks.pytorch_models import NETWORKS, TRAINED, gpt2, llama


@pytest.fixture(autouse=True)
def seen():
    """Checks that each graph compiles once, and nearly all of it."""
    torch._dynamo.reset()
    torch.manual_seed(0)
    before = supple.stats()["compilations"]
    with listening() as explanation:
        yield
    assert 0 < supple.stats()["compilations"] - before <= explanation.graph_count
    others = [fallback for fallback in explanation.fallbacks if fallback.operator != "aten.bernoulli.p"]
    assert len(others) <= 0.01 * sum(len(cluster.operators) for cluster in explanation.clusters)


@pytest.mark.parametrize("name", NETWORKS)
@torch.no_grad()
def test_inference_matches_eager(name):
    module = NETWORKS[name].build().eval()
    compiled = torch.compile(module, backend="supple", dynamic=True)
    for sizes in [(2, 72), (3, 40), (2, 96)]:
        inputs = NETWORKS[name].inputs(*sizes)
        expected = module(**inputs)
        torch.testing.assert_close(compiled(**inputs), expected, rtol=0, atol=2e-4 * expected.abs().max())


@pytest.mark.parametrize("build", [gpt2, llama])
def test_generate_matches_eager(build):
    module, prompt = build().eval(), torch.randint(1000, (1, 9))
    options = {
        "max_new_tokens": 12,
        "do_sample": False,
        "output_logits": True,
        "return_dict_in_generate": True,
    }
    expected = module.generate(prompt, **options)
    module.forward = torch.compile(module.forward, backend="supple")
    torch.testing.assert_close(module.generate(prompt, **options).logits, expected.logits, rtol=0, atol=1e-3)


def losses(name, module, run):
    optimizer, history = torch.optim.SGD(module.parameters(), 1e-3, momentum=0.9), []
    torch.manual_seed(1)
    for step in range(200):
        inputs = TRAINED[name].inputs(8, 9 + step % 23 if "bert" in name else 32)
        first = next(iter(inputs.values())).float().flatten(1)
        labels = (first.mean(1) > first.mean()).long()
        optimizer.zero_grad()
        loss = functional.cross_entropy(run(**inputs), labels)
        loss.backward()
        optimizer.step()
        history.append(loss.item())
    return torch.tensor(history)


@pytest.mark.parametrize("name", TRAINED)
def test_training_follows_eager(name):
    ours = TRAINED[name].build()
    theirs = copy.deepcopy(ours)
    actual, expected = losses(name, ours, torch.compile(ours, backend="supple")), losses(name, theirs, theirs)
    torch.testing.assert_close(actual[:5], expected[:5], rtol=1e-2, atol=0)
    # ReLU and batch norm let rounding errors grow, so later steps agree only on average.
    torch.testing.assert_close(actual.view(4, 50).mean(1), expected.view(4, 50).mean(1), rtol=0.1, atol=0)
