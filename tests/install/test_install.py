"""`pip install` works outside the checkout, from the wheel in dist/ and from git. Run `make test-install`."""

import json
import os
import re
import subprocess
import venv
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest
from programs import emulator, outputs_of

CHECKOUT = Path(__file__).parents[2]
SYSTEM_LIBRARIES = re.compile(
    r"(libc|libm|libdl|librt|libpthread|libstdc\+\+|libgcc_s|libz|ld-linux.*)\.so.*"
)

MODEL = """
<ir_version: 9, opset_import: ["" : 18]>
squares (float[n] x) => (float[n] y) { y = Mul(x, x) }
"""

PROGRAM = """
import json, numpy, supple
model = supple.compile("squares.onnx")
squares = model(numpy.arange(4, dtype="float32")).tolist()
print(json.dumps({"file": supple.__file__, "version": supple.__version__, "squares": squares}))
"""


@pytest.fixture(scope="module", params=["wheel", "git"])
def home(request, tmp_path_factory):
    """A fresh virtual environment with Supple installed, and a model in its folder."""
    home = tmp_path_factory.mktemp(request.param)
    if request.param == "wheel":
        (source,) = (CHECKOUT / "dist").glob("supple-*.whl")
    else:
        source = f"git+{CHECKOUT.as_uri()}"
    venv.create(home, with_pip=True)
    # pip clones into TMPDIR. With that as its base, ccache reuses the objects of the wheel's build.
    environment = os.environ | {"TMPDIR": str(home), "CCACHE_BASEDIR": str(home), "PYTHONPATH": ""}
    subprocess.run(
        [home / "bin" / "pip", "install", "--quiet", source], cwd=home, env=environment, check=True
    )
    onnx.save(onnx.parser.parse_model(MODEL), home / "squares.onnx")
    return home


def output_of(home, program, *arguments):
    """Runs one of the environment's programs with no compiler or linker on its PATH."""
    command = [home / "bin" / program, *arguments]
    return subprocess.check_output(command, cwd=home, env={"PATH": str(home / "bin")}, text=True)


def package_in(home):
    (package,) = home.glob("lib/python*/site-packages/supple")
    return package


def test_the_module_compiles_and_runs_a_model(home):
    result = json.loads(output_of(home, "python", "-c", PROGRAM))
    assert Path(result["file"]).is_relative_to(home)
    assert result["squares"] == [0, 1, 4, 9]
    assert (package_in(home).parent / f"supple-{result['version']}.dist-info").is_dir()
    assert (package_in(home) / "py.typed").is_file()


def test_the_command_runs_a_model(home):
    report = json.loads(output_of(home, "supple", "run", "squares.onnx", "--dim", "n=5", "--json"))
    assert report["outputs"][0]["shape"] == [5]


def test_the_binaries_are_stripped_and_need_only_system_libraries(home):
    package = package_in(home)
    binaries = [*package.rglob("*.so"), *(package / "bin").iterdir()]
    assert len(binaries) == 5
    for binary in binaries:
        headers = subprocess.check_output(["readelf", "--dynamic", "--sections", "--wide", binary], text=True)
        needed = set(re.findall(r"\(NEEDED\).*\[(.*)\]", headers)) - {"libsupple.so"}
        assert [name for name in needed if not SYSTEM_LIBRARIES.fullmatch(name)] == []
        assert all(path.startswith("$ORIGIN") for path in re.findall(r"\(R(?:UN)?PATH\).*\[(.*)\]", headers))
        assert ".symtab" not in headers


def test_what_it_emits_outlives_it(home, request):
    """This uninstalls the package, so it comes last."""
    assert (Path(output_of(home, "supple", "--prefix").strip()) / "include/supple/supple.h").is_file()
    programs = {"host": []}
    if request.node.callspec.params["home"] == "wheel":
        programs["aarch64"] = emulator("cortex-a53")
    for target in programs:
        output_of(
            home, "supple", "compile", "squares.onnx", "--emit=executable", f"--target={target}", "-o", target
        )
    subprocess.run([home / "bin" / "pip", "uninstall", "--quiet", "--yes", "supple"], check=True)
    for target, launcher in programs.items():
        assert outputs_of([*launcher, home / target], {"x": np.float32([3])}, home)["y"] == [9]
