"""From a model or a tier without a price to its dollars, by the commands."""

import json

import pytest

from tests.analysis.report.test_commands import run
from tests.pricing.published import ACME, model, provider, write
from tests.support.processes import Service, wait_for, wastewatch
from tests.support.spend import M, account, claude, day, noon, shared_storage, table  # noqa: F401
from wastewatch.schemas.errors import WastewatchError

HINT = "wastewatch prices update"


def said(*words):
    return " ".join(run(*words).stdout.split())


def classification(execution, name, **reply):
    request = {"model": name, "messages": [{"role": "user", "content": "Classify this ticket."}]}
    usage = {"prompt_tokens": 400, "completion_tokens": 0}
    response = {"model": name, "choices": [{"message": {"content": "billing"}}], "usage": usage} | reply
    exchange = {"url": "https://api.openai.com/v1/chat/completions", "request": request, "response": response}
    return json.dumps({"execution_id": execution, "timestamp": noon(0).isoformat(), **exchange}) + "\n"


@pytest.fixture
def stored(account, tmp_path, monkeypatch):  # noqa: F811
    """The module's tests share a data folder, so each keeps its download elsewhere."""
    monkeypatch.setenv("WASTEWATCH_PRICES_FILE", str(tmp_path / "prices.json"))
    return account


def test_an_update_prices_the_stored_rows_and_names_what_is_left(stored, tmp_path):
    stored.store(stored.call(0, "acme-9", M), stored.call(0, "claude-opus-5", M, service_tier="priority"))
    (tmp_path / "usage.csv").write_text(claude((1, "acme-9", M)))
    assert HINT in said("import", "usage.csv", "--project", stored.project)
    assert HINT in said("report", "--project", stored.project)
    left = {"claude-opus-5 (priority tier)": 1}
    assert json.loads(run("prices", "--json").stdout) == {"unpriced_rows": {"acme-9": 2} | left}

    shown = said("prices", "update", "--from", write(tmp_path, [ACME]))
    assert "New models (1): acme/acme-9" in shown and "got their first price: 2." in shown
    assert "claude-opus-5 (priority tier) 1" in shown and stored.total("cost_usd") == 4

    dearer = write(tmp_path, [ACME | {"models": [model("acme-9", 3)]}])
    again = json.loads(run("prices", "update", "--from", dearer, "--json").stdout)
    assert [again[key] for key in ("added", "changed", "priced_rows", "unpriced_rows")] == [
        [],
        ["acme/acme-9"],
        0,
        left,
    ]
    assert stored.total("cost_usd") == 4

    (tmp_path / "wastewatch.toml").write_text('[[prices]]\nmodel = "*"\nservice_tier = "priority"\nmultiplier = 2\n')
    run("reprice", "--project", stored.project)
    assert (stored.total("cost_usd"), said("prices")) == (16, "Every stored model has a price.")


def test_an_exports_tiers_and_long_writes_have_their_prices(stored, tmp_path):
    header = "start_time,model,num_model_requests,service_tier,input_tokens,output_tokens"
    header += ",input_cache_write_tokens,input_cache_write_12h_tokens"
    rows = [("ultrafast", M, 0, 0, 0), ("default", M, 0, M, M // 5), ("scale", M, 0, 0, 0)]
    stored.load(table(header, *((day(n), "gpt-6-astra", 100, *row) for n, row in enumerate(rows))))
    query = "SELECT cost_usd, lighter_cost_usd FROM stored_usage FINAL WHERE project = {project:String} ORDER BY day"
    costs = stored.database.query(query, {"project": stored.project})
    assert [[usd and float(usd) for usd in row.values()] for row in costs] == [[60, 0.1], [15, 0.15], [None, None]]

    (tmp_path / "wastewatch.toml").write_text('[[prices]]\nmodel = "*"\nservice_tier = "scale"\ninput_mtok = 7\n')
    run("reprice", "--unpriced", "--project", stored.project)
    assert stored.total("cost_usd") == 82


def test_a_bad_update_leaves_the_last_one_and_a_good_one_mends_a_spoilt_file(stored, tmp_path):
    (saved := tmp_path / "prices.json").write_text("spoilt")
    run("prices", "update", "--no-reprice", "--from", write(tmp_path, [ACME]))
    good = saved.read_text()
    assert "acme-9" in good
    for source in (write(tmp_path, b"<html>"), "missing.json"):
        with pytest.raises(WastewatchError, match=r"\.json"):
            run("prices", "update", "--from", source)
    assert saved.read_text() == good


def test_scan_names_each_model_and_tier_without_a_price_once(tmp_path):
    lines = [classification("a", "acme-9"), classification("b", "acme-9"), classification("c", "gpt-4o", usage=None)]
    (tmp_path / "calls.jsonl").write_text("".join([*lines, classification("d", "gpt-4o", service_tier="scale")]))
    assert f"No price for: acme-9, gpt-4o (scale tier). Run `{HINT}`" in said("scan", "calls.jsonl")


@pytest.mark.slow
def test_a_running_worker_and_sink_take_up_an_update(tmp_path):
    def burn_and_cost(execution):
        """Of a new call, by the worker and by the sink."""
        assert wastewatch("send", "-", input=classification(execution, "gpt-5.99")).returncode == 0
        query = f"""
            SELECT toFloat64(d.estimated_burn), toFloat64(c.cost_usd) FROM detections d
            JOIN calls c ON c.execution_id = d.execution_id
            WHERE d.execution_id = '{execution}' FORMAT JSONCompactEachRow
        """
        wait_for(lambda: wastewatch("sql", query).stdout)
        return json.loads(wastewatch("sql", query).stdout)

    with Service(tmp_path / "up.log", "up", "--port", 0) as up:
        up.wait_for_output("http://")
        assert burn_and_cost("first") == burn_and_cost("second") == [0, None]
        assert up.output.count("No price is known for 'gpt-5.99'") == up.output.count(HINT) == 1
        published = write(tmp_path, [provider("openai", model("gpt-5.99", 10))])
        assert "got their first price: 2." in wastewatch("prices", "update", "--from", published).stdout
        assert burn_and_cost("third") == [0.00396, 0.004]


def test_a_model_is_not_said_to_lack_a_price_when_a_count_is_missing(stored):
    call = stored.call(0, "gpt-4o", M)
    call.usage.output_tokens = None
    stored.store(call)
    assert "gpt-4o" not in said("prices")
