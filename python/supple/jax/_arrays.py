"""JAX's arrays and their types, as Supple sees them. A random key is the words that it holds."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax._src.lax.lax import _convert_element_type
from jaxlib._jax import dlpack_managed_tensor_to_buffer

from supple._adapters.building import DTYPES, refuse_if


def is_key(aval: Any) -> bool:
    return bool(jax.dtypes.issubdtype(aval.dtype, jax.dtypes.prng_key))


def layout_of(aval: Any) -> tuple[str, tuple[Any, ...]]:
    """Its dtype and its shape. Raises UnsupportedError unless it is an array of real numbers, or of keys."""
    refuse_if(not isinstance(aval, jax.core.ShapedArray), f"it has a value of type {aval}")
    if is_key(aval):
        return "uint32", (*aval.shape, *aval.dtype._impl.key_shape)
    refuse_if(aval.dtype.name not in DTYPES, f"its type is {aval.dtype.name}")
    return aval.dtype.name, aval.shape


def numbers_of(value: Any, aval: Any) -> Any:
    """Something that lends its memory through DLPack."""
    if is_key(aval):
        return jax.random.key_data(value)
    return value if isinstance(value, jax.Array) else np.asarray(value, aval.dtype)


def receiver(aval: Any, device: Any) -> Callable[[Any], Any]:
    """What makes an array of that type of one of Supple's outputs, with no copy."""
    dtype = layout_of(aval)[0]

    def receive(output: Any) -> Any:
        if device.platform != "cpu":
            return jax.dlpack.from_dlpack(output)
        if dtype == "bfloat16":  # NumPy does not lend it.
            return jax.device_put(output, device)
        # The public function takes six times as long.
        return dlpack_managed_tensor_to_buffer(output.__dlpack__(), device, None)

    if is_key(aval):
        return lambda output: jax.random.wrap_key_data(receive(output), impl=aval.dtype._impl)
    if aval.weak_type:
        return lambda output: _convert_element_type(receive(output), aval.dtype, weak_type=True)
    return receive
