"""How far a right result may lie from ONNX Runtime's.

A sound implementation of an operator gives nearly the right result for nearly the right inputs. So each node
that rounds is run again with a few units of rounding error added to its inputs and its results, and these
samples pass on through the graph. Their spread measures how much the graph magnifies rounding, element by
element, and a multiple of it is the tolerance. Where nothing rounds, results must be equal.
"""

import numpy as np

from tests.differential.values import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, FLOATS

SAMPLES = 3
# The spread of so few samples can be small by chance.
MARGIN = 12
# The error of one node. In float64 it leaves room for the libraries' functions, which are less exact there.
NOISE = {BFLOAT16: 2.0**-8, FLOAT16: 2.0**-11, FLOAT32: 2.0**-23, FLOAT64: 2.0**-44}
# A value whose tolerance is a larger share of its magnitude would hide faults, and is not used.
LOOSEST = {BFLOAT16: 0.3, FLOAT16: 0.1, FLOAT32: 1e-3, FLOAT64: 1e-3}

# These move, choose or compare elements.
NEVER_ROUND = set(
    """Abs ArgMax ArgMin Ceil CenterCropPad Clip Compress Concat ConcatFromSequence Constant ConstantOfShape
    DepthToSpace Dropout Expand EyeLike Flatten Floor Gather GatherElements GatherND GlobalMaxPool Hardmax
    Identity Max MaxPool Min Neg OneHot Pad ReduceMax ReduceMin Relu Reshape ReverseSequence Round SequenceAt
    SequenceConstruct SequenceErase SequenceInsert Sign Slice SpaceToDepth Split SplitToSequence Squeeze
    ThresholdedRelu Tile TopK Transpose Trilu Unique Unsqueeze Where""".split()  # noqa: SIM905
)
# These only add and multiply, so they are exact on small multiples of a power of two, in any order.
POLYNOMIAL = set(
    """Add Col2Im CumSum MatMul Mod Mul PRelu Range ReduceL1 ReduceSum ReduceSumSquare Scatter ScatterElements
    ScatterND Shrink Sub Sum""".split()  # noqa: SIM905
)
# Each result of these is rounded once, so its error is relative to itself. For any other operator it is
# relative to the largest result, or to 1, as in exp(x) - 1.
ROUND_ONCE = {"Add", "Cast", "CastLike", "DequantizeLinear", "Div", "Mul", "Reciprocal", "Sqrt", "Sub"}
# The least change in an input can move these a long way. So it can any result that is not a float.
JUMP = {"Ceil", "Floor", "Hardmax", "Mod", "Round", "Shrink", "Sign", "ThresholdedRelu"}
READ_ONLY_SHAPES = {"Shape", "Size", "EyeLike"}


def is_on_grid(value):
    """Sums of products of such numbers need few enough bits for float32."""
    return value.dtype not in FLOATS or (
        value.is_exact
        and value.dtype in (FLOAT32, FLOAT64)
        and value.holds(lambda x: (x * 8 % 1 == 0) & (abs(x) <= 16))
    )


def rounds(operators, inputs, results):
    """Whether a step with these operators can round. `results` are its arrays by output, then by trial."""
    if all(arrays[0].dtype not in FLOATS for arrays in results) or operators <= NEVER_ROUND:
        return False
    if operators <= {"Cast", "CastLike"}:
        pairs = zip(inputs[0].arrays, results[0], strict=True)
        return not all(np.array_equal(x.astype(float), y.astype(float)) for x, y in pairs)
    is_wide = all(arrays[0].dtype not in (FLOAT16, BFLOAT16) for arrays in results)
    return not (is_wide and operators <= POLYNOMIAL | NEVER_ROUND and all(map(is_on_grid, inputs)))


def magnitude(array):
    return max(float(abs(array).max(initial=0)), 1.0)


def disturb(array, generator, noise=0.0, is_relative=True):
    """The array with one node's rounding error, or with `noise` if that is more."""
    if array.dtype not in FLOATS:
        return array
    wide = array.astype(float)
    scale = wide if is_relative else magnitude(wide)
    # An error of less than a unit would be rounded away.
    units = generator.uniform(1, 3, array.shape) * (generator.integers(0, 2, array.shape) * 2 - 1)
    return np.asarray(wide + scale * units * max(NOISE[array.dtype], noise)).astype(array.dtype)


def tolerance(value, trial):
    """The most by which each element may differ."""
    expected = value.arrays[trial].astype(float)
    if value.is_exact or expected.size == 0:
        return np.zeros_like(expected)
    spread = np.max([abs(sample.astype(float) - expected) for sample in value.samples[trial]], axis=0)
    # An element that every sample clipped or rounded to the same number is no more certain than the others.
    return MARGIN * np.maximum(spread, max(spread.mean(), NOISE[value.dtype] * abs(expected).mean() / 4))


def is_well_conditioned(value):
    return value.is_exact or all(
        tolerance(value, trial).max(initial=0) <= LOOSEST[value.dtype] * magnitude(array.astype(float))
        for trial, array in enumerate(value.arrays)
    )
