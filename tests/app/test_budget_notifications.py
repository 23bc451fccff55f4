"""From a budget's thresholds to what a webhook receives."""

from datetime import timedelta

import pytest

from tests.support.processes import wait_for
from tests.support.receiver import Receiver
from tests.support.spend import HAIKU, M, account, claude, noon, shared_storage  # noqa: F401
from tests.support.stored import running, writer_for
from wastewatch.analysis.budgets.alerts import BudgetAlerts
from wastewatch.analysis.budgets.settings import Budget
from wastewatch.analysis.budgets.store import store_budget
from wastewatch.settings import load_settings
from wastewatch.sinks.clickhouse.imports.history import undo_import
from wastewatch.sinks.notify.service import run_notifier

ACME = {"team": "cx", "customer": "Acme, Inc."}


@pytest.fixture
def limit(kafka, account):  # noqa: F811
    """Sets the project's budget, and gives what the sink's next round publishes."""
    alerts, times = BudgetAlerts(kafka, account.database), (noon(1) + timedelta(seconds=n) for n in range(1, 10))

    def one_round(**budget):
        store_budget(account.database, Budget(project=account.project, **budget))
        published = [found for found in alerts.round(next(times)) if found.project == account.project]
        writer_for(account.database).write_detections(published)
        return [(found.signature, found.severity, found.change, found.blocks) for found in published]

    return one_round


def test_a_limit_that_is_lowered_to_an_earlier_amount_is_heard_of_again(account, limit):  # noqa: F811
    account.store(account.call(0, HAIKU, 10 * M, tags=ACME))
    with Receiver() as receiver:
        timing = {"notify_gather_seconds": 0, "notify_max_age_seconds": 1e10}

        def spent():
            return [m["tags"] for m in receiver.accepted if m["severity"] == "critical" and "Acme" in m["title"]]

        with running(run_notifier, load_settings(webhook_url=receiver.url, **timing)):
            limit(tags=ACME, usd=10, block=True)
            wait_for(spent, what="the first message")
            limit(tags=ACME, usd=12, block=True)
            limit(tags=ACME, usd=10, block=True)
            wait_for(lambda: len(spent()) > 1, what="the second message")
    assert spent() == [ACME, ACME]


def test_a_block_on_what_was_spent_already_and_spending_it_again_after_an_undo_are_both_news(account, limit):  # noqa: F811
    name, ended = "budget:month", ("budget:month", "critical", "updated", False)
    account.store(account.call(0, HAIKU, 9 * M))
    export = account.load(claude((1, HAIKU, M)))
    assert limit(usd=10) == [(name, "critical", "opened", False)]
    assert limit(usd=10, block=True) == [(name, "critical", "opened", True), ended]
    undo_import(account.database, account.project, export.import_id)
    assert limit(usd=10, block=True) == [(name, "warning", "updated", False), ended]
    account.store(account.call(1, HAIKU, M))
    assert limit(usd=10, block=True) == [(name, "critical", "escalated", True)]


def test_customers_whose_names_differ_by_a_space_are_two_problems(account, limit):  # noqa: F811
    customers = ["Acme, Inc.", "Acme,Inc."]
    account.store(*(account.call(0, HAIKU, 5 * M, tags={"customer": name}) for name in customers))
    told = [signature for signature, *_ in limit(per="customer", usd=5)]
    assert told == [f"budget:month:customer={name}" for name in customers]
