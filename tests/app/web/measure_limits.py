"""CPU time and peak memory of `wastewatch serve` at and past each limit, as the table in docs/reference/http-api.md.

Run `WASTEWATCH_KAFKA=HOST:PORT python -m tests.app.web.measure_limits [WORD]` on Linux; WORD picks cases by name.
It starts a server of its own under a memory cap, with its own topics and database.
"""

import gzip
import json
import os
import re
import sys
import tempfile
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.app.web.serving import NDJSON, Server, call_line, multipart, ndjson
from tests.sources.litellm_samples import payload
from tests.support.processes import COMMAND, Service
from wastewatch.runtime.kafka.admin import delete_topics
from wastewatch.settings import load_settings
from wastewatch.web.bodies import MAX_BODY_BYTES

CAP_BYTES = 4 * 2**30
FULL = MAX_BODY_BYTES - 1000
CALLS, TRACES, UPLOAD = "/v1/calls", "/v1/traces", "/projects/default/upload"
LOGS, LITELLM = "/v1/logs", "/v1/litellm"
GZIP = NDJSON | {"Content-Encoding": "gzip"}
PROTOBUF, JSON = {"Content-Type": "application/x-protobuf"}, {"Content-Type": "application/json"}


def filled(unit):
    return unit * (FULL // len(unit))


def field(number, content):
    """A length-delimited protobuf field, with its length always in four bytes."""
    size = len(content)
    return bytes([number << 3 | 2, *(size >> shift & 127 | 128 for shift in (0, 7, 14)), size >> 21]) + content


def cases():
    """Each is a name, how many are sent at once, the path, the body and its headers."""
    lines, start = filled(ndjson([call_line()])), json.dumps(call_line())[:-1].encode()
    yield "32 MB of short calls", 1, CALLS, lines, NDJSON
    yield "The same, 8 at once", 8, CALLS, lines, NDJSON
    long = {"model": "gpt-4o", "messages": [{"role": "user", "content": filled("word ")}]}
    yield "One call of 32 MB", 1, CALLS, ndjson([call_line(request=long)]), NDJSON
    yield "33 MB", 1, CALLS, lines + bytes(2**20), NDJSON
    bomb = gzip.compress(bytes(2**23)) * 1280
    yield "Gzip that unpacks to 10 GB", 1, CALLS, bomb, GZIP
    yield "Gzip that unpacks to 10 GB, 8 at once", 8, CALLS, bomb, GZIP
    yield "Gzip of empty members", 1, CALLS, filled(gzip.compress(b"")), GZIP
    yield "Nesting 1,000,000 deep", 1, CALLS, start + b', "x": ' + b"[" * 10**6 + b"]" * 10**6 + b"}", NDJSON
    yield "32 MB of empty arrays", 1, CALLS, start + b', "x": [' + filled(b"[],") + b"[]]}", NDJSON
    yield "1,000,000 tags", 1, CALLS, ndjson([call_line(tags={f"t{n}": "x" for n in range(10**6)})]), NDJSON
    yield "32 MB of empty protobuf spans", 1, TRACES, field(1, field(2, filled(b"\x12\0"))), PROTOBUF
    yield "32 MB of empty protobuf attributes", 1, TRACES, field(1, field(2, field(2, filled(b"\x4a\0")))), PROTOBUF
    yield (
        "1,900,000 empty protobuf span events",
        1,
        TRACES,
        field(1, field(2, field(2, b"\x5a\0" * 1_900_000))),
        PROTOBUF,
    )
    spans = b'{"resourceSpans": [{"scopeSpans": [{"spans": [' + b"{}," * 1_900_000 + b"{}]}]}]}"
    yield "1,900,000 empty JSON spans", 1, TRACES, spans, JSON
    yield "32 MB of empty protobuf log records", 1, LOGS, field(1, field(2, filled(b"\x12\0"))), PROTOBUF
    yield "100,000 empty protobuf log records", 1, LOGS, field(1, field(2, b"\x12\0" * 100_000)), PROTOBUF
    yield "Gzip of log records that unpacks to 10 GB", 1, LOGS, bomb, PROTOBUF | {"Content-Encoding": "gzip"}
    payloads = b"[" + filled(json.dumps(payload()).encode() + b",")[:-1] + b"]"
    yield "32 MB of LiteLLM's payloads", 1, LITELLM, payloads, JSON
    yield "33 MB of LiteLLM's payloads", 1, LITELLM, payloads + bytes(2**20), JSON
    yield "32 MB of null for LiteLLM's payloads", 1, LITELLM, b"[" + filled(b"null,") + b"null]", JSON
    export = b"timestamp,model,n_context_tokens_total,n_generated_tokens_total\n"
    export += b"".join(b"%d,gpt-4o-mini,123456,12345\n" % (1_760_000_000 + n) for n in range(FULL // 36 - 2))
    yield "Upload of 32 MB", 1, UPLOAD, *multipart(("usage.csv", export))
    yield "Upload of 33 MB", 1, UPLOAD, *multipart(("usage.csv", export + bytes(2**20)))
    yield "Upload of 400,000 empty files", 1, UPLOAD, *multipart(*[("a.csv", b"")] * 400_000)


def megabytes(process, key):
    return int(re.search(rf"{key}:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) // 1024


def cpu_seconds(process):
    user, system = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def measure(folder, copies, *request):
    """On a fresh server, so that memory kept from another case hides nothing."""
    with Service(folder / "log", "serve", "--port", 0, command=["prlimit", f"--data={CAP_BYTES}", *COMMAND]) as service:
        service.wait_for_output("Serving on")
        server = Server(re.search(r"Serving on (\S+)", service.output)[1], None)
        Path(f"/proc/{service.process.pid}/clear_refs").write_text("5")
        idle, began = megabytes(service.process, "VmRSS"), cpu_seconds(service.process)
        with ThreadPoolExecutor(copies) as senders:
            statuses = list(senders.map(lambda _: server.post(*request).status, range(copies)))
        seconds = cpu_seconds(service.process) - began
        answers = ", ".join(f"{statuses.count(s)} x {s}" if copies > 1 else str(s) for s in sorted(set(statuses)))
        return f"{answers} | {seconds:.1f} s | {idle} MB | {megabytes(service.process, 'VmHWM')} MB"


def main(word=""):
    os.environ["WASTEWATCH_TOPIC_PREFIX"] = f"limits-{uuid.uuid4().hex[:8]}"
    os.environ.pop("WASTEWATCH_CLICKHOUSE_URL", None)
    print("| Request | Answer | CPU time | RSS before | Peak RSS |\n|---|---|---|---|---|")
    try:
        for name, *case in cases():
            if word in name:
                with tempfile.TemporaryDirectory() as folder:
                    os.environ["WASTEWATCH_DATA_DIR"] = folder
                    print(f"| {name} | {measure(Path(folder), *case)} |", flush=True)
    finally:
        delete_topics(load_settings())


if __name__ == "__main__":
    main(*sys.argv[1:])
