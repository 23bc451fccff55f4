import asyncio
from concurrent.futures import ThreadPoolExecutor

from tests.sources.emitter.calls import TOOLS, asker, with_result
from tests.support.engine import apply_event
from wastewatch.schemas.event import Event, Prompt
from wastewatch.settings import load_settings
from wastewatch.sources.emitter.implicit_executions import IDLE_SECONDS, ImplicitExecutions
from wastewatch.streams.engine.engine import Engine
from wastewatch.streams.engine.state import State


def executions(events):
    return len({event.execution_id for event in events})


def pages(events):
    engine, states = Engine(load_settings()), {}
    found = [d for event in events for d in apply_event(engine, states.setdefault(event.execution_id, State()), event)]
    return {detection.rule for detection in found if detection.severity != "info"}


def on_a_new_thread(job, *arguments, **fields):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(job, *arguments, **fields).result()


def test_a_script_that_repeats_itself_is_paged(watch, emitted, provider):
    ask = asker(watch, provider)
    for _ in range(4):
        ask()

    assert executions(emitted()) == 1
    assert "loops" in pages(emitted())


def test_a_stuck_agent_is_paged_though_each_step_runs_on_another_thread(watch, emitted, provider):
    ask, history = asker(watch, provider), []
    for _ in range(8):
        history += with_result(on_a_new_thread(ask, history=history, tools=TOOLS))

    assert executions(emitted()) == 1
    assert "tool_loop" in pages(emitted())


def test_customers_served_in_turn_by_one_thread_are_not_a_loop(watch, emitted, provider):
    ask = asker(watch, provider)
    for question in ["Where is it?", "Cancel my order", "I was billed twice", "Change the address"] * 3:
        ask(question, with_result(ask(question, tools=TOOLS)))

    assert executions(emitted()) == 12
    assert pages(emitted()) == set()


def test_a_popular_question_in_separate_tasks_is_not_a_loop(watch, emitted, provider):
    ask = asker(watch, provider)

    async def handle():
        ask("What are your opening hours?")

    async def serve():
        for _ in range(6):
            await asyncio.create_task(handle())

    asyncio.run(serve())
    assert executions(emitted()) == 6


def test_retries_from_different_threads_are_one_storm(watch, emitted, provider):
    ask = asker(watch, provider)
    provider.troubles = [503] * 6
    for _ in range(6):
        on_a_new_thread(ask)

    assert "retry_storm" in pages(emitted())


def test_a_question_asked_again_after_a_pause_starts_afresh():
    grouping = ImplicitExecutions()
    times = [1, IDLE_SECONDS, 2 * IDLE_SECONDS + 1]
    events = [Event(execution_id="", timestamp=time, prompt=Prompt(hash="same")) for time in times]

    first, second, third = [grouping.execution_of(event, lane=1) for event in events]
    assert first == second != third
