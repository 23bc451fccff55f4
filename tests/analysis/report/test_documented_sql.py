"""The docs' queries give the right answers, their settings load, and their lists of columns are whole."""

import re
from decimal import Decimal
from pathlib import Path

import pytest

from tests.support.spend import HAIKU, OPUS, Account, M, noon
from tests.support.stored import detection, writer_for
from wastewatch.cli.query_output import run_statement
from wastewatch.schemas.detection import Claim

DOCS = Path(__file__).parents[3] / "docs"
VIEWS, READY = ((DOCS / page).read_text() for page in ("reference/views.md", "guides/queries.md"))
QUERIES = dict(re.findall(r"^### ([^\n]+)\n.*?```sql\n(.*?)```", READY, re.M | re.S))
ANSWERS = {
    "Cost per customer": [["a", 15, 0], ["b", Decimal("1.55"), 1]],
    "What drove a spike": [[OPUS, "search", 5, 10, 5]],
    "Waste by team": [["search", 4, 1], ["support", Decimal("0.25"), 1]],
    "The costliest problems": [
        ["tool_loop:read_file", Decimal("3.25"), 2, "2026-03-02"],
        ["loops:read_file", 1, 1, "2026-03-02"],
    ],
    "One execution, call by call": [["first", OPUS, [], 5, 0], ["second", OPUS, [], 5, 4]],
    "What a typical execution costs": [[3, 5, 10]],
    "Cache hit rate by model": [["acme-9", 0], [OPUS, 0], [HAIKU, Decimal("0.25")]],
    "Unpriced usage": [["anthropic", "acme-9", 70]],
    "Our cost against the provider's figure": [[HAIKU, 1, Decimal("1.1")]],
    "Requests that are paid for again": [["search", 5, 1, "run-42"]],
    "A signal with another threshold": [[True, Decimal("0.76"), Decimal("4.55"), {OPUS: 5}]],
}


@pytest.fixture(scope="module")
def company(shared_storage):
    account = Account(shared_storage[1])
    search, support = {"team": "search", "customer": "a"}, {"team": "support", "customer": "b"}
    account.store(
        account.call(0, OPUS, M, execution_id="run-1", tags=search, request_hash="same"),
        account.call(12, OPUS, M, execution_id="run-42", id="first", tags=search, request_hash="same"),
        account.call(13, OPUS, M, execution_id="run-42", id="second", tags=search),
        account.call(0, HAIKU, M, id="lookup", tags=support, reported_cost_usd=1.1),
        account.call(13, HAIKU, M, cached=M // 2, tags=support),
        account.call(13, "acme-9", 70, tags=support),
    )
    project = account.project
    stuck = {"execution_id": "run-42", "project": project, "tags": search}
    writer_for(account.database).write_detections(
        [
            detection(usd="3", claims=[Claim("second", Decimal(3))], **stuck),
            detection(signature="loops:read_file", usd="1", claims=[Claim("second", Decimal(1))], **stuck),
            detection("run", project=project, tags=support, claims=[Claim("lookup", Decimal("0.25"))]),
            detection("run-1", usd="0", project=project, tags=search, severity="info"),
            detection(None, "spend_spike", "0", project=project, updated_at=noon(13)),
            detection("run-42", usd="99", project="another", tags=search, claims=[Claim("first", Decimal(99))]),
        ]
    )
    return account


@pytest.mark.parametrize("title", sorted(QUERIES.keys() | ANSWERS.keys()))
def test_a_ready_query_gives_the_right_answer(company, title):
    query = QUERIES[title].replace("'default'", f"'{company.project}'")
    assert run_statement(company.database, query).rows == ANSWERS[title]


def test_every_column_of_a_documented_view_is_described(company):
    sections = dict(re.findall(r"^### `(\w+)`\n(.*?)(?=^#|\Z)", VIEWS, re.M | re.S))
    assert len(sections) == 10
    for view, text in sections.items():
        columns = {row["name"] for row in company.database.query(f"DESCRIBE {view}")}
        assert columns - set(re.findall(r"`(\w+)`", text)) == {"project"}, view
