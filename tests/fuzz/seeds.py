"""Writes the fuzzer's first corpus: python -m tests.fuzz.seeds FOLDER"""

import contextlib
import copy
import io
import sys
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from onnx import ModelProto, numpy_helper
from onnx.backend.test.case.node import collect_testcases

from tests.differential.run import case_of

LARGEST = 4096
RANDOM_GRAPHS = 150


def with_constants(model, arrays):
    """The model with its small inputs after the first as initializers, and the first's sizes free."""
    model = copy.deepcopy(model)
    for position, (declared, array) in enumerate(zip(model.graph.input, arrays, strict=False)):
        if position > 0 and isinstance(array, np.ndarray | np.generic) and array.size <= 16:
            model.graph.initializer.append(numpy_helper.from_array(np.asarray(array), declared.name))
    for declared in model.graph.input[:1]:
        for axis, dimension in enumerate(declared.type.tensor_type.shape.dim):
            dimension.dim_param = f"n{axis}"
    return model


def tested_models():
    """The first model that each test of operators compiles, which ends it. Some are of other domains."""
    models = {}

    def record(model, **options):
        if isinstance(model, ModelProto):
            models[f"tested_{len(models)}"] = model
        pytest.skip(allow_module_level=True)

    folder = Path(__file__).parents[1] / "onnx"
    left_out = [f"--ignore={folder}/test_{name}.py" for name in ("official_cases", "limits", "files")]
    with mock.patch("supple.compile", record), contextlib.redirect_stdout(io.StringIO()):
        # A model that runs into a limit takes too long under the sanitizers.
        pytest.main([str(folder), *left_out, "-k", "not each_level", "-p", "no:cacheprovider"])
    return models


def write_seeds(folder, cases):
    """`cases` gives a name, a model and its inputs."""
    models = {f"random_{seed}": case_of(seed).model() for seed in range(RANDOM_GRAPHS)} | tested_models()
    for name, model, arrays in cases:
        # These spell one operator in dozens of others, which have cases of their own.
        if "_expanded" not in name:
            models |= {name: model, f"{name}_constants": with_constants(model, arrays)}
    folder.mkdir(parents=True, exist_ok=True)
    for name, model in models.items():
        # Import ignores the types of outputs, so mutating them would be wasted.
        for output in model.graph.output:
            output.ClearField("type")
        model.producer_name = model.graph.name = ""
        if model.ByteSize() <= LARGEST:
            (folder / name).write_bytes(model.SerializeToString())


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    write_seeds(
        Path(sys.argv[1]), ((case.name, case.model, case.data_sets[0][0]) for case in collect_testcases())
    )
