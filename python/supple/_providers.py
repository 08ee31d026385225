"""ONNX Runtime's execution providers, of which Supple stands in for the CPU's, and its global settings."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from supple import _native
from supple._errors import InputError
from supple._names import quote

CPU_PROVIDER = "CPUExecutionProvider"
_COMPILE_KEYWORDS = ("precision", "target", "padding_mask", "shapes", "winograd")

Providers: TypeAlias = Sequence[str | tuple[str, Mapping[str, Any]]]


def get_available_providers() -> list[str]:
    return [CPU_PROVIDER]


def get_all_providers() -> list[str]:
    return [CPU_PROVIDER]


def get_device() -> str:
    return "CPU"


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
    """The keywords of `supple.compile` among the CPU provider's options. Warns of any other provider."""
    if not isinstance(providers, Sequence | None):
        raise InputError(f"providers must be a list, not {type(providers).__name__}")
    providers = [providers] if isinstance(providers, str) else list(providers or [CPU_PROVIDER])
    if options and (not isinstance(options, Sequence) or len(options) != len(providers)):
        raise InputError("provider_options must be a list with a dict for each provider")
    keywords: dict[str, Any] = {}
    for position, provider in enumerate(providers):
        match provider, options[position] if options else {}:
            case (str(name), Mapping() as given) | ((str(name), Mapping() as given), _):
                if name == CPU_PROVIDER:
                    keywords |= {key: given[key] for key in _COMPILE_KEYWORDS if key in given}
                else:
                    warnings.warn(
                        f"the provider {quote(name)} is not available, so the CPU runs the model",
                        stacklevel=3,
                    )
            case _:
                raise InputError(
                    f"a provider must be a name, with a dict of options or none, not {provider!r}"
                )
    return keywords
