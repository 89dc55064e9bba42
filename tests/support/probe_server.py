"""The real server, with shorter limits and with routes that show how replies are sent.

python -m tests.support.probe_server CONFIG PORT [NAME=VALUE ...]

Each NAME is a constant of the bridge.
"""

import sys
import time
from pathlib import Path

from flask import Response, request

from translator_server.web.process import bridge, serve
from translator_server.web.protocols.opennmt import protocol as opennmt

CHUNK = b"x" * 100_000
downloads = {}
protocol = opennmt.extension(under_url_root=False)


@protocol.route("GET /download/<name>", "open")
def download(name):
    """Send `size` bytes, once the file `gate` exists, and note how the sending ended."""
    size = request.args.get("size", type=int)
    gate = Path(request.args.get("gate", "."))
    state = downloads[name] = {"asked": 0, "whole": False, "closed": False}

    def chunks():
        while not gate.exists():
            time.sleep(0.01)
        while state["asked"] < size:
            chunk = CHUNK[: size - state["asked"]]
            state["asked"] += len(chunk)
            yield chunk
        state["whole"] = True

    response = Response(chunks(), headers={"Content-Length": size})
    response.call_on_close(lambda: state.update(closed=True))
    return response


@protocol.route("GET /download/<name>/state", "open")
def download_state(name):
    return downloads.get(name, {})


@protocol.route("GET /broken", "open")
def broken():
    def chunks():
        yield b"first"
        raise ValueError(query)

    query = request.query_string
    return Response(chunks())


def build_app(*arguments, build=serve.build_app):
    app = build(*arguments)
    for endpoint in protocol.endpoints:
        endpoint.add_to(app, "")
    return app


if __name__ == "__main__":
    config, port, *constants = sys.argv[1:]
    for constant in constants:
        name, value = constant.split("=")
        assert hasattr(bridge, name)
        setattr(bridge, name, int(value))
    serve.build_app = build_app
    serve.start(config, port=int(port))
