"""Reading a budget as a person types it. What cannot be read raises SettingsError, in words for that person."""

import json
import re
import unicodedata
from collections.abc import Mapping
from decimal import Decimal
from typing import get_args

from wastewatch.analysis.budgets.settings import MAX_TAG_NAME_CHARS, MAX_USD, Budget, BudgetPeriod
from wastewatch.schemas.errors import SettingsError
from wastewatch.schemas.event import MAX_NAME_CHARS, MAX_TAGS
from wastewatch.schemas.money import PLACES

_CURRENCY = re.compile(r"^(?:US ?\$|\$|USD)|(?:\$|USD|dollars?)$", re.IGNORECASE)
_AMOUNTS = (
    re.compile(r"(?P<whole>[1-9]\d{0,2}(?:[, ']\d{3})+|\d*)(?:\.(?P<part>\d*))?", re.ASCII),
    re.compile(r"(?P<whole>[1-9]\d{0,2}(?:[. ']\d{3})+|\d+)(?:,(?P<part>\d\d?))?", re.ASCII),
)
"""With a decimal point, and with a decimal comma."""
_TWO_READINGS = re.compile(r"[1-9]\d{0,2}\.\d{3}")
_QUOTED = r'"(?:[^"\\]|\\.)*"'
_NAME = rf'{_QUOTED}|[^=,"][^=,]*'
_TAG = re.compile(rf"[\s,]*+({_NAME})\s*=\s*({_QUOTED}|.*?)\s*(?=,\s*+(?:{_NAME})\s*=|,?\Z)", re.DOTALL)
"""A comma ends a value only where another tag's name follows."""
_MAX_TAGS_CHARS = 8192


def read_budget(project: str, form: Mapping[str, str]) -> Budget:
    usd, tags = read_amount(form.get("usd", "")), read_tags(form.get("tags", ""))
    per, period = _unquoted(form.get("per", "")), form.get("period", "month").lower()
    if period not in get_args(BudgetPeriod):
        raise SettingsError("a budget is for each day, week or month")
    if "=" in per and per == form["per"].strip():
        raise SettingsError("for one budget for each value of a tag, give only the tag's name, like customer")
    if any(len(name) > MAX_TAG_NAME_CHARS for name in (per, *tags)):
        raise SettingsError(f"a tag's name has at most {MAX_TAG_NAME_CHARS} characters")
    if per in tags:
        raise SettingsError(f"it cannot be for each {per} and also for only one {per}. Leave out one of the two")
    fields = {"project": project, "per": per or None, "tags": tags, "period": period}
    return Budget.model_validate(fields | {"usd": usd, "block": "block" in form})


def read_amount(typed: str) -> Decimal:
    """A comma before three digits separates thousands, as it does in dollars. A point there could be either."""
    text = _CURRENCY.sub("", unicodedata.normalize("NFKC", typed).replace("\u2019", "'").strip()).strip()
    if not text:
        raise SettingsError("give a limit in dollars, like 1,500 or 12.50")
    if any(unicodedata.category(character) == "Sc" and character != "$" for character in text):
        raise SettingsError("budgets are in US dollars, so convert the limit first")
    if _TWO_READINGS.fullmatch(text):
        raise SettingsError(
            f"{text} can be read in two ways. Write {text.replace('.', '')} or {amount_text(Decimal(text))}"
        )
    found = next(filter(None, (amount.fullmatch(text.removeprefix("-")) for amount in _AMOUNTS)), None)
    if not found:
        raise SettingsError(f"“{typed.strip()[:40]}” is not an amount. Write it in digits, like 1,500 or 12.50")
    part = (found["part"] or "").rstrip("0")
    usd = Decimal(f"0{''.join(filter(str.isdigit, found['whole']))}.{part}")
    if not usd or text.startswith("-"):
        raise SettingsError("the limit has to be more than $0")
    if usd > MAX_USD or len(part) > PLACES:
        raise SettingsError(f"the limit can be at most ${MAX_USD:,}, with at most {PLACES} decimal places")
    return usd


def amount_text(usd: Decimal) -> str:
    """As `read_amount` reads it back."""
    text = f"{usd.normalize():f}"
    return f"{text}0" if _TWO_READINGS.fullmatch(text) else text


def read_tags(typed: str) -> dict[str, str]:
    """From `team=cx, customer=Acme, Inc.`. In double quotes, a name or value is a JSON string, and can be anything."""
    tags: dict[str, str] = {}
    rest = typed.strip()
    if len(rest) > _MAX_TAGS_CHARS:
        raise SettingsError(f"the tags can have {_MAX_TAGS_CHARS:,} characters in all")
    while rest.strip(", "):
        if not (found := _TAG.match(rest)) or not (name := _unquoted(found[1])):
            raise SettingsError("write each tag with its name and value, like customer=Acme, team=cx")
        value, rest = _unquoted(found[2]), rest[found.end() :]
        if not value:
            raise SettingsError(f"the tag {name} needs a value after its equals sign")
        if name in tags:
            raise SettingsError(f"a call has one {name}, so set a budget for each of them")
        if len(value) > MAX_NAME_CHARS:
            raise SettingsError(f"a tag's value has at most {MAX_NAME_CHARS} characters")
        tags[name] = value
    if len(tags) >= MAX_TAGS:
        raise SettingsError(f"a budget can name at most {MAX_TAGS - 1} tags")
    return tags


def tags_text(tags: Mapping[str, str]) -> str:
    """As `read_tags` reads them back."""
    return ", ".join(f"{_quoted(name)}={_quoted(value)}" for name, value in sorted(tags.items()))


def form_of(budget: Budget) -> dict[str, str]:
    """The fields that `read_budget` makes it from."""
    fields = {"usd": amount_text(budget.usd), "period": budget.period, "per": _quoted(budget.per or "")}
    return fields | {"tags": tags_text(budget.tags)} | ({"block": "on"} if budget.block else {})


def _quoted(text: str) -> str:
    if not text.isprintable():
        return json.dumps(text)
    return json.dumps(text, ensure_ascii=False) if re.search(r'[=,"]|^ | $', text) else text


def _unquoted(typed: str) -> str:
    text = typed.strip()
    try:
        text = json.loads(text) if re.fullmatch(_QUOTED, text) else text
    except ValueError:
        text = text[1:-1]
    return text.encode(errors="replace").decode()
