import json
import subprocess
import sys

import pytest

import wastewatch
from tests.sources.emitter.calls import chat, note
from tests.sources.emitter.provider import reply_to


def test_a_live_transcription_is_recorded_by_its_usage(watch, emitted):
    with watch.execution("phone call"):
        watch.record(
            provider="deepgram", model="nova-3", kind="transcription", audio_seconds=61.5, channels=2, multichannel=True
        )

    (event,) = emitted()
    assert (event.execution_id, event.kind, event.provider) == ("phone call", "transcription", "deepgram")
    assert (event.usage.audio_seconds, event.channels, event.multichannel) == (123, 2, True)


def test_an_exchange_is_recorded_as_it_was_when_given(watch, emitted):
    request = chat("Is this a refund?")
    url = "https://api.openai.com/v1/chat/completions"
    watch.record(url=url, request=request, response=reply_to(url, request))
    request["messages"].clear()

    (event,) = emitted()
    assert (event.provider, event.prompt.text, event.usage.input_tokens) == ("openai", "Is this a refund?", 1200)


def test_wrong_keywords_raise_and_wrong_values_are_logged_drops(watch, emitted, caplog):
    with pytest.raises(TypeError, match="no keyword 'input_token'; did you mean 'input_tokens'"):
        watch.record(model="gpt-4o", input_token=1)
    with pytest.raises(TypeError, match="no kind 'embeddings'; did you mean 'embedding'"):
        watch.record(model="gpt-4o", kind="embeddings")
    with pytest.raises(TypeError, match="either url"):
        watch.record(model="gpt-4o", request={})
    watch.record(model="gpt-4o", input_tokens=-1)
    watch.record(url="https://example.com/weather")
    note(watch)

    assert len(emitted()) == 1
    watch.close()
    assert watch.stats == wastewatch.Stats(sent=1, dropped=2)
    assert "usage.input_tokens" in caplog.text
    assert "no reader takes the url '/weather'" in caplog.text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"project": "a/b"}, "a project's name has 1 to 100 characters and no slash"),
        ({"project": None}, "a project's name has"),
        ({"capture": "hash"}, "did you mean 'hashes'"),
        ({"captur": "hashes"}, "unknown setting 'captur'; did you mean 'capture'"),
        ({"url": "localhost:8484"}, "emit_url: URL scheme should be"),
        ({"url": "http://me:hunter2@127.0.0.1"}, "a token goes in emit_token"),
        ({"token": "a\nhunter2"}, "emit_token: should be one line"),
        ({"url": "http://127.0.0.1", "file": "calls.jsonl"}, "give one of kafka, url and file"),
        ({"tags": {"team": "x" * 300}}, "the limit is 256"),
    ],
)
def test_wrong_arguments_are_named(arguments, message):
    with pytest.raises(wastewatch.SettingsError, match=message) as raised:
        wastewatch.Watch(**arguments)
    assert "hunter2" not in str(raised.value)


def test_settings_come_from_the_file_and_environment_and_arguments_win(tmp_path, monkeypatch):
    (tmp_path / "wastewatch.toml").write_text('emit_file = "logs/set.jsonl"\n[rules]\nblock = ["loops"]\n')
    monkeypatch.setenv("WASTEWATCH_PORT", "not for the emitter")
    with wastewatch.Watch() as watch:
        note(watch)
    monkeypatch.setenv("WASTEWATCH_EMIT_URL", "http://127.0.0.1:1")
    with wastewatch.Watch(file="given.jsonl") as watch:
        note(watch)

    assert [len((tmp_path / name).read_text().splitlines()) for name in ("logs/set.jsonl", "given.jsonl")] == [1, 1]
    with pytest.raises(wastewatch.SettingsError, match="set emit_url or emit_file, not both"):
        wastewatch.Watch()


def test_a_working_watch_loads_nothing_heavy(kafka, provider):
    program = """
import json, sys, wastewatch
at_import = sorted(name for name in sys.modules if name.startswith("wastewatch"))
import httpx
watch = wastewatch.Watch("support")
watch.on_detection(print)
with watch.execution("run") as run:
    watch.wrap(httpx.Client()).post(sys.argv[1] + "/v1/chat/completions", content=sys.argv[2])
    run.checkpoint("plan", {"step": 1})
watch.flush(60)
print(json.dumps([at_import, watch.stats.sent, sorted({name.partition(".")[0] for name in sys.modules})]))
"""
    command = [sys.executable, "-c", program, provider.url, json.dumps(chat())]
    at_import, sent, loaded = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)

    assert (at_import, sent) == (["wastewatch"], 2)
    assert "confluent_kafka" in loaded
    assert {"faust", "chdb", "numpy", "genai_prices", "openai", "aiohttp"}.isdisjoint(loaded)


def test_a_cached_count_that_record_is_not_given_is_unknown(watch, emitted):
    for cached in (None, 0):
        watch.record(model="gpt-4o", input_tokens=9000, output_tokens=1, cache_read_tokens=cached)

    assert [event.usage.cache_unknown for event in emitted()] == [True, False]
