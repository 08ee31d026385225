"""Each runtime behind one interface: load a file, get a function from feeds to outputs.

Runtimes are imported when they are loaded, so that a process holds only those that it measures.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.agreement import Outputs
from benchmarks.zoo import Feeds

Runner = Callable[[Feeds], Outputs]

TITLES = {
    "supple": "Supple",
    "supple-fixed": "Supple, fixed shapes",
    "supple-stateless": "Supple, no `State`",
    "supple-unmasked": "Supple, no `padding_mask`",
    "ort": "ORT",
    "ort-fused": "ORT fused",
    "openvino": "OpenVINO",
    "inductor": "Inductor",
}
PEERS = ("ort", "ort-fused", "openvino", "inductor")


def load_supple(path: Path, threads: int, **options: Any) -> Runner:
    import supple

    runner: Runner = supple.compile(path, threads=threads, **options).run
    return runner


def load_supple_fixed(path: Path, threads: int, feeds: Feeds) -> Runner:
    shapes = {name: ", ".join(map(str, array.shape)) for name, array in feeds.items()}
    return load_supple(path, threads, shapes=shapes)


def load_onnxruntime(path: Path, threads: int) -> Runner:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda feeds: dict(zip(names, session.run(names, feeds), strict=True))


def load_openvino(path: Path, threads: int) -> Runner:
    # Importing OpenVINO sends usage statistics, unless its telemetry package fails to import.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        # The default is bfloat16 wherever the processor has it.
        "INFERENCE_PRECISION_HINT": "f32",
    }
    model = openvino.Core().compile_model(path, "CPU", settings)
    names = [output.any_name for output in model.outputs]
    request = model.create_infer_request()

    def run(feeds: Feeds) -> Outputs:
        results = request.infer(feeds, share_inputs=True, share_outputs=True)
        return dict(zip(names, results.to_tuple(), strict=True))

    return run
