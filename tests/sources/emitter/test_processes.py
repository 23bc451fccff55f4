"""Whole programs: leaving, forking, and the real worker."""

import json
import signal
import subprocess
import sys

import openai
import pytest

import wastewatch
from tests.sources.emitter.calls import TOOLS, chat, with_result
from tests.support.apache_kafka import free_port
from tests.support.processes import Service, wait_for
from tests.support.topics import read_topic
from wastewatch.schemas.codec import Origin, decode_detection, decode_event

OPENING = """
import json, multiprocessing, os, sys, threading, httpx, wastewatch
watch = wastewatch.Watch("support")
client = watch.wrap(httpx.Client(headers={"Connection": "close"}))
url = sys.argv[1] + "/v1/chat/completions"

def request(model="gpt-4o", **fields):
    return client.build_request("POST", url, json=json.loads(sys.argv[2]) | {"model": model} | fields)

def ask(model="gpt-4o"):
    client.send(request(model))
"""


@pytest.fixture
def start(provider, monkeypatch):
    monkeypatch.setenv("WASTEWATCH_EMIT_EXIT_SECONDS", "60")
    monkeypatch.setenv("WASTEWATCH_GUARD_WAIT_SECONDS", "60")
    return lambda program: subprocess.Popen(
        [sys.executable, "-c", OPENING + program, provider.url, json.dumps(chat())], stderr=subprocess.PIPE, text=True
    )


def ending(process):
    errors = process.communicate()[1]
    return process.returncode, errors


def calls_on(settings):
    events = [decode_event(m.value(), Origin("", 0, 0, 0)) for m in read_topic(settings, settings.topics.calls)]
    return sorted((event.model or event.kind, event.execution_id) for event in events)


def detections_on(settings):
    return [decode_detection(message.value()) for message in read_topic(settings, settings.topics.detections)]


def test_a_crashing_program_still_delivers_its_last_call_and_an_open_stream(kafka, start):
    status, errors = ending(
        start("""
with watch.execution("run"):
    stream = client.send(request("open stream", stream=True), stream=True)
    ask("last call")
    raise KeyError("its own")
""")
    )

    assert (status, errors.splitlines()[-1]) == (1, "KeyError: 'its own'")
    assert calls_on(kafka) == [("last call", "run"), ("open stream", "run")]


TERMINATED = """
for _ in range(300):
    watch.record(model="gpt-4o", input_tokens=1)
os.kill(os.getpid(), signal.SIGTERM)
"""
SIGTERM_PROGRAMS = {
    "unhandled": ("", "time.sleep(200)", -signal.SIGTERM, 300),
    "under gevent": ("from gevent import monkey; monkey.patch_all()", "time.sleep(200)", -signal.SIGTERM, 300),
    "a handler that leaves at once": ("signal.signal(signal.SIGTERM, lambda *_: os._exit(7))", "", 7, 300),
    "a server that finishes its work and raises the signal again": (
        "signal.signal(signal.SIGTERM, lambda *_: None)",
        "watch.record(model='last'); signal.signal(signal.SIGTERM, signal.SIG_DFL); signal.raise_signal(15)",
        -signal.SIGTERM,
        301,
    ),
    "ignored": ("signal.signal(signal.SIGTERM, signal.SIG_IGN)", "watch.record(model='last')", 0, 301),
}


@pytest.mark.parametrize(("before", "after", "status", "calls"), SIGTERM_PROGRAMS.values(), ids=SIGTERM_PROGRAMS)
@pytest.mark.thorough
def test_sigterm_delivers_the_buffer_and_then_does_what_it_did_before(kafka, before, after, status, calls):
    watch = "import time, wastewatch; watch = wastewatch.Watch(emit_exit_seconds=60)"
    program = "\n".join(["import os, signal", before, watch, TERMINATED, after])
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)

    assert (done.returncode, done.stderr, len(calls_on(kafka))) == (status, "", calls)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_watch_that_another_thread_made_delivers_on_a_signal(kafka, number):
    program = f"""
import os, signal, threading, time, wastewatch
signal.signal(signal.SIGHUP, signal.SIG_DFL)
def serve():
    global watch
    watch = wastewatch.Watch(emit_exit_seconds=60)
    for _ in range(300):
        watch.record(model="gpt-4o", input_tokens=1)
(thread := threading.Thread(target=serve)).start()
thread.join()
os.kill(os.getpid(), {int(number)})
time.sleep(200)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)

    assert (done.returncode, done.stderr, len(calls_on(kafka))) == (-number, "", 300)


def test_a_later_handler_that_passes_sigterm_on_keeps_the_process_alive(kafka, start):
    handler = "import signal; earlier = signal.signal(signal.SIGTERM, lambda *given: earlier(*given))"
    assert ending(start(f"{handler}{TERMINATED}ask()")) == (0, "")
    assert len(calls_on(kafka)) == 301


def test_a_child_that_is_terminated_as_soon_as_it_is_forked_ends(start):
    program = """
import signal, time
for _ in range(50):
    if not (child := os.fork()):
        time.sleep(100)
        os._exit(0)
    os.kill(child, signal.SIGTERM)
    assert os.waitpid(child, 0)[1] == signal.SIGTERM
"""
    assert ending(start(program)) == (0, "")


def test_a_pools_workers_deliver_what_they_record(kafka, start):
    program = """
def note(model):
    watch.record(model=model)
with multiprocessing.get_context("fork").Pool(2) as pool:
    pool.map(note, "abcd")
"""
    assert ending(start(program)) == (0, "")
    assert [model for model, _ in calls_on(kafka)] == list("abcd")


def test_closing_the_last_watch_gives_sigterm_back(start):
    program = """
import signal
assert signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL
watch.close()
assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
"""
    assert ending(start(program)) == (0, "")


def test_a_program_exits_and_says_what_it_lost_when_the_broker_is_down(start, monkeypatch):
    monkeypatch.setenv("WASTEWATCH_KAFKA", f"127.0.0.1:{free_port()}")
    monkeypatch.setenv("WASTEWATCH_EMIT_EXIT_SECONDS", "0.2")
    status, errors = ending(start("ask()"))

    assert status == 0
    assert "wastewatch dropped 1 event: Kafka did not acknowledge them in time" in errors


def test_forked_children_deliver_their_own_events_once_and_do_not_end_the_execution(kafka, start):
    status, errors = ending(
        start("""
fork = multiprocessing.get_context("fork")
with watch.execution("run", end=True):
    ask("connected")
    watch.flush(60)
    stream = client.send(request("open at the fork", stream=True), stream=True)
    ask("buffered at the fork")
    if not (child := os.fork()):
        ask("os.fork")
        sys.exit()
    assert os.waitpid(child, 0)[1] == 0
    process = fork.Process(target=ask, args=("Process",))
    process.start()
    process.join()
    with fork.Pool(2) as pool:
        pool.map(ask, ["Pool", "Pool"])
    stream.close()
""")
    )

    assert status == 0, errors
    expected = ["connected", "open at the fork", "buffered at the fork", "os.fork", "Process", "Pool", "Pool", "end"]
    assert calls_on(kafka) == sorted((label, "run") for label in expected)


def test_under_gevent_a_silent_broker_does_not_stop_other_greenlets():
    program = """
from gevent import monkey; monkey.patch_all()
import socket, gevent, wastewatch
mute = socket.create_server(("127.0.0.1", 0))
address = f"127.0.0.1:{mute.getsockname()[1]}"
watch = wastewatch.Watch(kafka=address, kafka_timeout_seconds=600, guard_wait_seconds=0.1, emit_exit_seconds=0.1)
with watch.execution("run") as run:
    watch.record(model="gpt-4o", input_tokens=1)
    run.check()
    print(watch.flush(0.3))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=120)

    assert (done.returncode, done.stdout) == (0, "False\n")


@pytest.mark.thorough
def test_one_loop_spread_over_four_processes_gives_one_detection(kafka, start, tmp_path):
    (tmp_path / "wastewatch.toml").write_text('[rules]\nenabled = ["loops"]\n')
    with Service(tmp_path / "worker.log", "worker"):
        programs = [start('with watch.execution("ticket-42"): ask()') for _ in range(4)]
        assert [ending(program) for program in programs] == [(0, "")] * 4
        with wastewatch.Watch("support") as watch:
            watch.execution("ticket-42").end()
        wait_for(lambda: any(found.revision >= 4 for found in detections_on(kafka)))

    found = detections_on(kafka)
    assert len({detection.id for detection in found}) == 1
    assert (found[-1].rule, found[-1].execution_id, found[-1].severity) == ("loops", "ticket-42", "warning")
    assert float(found[-1].wasted_usd) == pytest.approx(3 * (1200 * 2.5 + 34 * 10) / 1e6)


@pytest.mark.thorough
def test_a_looping_agent_is_stopped_here_and_in_a_process_that_starts_later(kafka, start, provider, tmp_path):
    (tmp_path / "wastewatch.toml").write_text('[rules]\nblock = ["tool_loop"]\n')
    heard, history = [], []

    def step():
        reply = client.chat.completions.create(**chat(history=history, tools=TOOLS))
        history.extend(with_result(reply.choices[0].message.model_dump(exclude_none=True)))

    def is_released():
        try:
            return run.check() is None
        except wastewatch.WasteDetected:
            return False

    with Service(tmp_path / "worker.log", "worker"), wastewatch.Watch("support") as watch:
        watch.on_detection(heard.append)
        client = watch.wrap(openai.OpenAI(api_key="dummy", base_url=f"{provider.url}/v1"))
        with pytest.raises(wastewatch.WasteDetected) as stopped, watch.execution("ticket-42") as run:
            wait_for(step)
        status, errors = ending(start('with watch.execution("ticket-42"): ask()'))

        assert (stopped.value.detection.rule, stopped.value.detection.blocks) == ("tool_loop", True)
        assert status == 1
        assert "WasteDetected: tool_loop stopped execution 'ticket-42'" in errors
        assert len(provider.requests) == len(history) / 2
        assert stopped.value.detection.id in {found.id for found in heard}
        run.end("stopped")
        wait_for(is_released)
