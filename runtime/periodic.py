"""Doing a job again and again, through outages."""

import logging
import threading
from collections.abc import Callable
from datetime import UTC, datetime

from wastewatch.schemas.errors import WastewatchError

log = logging.getLogger(__name__)


def run_periodically(job: str, one_round: Callable[[datetime], object], pause: float, stop: threading.Event) -> None:
    """A round now and after each pause, until `stop` is set. Of failures in a row, the first is logged."""
    is_failing = False
    while not stop.is_set():
        try:
            one_round(datetime.now(UTC))
            is_failing = False
        except WastewatchError as error:
            if not is_failing:
                log.warning("Could not %s, and keeps trying: %s", job, error)
            is_failing = True
        stop.wait(pause)
