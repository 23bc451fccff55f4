from collections.abc import Iterator
from functools import lru_cache

from pydantic import Field

from wastewatch.runtime.settings import Section
from wastewatch.schemas.event import MAX_TURNS, TURN_CHARS, Turn
from wastewatch.schemas.keywords import CORRECTION, find_keywords
from wastewatch.streams.engine.ledger import Burn
from wastewatch.streams.engine.rule import CallContext, Finding, Memory, Rule, Words
from wastewatch.streams.rules.common.similarity import mean_similarity

_find_keywords = lru_cache(maxsize=1024)(find_keywords)
"""A turn comes again with each of the next calls."""


class Thresholds(Section):
    window_turns: int = Field(10, ge=3, le=MAX_TURNS, description="How many of the request's last text turns are read.")
    min_corrections: int = Field(2, ge=1, le=10, description="Corrections needed among them.")
    similarity_threshold: float = Field(0.7, gt=0, le=1, description="How alike the answers around them must be.")
    length_ratio: float = Field(0.8, gt=0, le=10, description="A correction is shorter than this share of the answer.")
    keywords: Words = Field(CORRECTION, description="Words that mark a correction.")


class Regenerations(Memory):
    calls: list[Burn] = []
    """The latest calls that answered a correction."""
    times: dict[int, float] = {}
    """Of those calls."""


class RepairLoop(Rule[Thresholds, Regenerations]):
    """A user keeps correcting the model, and the answers hardly change.

    ## What it finds
    In the request's last `window_turns` text turns, `min_corrections` user turns that hold a correction word and are
    shorter than `length_ratio` of the answer before them, while the answers around them, the current one too, have a
    mean 3-gram TF-IDF cosine at or above the threshold. The first 1,024 characters of each answer are compared. It
    warns once the burn in one execution reaches `warning_usd`.

    ## Why it costs
    Each regeneration is billed in full, and the user is no closer. The burn is those regenerations.

    ## Example
    "No, wrong tone", then "No, I meant shorter", and the third draft is the first with another last word.

    ## What to check
    Read the conversation in your own logs. Does the system prompt forbid what the user asks for?

    ## How to fix it
    After a second correction, have the model ask what should change, or hand over to a person.

    ## When to ignore it
    Users edit a long document in small steps, so the answers are meant to be alike.

    ## Where we differ
    TokenSentinel's correction words are fixed; ours are a setting.
    """

    name = "repair_loop"
    rank = 85
    action = "surface_correction_pattern_to_engineer"
    sentence = "After {correction_count} corrections from the user, the answers are still {mean_similarity:.0%} alike."
    adds_up = True
    Thresholds = Thresholds
    Remembers = Regenerations

    def check(self, call: CallContext, memory: Regenerations) -> Iterator[Finding]:
        if not (call.event.turns and call.event.succeeded):
            return
        limits, turns = self.limits, call.event.turns[-self.limits.window_turns - 1 :]
        last = len(turns) - 1
        corrections = {
            place: words
            for place in range(1, last)
            if turns[place].role == "user" and (words := self._correction(turns[place - 1], turns[place]))
        }
        if last - 1 in corrections:
            memory.calls = [*memory.calls[-MAX_TURNS:], (call.number, call.cost)]
            memory.times = {number: memory.times.get(number, call.at) for number, _ in memory.calls}
        if len(corrections) < limits.min_corrections:
            return
        places = sorted({last, *(place + side for place in corrections for side in (-1, 1))})
        answers = [turns[place] for place in places if turns[place].role == "assistant"]
        if len(answers) < 2:
            return
        texts, hashes = [answer.text[:TURN_CHARS] for answer in answers], [answer.hash for answer in answers]
        similarity = mean_similarity(texts, hashes, "tfidf_charngram", 3)
        if similarity >= limits.similarity_threshold:
            evidence = {
                "correction_count": len(corrections),
                "mean_similarity": round(similarity, 3),
                "matched_keywords": sorted({word for words in corrections.values() for word in words}),
                "user_turn_lengths": [turns[place].length for place in corrections],
                "agent_turn_lengths": [answer.length for answer in answers],
            }
            confidence = min(0.65 + 0.05 * (len(corrections) - limits.min_corrections), 0.9)
            yield Finding(
                "", confidence, evidence, memory.calls[-len(corrections) :], label=call.event.model, times=memory.times
            )

    def _correction(self, answer: Turn, turn: Turn) -> list[str]:
        """The correction words of a user's turn, if it corrects the turn before."""
        if answer.role != "assistant" or turn.length >= self.limits.length_ratio * answer.length:
            return []
        found = {*turn.keywords, *_find_keywords(turn.text[:TURN_CHARS], self.limits.keywords)}
        return [word for word in self.limits.keywords if word in found]
