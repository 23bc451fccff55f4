"""Telling of usage that was read and is not in the totals."""

from collections.abc import Callable

from msgspec import Struct

from wastewatch.schemas.event import Event
from wastewatch.sources.providers.background import started_by


class Notice(Struct):
    """Unlike a rejection, it is no fault of the input. The text never quotes a prompt."""

    file: str
    line: int | None
    text: str


Notify = Callable[[Notice], object]


class Unfetched:
    """The background responses that were started, and whose result has not come. It may be in a later file."""

    def __init__(self) -> None:
        self._files: dict[tuple[str, str], str] = {}

    def see(self, file: str, event: Event) -> None:
        if event.is_call:
            self._files.pop((event.project, event.id), None)
        elif response_id := started_by(event):
            self._files[event.project, response_id] = file

    def notices(self) -> list[Notice]:
        text = "is not counted: no later line fetches its result"
        return [Notice(file, None, f"background response {key[1]!r} {text}") for key, file in self._files.items()]
