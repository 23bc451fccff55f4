"""Which trade-offs are offered, and what they save."""

from decimal import Decimal

import pytest
from msgspec.structs import replace

from tests.support.company import plain_call, steady
from tests.support.conversations import DAY, START
from tests.support.simulated_agent import Setup, bill, events, tasks
from wastewatch.analysis.tag import Tag
from wastewatch.pricing.replay.changes.compact_at import LIMITS
from wastewatch.schemas.event import ToolCall, Usage


def offered(account, **options):
    return {(row.change, row.service): row for row in account.report(**options).trade_offs}


@pytest.mark.parametrize("pauses", [0, 0.1])
def test_the_offered_limits_save_what_they_say_alone_and_together(account, pauses):
    work = tasks(5, pauses)
    account.store(*events(work, Setup()))
    report, cost = account.report(), bill(work, Setup())
    values = {row.change: row.value for row in report.trade_offs}
    for row in report.trade_offs:
        assert float(row.usd) == pytest.approx(cost - bill(work, Setup(**{row.change: row.value})))
    lows = {limit: cost - bill(work, Setup(compact_at=limit, kept=50_000)) for limit in LIMITS}
    assert values["compact_at"] == max(limit for limit, low in lows.items() if low >= 0.8 * max(lows.values()))
    assert values["cap_results"] == 5000 and bool(report.savings) == bool(pauses)
    together = Setup(cache_lifetime="1h" if report.savings else "5m", **values)
    assert float(report.reducible_usd) == pytest.approx(cost - bill(work, together))


def test_the_values_of_a_tag_add_up_to_the_service(account):
    account.store(*events(tasks(6, lengths=[150] * 4), Setup()))
    whole, parts = account.report(), [account.report(tag=Tag("task", str(number))) for number in range(4)]
    assert whole.trade_offs[0].pattern == "recurring"
    for field in "usd", "usd_per_month":
        added = sum(getattr(row, field) for part in parts for row in part.trade_offs)
        assert added == pytest.approx(sum(getattr(row, field) for row in whole.trade_offs))
    assert sum(part.reducible_usd for part in parts) == pytest.approx(whole.reducible_usd)


def test_each_program_gets_its_own_setting_and_counts_alone_get_no_cap(account):
    for api in "claude_code.log", "codex.log", "":
        calls = events(tasks(7), Setup(), service=api, api=api, results=bool(api))
        account.store(*(replace(event, execution_id=api + event.execution_id) for event in calls))
    rows = offered(account)
    limit = rows["compact_at", ""].value
    assert f'"CLAUDE_CODE_AUTO_COMPACT_WINDOW": "{limit + 33_000}"' in rows["compact_at", "claude_code.log"].setting
    assert rows["compact_at", "codex.log"].setting.endswith(f"model_auto_compact_token_limit = {limit}")
    assert f'"value": {limit}' in rows["compact_at", ""].setting
    assert ("cap_results", "codex.log") in rows and ("cap_results", "") not in rows


def test_what_is_under_a_hundredth_of_the_service_is_left_out(account):
    account.store(*events(tasks(7), Setup()), *steady(1, "agent", tokens=100_000_000))
    assert offered(account) == {}


def test_another_model_is_offered_only_for_a_search_or_a_fallback(account):
    def helper(name, tool):
        calls = [plain_call(name, START + n, name, 20_000 + n, api="claude_code.log", thread="a1") for n in range(6)]
        return [replace(call, tool_calls=[ToolCall(name="Grep" if n < 5 else tool)]) for n, call in enumerate(calls)]

    def two_models(name, status):
        first = plain_call(name, START, name, 1000, model="gpt-4o-mini", status=status)
        return [first, *(plain_call(name, START + n, name) for n in range(1, 5))]

    account.store(
        *helper("searches", "Read"), *helper("edits", "Edit"), *two_models("fell", 503), *two_models("chose", 200)
    )
    rows = offered(account)
    assert set(rows) == {("model", "searches"), ("model", "fell")}
    assert (rows["model", "fell"].value, rows["model", "fell"].usd) == ("gpt-4o=gpt-4o-mini", Decimal("0.94"))


def test_a_tier_is_offered_only_to_a_daily_job_and_less_reasoning_only_where_it_matters(account):
    nightly = [plain_call(f"night-{n}", START + n // 10 * DAY + n % 10 * 30, "nightly") for n in range(50)]
    thinks = Usage(input_tokens=1000, output_tokens=9000, reasoning_tokens=8000)
    account.store(*nightly, *steady(5), *steady(2, "thinks", usage=thinks, model="o3"))
    rows = offered(account)
    assert set(rows) == {("tier", "nightly"), ("reasoning", "thinks")}
    assert float(rows["tier", "nightly"].usd_per_month) == pytest.approx(10 * 0.125 * 30)
