from dataclasses import dataclass

from wastewatch.pricing.replay.calls import START_CHANGED, Calls, Flags
from wastewatch.pricing.replay.change import Change, unknown_cache

_FIRST_BYTE_SECONDS = 1
"""An entry exists only once a reply has begun, so calls that start together all miss."""


@dataclass(frozen=True)
class StablePrefix(Change):
    name = "stable_prefix"
    rank = 30

    @property
    def title(self) -> str:
        return "Keep the tools and the system prompt the same"

    @property
    def assumptions(self) -> list[str]:
        return [
            "A call whose tools or system prompt had drifted reads what the call before it left in the cache. "
            "A miss that has another cause too stays a miss."
        ]

    def touches(self, calls: Calls) -> Flags:
        drifted: Flags = calls.causes & START_CHANGED != 0
        return drifted & (calls.has_earlier | (calls.pause >= _FIRST_BYTE_SECONDS))

    def skips(self, calls: Calls) -> dict[str, Flags]:
        return unknown_cache(calls)

    def apply(self, calls: Calls) -> Calls:
        return calls.without(START_CHANGED, self.touches(calls))
