"""The benchmark's results as a picture."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from benchmarks.engines import TITLES
from benchmarks.result import Result

_COLOURS = {"supple": "#0b6bcb", "ort": "#c3c8cf", "ort-fused": "#7d8590", "openvino": "#e3b778"}


def draw_chart(results: Sequence[Result], path: Path) -> None:
    """Draws speeds relative to each row's fastest peer, since the times span two orders of magnitude."""
    figure = Figure(figsize=(8, 1.2 + 0.5 * len(results)), layout="constrained")
    axes = figure.subplots()
    thickness = 0.8 / len(_COLOURS)
    for slot, (engine, colour) in enumerate(_COLOURS.items()):
        offset = (slot + 0.5) * thickness - 0.4
        positions = [index + offset for index in range(len(results))]
        ratios = [result.speed_ratio(engine) or 0.0 for result in results]
        bars = axes.barh(positions, ratios, thickness, color=colour, label=TITLES[engine])
        if engine == "supple":
            axes.bar_label(bars, fmt="%.2fx", padding=3, fontsize=8, color=colour)
    axes.axvline(1.0, color="black", linewidth=0.6)
    axes.set_yticks(range(len(results)), [result.title for result in results])
    axes.set_ylim(len(results) - 0.5, -0.5)
    axes.margins(x=0.08)
    axes.set_xlabel("Speed relative to the fastest peer (longer is faster)")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=len(_COLOURS), frameon=False)
    # Text as text, fixed identifiers and no date keep the file and its diffs small.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "supple"}):
        figure.savefig(path, metadata={"Date": None})
