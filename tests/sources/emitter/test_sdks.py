import asyncio
import gc
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import cohere
import httpx2
import openai
import pytest
from google import genai

import wastewatch
from tests.sources.emitter import sdks
from tests.sources.emitter.feeds import publish
from tests.sources.emitter.provider import ANSWER, INPUT
from tests.sources.emitter.sdks import CASES, CLAUDE, GEMINI, GPT, NOVA
from tests.support.apache_kafka import free_port
from tests.support.processes import wait_for
from tests.support.storage import database  # noqa: F401
from wastewatch.sinks.clickhouse.ingest.service import run_sink


def test_each_sdks_call_goes_through_kafka_to_a_stored_row(kafka, database, provider):  # noqa: F811
    with wastewatch.Watch("support") as watch:
        for name, case in CASES.items():
            with watch.execution(name, tags={"team": "cx"}):
                assert case.run(watch.wrap(case.connect(provider.url))) == case.result, name
        assert watch.flush(60)
        assert watch.stats == wastewatch.Stats(sent=len(CASES))

    stop = threading.Event()
    with ThreadPoolExecutor() as threads:
        sink = threads.submit(run_sink, kafka, stop, database)
        try:
            wait_for(lambda: sink.done() or len(database.query("SELECT id FROM calls")) >= len(CASES))
        finally:
            stop.set()
        sink.result()

    rows = {row["execution_id"]: row for row in database.query("SELECT * FROM calls")}
    assert rows.keys() == CASES.keys()
    for name, case in CASES.items():
        expected = {"project": "support", "tags": {"team": "cx"}, "status": 200, "error": "", "model": case.model}
        expected |= case.usage
        assert {key: rows[name][key] for key in expected} == expected, name
        assert rows[name]["duration_seconds"] > 0, name
    assert float(rows["openai_async_stream"]["cost_usd"]) == pytest.approx((1200 * 2.5 + 34 * 10) / 1e6)


def test_no_sdk_sends_retries_or_disguises_a_blocked_call(kafka, provider):
    publish(kafka, "stuck", blocks=True)
    with wastewatch.Watch("support", guard_wait_seconds=60) as watch, watch.execution("stuck"):
        refuse, refusals = watch._emitter.refuse_if_blocked, []
        watch._emitter.refuse_if_blocked = lambda *arguments: refusals.append(1) or refuse(*arguments)
        for name, case in (CASES | sdks.RETRYING).items():
            with pytest.raises(wastewatch.WasteDetected, match="loops stopped execution 'stuck'") as raised:
                case.run(watch.wrap(case.connect(provider.url)))
            assert pickle.loads(pickle.dumps(raised.value)).detection.rule == "loops", name
        assert len(refusals) == len(CASES)
        assert watch.stats == wastewatch.Stats()
    assert provider.requests == []


def failure_of(case, client):
    with pytest.raises(Exception) as raised:
        case.run(client)
    return type(raised.value)


@pytest.mark.parametrize("name", CASES)
def test_a_refused_call_raises_what_it_would_unwatched_and_is_recorded(name, watch, emitted, provider):
    case = CASES[name]
    client = case.connect(provider.url)
    provider.troubles = [401]
    unwatched = failure_of(case, client)
    provider.troubles = [401]

    client = case.connect(provider.url) if "async" in name or "httpx" in name else client
    assert failure_of(case, watch.wrap(client)) is unwatched
    assert [(event.status, event.model, event.usage) for event in emitted()] == [(401, case.model, None)]


@pytest.mark.parametrize(
    "name",
    ["openai", "openai_async_upload", "anthropic_async", "google", "bedrock", "voyage", "voyage_async", "elevenlabs"],
)
def test_a_connection_failure_is_a_failed_call(name, watch, emitted):
    case, nobody = CASES[name], f"http://127.0.0.1:{free_port()}"

    assert failure_of(case, watch.wrap(case.connect(nobody))) is failure_of(case, case.connect(nobody))
    (event,) = emitted()
    assert (event.status, event.model) == (0, case.model)
    assert "Connect" in event.error


def test_timeouts_and_cancellations_are_failed_calls(watch, emitted, provider):
    provider.troubles = ["silence"] * 3
    with pytest.raises(openai.APITimeoutError):
        watch.wrap(sdks.gpt(provider.url)).chat.completions.create(**GPT, timeout=0.2)
    with pytest.raises(TimeoutError):
        CASES["google_aiohttp"].run(watch.wrap(sdks.gemini(timeout=200, retry_options={"attempts": 1})(provider.url)))

    async def give_up():
        task = asyncio.create_task(watch.wrap(sdks.claude_async(provider.url)).messages.create(**CLAUDE))
        await asyncio.to_thread(wait_for, lambda: any(b"claude" in body for body in provider.requests))
        task.cancel()
        await asyncio.wait([task])

    asyncio.run(give_up())
    failures = [(event.status, event.error) for event in emitted()]
    assert failures == [(0, "ReadTimeout"), (0, "TimeoutError"), (0, "CancelledError")]


def test_the_sdks_own_retries_are_calls_with_one_request_hash(watch, emitted, provider):
    provider.troubles = [429, 500]
    watch.wrap(sdks.keyed(openai.OpenAI, "/v1")(provider.url)).chat.completions.create(**GPT)

    events = emitted()
    assert [event.status for event in events] == [429, 500, 200]
    assert len({event.request_hash for event in events}) == 1
    assert len({event.id for event in events}) == 3


def test_a_redirect_and_other_endpoints_are_not_calls(watch, emitted, provider):
    client = watch.wrap(sdks.gpt(provider.url))
    client.models.list()
    watch.wrap(sdks.claude(provider.url)).messages.count_tokens(model=CLAUDE["model"], messages=sdks.MESSAGES)
    provider.troubles = [307]
    client.chat.completions.create(**GPT)

    assert len(provider.requests) == 4
    assert [event.status for event in emitted()] == [200]


def test_a_stream_reaches_the_caller_before_it_is_complete(watch, emitted, provider):
    provider.troubles = ["pause"]
    stream = watch.wrap(sdks.gpt(provider.url)).chat.completions.create(**GPT, stream=True)

    first = sdks.gpt_delta(next(stream))
    assert emitted() == []
    provider.go_on.set()
    assert first + "".join(map(sdks.gpt_delta, stream)) == ANSWER
    assert stream.response.elapsed.total_seconds() > 0
    assert [event.usage.input_tokens for event in emitted()] == [INPUT]


async def first_gemini_chunk(client):
    await anext(await client.aio.models.generate_content_stream(**GEMINI))


ABANDONED = {
    "unread": (sdks.gpt, lambda c: c.chat.completions.create(**GPT, stream=True) and None),
    "closed": (sdks.gpt, lambda c: c.chat.completions.create(**GPT, stream=True).close()),
    "half read": (sdks.claude, lambda c: next(c.messages.create(**CLAUDE, stream=True)) and None),
    "bedrock unread": (sdks.aws, lambda c: c.converse_stream(**NOVA) and None),
    "bedrock half read": (sdks.aws, lambda c: next(iter(c.converse_stream(**NOVA)["stream"])) and None),
    "aiohttp half read": (sdks.gemini(), lambda c: asyncio.run(first_gemini_chunk(c))),
}


@pytest.mark.parametrize("how", ABANDONED)
def test_an_abandoned_stream_is_recorded_once(how, watch, emitted, provider):
    connect, abandon = ABANDONED[how]
    provider.troubles = ["pause"]
    abandon(watch.wrap(connect(provider.url)))
    gc.collect()

    (event,) = emitted()
    assert (event.status, event.error, event.prompt.text) == (200, "", sdks.QUESTION)
    assert (event.usage and event.usage.input_tokens) == (INPUT if how == "half read" else None)


@pytest.mark.parametrize("name", ["anthropic_stream", "openai_async_stream", "bedrock_stream", "google_aiohttp_stream"])
def test_a_stream_that_breaks_is_a_failed_call(name, watch, emitted, provider):
    case = CASES[name]
    provider.troubles = ["cut", "cut"]

    assert failure_of(case, watch.wrap(case.connect(provider.url))) is failure_of(case, case.connect(provider.url))
    (event,) = emitted()
    assert event.status == 200
    assert event.error.endswith("Error")


def test_copies_are_watched_and_wrapping_twice_counts_once(watch, emitted, provider):
    client = watch.wrap(watch.wrap(sdks.gpt(provider.url)))
    client.chat.completions.create(**GPT)
    watch.wrap(client.with_options(timeout=9)).chat.completions.create(**GPT)
    client.copy(http_client=httpx2.Client()).with_options(timeout=9).chat.completions.with_raw_response.create(**GPT)
    watch.wrap(sdks.claude(provider.url)).with_options(max_retries=1).messages.create(**CLAUDE)
    for name in ("google", "google_aiohttp", "bedrock", "voyage", "cohere"):
        CASES[name].run(watch.wrap(watch.wrap(CASES[name].connect(provider.url))))

    assert len(emitted()) == len(provider.requests) == 9


def test_a_second_watch_takes_a_client_over(watch, emitted, provider, tmp_path):
    with wastewatch.Watch("search", file=tmp_path / "calls.jsonl") as second:
        second.wrap(watch.wrap(sdks.gpt(provider.url))).chat.completions.create(**GPT)

    assert [event.project for event in emitted()] == ["search"]


def test_a_voyage_client_that_was_not_wrapped_stays_unwatched(watch, emitted, provider):
    case = CASES["voyage"]
    wrapped, other = watch.wrap(case.connect(provider.url)), case.connect(provider.url)
    case.run(other)
    assert emitted() == []
    case.run(wrapped)
    assert len(emitted()) == 1
    assert case.run(pickle.loads(pickle.dumps(wrapped))) == [[0.5]]


def test_google_without_aiohttp_is_watched_on_every_event_loop(watch, emitted, provider, monkeypatch):
    monkeypatch.setattr(genai._api_client, "has_aiohttp", False)
    client = watch.wrap(sdks.gemini()(provider.url))

    assert [CASES[name].run(client) for name in ("google_aiohttp", "google_aiohttp_stream")] == [ANSWER, ANSWER]
    assert [event.usage.input_tokens for event in emitted()] == [INPUT, INPUT]


def test_coheres_own_thread_pool_keeps_the_execution(watch, emitted, provider):
    client = watch.wrap(sdks.keyed(cohere.Client)(provider.url))
    with watch.execution("index"):
        client.embed(texts=[f"text {number}" for number in range(200)], model="embed-v4.0")

    assert [event.execution_id for event in emitted()] == ["index"] * 3


def test_a_client_with_a_mock_transport_is_watched(watch, emitted):
    reply = {"model": "gpt-4o", "choices": [], "usage": {"prompt_tokens": 7, "completion_tokens": 1}}
    http = httpx2.Client(transport=httpx2.MockTransport(lambda request: httpx2.Response(200, json=reply)))
    watch.wrap(sdks.keyed(openai.OpenAI, http_client=http)("http://127.0.0.1")).chat.completions.create(**GPT)

    assert [event.usage.input_tokens for event in emitted()] == [7]


def test_a_client_goes_on_working_after_its_watch_is_closed(watch, emitted, provider):
    client = watch.wrap(sdks.gpt(provider.url))
    watch.close()

    assert CASES["openai"].run(client) == ANSWER
    assert emitted() == []


def test_what_is_not_a_client_is_refused(watch, provider):
    with pytest.raises(TypeError, match=r"takes a client of OpenAI.* not the class OpenAI"):
        watch.wrap(openai.OpenAI)
    with pytest.raises(TypeError, match="not a Completions"):
        watch.wrap(sdks.gpt(provider.url).chat.completions)
    with pytest.raises(TypeError, match="not its s3 client"):
        watch.wrap(sdks.aws(provider.url, "s3"))
