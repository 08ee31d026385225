"""A training step where GPU code can be checked without a GPU."""

from tests.gpu.running import run_on_mock, run_on_oclgrind

STEPS = """
import sys, numpy as np, supple
from perceptron import batch, perceptron
trainers = [
    supple.Trainer(perceptron(dropout=True), "cross_entropy", max_grad_norm=0.5, device=device)
    for device in ("cpu", sys.argv[1])
]
for rows in (5, 5, 5, 40, 5):
    np.testing.assert_allclose(*(trainer.step(*batch(rows)) for trainer in trainers), rtol=1e-5)
np.testing.assert_allclose(*(trainer.weights["w1"] for trainer in trainers), atol=1e-5)
print(trainers[1].device)
"""


def test_on_the_mock_of_cuda():
    assert run_on_mock("-c", STEPS, "cuda").stdout == "cuda:0\n"


def test_oclgrind_finds_no_race():
    # Optimised, the rotations of dropout's random bits call an intrinsic that Oclgrind lacks.
    result = run_on_oclgrind("-c", STEPS, "opencl", OCLGRIND_BUILD_OPTIONS="-cl-opt-disable")
    assert result.stdout == "opencl:0\n"
