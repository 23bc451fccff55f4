"""With nothing set, `up` keeps all that it accepted, however it ends, and the next start goes on from there."""

import re
import resource
import signal
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from msgspec.structs import replace

from tests.app.web.serving import Server, call_line
from tests.support.company import plain_call, stuck
from tests.support.processes import Service, wait_for, wastewatch
from tests.support.receiver import Receiver
from tests.support.topics import read_topic, send_events
from wastewatch.settings import load_settings

pytestmark = pytest.mark.slow

REFUSAL = "CONSTRAINT refuse"


@pytest.fixture
def up(tmp_path):
    @contextmanager
    def running(**env):
        log = tmp_path / f"up-{time.monotonic_ns()}.log"
        with Service(log, "up", "--port", 0, env=env) as service:
            service.wait_for_output("wastewatch is up")
            service.server = Server(re.search(r"http://127\.0\.0\.1:\d+", service.output)[0], None)
            yield service

    return running


def sql(statement):
    done = wastewatch("sql", statement)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def one(expression, view):
    return sql(f"SELECT {expression} FROM {view} FORMAT TSV")


def post_calls(service, count):
    assert service.server.post_lines([call_line(n) for n in range(count)]).json["accepted"] == count


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP])
def test_ctrl_c_or_a_closed_terminal_stores_every_call_first(up, number):
    with up() as first:
        post_calls(first, 500)
        assert first.stop(number) == 0, first.output
    assert one("count()", "calls") == "500"
    (warning,) = re.findall(".*(?:WARNING|ERROR).*", first.output)
    assert "This server is open" in warning


@pytest.mark.parametrize("ending", ["kill -9", "Ctrl-C twice"])
def test_calls_that_were_accepted_and_not_stored_are_named_and_stored_by_the_next_start(up, ending):
    sql(f"ALTER TABLE stored_events ADD {REFUSAL} CHECK project = ''")
    with up() as first:
        post_calls(first, 1234)
        if ending == "Ctrl-C twice":
            first.process.send_signal(signal.SIGINT)
            first.wait_for_output("Ctrl-C again leaves them")
            assert first.stop(signal.SIGINT) == 0
            assert "The next start goes on with them" in first.output
    wait_for(lambda: not load_settings().embedded_broker())
    assert "accepted and are not stored yet: 1,234. Run `wastewatch up`" in wastewatch("report").stderr

    sql(f"ALTER TABLE stored_events DROP {REFUSAL}")
    with up() as second:
        assert second.stop() == 0
    assert one("count()", "calls") == "1234"
    assert "not stored yet" not in wastewatch("report").stderr


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_loop_that_spans_a_restart_is_found_and_told_once(up, number):
    events = stuck("run", time.time() - 60, calls=6)
    with Receiver() as receiver:
        with up(WASTEWATCH_WEBHOOK_URL=receiver.url) as first:
            send_events(load_settings(), events[:3])
            assert wastewatch("health", "worker").returncode == 0
            first.stop(number)
        with up(WASTEWATCH_WEBHOOK_URL=receiver.url) as second:
            send_events(load_settings(), events[3:])
            wait_for(lambda: receiver.accepted)
            assert second.stop() == 0
    assert [body["type"] for body in receiver.accepted] == ["execution"]
    assert float(one("sum(wasted_usd)", "executions")) == 1


def test_a_budgets_alert_that_was_not_sent_is_sent_by_the_next_start(up):
    Path("wastewatch.toml").write_text("[[budgets]]\nusd = 0.1\n")
    with Receiver(status=503) as receiver:
        with up(WASTEWATCH_WEBHOOK_URL=receiver.url):
            send_events(load_settings(), [plain_call("run", time.time(), "chat")])
            wait_for(lambda: receiver.requests)
        receiver.status = 200
        with up(WASTEWATCH_WEBHOOK_URL=receiver.url):
            wait_for(lambda: receiver.accepted)
    assert {(body["type"], body["id"]) for body in receiver.accepted} == {
        ("budget", receiver.requests[0].headers["Webhook-Id"])
    }


def test_a_full_disk_acknowledges_nothing_that_it_cannot_keep(up):
    def line(number):
        return {"execution_id": f"run-{number}", "timestamp": 1, "event": {"system_text": "x" * 900_000}}

    with up(WASTEWATCH_KAFKA_TIMEOUT_SECONDS="20") as first:
        # Every broker that it starts from now on inherits the limit.
        resource.prlimit(first.process.pid, resource.RLIMIT_FSIZE, (3_000_000, 3_000_000))
        for children in Path(f"/proc/{first.process.pid}/task").glob("*/children"):
            for child in children.read_text().split():
                resource.prlimit(int(child), resource.RLIMIT_FSIZE, (3_000_000, 3_000_000))
        accepted = next(number for number in range(9) if first.server.post_lines([line(number)]).status != 200)
        assert "topics.sqlite, so no more calls are accepted" in first.output
        assert "Traceback" not in first.output
    with up() as second:
        assert second.stop() == 0
    assert accepted > 0
    assert one("count()", f"calls WHERE execution_id < 'run-{accepted}'") == str(accepted)


def test_a_data_folder_that_is_moved_goes_on(up, tmp_path, monkeypatch):
    with up() as first:
        post_calls(first, 3)
    wait_for(lambda: not load_settings().embedded_broker())
    monkeypatch.setenv("WASTEWATCH_DATA_DIR", str((tmp_path / "data").rename(tmp_path / "moved")))
    with up() as second:
        assert "another `wastewatch up` is using" in wastewatch("up", "--port", 0).stderr
        assert second.stop() == 0
    assert one("count()", "calls") == "3"


def calls_of(project, count):
    event = {"system_text": project * 9, "model": "gpt-4o"}
    return [{"execution_id": f"run-{n}", "project": project, "timestamp": 1, "event": event} for n in range(count)]


def test_delete_beside_a_busy_up_leaves_none_of_the_projects_calls(up):
    with up() as service:
        assert service.server.post_lines(calls_of("kept", 1) + calls_of("gone", 12_000)).status == 200
        assert wastewatch("delete", "--project", "gone", "--yes").returncode == 0
        assert service.stop() == 0
    assert one("groupArray(project)", "calls") == "['kept']"
    held = b"".join(path.read_bytes() for path in load_settings().data_dir.glob("topics.sqlite*"))
    assert (b"gone" * 9 in held, b"kept" * 9 in held) == (False, True)


def test_delete_takes_calls_that_were_not_stored_yet_with_their_state_and_alerts(up):
    sql(f"ALTER TABLE stored_events ADD {REFUSAL} CHECK project = ''")
    loops = [replace(event, project=name) for name in ("gone", "kept") for event in stuck("run", time.time() - 60)]
    with Receiver(status=503) as receiver:
        with up(WASTEWATCH_WEBHOOK_URL=receiver.url):
            send_events(load_settings(), loops[:10])
            wait_for(lambda: receiver.requests)
            assert wastewatch("health", "worker").returncode == 0
        wait_for(lambda: not load_settings().embedded_broker())
        assert wastewatch("delete", "--project", "gone", "--yes").returncode == 0
        sql(f"ALTER TABLE stored_events DROP {REFUSAL}")
        receiver.status = 200
        with up(WASTEWATCH_WEBHOOK_URL=receiver.url) as second:
            send_events(load_settings(), loops[10:])
            wait_for(lambda: receiver.accepted)
            state = [row.key() for row in read_topic(load_settings(), load_settings().topics.state) if row.value()]
            assert second.stop() == 0
    assert [body["project"] for body in receiver.accepted] == ["kept"]
    assert (one("groupUniqArray(project)", "calls"), [b"/kept/" in key for key in state]) == ("['kept']", [True])
