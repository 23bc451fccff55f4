"""After a reprice, waste and savings are what the same calls give when they are judged at the new prices."""

from decimal import Decimal

import pytest
from msgspec.structs import replace

from tests.streams.stories import Story, prompt
from tests.support.burns import summed_burns
from tests.support.conversations import Conversation, clock, events_of
from tests.support.spend import Account, account, shared_storage  # noqa: F401
from tests.support.stored import CALL_USD, NOON, call, detection
from tests.support.waste import amounts_above_cost
from wastewatch.pricing.pricer import Pricer
from wastewatch.schemas.detection import CallBurn, Claim
from wastewatch.schemas.event import Image, Input, ToolDefinitions, Usage
from wastewatch.services.scanner import scan
from wastewatch.settings import Settings
from wastewatch.sinks.clickhouse.ingest import waste
from wastewatch.sinks.clickhouse.ingest.writer import Writer
from wastewatch.sinks.clickhouse.period import Period
from wastewatch.sinks.clickhouse.reprice import reprice

# ruff: noqa: F811

RATES = {"input_mtok": 3, "output_mtok": 15, "cache_read_mtok": 0.3, "cache_write_mtok": 3.75, "cache_write_1h_mtok": 6}
MODEL = "claude-acme-9"
TOOLS = ToolDefinitions(count=45, bytes=4001)
AT_ONCE = {"warning_usd": 0, "context_bloat": {"modest_usd": 0}}


def traffic():
    """Every kind of share, and calls that several rules claim."""
    image = Image(hash="same", tokens=700, detail="high", low_detail_tokens=85)
    stories = {
        "loop": Story().stuck(8, tools=TOOLS),
        "half stale": Story().times(
            9, lambda run, n: run.steps([("ls", {}, "a")] * 3 + [("cat", {"n": n}, f"{n}" * n)])
        ),
        "growth": Story().times(9, lambda run, n: run.call(2000 + 3000 * n, tools=TOOLS, images=[image])),
        "labels": Story().times(3, lambda run, n: run.call(400, 5, prompt=prompt(f"Classify {n}"), tools=TOOLS)),
        "texts": Story().times(3, lambda run, n: run.call(kind="embedding", inputs=[Input("a", 3), Input(f"{n}", 4)])),
    }
    events = [replace(event, execution_id=name) for name, story in stories.items() for event in story.events]
    events += events_of(
        Conversation("clock").turns(5, hit=False, system=clock),
        Conversation("pauses").turns(4, hit=False, gap=600),
        Conversation("no marks").turns(2, hit=False, mark=False, gap=600).turns(4, hit=False, mark=False),
    )
    for event in events:
        event.tools = TOOLS if event.execution_id == "clock" else event.tools
    return [replace(event, provider="anthropic", model=MODEL) for event in events]


def priced(rates, rules):
    prices = [{"model": MODEL, **rates}] if rates else []
    return Settings(prices=prices, rules=rules, quality_tier={MODEL: "claude-haiku-4-5"})


def judged(account, events, settings):
    other = Account(account.database)
    other.settings = settings
    other.judge(*events)
    return other


def figures(account):
    statement = "SELECT execution_id, event_id, rule, usd FROM claims WHERE project = {project:String}"
    claims = account.database.query(statement, {"project": account.project})
    found = {("waste", row["execution_id"], row["event_id"], row["rule"]): row["usd"] for row in claims}
    for key, (usd, saving) in summed_burns(account).items():
        found |= {("burn", *key): usd, ("saving", *key): saving}
    return {key: usd for key, usd in found.items() if usd > Decimal("1e-10")}


def assert_follows(account, events, before, after, rules):
    stored, expected = (judged(account, events, priced(rates, rules)) for rates in (before, after))
    assert figures(stored) != figures(expected)
    reprice(account.database, Pricer(expected.settings), stored.project, Period())
    assert figures(stored) == pytest.approx(figures(expected), abs=Decimal("1e-10"))
    assert amounts_above_cost(account.database) == []
    return figures(stored)


@pytest.mark.parametrize(
    ("before", "change"),
    [(None, {}), (RATES, {"input_mtok": 3.5}), (RATES, {"output_mtok": 1}), (RATES, {"cache_read_mtok": 2.9})],
    ids=["first price", "input", "output", "cache read"],
)
@pytest.mark.thorough
def test_every_kind_of_share_follows_the_price(account, before, change):
    found = assert_follows(account, traffic(), before, RATES | change, AT_ONCE)
    rules = {key[3].partition(":")[0] for key in found}
    assert rules >= {"cache_miss", "context_bloat", "embedding_waste", "model_misroute", "tool_definition_bloat"}


def test_without_a_reprice_the_dollars_are_the_engines_also_at_rates_with_many_places(account):
    settings = priced(RATES | {"input_mtok": "3.33333333", "cache_read_mtok": "0.08333333"}, AT_ONCE)
    stored = figures(judged(account, traffic(), settings))
    assert sum(usd for key, usd in stored.items() if key[0] == "waste") == scan(traffic(), settings).total("wasted_usd")


@pytest.mark.parametrize("before", [None, RATES], ids=["first price", "output"])
def test_calls_that_were_too_old_to_name_follow_too(account, before):
    def calls(name, **fields):
        at = NOON.timestamp()
        return [call(str(n), execution_id=name, timestamp=at + n, model=MODEL, **fields) for n in range(400)]

    late, circle = calls("late", tools=TOOLS), calls("circle")
    for n in (10, 100, 390):
        circle[n].kind, circle[n].state_hash, circle[n].usage = "checkpoint", "a", None
    rules = {"warning_usd": "0.35", "tokens_per_usd": 333_333}
    found = assert_follows(account, late + circle, before, RATES | {"output_mtok": 1}, rules)
    assert sum(key[0] == "waste" for key in found) == 400 + 378


def test_what_an_earlier_release_published_is_a_share_of_the_cost_as_first_stored(account):
    writer, half = Writer(account.database, Pricer(Settings())), CALL_USD / 2
    writer.write_events([call(project=account.project)])
    parts = {"claims": [Claim("1", half)], "burns": [CallBurn("1", NOON, half, half)]}
    writer.write_detections([detection(usd=half, project=account.project, **parts)])
    for times in (4, 2):
        prices = [{"model": "gpt-4o", "input_mtok": 2.5 * times, "output_mtok": 10 * times}]
        reprice(account.database, Pricer(Settings(prices=prices)), account.project, Period())
        assert list(figures(account).values()) == [half * times] * 3


def long_loop(account):
    """Five days of one request, every 50 minutes."""
    fields = {"request_hash": "same", "usage": Usage(input_tokens=1000, output_tokens=100)}
    events = [
        call(str(n), project=account.project, timestamp=NOON.timestamp() + 3000 * n, **fields) for n in range(120)
    ]
    account.judge(*events)


def test_settling_marks_only_the_days_that_change(account):
    long_loop(account)
    statement = "SELECT day, sum(marks) AS total FROM stored_marks WHERE project = {project:String} GROUP BY day"
    before = account.database.query(statement, {"project": account.project})
    waste.settle_waste(account.database.connection, None)
    assert len(before) == 5
    assert account.database.query(statement, {"project": account.project}) == before

    last = max(row["day"] for row in before)
    prices = Settings(prices=[{"model": "gpt-4o", "input_mtok": 1}])
    reprice(account.database, Pricer(prices), account.project, Period(last))
    after = account.database.query(statement, {"project": account.project})
    assert [row["day"] for row in after if row not in before] == [last]


def test_a_reprice_that_is_cut_short_is_settled_by_whoever_comes_next(account, monkeypatch):
    long_loop(account)
    cheaper = Pricer(Settings(prices=[{"model": "gpt-4o", "input_mtok": 1, "output_mtok": 0}]))
    with monkeypatch.context() as patch:
        patch.setattr(waste, "settle_waste", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            reprice(account.database, cheaper, account.project, Period())
    assert amounts_above_cost(account.database)
    waste.settle_repriced(account.database)
    assert list(figures(account).values()) == [Decimal("0.001")] * 119
