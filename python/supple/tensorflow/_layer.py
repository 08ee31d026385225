"""A compiled model as a layer of a functional one."""

from collections.abc import Callable
from typing import Any

import keras


class CompiledLayer(keras.layers.Layer):  # type: ignore[misc]
    def __init__(self, model: Any, compiled: Callable[..., Any]) -> None:
        super().__init__(autocast=False)
        self.model, self._compiled = model, compiled
        self.supports_masking = False
        self.built = True

    def compute_output_spec(self, *arguments: Any, **keywords: Any) -> Any:
        return self.model(*arguments, **keywords)

    def call(self, *arguments: Any, training: bool | None = None, **keywords: Any) -> Any:
        return self._compiled(*arguments, training=training, **keywords)
