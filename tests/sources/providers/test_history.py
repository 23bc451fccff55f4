import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.sources.wire_samples import CHATS, DATA_URL, chat, read, user
from tests.support.call_log import read_line
from wastewatch.schemas.errors import InvalidEventError
from wastewatch.sources.json_values import parse_json
from wastewatch.sources.providers.history import parse_line, parse_request
from wastewatch.sources.settings import CaptureSettings

SETTINGS = CaptureSettings()
LONG = b" " * 5000
MARKED = [{"type": "text", "text": "Go on.", "cache_control": {"ttl": "1h"}}]
MESSAGES = [
    *(user("Go on."), user("No."), user(" "), user(MARKED), user([{"type": "image_url", "image_url": DATA_URL}])),
    *({"role": role, "content": "Done."} for role in ("assistant", "system")),
    *({"role": "assistant", "tool_calls": [{"id": "a", "function": {"name": name}}]} for name in ("ls", "cat")),
    *({"role": "tool", "tool_call_id": "a", "content": content} for content in ("a.py", "b.py", MARKED, None)),
    *(1, 12, 1.0, True),
]
STEPS = st.lists(
    st.tuples(
        st.sampled_from([0, 0, 0, 1]),
        st.sampled_from([None, None, -1, 2]),
        st.lists(st.sampled_from(MESSAGES)),
        st.sampled_from([None, None, None, 1]),
    ),
    max_size=8,
)


def long_line(fields, **style):
    return json.dumps(fields, **style).encode() + LONG


@given(STEPS)
def test_an_event_does_not_depend_on_the_calls_before_it(steps):
    history = [user("Start.")]
    for start, end, added, indent in steps:
        history = history[start:end] + added
        line = chat(history)
        assert read_line(long_line(line, indent=indent), SETTINGS) == read(line)
        assert read(line | {"request": parse_request(long_line(line["request"], indent=indent), "run")}) == read(line)


@pytest.mark.parametrize(
    "line",
    [
        lambda earlier: {"note": earlier} | chat([user("Other.")]),
        lambda earlier: chat([{"role": "user", "content": earlier}]),
        lambda earlier: chat([]) | {"request": {"tools": earlier, "messages": [*earlier, user("More.")]}},
        lambda earlier: chat([]) | {"response": earlier},
    ],
)
def test_a_history_that_is_quoted_elsewhere_stays_as_it_is(line):
    earlier = [user("Go on.")]
    parse_line(long_line(chat(earlier)))
    assert parse_line(long_line(line(earlier))) == line(earlier)


def test_a_message_is_parsed_once_also_after_earlier_ones_were_dropped():
    first = parse_request(long_line({"messages": [user("Old."), user("Kept.")]}), "sliding")["messages"]
    second = parse_request(long_line({"messages": [user("Kept."), user("New.")]}), "sliding")["messages"]
    assert second == [user("Kept."), user("New.")]
    assert second[0] is first[1]


@pytest.mark.parametrize("parse", [parse_line, lambda line: parse_request(line, "deep")])
def test_the_limit_on_nesting_holds_for_an_added_message(parse):
    def line(levels):
        request = {"messages": [user("Go on."), json.loads("[" * levels + "]" * levels)]}
        return long_line(chat([]) | {"request": request} if parse is parse_line else request)

    deepest = 197 if parse is parse_line else 198
    assert parse(line(deepest)) == json.loads(line(deepest))
    with pytest.raises(InvalidEventError, match="nested too deeply"):
        parse(line(deepest + 1))


def test_one_history_sent_to_different_apis_is_read_by_each():
    for line in CHATS.values():
        for request in (CHATS["anthropic.messages"]["request"], line["request"]):
            assert read_line(long_line(line | {"request": request}), SETTINGS) == read(line | {"request": request})


def test_a_repeated_history_is_parsed_once_and_forgotten_in_time():
    def first_message(execution, *more):
        line = chat([user("x" * 1_000_000), *more]) | {"execution_id": execution}
        return parse_line(long_line(line))["request"]["messages"][0]

    first = first_message("kept")
    assert first_message("kept", user("Go on.")) is first
    for number in range(10):
        first_message(number)
    assert first_message("kept", user("Go on.")) is not first


def test_a_long_line_must_be_utf_8_also_where_nothing_is_read():
    line = long_line(chat([]) | {"note": "HERE"}).replace(b"HERE", b"\xd1")
    with pytest.raises(InvalidEventError, match="UTF-8"):
        read_line(line, SETTINGS)


def outcome(parse, text):
    try:
        return parse(text)
    except InvalidEventError:
        return "rejected"


@pytest.mark.parametrize("parse", [parse_line, lambda line: parse_request(line, "odd")])
def test_a_long_line_reads_as_plain_json_does_whatever_is_put_into_it(parse):
    pieces = [b"NaN", b"-Infinity", rb"\ud83d", b"\xd1", b",", b"]", b"}", b'"', b"1e999", b" ", b"{},", b"null"]
    pieces += [b"[" * levels + b"]" * levels + b"," for levels in (150, 250, *range(900, 1000, 3))]
    dice, request = random.Random(1), {"messages": [user("Go on."), 1, user("No.")], "seed": 2}
    line = long_line(chat([]) | {"request": request} if parse is parse_line else request)
    outcomes = []
    for _ in range(800):
        parse(line)
        at = dice.randrange(len(line) - len(LONG))
        odd = line[:at] + dice.choice(pieces[:12] if dice.random() < 0.7 else pieces) + line[at + dice.randrange(2) :]
        outcomes.append(outcome(parse, odd))
        assert outcomes[-1] == outcome(parse_json, odd), odd[:400]
    assert {type(each) for each in outcomes} == {dict, str}
