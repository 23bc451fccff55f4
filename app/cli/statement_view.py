"""A statement in the terminal."""

from collections.abc import Sequence

from rich.cells import cell_len
from rich.table import Table
from rich.text import Text

from wastewatch.analysis.statement.lines import Line, lines_of, total_of
from wastewatch.analysis.statement.month import Month
from wastewatch.analysis.statement.statement import Statement
from wastewatch.cli.terminal import out, plain
from wastewatch.schemas.money import visibly_differ
from wastewatch.schemas.phrases import listed

_GAP = "  "
_NARROWEST_NAME = 10
_ROOMY = 100
"""A narrower screen does without the change in percent."""
_GROWTH = -3


def print_statement(statement: Statement) -> None:
    month, lines = Month.parse(statement.month), lines_of(statement)
    total = total_of(statement, lines)
    out.print(plain(f"Statement for {month.name}, by {listed(statement.by, len(statement.by))}"), style="bold")
    facts = Table.grid(padding=(0, 2))
    facts.add_column(style="dim", no_wrap=True)
    facts.add_row("Total", Text(str(total.spend), "bold"))
    if visibly_differ(statement.billed_usd, statement.total_usd):
        facts.add_row("Billed", f"${statement.billed_usd:,.2f}, with the providers' own figures wherever they gave one")
    facts.add_row(
        "Unpriced", Text(plain(f"{statement.unpriced}; not in the total"), "yellow") if statement.unpriced else "none"
    )
    facts.add_row("Projects", plain(listed(statement.projects, 20)) or "none")
    out.print(facts)
    if lines:
        months = [f"{each.first:%b %Y}" for each in (month, month.previous)]
        heading = [*map(plain, statement.by), *months, "Change", "%", "Wasted", "Avoidable"]
        last = ["Total", *[""] * (len(statement.by) - 1), *_amounts(total)]
        rows = [heading, *([*map(plain, line.names), *_amounts(line)] for line in lines), last]
        if out.width < _ROOMY:
            rows = [row[:_GROWTH] + row[_GROWTH + 1 :] for row in rows]
        head, *body, foot = _aligned(rows, len(statement.by))
        rule = ("─" if out.encoding.startswith("utf") else "-") * cell_len(foot)
        # Rich takes seconds to lay out a table of thousands of rows.
        out.out("", head, rule, *body, rule, foot, sep="\n", highlight=False)


def _amounts(line: Line) -> list[str]:
    return [str(line.spend), str(line.previous), line.change, line.growth, str(line.wasted), str(line.avoidable)]


def _aligned(rows: Sequence[Sequence[str]], names: int) -> list[str]:
    """The first `names` columns go left. Names that are too long for the screen get a line of their own."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    room = out.width - sum(width + len(_GAP) for width in widths[names:])
    while sum(widths[:names]) + len(_GAP) * (names - 1) > room and max(widths[:names]) > _NARROWEST_NAME:
        widths[widths.index(max(widths[:names]))] -= 1
    left, lines = sum(widths[:names]) + len(_GAP) * (names - 1), []
    for row in rows:
        padded = [text + " " * (width - cell_len(text)) for text, width in zip(row[:names], widths, strict=False)]
        name = _GAP.join(padded).rstrip(" ")
        start = name + " " * (left - cell_len(name)) if cell_len(name) <= left else f"{name}\n{' ' * left}"
        lines.append(_GAP.join([start, *map(str.rjust, row[names:], widths[names:])]))
    return lines
