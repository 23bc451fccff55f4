"""The worker, with nothing done to an event: what fetching, the agent and the commits cost."""

from unittest.mock import patch

from wastewatch.cli.main import main
from wastewatch.streams.worker.processor import Processor

if __name__ == "__main__":
    with patch.object(Processor, "_read", lambda *_: None):
        main()
