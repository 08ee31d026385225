"""The engines of this machine, each behind a process that may crash or hang."""

import contextlib
import importlib.util
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from multiprocessing import Pipe
from typing import Any

_START = (
    "import sys; sys.path[:] = sys.argv[2:]; from supple.audit._worker import serve; serve(int(sys.argv[1]))"
)


@dataclass(frozen=True)
class Runtime:
    name: str
    package: str
    factory: str
    """Its class, as `pkgutil.resolve_name` takes it."""
    reads_onnx: bool = True
    device: str = ""
    version: str = ""

    @property
    def label(self) -> str:
        return f"{self.name}:{self.device}"


RUNTIMES = (
    Runtime("supple", "supple", "supple.audit._engines:Supple"),
    Runtime("onnxruntime", "onnxruntime", "supple.audit._engines:OnnxRuntime"),
    Runtime("openvino", "openvino", "supple.audit._engines:OpenVino"),
    Runtime("pytorch", "torch", "supple.audit._engines:PyTorch", reads_onnx=False),
    Runtime("inductor", "torch", "supple.audit._engines:Inductor", reads_onnx=False),
    Runtime("tensorflow", "tensorflow", "supple.audit._engines:TensorFlow", reads_onnx=False),
    Runtime("jax", "jax", "supple.audit._engines:Jax", reads_onnx=False),
)


class WorkerError(Exception):
    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind
        """One of "error", "crash" and "time-out"."""


class Worker:
    """It starts when it is first asked, and again after a crash."""

    def __init__(self, runtime: Runtime, threads: int, timeout: float) -> None:
        self.runtime = runtime
        self._threads = threads
        self._timeout = timeout
        self._process: subprocess.Popen[bytes] | None = None
        self._is_closed = False

    def ask(self, method: str, *arguments: Any) -> Any:
        if self._is_closed:
            raise WorkerError("crash", "the audit was stopped")
        if self._process is None:
            self.start()
        return self._exchange(method, arguments, self._timeout)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        self._signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._signal(signal.SIGCONT)

    def close(self) -> None:
        self._is_closed = True
        self._stop()

    def start(self) -> tuple[str, list[str]]:
        """Gives the runtime's version and its devices."""
        self._connection, other = Pipe()
        paths = [path for path in sys.path if path]
        self._process = subprocess.Popen(
            [sys.executable, "-c", _START, str(other.fileno()), *paths],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[other.fileno()],
            start_new_session=True,
            # Each would otherwise take most of a GPU, or a process for each core, for itself.
            env={
                "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
                "TORCHINDUCTOR_COMPILE_THREADS": "1",
                **os.environ,
            },
        )
        other.close()
        self._connection.send((self.runtime.factory, self.runtime.device, self._threads))
        # Importing a framework does not count against a case's time.
        survey: tuple[str, list[str]] = self._exchange("survey", (), max(self._timeout, 120))
        return survey

    def _exchange(self, method: str, arguments: tuple[Any, ...], timeout: float) -> Any:
        try:
            self._connection.send((method, arguments))
            if not self._connection.poll(timeout):
                self._stop()
                raise WorkerError("time-out", f"there was no answer in {timeout:g} seconds")
            went_well, answer = self._connection.recv()
        except (EOFError, OSError):
            status = self._stop()
            cause = signal.strsignal(-status) if status < 0 else f"status {status}"
            raise WorkerError("crash", f"the process ended: {cause}") from None
        if not went_well:
            raise WorkerError("error", answer)
        return answer

    def _signal(self, number: int) -> None:
        """To the process, and to any compilers that it has started."""
        if process := self._process:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, number)

    def _stop(self) -> int:
        """Gives the process's status."""
        self._signal(signal.SIGKILL)
        process, self._process = self._process, None
        return process.wait() if process else 0


def find_engines(runtimes: Sequence[Runtime], threads: int) -> tuple[list[Runtime], dict[str, str]]:
    """Each device of each runtime, and why the other runtimes are left out."""

    def survey(runtime: Runtime) -> list[Runtime] | str:
        if importlib.util.find_spec(runtime.package) is None:
            return "it is not installed"
        with contextlib.closing(Worker(runtime, threads, 0)) as worker:
            try:
                version, devices = worker.start()
            except WorkerError as error:
                return str(error)
        return [replace(runtime, device=device, version=version) for device in devices]

    with ThreadPoolExecutor(threads) as pool:
        found = list(zip(runtimes, pool.map(survey, runtimes), strict=True))
    engines = [engine for _, each in found if isinstance(each, list) for engine in each]
    return engines, {runtime.name: each for runtime, each in found if isinstance(each, str)}
