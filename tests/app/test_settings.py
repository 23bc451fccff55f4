from pathlib import Path

import pytest

from wastewatch.cli.reference import PAGES, regenerated
from wastewatch.schemas.errors import SettingsError
from wastewatch.settings import load_settings


def from_file(text):
    Path("wastewatch.toml").write_text(text)
    return load_settings()


def test_a_project_replaces_single_keys_and_a_variable_replaces_the_file(monkeypatch):
    monkeypatch.setenv("WASTEWATCH_RULES__TOOL_LOOP__MIN_CALLS", "5")
    settings = from_file(
        "\ufeff[rules]\ntool_loop.min_calls = 4\ntool_loop.window_seconds = 90\n"
        '[projects.batch.rules]\ndisabled = ["Zombie"]\ntool_loop.window_seconds = 10\n'
    )
    usual, batch = settings.rules_for("other"), settings.rules_for("batch")
    assert (usual.tool_loop.min_calls, usual.tool_loop.window_seconds, usual.runs("zombie")) == (5, 90, True)
    assert (batch.tool_loop.min_calls, batch.tool_loop.window_seconds, batch.runs("zombie")) == (5, 10, False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("kafak = 'a:1'", "did you mean 'kafka'"),
        ("[tool_loop]\nmin_calls = 4", "did you mean 'rules.tool_loop'"),
        ("[rules.tool_lop]", "did you mean 'tool_loop'"),
        ("[projects.a.rules.zombie]\nthreshold_minute = 1", "did you mean 'threshold_minutes'"),
        ("[rules]\nblock = ['loop']", "did you mean 'loops'"),
        ("[rules.tool_loop]\nsimilarity_metric = 'jacard'", "did you mean 'jaccard'"),
        ("[rules.token_waste]\nprefix_window_chars = 63", "prefix_window_chars: should be greater than or equal to 64"),
        ("[rules.tool_loop]\nwindow_seconds = nan", "window_seconds: should be a finite number"),
        ("[rules", "wastewatch.toml is not valid TOML"),
    ],
)
def test_a_wrong_key_or_value_is_refused_with_the_nearest_right_one(text, message):
    with pytest.raises(SettingsError, match=message):
        from_file(text)


def test_an_unknown_variable_is_refused_but_kubernetes_service_links_are_not(monkeypatch):
    monkeypatch.setenv("WASTEWATCH_PORT", "tcp://127.0.0.1:8080")
    monkeypatch.setenv("WASTEWATCH_SERVICE_HOST", "127.0.0.1")
    load_settings()
    monkeypatch.setenv("WASTEWATCH_KAFAK", "a:1")
    with pytest.raises(SettingsError, match="did you mean WASTEWATCH_KAFKA"):
        load_settings()


@pytest.mark.parametrize(
    ("variables", "text"),
    [
        ({"RULES__BLOCK": "loops, zombie"}, 'rules.block = ["loops", "zombie"]'),
        ({"RULES__BLOCK": '["loops"]', "RULES__ENABLED": "[]"}, 'rules = {block = ["loops"], enabled = []}'),
        ({"RULES": '{"block": ["loops"]}', "RULES__WARNING_USD": "2"}, 'rules = {block = ["loops"], warning_usd = 2}'),
        (
            {"RULES__MUTE_TAGS__TEAM": '["a", "b"]', "RULES__MUTE_TAGS__N": "7"},
            'rules.mute_tags = {team = ["a", "b"], n = "7"}',
        ),
        ({"PROJECTS__BATCH__RULES__DISABLED": '["zombie"]'}, 'projects.batch.rules.disabled = ["zombie"]'),
        ({"PROJECTS": '{"Batch": {}}'}, "[projects.Batch]"),
        ({"KAFKA": "[::1]:9092", "KAFKA_SASL_USERNAME": "null"}, 'kafka = "[::1]:9092"\nkafka_sasl_username = "null"'),
        ({"PORT": "", "topic_prefix": "123"}, 'topic_prefix = "123"'),
    ],
)
def test_variables_mean_what_the_same_keys_do_in_the_file(variables, text, monkeypatch):
    with monkeypatch.context() as environment:
        for name, value in variables.items():
            environment.setenv(f"WASTEWATCH_{name}", value)
        from_variables = load_settings()
    assert from_variables == from_file(text)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("RULES__BLOCK", '["loops"', "WASTEWATCH_RULES__BLOCK is not valid JSON"),
        ("RULES__MUTE_TAGS__TEAM", '["a",', "WASTEWATCH_RULES__MUTE_TAGS__TEAM is not valid JSON"),
        ("RULES__TOOL_LOP__MIN_CALLS", "4", "unknown key 'tool_lop'; did you mean 'tool_loop'"),
        ("KAFKA__SASL_USERNAME", "me", "kafka: should be a valid string"),
        ("CONFIG", "missing.toml", "cannot read missing.toml: No such file"),
    ],
)
def test_a_wrong_variable_is_never_passed_over(name, value, message, monkeypatch):
    monkeypatch.setenv("WASTEWATCH_KAFKA", "broker:9092")
    monkeypatch.setenv(f"WASTEWATCH_{name}", value)
    with pytest.raises(SettingsError, match=message):
        load_settings()


@pytest.mark.parametrize("name", PAGES)
def test_the_generated_reference_is_current(name):
    page = Path(__file__).parents[2] / "docs" / "reference" / name
    assert page.read_text() == regenerated(page), "run `make docs`"
