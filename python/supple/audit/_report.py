"""The verdict on each row and engine, as JSON and for a terminal."""

import collections
from collections.abc import Mapping, Sequence
from typing import Any

from supple.audit._cases import Row
from supple.audit._run import Findings
from supple.audit._workers import Runtime

PASSES, SLOW, IN_PART, WHOLLY = VERDICTS = ("passes", "slow", "fails in part", "fails wholly")
KINDS = ("missing op", "dtype", "precision", "crash", "time-out")

_SLOW_RATIO = 10
_CALL_SECONDS = 20e-6
"""A difference below this is only that of the ways into the engines."""
_LONGEST_LINE = 160

Report = dict[str, Any]


def _row_json(row: Row, findings: Findings) -> dict[str, Any]:
    best = min((each["seconds"] for each in findings.values() if each["seconds"]), default=None)
    results = {}
    for label, found in findings.items():
        ratio = found["seconds"] / best if found["seconds"] else None
        if found["failures"]:
            # To do nothing for an empty tensor is not to have the operator.
            lacks = any(failure["kind"] == "missing op" for failure in found["failures"])
            verdict = WHOLLY if lacks or len(found["failures"]) == found["cases"] else IN_PART
        else:
            is_slow = ratio and ratio > _SLOW_RATIO and found["seconds"] - best > _CALL_SECONDS
            verdict = SLOW if is_slow else PASSES
        results[label] = {"verdict": verdict, "ratio": ratio, **found}
    return {
        "name": row.name,
        "family": row.family,
        "operator": row.operator,
        **row.details,
        "results": results,
    }


def _engine_json(engine: Runtime, rows: Sequence[dict[str, Any]]) -> dict[str, Any]:
    results = [row["results"][engine.label] for row in rows if engine.label in row["results"]]
    verdicts = collections.Counter(result["verdict"] for result in results)
    kinds = collections.Counter(kind for each in results for kind in {f["kind"] for f in each["failures"]})
    return {
        "name": engine.label,
        "version": engine.version,
        "tried": len(results),
        "verdicts": {verdict: verdicts[verdict] for verdict in VERDICTS},
        "failures": {kind: kinds[kind] for kind in KINDS},
    }


def make_report(
    model: str | None,
    engines: Sequence[Runtime],
    absent: Mapping[str, str],
    threads: int,
    findings: Sequence[tuple[Row, Findings]],
) -> Report:
    rows = [_row_json(row, found) for row, found in findings]
    own = [result for row in rows for label, result in row["results"].items() if label.startswith("supple:")]
    return {
        "ok": not any(result["failures"] for result in own),
        "model": model,
        "threads": threads,
        "engines": [_engine_json(engine, rows) for engine in engines],
        "absent": dict(absent),
        "ops": rows,
    }


def _printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def _table(alignment: str, rows: Sequence[Sequence[object]]) -> list[str]:
    cells = [[_printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        "".join(
            f"  {cell:{side}{width}}" for cell, side, width in zip(row, alignment, widths, strict=True)
        ).rstrip()
        for row in cells
    ]


def describe(result: Mapping[str, Any]) -> str:
    """What is wrong with one result, in a line."""
    if not result["failures"]:
        return (
            f"{1e3 * result['seconds']:.3g} ms, {result['ratio']:.2f}x the best" if result["seconds"] else ""
        )
    first = result["failures"][0]
    kinds = ", ".join(dict.fromkeys(failure["kind"] for failure in result["failures"]))
    count = f"{len(result['failures'])} of {result['cases']} cases"
    return f"{kinds} in {count}; {first['dtype']}, {first['shape']}: {first['message']}"


def report_text(report: Report) -> str:
    lines = []
    for engine in report["engines"]:
        notable = [
            (row["name"], result["verdict"], describe(result)[:_LONGEST_LINE])
            for row in report["ops"]
            if (result := row["results"].get(engine["name"])) and result["verdict"] != PASSES
        ]
        if notable:
            lines += [engine["name"], *_table("<<<", notable)]
    summary = [
        (each["name"], each["version"], each["tried"], *each["verdicts"].values(), *each["failures"].values())
        for each in report["engines"]
    ]
    lines += [
        f"{len(report['ops'])} ops",
        *_table("<<" + ">" * 10, [("engine", "version", "tried", *VERDICTS, *KINDS), *summary]),
    ]
    for row in report["ops"]:
        if row["family"] == "the model":
            answers = [
                (
                    name,
                    "loads" if row["only_loaded"] and not each["failures"] else each["verdict"],
                    describe(each),
                )
                for name, each in row["results"].items()
            ]
            lines += ["The whole model", *_table("<<<", answers)]
    lines += [_printable(f"{name} is left out: {cause}") for name, cause in report["absent"].items()]
    return "\n".join(lines) + "\n"
