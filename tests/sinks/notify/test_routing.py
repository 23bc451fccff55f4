import pytest
from pydantic import ValidationError

from tests.sinks.notify.on_call import OnCall
from wastewatch.sinks.notify.settings import NotifySettings


def route(path, **fields):
    return {"url": f"http://127.0.0.1/{path}", **fields}


def test_teams_hear_of_their_own_executions_and_the_default_route_of_the_rest():
    on_call = OnCall(
        route("a", tags={"team": "a"}),
        route("b", tags={" team ": ["b ", 7]}),
        route("prod", tags={"team": "a", "env": "prod"}),
        route("pager", tags={"team": "c"}, min_severity="critical"),
        route("project", projects="default"),
        route("archive", default=False),
    )
    teams = ["a", "b", "7", "c", "A", None]
    for number in range(2):
        for team in teams:
            on_call.warn(f"of-{team}-{number}", tags={"team": team} if team else {})
    on_call.wait(700)
    named = {path: {team for team in teams if f"of-{team}-" in str(sent)} for path, sent in on_call.by_path.items()}
    assert (named.keys(), named["a"], named["b"]) == ({"a", "b", "hook", "project", "archive"}, {"a"}, {"b", "7"})
    assert named["hook"] == {"c", "A", None}
    counts = {path: sum(body["executions"] for body in sent) for path, sent in on_call.by_path.items()}
    assert counts == {"a": 2, "b": 4, "hook": 6, "project": 12, "archive": 12}


def test_budgets_and_signals_go_by_their_tags():
    on_call = OnCall(route("a", tags={"team": "a"}))
    on_call.warn(None, "budget:month:team=a", "budget:month:team=a", tags={"team": "a"})
    on_call.warn(None, "spend_spike", "spend_spike").wait()
    assert {path: [body["type"] for body in sent] for path, sent in on_call.by_path.items()} == {
        "a": ["budget"],
        "hook": ["signal"],
    }


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"url": "http://127.0.0.1:/hook"}, "no port"),
        ({"url": "https://user:pass@[::1]:"}, "no port"),
        ({"tags": "team=a"}, "should be a table"),
        ({"tags": {"team": []}}, "each tag needs a text"),
        ({"tags": {"service": {"name": "a"}}}, "name with dots in quotes"),
        ({"tags": {"team": "a"}, "default": True}, "cannot have tags"),
    ],
)
def test_a_route_that_cannot_work_is_refused(fields, message):
    with pytest.raises(ValidationError, match=message):
        NotifySettings(routes=[route("hook") | fields])
