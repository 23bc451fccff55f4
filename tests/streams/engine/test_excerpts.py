"""A warning about a stuck tool says what the tool was called with and returned, where its project asks for that."""

import json

import pytest

from tests.sinks.notify.test_formats import ROUTES, bodies
from tests.sources.wire_samples import OPENAI, call, read
from tests.streams.conversations import APIS, Talk
from tests.streams.stories import Story, prose
from tests.support.call_log import read_line
from wastewatch.schemas.codec import Origin, decode_event, encode_detection, encode_event
from wastewatch.schemas.event import ToolCall, ToolResult
from wastewatch.sources.emitter.destinations.contract import as_line
from wastewatch.sources.settings import CaptureSettings
from wastewatch.streams.engine.excerpts import readable_arguments
from wastewatch.streams.engine.state import restore, save

ON = {"capture": "excerpts", "excerpts": {"keep": True}}
READING = {"tool": "read_file", "arguments": "path: façade.py", "result": "No such file"}


def stuck(run, times=8):
    return run.times(times, lambda run, _: run.use("read_file", {"path": "façade.py"}, "No such file"))


def excerpts(run):
    return {found.rule: found.evidence.get("excerpts") for found in run.detections if found.severity != "info"}


@pytest.mark.parametrize(
    ("gap", "disabled", "rules"),
    [(1, [], {"tool_loop", "loops"}), (900, [], {"loops"}), (50, ["loops"], {"zombie"})],
)
def test_every_warning_has_them_at_any_pace(gap, disabled, rules):
    run = stuck(Talk(gap=gap, disabled=disabled, **ON))
    assert excerpts(run) == {rule: [READING] for rule in rules}
    assert run.problems == {"stuck:read_file"}


@pytest.mark.parametrize("api", APIS)
def test_from_every_api(api):
    (step,) = excerpts(stuck(Talk(api, **ON)))["loops"]
    assert (step["arguments"], "No such file" in step["result"]) == ("path: façade.py", True)


@pytest.mark.parametrize(
    "sent",
    [
        lambda event: decode_event(encode_event(event), Origin("calls", 0, 0, 0)),
        lambda event: read_line(as_line(event).value, CaptureSettings()),
    ],
    ids=["to Kafka", "to a server or a file"],
)
def test_an_emitter_needs_no_setting(sent):
    worker = Story(excerpts={"keep": True})
    for event in stuck(Talk(capture=CaptureSettings().capture)).events:
        worker.apply(sent(event))
    assert excerpts(worker)["loops"] == [READING]


def test_where_the_provider_holds_the_history():
    run = Story(excerpts={"keep": True})
    for n in range(8):
        result = {"type": "function_call_output", "call_id": f"c{n - 1}", "output": "No such file"}
        asked = {"type": "function_call", "call_id": f"c{n}", "name": "read_file", "arguments": '{"path":"façade.py"}'}
        request = {"model": "gpt-4o", "previous_response_id": f"r{n}", "input": [result]}
        run.apply(read(call(f"{OPENAI}/responses", request, {"output": [asked]}, id=str(n), timestamp=run.now + n)))
    assert excerpts(run)["loops"] == [READING]


def test_a_cycle_has_each_of_its_steps_and_none_of_the_work_before():
    run = Talk(**ON).use("bash", {"command": "cat secrets"}, "hunter2")
    for n in range(6):
        run.use("bash", {"command": "make"}, f"Build failed, request id 7f3a9c2{n}e1").use("stash", {}, "")
    assert sorted(excerpts(run)["loops"], key=lambda step: step["tool"]) == [
        {"tool": "bash", "arguments": "command: make", "result": "Build failed, request id 7f3a9c25e1"},
        {"tool": "stash", "arguments": "", "result": ""},
    ]


def test_searches_that_differ_and_find_nothing_new():
    run = Talk(**ON).times(10, lambda run, n: run.use("search", {"q": f"{prose(0, 80)} {n}"}, "No hits"))
    steps = excerpts(run)["retrieval_thrash"]
    assert [(step["arguments"][-1], step["result"]) for step in steps] == [(n, "No hits") for n in "345678"]


@pytest.mark.parametrize("settings", [{"capture": "excerpts"}, ON | {"capture": "hashes"}], ids=["default", "hashes"])
def test_otherwise_no_detection_has_the_text(settings):
    run = stuck(Talk(**settings))
    assert run.paged == {"tool_loop", "loops"}
    published = b"".join(encode_detection(found).value for found in run.published)
    assert [text for text in (b"ade.py", b"No such") if text in published] == []
    is_hashed = settings["capture"] == "hashes"
    assert run.found("loops").evidence.get("hashes_only", False) == is_hashed
    assert (b"No such" in b"".join(map(encode_event, run.events))) != is_hashed


@pytest.mark.parametrize("kind", ROUTES)
def test_no_notification_has_them(kind):
    run = stuck(Talk(**ON))
    assert excerpts(run)["loops"] == [READING]
    sent = str(bodies(kind, *run.published))
    assert [text for text in ("read_file", "ade.py", "No such") if text in sent] == ["read_file"]


def test_work_that_advances_sends_no_result_after_its_first():
    words = ["alder", "birch", "cedar", "elm", "fir"]
    run = Talk(capture="excerpts").times(5, lambda run, n: run.use("read_file", {"n": n}, f"About the {words[n]}."))
    assert [result.text for event in run.events for result in event.tool_results] == ["About the alder.", "", "", ""]


def test_long_texts_are_cut_also_when_a_producer_has_not_cut_them_and_state_stays_small():
    run, long = Story(excerpts={"keep": True}, enabled=["loops"]), prose(0, 3000)
    for n in range(45):
        arguments = json.dumps({"content": f"{min(n, 35)} {long}", "path": "a.py"})
        result = ToolResult(hash="same", call_id=str(n - 1), text=f"Start {long} end")
        run.call(tool_calls=[ToolCall(name="put", id=str(n), arguments=arguments)], tool_results=[result])
    run.state = restore(save(run.state))
    (step,) = excerpts(run)["loops"]
    assert (len(step["result"]), step["result"][:5], step["result"][-3:]) == (240, "Start", "end")
    assert len(step["arguments"]) <= 400
    assert step["arguments"].endswith("\npath: a.py")
    assert len(run.state.run.excerpts.steps) == 32


@pytest.mark.parametrize(
    ("arguments", "readable"),
    [
        ('{"a": [1, "\\u00e9"], "b": "x\\ny"}', 'a: [1, "é"]\nb: x\ny'),
        ('{"cut": "\\u00e9\\n\\\\n\\ud83d', '{"cut": "é\n\\n\\ud83d'),
        ('"plain"', "plain"),
        ("[" * 4000, "[" * 264 + " … " + "[" * 133),
    ],
    ids=["object", "cut short", "text", "nested"],
)
def test_arguments_are_readable(arguments, readable):
    assert readable_arguments(arguments) == readable
