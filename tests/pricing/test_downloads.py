"""Prices that arrive between releases."""

import json
import logging
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import genai_prices
import pytest

from tests.pricing.published import ACME, model, provider, write
from tests.pricing.test_pricer import call, cost
from wastewatch.pricing import downloads, unknown_models
from wastewatch.pricing.downloads import PricesError, fetch, store
from wastewatch.pricing.pricer import Pricer
from wastewatch.pricing.registry import bundled
from wastewatch.pricing.unknown_models import UnknownModelLog
from wastewatch.settings import load_settings


@pytest.fixture
def settings():
    return load_settings()


@pytest.fixture
def served():
    """The address of a server, and its answers by path."""
    answers = {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, headers, body = answers.get(self.path, (404, {}, b""))
            self.send_response(status)
            for name, value in ({"Content-Length": len(body)} | headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"127.0.0.1:{server.server_port}", answers
        server.shutdown()


def update(settings, tmp_path, data):
    store(fetch(write(tmp_path, data)), settings.download_path)


def as_large_as_the_bundle(*providers):
    return [*providers, provider("filler", *(model(f"filler-{n}", 1) for n in range(len(bundled().models))))]


@pytest.mark.parametrize("data", [[ACME], {"units": {}, "providers": [ACME]}], ids=["list", "with units"])
def test_a_pricer_takes_up_a_download_when_it_is_refreshed(settings, tmp_path, data):
    pricer = Pricer(settings)
    assert (cost("acme-9", pricer=pricer), pricer.refresh()) == (None, False)
    update(settings, tmp_path, data)
    assert cost("acme-9", pricer=pricer) is None
    assert (pricer.refresh(), pricer.refresh()) == (True, False)
    assert (cost("acme-9", pricer=pricer), cost("gpt-4o", pricer=pricer)) == (0.2, 0.25)
    settings.download_path.unlink()
    assert pricer.refresh() and cost("acme-9", pricer=pricer) is None


def test_a_newer_download_wins_and_loses_no_model(settings, tmp_path):
    update(settings, tmp_path, as_large_as_the_bundle(provider("openai", model("gpt-4o", 1), model("gpt-7-luna", 1))))
    pricer = Pricer(settings)
    assert (cost("gpt-4o", "openai", pricer=pricer), cost("gpt-4.1", "openai", pricer=pricer)) == (0.1, 0.2)
    assert pricer.lighter_model("gpt-4o") == "gpt-7-luna"


def test_an_older_download_only_adds_models(settings, tmp_path):
    update(settings, tmp_path, [provider("openai", model("gpt-4o", 1)), ACME])
    pricer = Pricer(settings)
    assert (cost("gpt-4o", pricer=pricer), cost("acme-9", pricer=pricer)) == (0.25, 0.2)


def test_the_published_data_wins_until_genai_prices_is_upgraded(settings, served, monkeypatch):
    address, answers = served
    answers["/prices"] = (200, {}, json.dumps([provider("openai", model("gpt-4o", 1))]).encode())
    monkeypatch.setattr(downloads, "DEFAULT_UPDATE_URL", f"http://{address}/prices")
    store(fetch(None), settings.download_path)
    assert cost("gpt-4o", "openai", pricer=Pricer(settings)) == 0.1

    monkeypatch.setattr(genai_prices, "__version__", "99.0")
    downloads.load_registry.cache_clear()
    assert cost("gpt-4o", "openai", pricer=Pricer(settings)) == 0.25


def test_data_without_tiers_keeps_them_for_a_model_whose_price_is_the_same(settings, tmp_path):
    prices = {key: float(price) for key, price in vars(bundled().models["openai", "gpt-4o"].prices).items()}
    same = model("gpt-4o", 0) | {"prices": prices}
    update(settings, tmp_path, as_large_as_the_bundle(provider("openai", same, model("gpt-4.1", 1))))
    pricer = Pricer(settings)
    assert [cost(name, "openai", tier="priority", pricer=pricer) for name in ("gpt-4o", "gpt-4.1")] == [0.425, None]


def test_units_and_extractors_of_a_later_version_do_no_harm(settings, tmp_path):
    later = model("acme-9", 2) | {"prices": {"input_mtok": 2, "teleports_kcount": 1}}
    update(settings, tmp_path, [ACME | {"models": [later], "extractors": [{"novel": 1}], "motto": "new"}])
    assert cost("acme-9", pricer=Pricer(settings)) == 0.2


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"<html>Sign in</html>",
        b"\xff\xfe",
        json.dumps([ACME]).encode()[:-5],
        b"[" * 100_000,
        [],
        [1],
        {"gpt-4o": {"input_cost_per_token": 1}},
        [{"id": "acme"}],
        [provider("acme", model("acme-9", -1))],
        [provider("acme", model("acme-9", "NaN"))],
        [provider("acme", model("acme-9", 1e30))],
        [provider("acme", model("acme-9", {"base": 1, "tiers": [{"start": 5, "price": -1}]}))],
        [provider("acme", model("acme-9", 1) | {"prices": []})],
        [provider("acme", model("acme-9", 1) | {"match": {"or": [{"equals": ""}, {"regex": "("}]}})],
        [provider("acme", {"id": "acme-9", "match": {"sounds_like": "acme"}})],
    ],
    ids=lambda _: "",
)
def test_bad_data_is_refused(tmp_path, data):
    with pytest.raises(PricesError, match=r"published\.json is not "):
        fetch(write(tmp_path, data))


def test_a_url_is_followed_and_its_secrets_stay_out_of_errors(served, monkeypatch):
    address, answers = served
    body = json.dumps([ACME]).encode()
    answers["/old"] = (302, {"Location": "/new"}, b"")
    answers["/new"] = (200, {}, body)
    answers["/cut?token=hunter2"] = (200, {"Content-Length": len(body) + 9}, body)
    assert list(fetch(f"http://{address}/old").registry.models) == [("acme", "acme-9")]
    for path, reason in [("gone", "answered 404"), ("cut", "cannot fetch")]:
        with pytest.raises(PricesError, match=reason) as error:
            fetch(f"http://me:hunter2@{address}/{path}?token=hunter2")
        assert "hunter2" not in str(error.value)
    monkeypatch.setattr(downloads, "MAX_BYTES", 10)
    with pytest.raises(PricesError, match="larger than"):
        fetch(f"http://{address}/new")


def test_a_spoilt_file_stops_a_start_but_not_a_running_pricer(settings, tmp_path, caplog):
    update(settings, tmp_path, [ACME])
    pricer = Pricer(settings)
    settings.download_path.write_text("[")
    assert not pricer.refresh() and not pricer.refresh() and cost("acme-9", pricer=pricer) == 0.2
    assert [record.levelno for record in caplog.records] == [logging.ERROR]
    with pytest.raises(PricesError, match="wastewatch prices update"):
        Pricer(settings)


def test_machines_can_share_one_file(settings, tmp_path):
    shared = load_settings(prices_file=tmp_path / "shared" / "all.json")
    update(shared, tmp_path, [ACME])
    assert (cost("acme-9", pricer=Pricer(shared)), cost("acme-9", pricer=Pricer(settings))) == (0.2, None)
    assert [path.name for path in (tmp_path / "shared").iterdir()] == ["all.json"]


def test_each_model_or_tier_without_a_price_is_logged_once(settings, caplog, monkeypatch):
    monkeypatch.setattr(unknown_models, "MAX_NAMED", 2)
    log = UnknownModelLog(Pricer(settings))
    no_price_would_help = [call("gpt-4o", output_tokens=None), call(""), call("typo", status=404, input_tokens=0)]
    unknown = [call("acme\n9"), call("gpt-4o", tier="scale"), call("one-too-many")]
    for _ in range(2):
        log.check([call("gpt-4o"), *no_price_would_help, *unknown])
    assert [message.partition(". Run `wastewatch prices update`")[0] for message in caplog.messages] == [
        r"No price is known for 'acme\n9'",
        "No price is known for 'gpt-4o (scale tier)'",
    ]
