"""Builds and runs programs that use a compiled model with no compiler in reach."""

import re
import subprocess
from functools import cache
from pathlib import Path

import numpy as np
from command import PROGRAM

CHECKOUT = Path(__file__).parents[2]
ARM_PREFIX = CHECKOUT / "build-aarch64"
SYSTEM_LIBRARIES = re.compile(r"(libc|libm|libdl|librt|libpthread|libstdc\+\+|libgcc_s|ld-linux.*)\.so.*")
STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic", "-O1"]


def emulator(cpu):
    if cpu.startswith(("cortex", "neoverse")):
        return ["/usr/bin/qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-cpu", cpu]
    return ["/usr/bin/qemu-x86_64", "-cpu", cpu]


@cache
def prefix():
    return Path(subprocess.check_output([PROGRAM, "--prefix"], text=True).strip())


def attempt(*words):
    """In an empty environment."""
    return subprocess.run(words, env={}, capture_output=True, text=True, timeout=600)


def output_of(*words):
    result = attempt(*words)
    assert result.returncode == 0, result.stderr
    return result.stdout


def outputs_of(program, feeds, folder):
    """Runs a program that takes the flags of `supple run`."""
    np.savez(folder / "inputs.npz", **feeds)
    output_of(*program, "--input", folder / "inputs.npz", "-o", folder / "outputs.npz")
    with np.load(folder / "outputs.npz") as outputs:
        return dict(outputs)


def needed_libraries(binary):
    """Those beyond the system's C and C++ libraries."""
    headers = subprocess.check_output(["readelf", "--dynamic", binary], text=True)
    return [
        name for name in re.findall(r"\(NEEDED\).*\[(.*)\]", headers) if not SYSTEM_LIBRARIES.fullmatch(name)
    ]


def build_program(source, program, *flags, compiler=None):
    is_c = source.suffix == ".c"
    compiler = compiler or ("cc" if is_c else "c++")
    subprocess.run(
        [compiler, "-std=c99" if is_c else "-std=c++17", *STRICT, source, "-o", program, *flags], check=True
    )
    return program


def library_flags(*libraries):
    return [f"-I{libraries[0].parent}", *libraries, f"-Wl,-rpath,{libraries[0].parent}"]


def build_library_runner(library, name, compiler=None):
    """A program that runs an emitted library on raw files, for `library_outputs`."""
    flags = [f"-DLOAD={name}_load", f'-DHEADER="{name}.h"', *library_flags(library)]
    source = CHECKOUT / "tests/standalone/programs/run_library.c"
    return build_program(source, library.parent / f"run_{name}", *flags, compiler=compiler)


def library_outputs(program, model, feeds, folder):
    """`model` has the same signature."""
    arrays = [feeds[spec.name] for spec in model.inputs]
    (folder / "inputs").write_bytes(b"".join(np.int64(x.shape).tobytes() + x.tobytes() for x in arrays))
    output_of(*program, folder / "inputs", folder / "outputs")
    with (folder / "outputs").open("rb") as file:
        outputs = {}
        for spec in model.outputs:
            shape = np.fromfile(file, np.int64, len(spec.shape))
            outputs[spec.name] = np.fromfile(file, spec.dtype, shape.prod()).reshape(shape)
    return outputs


def assert_identical(actual, expected):
    assert list(actual) == list(expected)
    for name, array in actual.items():
        np.testing.assert_array_equal(array, expected[name], err_msg=name, strict=True)
