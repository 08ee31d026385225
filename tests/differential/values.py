"""The values of a random graph, each known at every trial: one choice of sizes and inputs."""

from dataclasses import dataclass

import ml_dtypes
import numpy as np

TRIALS = 4

BOOL, INT32, INT64, INT8, UINT8 = map(np.dtype, ["bool", "int32", "int64", "int8", "uint8"])
FLOAT16, FLOAT32, FLOAT64, BFLOAT16 = map(np.dtype, ["float16", "float32", "float64", ml_dtypes.bfloat16])
FLOATS = (FLOAT32, FLOAT64, FLOAT16, BFLOAT16)
INTEGERS = tuple(np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64))
DTYPES = (*FLOATS, *INTEGERS, BOOL)


class RejectedError(Exception):
    """A node does not suit the graph at some trial, or has no one right result there."""


def require(condition):
    if not condition:
        raise RejectedError


def size_of(numbers):
    """A size is an int if all trials agree on it, and otherwise a tuple with a number for each."""
    numbers = tuple(map(int, numbers))
    return numbers[0] if len(set(numbers)) == 1 else numbers


def numbers_of(size):
    return np.broadcast_to(size, TRIALS)


def is_fixed(size):
    return isinstance(size, int)


def least(size):
    return size if is_fixed(size) else min(size)


def shape_at(shape, trial):
    return tuple(size if is_fixed(size) else size[trial] for size in shape)


@dataclass(eq=False)
class Value:
    name: str
    # What ONNX Runtime computes, by trial.
    arrays: list
    # For each trial, a few results of computing with other rounding errors. None if nothing was rounded.
    samples: list | None = None
    is_constant: bool = False

    def __post_init__(self):
        require(len({array.ndim for array in self.arrays}) == 1)
        self.dtype = self.arrays[0].dtype
        self.shape = tuple(map(size_of, zip(*(array.shape for array in self.arrays), strict=True)))
        self.rank = len(self.shape)

    @property
    def is_exact(self):
        return self.samples is None

    def holds(self, predicate):
        """Whether a predicate on elements is true throughout."""
        return all(predicate(array).all() for array in self.arrays)


@dataclass(eq=False)
class Step:
    """A node, or a few that pass sequences between them."""

    nodes: list
    # The values that it reads, in subgraphs too.
    inputs: list
    outputs: list
