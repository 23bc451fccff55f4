"""Why one execution cost what it did, and what would have saved most."""

from collections import defaultdict
from dataclasses import dataclass, field
from decimal import Decimal

from wastewatch.analysis.replay import sql
from wastewatch.analysis.replay.blocks import Block, read_blocks
from wastewatch.analysis.replay.scenarios import CAPPINGS, COMPACTIONS, mildest
from wastewatch.analysis.signals.settings import SpendSettings
from wastewatch.pricing.replay.change import Change, savings
from wastewatch.pricing.replay.changes.cache_history import CacheHistory
from wastewatch.pricing.replay.changes.cache_lifetime import CacheLifetime
from wastewatch.pricing.replay.changes.stable_prefix import StablePrefix
from wastewatch.schemas.money import dollars
from wastewatch.schemas.phrases import counted, duration, listed
from wastewatch.sinks.clickhouse.database import Database
from wastewatch.sinks.clickhouse.period import Period

_FIXES = [StablePrefix(), CacheHistory(), CacheLifetime()]
_VARIANTS = list(dict.fromkeys(each for c in (*_FIXES, *COMPACTIONS, *CAPPINGS) for each in (c, *c.ends())))
_LEAST_SHARE = 0.01
_GROWTH = 1.5


@dataclass
class Explanation:
    """`parts` adds up to the cost: `reading`, `pauses`, `input`, `output` and `other`."""

    parts: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    pauses: int = 0
    first: tuple[float, float] = (float("inf"), 0)
    """The time and input of its first prompt."""
    largest: tuple[float, float] = (0, 0)
    """The input of its largest prompt, and its time."""
    carried: dict[str, float] = field(default_factory=dict)
    saved: defaultdict[Change, float] = field(default_factory=lambda: defaultdict(float))

    @property
    def cost(self) -> float:
        return sum(self.parts.values())

    @property
    def sentences(self) -> list[str]:
        found = [self._growth(), self._division()]
        if tools := [
            f"{name or 'a tool'} ({dollars(usd)})" for name, usd in self.carried.items() if self._matters(usd)
        ]:
            found.append(f"The results that it carried longest, and so paid for most, were those of {listed(tools)}.")
        return [sentence for sentence in found if sentence]

    def best_change(self, wasted_usd: Decimal) -> str:
        """Empty if none would have saved much, or more than ending the waste."""
        lows = {change: min(map(self.saved.__getitem__, (change, *change.ends()))) for change in _VARIANTS}
        changes = [*_FIXES, *mildest(COMPACTIONS, lows), *mildest(CAPPINGS, lows)]
        best = max((change for change in changes if lows.get(change, 0) > 0), key=self.saved.__getitem__, default=None)
        if not best or not self._matters(usd := self.saved[best]) or usd <= wasted_usd:
            return ""
        ends = sorted({dollars(self.saved[each]): self.saved[each] for each in (best, *best.ends())}.values())
        span = f", in a range of {dollars(ends[0])} to {dollars(ends[-1])}" if ends[1:] else ""
        return (
            f"{best.title}. That would have saved {dollars(usd)}, or {usd / self.cost:.0%}{span}. {best.risk}".strip()
        )

    def add(self, block: Block) -> None:
        calls, counts, at = block.calls, block.column("counts"), block.column("at")
        (reading, other_input, output), pauses = calls.parts(), calls.paid_for_pauses()
        parts = {"reading": reading, "pauses": pauses, "input": other_input - pauses, "output": output}
        for name, usd in (parts | {"other": calls.other_usd}).items():
            self.parts[name] += usd[counts].sum()
        self.pauses += int((pauses[counts] > 0).sum())
        if (prompts := counts & calls.has_prompt).any():
            times, sizes = at[prompts], calls.size[prompts]
            self.first = min(self.first, (times.min(), sizes[times.argmin()]))
            self.largest = max(self.largest, (sizes.max(), times[sizes.argmax()]))
        for change, usd in zip(_VARIANTS, savings(calls, [[each] for each in _VARIANTS]), strict=True):
            self.saved[change] += usd[counts].sum()

    def _matters(self, usd: float) -> bool:
        return usd >= _LEAST_SHARE * self.cost

    def _growth(self) -> str:
        (began, first), (largest, at) = self.first, self.largest
        if largest <= _GROWTH * first:
            return ""
        sizes = (f"{float(f'{tokens:.3g}'):,.0f}" for tokens in (first, largest))
        return "Its context grew from {} to {} tokens over {}.".format(*sizes, duration(max(at - began, 1)))

    def _division(self) -> str:
        names = {
            "reading": "reading the context from the cache",
            "pauses": f"sending it again after {counted(self.pauses, 'pause')} that outlasted the cache",
            "input": "uncached input",
            "output": "output",
            "other": "fees and calls without tokens",
        }
        ranked = sorted(self.parts.items(), key=lambda part: -part[1])
        parts = [f"{dollars(usd)} for {names[name]}" for name, usd in ranked if usd > 1e-9]
        return f"It paid {listed(parts, len(parts))}."


def explain(
    database: Database, settings: SpendSettings, project: str, execution: str, period: Period
) -> Explanation | None:
    """None if it has no cost. `period` has its days. Blocks."""
    found = Explanation()
    for block in read_blocks(database, settings, [project], period, execution=execution):
        found.add(block)
    rows = database.query(sql("carried"), {"project": project, "execution": execution, **period.parameters()})
    found.carried = {row["name"]: row["usd"] for row in rows}
    return found if found.cost > 0 else None
