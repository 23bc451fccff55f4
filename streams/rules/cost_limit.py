from collections.abc import Iterator
from decimal import Decimal

from pydantic import Field

from wastewatch.runtime.settings import Section
from wastewatch.schemas.event import CALL_KINDS
from wastewatch.streams.engine.ledger import ZERO, share
from wastewatch.streams.engine.rule import CallContext, Finding, Memory, Rule


class Thresholds(Section):
    max_usd: Decimal | None = Field(None, gt=0, le=10**9, description="One execution's budget. Unset, there is none.")


class Spent(Memory):
    usd: Decimal = ZERO


class CostLimit(Rule[Thresholds, Spent]):
    """An execution has reached its budget.

    ## What it finds
    An execution whose priced calls add up to `max_usd`. It is always a warning, and does nothing until that key is
    set.

    ## Why it costs
    It catches the runaway that no other rule has a name for. The burn is what is over the budget.

    ## Example
    With `max_usd = 2`, a research agent passes two dollars and keeps going.

    ## What to check
    Look at the execution's other detections, and at its costliest calls.

    ## How to fix it
    Put `cost_limit` in `rules.block` to have the guard stop the execution.

    ## When to ignore it
    The work is worth it: give that project a higher `max_usd`.
    """

    name = "cost_limit"
    rank = 100
    action = "stop_execution_or_raise_budget"
    sentence = "The execution has cost ${cost_usd:,.2f}, and its budget is ${max_usd:,.2f}."
    kinds = CALL_KINDS
    Thresholds = Thresholds
    Remembers = Spent

    def check(self, call: CallContext, memory: Spent) -> Iterator[Finding]:
        memory.usd += call.cost
        budget = self.limits.max_usd
        if budget is not None and memory.usd >= budget:
            evidence = {"cost_usd": float(memory.usd), "max_usd": float(budget)}
            yield Finding("", 1.0, evidence, [(call.number, share(min(call.cost, memory.usd - budget), 1))])
