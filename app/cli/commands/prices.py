"""`wastewatch prices`: list what has no price, or fetch newer prices."""

from collections import Counter
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from wastewatch.cli.options import SPEND, AsJson, Config
from wastewatch.cli.terminal import new_table, out, plain, print_json
from wastewatch.schemas.errors import SettingsError, WastewatchError

if TYPE_CHECKING:
    from wastewatch.services.price_update import Update

_SHOWN = 20


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=SPEND)(prices)


def prices(
    action: Annotated[Literal["unpriced", "update"], typer.Argument(help="What to do.")] = "unpriced",
    source: Annotated[
        str | None, typer.Option("--from", metavar="FILE|URL", help="For update: a copy of genai-prices' data.json.")
    ] = None,
    reprice: Annotated[bool, typer.Option(help="For update: price the stored rows that had no price.")] = True,
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """List the stored usage that has no price, or update the prices.

    `update` fetches the data that genai-prices publishes. A running worker and sink use it from their next call on.
    """
    from wastewatch.pricing.service_tiers import HOW_TO_PRICE
    from wastewatch.services.price_update import price_unpriced, unpriced_rows, update_prices
    from wastewatch.settings import load_settings
    from wastewatch.sinks.clickhouse.database import open_database

    if action != "update" and (source is not None or not reprice):
        raise SettingsError("--from and --no-reprice go with `wastewatch prices update`")
    if source == "":
        raise SettingsError("--from is empty; name a file or a URL")
    settings = load_settings(config)
    if action != "update":
        with open_database(settings) as database:
            left = unpriced_rows(database)
        return print_json({"unpriced_rows": left}) if as_json else _print_unpriced(left, HOW_TO_PRICE)

    update = update_prices(settings, source)
    if not as_json:
        _print_update(update)
    if not reprice:
        return print_json(update) if as_json else out.print("`wastewatch reprice --unpriced` prices stored rows.")
    try:
        with open_database(settings) as database:
            priced, left = price_unpriced(database, settings), unpriced_rows(database)
    except WastewatchError as error:
        raise WastewatchError(f"the prices are saved, but run `wastewatch reprice --unpriced` later: {error}") from None
    if as_json:
        return print_json(vars(update) | {"priced_rows": priced, "unpriced_rows": left})
    out.print(f"Stored rows that got their first price: {priced:,}.")
    return _print_unpriced(left, "Add [[prices]] for these to wastewatch.toml, and run `wastewatch reprice`.")


def _print_update(update: "Update") -> None:
    lines = [f"Saved the prices in {update.file}."]
    if not update.is_newer:
        lines.append("They know fewer models than the installed ones, so they count as older: they only add models.")
    changes = {
        "New models": update.added,
        "Changed prices": update.changed,
        "No longer known": update.removed,
        "New lighter models": update.lighter_models,
    }
    for title, names in changes.items():
        if names:
            more = ", ..." if len(names) > _SHOWN else ""
            lines.append(f"{title} ({len(names):,}): {', '.join(names[:_SHOWN])}{more}")
    if not any(changes.values()):
        lines.append("No price has changed.")
    elif update.changed or update.lighter_models:
        lines.append("Rows that have a price keep it, and their lighter model, until you run `wastewatch reprice`.")
    for line in lines:
        out.print(plain(line), soft_wrap=True)


def _print_unpriced(rows: Counter[str], advice: str) -> None:
    if not rows:
        out.print("Every stored model has a price.")
        return
    table = new_table("No price for", "Rows>")
    for name, count in rows.most_common(_SHOWN):
        table.add_row(plain(name), f"{count:,}")
    out.print(table)
    if len(rows) > _SHOWN:
        out.print(f"And {len(rows) - _SHOWN:,} more, which --json lists.")
    out.print(advice, soft_wrap=True)
