"""What the plugin does for CUDA's operators, as far as tensors on the CPU can show it."""

import pytest
import supple
import torch
from supple._adapters.fallback import Settings
from supple.torch._lowering import lower
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close

from tests.pytorch.networks import Encoder, encoder_inputs

aten = torch.ops.aten

ATTENTIONS = {
    "efficient": lambda q, k, v, bias: aten._scaled_dot_product_efficient_attention(
        q, k, v, bias, False, scale=0.3
    ),
    "cudnn": lambda q, k, v, bias: aten._scaled_dot_product_cudnn_attention(q, k, v, bias, False, scale=0.3),
    "flash": lambda q, k, v, bias: aten._scaled_dot_product_flash_attention(q, k, v, 0.0, True, scale=0.3),
}


def lowered(name, position, inputs):
    module = make_fx(lambda *given: [ATTENTIONS[name](*given)[position]], tracing_mode="fake")(*inputs)
    module.graph.eliminate_dead_code()
    return lower(module, Settings(strict=True))


@pytest.mark.parametrize("name", ATTENTIONS)
def test_each_attention_is_compiled_unless_its_backward_pass_is_wanted(name):
    inputs = [*torch.randn(3, 2, 4, 8, 16).clone().unbind(), torch.randn(2, 4, 8, 8)]
    masking = {"is_causal": True} if name == "flash" else {"attn_mask": inputs[3]}
    expected = torch.nn.functional.scaled_dot_product_attention(*inputs[:3], scale=0.3, **masking)
    assert_close(lowered(name, 0, inputs)(list(inputs))[0], expected)
    with pytest.raises(supple.UnsupportedError, match="keeps for its backward pass"):
        lowered(name, 1, inputs)


def test_an_exported_program_runs_on_opencl():
    module, inputs = Encoder().eval(), encoder_inputs(2, 9)
    model = supple.compile(torch.export.export(module, inputs), device="opencl")
    assert model.device == "opencl:0"
    assert_close(torch.from_numpy(model(*inputs)), module(*inputs).detach(), rtol=1e-4, atol=1e-4)
