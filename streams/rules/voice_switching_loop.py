from collections.abc import Iterator

from pydantic import Field

from wastewatch.runtime.settings import Section
from wastewatch.streams.engine.rule import CallContext, Finding, Rule
from wastewatch.streams.rules.common.repeats import Sightings

_LISTED_VOICES = 10


class Thresholds(Section):
    window_seconds: float = Field(10, gt=0, le=3600, description="How far back voices are counted.")
    min_voices: int = Field(3, ge=2, le=100, description="Different voices needed for one text.")


class VoiceSwitchingLoop(Rule[Thresholds, Sightings]):
    """One text is spoken in several voices within seconds.

    ## What it finds
    Successful ElevenLabs calls that send one text to `min_voices` different voices in the window. It is always a
    warning.

    ## Why it costs
    Speech is billed by the character, for each voice. The burn is every voice after the first.

    ## Example
    A loop that was written to compare voices is left in production.

    ## What to check
    Find where the voice is chosen, and whether anyone hears more than one of the results.

    ## How to fix it
    Choose the voice once, and cache audio by text and voice.

    ## When to ignore it
    Users preview voices. Mute it by tag, and use a short sample text.
    """

    name = "voice_switching_loop"
    rank = 13
    action = "lock_voice_id_or_cache_synthesis"
    sentence = "One text was spoken {call_count} times, in the voices {voice_ids_observed}."
    kinds = frozenset({"speech"})
    Thresholds = Thresholds
    Remembers = Sightings

    def check(self, call: CallContext, memory: Sightings) -> Iterator[Finding]:
        event = call.event
        if not (event.provider == "elevenlabs" and event.voice and event.inputs and event.succeeded):
            return
        text_hash = event.inputs[0].hash
        same = memory.add(call, text_hash, self.limits.window_seconds, event.voice[:40])
        same.sort(key=lambda seen: seen.number)
        voices = list(dict.fromkeys(seen.variant for seen in same))
        if (further := len(voices) - self.limits.min_voices) >= 0:
            evidence = {"voice_ids_observed": voices[:_LISTED_VOICES], "text_hash": text_hash, "call_count": len(same)}
            burn = [(seen.number, seen.cost) for seen in same if seen.variant != voices[0]]
            yield Finding(text_hash, min(0.7 + 0.05 * further, 0.9), evidence, burn, label=event.model or "unknown")
