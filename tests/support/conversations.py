"""Conversations in providers' wire formats, as call-log lines. Four characters are a token."""

import json
from datetime import UTC, datetime

from tests.streams.stories import prose
from wastewatch.services.scanner import scan
from wastewatch.settings import Settings
from wastewatch.sources.files.call_log import read_record

START = datetime(2026, 11, 2, 12, tzinfo=UTC).timestamp()
DAY = 86_400
MANUAL = prose("manual", 32_000)
TOOLS = [{"name": name, "description": prose(name), "input_schema": {"type": "object"}} for name in ("find", "book")]


def clock(at):
    return f"Now: {datetime.fromtimestamp(at, UTC):%Y-%m-%dT%H:%M:%SZ}. {MANUAL}"


class Conversation:
    """With Claude Sonnet 4.6, or with gpt-4o. A turn says how much of the last request the cache gave back."""

    def __init__(self, name="run", start=START, provider="anthropic", **tags):
        self.name, self.at, self.provider, self.tags = name, start, provider, tags
        self.history, self.lines, self.tokens, self.missed = [], [], 0, []

    def turn(self, hit=True, gap=20, system=MANUAL, mark=True, read=None, question=None, reply=None, **request):
        self.at += gap
        seed = f"{self.name}-{len(self.lines)}-{len(self.history)}"
        self.history.append({"role": "user", "content": question or prose(seed, 4000)})
        system = system(self.at) if callable(system) else system
        tokens = len(json.dumps([system, self.history])) // 4
        read = min(self.tokens, tokens) * hit if read is None else read
        self.missed.append(0 if hit else self.tokens)
        answer = prose(f"answer-{seed}", 80)
        wire = self._anthropic if self.provider == "anthropic" else self._openai
        url, usual, response = wire(system, answer, tokens, read, mark)
        line = {"execution_id": self.name, "id": seed, "timestamp": self.at, "tags": self.tags, "url": url}
        self.lines.append(line | {"request": usual | request, "response": response | (reply or {})})
        self.history.append({"role": "assistant", "content": answer})
        self.tokens = tokens
        return self

    def turns(self, count, **options):
        for _ in range(count):
            self.turn(**options)
        return self

    def _anthropic(self, system, answer, tokens, read, mark):
        request = {"model": "claude-sonnet-4-6", "system": system, "messages": list(self.history)}
        usage = {"input_tokens": tokens, "output_tokens": 20}
        if mark:
            request["cache_control"] = {"type": "ephemeral"}
            usage |= {"input_tokens": 0, "cache_read_input_tokens": read, "cache_creation_input_tokens": tokens - read}
        content = [{"type": "text", "text": answer}]
        return "https://api.anthropic.com/v1/messages", request, {"content": content, "usage": usage}

    def _openai(self, system, answer, tokens, read, _):
        request = {"model": "gpt-4o", "messages": [{"role": "system", "content": system}, *self.history]}
        usage = {"prompt_tokens": tokens, "completion_tokens": 20, "prompt_tokens_details": {"cached_tokens": read}}
        choices = [{"message": {"role": "assistant", "content": answer}}]
        return "https://api.openai.com/v1/chat/completions", request, {"choices": choices, "usage": usage}


def events_of(*conversations, settings=None, project="default"):
    lines = sorted((line for each in conversations for line in each.lines), key=lambda line: line["timestamp"])
    return [read_record(line | {"project": project}, settings or Settings()) for line in lines]


def misses(*conversations, **settings):
    """The `cache_miss` detections, by cause."""
    settings = Settings(**settings)
    found = scan(events_of(*conversations, settings=settings), settings).detections
    return {each.signature.partition(":")[2]: each for each in found if each.rule == "cache_miss"}
