"""An OpenAI-compatible endpoint on loopback, whose answers are scripted."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple

GERMAN = {
    **{"The": "Das", "the": "das", "red": "rote", "car": "Auto", "house": "Haus", "is": "ist"},
    **{"for": "für", "here": "hier", "wonderful": "wunderbar", "has": "hat", "rooms": "Zimmer"},
}


class Raw(NamedTuple):
    """A reply that is sent as it is."""

    status: int
    body: Any = ""
    headers: dict[str, str] | None = None


def completion(text: str | None, finish: str = "stop", prompt_tokens: int = 20) -> Raw:
    choice = {"message": {"content": text}, "text": text, "finish_reason": finish}
    usage = {"prompt_tokens": prompt_tokens, "completion_tokens": 5}
    return Raw(200, {"choices": [choice], "usage": usage})


def in_german(prompt: str) -> str:
    """Translate the prompt's last line, word by word."""
    return re.sub(r"\w+", lambda word: GERMAN.get(word[0], word[0]), prompt.splitlines()[-1])


class ChatEndpoint(ThreadingHTTPServer):
    """Each call takes the next of `script`, or else `default`.

    An entry is an answer's text, a `Raw` reply, or a function that makes either of the prompt.
    """

    request_queue_size = 256

    def __init__(self, port: int = 0) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.script: list[Any] = []
        self.default: Any = in_german
        # These are the replies to GET, by path.
        self.pages: dict[str, Raw] = {}
        self.calls: list[dict[str, Any]] = []
        self.running: list[_Handler] = []
        self.most_at_once = 0
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def entry(self, **keys: Any) -> dict[str, Any]:
        """Return a model of conf.json."""
        languages = ["en", "de", "ja"]
        return {"name": "llm", "model": "chat:test", "url": self.url, "languages": languages} | keys

    @property
    def prompts(self) -> list[str]:
        return [call["text"] for call in self.calls]

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A client may hang up."""


class _Handler(BaseHTTPRequestHandler):
    server: ChatEndpoint

    def do_GET(self) -> None:
        self._reply(self.server.pages.get(self.path, Raw(404)))

    def do_POST(self) -> None:
        server = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        prompt = body.get("prompt") or body["messages"][0]["content"]
        key = self.headers["Authorization"]
        server.calls.append(body | {"text": prompt, "path": self.path, "key": key})
        server.running.append(self)
        server.most_at_once = max(server.most_at_once, len(server.running))
        entry = server.script.pop(0) if server.script else server.default
        answer = entry(prompt) if callable(entry) else entry
        server.running.remove(self)
        self._reply(answer if isinstance(answer, Raw) else completion(answer))

    def _reply(self, reply: Raw) -> None:
        data = (reply.body if isinstance(reply.body, str) else json.dumps(reply.body)).encode()
        self.send_response(reply.status)
        for name, value in {"Content-Length": str(len(data)), **(reply.headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_: Any) -> None:
        pass
