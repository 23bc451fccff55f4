"""A stand-in for OpenAI's chat API on this machine, so that the agent needs no key and spends nothing."""

import json
import re
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import openai

# Every call reports the tokens of an agent with a long prompt, so that the dollars are large enough to read.
USAGE = {"prompt_tokens": 40_000, "completion_tokens": 500, "prompt_tokens_details": {"cached_tokens": 0}}


def next_message(messages: list[dict[str, Any]]) -> dict[str, Any]:
    """Asks for the invoice that the question names until the tool returns it, and then passes that on."""
    number = re.findall(r"\d+", messages[0]["content"])[0]
    if messages[-1]["role"] == "tool" and number in messages[-1]["content"]:
        return {"role": "assistant", "content": f"Thank you for asking. {messages[-1]['content']}"}
    function = {"name": "find_invoice", "arguments": json.dumps({"number": number})}
    call = {"id": f"call_{uuid.uuid4().hex}", "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        message = next_message(request["messages"])
        choice = {"index": 0, "message": message, "finish_reason": "stop" if message["content"] else "tool_calls"}
        reply = {"id": f"chatcmpl-{uuid.uuid4().hex}", "model": request["model"], "choices": [choice], "usage": USAGE}
        body = json.dumps(reply).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """Keeps the requests out of the agent's output."""


@contextmanager
def client() -> Iterator[openai.OpenAI]:
    """A real OpenAI client whose calls go to the stand-in, and past any proxy."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url, direct = f"http://127.0.0.1:{server.server_port}/v1", openai.DefaultHttpxClient(trust_env=False)
        try:
            with openai.OpenAI(base_url=url, api_key="unused", http_client=direct) as made:
                yield made
        finally:
            server.shutdown()
