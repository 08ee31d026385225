"""The settings of an adapter, and what happens to whatever it cannot compile."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from supple._adapters.reports import Fallback
from supple._errors import Error, InputError, UnsupportedError
from supple._options import Options, check_options

Result = TypeVar("Result")


@dataclass(frozen=True)
class Settings:
    strict: bool = False
    options: Options = field(default_factory=check_options)


def read_settings(given: Mapping[str, Any], flags: Sequence[str], keywords: Sequence[str]) -> Settings:
    """`flags` are the adapter's own options, and `keywords` those of `compile` that it takes."""
    if unknown := [name for name in given if name not in (*flags, *keywords)]:
        raise InputError(f"unknown option {unknown[0]!r}: choose among {', '.join([*flags, *keywords])}")
    options = check_options(**{name: given[name] for name in keywords if name in given})
    return Settings(bool(given.get("strict")), options)


class _ClusterError(Exception):
    """Its arguments are the cluster's nodes, and why they do not compile."""


@contextmanager
def building(cluster: Sequence[Any]) -> Iterator[None]:
    """If this fails, `with_fallback` starts again without these nodes."""
    try:
        yield
    except (Error, RuntimeError) as error:
        raise _ClusterError(cluster, error) from error


def warn_of_failure(count: int, framework: str, error: Exception) -> str:
    """Gives the reason to report for each of the cluster's nodes."""
    warnings.warn(f"Supple could not compile {count} nodes, so {framework} runs them: {error}", stacklevel=1)
    return f"its cluster failed to compile: {error}"


def with_fallback(attempt: Callable[[dict[Any, str]], Result], strict: bool, framework: str) -> Result:
    """`attempt` takes the nodes to leave to the framework, each with the reason."""
    excluded: dict[Any, str] = {}
    while True:
        try:
            return attempt(excluded)
        except _ClusterError as failure:
            cluster, error = failure.args
            if strict:
                raise error from None
            excluded |= dict.fromkeys(cluster, warn_of_failure(len(cluster), framework, error))


def refuse_fallbacks(heading: str, fallbacks: Iterable[Fallback]) -> None:
    if lines := list(map(str, dict.fromkeys(fallbacks))):
        raise UnsupportedError("\n  ".join([heading, *lines]))


def refuse_if_strict(settings: Settings, framework: str, fallbacks: Iterable[Fallback]) -> None:
    if settings.strict:
        refuse_fallbacks(f"strict=True, but {framework} would have to run these operators:", fallbacks)
