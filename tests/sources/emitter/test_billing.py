"""What only a watched client can see: the fetch of a background response, and a gateway's headers."""

import asyncio
import uuid
from contextlib import nullcontext

import httpx2
import openai
import pytest

from wastewatch.services.scanner import scan
from wastewatch.settings import Settings

USAGE = {"input_tokens": 8000, "output_tokens": 1000}


def answer(request):
    started = request.method == "POST"
    body = {"id": f"resp_{uuid.uuid4().hex}" if started else request.url.path.rpartition("/")[2], "model": "gpt-5"}
    if "cached" in request.url.path:
        return httpx2.Response(200, json=body | {"usage": USAGE}, headers={"Helicone-Cache": "HIT"})
    state = {"status": "queued"} if started else {"status": "completed", "usage": USAGE}
    return httpx2.Response(200, json=body | state | {"background": True})


def connect(watch, path="v1", sdk=openai.OpenAI, http=httpx2.Client):
    client = http(transport=httpx2.MockTransport(answer))
    return watch.wrap(sdk(api_key="none", base_url=f"http://127.0.0.1/{path}", http_client=client))


def totals(events):
    result = scan(events, Settings())
    return result.total("calls"), float(result.total("cost_usd")), result.total("unpriced_calls")


@pytest.mark.parametrize("starter", ["starter", None])
def test_a_background_response_counts_once_wherever_it_is_fetched(watch, emitted, starter):
    client = connect(watch)
    with watch.execution(starter) if starter else nullcontext():
        response = client.responses.create(model="gpt-5", input="Research it.", background=True)
    client.responses.retrieve(response.id)
    with watch.execution("fetcher"):
        client.responses.retrieve(response.id)
    client.models.retrieve("gpt-5")
    events = emitted()
    assert totals(events) == (1, 0.02, 0)
    assert [event.execution_id for event in events] == [starter or events[0].execution_id] * 3


def test_one_that_another_process_started_counts_once_too(watch, emitted):
    client, response_id = connect(watch, sdk=openai.AsyncOpenAI, http=httpx2.AsyncClient), f"resp_{uuid.uuid4().hex}"
    for _ in range(2):
        asyncio.run(client.responses.retrieve(response_id))
    assert totals(emitted()) == (1, 0.02, 0)


def test_an_answer_from_a_gateways_cache_costs_nothing(watch, emitted):
    connect(watch, "cached/v1").responses.create(model="gpt-5", input="Again.")
    assert totals(emitted()) == (1, 0, 0)
