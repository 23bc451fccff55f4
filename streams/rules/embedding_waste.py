from collections.abc import Iterator

import msgspec

from wastewatch.runtime.settings import Section
from wastewatch.schemas.event import MAX_INPUTS
from wastewatch.streams.engine import windows
from wastewatch.streams.engine.rule import CallContext, Finding, Memory, Rule

REMEMBERED_TEXTS = 20_000
_SMALL_BATCH = 16


class Embedded(Memory):
    texts: bytearray = msgspec.field(default_factory=bytearray)
    """Eight bytes for each model and text, oldest first."""
    duplicates: int = 0
    tokens: int = 0


class EmbeddingWaste(Rule[Section, Embedded]):
    """One model embeds a text that it has already embedded.

    ## What it finds
    A text that the same model embedded before in this execution, alone or inside a batch. There is no time window;
    the last 20,000 texts are remembered. It is always a warning.

    ## Why it costs
    The vector is the same every time. The burn is the repeated texts' share of each batch, by length.

    ## Example
    An indexer embeds overlapping batches, or an agent embeds the user's question at every step.

    ## What to check
    Look for batches that overlap, boilerplate that every document has, and a retry of a whole job.

    ## How to fix it
    Cache vectors by a hash of model and text, and drop duplicates before batching.

    ## When to ignore it
    The amounts are too small to be worth a cache: mute the signature.

    ## Where we differ
    TokenSentinel hashes a batch as one, whatever the model. We look at each text, per model.
    """

    name = "embedding_waste"
    rank = 11
    action = "add_embedding_cache"
    sentence = "{model} embedded a text that it had seen before {duplicate_count:,} times ({wasted_tokens:,} tokens)."
    kinds = frozenset({"embedding"})
    Remembers = Embedded

    def check(self, call: CallContext, memory: Embedded) -> Iterator[Finding]:
        event = call.event
        if not event.succeeded:
            return
        inputs = event.inputs[:MAX_INPUTS]
        keys = [windows.packed(event.model, text.hash) for text in inputs]
        known = _known(memory.texts, keys)
        repeated = []
        for text, key in zip(inputs, keys, strict=True):
            if key in known:
                repeated.append(text)
            else:
                known.add(key)
                memory.texts += key
        del memory.texts[: -8 * REMEMBERED_TEXTS]
        if not repeated:
            return
        part, whole = (sum(text.length or 1 for text in texts) for texts in (repeated, inputs))
        memory.duplicates += len(repeated)
        memory.tokens = min(memory.tokens + (call.input_tokens or 0) * part // whole, 2**62)
        evidence = {
            "duplicate_count": memory.duplicates,
            "input_hash": repeated[0].hash,
            "model": event.model,
            "wasted_tokens": memory.tokens,
        }
        burn = [call.part(part, whole)]
        unpriced = [(call.number, call.ledger.unpriced_tokens(call.number) * part // whole)]
        yield Finding("", 0.99, evidence, burn, label=event.model, unpriced=unpriced)


def _known(texts: bytearray, keys: list[bytes]) -> set[bytes]:
    if len(keys) <= _SMALL_BATCH:
        return {key for key in keys if key in texts}
    numbers = dict(zip(memoryview(b"".join(keys)).cast("Q"), keys, strict=True))
    return {numbers[number] for number in numbers.keys() & memoryview(bytes(texts)).cast("Q")}
