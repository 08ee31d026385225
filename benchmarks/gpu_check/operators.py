"""Runs the packed cases of operators and schedules, and holds each to what Supple gave on a CPU."""

from __future__ import annotations

import ctypes
import json
import tarfile
from collections.abc import Iterator
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import torch

from .runtime import Array, Model, describe, dtype_names

ARCHIVE = Path(__file__).with_name("operators.tar.xz")
FLOATS = ("float16", "bfloat16", "float32", "float64")


def _cases() -> Iterator[dict[str, bytes]]:
    """The files of each, by name."""
    with tarfile.open(ARCHIVE, "r|xz") as archive:
        for _, members in groupby(archive, lambda member: member.name.split("/")[0]):
            yield {member.name.split("/")[1]: archive.extractfile(member).read() for member in members}


def _agree(actual: bytes, expected: bytes, dtype: str, case: dict[str, Any]) -> bool:
    if actual == expected or dtype not in FLOATS:
        return actual == expected
    own, theirs = (
        torch.frombuffer(bytearray(x), dtype=getattr(torch, dtype)).double() for x in (actual, expected)
    )
    greatest = float(theirs.nan_to_num(0, 0, 0).abs().max())
    rounding = 2 * torch.finfo(getattr(torch, dtype)).eps
    return torch.allclose(
        own, theirs, max(case["tolerance"], rounding), case["tolerance"] * greatest + 1e-7, equal_nan=True
    )


def _fault_of(case: dict[str, Any], files: dict[str, bytes], device: str) -> str | None:
    model = Model(files["model"], device)
    for call in case["calls"]:
        inputs = (Array * len(call["inputs"]))()
        for place, given in enumerate(call["inputs"]):
            address = ctypes.cast(files[given["file"]], ctypes.c_void_p).value
            describe(inputs[place], address, dtype_names().index(given["dtype"]), given["shape"])
        # The last of these replays a CUDA graph.
        for _ in range(4 if device.startswith("cuda") else 1):
            for place, (shape, data) in enumerate(model.run(inputs, len(call["outputs"]))):
                wanted = call["outputs"][place]
                if shape != wanted["shape"] or not _agree(data, files[wanted["file"]], wanted["dtype"], case):
                    return f"output {place} is wrong at {[given['shape'] for given in call['inputs']]}"
    return None


def check(device: str, every: int = 1) -> dict[str, Any]:
    faults, count = {}, 0
    for files in islice(_cases(), 0, None, every):
        case, count = json.loads(files["case"]), count + 1
        try:
            fault = _fault_of(case, files, device)
        except RuntimeError as error:
            fault = str(error)
        if fault:
            faults[case["name"]] = fault
            print(f"{case['name']}: {fault}", flush=True)
    print(f"{count - len(faults)} of {count} operator cases pass on {device}", flush=True)
    return {"cases": count, "faults": faults}
