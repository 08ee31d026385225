"""ONNX Runtime's options. Those that only tune its own workings are accepted, and change nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from enum import IntEnum
from typing import Any

from supple import _native
from supple._errors import InputError, UnsupportedError
from supple._names import encode, quote
from supple._state import to_count


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


def _entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise InputError(f"there is no configuration entry {quote(key)}")
    return entries[key]


@dataclass(slots=True, eq=False)
class SessionOptions:
    """`intra_op_num_threads` is the most threads for one call, and 0 means every usable CPU."""

    intra_op_num_threads: int = 0
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""

    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""

    _entries: dict[str, str] = field(default_factory=dict, repr=False)
    _sizes: dict[bytes, int] = field(default_factory=dict, repr=False)
    _files: dict[bytes, bytes] = field(default_factory=dict, repr=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """Fixes each input dimension that has this name."""
        if name:
            self._sizes[encode(name, "a dimension's name")] = to_count(size, "a dimension's size")

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        """Changes nothing: the dimension stays free."""

    def add_external_initializers_from_files_in_memory(
        self, names: Sequence[str], buffers: Sequence[Any], lengths: Sequence[int]
    ) -> None:
        """Gives the contents of files of external data, by the locations that the model states."""
        if not len(names) == len(buffers) == len(lengths):
            raise InputError("each file needs a name, a buffer and a length")
        for name, buffer, length in zip(names, buffers, lengths, strict=True):
            self._files[encode(name, "a file's name")] = bytes(buffer)[:length]

    def add_initializer(self, name: str, value: object) -> None:
        raise UnsupportedError("replacing initializers is not supported: put them in the model, or feed them")

    def add_external_initializers(self, names: Sequence[str], values: Sequence[object]) -> None:
        for name, value in zip(names, values, strict=False):
            self.add_initializer(name, value)

    def __getstate__(self) -> tuple[None, dict[str, Any]]:
        # Python's own form for slots, which its oldest protocols want spelt out.
        return None, {each.name: getattr(self, each.name) for each in fields(self)}

    def register_custom_ops_library(self, path: str) -> None:
        raise UnsupportedError("libraries of custom operators are not supported")


class RunOptions:
    """Setting `terminate`, from any thread, ends the calls that were given these options."""

    def __init__(self) -> None:
        self.log_severity_level = -1
        self.log_verbosity_level = 0
        self.logid = ""
        self.only_execute_path_to_fetches = False
        self._entries: dict[str, str] = {}
        self._stop = _native.StopFlag()

    @property
    def terminate(self) -> bool:
        return self._stop.is_set

    @terminate.setter
    def terminate(self, value: bool) -> None:
        self._stop.is_set = bool(value)

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_stop": self.terminate}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _stop=_native.StopFlag())
        self.terminate = state["_stop"]
