"""A Unix socket by which the process that holds chDB runs statements for the same user's other processes.

The socket lies in a folder that only that user can enter, which is what makes pickle safe here.
Each statement has a connection of its own. The holder greets first, so a statement that was not
greeted has certainly not run, and can be given to the next holder.
"""

import pickle
import socket
import socketserver
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from wastewatch.sinks.clickhouse.connection.clients import Connection, DatabaseError, Method

_SOCKET = "socket"
_GREETING = b"3"
"""Changes when a guest could not work with an older holder: here, an insert names its format."""
_MAX_ADDRESS_BYTES = 100
_GREETING_SECONDS = 5
_STALLED_GUEST_SECONDS = 30


class NobodyThereError(Exception):
    """No process took the statement."""


@contextmanager
def offer(folder: Path, connection: Connection) -> Iterator[None]:
    """Answers in background threads. The caller holds the folder's lock. Leaving waits for running statements."""

    class Handler(socketserver.StreamRequestHandler):
        timeout = _STALLED_GUEST_SECONDS

        def handle(self) -> None:
            with suppress(OSError, EOFError, pickle.UnpicklingError):
                self.wfile.write(_GREETING)
                method, arguments = pickle.load(self.rfile)
                try:
                    answer = pickle.dumps(connection.call(method, *arguments))
                except Exception as error:
                    answer = pickle.dumps(DatabaseError(str(error), getattr(error, "code", None)))
                self.wfile.write(answer)

    class Server(socketserver.ThreadingUnixStreamServer):
        request_queue_size = 128

    (folder / _SOCKET).unlink(missing_ok=True)
    try:
        with _address(folder) as address:
            server = Server(address, Handler)
    except OSError as error:
        raise DatabaseError(f"cannot make a socket in {folder} (check WASTEWATCH_DATA_DIR): {error.strerror}") from None
    with server:
        threading.Thread(target=server.serve_forever, args=[0.05], name="channel", daemon=True).start()
        try:
            yield
        finally:
            (folder / _SOCKET).unlink(missing_ok=True)
            server.shutdown()


def ask(folder: Path, method: Method, arguments: Sequence[Any]) -> Any:
    """Raises NobodyThereError or DatabaseError."""
    with socket.socket(socket.AF_UNIX) as line:
        line.settimeout(_GREETING_SECONDS)
        try:
            with _address(folder) as address:
                line.connect(address)
            greeting = line.recv(1)
        except OSError:
            greeting = b""
        if not greeting:
            raise NobodyThereError
        if greeting != _GREETING:
            raise DatabaseError(f"another release of wastewatch holds the database in {folder.parent}; restart it")
        line.settimeout(None)
        try:
            line.sendall(pickle.dumps((method, arguments)))
            with line.makefile("rb") as stream:
                answer = pickle.load(stream)
        except (OSError, EOFError, pickle.UnpicklingError):
            raise DatabaseError("the process that held the database ended before it answered; try again") from None
    if isinstance(answer, DatabaseError):
        raise answer
    return answer


@contextmanager
def _address(folder: Path) -> Iterator[str]:
    """The socket's path, by way of a short link if it is longer than an address can be."""
    if len(bytes(folder / _SOCKET)) <= _MAX_ADDRESS_BYTES:
        yield str(folder / _SOCKET)
        return
    with tempfile.TemporaryDirectory(dir="/tmp") as short:
        link = Path(short, "link")
        link.symlink_to(folder)
        yield str(link / _SOCKET)
