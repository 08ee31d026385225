"""What `torch.compile(backend="supple")` does with a module."""

from collections.abc import Callable
from typing import Any

import torch

from supple._adapters.reports import Explanation, listening
from supple.torch._backend import backend


def explain(module: Callable[..., Any], *inputs: Any, **keywords: Any) -> Explanation:
    """Compiles and calls a module or a function once, and lists its clusters and each fallback.

    Where the outputs need gradients, that covers the backward graphs too. No gradient is computed.
    """

    # Dynamo keeps code for each backend, so with a new one everything compiles again.
    def fresh_backend(graph: torch.fx.GraphModule, examples: Any) -> Callable[..., Any]:
        return backend(graph, examples)

    eager_backward = torch._functorch.config.patch(force_non_lazy_backward_lowering=True)
    no_limit = torch._dynamo.config.patch(recompile_limit=1 << 30, accumulated_recompile_limit=1 << 30)
    with listening() as explanation, eager_backward, no_limit:
        torch.compile(module, backend=fresh_backend)(*inputs, **keywords)
    return explanation
