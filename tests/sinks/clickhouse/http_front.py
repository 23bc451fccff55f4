"""chDB behind the part of ClickHouse's HTTP interface that clickhouse-connect uses. It is not a ClickHouse server.

    python tests/sinks/clickhouse/http_front.py FOLDER [PORT]

It takes the user `tester` with the password `p@ss/word`, and prints its URL. `reader` has the same password, and a
profile with `readonly = 1`, another time zone and quoted numbers.
"""

import asyncio
import base64
import re
import socket
import sys
import tempfile
from contextlib import closing

import chdb
from aiohttp import web

PROFILES = {
    f"Basic {base64.b64encode(f'{user}:p@ss/word'.encode()).decode()}": profile
    for user, profile in {
        "tester": {},
        "reader": {"session_timezone": "Pacific/Auckland", "output_format_json_quote_64bit_integers": 1, "readonly": 1},
    }.items()
}
TRANSPORT = ("query", "database", "query_id", "wait_end_of_query", "client_protocol_version")


def run(folder, profile, fields, body):
    with closing(chdb.connect(folder)) as session, tempfile.NamedTemporaryFile() as data:
        session.query(f"USE `{fields.get('database', 'default')}`")
        for name, value in [*profile.items(), *fields.items()]:
            if name not in TRANSPORT and not name.startswith("param_"):
                session.query(f"SET {name} = '{value}'")
        statement = fields.get("query", "").encode() + b" " + body
        if insert := re.match(rb"\s*(INSERT INTO [^\n]*?) FORMAT (JSONCompactColumns|ArrowStream)\n?", statement):
            data.write(statement[insert.end() :])
            data.flush()
            statement = b"%s FROM INFILE '%s' FORMAT %s" % (insert[1], data.name.encode(), insert[2])
        parameters = {name.removeprefix("param_"): text for name, text in fields.items() if name.startswith("param_")}
        named = re.search(rb"\bFORMAT (\w+)\s*$", statement)
        return session.query(statement.decode(), named[1].decode() if named else "TSV", params=parameters).bytes()


def refusal(status, message):
    code = re.search(r"Code: (\d+)", message)[1]
    return web.Response(status=status, text=message, headers={"X-ClickHouse-Exception-Code": code})


def main(folder, port=0):
    async def answer(request):
        if (profile := PROFILES.get(request.headers.get("Authorization"))) is None:
            return refusal(403, "Code: 516. DB::Exception: Authentication failed. (AUTHENTICATION_FAILED)")
        fields, body = dict(request.query), b""
        if request.content_type == "multipart/form-data":
            fields |= await request.post()
        else:
            body = await request.read()
        try:
            return web.Response(body=await asyncio.to_thread(run, folder, profile, fields, body))
        except RuntimeError as error:
            return refusal(500, str(error))

    app = web.Application(client_max_size=2**30)
    app.router.add_route("*", "/", answer)
    # The engine runs for as long as one connection is open.
    with closing(chdb.connect(folder)), socket.create_server(("127.0.0.1", int(port))) as listener:
        print(f"http://tester:p%40ss%2Fword@127.0.0.1:{listener.getsockname()[1]}", flush=True)
        web.run_app(app, sock=listener, print=None, max_line_size=2**20)


if __name__ == "__main__":
    main(*sys.argv[1:])
