from collections.abc import Iterator
from decimal import Decimal

import msgspec
from pydantic import Field

from wastewatch.runtime.settings import Section
from wastewatch.schemas.detection import Share
from wastewatch.schemas.event import MAX_IMAGES, Image
from wastewatch.streams.engine import windows
from wastewatch.streams.engine.rule import CallContext, Finding, Memory, Rule
from wastewatch.streams.rules.common.repeats import needless

MAX_DISTANCE = 6
_MAX_UPLOADS = 16


class Thresholds(Section):
    window_seconds: float = Field(60, gt=0, le=3600, description="How far back calls are counted.")
    min_calls: int = Field(3, ge=2, le=_MAX_UPLOADS, description="Consecutive calls that must carry the image.")
    max_image_bytes: int = Field(
        5_242_880, ge=1, le=2**31, description="Larger images match only exactly, never by pHash."
    )


class SentImage(windows.Timed):
    number: int
    cost: Decimal
    exact: bool
    carried_along: bool
    """Whether the image only came with a conversation that has grown."""
    unpriced: int = 0
    share: Share | None = None
    delivered: bool = True


class Streak(msgspec.Struct, array_like=True, gc=False):
    hash: str
    perceptual_hash: str
    uploads: list[SentImage]


class Streaks(Memory):
    streaks: list[Streak] = []
    message_count: int = 0


class VisionReUpload(Rule[Thresholds, Streaks]):
    """The same image is sent with call after call.

    ## What it finds
    One inline image in each of the latest `min_calls` successful chat calls in the window: the same SHA-256 or, with
    the `vision-perceptual` extra installed where calls are read, a 64-bit pHash within distance 6. Remote images do
    not count. It is `info` while the image only sits in a growing conversation's history, or that conversation
    takes new pictures that look alike.

    ## Why it costs
    An image is billed as input each time. The burn is its tokens after the first time, as billed.

    ## Example
    Three separate calls each attach the same receipt, to ask one question about it.

    ## What to check
    Do the calls need the picture, or only what the first call read from it?

    ## How to fix it
    Ask all the questions in one call, pass on the extracted text, or put the image in a cached prefix.

    ## When to ignore it
    It is a reference picture that every call really needs, and it is already cached.
    """

    name = "vision_re_upload"
    rank = 52
    action = "cache_image_locally_or_reuse_attachment_id"
    sentence = "One image went with {duplicate_count} calls in a row ({match_type} match)."
    needs_order = True
    Thresholds = Thresholds
    Remembers = Streaks

    def check(self, call: CallContext, memory: Streaks) -> Iterator[Finding]:
        event, limits = call.event, self.limits
        if not (event.succeeded and (event.images or memory.streaks)):
            return
        grew, memory.message_count = event.message_count > memory.message_count, event.message_count
        # Of two copies in one request the later counts, since it may have been attached again.
        images = {i.hash: i for i in event.images[-MAX_IMAGES:] if i.hash}
        before, memory.streaks = memory.streaks, []
        for image in sorted(images.values(), key=lambda image: all(image.hash != s.hash for s in before)):
            streak = _take_streak(before, image, image.bytes <= limits.max_image_bytes)
            exact = image.hash == streak.hash
            carried_along = grew and (image.in_history or not exact)
            upload = SentImage(call.at, call.number, call.input_cost(image.tokens), exact, carried_along)
            upload.unpriced, upload.delivered = call.unpriced_input(image.tokens), event.delivered
            upload.share = call.input_share(image.tokens)[call.number]
            windows.add(streak.uploads, upload, limits.window_seconds, _MAX_UPLOADS)
            memory.streaks.append(streak)
            uploads = windows.around(streak.uploads, call.at, limits.window_seconds)
            if len(uploads) >= limits.min_calls:
                yield self._finding(streak, uploads)
        # A late call does not break a streak that began after it.
        memory.streaks += [streak for streak in before if call.at < streak.uploads[0].at]
        del memory.streaks[MAX_IMAGES:]

    def _finding(self, streak: Streak, uploads: list[SentImage]) -> Finding:
        exact = all(upload.exact for upload in uploads)
        repeats = needless(uploads)
        again = [upload for upload in repeats if not upload.carried_along]
        waste = len(again) + 1 >= self.limits.min_calls
        return Finding(
            streak.hash,
            min((0.7 if exact else 0.65) + 0.1 * (len(uploads) - self.limits.min_calls), 0.99),
            {
                "image_hash": streak.hash,
                "duplicate_count": len(uploads),
                "match_type": "exact" if exact else "perceptual",
                "healthy": not waste,
            },
            [(upload.number, upload.cost) for upload in (again if waste else repeats)],
            excuse="" if waste else "the image is part of a growing conversation",
            label=streak.hash[:8],
            unpriced=[(upload.number, upload.unpriced) for upload in again],
            shares={upload.number: upload.share for upload in uploads if upload.share},
        )


def _take_streak(streaks: list[Streak], image: Image, perceptual: bool) -> Streak:
    matches = [streak for streak in streaks if streak.hash == image.hash] or [
        streak for streak in streaks if perceptual and _look_alike(streak.perceptual_hash, image.perceptual_hash)
    ]
    if not matches:
        return Streak(image.hash, image.perceptual_hash, [])
    streaks.remove(matches[0])
    return matches[0]


def _look_alike(first: str, second: str) -> bool:
    try:
        return (int(first, 16) ^ int(second, 16)).bit_count() <= MAX_DISTANCE
    except ValueError:
        return False
