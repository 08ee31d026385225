"""ONNX Runtime's execution providers for the CPU and CUDA, and its global settings."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from supple import _native
from supple._errors import InputError
from supple._names import quote

CPU_PROVIDER = "CPUExecutionProvider"
CUDA_PROVIDER = "CUDAExecutionProvider"
_COMPILE_KEYWORDS = ("device", "precision", "target", "padding_mask", "shapes", "winograd", "cublas")

Providers: TypeAlias = Sequence[str | tuple[str, Mapping[str, Any]]]


def get_available_providers() -> list[str]:
    return [CUDA_PROVIDER, CPU_PROVIDER] if _native.can_use(b"cuda") else [CPU_PROVIDER]


def get_all_providers() -> list[str]:
    return get_available_providers()


def get_device() -> str:
    return "GPU" if _native.can_use(b"cuda") else "CPU"


def get_version_string() -> str:
    return _native.version


def get_build_info() -> str:
    return f"Supple {_native.version}"


def set_default_logger_severity(severity: int) -> None:
    """Changes nothing, since Supple keeps no log."""


def set_default_logger_verbosity(verbosity: int) -> None:
    """Changes nothing, since Supple keeps no log."""


def disable_telemetry_events() -> None:
    """Changes nothing, since Supple sends none."""


def preload_dlls(*arguments: object, **keywords: object) -> None:
    """Changes nothing, since Supple needs no other library."""


def compile_keywords(
    providers: Providers | None, options: Sequence[Mapping[str, Any]] | None
) -> dict[str, Any]:
    """The keywords of `supple.compile` that the providers and their options mean. Warns of missing ones."""
    if not isinstance(providers, Sequence | None):
        raise InputError(f"providers must be a list, not {type(providers).__name__}")
    providers = [providers] if isinstance(providers, str) else list(providers or [CPU_PROVIDER])
    if options and (not isinstance(options, Sequence) or len(options) != len(providers)):
        raise InputError("provider_options must be a list with a dict for each provider")
    keywords: dict[str, Any] = {}
    usable: list[str] = []
    missing: list[str] = []
    for position, provider in enumerate(providers):
        match provider, options[position] if options else {}:
            case (str(name), Mapping() as given) | ((str(name), Mapping() as given), _):
                if name == CUDA_PROVIDER and _native.can_use(b"cuda"):
                    # As in ONNX Runtime, the first provider that can take the model gets it.
                    if CPU_PROVIDER not in usable:
                        keywords["device"] = f"cuda:{given.get('device_id', 0)}"
                elif name != CPU_PROVIDER:
                    missing.append(name)
                    continue
                usable.append(name)
                keywords |= {key: given[key] for key in _COMPILE_KEYWORDS if key in given}
            case _:
                raise InputError(
                    f"a provider must be a name, with a dict of options or none, not {provider!r}"
                )
    runner = keywords.get("device", "the CPU")
    for name in missing:
        warnings.warn(
            f"the provider {quote(name)} is not available, so {runner} runs the model", stacklevel=3
        )
    return keywords
