"""Writes an audit's result into docs/audit.md: `python -m benchmarks.audit_page REPORT.json`."""

import json
import statistics
import sys
from pathlib import Path
from typing import Any

from supple.audit._catalogue import ENTRIES

from benchmarks.document import PERFORMANCE_PAGE, markdown_table, replace_section
from benchmarks.machine import processor_name

PAGE = PERFORMANCE_PAGE.with_name("audit.md")
SLOWEST_SHOWN = 8


def summary(report: dict[str, Any]) -> str:
    first = report["engines"][0]
    lines = [["engine", "version", "tried", *first["verdicts"], *first["failures"]]]
    for engine in report["engines"]:
        counts = [engine["tried"], *engine["verdicts"].values(), *engine["failures"].values()]
        lines.append([engine["name"], engine["version"].split()[0], *map(str, counts)])
    return markdown_table(lines)


def speed(report: dict[str, Any]) -> str:
    rows = []
    for op in report["ops"]:
        times = {name: each["seconds"] for name, each in op["results"].items() if each["seconds"]}
        own = times.pop("supple:cpu", None)
        peers = sorted((seconds, name) for name, seconds in times.items() if name.endswith(":cpu"))
        if own and peers:
            rows.append((own / peers[0][0], op["name"], own, *peers[0]))
    rows.sort(reverse=True)
    lines = [["op", "Supple, µs", "best peer, µs", "that peer", "time / best peer's"]]
    for ratio, name, own, best, peer in rows[:SLOWEST_SHOWN]:
        lines.append(
            [name, f"{1e6 * own:.0f}", f"{1e6 * best:.0f}", peer.removesuffix(":cpu"), f"{ratio:.2f}x"]
        )
    ratios = [row[0] for row in rows]
    wins = sum(ratio <= 1 for ratio in ratios)
    return (
        f"Of {len(rows)} ops that a CPU peer also runs, Supple is the fastest at {wins}.\n"
        f"The geometric mean of its time over the best peer's is {statistics.geometric_mean(ratios):.2f}x. "
        f"Its slowest are:\n\n{markdown_table(lines)}"
    )


def main() -> None:
    report = json.loads(Path(sys.argv[1]).read_text())
    if len(report["ops"]) != len(ENTRIES) or len(report["engines"]) < 3:
        print(f"This audit was partial, so {PAGE.name} is unchanged.")
        return
    machine = f"On {report['threads']} threads of an {processor_name()}, by `make audit`:"
    replace_section("result", "\n\n".join([machine, summary(report), speed(report)]), PAGE)
    print(f"{summary(report)}\n\n{speed(report)}")


if __name__ == "__main__":
    main()
