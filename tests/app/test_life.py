"""A problem's life and a budget, with the worker, the sink and the server as processes of their own."""

import json
import re
import time
from contextlib import ExitStack, contextmanager
from urllib.parse import urlencode

import pytest

import wastewatch
from tests.app.web.serving import Server
from tests.app.web.shared_site import FORM, form_in
from tests.sources.emitter.calls import asker
from tests.sources.emitter.provider import Provider
from tests.streams.worker.workers import start_worker, wait_until_read
from tests.support.company import plain_call, stuck
from tests.support.processes import Service, wait_for
from tests.support.processes import wastewatch as command
from tests.support.receiver import Receiver
from tests.support.topics import send_events

pytestmark = pytest.mark.slow


class Deployment:
    def __init__(self, kafka, folder):
        self.kafka, self.folder, self.server = kafka, folder, None

    @contextmanager
    def running(self):
        with ExitStack() as stack:
            log = self.folder / f"serve-{time.time_ns()}.log"
            services = [stack.enter_context(Service(self.folder / f"{name}.log", name)) for name in ("worker", "sink")]
            serve = stack.enter_context(Service(log, "serve", "--port", 0))
            self.server = Server(wait_for(lambda: re.search(r"http://127.0.0.1:\d+", serve.output))[0], None)
            yield
            assert [service.stop() for service in (*services, serve)] == [0, 0, 0]

    def loop(self, execution, tool, calls=8):
        """It has just ended. Returns once its detections are stored."""
        send_events(self.kafka, stuck(execution, time.time() - calls / 100, tool, calls, gap=0.01, tool=tool))
        return wait_for(lambda: len(found := self.detections(execution)) > 1 and found)

    def detections(self, execution):
        return self.server.get(f"/v1/detections?execution_id={execution}").json["detections"]

    def problem(self, tool):
        return self.server.get(f"/v1/problems?problem=stuck:{tool}").json

    def set(self, tool, state, **fields):
        body = json.dumps({"problem": f"stuck:{tool}", "state": state, **fields})
        assert self.server.post("/v1/problems", body, {"Content-Type": "application/json"}).status == 200


def refuses(watch, execution, **tags):
    try:
        watch.execution(execution, tags=tags).check()
    except wastewatch.WasteDetected:
        return True
    return False


def test_each_state_takes_effect_with_no_restart_and_survives_one(apache_only, kafka, tmp_path):
    tools, site = ["known", "dozing", "harmless", "fixed"], Deployment(kafka, tmp_path)

    def events(tool):
        about = [body for body in pager.accepted if f"stuck:{tool} " in body.get("payload", {}).get("summary", "")]
        return [body["event_action"] for body in pager.accepted if about and body["dedup_key"] == about[0]["dedup_key"]]

    def stays_quiet(name):
        """A problem that is not set aside shows that the notifier has got past the others."""
        for tool in "known", "dozing":
            site.loop(f"{tool}-{name}", tool)
        assert {found["severity"] for found in site.loop(f"harmless-{name}", "harmless")} == {"info"}
        site.loop(name, name)
        wait_for(lambda: events(name))
        assert [events(tool) for tool in tools[:3]] == [["trigger", "acknowledge"]] * 2 + [["trigger", "resolve"]]

    with Receiver() as pager:
        (tmp_path / "wastewatch.toml").write_text(
            "notify_gather_seconds = 2.5\nnotify_quiet_seconds = 0\n[rules]\nblock = ['loops']\n"
            f"[signals]\npublish = false\n[[routes]]\nurl = '{pager.url}'\nrouting_key = 'key'\n"
        )
        # The loops are judged to their ends before the notifier starts, so each message has all of its dollars.
        for tool in tools:
            send_events(kafka, stuck(tool, time.time() - 1, tool, 18, gap=0.01, tool=tool))
        with start_worker(tmp_path / "first-worker.log") as worker:
            wait_until_read(kafka, worker)
            assert worker.stop() == 0
        with site.running(), wastewatch.Watch() as watch:
            wait_for(lambda: all(len(site.detections(tool)) > 1 for tool in tools))
            wait_for(lambda: all(map(events, tools)) and refuses(watch, "harmless"))
            assert all("$4.00 wasted" in body["payload"]["summary"] for body in pager.accepted)
            site.set("known", "acknowledged")
            site.set("dozing", "snoozed", until="1h")
            site.set("fixed", "resolved", note="Deployed.")
            assert command("problems", "not-waste", "stuck:harmless").returncode == 0
            wait_for(lambda: not refuses(watch, "harmless") and events("fixed") == ["trigger", "resolve"])
            assert refuses(watch, "known")
            stays_quiet("before")

        with site.running():
            stays_quiet("after")
            send_events(kafka, [plain_call(f"healthy-{n}", time.time(), "fixed") for n in range(5)])
            assert site.problem("fixed")["fix"] == {"saved_usd": None, "periods": []}, "it had not recurred"
            site.loop("again", "fixed")
            wait_for(lambda: events("fixed") == ["trigger", "resolve", "trigger"])
            assert pager.accepted[-1]["payload"]["summary"].startswith("Regressed: stuck:fixed")
            assert [change["state"] for change in site.problem("fixed")["changes"]] == ["regressed", "resolved", "open"]
            site.set("known", "resolved")
            wait_for(lambda: events("known") == ["trigger", "acknowledge", "resolve"])


def test_a_budget_stops_one_customers_new_executions_until_it_is_raised(apache_only, kafka, tmp_path):
    site = Deployment(kafka, tmp_path)
    with Receiver() as receiver, Provider() as provider:
        (tmp_path / "wastewatch.toml").write_text(
            f"webhook_url = '{receiver.url}'\nnotify_gather_seconds = 0\n[signals]\npublish = false\n"
            "[[budgets]]\nper = 'customer'\nusd = 1\nblock = true\n"
        )
        with site.running(), wastewatch.Watch() as by_kafka, wastewatch.Watch(url=site.server.url) as by_http:
            for number, tokens in enumerate([330_000, 70_000], 1):
                send_events(kafka, [plain_call(f"{number}", time.time(), "chat", tokens, tags={"customer": "a"})])
                wait_for(lambda count=number: len(receiver.accepted) == count)
            for watch in by_kafka, by_http:
                wait_for(lambda watch=watch: refuses(watch, f"new-{time.time()}", customer="a"), 30)
                with watch.execution(tags={"customer": "b"}):
                    asker(watch, provider)()
                with (
                    pytest.raises(wastewatch.WasteDetected, match="customer=a has spent"),
                    watch.execution(tags={"customer": "a"}),
                ):
                    asker(watch, provider)()
            with wastewatch.Watch(url=site.server.url, guard_wait_seconds=30) as just_started:
                assert refuses(just_started, None, customer="a")
            assert len(provider.requests) == 2
            assert (
                'wastewatch_budgets_spent{budget="each customer",period="month",project="default"} 1'
                in site.server.get("/metrics").text
            )

            asked = site.server.post("/projects/default/budgets", "usd=50&tags=customer%3Da&block=on", FORM)
            confirmed = site.server.post("/projects/default/budgets", urlencode(form_in(asked, "Replace it")), FORM)
            assert (asked.status, confirmed.status) == (409, 303)
            wait_for(lambda: not any(refuses(watch, "raised", customer="a") for watch in (by_kafka, by_http)), 30)
    assert [(body["type"], body["title"]) for body in receiver.accepted] == [
        ("budget", "Warning: the budget of customer=a in default is nearly spent"),
        ("budget", "Critical: the budget of customer=a in default is spent"),
    ]
