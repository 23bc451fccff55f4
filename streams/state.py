"""Everything that is kept for one execution, and its stored form."""

from typing import Any

import msgspec
import zstandard

from wastewatch.schemas.errors import WastewatchError
from wastewatch.schemas.event import Event
from wastewatch.streams.detection_state import DetectionState
from wastewatch.streams.ledger import Ledger
from wastewatch.streams.progress import Progress
from wastewatch.streams.rules import RULES
from wastewatch.streams.window import packed

FORMAT_VERSION = 1
MAX_STATE_BYTES = 512_000
REMEMBERED_EVENTS = 2000
_BLOCK = 250


class Run(msgspec.Struct, omit_defaults=True, gc=False):
    """An execution from its first event until it ends or falls silent."""

    first_event: str
    latest: float
    events: int = 0
    tags: dict[str, str] = {}
    ledger: Ledger = msgspec.field(default_factory=Ledger)
    progress: Progress = msgspec.field(default_factory=Progress)
    incidents: list[DetectionState] = []
    memories: Any = None
    """A `Memories`."""


Memories = msgspec.defstruct(
    "Memories",
    [(name, rule.Remembers, msgspec.field(default_factory=rule.Remembers)) for name, rule in RULES.items()],
    gc=False,
)


class State(msgspec.Struct, omit_defaults=True, gc=False):
    project: str = ""
    execution_id: str = ""
    run: Run | None = None
    seen: bytearray = msgspec.field(default_factory=bytearray)
    """Eight bytes for each recent event's id. It outlives the run, so that a resent ending changes nothing."""
    block_times: list[float] = []
    horizon: float = 0.0

    def is_new(self, event: Event) -> bool:
        """Notes the event. One from before all the remembered ones cannot be told from a repeat."""
        key = packed(event.id)
        if event.timestamp < self.horizon or key in self.seen:
            return False
        self.seen += key
        if len(self.seen) % (8 * _BLOCK) == 0:
            self.block_times.append(event.timestamp)
            if len(self.seen) > 8 * REMEMBERED_EVENTS:
                del self.seen[: 8 * _BLOCK]
                self.horizon = min(self.block_times)
                del self.block_times[0]
        return True

    @property
    def unpublished(self) -> bool:
        return self.run is not None and any(found.unpublished for found in self.run.incidents)


_StoredRun = msgspec.defstruct("Run", [("memories", Memories | None, None)], bases=(Run,))
_StoredState = msgspec.defstruct("State", [("run", _StoredRun | None, None)], bases=(State,))
_encoder = msgspec.msgpack.Encoder()
_decoder: msgspec.msgpack.Decoder[Any] = msgspec.msgpack.Decoder(_StoredState)
_compressor = zstandard.ZstdCompressor(level=1)
_decompressor = zstandard.ZstdDecompressor()


def save(state: State) -> bytes:
    """A version byte, then Zstandard-compressed MessagePack. Call it from one thread only, like `restore`."""
    return bytes([FORMAT_VERSION]) + _compressor.compress(_encoder.encode(state))


def restore(stored: bytes) -> State:
    """Raises WastewatchError for state from a newer release."""
    if stored[0] != FORMAT_VERSION:
        raise WastewatchError(f"stored state has format {stored[0]}, and this release reads {FORMAT_VERSION}: upgrade")
    state: State = _decoder.decode(_decompressor.decompress(stored[1:]))
    return state
