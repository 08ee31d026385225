"""Trees, linear models and their preprocessing, and the operators that ONNX has dropped."""

import numpy as np
import pytest
import supple

from tests.onnx.single_nodes import compare_node, normal, one_node

MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]


def rows(count):
    """Whole numbers, which often equal a threshold, and a few NaNs."""
    x = np.round(normal(1, count, 4))
    return np.where(normal(2, count, 4) > 1.3, np.float32("nan"), x)


CALLS = [[rows(1)], [rows(200)]]


def forest(prefix, targets, least=-1.0, trees=5):
    """The attributes of random trees of uneven depth, of which the first is one leaf."""
    generator, nodes, votes = np.random.default_rng(0), [], []
    for tree in range(trees):
        branches = 2 * tree
        for number in range(2 * branches + 1):
            mode = MODES[generator.integers(6)] if number < branches else "LEAF"
            children = (2 * number + 1, 2 * number + 2) if number < branches else (0, 0)
            test = int(generator.integers(4)), float(generator.integers(-1, 2)), int(generator.integers(2))
            nodes.append((tree, number, mode, *children, *test))
            if mode == "LEAF":
                votes += [(tree, number, target, generator.uniform(least, 0.2)) for target in range(targets)]
    node_names = "treeids nodeids modes truenodeids falsenodeids featureids values missing_value_tracks_true"
    names = [f"nodes_{name}" for name in node_names.split()]
    names += [f"{prefix}_{name}" for name in ("treeids", "nodeids", "ids", "weights")]
    return dict(zip(names, map(list, [*zip(*nodes, strict=True), *zip(*votes, strict=True)]), strict=True))


@pytest.mark.parametrize(("aggregate", "targets"), [("SUM", 1), ("AVERAGE", 3), ("MIN", 2), ("MAX", 1)])
def test_tree_regressor(aggregate, targets):
    attributes = forest("target", targets) | {"n_targets": targets, "base_values": [0.5] * targets}
    compare_node("ai.onnx.ml.TreeEnsembleRegressor", CALLS, aggregate_function=aggregate, **attributes)


@pytest.mark.parametrize(
    ("classes", "scores", "least", "transform"),
    [
        (3, 3, -1, "SOFTMAX"),
        (2, 1, 0, "NONE"),
        (2, 1, -0.2, "NONE"),
        (2, 1, -0.2, "LOGISTIC"),
    ],
)
def test_tree_classifier(classes, scores, least, transform):
    attributes = forest("class", scores, least) | {"classlabels_int64s": list(range(classes))}
    compare_node(
        "ai.onnx.ml.TreeEnsembleClassifier", CALLS, outputs=2, post_transform=transform, **attributes
    )


@pytest.mark.parametrize(
    ("name", "position", "value", "cause"),
    [
        ("nodes_truenodeids", 1, 0, "have a cycle"),
        ("nodes_falsenodeids", 1, 99, "tree 1 has no node 99"),
        ("nodes_modes", 1, "TWIG", 'no mode "TWIG"'),
        ("nodes_featureids", 1, -1, "feature's number is out of range"),
        ("target_ids", 0, 1, "vote is for no target"),
    ],
)
def test_malformed_trees(name, position, value, cause):
    attributes = forest("target", 1)
    attributes[name][position] = value
    with pytest.raises(supple.ModelError, match=cause):
        supple.compile(one_node("ai.onnx.ml.TreeEnsembleRegressor", CALLS[0], n_targets=1, **attributes))


def test_linear_models():
    calls = [[normal(0, count, 4)] for count in (1, 9)]
    weights = {"coefficients": normal(1, 12).tolist(), "intercepts": [0.5, 0.0, -1.0]}
    compare_node("ai.onnx.ml.LinearRegressor", calls, targets=3, **weights)
    options = {"outputs": 2, "classlabels_ints": [7, 3, 5], "post_transform": "SOFTMAX"}
    compare_node("ai.onnx.ml.LinearClassifier", calls, **options, **weights)


def test_preprocessing():
    fill = {"imputed_value_floats": [1.0, 2.0, 3.0, 4.0], "replaced_value_float": np.nan}
    compare_node("ai.onnx.ml.Imputer", CALLS, **fill)
    compare_node("ai.onnx.ml.OneHotEncoder", [[np.array([[3, 9], [5, 3]])]], cats_int64s=[5, 3])


@pytest.mark.parametrize(
    ("operator", "attributes"),
    [
        ("Affine", {"alpha": 2.0, "beta": 0.5}),
        ("Crop", {"border": [1, 2, 0, 1]}),
        ("Crop", {"border": [1, 2, 0, 0], "scale": [2, 3]}),
        ("ImageScaler", {"scale": 0.5, "bias": [1.0, 2.0, 3.0]}),
        ("ParametricSoftplus", {"alpha": 2.0, "beta": 0.5}),
        ("ScaledTanh", {"alpha": 2.0, "beta": 0.5}),
        ("ThresholdedRelu", {"alpha": 0.5}),
        ("MeanVarianceNormalization", {"across_channels": 1}),
        ("MeanVarianceNormalization", {"normalize_variance": 0}),
    ],
)
def test_experimental_operators(operator, attributes):
    compare_node(operator, [[normal(0, 1, 3, 5, 6)], [normal(0, 1, 3, 7, 4)]], opset=8, **attributes)


@pytest.mark.parametrize(
    ("operator", "inputs"),
    [
        ("GatherND", [normal(0, 3, 4), np.array([[2, 1]])]),
        ("GridSample", [normal(0, 1, 2, 3, 4), normal(1, 1, 2, 2, 2)]),
        ("TransposeMatMul", [normal(0, 3, 4), normal(1, 4, 2)]),
        ("Trilu", [normal(0, 3, 4)]),
    ],
)
def test_operators_that_onnx_runtime_had_first(operator, inputs):
    compare_node(f"com.microsoft.{operator}", [inputs], opset=12)
