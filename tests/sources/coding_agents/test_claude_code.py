import copy
import json
from decimal import Decimal

import msgspec
import pytest

from tests.support.agent_logs import SONNET, START, ClaudeLog, read
from tests.support.spoiling import spoiled
from wastewatch.schemas.event import PreviousCall
from wastewatch.services.scanner import scan
from wastewatch.settings import load_settings


def events_of(log, folder, **options):
    return read(log.save(folder / "session.jsonl"), **options)


def found_in(events):
    return {found.signature: found for found in scan(events, load_settings()).detections}


def test_the_lines_of_a_reply_are_one_call_with_its_highest_count(tmp_path):
    log = ClaudeLog().user().reply("a", ("Read", {"path": "a"}), outputs=(1, 1, 90), read=700, written=200, hourly=150)
    (event,) = events_of(log, tmp_path)
    assert (event.api, event.execution_id, event.id, event.thread) == ("claude_code.log", "session-1", "req_a", "main")
    assert event.tags == {"service": "claude-code", "repository": "shop", "agent_version": "2.1.200"}
    usage = event.usage
    assert (usage.input_tokens, usage.output_tokens, usage.cache_read_tokens) == (910, 90, 700)
    assert (usage.cache_write_tokens, usage.cache_write_1h_tokens) == (200, 150)
    assert ([call.name for call in event.tool_calls], event.prompt.text) == (["Read"], "Fix the failing test.")
    assert (event.timestamp, event.duration_seconds) == (START + 1, 3)


def test_a_log_gives_no_prefix_because_it_lacks_most_of_the_request(tmp_path):
    assert [event.prefix for event in events_of(ClaudeLog().user().reply("a").user().reply("b"), tmp_path)] == [
        None
    ] * 2


def test_summaries_and_the_programs_own_replies_are_no_calls(tmp_path):
    log = ClaudeLog().user().reply("a").user(toolUseResult={"usage": {"input_tokens": 5000, "output_tokens": 7}})
    assert [event.id for event in events_of(log.reply("b", model="<synthetic>"), tmp_path)] == ["req_a"]


def test_replies_without_a_request_id_or_with_a_shared_one_go_by_their_own(tmp_path):
    log = ClaudeLog().user().reply("a").user().reply("b").user().reply("c")
    log.lines[3]["requestId"] = "req_a"
    del log.lines[5]["requestId"]
    assert [event.id for event in events_of(log, tmp_path)] == ["req_a", "msg_b", "msg_c"]


@pytest.mark.parametrize("starts_with_the_copy", [False, True])
def test_a_resumed_conversation_pays_only_for_its_own_replies(tmp_path, starts_with_the_copy):
    first = ClaudeLog("z-first").user().reply("a", outputs=(1,), stop=False)
    resumed = ClaudeLog("a-resumed", at=START + 100).line("queue-operation")
    del resumed.lines[:starts_with_the_copy]
    resumed.lines += [copy.deepcopy(line) | {"sessionId": "a-resumed"} for line in first.lines]
    resumed.lines[-1]["message"]["usage"]["output_tokens"] = 80
    first.save(tmp_path / "z.jsonl")
    resumed.user().reply("b").save(tmp_path / "a.jsonl")
    calls = [(event.execution_id, event.id, event.usage.output_tokens) for event in read(tmp_path, tmp_path)]
    assert calls == [("z-first", "req_a", 80), ("a-resumed", "req_b", 50)]


@pytest.mark.parametrize("place", ["own file", "progress lines", "both", "same file", "same file, no id"])
def test_a_sub_agent_is_a_thread_of_its_own_and_counts_once(tmp_path, place):
    main = ClaudeLog().user().reply("a", ("Task", {}), written=9000)
    agent = ClaudeLog(at=main.at, isSidechain=True, **{} if "no id" in place else {"agentId": "helper"})
    agent.user("Search.").step("x", "Grep", {}, "found", written=3000).reply("y", read=3000)
    if place in ("own file", "both"):
        agent.save(tmp_path / "session-1" / "subagents" / "agent-helper.jsonl")
    if place in ("progress lines", "both"):
        main.relay("helper", agent.lines)
    if place.startswith("same file"):
        main.lines += agent.lines
    main.wait(10).user().reply("b", read=9000).save(tmp_path / "session-1.jsonl")
    a, x, y, b = events = read(tmp_path)
    assert [event.id for event in events] == ["req_a", "req_x", "req_y", "req_b"]
    assert a.thread == b.thread != x.thread == y.thread
    assert (x.previous, y.previous.input_tokens, b.previous.input_tokens) == (None, 3010, 9010)


@pytest.mark.parametrize(
    ("pause", "hourly", "message", "cause"),
    [
        (400, 0, {}, "expired"),
        (400, 100_000, {}, "unknown"),
        (4000, 100_000, {}, "expired"),
        (0, 0, {"model": "claude-sonnet-4-6"}, "model"),
        (0, 0, {"diagnostics": {"cache_miss_reason": {"type": "tools_changed"}}}, "tools"),
    ],
)
def test_a_rewritten_cache_gets_its_cause(tmp_path, pause, hourly, message, cause):
    log = ClaudeLog().user().reply("a", fresh=0, written=100_000, hourly=hourly).wait(pause)
    events = events_of(log.user().reply("b", written=100_000, **message), tmp_path)
    assert events[1].previous == PreviousCall(START + 1, SONNET, 100_000, 100_000, 3600 if hourly else 0)
    assert found_in(events)[f"cache_miss:{cause}"].estimated_burn == Decimal("0.345")


@pytest.mark.parametrize(("read", "causes"), [(0, {"cache_miss:expired"}), (100_000, set())])
def test_a_reply_that_took_far_too_long_and_missed_was_asked_for_late(tmp_path, read, causes):
    log = ClaudeLog().user().reply("a", written=100_000).user().wait(900)
    events = events_of(log.reply("b", read=read, written=101_000 - read), tmp_path)
    assert {name for name in found_in(events) if name.startswith("cache_miss")} == causes
    assert (events[1].duration_seconds > 900) == bool(read)


@pytest.mark.parametrize(("pause", "cause"), [(0, "tools"), (400, "expired")])
def test_loading_a_tool_explains_the_next_miss_alone(tmp_path, pause, cause):
    loaded = [{"type": "tool_reference", "tool_name": "WebFetch"}]
    log = ClaudeLog().user().reply("a", ("ToolSearch", {}), written=50_000).wait(pause)
    log.user([{"type": "tool_result", "tool_use_id": "a-0", "content": loaded}]).reply("b", written=51_000)
    found = found_in(events_of(log.user("More.").reply("c", written=52_000), tmp_path))
    assert {name: each.evidence["miss_count"] for name, each in found.items() if each.rule == "cache_miss"} == {
        f"cache_miss:{cause}": 1,
        "cache_miss:unknown": 1,
    }


@pytest.mark.parametrize(("part", "value"), [("system", "Be long."), ("tools", [{"name": "Edit"}])])
def test_a_logged_request_shows_which_part_changed(tmp_path, part, value):
    log, shape = ClaudeLog(), {"system": "Be brief.", "tools": [{"name": "Read"}]}
    for name, each in (("a", shape), ("b", shape | {part: value})):
        log.user().line("api-request-shape", shapeHash=name, shape=each).line("api-request", shapeHash=name)
        log.reply(name, written=50_000)
    assert f"cache_miss:{part}" in found_in(events_of(log, tmp_path))


def test_input_that_the_program_left_after_its_cache_mark_is_no_miss(tmp_path):
    log = ClaudeLog().user().reply("a", fresh=9000, written=50_000).user().reply("b", read=50_000, written=9100)
    assert "cache_miss" not in {found.rule for found in found_in(events_of(log, tmp_path)).values()}


def test_turns_are_prompts_and_answers_without_what_is_said_between_tool_calls(tmp_path):
    log = ClaudeLog().user("Fix it.").step("a", "Read", {}, "text", outputs=(1, 2)).reply("b").user("No, wrong.")
    *_, step, answer = events_of(log.step("c", "Edit", {}, "ok", outputs=(1, 2)).reply("d"), tmp_path)
    assert [turn.text for turn in answer.turns] == ["Fix it.", "Part 1 of b.", "No, wrong.", "Part 1 of d."]
    assert (step.turns, step.prompt.text) == ([], "No, wrong.")


def test_sub_agents_that_each_read_a_file_once_are_no_loop(tmp_path):
    log = ClaudeLog().user()
    for agent in "xyz":
        own = ClaudeLog(at=log.at, isSidechain=True, agentId=agent).user(f"Review for {agent}.")
        for n in range(8):
            own.step(f"{agent}{n}", "Read", {"path": f"{n}.py"}, f"text {n} of job 4a7f21", fresh=30_000)
        log.lines, log.at = log.lines + own.reply(agent).lines, own.at
    assert {found.severity for found in found_in(events_of(log, tmp_path)).values()} <= {"info"}


def test_a_compaction_is_no_miss(tmp_path):
    log = ClaudeLog().user().reply("a", written=50_000).line("system", subtype="compact_boundary")
    log.user("A summary.", isCompactSummary=True).reply("b", written=45_000).user().reply("c", read=45_000)
    events = events_of(log, tmp_path)
    assert [event.compacted for event in events] == [False, True, False]
    assert "cache_miss" not in {found.rule for found in found_in(events).values()}


def test_results_are_carried_by_their_tool_until_a_compaction(tmp_path):
    log = ClaudeLog().user("Look").step("a", "Read", {}, "word " * 4000, fresh=0, written=20_001)
    log.reply("b", fresh=0, read=20_001, written=5050).user("More").reply("c", fresh=0, read=25_051, written=51)
    log.line("system", subtype="compact_boundary").user().reply("d", written=21_000)
    events = events_of(log, tmp_path)
    assert {event.start_tokens for event in events} == {20_000}
    assert [event.carried for event in events] == [{}, {"Read": 5000}, {"Read": 5000}, {}]


@pytest.mark.parametrize("capture", ["text", "hashes"])
@pytest.mark.parametrize("is_stuck", [True, False])
def test_a_command_that_keeps_failing_alike_pages(tmp_path, is_stuck, capture):
    log = ClaudeLog().user()
    for n in range(14):
        log.step(n, "Bash", {"command": "make"}, f"no target {'all' if is_stuck else 'x' * n}", True, fresh=30_000)
    events = events_of(log, tmp_path, **{"capture": capture} if capture == "hashes" else {})
    assert (events[1].tool_results[0].name, events[1].tool_results[0].failed) == ("Bash", True)
    assert any(found.severity != "info" for found in found_in(events).values()) == is_stuck


@pytest.mark.parametrize("failed", [True, False])
def test_asking_a_background_task_for_output_is_no_loop_unless_it_fails(tmp_path, failed):
    log = ClaudeLog().user()
    for n in range(14):
        log.step(n, "TaskOutput", {"task_id": "b1"}, "No such task" if failed else "running", failed, fresh=30_000)
    assert any(found.severity != "info" for found in found_in(events_of(log, tmp_path)).values()) == failed


def test_failed_requests_are_retries_of_one_request(tmp_path):
    log = ClaudeLog().user().reply("a").user()
    for _ in range(3):
        log.line("system", subtype="api_error", error={"status": 529, "error": {"error": {"type": "overloaded_error"}}})
    first, *tries = events_of(log.reply("b"), tmp_path)
    assert [(event.status, event.error) for event in tries] == [(529, "overloaded_error")] * 3 + [(200, "")]
    assert len({event.request_hash for event in tries} - {first.request_hash}) == 1


def test_broken_lines_and_missing_counts_are_told_of_and_reject_nothing(tmp_path):
    log, notices = ClaudeLog().user().reply("a", outputs=(1,), stop=False).user().reply("b"), []
    first, *rest = log.text().splitlines(keepends=True)
    (tmp_path / "a.jsonl").write_text("".join([first, first[:40] + "\n", *rest, rest[-1][:-30]]))
    assert [event.usage.output_tokens for event in read(tmp_path, notices=notices)] == [1, 50]
    assert "2 broken lines" in notices[1].text
    assert "final output count of 1 of the agent's calls" in notices[2].text


@pytest.mark.parametrize("start", ['{"type": "a-new-kind"}', '{"type": "us'])
def test_a_first_line_that_is_unknown_or_broken_is_not_rejected(tmp_path, start):
    (tmp_path / "a.jsonl").write_text(f"{start}\n{ClaudeLog().user().reply('a').text()}")
    assert [event.id for event in read(tmp_path)] == ["req_a"]


def test_nothing_names_the_user(tmp_path):
    owner = {"cwd": "/Users/someone", "userEmail": "someone@example.com", "accountUuid": "account-someone"}
    log = ClaudeLog(**owner).user().user("<system-reminder>Mail: someone@example.com</system-reminder>").reply("a")
    assert b"someone" not in msgspec.json.encode(events_of(log, tmp_path))


def test_no_field_of_the_wrong_type_stops_the_reading(tmp_path):
    log = ClaudeLog().user().step("a", "Read", {}, "text").line("system", subtype="api_error", error={"status": 500})
    log.relay("helper", ClaudeLog().reply("x").lines)
    with (tmp_path / "a.jsonl").open("w") as file:
        for line in log.lines:
            file.writelines(json.dumps(each) + "\n" for each in spoiled(line))
    ClaudeLog("other").user().reply("last").save(tmp_path / "b.jsonl")
    assert "req_last" in [getattr(item, "id", "") for item in read(tmp_path)]


def test_messages_past_what_a_request_can_hold_are_let_go_and_the_call_still_counts(tmp_path, monkeypatch):
    monkeypatch.setattr("wastewatch.sources.coding_agents.thread._MOST_NEW_CHARS", 250)
    log = ClaudeLog()
    for number, content in enumerate(["x" * 100, [{"type": "text", "text": "x" * 100}], "x" * 100]):
        log.user([{"type": "tool_result", "tool_use_id": str(number), "content": content}])
    (event,) = events_of(log.reply("a"), tmp_path)
    assert ([result.call_id for result in event.tool_results], event.message_count) == (["1", "2"], 3)
    assert event.usage.output_tokens == 50
