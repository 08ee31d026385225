"""Writes docs/operators.md from the importer's table and ONNX's node cases: `make operators-page`."""

import re
from collections import Counter, defaultdict
from pathlib import Path

import onnx
import supple
from supple import _native

from tests.onnx.official_cases import DISPUTED, ROUNDED, all_cases, check, is_among, is_numeric

PAGE = Path(__file__).parents[2] / "docs" / "operators.md"
PASSED = "passed"


def operator_of(case):
    """The operator that a case is for. An expanded case has that of the case that it is named after."""
    name = case.name.partition("_expanded")[0]
    nodes = next((other for other in all_cases() if other.name == name), case).model.graph.node
    # Of several nodes, the others only make its inputs or read its outputs.
    node = max(nodes, key=lambda node: node.op_type.lower() in name.replace("_", ""))
    return f"{node.domain}.{node.op_type}".removeprefix(".")


def outcome(case):
    """PASSED, or the cause of anything else."""
    try:
        check(case)
    except supple.UnsupportedError as error:
        first_line = str(error).splitlines()[1].strip()
        return re.sub(r'^(node|input) ".*?"[^:]*: ', "", first_line)
    except AssertionError:
        if not is_among(case, DISPUTED | ROUNDED):
            raise
        return "[disputed](#disputed-cases)"
    return PASSED


def table(heading, rows):
    return "".join(f"| {' | '.join(row)} |\n" for row in [heading, ["---"] * len(heading), *rows])


def results(outcomes):
    """The cells for the cases passed, and for the rest."""
    causes = "; ".join(f"{cause} ({count})" for cause, count in outcomes.items() if cause != PASSED)
    return [f"{outcomes[PASSED]} of {outcomes.total()}" if outcomes else "none exist", causes]


def page():
    by_operator, numeric = defaultdict(Counter), Counter()
    for case in all_cases():
        found = outcome(case)
        by_operator[operator_of(case)][found] += 1
        numeric[found] += is_numeric(case)
    everything = sum(by_operator.values(), Counter())
    operators = _native.operators()
    standard = {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}
    lacking = sorted((standard | set(by_operator)) - set(operators))

    def opsets(name):
        return "any" if "." in name else f"{operators[name]} to {_native.newest_opset}"

    supported = [[f"`{name}`", opsets(name), *results(by_operator[name])] for name in operators]
    unsupported = [[f"`{name}`", *results(by_operator[name])] for name in lacking]
    disputed = [[f"`{name}`", reason] for name, reason in (DISPUTED | ROUNDED).items()]
    share = numeric[PASSED] / numeric.total()
    return f"""# ONNX operators

`make operators-page` writes this page, from the importer's table and ONNX {onnx.__version__}'s node cases.
The cases run unmodified through `supple.onnx_backend`, at the tolerances of ONNX's own runner.

Of the {numeric.total()} cases on numeric tensors, {numeric[PASSED]} pass ({share:.1%}).
Of all {everything.total()}, which also have strings, sequences and optionals, {everything[PASSED]} pass.
Each of the others is an `UnsupportedError`, or is disputed. [ONNX import](onnx.md) has the limits.

An operator's cases include those that spell it out in other operators.

## Supported

{table(["Operator", "Opsets", "Cases passed", "The others"], supported)}
## Not supported

{table(["Operator", "Cases passed", "The others"], unsupported)}
## Disputed cases

{table(["Cases", "Why the result differs"], disputed)}"""


if __name__ == "__main__":
    PAGE.write_text(page())
