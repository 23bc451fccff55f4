from typing import Annotated

import typer

from wastewatch.cli.options import TRY, Config
from wastewatch.cli.terminal import new_table, out
from wastewatch.schemas.errors import SettingsError


def rules(
    name: Annotated[str | None, typer.Argument(metavar="NAME", help="The rule to explain.")] = None,
    project: Annotated[str, typer.Option(help="Show the settings that this project gets.")] = "default",
    config: Config = None,
) -> None:
    """List the rules, or show one with its thresholds and what to do about it."""
    from rich.markdown import Markdown

    from wastewatch.cli.reference import rule_page
    from wastewatch.runtime.settings import nearest
    from wastewatch.settings import load_settings
    from wastewatch.streams.engine.registry import RULES

    policy = load_settings(config).rules_for(project)
    if name is None:
        table = new_table("Rule", "State", "Finds")
        for known in sorted(RULES):
            state = "off" if not policy.runs(known) else "blocks" if known in policy.block else "on"
            table.add_row(known, state, RULES[known].playbook().summary)
        out.print(table)
        out.print("\n`wastewatch rules NAME` shows a rule's thresholds and playbook.", style="dim")
    elif (known := name.lower().partition(":")[0]) in RULES:
        out.print(Markdown(rule_page(known, getattr(policy, known))), width=min(out.width, 110))
    else:
        raise SettingsError(f"unknown rule {name!r}; {nearest(name, RULES)}")


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=TRY)(rules)
