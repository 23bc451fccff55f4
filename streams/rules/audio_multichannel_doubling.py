from collections.abc import Iterator

from wastewatch.runtime.settings import Section
from wastewatch.streams.engine.rule import CallContext, Finding, Memory, Rule


class AudioMultichannelDoubling(Rule[Section, Memory]):
    """A transcription pays for each channel separately.

    ## What it finds
    A successful Deepgram transcription, of a file, a URL or live audio, that asked for `multichannel` and had two or
    more channels. It warns once the burn in one execution reaches `warning_usd`.

    ## Why it costs
    Each channel is billed at full length. The burn is every channel but one.

    ## Example
    A stereo podcast, with the same voices on both sides, is transcribed twice.

    ## What to check
    Do the channels' transcripts differ?

    ## How to fix it
    Turn `multichannel` off, or mix down to mono. Use diarization to tell speakers apart.

    ## When to ignore it
    Each speaker has a channel of their own, as in a recorded phone call.

    ## Where we differ
    TokenSentinel can measure an audio file itself. We take the length from the reply, or the call is unpriced.
    """

    name = "audio_multichannel_doubling"
    rank = 84
    action = "disable_multichannel_or_downmix_to_mono"
    sentence = "{model} transcribed {channels} channels separately, of {duration_seconds:,.0f} s each."
    kinds = frozenset({"transcription"})
    adds_up = True

    def check(self, call: CallContext, memory: Memory) -> Iterator[Finding]:
        event, channels = call.event, call.event.channels
        if event.multichannel and channels >= 2 and event.succeeded:
            seconds = event.usage.audio_seconds / channels if event.usage else 0.0
            evidence = {
                "model": event.model,
                "channels": channels,
                "duration_seconds": round(seconds, 3),
                "wasted_channel_seconds": round(seconds * (channels - 1), 3),
            }
            burn = [call.part(channels - 1, channels)]
            unpriced = [(call.number, call.ledger.unpriced_tokens(call.number) * (channels - 1) // channels)]
            yield Finding(event.model, 0.85 if channels >= 4 else 0.75, evidence, burn, unpriced=unpriced)
