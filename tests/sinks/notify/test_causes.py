"""An outage and its retry storms are one alert, in whichever order they come and whatever people do meanwhile."""

import random
from datetime import timedelta

import pytest

from tests.sinks.notify.on_call import OnCall, types
from wastewatch.sinks.notify.builders import alert_key

OUTAGE, STORMS, UNRELATED = "provider_errors:openai", ["retry_storm:gpt-4o", "retry_storm:o3"], "retry_storm:claude"
HOUR = 3600


class Outage:
    """It begins now. Statuses follow as the sink would set them."""

    def __init__(self, on_call, **evidence):
        self.on_call, self.began, self.evidence = on_call, on_call.now, evidence
        self.opened, self.last, self.number = None, on_call.now, 0

    def storm(self, problem=STORMS[0], **fields):
        self.number += 1
        self.on_call.warn(f"run-{self.began}-{self.number}", problem, problem, usd="0", **fields)
        if ("default", problem) not in self.on_call.statuses:
            self.on_call.set("open", by_hand=False, problem=problem)
        return self.on_call

    def signal(self, severity="warning", **evidence):
        on_call, is_first = self.on_call, self.opened is None
        self.opened, self.last, self.number = self.opened or on_call.now, on_call.now, self.number + 1
        times = {"first_at": self.began.isoformat(), "last_at": self.last.isoformat()}
        fields = {"id": f"outage-{self.began}", "revision": self.number, "opened_at": self.opened, "usd": "0"}
        fields |= {"change": "opened" if is_first else "updated", "severity": severity}
        on_call.warn(None, OUTAGE, OUTAGE, evidence={"symptoms": STORMS} | times | self.evidence | evidence, **fields)
        before = on_call.statuses.get(("default", OUTAGE))
        if is_first and severity != "info" and (not before or before.state == "resolved"):
            on_call.set("regressed" if before else "open", by_hand=False, problem=OUTAGE)
        return on_call

    def end(self):
        sent = self.on_call.wait(900)
        return sent + self.on_call.set("resolved", by_hand=False, problem=OUTAGE, note="It has stopped.").wait(HOUR)


def test_a_97_second_outage_is_one_message_and_an_end_that_gives_its_length():
    outage = Outage(on_call := OnCall(send_resolved=True))
    for _ in range(10):
        outage.storm()
    assert on_call.wait(20) == []
    (first,) = outage.signal().wait(60)
    assert (first["type"], first["executions"], first["signatures"][STORMS[0]]) == ("signal", 10, 10)
    assert first["url"].endswith(f"signature=provider_errors%3Aopenai&at={outage.began.timestamp():.0f}")
    on_call.now += timedelta(seconds=17)
    outage.storm(), outage.storm(STORMS[1]), outage.signal()
    (end,) = outage.end()
    assert end["title"] == "Resolved: provider_errors:openai in default, after 97 seconds"
    assert (end["lasted_seconds"], end["url"]) == (97, first["url"])
    assert outage.storm(ago=HOUR + 900).wait(HOUR) == []


def test_a_storm_that_was_told_first_keeps_the_alert_and_the_outages_end_closes_it():
    outage = Outage(pager := OnCall(routing_key="k" * 32))
    assert types(outage.storm().wait(20)) == ["trigger"]
    assert outage.storm().wait(20) == outage.signal().wait(20) == []
    assert types(pager.set("acknowledged", problem=STORMS[0]).wait(20)) == ["acknowledge"]
    assert types(outage.end()) == ["resolve"]
    assert len({body["dedup_key"] for body in pager.bodies}) == 1


@pytest.mark.parametrize("state", ["acknowledged", "snoozed"])
def test_an_older_decision_about_storms_hides_no_outage_and_one_about_an_outage_no_other_storm(state):
    on_call = OnCall().set(state, problem=STORMS[0])
    on_call.wait(HOUR)
    outage = Outage(on_call)
    outage.storm()
    assert types(outage.signal().wait()) == ["signal"]
    on_call.set(state, problem=OUTAGE)
    assert [body["problem"] for body in outage.storm(UNRELATED).wait(60)] == [UNRELATED]
    on_call.wait(HOUR)
    assert [body["problem"] for body in outage.storm(STORMS[1]).wait(60)] == [STORMS[1]]


@pytest.mark.parametrize("is_failing", [False, True])
def test_the_end_of_a_snooze_pages_only_if_calls_still_fail(is_failing):
    outage = Outage(on_call := OnCall())
    outage.signal().wait()
    on_call.set("snoozed", problem=OUTAGE)
    assert outage.storm().wait(600) == []
    if is_failing:
        outage.signal()
    woken = on_call.set("open", by_hand=False, problem=OUTAGE, note="The snooze ended.").wait(HOUR)
    assert ["still failing" in body["text"] for body in woken] == ([True] if is_failing else [])


def test_a_snoozed_outage_ends_on_time_and_the_next_is_told_when_the_snooze_ends():
    first = Outage(on_call := OnCall(send_resolved=True))
    first.signal().wait()
    assert types(on_call.set("snoozed", problem=OUTAGE).wait(1000)) == ["resolved"]
    assert Outage(on_call).signal().wait(HOUR) == Outage(on_call).signal().wait(30) == []
    assert types(on_call.set("open", by_hand=False, problem=OUTAGE).wait(HOUR)) == ["signal"]


def test_reopening_an_outage_takes_back_the_snooze_of_its_storm():
    outage = Outage(on_call := OnCall())
    outage.signal().wait()
    on_call.set("snoozed", problem=STORMS[0]).wait()
    on_call.set("open", problem=OUTAGE)
    assert [body["severity"] for body in outage.storm(severity="critical").wait(20)] == ["critical"]


def test_a_muted_outage_silences_its_storms():
    outage = Outage(OnCall())
    outage.storm(), outage.storm()
    assert outage.signal("info").wait(60) == outage.storm().wait(HOUR) == []


def test_another_warning_of_a_storms_execution_is_told_as_itself():
    outage = Outage(on_call := OnCall())
    outage.signal().wait()
    on_call.warn("run", STORMS[0], STORMS[0], usd="2").warn("run", "cost_limit", "cost_limit")
    assert [body["problem"] for body in on_call.wait(60)] == ["cost_limit"]


def test_an_outage_reaches_each_team_once_as_it_spreads():
    routes = [{"url": f"http://127.0.0.1/{team}", "tags": {"team": team}} for team in "abc"]
    outage = Outage(on_call := OnCall(*routes))
    outage.storm(tags={"team": "a"})
    outage.signal(audiences=[{"team": "a"}]).wait(60)
    assert list(on_call.by_path) == ["a"]
    assert outage.storm(tags={"team": "b"}).wait(15) == []
    outage.signal(audiences=[{"team": "a"}, {"team": "b"}, {}]).wait(10)
    assert on_call.by_path["b"][0]["detections"][0]["revision"] == outage.number
    for team in "ab":
        outage.storm(tags={"team": team}).wait(HOUR // 6)
    assert {path: types(sent) for path, sent in on_call.by_path.items()} == {p: ["signal"] for p in ("a", "b", "hook")}
    assert [sent[0]["executions"] for sent in on_call.by_path.values()] == [1, 1, 0]


@pytest.mark.parametrize("seed", range(60))
def test_one_cause_has_one_open_alert_and_a_silenced_cause_is_silent(seed):
    pick, pager = random.Random(seed), OnCall(routing_key="k" * 32)
    for _ in range(pick.randint(1, 2)):
        outage, alerts, silenced, triggers = Outage(pager), set(), {}, []
        steps = pick.choices(
            ["storm", "critical", "signal", "acknowledged", "snoozed", "other"], [8, 1, 3, 1, 1, 1], k=10
        )
        steps.insert(pick.randrange(len(steps)), "signal")
        for step in [*steps, "rest"]:
            was_known = outage.opened is not None
            if step == "signal":
                outage.signal()
            elif step in ("storm", "critical", "other"):
                problem = UNRELATED if step == "other" else pick.choice(STORMS)
                outage.storm(problem, severity="critical" if step == "critical" else "warning")
            elif step != "rest" and (shown := [p for p in (OUTAGE, *STORMS) if is_open(pager, p)]):
                problem = pick.choice(shown)
                pager.set(step, problem=problem)
                silenced[problem] = step
            for body in pager.wait(700 if step == "rest" else pick.choice([0, 5, 15, 60])):
                if body["dedup_key"] == alert_key("default", UNRELATED):
                    continue
                if body["event_action"] == "resolve":
                    alerts.remove(body["dedup_key"])
                elif body["event_action"] == "trigger":
                    severity = body["payload"]["severity"]
                    if was_known or step == "signal":
                        assert "snoozed" not in silenced.values()
                        assert severity == "critical" or not (silenced or triggers)
                        assert severity not in triggers
                    triggers.append(severity)
                    alerts.add(body["dedup_key"])
        assert len(alerts) == 1 or (silenced and not alerts)
        ending = [body for body in outage.end() if body["dedup_key"] != alert_key("default", UNRELATED)]
        assert [(body["event_action"], body["dedup_key"]) for body in ending] == [("resolve", key) for key in alerts]
        assert "other" not in steps or alert_key("default", UNRELATED) in [body["dedup_key"] for body in pager.bodies]
        for problem in STORMS:
            pager.set("resolved", by_hand=False, problem=problem)
        assert [body for body in pager.wait(HOUR) if body["dedup_key"] != alert_key("default", UNRELATED)] == []


def is_open(on_call, problem):
    status = on_call.statuses.get(("default", problem))
    return status and status.state in ("open", "regressed")
