"""What a reader says about input that gave no event: a rejection, or a notice of usage that is not counted."""

from collections.abc import Callable

from msgspec import Struct

from wastewatch.schemas.redaction import mask


class Rejected(Struct):
    """Input that could not be read. The reason never quotes prompt text."""

    file: str
    line: int
    reason: str

    def __post_init__(self) -> None:
        self.reason = mask(self.reason)


class Notice(Struct):
    """Unlike a rejection, it is no fault of the input. The text never quotes a prompt."""

    file: str
    line: int | None
    text: str


Notify = Callable[[Notice], object]
