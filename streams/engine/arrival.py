"""Whether an execution's calls arrive in the order in which they were made. It goes by what their requests hold."""

import msgspec

from wastewatch.schemas.call_order import previous_keys
from wastewatch.schemas.event import MAX_TOOL_CALLS, Event, Prefix
from wastewatch.streams.engine.windows import packed_id, remember

DOUBTFUL_CALLS = 12
OUT_OF_ORDER = "calls have arrived out of order, or some are missing"
_CONVERSATIONS = 16
_KEYS = 64
_FAR_BEHIND_SECONDS = 60


class Arrival(msgspec.Struct, omit_defaults=True, gc=False):
    doubtful_for: int = 0
    """For how many more chat calls a call that came early or late still counts as recent."""
    follows: bool = False
    """Whether the latest call is known to come after the call before it, whatever their clocks say."""
    latest: tuple[float, int] = (0.0, 0)
    """The time and the number of messages of the latest call to arrive."""
    requests: dict[str, bool] = {}
    tool_calls: dict[bytes, bool] = {}
    conversations: dict[str, tuple[int, float]] = {}
    """By its first message: the number of messages in a conversation's latest request, and its time."""

    @property
    def is_disordered(self) -> bool:
        """Whether calls that were neighbours on arrival may not have been neighbours when they were made."""
        return self.doubtful_for > 0

    def observe(self, event: Event, answers_a_step: bool) -> None:
        """Takes a chat call, and whether it holds a result that the execution was waiting for."""
        answered = [packed_id(result.call_id) for result in event.tool_results or () if result.call_id]
        self.follows = (
            answers_a_step
            or any(key in self.tool_calls for key in answered)
            or (event.prefix is not None and previous_keys(event).request in self.requests)
        )
        is_misplaced = bool(answered and self.tool_calls) and not self.follows
        if event.prefix and event.prefix.links:
            is_misplaced |= self._is_misplaced(event.prefix, event.timestamp)
        elif not (self.follows or answered):
            is_misplaced = self._is_far_behind(event)
        self.latest = event.timestamp, event.message_count
        for call in event.tool_calls[:MAX_TOOL_CALLS]:
            if call.id:
                remember(self.tool_calls, packed_id(call.id), True, _KEYS)
        self.follows &= not is_misplaced
        self.doubtful_for = DOUBTFUL_CALLS if is_misplaced else max(self.doubtful_for - 1, 0)

    def _is_far_behind(self, event: Event) -> bool:
        """For a call that little but its time can place. A failed one that has not shrunk is taken for a retry."""
        at, messages = self.latest
        is_retry = not event.succeeded and event.message_count >= messages
        return at - event.timestamp > _FAR_BEHIND_SECONDS + (event.duration_seconds or 0) and not is_retry

    def _is_misplaced(self, prefix: Prefix, at: float) -> bool:
        """Whether its conversation has passed it already, or it skips a call of that conversation."""
        first, last = prefix.links[0], prefix.links[-1]
        remember(self.requests, last.hash, True, _KEYS)
        messages, latest = self.conversations.get(first.hash, (0, 0.0))
        if last.messages < messages and at < latest:
            return True
        remember(self.conversations, first.hash, (last.messages, at), _CONVERSATIONS)
        return 0 < messages < prefix.history and not self.follows
