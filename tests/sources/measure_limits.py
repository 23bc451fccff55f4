"""CPU time and peak memory of `wastewatch scan` on files at and past each limit, under a memory cap of 2 GB.

Run `python -m tests.sources.measure_limits [WORD]` on Linux; WORD picks cases by name. It exits with 1 if a case ends
otherwise than it should.
"""

import gzip
import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import zstandard

from tests.sources import agent_record_samples as records
from tests.sources import litellm_samples
from tests.support.agent_logs import ClaudeLog, CodexLog
from tests.support.processes import COMMAND
from wastewatch.sources.files.call_log import MAX_LINE_BYTES
from wastewatch.sources.json_values import MAX_CONTAINERS, MAX_DEPTH
from wastewatch.sources.otlp.log_records import MAX_RECORDS

CAP_BYTES = 2 * 2**30
CAP_SECONDS = 120
HERE = "THE VALUE"
READ = ""


def line(document):
    return json.dumps(document, separators=(",", ":")) + "\n"


def readers():
    """Each is a name, a file in which HERE stands for a text that is read, and the levels around that."""
    yield "Claude Code", ClaudeLog().user().step("a", "Read", {}, HERE).reply("b").text(), 4
    codex = CodexLog().user().line("response_item", type="function_call_output", call_id="a", output=HERE)
    yield "Codex", codex.answer().text(), 2
    yield "LiteLLM", line(litellm_samples.payload(messages=[{"role": "user", "content": HERE}])), 3
    step = records.codex_step(1, "ls", "", output=HERE)
    yield "OTLP logs", line(records.log_export(records.codex_call(1), step)), 10


def filled(file, start, unit="", count=0, end=""):
    return file.replace(json.dumps(HERE), start + unit * count + end).encode()


def bomb(file, compress):
    return compress(file.encode()) + compress(bytes(2**24)) * 128


def unanswered():
    log = ClaudeLog()
    for _ in range(80):
        log.user(HERE)
    lines = log.user().reply("a").text().splitlines(keepends=True)
    return b"".join(zstandard.compress(filled(each, '"', "word ", 6_000_000, '"')) for each in lines)


def export(record, count, attributes=0):
    resource = {f"attribute.{number}": number for number in range(attributes)}
    return line(records.log_export(*map(record, range(count)), resource=resource)).encode()


def short_call(number):
    attributes = {"event.name": "claude_code.api_request", "session.id": "s", "input_tokens": number}
    return {"timeUnixNano": str(17 * 10**17 + number * 10**9), "attributes": records.pairs(attributes)}


def cases():
    """Each is a name, what makes the file, and the words of its refusal."""
    words = MAX_LINE_BYTES // 5
    for name, file, levels in readers():
        make, deepest = partial(filled, file), MAX_DEPTH - levels
        yield f"{name}: a line of 32 MB", partial(make, '"', "word ", words - 1000, '"'), READ
        yield f"{name}: a longer line", partial(make, '"', "word ", words, '"'), "the limit is 32 MB"
        for more, refusal in ((0, READ), (1, "the limit is 200 levels"), (10**6, "the limit is 200 levels")):
            nested = "[" * (deepest + more) + "]" * (deepest + more)
            yield f"{name}: {MAX_DEPTH + more:,} levels", partial(make, nested), refusal
        yield f"{name}: 1,999,000 objects", partial(make, "[", "{},", MAX_CONTAINERS - 1000, "{}]"), READ
        yield f"{name}: more objects", partial(make, "[", "{},", MAX_CONTAINERS, "{}]"), "the limit is 2,000,000"
    _, file, _ = next(readers())
    yield "Gzip of a 2 GB line", partial(bomb, file, gzip.compress), "the limit is 32 MB"
    yield "Zstandard of a 2 GB line", partial(bomb, file, zstandard.compress), "the limit is 32 MB"
    yield "Claude Code: 2.4 GB of messages before a reply", unanswered, READ
    yield "OTLP logs: 100,000 calls", partial(export, short_call, MAX_RECORDS), READ
    yield "OTLP logs: 100,001 calls", partial(export, short_call, MAX_RECORDS + 1), "the limit is 100,000"
    yield "OTLP logs: a resource of 512 attributes", partial(export, short_call, 5000, 512), READ
    yield "OTLP logs: a resource of 513 attributes", partial(export, short_call, 5000, 513), "the limit is 512"


def measure(folder):
    """The exit status, the messages, CPU seconds and peak kilobytes."""
    timed = ["/usr/bin/time", "--quiet", "--format=%U %S %M", f"--output={folder / 'used'}"]
    capped = ["prlimit", f"--data={CAP_BYTES}", f"--cpu={CAP_SECONDS}"]
    command = [*timed, *capped, *COMMAND, "scan", "--json", folder / "file"]
    done = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    user, system, peak = map(float, (folder / "used").read_text().split())
    return done.returncode, " ".join(done.stderr.split()), user + system, peak


def main(word=""):
    print("| File | Outcome | CPU time | Peak RSS |\n|---|---|---|---|")
    failed = False
    for name, make, refusal in cases():
        if word in name:
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, "file").write_bytes(make())
                status, messages, seconds, peak = measure(Path(folder))
            is_right = status in (0, 1) and refusal in messages if refusal else (status, messages) == (0, "")
            outcome = (refusal or "read") if is_right else f"WRONG: status {status}, {messages[-200:]}"
            print(f"| {name} | {outcome} | {seconds:.1f} s | {peak / 1024:.0f} MB |", flush=True)
            failed |= not is_right
    sys.exit(failed)


if __name__ == "__main__":
    main(*sys.argv[1:])
