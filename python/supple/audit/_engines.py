"""Each runtime behind one interface. Only a worker process makes one, and it imports only its own."""

import ctypes
import functools
import importlib
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import supple
from supple import _native
from supple._arrays import element_type_of, numpy_dtype
from supple.audit._cases import Array, Case
from supple.audit._catalogue import ENTRIES

Call = Callable[[], Any]


class Engine:
    """One device of a runtime."""

    def __init__(self, device: str, threads: int) -> None:
        self.device = device
        self.threads = threads

    def survey(self) -> tuple[str, list[str]]:
        """The runtime's version, and all its devices."""
        raise NotImplementedError

    def load(self, case: Case) -> Any:
        """What serves all the cases that share this one's model."""
        raise NotImplementedError

    def bind(self, loaded: Any, case: Case) -> Call:
        """A call that waits for its results. Its operands are already in the runtime's own form."""
        raise NotImplementedError

    def arrays(self, results: Any) -> list[Array]:
        """Copies of a call's results."""
        return [np.array(result) for result in results]

    def run_together(self, cases: Sequence[Case]) -> list[list[Array]] | None:
        """The results of several cases, if that is quicker than running each."""
        return None


class Supple(Engine):
    def survey(self) -> tuple[str, list[str]]:
        usable = [each["device"] for each in supple.devices() if each["target"]]
        return f"{supple.__version__} ({_native.build[-8:]})", usable

    def load(self, case: Case) -> Any:
        return supple.compile(case.model, device=self.device, threads=self.threads, cache=False)

    def bind(self, loaded: Any, case: Case) -> Call:
        return functools.partial(loaded.run, case.feeds)

    def arrays(self, results: Any) -> list[Array]:
        return super().arrays(results.values())


class OnnxRuntime(Engine):
    def survey(self) -> tuple[str, list[str]]:
        import onnxruntime

        # That provider is a client of a web service.
        local = [name for name in onnxruntime.get_available_providers() if not name.startswith("Azure")]
        return onnxruntime.__version__, [name.removesuffix("ExecutionProvider").lower() for name in local]

    def load(self, case: Case) -> Any:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self.threads
        options.log_severity_level = 4
        if self.device != "cpu":
            options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        wanted = f"{self.device}executionprovider"
        providers = [name for name in onnxruntime.get_available_providers() if name.lower() == wanted]
        return onnxruntime.InferenceSession(case.model, options, providers=providers)

    def bind(self, loaded: Any, case: Case) -> Call:
        import onnxruntime

        if not any("bfloat16" in each.type for each in (*loaded.get_inputs(), *loaded.get_outputs())):
            return functools.partial(loaded.run, None, case.feeds)
        # It neither takes nor gives NumPy's arrays of this type.
        make = onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type
        feeds = {
            name: make(array, element_type_of(array.dtype)) for name, array in (case.feeds or {}).items()
        }
        return functools.partial(loaded.run_with_ort_values, None, feeds)

    def arrays(self, results: Any) -> list[Array]:
        def copy(value: Any) -> Array:
            if "bfloat16" not in value.data_type():
                return np.array(value.numpy())
            contents = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
            return np.frombuffer(contents, numpy_dtype("bfloat16")).reshape(value.shape())

        return [copy(each) if hasattr(each, "data_ptr") else np.array(each) for each in results]


class OpenVino(Engine):
    @functools.cached_property
    def _module(self) -> Any:
        # Importing OpenVINO sends usage statistics, unless its telemetry package fails to import.
        sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
        return importlib.import_module("openvino")

    @functools.cached_property
    def _core(self) -> Any:
        return self._module.Core()

    def survey(self) -> tuple[str, list[str]]:
        return self._module.__version__.partition("-")[0], [
            name.lower() for name in self._core.available_devices
        ]

    def load(self, case: Case) -> Any:
        # By default it computes in 16 bits, or in 8, wherever the device can.
        settings: dict[str, Any] = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32"}
        if self.device == "cpu":
            settings.update(INFERENCE_NUM_THREADS=self.threads, DYNAMIC_QUANTIZATION_GROUP_SIZE=0)
        return self._core.compile_model(self._core.read_model(case.model), self.device.upper(), settings)

    def bind(self, loaded: Any, case: Case) -> Call:
        request = loaded.create_infer_request()
        feeds = case.feeds or {}
        for port, in_its_place in zip(loaded.inputs, feeds.values(), strict=False):
            # An input that is only passed on takes the name of its output.
            array = next((feeds[name] for name in port.names if name in feeds), in_its_place)
            tensor = self._module.Tensor(port.element_type, array.shape)
            tensor.data[...] = array.view(tensor.data.dtype)
            request.set_tensor(port, tensor)

        def call() -> Any:
            request.infer(share_outputs=True)
            return request

        return call

    def arrays(self, results: Any) -> list[Array]:
        return [
            np.array(each.data).view(numpy_dtype("bfloat16"))
            if each.element_type == self._module.Type.bf16
            else np.array(each.data)
            for each in results.output_tensors
        ]


class Framework(Engine):
    """It runs the catalogue's function for an operator, and reads no ONNX."""

    name: str

    @functools.cached_property
    def module(self) -> Any:
        return importlib.import_module(self.name)

    def load(self, case: Case) -> Any:
        spelling = getattr(ENTRIES[case.entry or ""], self.name)
        module = self.module
        if isinstance(spelling, str):
            function = functools.reduce(getattr, spelling.split("."), module)
        else:
            function = functools.partial(spelling, module)

        def listed(*operands: Any) -> list[Any]:
            results = function(*operands)
            return list(results) if isinstance(results, list | tuple) else [results]

        return listed


class PyTorch(Framework):
    name = "torch"

    def survey(self) -> tuple[str, list[str]]:
        accelerator = self.module.accelerator.current_accelerator(check_available=True)
        count = self.module.accelerator.device_count() if accelerator else 0
        return str(self.module.__version__), ["cpu", *(f"{accelerator.type}:{i}" for i in range(count))]

    def tensors(self, case: Case) -> list[Any]:
        torch = self.module
        torch.set_num_threads(self.threads)
        return [
            torch.from_numpy(array.view(f"u{array.itemsize}").copy())
            .view(getattr(torch, array.dtype.name))
            .to(self.device)
            for array in case.operands
        ]

    def bind(self, loaded: Any, case: Case) -> Call:
        operands = self.tensors(case)
        wait = self.module.accelerator.synchronize if self.device != "cpu" else lambda: None

        def call() -> Any:
            # A view has not done the work that the other engines do.
            results = [result.contiguous() for result in loaded(*operands)]
            wait()
            return results

        return call

    def arrays(self, results: Any) -> list[Array]:
        return [
            each.cpu().view(self.module.int16).numpy().view(numpy_dtype("bfloat16"))
            if each.dtype == self.module.bfloat16
            else each.cpu().numpy()
            for each in results
        ]


class Inductor(PyTorch):
    def compiled(self, function: Any) -> Any:
        # Past a few compilations of one function, PyTorch would run it eagerly.
        self.module.compiler.reset()
        return self.module.compile(function, dynamic=False)

    def bind(self, loaded: Any, case: Case) -> Call:
        return super().bind(
            self.compiled(lambda *operands: [y.contiguous() for y in loaded(*operands)]), case
        )

    def run_together(self, cases: Sequence[Case]) -> list[list[Array]]:
        # Each compilation starts a C++ compiler.
        function = self.load(cases[0])
        together = self.compiled(lambda calls: [function(*operands) for operands in calls])
        return [self.arrays(results) for results in together([self.tensors(case) for case in cases])]


class Jax(Framework):
    name = "jax"

    def _devices(self) -> dict[str, Any]:
        self.module.config.update("jax_enable_x64", True)
        others = {
            f"{each.platform}:{each.id}": each for each in self.module.devices() if each.platform != "cpu"
        }
        return {"cpu": self.module.devices("cpu")[0], **others}

    def survey(self) -> tuple[str, list[str]]:
        return self.module.__version__, list(self._devices())

    def bind(self, loaded: Any, case: Case) -> Call:
        device = self._devices()[self.device]
        operands = [self.module.device_put(array, device) for array in case.operands]
        function = self.module.jit(loaded)
        return lambda: [result.block_until_ready() for result in function(*operands)]


class TensorFlow(Framework):
    name = "tensorflow"

    @functools.cached_property
    def module(self) -> Any:
        os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
        module = importlib.import_module(self.name)
        module.config.threading.set_intra_op_parallelism_threads(self.threads)
        module.config.set_soft_device_placement(False)
        return module

    def survey(self) -> tuple[str, list[str]]:
        count = len(self.module.config.list_logical_devices("GPU"))
        return self.module.__version__, ["cpu", *(f"gpu:{i}" for i in range(count))]

    def bind(self, loaded: Any, case: Case) -> Call:
        with self.module.device(self.device):
            operands = [self.module.constant(array) for array in case.operands]

        def call() -> Any:
            with self.module.device(self.device):
                results = loaded(*operands)
            if self.device != "cpu":
                self.module.test.experimental.sync_devices()
            return results

        return call

    def arrays(self, results: Any) -> list[Array]:
        return super().arrays(result.numpy() for result in results)
