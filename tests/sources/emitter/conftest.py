import os
from pathlib import Path

import certifi
import pytest

import wastewatch
from tests.sources.emitter.provider import Provider
from tests.support.call_log import read_line
from wastewatch.sources.settings import CaptureSettings


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch, tmp_path):
    """No SDK may find the developer's credentials, a proxy or a metadata service."""
    vendors = ("AWS_", "OPENAI_", "ANTHROPIC_", "GOOGLE_", "GEMINI_", "CO_API", "VOYAGE_", "DEEPGRAM_", "ELEVEN")
    for name in [name for name in os.environ if name.startswith(vendors) or name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "none"))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "none"))
    # Every new client parses the whole list of authorities, which takes longer than the test.
    one_authority = "".join(Path(certifi.where()).read_text().partition("-----END CERTIFICATE-----")[:2])
    (tmp_path / "authority.pem").write_text(one_authority)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))


@pytest.fixture
def provider():
    with Provider() as server:
        yield server


@pytest.fixture
def watch(isolated, tmp_path):
    with wastewatch.Watch("support", file=tmp_path / "calls.jsonl") as made:
        yield made


@pytest.fixture
def emitted(watch, tmp_path):
    """Reads back what `watch`, or another that writes to the same file, has sent so far."""

    def read():
        watch.flush(60)
        assert not watch.stats.pending
        path = tmp_path / "calls.jsonl"
        return [read_line(line, CaptureSettings()) for line in path.read_bytes().splitlines()] if path.exists() else []

    return read
