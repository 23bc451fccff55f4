"""Calls that arrive out of order, or from hosts whose clocks differ, raise no warning that they would not in order."""

import random
from itertools import product

import pytest
from msgspec.structs import replace

from tests.streams.conversations import Talk
from tests.streams.stories import CALL_USD, Story, prose
from tests.support.conversations import Conversation, clock, events_of
from wastewatch.schemas.event import Image, Usage
from wastewatch.sources.files.collation import Collation

HOURS = 7200
HOSTS = {
    "take turns": lambda number, count: number % 2,
    "the first call": lambda number, count: number == 0,
    "one call": lambda number, count: number == count // 2,
    "hand over": lambda number, count: number >= count // 2,
}


def edit_and_test():
    talk = Talk()
    for number in range(30):
        talk.use("edit", {"patch": prose(number)}, "saved").use("run", {"command": "pytest"}, "all passed")
    return talk.reply().events


def checks_after_each_edit():
    run = Story()
    for number in range(12):
        run.step("edit", {"patch": prose(number)}, "saved")
        for check in ("test", "lint", "build"):
            run.step("run", {"command": check}, f"{check} passed")
    return run.events


def chat(turns):
    return Talk().times(turns, lambda talk, n: talk.say(prose(n), prose(-n - 1))).events


def slow_growth():
    return [
        replace(event, usage=Usage(input_tokens=3000 + 1000 * n, output_tokens=9)) for n, event in enumerate(chat(70))
    ]


def image_in_the_history():
    images = [[Image(hash="cat", tokens=800, in_history=n > 0)] for n in range(10)]
    return [replace(event, images=each) for event, each in zip(chat(10), images, strict=True)]


def every_other_reply_is_empty():
    return Talk().times(20, lambda talk, n: talk.say(prose(n), prose(-n) if n % 2 else "")).events


HEALTHY = [edit_and_test, checks_after_each_edit, slow_growth, image_in_the_history, every_other_reply_is_empty]


def judged(events):
    run = Story()
    for event in events:
        run.apply(event)
    return run


def skewed(events, seconds, is_off):
    return [replace(e, timestamp=e.timestamp + seconds * is_off(n, len(events))) for n, e in enumerate(events)]


def live_and_from_a_file(events):
    collation = Collation()
    for event in reversed(events):
        collation.add_event(event)
    return judged(events), judged(collation.drain())


def loop(steps, api="openai", gap=5):
    return Talk(api, gap).times(steps, lambda talk, _: talk.use("read_file", {"path": "a.py"}, "no such file")).events


@pytest.mark.parametrize("healthy", HEALTHY)
def test_healthy_work_pages_in_no_order_of_arrival(healthy):
    events = healthy()
    shuffled = [random.Random(seed).sample(events, len(events)) for seed in range(8)]
    for order in events, events[::-1], events[::2] + events[1::2], events[1::2] + events[::2], *shuffled:
        assert judged(order).paged == set()


@pytest.mark.parametrize("healthy", HEALTHY)
def test_healthy_work_pages_with_no_clocks(healthy):
    events = healthy()
    for seconds in HOURS, -HOURS, -200:
        for is_off in HOSTS.values():
            assert [run.paged for run in live_and_from_a_file(skewed(events, seconds, is_off))] == [set(), set()]


def test_refusals_that_arrive_after_the_answers_between_them_are_not_in_a_row():
    events = Talk().times(10, lambda talk, n: talk.user(prose(n)).fail().say("Shorter.", prose(-n - 1))).events
    assert judged(events[1::2] + events[::2]).paged == set()


def test_refusals_in_a_row_on_two_clocks_are_found():
    events = Talk().times(10, lambda talk, n: talk.user(prose(n)).fail()).events
    for run in live_and_from_a_file(skewed(events, -HOURS, HOSTS["take turns"])):
        assert run.paged == {"refused_requests"}


def test_growth_that_is_known_by_counts_alone_is_not_doubled_by_two_clocks():
    events = Story().times(70, lambda run, n: run.call(tokens=3000 + 1000 * n)).events
    assert judged(skewed(events, -HOURS, HOSTS["take turns"])).paged == set()


@pytest.mark.parametrize(
    ("seconds", "hosts"),
    [*product([HOURS, -HOURS, 600, -600], HOSTS), *product([140, -140], ["take turns", "one call"])],
)
def test_a_short_loop_on_two_clocks_is_found_once_and_is_no_zombie(seconds, hosts):
    for run in live_and_from_a_file(skewed(loop(24, gap=8), seconds, HOSTS[hosts])):
        assert run.severity("loops") == "warning" and "zombie" not in run.paged
        assert run.wasted == 22 * CALL_USD


@pytest.mark.parametrize("seconds", [HOURS, -HOURS])
@pytest.mark.parametrize("hosts", HOSTS)
def test_a_real_zombie_on_two_clocks_is_found(seconds, hosts):
    for run in live_and_from_a_file(skewed(loop(42, gap=10), seconds, HOSTS[hosts])):
        assert run.severity("zombie") == "warning"


@pytest.mark.parametrize("seconds", [HOURS, -HOURS])
@pytest.mark.parametrize("hosts", HOSTS)
def test_failing_calls_on_two_clocks_are_no_zombie(seconds, hosts):
    events = Story().times(24, lambda run, _: run.call(status=500, usage=None, answered=False)).events
    assert [run.paged for run in live_and_from_a_file(skewed(events, seconds, HOSTS[hosts]))] == [set(), set()]


@pytest.mark.parametrize("seconds", [HOURS, -HOURS])
def test_marks_from_a_host_with_another_clock_hold(seconds):
    run = Story().add(kind="long_running").stuck(40, gap=10).add(kind="end")
    for each in live_and_from_a_file(skewed(run.events, seconds, lambda n, count: n in (0, count - 1))):
        assert (each.paged, each.wasted) == ({"tool_loop", "loops"}, run.wasted)


def test_one_call_from_a_clock_that_is_ahead_hides_no_later_cache_miss():
    events = events_of(Conversation().turns(16, hit=False, system=clock))
    for run in live_and_from_a_file(skewed(events, HOURS, lambda number, _: number == 2)):
        assert run.paged == {"cache_miss"}


def test_the_shortest_loop_and_fast_growth_are_found_with_two_calls_swapped():
    first, second, third, *rest = loop(5)
    assert "loops" in judged([first, third, second, *rest]).paged
    events = [replace(e, usage=Usage(input_tokens=9000 * n, output_tokens=9)) for n, e in enumerate(chat(14))]
    assert judged([events[n ^ 1] for n in range(14)]).paged == {"context_bloat"}


def test_a_real_loop_is_found_newest_first_or_with_calls_missing():
    events = loop(12)
    for order in events[::-1], events[::2] + events[1::2], events[:2] + events[4:]:
        assert "loops" in judged(order).paged
