"""What a reader is given, and how it says which URLs it takes."""

import re
from collections.abc import Callable
from typing import Any

from msgspec import Struct

from wastewatch.sources.json_values import Json, obj, objects, parse_if_json
from wastewatch.sources.providers.parsed_call import ParsedCall

_LINE_END = re.compile(r"\r\n|\n|\r")
_NOT_OPTION = re.compile(r"(key|token|signature|authorization)$|^(tag|extra|callback|x-)", re.IGNORECASE)
_METADATA = frozenset(
    {"stream", "stream_options", "stream_format"}
    | {"metadata", "requestMetadata", "labels", "user", "safety_identifier", "request_id", "session_id", "trace"}
)


class Wire(Struct, kw_only=True):
    provider: str
    path: dict[str, str]
    """The named groups of the API's path pattern."""
    query: dict[str, list[str]]
    request: Json
    body: Json
    """The reply if it is one JSON object, else empty."""
    chunks: list[Json]
    """The reply's events if it is a stream, else empty."""
    succeeded: bool

    def option(self, name: str) -> str:
        """A parameter of the URL's query."""
        return self.query.get(name, [""])[-1]

    def options(self) -> dict[str, list[str]]:
        """The query without what differs between equal requests: credentials, callbacks and labels."""
        return {name: values for name, values in self.query.items() if not _NOT_OPTION.search(name)}

    def identity(self) -> Json | None:
        """The request without streaming flags and metadata; None if it was not recorded."""
        return without_metadata(self.request) or None


class Api(Struct):
    name: str
    path: str
    """A pattern for the end of the URL's path. A group named `model` stands in when the bodies name none.

    One named `fetches` marks a URL that fetches an earlier call's result.
    """
    read: Callable[[Wire], ParsedCall]
    """Takes bodies of any shape without raising."""


def without_metadata(request: Json) -> Json:
    return {key: value for key, value in request.items() if key not in _METADATA}


def split_reply(response: Any) -> tuple[Json, list[Json]]:
    """A reply as (body, chunks). A stream is server-sent events, JSON Lines or a JSON array, whole or cut short."""
    if isinstance(response, bytes):
        response = response.decode(errors="replace")
    if isinstance(response, str):
        text = response.lstrip("\ufeff \t\r\n")
        response = _json_chunks(text) if text.startswith(("{", "[")) else _server_sent(text)
    return obj(response), objects(response)


def _json_chunks(text: str) -> Any:
    whole = parse_if_json(text)
    if not isinstance(whole, str):
        return whole
    if text.startswith("{"):
        return _objects_in(text.split("\n"))
    # Gemini starts a new line for the comma between two elements.
    return _objects_in(re.split(r"\n,|,\r?\n(?=\{)", text[1:]))


def _objects_in(texts: list[str]) -> list[Json]:
    # Failing to parse is slow, and the limit on JSON objects bounds only the lines that have a brace.
    return objects([parse_if_json(text) for text in texts if "{" in text])


def _server_sent(text: str) -> list[Any]:
    chunks: list[Any] = []
    data: list[str] = []
    for line in [*(_LINE_END.split(text) if "\r" in text else text.split("\n")), ""]:
        if line.startswith("data:"):
            data.append(line[5:])
        elif data and not line.strip():
            whole = _objects_in(["\n".join(data)])
            # Loggers that keep only the lines with content lose the blank line between events.
            chunks += whole or _objects_in(data)
            data = []
    return chunks
