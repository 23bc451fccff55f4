"""What the stored replays and savings of a period come to, by service and by the hour."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from wastewatch.analysis.replay import scenarios
from wastewatch.analysis.replay.scenarios import NETTED
from wastewatch.analysis.savings import sql
from wastewatch.analysis.savings.pace import Spell
from wastewatch.analysis.signals.kinds import KINDS
from wastewatch.analysis.sums import Sums

Key = tuple[str, str]
"""A problem or a scenario, and a service."""
Hours = dict[Key, list[Spell]]


class Replays(NamedTuple):
    usd: Mapping[Key, float]
    """0 for what was not stored."""
    programs: Mapping[Key, str]

    @classmethod
    def read(cls, sums: Sums) -> "Replays":
        rows = {(row["scenario"], row["service"]): row for row in sums.query(sql("replays"))}
        usd = defaultdict(float, {key: row["usd"] for key, row in rows.items()})
        return cls(usd, {key: row["program"] for key, row in rows.items()})

    def gain_and_cost(self, problem: str, service: str) -> tuple[float, float]:
        return self.usd[scenarios.gain(problem), service], self.usd[scenarios.cost(problem), service]

    def net_shares(self) -> dict[Key, float]:
        """For each fix of `NETTED` that pays in a service: the share of its gains that its cost leaves."""
        services = sorted({service for _, service in self.programs})
        both = {(problem, service): self.gain_and_cost(problem, service) for problem in NETTED for service in services}
        return {key: 1 - cost / gain for key, (gain, cost) in both.items() if gain > cost}


class Counting(NamedTuple):
    """What decides which stored savings count."""

    findings: Sequence[str]
    """The signals' signatures."""
    shares: Mapping[Key, float]

    def query(self, sums: Sums, name: str, **parameters: object) -> list[dict[str, Any]]:
        own = {
            "signals": list(KINDS),
            "findings": list(self.findings),
            "netted": list(NETTED),
            "shared": list(map("\0".join, self.shares)),
            "shares": list(self.shares.values()),
        }
        return sums.query(f"WITH counted AS (\n{sql('counted')}\n)\n{sql(name)}", own | parameters)

    def hours(self, sums: Sums, problems: Sequence[str] = ()) -> Hours:
        return _by_key(self.query(sums, "hours", problems=list(problems)))


def replay_hours(sums: Sums, names: Sequence[str]) -> Hours:
    return _by_key(sums.query(sql("replay_hours"), {"scenarios": list(names)})) if names else {}


def _by_key(rows: Sequence[Mapping[str, Any]]) -> Hours:
    return {(row["name"], row["service"]): sorted(Spell(*hour) for hour in row["hours"]) for row in rows}
