"""How a chat call shows, with no clock, which call of its conversation came before it."""

from typing import NamedTuple

from wastewatch.schemas.event import Event


class Keys(NamedTuple):
    """They stand for one call. Each is empty where the event does not have it."""

    request: str
    """The hash of its messages."""
    reply: str
    """The hash of its reply, which many calls may share."""
    step: str
    """The lowest id of the tool calls in its reply."""


def own_keys(event: Event) -> Keys:
    step = min([call.id for call in event.tool_calls], default="")
    if not ((prefix := event.prefix) and prefix.links):
        return Keys("", "", step)
    return Keys(prefix.links[-1].hash, prefix.reply, step)


def previous_keys(event: Event) -> Keys:
    """The `own_keys` of the call whose reply this call's request answers."""
    step = min([result.call_id for result in event.tool_results or ()], default="")
    if not (prefix := event.prefix):
        return Keys("", "", step)
    return Keys(
        next((link.hash for link in prefix.links if link.messages == prefix.history), ""), prefix.last_reply, step
    )
