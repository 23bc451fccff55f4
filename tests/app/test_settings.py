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


@pytest.mark.parametrize("name", PAGES)
def test_the_generated_reference_is_current(name):
    page = Path(__file__).parents[2] / "docs" / name
    assert page.read_text() == regenerated(page), "run `make docs`"
