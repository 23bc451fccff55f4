import socket

import pytest

from tests.support.apache_kafka import free_port
from tests.support.receiver import Receiver
from wastewatch.sinks.notify import webhook
from wastewatch.sinks.notify.settings import Route
from wastewatch.sinks.notify.webhook import Failure, retry_after_seconds


@pytest.fixture(autouse=True)
def no_proxies(monkeypatch):
    for name in ("http_proxy", "https_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


def post(url):
    return webhook.post(Route(url=url), b"{}", {"Content-Type": "application/json"})


@pytest.mark.parametrize(
    ("status", "headers", "failure"),
    [
        (204, {}, None),
        (200, {"Content-Security-Policy": "x" * 20_000}, None),
        (302, {"Location": "/elsewhere"}, Failure("HTTP 302")),
        (307, {"Location": "/elsewhere"}, Failure("HTTP 307")),
        (413, {}, Failure("HTTP 413", final=True)),
        (429, {"Retry-After": "3"}, Failure("HTTP 429", retry_after=3)),
    ],
)
def test_only_a_2xx_answer_is_a_delivery(status, headers, failure):
    with Receiver([(status, headers)]) as receiver:
        assert post(receiver.url) == failure
    assert len(receiver.requests) == 1


def test_the_url_goes_out_as_written_with_its_own_login_and_no_other(tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login me password private\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    with Receiver() as receiver:
        assert post(f"{receiver.url}/a%2Fb/../%7ec?sp=%2Frun&sig=a%2Bb%3D#part") is None
        assert post(receiver.url.replace("//", "//m%40e:p%E2%82%AC@")) is None
    plain, with_login = receiver.requests
    assert (plain.path, plain.headers["Authorization"]) == ("/hook/a%2Fb/../%7ec?sp=%2Frun&sig=a%2Bb%3D", None)
    assert (with_login.path, with_login.headers["Authorization"]) == ("/hook", "Basic bUBlOnDigqw=")


@pytest.mark.parametrize("scheme", ["http://", ""])
def test_it_goes_through_the_environments_proxy_unless_the_host_is_excepted(scheme, monkeypatch):
    with Receiver() as proxy, Receiver() as receiver:
        monkeypatch.setenv("http_proxy", f"{scheme}me:pass@{Route(url=proxy.url).host}")
        assert post(receiver.url) is None
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        assert post(receiver.url) is None
    (proxied,), (direct,) = proxy.requests, receiver.requests
    assert (proxied.path, proxied.headers["Proxy-Authorization"]) == (receiver.url, "Basic bWU6cGFzcw==")
    assert (direct.path, direct.headers["Proxy-Authorization"]) == ("/hook", None)


def test_a_failure_gives_its_cause_and_no_secret(monkeypatch):
    def reason(scheme, host):
        failure = post(f"{scheme}://me:SECRET@{host}/SECRET")
        assert "SECRET" not in failure.reason and not failure.final
        return failure.reason

    assert "Cannot connect" in reason("http", f"127.0.0.1:{free_port()}")
    with Receiver() as plain_http:
        host = Route(url=plain_http.url).host
        assert "SSL" in reason("https", host)
        monkeypatch.setenv("https_proxy", f"http://me:SECRET@{host}")
        assert reason("https", host) == "HTTP 501 from the proxy"
    monkeypatch.setattr(webhook, "TIMEOUT_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert reason("http", f"127.0.0.1:{silent.getsockname()[1]}") == "no answer within 0.1 s"


@pytest.mark.parametrize(
    ("header", "seconds"),
    [("7", 7), ("Thu, 01 Jan 1970 00:01:40 GMT", 60), ("1e99", 3600), ("-5", 0), ("nan", 0), ("soon", 0), ("", 0)],
)
def test_retry_after_is_seconds_or_a_date(header, seconds):
    assert retry_after_seconds(header, now=40) == seconds
