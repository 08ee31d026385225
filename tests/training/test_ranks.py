"""Data parallelism, on two processes under Open MPI."""

import subprocess
import sys

import numpy as np
import pytest
import supple
from perceptron import assert_same_bits, perceptron

from tests.gpu.running import python_environment
from tests.training import ranks

# The ranks talk through shared memory alone.
MPIRUN = [
    "mpirun",
    "--allow-run-as-root",
    "--oversubscribe",
    "--mca",
    "pml",
    "ob1",
    "--mca",
    "btl",
    "self,vader",
]


def run_job(*arguments):
    command = [*MPIRUN, "-n", "2", sys.executable, ranks.__file__, *map(str, arguments)]
    return subprocess.run(command, env=python_environment(), capture_output=True, text=True, timeout=120)


def assert_as_one_rank(folder, device):
    alone = ranks.make_trainer()
    expected = {"losses": ranks.train(alone), **alone.weights}
    found = [np.load(folder / f"{device}-{rank}.npz") for rank in (0, 1)]
    assert_same_bits(*({name: each[name] for name in expected} for each in found))
    for name, value in expected.items():
        np.testing.assert_allclose(found[0][name], value, 1e-5, 1e-6, err_msg=name)
    return found


def test_unequal_shards_give_the_weights_of_the_whole_batch(tmp_path):
    job = run_job("shards", tmp_path)
    assert job.returncode == 0, job.stderr
    for device in ("cpu", "opencl"):
        assert_as_one_rank(tmp_path, device)


def test_one_ranks_mistake_stops_the_step_in_all(tmp_path):
    job = run_job("mistakes", tmp_path)
    assert job.returncode == 0, job.stderr
    first, second = (list(each["messages"]) for each in assert_as_one_rank(tmp_path, "cpu"))
    failed = "rank 1 failed in this step, which changed nothing"
    differ = "the ranks differ in their model, weights, optimizer or number of steps"
    assert first == ["the loss is not finite; the step changed nothing", failed, failed, differ]
    assert [message[:18] for message in second] == [
        first[0][:18],
        "the labels have th",
        "the labels of a st",
        differ[:18],
    ]


def test_frozen_weights_must_be_equal(tmp_path):
    job = run_job("frozen", tmp_path)
    assert job.returncode != 0
    assert "the ranks differ in their model, weights" in job.stderr


def test_an_empty_part_leaves_the_statistics_to_the_others(tmp_path):
    job = run_job("statistics", tmp_path)
    assert job.returncode == 0, job.stderr


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ("dies", "signal 9"),
        ("raises", "the data is missing"),
        ("leaves", "rank 1 has left the job"),
        ("stalls", "another rank has not come within 3 seconds"),
    ],
)
def test_a_rank_that_ends_ends_the_job(how, message):
    job = run_job(how)
    assert job.returncode != 0
    assert message in job.stdout + job.stderr


def test_a_job_of_another_mpi_does_not_train_apart(monkeypatch):
    monkeypatch.setenv("PMI_SIZE", "2")
    with pytest.raises(supple.DeviceError, match="Open MPI"):
        supple.Trainer(perceptron())
    assert supple.Trainer(perceptron(), distributed=False).ranks == 1
