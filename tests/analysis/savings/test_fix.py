"""What a fix has saved. Each test's days lie just before the present, because a person resolves now."""

import time
from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

from tests.support.company import cron, plain_call, stuck
from tests.support.conversations import DAY
from wastewatch.schemas.errors import SettingsError
from wastewatch.services.problem_actions import Decision, change_problem, history_of

STUCK = "stuck:read_file"
GAP = DAY / 4


@pytest.fixture
def begin():
    """Six days and an hour ago."""
    return time.time() - 6 * DAY - 3600


def loops(begin, places, service="fixer"):
    """Four a day, of which each costs $2.50 and wastes $2."""
    runs = [stuck(f"{service}-{n}", begin + n * GAP, service) for n in places]
    return [replace(event, request_hash=event.execution_id + event.request_hash) for run in runs for event in run]


def healthy(begin, places, service="fixer", tokens=200_000):
    return [plain_call(f"{service}-{n}-well", begin + n * GAP, service, tokens) for n in places]


def change(account, state="resolved", problem=STUCK, **options):
    return change_problem(account.database, account.settings, account.project, Decision(problem, state, **options))


def saved(account):
    report = account.report()
    assert report.saved_usd == sum(fix.saved_usd for fix in report.fixes)
    return {fix.service: pytest.approx(float(fix.saved_usd), rel=0.02) for fix in report.fixes}


def rows(account):
    return {row.service: (row.state, row.pattern) for row in account.report().savings if row.problem == STUCK}


def test_it_counts_from_when_the_waste_stopped_or_from_a_time_that_is_given(account, begin):
    account.judge(*loops(begin, range(9)), *healthy(begin, range(9, 25)), *healthy(begin, range(25), "elsewhere"))
    assert saved(account) == {}
    change(account)
    assert saved(account) == {"fixer": 16 * 2}
    assert history_of(account.sums(), account.settings, STUCK).fix.saved_usd == account.report().saved_usd
    change(account, fixed_at=datetime.fromtimestamp(begin + 20.5 * GAP, UTC).isoformat())
    assert saved(account) == {"fixer": 4 * 2}
    change(account, "open")
    assert saved(account) == {}


@pytest.mark.parametrize(("tokens", "most"), [(200_000, 160 * 2), (100, 16.2 * 2)], ids=["grew", "only trifles"])
def test_it_exceeds_the_earlier_rate_only_if_the_traffic_has_really_grown(account, begin, tokens, most):
    account.judge(*loops(begin, range(9)), *healthy(begin, [8.1 + n / 10 for n in range(160)], tokens=tokens))
    change(account)
    assert saved(account) == {"fixer": most}


def test_an_incident_saves_nothing_and_skipped_runs_count(account, begin):
    account.judge(*loops(begin, [0]), *healthy(begin, range(1, 25)), *cron(9, start=begin))
    change(account)
    change(account, problem="repeated_request:digest")
    assert saved(account) == {"digest": 16 * 0.25}


def test_a_relapse_ends_a_period_and_erases_nothing(account, begin):
    account.judge(*loops(begin, range(9)), *healthy(begin, range(9, 25)))
    change(account)
    account.judge(*loops(begin, [25]))
    assert saved(account) == {"fixer": 16 * 2}
    assert account.report().fixes[0].relapsed_at and rows(account)["fixer"][0] == "regressed"


def test_a_relapse_that_arrives_after_the_resolve_but_happened_before_it_erases_nothing_either(account, begin):
    account.judge(*loops(begin, range(9)), *healthy(begin, range(9, 20)))
    change(account)
    account.judge(*loops(begin, [20]))
    assert [float(fix.saved_usd) for fix in account.report().fixes if fix.relapsed_at] == [
        pytest.approx(11 * 2, rel=0.02)
    ]


def test_resolving_one_services_row_leaves_the_others(account, begin):
    account.judge(*loops(begin, range(24), "a"), *loops(begin, range(25), "b"), *healthy(begin, [24], "a"))
    with pytest.raises(SettingsError, match="a and b"):
        change(account, service="c")
    change(account, service="a")
    assert rows(account) == {"a": ("resolved", "stopped"), "b": ("open", "recurring")}
    assert saved(account) == {"a": 2}
    change(account, "open", service="a")
    change(account)
    assert {pattern for _, pattern in rows(account).values()} == {"recurring"} and saved(account) == {}


@pytest.mark.parametrize(
    "options",
    [
        {"fixed_at": "2999-01-01"},
        {"fixed_at": "2001-01-01"},
        {"fixed_at": "Monday"},
        {"service": "fixer", "until": "4h"},
    ],
)
def test_a_wrong_fix_changes_nothing(account, begin, options):
    account.judge(*loops(begin, [0]))
    with pytest.raises(SettingsError, match="time"):
        change(account, **options)
    assert rows(account)["fixer"][0] == "open"
