"""Saying that the database lacks calls which an `up` that was killed had accepted."""

from typing import TYPE_CHECKING

from wastewatch.cli.terminal import err

if TYPE_CHECKING:
    from wastewatch.runtime.kafka.settings import KafkaSettings


def mention_unstored(settings: "KafkaSettings") -> None:
    from wastewatch.runtime.local import live_address
    from wastewatch.services.embedded_broker import unstored_events

    if not live_address(settings.address_file) and (waiting := unstored_events(settings)):
        command = "`wastewatch up`" + (" once without WASTEWATCH_KAFKA" if settings.kafka else "")
        err.print(f"Events that were accepted and are not stored yet: {waiting:,}. Run {command} to store them.")
