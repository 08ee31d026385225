"""Markdown tables, and the generated sections of docs/performance.md."""

from collections.abc import Sequence
from pathlib import Path

PERFORMANCE_PAGE = Path(__file__).resolve().parents[1] / "docs" / "performance.md"


def markdown_table(lines: Sequence[Sequence[str]]) -> str:
    """The first line is the header. Columns are padded, so that the table also reads well in a terminal."""
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    rule = ["-" * widths[0]] + ["-" * (width - 1) + ":" for width in widths[1:]]

    def render(cells: Sequence[str]) -> str:
        numbers = map(str.rjust, cells[1:], widths[1:])
        return "| " + " | ".join([cells[0].ljust(widths[0]), *numbers]) + " |"

    return "\n".join(map(render, [lines[0], rule, *lines[1:]]))


def table_rows(name: str, page: Path = PERFORMANCE_PAGE) -> list[list[str]]:
    """The cells of a section that is one table, without its header."""
    section = page.read_text().partition(f"<!-- {name}:begin -->")[2].partition(f"<!-- {name}:end -->")[0]
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in section.strip().splitlines()[2:]]


def replace_section(name: str, content: str, page: Path = PERFORMANCE_PAGE) -> None:
    """Rewrites what lies between `<!-- NAME:begin -->` and `<!-- NAME:end -->`, or appends both."""
    begin, end = f"<!-- {name}:begin -->", f"<!-- {name}:end -->"
    text = page.read_text() if page.exists() else "# Performance\n"
    if begin not in text:
        text += f"\n{begin}\n{end}\n"
    before, _, rest = text.partition(begin)
    _, found_end, after = rest.partition(end)
    if not found_end:
        raise ValueError(f"{page} has {begin} but no {end}")
    page.parent.mkdir(exist_ok=True)
    page.write_text(f"{before}{begin}\n{content}\n{end}{after}")
