"""`demo`, `up` and `send` as a user runs them."""

import json
import os
import signal
import socket
from pathlib import Path

import pytest

from tests.support.processes import Service, wait_for, wastewatch


def processes_of(folder):
    """Those that inherited this test's mark."""
    mark, found = f"WASTEWATCH_TEST_FOLDER_{folder.name}".encode(), []
    for environment in Path("/proc").glob("[0-9]*/environ"):
        try:
            found += [environment.parent.name] * (mark in environment.read_bytes())
        except OSError:
            continue
    return found


@pytest.mark.parametrize("cluster", ["embedded", "shared"])
def test_demo_stores_every_call_and_finds_what_scan_finds(cluster, call_log, request):
    if cluster == "shared":
        request.getfixturevalue("apache_only")
        request.getfixturevalue("kafka")
    demo, scan = wastewatch("demo", call_log, "--json"), wastewatch("scan", call_log, "--json")
    assert demo.returncode == 0, demo.stderr
    assert "WARNING" not in demo.stderr
    assert json.loads(demo.stdout) == json.loads(scan.stdout)
    assert len({found["rule"] for found in json.loads(demo.stdout)["detections"]}) >= 6
    assert not Path(os.environ["WASTEWATCH_DATA_DIR"]).exists()


@pytest.mark.skipif(not Path("/proc").is_dir(), reason="looks for processes in /proc")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.thorough
def test_up_stores_what_is_sent_and_leaves_no_process_behind(number, call_log, tmp_path):
    calls = json.loads(wastewatch("scan", call_log, "--json").stdout)["calls"]
    with Service(tmp_path / "up.log", "up", "--port", 0, env={"MARK": f"WASTEWATCH_TEST_FOLDER_{tmp_path.name}"}) as up:
        up.wait_for_output("wastewatch is up")
        assert wastewatch("send", call_log, call_log).returncode == 0
        wait_for(lambda: f"{calls}" in wastewatch("sql", "SELECT count() AS n FROM calls").stdout.split())
        assert len(processes_of(tmp_path)) == 3
        if number == signal.SIGKILL:
            up.kill()
            wait_for(lambda: not processes_of(tmp_path))
        else:
            assert up.stop(number) == 0, up.output
            assert processes_of(tmp_path) == []
        assert "Traceback" not in up.output


@pytest.mark.parametrize("command", ["send", "demo"])
def test_an_unreachable_broker_is_one_line_that_names_the_setting(command, call_log):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        done = wastewatch(command, call_log, env={"WASTEWATCH_KAFKA": address, "WASTEWATCH_KAFKA_TIMEOUT_SECONDS": "1"})
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "WASTEWATCH_KAFKA" in done.stderr
