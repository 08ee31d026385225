"""Branches, loops and sequences. Their bodies are random too, and read values from around them."""

import numpy as np
from onnx import helper, numpy_helper

from tests.differential.oracle import declare
from tests.differential.recipes import RECIPES, apply_one, elementwise, layers, movement, recipe
from tests.differential.values import BOOL, FLOAT32, INT32, INT64, TRIALS, Value, least, numbers_of, require

# Rounding within a body is not followed node by node, so its types are few and wide.
DTYPES = [FLOAT32, INT32, INT64]


def body_recipes():
    smooth = [elementwise.activation, elementwise.arithmetic, elementwise.reduction, elementwise.where]
    moves = [movement.transpose, movement.slice_, movement.concat, movement.gather, movement.expand]
    return {function: RECIPES[function] for function in [*smooth, *moves, layers.matmul, branch, loop]}


def start_body(draft, *parameters):
    require(draft.depth < 2)
    inner = draft.inner(*parameters)
    inner.values = [value for value in inner.values if value.dtype in [*DTYPES, BOOL]]
    inner.favourite = FLOAT32
    for _ in range(draft.between(0, 3)):
        apply_one(inner, body_recipes(), most_nodes=8)
    require(all(x.dtype in [*DTYPES, BOOL] for step in inner.steps for x in step.inputs))
    return inner


def finish_body(inner, parameters, results):
    """The body as a graph, and the values that it takes from outside."""
    results = [inner.op("Identity", result) for result in results]
    own = {*parameters, *(value for step in inner.steps for value in step.outputs)}
    read = dict.fromkeys(value for step in inner.steps for value in step.inputs if value not in own)
    local = [value for value in read if value.is_constant and value not in inner.values and inner.flag()]
    graph = helper.make_graph(
        [node for step in inner.steps for node in step.nodes],
        "body",
        [declare(value.name, value.dtype, [None] * value.rank) for value in parameters],
        [declare(value.name, value.dtype, [None] * value.rank) for value in results],
        [numpy_helper.from_array(value.arrays[0], value.name) for value in local],
    )
    return graph, [value for value in read if value not in local]


def parameter(draft, like):
    """What a body receives at its first step. Later steps round, so a float counts as inexact."""
    samples = like.samples or ([[array] * 3 for array in like.arrays] if like.dtype == FLOAT32 else None)
    return Value(draft.name(), like.arrays, samples)


def condition(draft):
    if draft.flag():
        return draft.source([np.array(draft.chance(0.5)) for _ in range(TRIALS)], is_constant=False)
    x = draft.pick(DTYPES, range(1, 5))
    size = draft.op("Gather", draft.op("Shape", x), draft.constant(draft.between(0, x.rank - 1)))
    return draft.op("Less", size, draft.constant(draft.between(1, 6)))


@recipe(2.5)
def branch(draft):
    x, truth = draft.pick(DTYPES), condition(draft)
    bodies, captured = {}, []
    for name in ("then_branch", "else_branch"):
        inner = start_body(draft)
        # Before opset 11, the two shapes must be equal.
        result = inner.find(
            lambda y: (y.dtype, y.rank) == (x.dtype, x.rank) and (draft.opset >= 11 or y.shape == x.shape)
        )
        bodies[name], read = finish_body(inner, [], [result])
        captured += read
    draft.op("If", truth, captured=captured, **bodies)


def next_state(inner, state):
    other = inner.find(lambda y: y.dtype == state.dtype and y.shape == state.shape)
    return inner.op(
        inner.choice(["Add", "Sub", "Sub"]), other, inner.choice([state, inner.constant(1, state.dtype)])
    )


@recipe(2.5)
def loop(draft):
    x = draft.pick(DTYPES, range(4))
    stacks = draft.flag()
    # With no step, nothing says what shape the stacked values have.
    counts = [np.array(draft.between(stacks, 4)) for _ in range(TRIALS)]
    count = draft.constant(counts[0]) if draft.chance(0.3) else draft.source(counts)
    number, going = (parameter(draft, draft.constant(first)) for first in (0, True))
    state = parameter(draft, x)
    inner = start_body(draft, state)
    following = next_state(inner, state)
    if draft.flag():
        following = inner.op("Add", following, inner.cast(number, x.dtype))
    if x.rank > 0 and not stacks and draft.chance(0.3):
        following = inner.op("Concat", following, x, axis=draft.between(0, x.rank - 1))
    proceeds = inner.op("Less", number, draft.argument(draft.between(0, 3))) if draft.flag() else going
    stacked = [inner.pick(DTYPES)] * stacks
    body, captured = finish_body(inner, [number, going, state], [proceeds, following, *stacked])
    count = None if proceeds is not going and draft.chance(0.3) else count
    draft.op("Loop", count, draft.argument(True), x, outputs=1 + stacks, captured=captured, body=body)


@recipe(1.5)
def scan(draft):
    require(draft.opset >= 9)
    x = draft.pick(DTYPES, range(1, 5))
    axis = draft.between(0, x.rank - 1)
    require(least(x.shape[axis]) > 0 and numbers_of(x.shape[axis]).max() < 20)
    row = parameter(draft, draft.source([np.asarray(np.take(array, 0, axis)) for array in x.arrays]))
    initial = draft.operand(x.dtype, row.shape)
    state = parameter(draft, initial)
    inner = start_body(draft, state, row)
    following = inner.op("Add", next_state(inner, state), row)
    stacked = inner.pick(DTYPES, range(4))
    # ONNX Runtime divides by zero on an empty axis.
    require(all(map(least, x.shape + stacked.shape)))
    body, captured = finish_body(inner, [state, row], [following, stacked])
    attributes = {
        "scan_input_axes": [axis],
        "scan_input_directions": [draft.flag()],
        "scan_output_axes": [draft.between(0, stacked.rank)],
        "scan_output_directions": [draft.flag()],
    }
    draft.op("Scan", initial, x, outputs=2, captured=captured, body=body, num_scan_inputs=1, **attributes)


@recipe(1.5)
def sequence(draft):
    require(draft.opset >= 11)
    x = draft.pick(DTYPES, range(1, 4))
    axis = draft.between(0, x.rank - 1)
    other = draft.operand(x.dtype, [*x.shape[:axis], draft.size(), *x.shape[axis + 1 :]])
    nodes, inputs = [], []

    def add(operator, *operands, **attributes):
        inputs.extend(value for value in operands if isinstance(value, Value))
        names = [value.name if isinstance(value, Value) else value for value in operands]
        nodes.append(helper.make_node(operator, names, [draft.name()], **attributes))
        return nodes[-1].output[0]

    def position():
        return draft.argument(draft.between(-1, 0))

    if draft.flag():
        items = add("SequenceConstruct", x, other)
    else:
        items = add("SplitToSequence", x, *[draft.argument(2)] * draft.flag(), axis=axis)
    for _ in range(draft.between(0, 2)):
        edit = ("SequenceInsert", items, other) if draft.chance(0.7) else ("SequenceErase", items)
        items = add(*edit, *[position()] * draft.flag())
    result = (
        add("ConcatFromSequence", items, axis=axis) if draft.flag() else add("SequenceAt", items, position())
    )
    draft.step(nodes, inputs, [result])
