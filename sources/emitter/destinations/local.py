"""A local `up`, for an emitter that can speak Kafka and has nothing set.

Its embedded broker is preferred: that needs no token, and detections arrive sooner. A real Kafka may need
credentials that only `up` has, so that is reached through its web server. The choice is made at each use.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from wastewatch.runtime.local import live_address
from wastewatch.schemas.codec import Origin, decode_event
from wastewatch.schemas.detection import Detection
from wastewatch.schemas.event import Event
from wastewatch.sources.emitter.destinations.contract import EncodedEvent, Feed, SendResult
from wastewatch.sources.emitter.destinations.kafka import KafkaDestination, KafkaFeed
from wastewatch.sources.emitter.destinations.server import ServerDestination, ServerFeed
from wastewatch.sources.emitter.settings import WatchSettings

_NOT_FROM_KAFKA = Origin("", 0, 0, 0)


def _only_by_http(settings: WatchSettings) -> bool:
    return not settings.embedded_broker() and live_address(settings.server_address_file) is not None


class LocalDestination:
    def __init__(self, settings: WatchSettings) -> None:
        self._settings = settings
        self._kafka = KafkaDestination(settings)
        self._server = ServerDestination(settings)
        self.name = self._kafka.name

    def pack(self, event: Event) -> EncodedEvent:
        return self._kafka.pack(event)

    def send(self, events: list[EncodedEvent]) -> SendResult:
        if not _only_by_http(self._settings):
            self.name = self._kafka.name
            return self._kafka.send(events)
        self.name = self._server.name
        self._kafka.close()
        result = self._server.send([self._server.pack(decode_event(each.value, _NOT_FROM_KAFKA)) for each in events])
        # The server asks for all of a batch again, or for none of it.
        return replace(result, again=events) if result.again else result

    def close(self) -> None:
        self._kafka.close()


class LocalFeed:
    def __init__(self, settings: WatchSettings, project: str) -> None:
        self._settings = settings
        self._kafka = KafkaFeed(settings, project)
        self._server = ServerFeed(settings, project)
        self._use(self._kafka)

    def fetch(self, execution_ids: list[str]) -> Iterable[Detection]:
        if _only_by_http(self._settings):
            self._kafka.close()
            self._use(self._server)
        else:
            self._use(self._kafka)
        return self._feed.fetch(execution_ids)

    def pause(self, seconds_taken: float) -> float:
        return self._feed.pause(seconds_taken)

    def close(self) -> None:
        self._kafka.close()

    def _use(self, feed: Feed) -> None:
        self._feed = feed
        self.hears_everything, self.memory_seconds = feed.hears_everything, feed.memory_seconds
