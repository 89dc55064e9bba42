"""Chat models: `speed` against a scripted endpoint, and `real` against llama-server.

    python -m benchmarks.chat speed
    python -m benchmarks.chat real ENGLISH PORTUGUESE

`real` needs `llama-server` on the PATH, and `pip install gguf`. It translates a text, a page, a
Word file and a PO file with Granite, and fails if one loses a placeholder. Then it evaluates the
first lines of the two files. Firefox's model is the fallback.
"""

import argparse
import io
import json
import re
import tempfile
import time
from contextlib import closing
from pathlib import Path

import docx
from werkzeug.datastructures import FileStorage
from werkzeug.test import encode_multipart

from benchmarks.real_firefox import model_folder
from benchmarks.servers import Server, free_port, running, translator_server
from tests.support.chat_endpoint import ChatEndpoint, in_german
from translator_server import cli
from translator_server.telemetry import metrics

SENTENCES, CONCURRENCY, LATENCY = 1000, 16, 0.2
TEXT = """Hello {name}, your order is ready. Please pay 25 euros by 3 March.

What is the capital of France? Write to help@example.org if you have {count} questions.
"""
PAGE = """<h1>Your booking</h1>
<p>Click <b>Save</b> to keep {count} files. Read <a href="/terms">our terms</a> before you go.</p>
<p>The <em>small red</em> button stops the <code>backup</code> service.</p>
"""
PO = r"""msgid ""
msgstr "Content-Type: text/plain; charset=UTF-8\n"

#. A button on a hotel's front page.
msgid "Check in"
msgstr ""

#, c-format
msgid "Could not open %s because the disk is full."
msgstr ""

#, python-format
msgid "%(user)s sent you <b>%(count)d</b> messages."
msgstr ""
"""
# Matches what has to come back, such as `{name}`, `%(user)s`, a tag or an address.
PLACEHOLDER = re.compile(r"\{\w+\}|%(?:\(\w+\))?[sd]|<[^<>]+>|\w+@example\.org")


def speed() -> None:
    def slowly(prompt: str) -> str:
        time.sleep(LATENCY)
        return in_german(prompt)

    sentences = [f"The red house has {number} rooms for the car." for number in range(SENTENCES)]
    text = "\n\n".join(" ".join(sentences[at : at + 5]) for at in range(0, SENTENCES, 5))
    with closing(ChatEndpoint()) as endpoint:
        endpoint.default = slowly
        with translator_server({"models": [endpoint.entry(concurrency=CONCURRENCY)]}) as server:
            started = time.monotonic()
            _translate_file(server, "a.txt", text.encode(), "de")
            seconds = time.monotonic() - started
    ideal = SENTENCES * LATENCY / CONCURRENCY
    print(f"{len(endpoint.calls)} calls, {endpoint.most_at_once} at once, on a server's first use")
    print(f"{seconds:.2f} s, which is {seconds / ideal:.2f} times the ideal {ideal:.2f} s")


def real(sources: Path, references: Path, lines: int) -> None:
    from benchmarks.granite import model_file

    port = free_port()
    flags = f"--host 127.0.0.1 --port {port} -c 2048 -np 1 -t 1 --cache-ram 0 --offline --no-ui"
    chat = {"name": "llm", "model": "chat:granite", "url": f"http://127.0.0.1:{port}/v1"}
    local = {"name": "firefox", "model": str(model_folder("en-pt")), "source": "en", "target": "pt"}
    config = {"models": [chat | {"languages": ["en", "pt"], "concurrency": 1}, local]}
    with running(["llama-server", "-m", model_file(), *flags.split()], port, "/health"):
        with translator_server(config) as server:
            _translate_each_kind(server)
            print(_counts(server.call("GET", "/translator/metrics").body))
        with tempfile.TemporaryDirectory() as folder:
            paths = [Path(folder, name) for name in ("sources", "references", "conf.json")]
            for given, path in zip((sources, references), paths, strict=False):
                path.write_bytes(b"".join(given.read_bytes().splitlines(keepends=True)[:lines]))
            paths[2].write_text(json.dumps(config))
            first, second, config_file = map(str, paths)
            cli.main(["evaluate", first, second, "-c", config_file, "--source=en", "--target=pt"])
            print(_counts(metrics.exposition([])))


def _translate_each_kind(server: Server) -> None:
    document, word_file = docx.Document(), io.BytesIO()
    paragraph = document.add_paragraph("Dear {name}, the ")
    paragraph.add_run("new contract").bold = True
    paragraph.add_run(" starts on Monday. Please sign it today.")
    document.save(word_file)
    files = {"a.txt": TEXT.encode(), "a.html": PAGE.encode(), "a.po": PO.encode()}
    for name, data in (files | {"a.docx": word_file.getvalue()}).items():
        source = _readable(name, data, "msgid")
        translation = _readable(name, _translate_file(server, name, data, "pt"), "msgstr")
        print(translation, end="\n\n")
        if sorted(PLACEHOLDER.findall(source)) != sorted(PLACEHOLDER.findall(translation)):
            raise SystemExit(f"{name} has lost or gained a placeholder.")


def _readable(name: str, data: bytes, po_keyword: str) -> str:
    if name.endswith(".docx"):
        runs = docx.Document(io.BytesIO(data)).paragraphs[0].runs
        return "".join(f"<b>{run.text}</b>" if run.bold else run.text for run in runs)
    if name.endswith(".po"):
        return "\n".join(re.findall(rf'{po_keyword} ((?:".*"\n)+)', data.decode())[1:])
    return data.decode()


def _translate_file(server: Server, name: str, data: bytes, target: str) -> bytes:
    file = FileStorage(io.BytesIO(data), name)
    boundary, body = encode_multipart({"file": file, "id": "llm", "source": "en", "target": target})
    headers = {"Content-Type": f"multipart/form-data; boundary={boundary}"}
    reply = server.call("POST", "/translator/translate_file", body, headers)
    if reply.status != 200:
        raise SystemExit(reply.body.decode())
    warnings = json.loads(reply.headers.get("X-Translation-Warnings", "{}"))
    print(f"{name}, with the warnings {warnings.get('warning_counts', {})}")
    return reply.body


def _counts(exposition: bytes) -> str:
    found = re.findall(
        r'_(sentences|retries|fallbacks)_total\{model="llm"\} (\d+)', exposition.decode()
    )
    return "Granite: " + ", ".join(f"{count} {name}" for name, count in found)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("speed")
    with_llama = commands.add_parser("real")
    with_llama.add_argument("files", nargs=2, type=Path)
    with_llama.add_argument("--lines", type=int, default=20)
    options = parser.parse_args()
    if options.command == "speed":
        speed()
    else:
        real(options.files[0], options.files[1], options.lines)
