"""The savings list in the terminal, and what stands below it."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from wastewatch.analysis.report.report import Report
from wastewatch.analysis.savings.savings import Saving
from wastewatch.cli.terminal import new_table, plain
from wastewatch.schemas.money import dollars
from wastewatch.schemas.phrases import counted
from wastewatch.streams.rules.common.cache_advice import why_no_saving


def savings_list(report: Report, *, most: int = 10, names_project: bool = False) -> RenderableType:
    """For a report that has live calls."""
    where = f" in project {plain(report.project)}" if names_project else ""
    title = Text(f"What to fix first{where}", "bold")
    if not report.savings:
        unpriced = " Calls with no price cannot be in this list." if report.unpriced_models else ""
        return Group(title, Text(f" No saving was found that can be counted call by call.{unpriced}"))
    rows = Table.grid(padding=(0, 1))
    rows.add_column(justify="right", no_wrap=True)
    rows.add_column(overflow="fold")
    for number, saving in enumerate(report.savings[:most], 1):
        rows.add_row(f" {number}.", Group(_heading(saving), _details(saving), Text()))
    notes = []
    if rest := report.savings[most:]:
        worth = dollars(sum(saving.usd for saving in rest))
        notes.append(f"And {len(rest):,} more, worth {worth} so far: `report --json` lists all.")
    notes.append(
        f"Each dollar counts once. A month is the last {counted(report.month_from_days, 'day')} of data, scaled to 30."
    )
    return Group(title, rows, *(Text(f" {note}", "dim") for note in notes))


def below_the_list(report: Report) -> Iterator[RenderableType]:
    if report.other_cache_misses:
        table = new_table("Cause", "Calls>", "Cost>", "Why", title="Cache misses that are not savings")
        for misses in report.other_cache_misses:
            table.add_row(plain(misses.cause), f"{misses.calls:,}", dollars(misses.usd), why_no_saving(misses.cause))
        yield table
    if total := sum(part.usd for part in report.input_parts):
        table = new_table("Part of the input", "Cost>", "Share>", title="Where input dollars go")
        table.caption, table.caption_justify = "Estimated from the parts' sizes.", "left"
        for part in report.input_parts:
            table.add_row(plain(part.label), dollars(part.usd), f"{part.usd / total:.1%}")
        yield table


def _heading(saving: Saving) -> Text:
    pace = f"{dollars(saving.usd_per_month)} a month" if saving.usd_per_month else "Stopped"
    return Text.assemble((pace, "bold yellow" if saving.usd_per_month else "bold"), "  ", (plain(saving.title), "bold"))


def _details(saving: Saving) -> Table:
    details = Table.grid(padding=(0, 2))
    details.add_column(style="dim", no_wrap=True)
    details.add_column(overflow="fold")
    so_far = f"{dollars(saving.usd)} in {counted(saving.executions, 'execution')}"
    details.add_row("So far", f"{so_far}, last on {saving.last_seen:%Y-%m-%d}")
    tags = "".join(f"{name}={value}, " for name, value in sorted(saving.tags.items()))
    details.add_row(
        "Where", plain(f"{tags}{'for example ' if saving.executions > 1 else ''}execution {saving.example_execution}")
    )
    details.add_row("Found", plain(saving.finding))
    details.add_row("Do", plain(saving.advice))
    return details
