"""The signals across executions. Each has a module with its thresholds and words, and a view beside it."""

from wastewatch.analysis.signals.signal import SignalKind
from wastewatch.runtime.plugins import namesakes_in

KINDS: dict[str, SignalKind] = {
    kind.name: kind() for kind in sorted(namesakes_in(__name__), key=lambda kind: kind.rank)
}
