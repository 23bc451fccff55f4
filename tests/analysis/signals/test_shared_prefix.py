"""`shared_prefix` finds a varying stretch of any look, prices what moving it saves, and places it in the prompt."""

import random

import pytest
from msgspec.structs import replace

from tests.analysis.signals.test_kinds import found
from tests.streams.stories import prose
from tests.support.company import questions
from tests.support.conversations import DAY, MANUAL, START, TOOLS, Conversation, clock, events_of
from wastewatch.schemas.hashes import chain_of, first_change

READ, REWRITE = 1.25e-6, 3.45e-6
"""What a token saves if it is read from the cache: on gpt-4o, and on Sonnet 4.6 in place of a write."""
LONG_TOOLS = [{**TOOLS[0], "description": MANUAL}]
CHINESE = "".join(map(chr, random.Random(1).choices(range(0x4E00, 0x5600), k=6000)))


def name(n):
    rng = random.Random(n)
    return "".join(rng.choices("abcdefghijklmnopqrstuvwxyz", k=rng.randint(4, 14))).title()


def with_name(n, at=9, text=MANUAL):
    return f"{text[:at]}{name(n)}{text[at:]}"


def asked(service, system, count=11, provider="openai", start=START, every=40, **turn):
    """Conversations of one turn. `system` makes the prompt from their number."""
    return [
        Conversation(f"{service}-{start}-{n}", start + n * every, provider, service=service).turn(
            system=system(n), question=f"Question {n}?", **turn
        )
        for n in range(count)
    ]


def by_service(account, *groups):
    account.judge(*events_of(*(each for group in groups for each in group)))
    return {each.tags["service"]: each for each in found(account, "shared_prefix")}


def test_a_stretch_of_any_look_is_found_and_placed(account):
    prompts = {
        "name": with_name,
        "short-id": lambda n: f"Ticket T{n}. {MANUAL}",
        "paragraph": lambda n: f"{MANUAL[:200]}\n{prose(n, 200 + 40 * n)}\n{MANUAL[200:]}",
        "top-and-end": lambda n: f"{with_name(n)} They live in {name(-n - 50)}.",
        "name-and-clock": lambda n: f"{name(n)}. {MANUAL[:100]} {clock(START + n)}",
        "lines": lambda n: f"{MANUAL[:700]}\nCustomer: {name(n)}\n{MANUAL[700:]}",
        "chinese": lambda n: f"{CHINESE[:40]}{CHINESE[100 * n : 100 * n + 3]}{CHINESE[40:]}",
        "repetitive": lambda n: f"You help {name(n)}. " + "Be kind to the customer. " * 1200,
    }
    groups = {service: asked(service, system) for service, system in prompts.items()}
    findings = by_service(account, *groups.values())

    assert findings.keys() == prompts.keys()
    for service, finding in findings.items():
        place = first_change(*(chain_of(prompts[service](n)) for n in (1, 2)), len(prompts[service](1)))
        assert finding.note.startswith(f"The system prompt changes between characters {place.start} and {place.stop},")
        assert finding.usd == pytest.approx(10 * groups[service][0].tokens * READ, rel=0.06), service


def test_the_dollars_are_what_moving_the_stretch_saves(account):
    findings = by_service(
        account,
        asked("middle", lambda n: with_name(n, 18_000), read=4480),
        asked("end", lambda n: MANUAL + name(n), read=7936),
        asked("end-never-read", lambda n: MANUAL + name(n)),
        asked("long-end", lambda n: MANUAL[:22_000] + prose(n, 10_000), 30, read=5376),
        asked("end-before-the-mark", lambda n: MANUAL + name(n), provider="anthropic"),
        asked("long-stretch", lambda n: prose(n, 4000) + MANUAL, 31),
    )
    long_stretch = findings.pop("long-stretch")
    assert {service: finding.usd for service, finding in findings.items()} == {
        "middle": pytest.approx(10 * 3520 * READ, rel=0.05),
        "end-before-the-mark": pytest.approx(10 * 8000 * REWRITE, rel=0.05),
        "end-never-read": pytest.approx(10 * 8000 * READ, rel=0.05),
    }
    assert 0.85 < long_stretch.usd / (30 * 8000 * READ) <= 1, "the stretch itself is never read"
    assert [service for service, each in findings.items() if "prompt_cache_key" in each.advice] == ["end-never-read"]
    place = findings["end-before-the-mark"].evidence
    assert place["from_character"] <= len(MANUAL) < place["to_character"] <= len(MANUAL) + 14


def test_a_name_in_a_short_prompt_beside_long_tools_is_found(account):
    talks = asked("short", lambda n: f"You help {name(n)}.", provider="anthropic", tools=LONG_TOOLS)
    for talk in talks:
        talk.lines[0]["response"]["usage"]["cache_creation_input_tokens"] += 8000
    (finding,) = by_service(account, talks).values()
    assert finding.usd == pytest.approx(10 * 8000 * REWRITE, rel=0.02)
    assert finding.evidence["from_character"] == 0 and 14 <= finding.evidence["to_character"] <= 24


def test_agents_that_share_a_manual_and_lack_a_mark_are_only_told_to_set_it(account):
    talks = asked("roles", lambda n: f"You {('plan', 'test')[n % 2]}. {MANUAL}", 12, "anthropic", mark=False)
    (finding,) = by_service(account, talks).values()
    assert finding.note.startswith("The requests have no cache mark, so 10") and "Move" not in finding.advice
    assert finding.usd == pytest.approx(8000 * (10 * 2.7e-6 - 2 * 0.75e-6), rel=0.02)


def test_prompts_that_really_differ_are_not_grouped(account):
    other_tools = [asked("tools", with_name, tools=[{**TOOLS[0], "name": f"t{n}"}])[n] for n in range(11)]
    assert not by_service(
        account,
        asked("different", lambda n: prose(n, 8000), 30),
        asked("footer", lambda n: prose(n, 8000) + MANUAL[:800], 30),
        asked("half", lambda n: prose(n, 8000) + MANUAL[:7000], 30),
        other_tools,
    )


def test_agents_that_each_read_their_own_start_neither_fire_nor_hide_one_that_does_not(account):
    findings = by_service(
        account,
        asked("roles", lambda n: with_name(n % 2, 16_000), 20, read=6000),
        asked("mixed", lambda n: f"You plan. {MANUAL}", 30, read=7936),
        asked("mixed", with_name, 7, start=START + 1500),
    )
    assert {service: finding.evidence["calls"] for service, finding in findings.items()} == {"mixed": 6}


def test_a_stretch_that_changes_within_one_conversation_is_left_to_cache_miss(account):
    talk = Conversation(service="support")
    for n in range(8):
        talk.turn(hit=False, system=with_name(n))
    assert not by_service(account, [talk])


def test_it_describes_the_prefix_that_is_still_in_use(account):
    unmarked = {"count": 6, "provider": "anthropic", "mark": False}
    findings = by_service(
        account,
        asked("next-day", with_name, 20, "anthropic"),
        asked("next-day", lambda n: prose("new", 8000), start=START + DAY, **unmarked),
        asked("same-manual", with_name, 20, "anthropic"),
        asked("same-manual", lambda n: MANUAL, start=START + 800, **unmarked),
        asked("both", with_name, 20, "anthropic"),
        asked("both", lambda n: prose("small", 8000), start=START + 610, **unmarked),
    )
    assert findings.pop("both").note.startswith("The system prompt changes"), "the costlier of two that are in use"
    assert len(findings) == 2
    for finding in findings.values():
        assert finding.note.startswith("The requests have no cache mark, so") and "Move" not in finding.advice


def test_a_clock_is_the_cause_though_many_calls_share_each_second(account):
    (finding,) = by_service(account, asked("busy", lambda n: clock(START + n // 8), 40, every=1 / 8)).values()
    assert "in what looks like a time" in finding.note


def test_calls_without_samples_are_found_by_their_start_hash_beside_those_with(account):
    old, mixed = events_of(*questions(11)), events_of(*questions(11, start=START + DAY))
    for event in old + mixed[:5]:
        event.prefix = replace(event.prefix, start_samples="", system_length=0, system_bytes=0)
    account.judge(*old, *mixed)
    (finding,) = found(account, "shared_prefix")
    assert finding.evidence["calls"] == 20
