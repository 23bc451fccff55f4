"""The answer of `what-if` in the terminal."""

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from wastewatch.analysis.replay.what_if import WhatIf
from wastewatch.cli.report_view import heading
from wastewatch.cli.terminal import bar_chart, bullets, new_table, plain, print_sections
from wastewatch.schemas.money import dollars

_TOP_SERVICES = 15


def print_what_if(result: WhatIf) -> None:
    facts = Table.grid(padding=(0, 2))
    facts.add_column(style="dim", no_wrap=True)
    changes = [f"{change}." for change in result.changes] or [
        "Nothing changes. `wastewatch what-if --help` lists what can."
    ]
    facts.add_row("What if", "\n".join(map(plain, changes)))
    facts.add_row("Result", Text(result.verdict, "bold"))
    if result.span:
        facts.add_row("Range", result.span)
    sections: list[RenderableType] = [Group(heading(result.project, result.tag, result.since, result.until), facts)]
    if result.remarks:
        sections.append(bullets("Worth knowing", result.remarks))
    if len(result.services) > 1 and result.changes:
        sections.append(_services(result))
    if result.compaction:
        rows = [
            (f"{each.tokens:,}" if each.tokens else "No limit", dollars(each.cost_usd), each.cost_usd)
            for each in result.compaction
        ]
        sections.append(bar_chart("Cost by the limit of compaction", "Tokens>", rows))
    if result.not_replayed:
        sections.append(bullets("Not replayed, and counted as billed", map(str, result.not_replayed)))
    print_sections([*sections, bullets("Assumptions", result.assumptions)])


def _services(result: WhatIf) -> Table:
    table = new_table("Service", "Cost>", "Saving>", "Low>", "High>", title="By service")
    shown = sorted(result.services, key=lambda each: -abs(each.saving_usd))[:_TOP_SERVICES]
    for each in (each for each in result.services if each in shown):
        amounts = each.cost_usd, each.saving_usd, each.low_usd, each.high_usd
        table.add_row(plain(each.service or "(untagged)"), *map(dollars, amounts))
    if more := len(result.services) - len(shown):
        table.caption = f"And {more:,} more: --json lists all."
    return table
