import asyncio
import dataclasses
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import httpx
import pydantic
import pytest

import wastewatch
from tests.sources.emitter.calls import chat, note
from wastewatch.schemas.hashes import state_hash
from wastewatch.sources.emitter import execution


def homes(events):
    """The execution of each call, by the model name that the test used as a label."""
    return {e.model: None if e.execution_id.startswith("auto-") else e.execution_id for e in events if e.is_call}


def test_an_execution_follows_threads_pools_and_tasks(watch, emitted):
    async def branch_out():
        await asyncio.create_task(asyncio.to_thread(note, watch, "to_thread"))
        await asyncio.get_running_loop().run_in_executor(None, note, watch, "run_in_executor")

    class Worker(threading.Thread):
        def run(self):
            note(watch, "subclass")
            inner = threading.Thread(target=note, args=(watch, "thread of a thread"))
            inner.start()
            inner.join()

    with watch.execution("ticket-42"), ThreadPoolExecutor() as pool:
        worker = Worker()
        worker.start()
        worker.join()
        pool.submit(note, watch, model="pool").result()
        asyncio.run(branch_out())

    labels = ["subclass", "thread of a thread", "pool", "to_thread", "run_in_executor"]
    assert homes(emitted()) == dict.fromkeys(labels, "ticket-42")


def test_a_shared_pool_serves_each_job_in_the_execution_that_submitted_it(watch, emitted):
    with ThreadPoolExecutor(1) as pool:
        for name in ("first", "second"):
            with watch.execution(name):
                pool.submit(note, watch, name).result()
        pool.submit(note, watch, "outside").result()

    assert homes(emitted()) == {"first": "first", "second": "second", "outside": None}


def test_interleaved_tasks_keep_their_own_executions(watch, emitted):
    async def handle(name, barrier):
        async with watch.execution(name):
            await barrier.wait()
            note(watch, name)
            await barrier.wait()

    async def serve():
        barrier = asyncio.Barrier(3)
        await asyncio.gather(*(handle(name, barrier) for name in "abc"))

    asyncio.run(serve())
    assert homes(emitted()) == {"a": "a", "b": "b", "c": "c"}


@pytest.mark.parametrize(("grace", "home"), [(60, "request"), (0, None)])
def test_a_thread_that_outlives_the_block_lets_go_in_the_end(grace, home, watch, emitted, monkeypatch):
    monkeypatch.setattr(execution, "OUTLIVE_SECONDS", grace)
    left = threading.Event()
    with watch.execution("request"):
        thread = threading.Thread(target=lambda: left.wait(60) and note(watch, "later"))
        thread.start()
    left.set()
    thread.join()

    assert homes(emitted()) == {"later": home}


def test_blocks_nest_and_each_watch_has_its_own(watch, emitted, tmp_path):
    with wastewatch.Watch("search", file=tmp_path / "calls.jsonl") as other, watch.execution("outer") as outer:
        with watch.execution("inner"), other.execution("theirs"):
            note(watch, "in")
            note(other, "other in")
        assert watch.current_execution is outer
        note(watch, "out")
        note(other, "other out")

    assert watch.current_execution is None
    assert homes(emitted()) == {"in": "inner", "other in": "theirs", "out": "outer", "other out": None}


def test_an_open_block_cannot_be_entered_again(watch):
    with watch.execution() as run:
        with pytest.raises(RuntimeError, match=r"use watch.execution\(run.id\)"), run:
            pass
        assert watch.current_execution is run


def test_only_a_block_that_generated_its_id_ends_the_execution(watch, emitted):
    with watch.execution("continued elsewhere"):
        pass
    with watch.execution("mine", end=True):
        pass
    with watch.execution() as generated:
        pass
    with pytest.raises(KeyError), watch.execution() as failing:
        raise KeyError
    with watch.execution(end=False):
        pass
    with watch.execution() as escalated:
        escalated.end("escalated")

    endings = {"mine": "completed", generated.id: "completed", failing.id: "failed", escalated.id: "escalated"}
    assert [(event.kind, event.execution_id, event.name) for event in emitted()] == [
        ("end", *ending) for ending in endings.items()
    ]


def test_the_end_waits_for_a_stream_that_is_read_after_the_block(watch, emitted, provider):
    client = watch.wrap(httpx.Client(base_url=provider.url))
    with watch.execution() as run:
        reply = client.send(client.build_request("POST", "/v1/chat/completions", json=chat(stream=True)), stream=True)
    assert emitted() == []
    reply.read()

    assert [(event.kind, event.execution_id) for event in emitted()] == [("chat", run.id), ("end", run.id)]


def test_a_checkpoint_hashes_the_state_as_it_was(watch, emitted):
    @dataclasses.dataclass
    class Data:
        goal: str

    class Model(pydantic.BaseModel):
        goal: str

    class Plain:
        def __init__(self):
            self.goal = "refund"

    state = {"Goal": " Refund "}
    with watch.execution("run") as run:
        for same in (state, Data("refund"), Model(goal="refund"), Plain()):
            run.checkpoint("plan", same)
        state["Goal"] = "changed afterwards"

    assert [(e.kind, e.name, e.state_hash) for e in emitted()] == [
        ("checkpoint", "plan", state_hash({"goal": "refund"}))
    ] * 4


def test_a_state_that_holds_itself_is_a_counted_drop(watch, emitted):
    state = []
    state.append(state)
    with watch.execution("run") as run:
        run.checkpoint("plan", state)

    assert emitted() == []
    assert watch.stats.dropped == 1


def test_long_running_can_be_marked_and_unmarked(watch, emitted):
    with watch.execution("batch") as run:
        run.mark_long_running()
        run.unmark_long_running()

    assert [(e.kind, e.long_running) for e in emitted()] == [("long_running", True), ("long_running", False)]


def test_ids_and_tags_from_a_request_never_fail_it(emitted, tmp_path, caplog):
    identifier = uuid.uuid4()
    tags = {"user": 42, "beta": True, "none": None, "long": "x" * 300, "broken": "\ud83d", "team": "cx"}
    with wastewatch.Watch(file=tmp_path / "calls.jsonl", tags={"team": "all", "region": "eu"}) as watch:
        for given in (identifier, 0, "y" * 600, "y" * 601, "half \ud83d"):
            with watch.execution(given, tags=tags):
                note(watch)

    events = emitted()
    assert [event.execution_id for event in events[:2]] == [str(identifier), "0"]
    assert len({event.execution_id for event in events}) == 5
    assert events[0].tags == {"team": "cx", "region": "eu", "user": "42", "beta": "true"}
    assert "tag 'long' has 300 characters; the limit is 256" in caplog.text
