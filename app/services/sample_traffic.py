"""Made-up traffic of a small company, as call-log lines: healthy work, a few loud loops and some quiet waste."""

import json
import random
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

PROJECT = "sample"
_DAYS = 14
_WORDS = "order invoice refund account shipment customer payment address plan coupon receipt balance ticket".split()  # noqa: SIM905
_CUSTOMERS = ("customer-a", "customer-b", "customer-c", "customer-d")
_HANDBOOK = " ".join(f"Rule {n}: check the {_WORDS[n % len(_WORDS)]} before you answer." for n in range(900))

Line = dict[str, Any]


class SampleExecution:
    """Builds one execution's lines in OpenAI's wire format."""

    def __init__(self, name: str, team: str, model: str, start: float, rng: random.Random) -> None:
        self.lines: list[Line] = []
        self.rng = rng
        self._name, self._model, self._at = name, model, start
        self._tags = {
            "service": name.partition("-")[0],
            "team": team,
            "customer": rng.choice(_CUSTOMERS),
            "traffic": "generated",
        }
        self._history: list[Line] = []
        self._system: list[Line] = []
        self._tokens = self._cached = 0

    def instruct(self, text: str) -> None:
        """Sets the system prompt, after the time of day, which breaks the cache."""
        stamp = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(self._at))
        self._tokens += 0 if self._system else len(text) // 4
        self._system, self._cached = [{"role": "system", "content": f"It is {stamp}. {text}"}], 0

    def text(self, words: int) -> str:
        return " ".join(f"{self.rng.choice(_WORDS)}-{self.rng.randrange(10_000)}" for _ in range(words))

    def ask(self, text: str, context_tokens: int = 0, *, fresh: bool = False) -> None:
        if fresh:
            self._history, self._tokens, self._cached = [], 0, 0
        self._history.append({"role": "user", "content": text})
        self._tokens += context_tokens + len(text) // 4

    def step(
        self, tool: str, arguments: Line, result: str, *, gap: float = 6, caching: bool = True, output: int = 140
    ) -> None:
        call_id = f"call_{len(self.lines)}"
        call = {"id": call_id, "type": "function", "function": {"name": tool, "arguments": json.dumps(arguments)}}
        self._chat({"role": "assistant", "content": None, "tool_calls": [call]}, gap, caching, output)
        self._history.append({"role": "tool", "tool_call_id": call_id, "content": result})
        self._tokens += len(result) // 4

    def answer(self, text: str, *, gap: float = 6, caching: bool = True, output: int = 0) -> None:
        self._chat({"role": "assistant", "content": text}, gap, caching, output or len(text) // 4 + 1)

    def rate_limited(self, gap: float) -> None:
        error = {"error": {"type": "rate_limit_error", "message": "Slow down."}}
        self._post("chat/completions", {"messages": list(self._history)}, error, gap, status=429)

    def embed(self, texts: list[str]) -> None:
        self._post("embeddings", {"input": texts}, {"data": [], "usage": {"prompt_tokens": 900 * len(texts)}}, 2)

    def end(self) -> None:
        self.lines.append(self._line(1) | {"end": "completed"})

    def _chat(self, message: Line, gap: float, caching: bool, output: int) -> None:
        details = {"cached_tokens": self._cached if caching else 0}
        usage = {"prompt_tokens": self._tokens, "completion_tokens": output, "prompt_tokens_details": details}
        reply = {"model": self._model, "choices": [{"index": 0, "message": message}], "usage": usage}
        self._post("chat/completions", {"messages": self._system + self._history}, reply, gap)
        self._history.append(message)
        self._cached, self._tokens = self._tokens, self._tokens + output

    def _post(self, path: str, request: Line, response: Line, gap: float, status: int = 200) -> None:
        call = {"url": f"https://api.openai.com/v1/{path}", "status": status, "response": response}
        self.lines.append(self._line(gap) | call | {"request": {"model": self._model, **request}})

    def _line(self, gap: float) -> Line:
        self._at += gap * self.rng.uniform(0.8, 1.2)
        identity = {"project": PROJECT, "execution_id": self._name, "id": f"{self._name}-{len(self.lines) + 1}"}
        return identity | {"timestamp": round(self._at, 3), "tags": self._tags}


def _fix_a_bug(run: SampleExecution) -> None:
    run.ask(f"Fix the bug in the tracker: {run.text(60)}", run.rng.randint(40_000, 120_000))
    rounds = run.rng.randint(2, 5)
    for left in reversed(range(rounds)):
        run.step("read_file", {"path": f"src/{run.text(1)}.py"}, run.text(150), gap=15)
        run.step("edit_file", {"patch": run.text(40)}, "saved", gap=25, output=run.rng.randint(900, 3000))
        run.step("run_tests", {"command": "pytest"}, f"{left} failed, {40 - left} passed")
    run.answer("The tests pass now.")


def _review_contracts(run: SampleExecution) -> None:
    for _ in range(run.rng.randint(3, 4)):
        run.ask(f"{run.text(30)}: list the unusual terms.", run.rng.randint(30_000, 120_000), fresh=True)
        run.answer(run.text(40), gap=40, output=run.rng.randint(1500, 4000))


def _help_a_customer(run: SampleExecution) -> None:
    for turn in range(run.rng.randint(1, 3)):
        run.ask(f"A question about {run.text(12)}", 0 if turn else 2500)
        run.step("get_order", {"order": run.text(1)}, run.text(60), gap=25)
        run.answer(run.text(30))


def _read_a_missing_file(run: SampleExecution, repeats: int = 14, caching: bool = True) -> None:
    run.ask(f"Fix the bug in the tracker: {run.text(60)}", 60_000)
    for _ in range(4):
        run.step("grep", {"pattern": run.text(2)}, run.text(300))
        run.step("read_file", {"path": f"src/{run.text(1)}.py"}, run.text(300))
    for _ in range(repeats):
        run.step("read_file", {"path": "src/billing/invoice.py"}, "No such file", caching=caching, output=400)
    run.answer("I could not find the file.")


def _search_in_vain(run: SampleExecution) -> None:
    run.ask(f"A question about {run.text(12)}", 6000)
    passages = run.text(300)
    for _ in range(9):
        run.step("search_help_centre", {"query": "refund policy for gift cards"}, passages, gap=15)
    run.answer("I could not find that.")


def _retry_without_backoff(run: SampleExecution) -> None:
    run.ask(f"Summarise this: {run.text(200)}", 4000)
    for _ in range(12):
        run.rate_limited(gap=0.5)
    run.answer(run.text(40))


def _repeat_a_prompt(run: SampleExecution) -> None:
    report = run.text(250)
    for minute in range(10, 24):
        run.ask(f"It is 2026-01-01T09:{minute}:00Z. Is anything wrong in this report? {report}", 18_000, fresh=True)
        run.answer("Nothing is wrong.", gap=60)


def _hoard_pages(run: SampleExecution) -> None:
    run.ask(f"Research {run.text(8)}", 3000)
    for _ in range(22):
        run.step("fetch_page", {"page": run.text(4)}, run.text(1100), caching=False)
    run.answer(run.text(120), caching=False)


def _embed_overlapping_batches(run: SampleExecution) -> None:
    texts = [run.text(8) for _ in range(400)]
    for start in range(0, 350, 50):
        run.embed(texts[start : start + 100])


def _label_tickets(run: SampleExecution) -> None:
    for _ in range(8):
        run.ask(f"Classify as billing or technical: {run.text(20)}", 200, fresh=True)
        run.answer("billing", gap=2)


def _digest_unchanged_notes(run: SampleExecution) -> None:
    run.ask(f"Write a digest of these notes: {' '.join(_WORDS)}", 90_000)
    run.answer(run.text(60), output=1200)


def _advise_under_a_clock(run: SampleExecution) -> None:
    for _ in range(5):
        run.instruct(_HANDBOOK)
        run.ask(f"A question about {run.text(12)}")
        run.answer(run.text(40), gap=20, output=300)


Story = tuple[str, str, str, Callable[[SampleExecution], None]]
_HEALTHY: list[Story] = [
    ("fix", "platform", "gpt-5.4", _fix_a_bug),
    ("ticket", "support", "gpt-4o", _help_a_customer),
    ("ticket", "support", "gpt-4o-mini", _help_a_customer),
    ("review", "legal", "gpt-4.1", _review_contracts),
    ("fix", "platform", "gpt-5.4", _fix_a_bug),
    ("review", "legal", "gpt-4.1", _review_contracts),
    ("triage", "support", "gpt-4o", _label_tickets),
]
_WASTEFUL: dict[float, Story] = {
    # By how many days ago each began.
    11.3: ("ticket", "support", "gpt-4o", _search_in_vain),
    9.1: ("index", "data", "text-embedding-3-large", _embed_overlapping_batches),
    7.6: ("monitor", "data", "gpt-4o", _repeat_a_prompt),
    5.2: ("research", "data", "gpt-4o", _hoard_pages),
    3.4: ("ticket", "support", "gpt-4o", _search_in_vain),
    2.1: ("fix", "platform", "gpt-5.4", _read_a_missing_file),
    1.2: ("fix", "platform", "gpt-5.4", _read_a_missing_file),
    0.6: ("summary", "data", "gpt-4o", _retry_without_backoff),
    0: ("fix", "platform", "gpt-5.4", partial(_read_a_missing_file, repeats=32, caching=False)),
}


def sample_lines(healthy: int = 210, seed: int = 1, now: float | None = None) -> Iterator[Line]:
    """Two weeks up to `now`, ending with the costliest loop. The same for the same arguments."""
    rng, end = random.Random(seed), (now or time.time()) - 900
    plan = [(end - _DAYS * 86_400 * (1 - n / healthy), rng.choice(_HEALTHY)) for n in range(healthy)]
    plan += [(end - days * 86_400, story) for days, story in _WASTEFUL.items()]
    digest: Story = ("digest", "data", "gpt-5.4", _digest_unchanged_notes)
    adviser: Story = ("adviser", "sales", "gpt-5.4", _advise_under_a_clock)
    plan += [(end - 3600 - run * 6 * 3600, digest) for run in range(healthy // 4)]
    # Each day, some conversations come within minutes of each other.
    plan += [(end - day * 86_400 - 7200 + 70 * n, adviser) for day in range(healthy // 42 or 1) for n in range(5)]
    for number, (start, (name, team, model, story)) in enumerate(sorted(plan, key=lambda item: item[0]), 101):
        run = SampleExecution(f"{name}-{number}", team, model, start, rng)
        story(run)
        run.end()
        yield from run.lines
