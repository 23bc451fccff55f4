from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from wastewatch.pricing.replay.calls import (
    COMPACTED_SHARE,
    START_CHANGED,
    Calls,
    Flags,
    Floats,
    before,
    latest,
    running_sum,
    so_far,
)
from wastewatch.pricing.replay.change import Change, parse_tokens

SUMMARY_TOKENS = 5000
KEPT_TOKENS, MOST_KEPT, LEAST_KEPT = 20_000, 50_000, 6000
LIMITS = (100_000, 150_000, 200_000, 300_000, 400_000, 500_000, 750_000)
"""The round values that are offered."""
_LEAST_SUMMARY = 2000
_CLAUDE_CODE_RESERVE = 33_000
"""Claude Code compacts this far below the window that it is given."""


@dataclass(frozen=True)
class CompactAt(Change):
    tokens: int
    kept: int = KEPT_TOKENS
    """What a compaction leaves beyond the fixed start: the summary, and the files that are read again."""

    name = "compact_at"
    rank = 90
    risk = "A summary loses detail, so the agent may forget a constraint or do work again."

    @classmethod
    def parse(cls, text: str) -> Self:
        return cls(parse_tokens(text, cls.name, KEPT_TOKENS + 1000))

    @property
    def value(self) -> int:
        return self.tokens

    @property
    def title(self) -> str:
        return f"Compact the context at {self.tokens:,} tokens"

    @property
    def assumptions(self) -> list[str]:
        return [
            f"Before a call whose input would pass {self.tokens:,} tokens, one extra call reads that input and writes "
            f"a summary of {SUMMARY_TOKENS:,} tokens.",
            f"The thread goes on from its fixed start, which is still cached, and {self.kept:,} new tokens: the "
            f"summary and files read again. The low end takes {MOST_KEPT:,}, and the high end {LEAST_KEPT:,}.",
            "A real compaction above the limit is no longer needed. One below it stays.",
        ]

    def ends(self) -> tuple[Change, Change]:
        return replace(self, kept=MOST_KEPT), replace(self, kept=LEAST_KEPT)

    def touches(self, calls: Calls) -> Flags:
        return calls.continues & (np.maximum(calls.size, before(calls.size)) > self.tokens)

    def skips(self, calls: Calls) -> dict[str, Flags]:
        over = calls.has_prompt & (calls.size > self.tokens)
        return {
            "they are over the limit, and no earlier call of their thread is known": over & ~calls.continues,
            "their fixed start leaves no room under the limit": over & calls.continues & ~self._has_room(calls),
        }

    def setting(self, program: str) -> str:
        return {
            "claude_code": "In Claude Code's settings.json: "
            f'"env": {{"CLAUDE_CODE_AUTO_COMPACT_WINDOW": "{self.tokens + _CLAUDE_CODE_RESERVE}"}}',
            "codex": f"In Codex's config.toml: model_auto_compact_token_limit = {self.tokens}",
            "anthropic": 'In the Messages API: betas=["compact-2026-01-12"], context_management={"edits": [{"type": '
            f'"compact_20260112", "trigger": {{"type": "input_tokens", "value": {self.tokens}}}}}]}}',
            "openai": "In the Responses API: "
            f'context_management=[{{"type": "compaction", "compact_threshold": {self.tokens}}}]',
        }.get(program, f"In your code: replace the history with a summary once the input passes {self.tokens:,} tokens")

    def apply(self, calls: Calls) -> Calls:
        if not self.touches(calls).any():
            return calls
        size, size_before, has_room = calls.size, before(calls.size), self._has_room(calls)
        unneeded = calls.continues & (size < size_before) & (size_before > self.tokens) & has_room
        shrinks = size < COMPACTED_SHARE * size_before
        restarts = ~calls.continues | (shrinks & ~unneeded)
        # The size that each call would have if nothing were compacted above the limit.
        whole = running_sum(np.where(restarts, size, (size - size_before) * ~unneeded), restarts)
        fresh = calls.start + self.kept
        points = self._points(whole, fresh, restarts, has_room)
        dropped = np.where(points, whole - fresh, 0)[latest(points | restarts)]
        new_size = np.maximum(whole - dropped, calls.start)
        cut = size - new_size
        after = calls.shortened(cut)

        cached = calls.read + calls.written
        uses_cache = calls.has_cache & so_far(cached > 0, ~calls.continues)
        keeps_history = ~calls.needs_mark | (2 * cached >= size)
        has_start = uses_cache & (calls.start >= calls.minimum) & (calls.causes & START_CHANGED == 0)
        goes_on = unneeded & shrinks & ~points
        is_warm = goes_on & uses_cache & keeps_history & (calls.pause <= calls.lifetime)
        read = np.select([points, is_warm], [calls.start * has_start, before(new_size)], after.read).clip(0, new_size)
        to_keep = np.where(keeps_history, new_size, np.minimum(cached, new_size))
        writes = np.maximum(to_keep - read, 0) * (calls.needs_mark | (calls.written > 0))
        after = replace(after, read=read, written=np.where(points | goes_on, writes, after.written))

        other_usd, at = calls.other_usd.copy(), np.flatnonzero(points)
        summaries = calls.take(at).shortened((size - whole + before(dropped))[at], before(cut)[at])
        other_usd[at] += sum(replace(summaries, output=np.full(len(at), float(SUMMARY_TOKENS))).parts())
        # A log that has the call which wrote the real summary has it just before the shorter history.
        if len(at := np.flatnonzero(unneeded & shrinks & (before(calls.output) >= _LEAST_SUMMARY))):
            other_usd[at] -= sum(after.take(at - 1).parts())
        return replace(after, other_usd=other_usd)

    def _has_room(self, calls: Calls) -> Flags:
        return calls.has_prompt & (calls.start + KEPT_TOKENS < self.tokens)

    def _points(self, whole: Floats, fresh: Floats, restarts: Flags, has_room: Flags) -> Flags:
        """The calls that a compaction comes before. Each round finds the next one of every thread."""
        stretch = np.cumsum(restarts) - 1
        sizes = np.where(has_room, whole, 0).clip(0)
        # Each stretch lies above all before it, so that one search serves them all.
        floor = stretch * (sizes.max() + self.tokens + fresh.max() + 1)
        peaks, points = np.maximum.accumulate(floor + sizes), np.zeros(len(whole), bool)
        at = np.flatnonzero(restarts)
        passes = np.maximum(self.tokens, fresh[at])
        while len(at):
            following = np.maximum(np.searchsorted(peaks, floor[at] + passes, "right"), at + 1)
            at = following[(following < len(whole)) & (stretch.take(following, mode="clip") == stretch[at])]
            points[at] = True
            passes = whole[at] + np.maximum(self.tokens - fresh[at], 0)
        return points & has_room
