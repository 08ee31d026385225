"""Where JAX's arrays lie."""

from collections.abc import Iterable
from functools import cache
from typing import Any

import jax
from jax._src.array import ArrayImpl

from supple._native import can_use
from supple.jax._arrays import is_key
from supple.jax._nodes import equations_in


def device_of(leaves: Iterable[Any]) -> Any:
    """None if they lie on several."""
    devices = {device for leaf in leaves if getattr(leaf, "committed", False) for device in leaf.devices()}
    return None if len(devices) > 1 else next(iter(devices), None) or jax.numpy.zeros(()).device


def cuda_name(device: Any) -> bytes:
    return f"cuda:{device.local_hardware_id}".encode()


def is_usable(device: Any) -> bool:
    return device.platform == "cpu" or (str(device).startswith("cuda") and can_use(cuda_name(device)))


@cache
def has_several_devices() -> bool:
    return len({*jax.devices(), *jax.devices("cpu")}) > 1


def names_devices(jaxpr: Any) -> bool:
    return any(
        one.primitive.name in ("shard_map", "sharding_constraint", "reshard", "xla_pmap")
        or (one.primitive.name == "device_put" and any(one.params["devices"]))
        for one in equations_in(jaxpr)
    )


def uncommitted(array: Any) -> Any:
    """The same memory, which JAX is free to move to another device."""
    if not isinstance(array, jax.Array):
        return array
    if is_key(array):
        return jax.random.wrap_key_data(uncommitted(jax.random.key_data(array)), dtype=array.dtype)
    return ArrayImpl(array.aval, array.sharding, [array], committed=False, _skip_checks=True)
