from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from wastewatch.pricing.replay.calls import COMPACTED_SHARE, Calls, Flags, Floats, before, latest, running_sum
from wastewatch.pricing.replay.change import Change, parse_tokens

CAPS = (5000, 10_000, 20_000)
"""The round values that are offered."""
_CHARS_PER_TOKEN = 3
"""Few, because what commands print has short words."""


@dataclass(frozen=True)
class CapResults(Change):
    tokens: int
    is_doubtful: bool = False
    """Whether half of what is cut is asked for again, and growth of an unknown kind is no tool result."""

    name = "cap_results"
    rank = 80
    risk = "The agent may miss what was cut, or spend calls on fetching it."

    @classmethod
    def parse(cls, text: str) -> Self:
        return cls(parse_tokens(text, cls.name, 100))

    @property
    def value(self) -> int:
        return self.tokens

    @property
    def title(self) -> str:
        return f"Cap each tool result at {self.tokens:,} tokens"

    @property
    def assumptions(self) -> list[str]:
        return [
            f"Each tool result is cut to {self.tokens:,} tokens, in every later call that carried it. At the low end, "
            "the agent asks for half of the rest again.",
            "Where the source gives counts alone, what the input grew by beyond the reply is taken for one result. "
            "The low end leaves those calls as they were.",
        ]

    def ends(self) -> tuple[Change, Change]:
        return replace(self, is_doubtful=True), self

    def touches(self, calls: Calls) -> Flags:
        return self._excess(calls) > 0

    def setting(self, program: str) -> str:
        tokens = self.tokens
        return {
            "claude_code": "In Claude Code's settings.json: "
            f'"bashOutputMaxChars": {tokens * _CHARS_PER_TOKEN}, "env": '
            f'{{"MAX_MCP_OUTPUT_TOKENS": "{tokens}", "CLAUDE_CODE_FILE_READ_MAX_OUTPUT_TOKENS": "{tokens}"}}',
            "codex": f"In Codex's config.toml: tool_output_token_limit = {tokens}",
        }.get(program, f"In your code, before a tool's result is sent: result[:{tokens * 4}]")

    def apply(self, calls: Calls) -> Calls:
        if not (excess := self._excess(calls)).any():
            return calls
        size, growth = calls.size, calls.size - before(calls.size)
        restarts = ~calls.continues | (size < COMPACTED_SHARE * before(size))
        results = np.bincount(calls.result_of, calls.result_tokens, len(calls))
        added = running_sum(np.maximum(growth, results) * ~restarts, restarts)
        # Where the history was trimmed too, the results are taken to have gone in proportion.
        left = ((size - size[latest(restarts)]) / np.maximum(added, 1)).clip(0, 1)
        return calls.shortened((running_sum(excess * ~restarts, restarts) * left).round())

    def _excess(self, calls: Calls) -> Floats:
        excess = (
            np.bincount(calls.result_of, (calls.result_tokens - self.tokens).clip(0), len(calls)) * calls.has_prompt
        )
        return np.asarray(excess * calls.knows_results / 2 if self.is_doubtful else excess, float)
