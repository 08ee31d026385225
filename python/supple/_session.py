"""The stand-in for ONNX Runtime's InferenceSession."""

import json
import os
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from supple import _native
from supple._engine import Engine, build_engine, listed
from supple._errors import Error, InputError, ModelError, UnsupportedError
from supple._leniency import Leniency, Snapshot
from supple._names import decode, quote
from supple._options import Options, check_options
from supple._ort_value import IOBinding, OrtValue
from supple._providers import CPU_PROVIDER, CUDA_PROVIDER, Providers, compile_keywords
from supple._session_metadata import ModelMetadata, NodeArg, metadata_of, node_arg
from supple._session_options import RunOptions, SessionOptions
from supple._signature import Declaration, TensorSpec
from supple._sources import ModelLike, origin_of

_FOLDER_ENTRY = "session.model_external_initializers_file_folder_path"


def _build(source: _native.Source, options: Options) -> Engine:
    try:
        return build_engine(source, options)
    except ModelError:
        # The contradiction may lie only in declarations that ONNX Runtime does not check.
        with suppress(Error):
            return build_engine(source, replace(options, is_lenient=True))
        raise


def _from_python(value: Any, spec: TensorSpec) -> Any:
    """Python's lists and numbers take the input's dtype. Arrays must have it already."""
    if isinstance(value, np.generic) or not isinstance(value, list | tuple | int | float):
        return value
    try:
        return np.array(value, spec.dtype)
    except (OverflowError, TypeError, ValueError) as error:
        raise InputError(f"input {quote(spec.name)} is no array of {spec.dtype}: {error}") from error


def _to_feed(value: Any, spec: TensorSpec | None) -> Any:
    if isinstance(value, OrtValue):
        return value._value
    if spec is None:
        return value
    if spec.is_sequence and isinstance(value, list | tuple):
        return [_from_python(item, spec) for item in value]
    return _from_python(value, spec)


class InferenceSession:
    """Compiles a model once, and runs it through ONNX Runtime's interface. Many threads may share one.

    A provider's options may hold these keywords of `supple.compile`: `device`, `precision`, `target`,
    `shapes`, `padding_mask`, `winograd` and `cublas`.
    """

    def __init__(
        self,
        path_or_bytes: ModelLike,
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **ignored: Any,
    ) -> None:
        given = SessionOptions() if sess_options is None else sess_options
        if not isinstance(given, SessionOptions):
            raise InputError(f"sess_options must be a supple.SessionOptions, not {type(given).__name__}")
        self._options = given
        self._keywords = compile_keywords(providers, provider_options)
        threads = given.intra_op_num_threads
        options = check_options(
            threads=None if isinstance(threads, int) and threads <= 0 else threads, **self._keywords
        )
        options = replace(options, sizes=dict(given._sizes), overrides_defaults=True)
        folder = os.fsencode(given._entries.get(_FOLDER_ENTRY, ""))
        origin = replace(origin_of(path_or_bytes), files=dict(given._files), folder=folder)
        # Libraries read these of ONNX Runtime's sessions, private though they are.
        self._model_path = os.fsdecode(origin.content) if origin.is_path else None
        self._providers = [CUDA_PROVIDER] * options.device.startswith(b"cuda") + [CPU_PROVIDER]
        self._started = time.time_ns()
        source = origin.open()
        snapshot = Snapshot(origin, source)
        self._engine = _build(source, options)
        self._describe(source)
        self._leniency = Leniency(snapshot, self._engine)
        self._events: list[dict[str, Any]] | None = [] if given.enable_profiling else None
        self._record("session_initialization", self._started)
        if given.optimized_model_filepath:
            # Supple rewrites nothing at the level of ONNX, so the optimised model is the model.
            Path(given.optimized_model_filepath).write_bytes(source.contents()[0])

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Returns the named outputs in that order, or all of them if none is named."""
        if not isinstance(input_feed, (dict, Mapping)):  # dict first: the abstract test is slower.
            raise InputError(f"input_feed must be a dict by input name, not {type(input_feed).__name__}")
        if run_options is not None and not isinstance(run_options, RunOptions):
            raise InputError(f"run_options must be a supple.RunOptions, not {type(run_options).__name__}")
        positions = self._positions(output_names)
        feeds = {
            name: value if type(value) is np.ndarray else _to_feed(value, self._specs.get(name))
            for name, value in input_feed.items()
            if value is not None or name in self._specs
        }
        started = time.time_ns()
        results = self._run(feeds, run_options._stop if run_options else None)
        self._record("model_run", started)
        return [results[position] for position in positions]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Runs on another thread, which then calls `callback(results, user_data, error)`. Success is ""."""
        feeds = dict(input_feed)

        def work() -> None:
            try:
                results, message = self.run(output_names, feeds, run_options), ""
            except (Error, RuntimeError) as error:
                results, message = [], str(error)
            callback(results, user_data, message)

        threading.Thread(target=work).start()

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return [OrtValue(result) for result in self.run(output_names, input_dict_ort_values, run_options)]

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        if not iobinding._buffers:
            raise InputError("no output is bound")
        iobinding._store(self.run(list(iobinding._buffers), iobinding._inputs, run_options))

    def get_inputs(self) -> list[NodeArg]:
        return [deepcopy(argument) for argument in self._inputs if argument.name in self._engine.input_names]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have a default. The first call that feeds one compiles the model for that."""
        return [
            deepcopy(argument) for argument in self._inputs if argument.name not in self._engine.input_names
        ]

    def get_outputs(self) -> list[NodeArg]:
        return [deepcopy(self._outputs[position]) for position in self._all_positions]

    def get_modelmeta(self) -> ModelMetadata:
        return deepcopy(self._metadata)

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_providers(self) -> list[str]:
        return list(self._providers)

    def get_provider_options(self) -> dict[str, dict[str, Any]]:
        return {name: dict(self._keywords) for name in self._providers}

    def set_providers(
        self, providers: Providers | None = None, provider_options: Sequence[Mapping[str, Any]] | None = None
    ) -> None:
        if compile_keywords(providers, provider_options) not in ({}, self._keywords):
            raise UnsupportedError("a session cannot change how it was compiled: make a new one")

    def enable_fallback(self) -> None:
        """Changes nothing, since there is one provider."""

    def disable_fallback(self) -> None:
        """Changes nothing, since there is one provider."""

    def get_profiling_start_time_ns(self) -> int:
        return self._started

    def end_profiling(self) -> str:
        """Writes the time of each call as a Chrome trace, and returns its path; "" if profiling is off."""
        events, self._events = self._events, None
        if events is None:
            return ""
        path = f"{self._options.profile_file_prefix}_{time.strftime('%Y-%m-%d_%H-%M-%S')}.json"
        Path(path).write_text(json.dumps(events))
        return path

    def _describe(self, source: _native.Source) -> None:
        signature = self._engine.signature
        inputs = [Declaration(*fields) for fields, _, _ in source.inputs(self._engine.options)]
        outputs = [Declaration(*fields) for fields in source.outputs()]
        self._inputs = [node_arg(*pair, set()) for pair in zip(inputs, signature.inputs, strict=True)]
        sizes = {size for argument in self._inputs for size in argument.shape if isinstance(size, str)}
        self._outputs = [node_arg(*pair, sizes) for pair in zip(outputs, signature.outputs, strict=True)]
        self._metadata = metadata_of(source)
        self._specs = {spec.name: spec for spec in signature.inputs}
        self._output_positions = {spec.name: position for position, spec in enumerate(signature.outputs)}
        # A model may list an output twice.
        self._all_positions = [self._output_positions[decode(name)] for name in source.output_names()]

    def _positions(self, output_names: Sequence[str] | None) -> Sequence[int]:
        if not output_names:
            return self._all_positions
        with suppress(KeyError, TypeError):
            if not isinstance(output_names, str):
                return [self._output_positions[name] for name in output_names]
        raise InputError(
            f"output_names must be a list of some of {listed(self._output_positions)}, not {output_names!r}"
        )

    def _run(self, feeds: Mapping[str, Any], stop: _native.StopFlag | None) -> list[Any]:
        try:
            return self._engine.run(feeds, None, stop)
        except InputError:
            # If the feeds do not suit the lenient form either, the first error says best what is wrong.
            with suppress(InputError):
                if lenient := self._leniency.engine_for(feeds):
                    return lenient.run(feeds, None, stop)
            raise

    def _record(self, name: str, started: int) -> None:
        if (events := self._events) is not None:
            times = {"ts": (started - self._started) // 1000, "dur": (time.time_ns() - started) // 1000}
            place = {"pid": os.getpid(), "tid": threading.get_native_id()}
            events.append({"cat": "Session", "name": name, "ph": "X", "args": {}} | times | place)
