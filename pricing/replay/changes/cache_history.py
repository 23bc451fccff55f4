from dataclasses import dataclass

from wastewatch.pricing.replay.calls import Calls, Flags
from wastewatch.pricing.replay.change import Change, unknown_cache


@dataclass(frozen=True)
class CacheHistory(Change):
    name = "cache_history"
    rank = 40

    @property
    def title(self) -> str:
        return "Mark the history for caching"

    @property
    def assumptions(self) -> list[str]:
        return [
            "On the models that need a cache mark, each call of a conversation writes all that it does not read, and "
            "the next one reads that unless the pause was too long or the request changed."
        ]

    def touches(self, calls: Calls) -> Flags:
        is_left_out = calls.size - calls.read - calls.written >= calls.slack
        is_unmarked = calls.in_conversation & (calls.size >= calls.minimum) & is_left_out
        return calls.has_cache & calls.needs_mark & (is_unmarked | (calls.shared - calls.held >= calls.slack))

    def skips(self, calls: Calls) -> dict[str, Flags]:
        return unknown_cache(calls)

    def apply(self, calls: Calls) -> Calls:
        where = self.touches(calls)
        return calls.marked(where) if where.any() else calls
