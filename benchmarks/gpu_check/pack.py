"""Compiles the check's models ahead, and packs them with the runtime into a folder that can travel."""

import argparse
import io
import json
import lzma
import shutil
import sys
import tarfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import supple
import torch

from benchmarks.gpu_check.networks import NETWORKS, Module
from tests.gpu.schedules import CASES
from tests.onnx import official_cases

HERE = Path(__file__).parent
MOST_BYTES = 48 << 20


def _file_of(model: supple.Model, folder: Path) -> bytes:
    model.save(path := folder / "model.supple")
    contents = path.read_bytes()
    path.unlink()
    return contents


def _operator_cases(every: int) -> Iterator[tuple[str, Any, list[Any], dict[str, Any], float]]:
    """The name, the model, the feeds of each call, the options and the tolerance of each."""
    for name, case in CASES.items():
        yield name, case.model, list(case.calls(with_large=False)), case.options, case.tolerance
    for case in list(filter(official_cases.is_numeric, official_cases.passing_cases()))[::every]:
        source, feeds = official_cases.decided(case)
        yield official_cases.name_of(case), source, [feeds], {}, case.rtol


def pack_operators(folder: Path, targets: Sequence[str], every: int) -> None:
    with tarfile.open(folder / "operators.tar.xz", "w:xz") as archive:
        for number, (name, source, all_feeds, options, tolerance) in enumerate(_operator_cases(every)):
            files = {"model": _file_of(supple.compile(source, target=targets, **options), folder)}
            on_cpu = supple.compile(source, winograd=False, **options)

            def add(array: Any, files: dict[str, bytes] = files) -> dict[str, Any]:
                files[key := str(len(files))] = np.ascontiguousarray(array).tobytes()
                return {"file": key, "dtype": array.dtype.name, "shape": array.shape}

            calls = [
                {
                    "inputs": [add(feeds[spec.name]) for spec in on_cpu.inputs],
                    "outputs": list(map(add, on_cpu.run(feeds).values())),
                }
                for feeds in all_feeds
            ]
            files["case"] = json.dumps({"name": name, "tolerance": tolerance, "calls": calls}).encode()
            for key, contents in files.items():
                member = tarfile.TarInfo(f"{number}/{key}")
                member.size = len(contents)
                archive.addfile(member, io.BytesIO(contents))


def pack_network(folder: Path, targets: Sequence[str], name: str) -> None:
    network = NETWORKS[name]
    sizes = {"b": torch.export.Dim.DYNAMIC, "n": torch.export.Dim.DYNAMIC}
    axes = tuple(
        {axis: sizes[size] for axis, size in enumerate(shape) if size in sizes} for shape in network.shapes
    )
    program = torch.export.export(Module(network), tuple(network.inputs(2, 100)), dynamic_shapes=(axes,))
    for precision in network.precisions:
        file = _file_of(supple.compile(program, target=targets, precision=precision), folder)
        # A period of the weights lies well within the smallest dictionary.
        (folder / f"{name}.{precision}.xz").write_bytes(lzma.compress(file, preset=1))


def main() -> int | str:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--runtime", type=Path, required=True, help="libsupple_runtime.so")
    parser.add_argument("--targets", nargs="+", default=["cuda:sm_80", "cuda:sm_90", "opencl"])
    parser.add_argument("--networks", nargs="*", choices=NETWORKS, default=list(NETWORKS))
    parser.add_argument("--every", type=int, default=1, metavar="N", help="pack every Nth node case")
    arguments = parser.parse_args()
    folder = arguments.folder / HERE.name
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(HERE, folder, ignore=shutil.ignore_patterns("pack.py", "__pycache__"))
    shutil.copy(arguments.runtime, folder)
    pack_operators(folder, arguments.targets, arguments.every)
    for name in arguments.networks:
        pack_network(folder, arguments.targets, name)
    size = sum(file.stat().st_size for file in folder.iterdir())
    print(f"Packed {size / 2**20:.1f} MiB. Beside a copy of {folder}, run: python -m {HERE.name}")
    return 0 if size <= MOST_BYTES else "That is too much: pack fewer targets."


if __name__ == "__main__":
    sys.exit(main())
