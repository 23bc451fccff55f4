"""Which database a topic prefix's calls go to. Sinks share one group, so two databases would each get a part.

Claims are appended to one partition, so all sinks see them in one order: the first holds, until one names it as the
database that it replaces.
"""

import logging

import msgspec

from wastewatch.runtime.kafka.settings import KafkaSettings
from wastewatch.runtime.kafka.side_topics import Appender, ensure_side_topic, read_to_end
from wastewatch.schemas.errors import SettingsError, WastewatchError

log = logging.getLogger(__name__)

_DAYS = 3650
_IF_FORGOTTEN = "After the topic's retention, a sink with another database takes over instead of being refused."


class DatabaseClaim(msgspec.Struct):
    id: str
    place: str
    """Where the database is, in words and with no secret."""
    replaces: str | None = None


def bind_database(settings: KafkaSettings, claim: DatabaseClaim, *, takes_over: bool = False) -> None:
    """Blocks. Raises SettingsError if the topics belong to another database, and WastewatchError if Kafka fails.

    `takes_over` is for the process that runs the broker itself, and so has no rival.
    """
    topic = f"{settings.topic_prefix}.database"
    ensure_side_topic(settings, topic, _DAYS, _IF_FORGOTTEN)
    before = holder = _holder(settings, topic)
    if before and takes_over:
        claim = msgspec.structs.replace(claim, replaces=before.id)
    if before is None or before.id == claim.replaces != claim.id:
        appender = Appender(settings)
        appender.append(topic, msgspec.json.encode(claim))
        appender.flush()
        holder = _holder(settings, topic)
    if holder is None:
        raise WastewatchError(f"{topic} does not have the message that was just written to it")
    if holder.id != claim.id:
        raise SettingsError(
            f"the calls on {settings.topics.calls} are stored in {holder.place}, and this process has another "
            f"database, {claim.place}. Each would get only a part of the calls. Use that database (WASTEWATCH_DATA_DIR "
            "or WASTEWATCH_CLICKHOUSE_URL), or set WASTEWATCH_TOPIC_PREFIX for a separate pipeline. To go on in this "
            f"one, and leave the stored calls where they are, add --move-from {holder.id}"
        )
    if before and before.id != claim.id and not takes_over:
        log.warning("New calls now go to %s. Those stored until now stay in %s", claim.place, before.place)


def _holder(settings: KafkaSettings, topic: str) -> DatabaseClaim | None:
    holder = None
    for message in read_to_end(settings, topic):
        try:
            claim = msgspec.json.decode(message.value() or b"", type=DatabaseClaim)
        except ValueError as error:
            log.error("Skipping offset %s of %s: %s", message.offset(), topic, error)
            continue
        if holder is None or claim.replaces == holder.id:
            holder = claim
    return holder
