"""A mirror of Firefox's registry, Argos' index and the hub, on loopback, which fails on command."""

import gzip
import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from tests.support.stand_in import ROOT

TOYS = ROOT / "tests/support/firefox"
RELEASED_MODELS = ROOT / "tests/compat/5be8a54/models"
COMMIT = "1234567890" * 4
REGISTRY, INDEX = "/db/models.json", "/argos/index.json"
FILE_KEYS = {"model": "model", "vocab": "vocab", "srcvocab": "srcVocab", "trgvocab": "trgVocab"}
FILE_KEYS["lex"] = "lexicalShortlist"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        # As a proxy, it is given a whole address.
        mirror, path = self.server, urlsplit(self.path).path
        mirror.asked.append(self.path)
        fault = mirror.next_fault(path)
        body = mirror.body_of(path)
        link = None
        if path == "/api/models" and body:
            body, link = mirror.page_of_hub(int(self.path.partition("cursor=")[2] or 0))
        if isinstance(fault, int) or body is None:
            return self.send_error(fault or 404)
        if fault == "silence":
            return mirror.goes_on.wait(60)
        if callable(fault):
            body = fault(body)
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("X-Repo-Commit", COMMIT)
        if link:
            self.send_header("Link", link)
        self.end_headers()
        if self.command == "HEAD":
            return None
        half = len(body) // 2
        self.wfile.write(body[:half])
        if fault == "pause":
            mirror.goes_on.wait(60)
        while fault == "trickle" and not mirror.goes_on.wait(0.02):
            self.wfile.write(b" ")
        return self.wfile.write(b"" if fault == "cut" else body[half:])

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


class Mirror(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.registry = {"baseUrl": self.url, "models": {}}
        self.index, self.hub, self.files, self.asked = [], {}, {}, []
        self.hub_has_list = True
        # For a part of a path, what goes wrong with each of its next requests: an HTTP status,
        # "silence", "pause", "trickle", "cut", or a function that changes the body.
        self.faults = {}
        self.goes_on = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.goes_on.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """A client that gives up on a faulty answer breaks the pipe."""

    def settings(self, *sources):
        urls = {"firefox_url": self.url + REGISTRY, "argos_url": self.url + INDEX}
        return urls | ({"sources": sources} if sources else {})

    def environment(self, folder):
        """Variables that keep a server's cache in the folder, and its hub on this mirror."""
        return {
            "XDG_CACHE_HOME": str(folder / "cache"),
            "HF_HOME": str(folder / "hub"),
            "HF_HUB_CACHE": str(folder / "hub"),
            "HF_ENDPOINT": self.url,
            "HF_HUB_OFFLINE": "0",
            "no_proxy": "127.0.0.1",
        }

    def add_firefox(self, pair, folder=None, status="Release", weights=lambda data: data):
        """Serve a toy model under any pair's name. `weights` may change its file."""
        folder = folder or TOYS / ("de-en" if pair.endswith("-en") else "en-de")
        entries = self.registry["models"].setdefault(pair, [])
        files = {}
        for file in folder.iterdir():
            if key := FILE_KEYS.get(file.name.partition(".")[0]):
                data = weights(file.read_bytes()) if key == "model" else file.read_bytes()
                files[key] = {"path": f"models/{pair}/{len(entries)}/{file.name}.gz"}
                self.files["/" + files[key]["path"]] = gzip.compress(data, 1)
                if key == "model":
                    files[key]["uncompressedHash"] = hashlib.sha256(data).hexdigest()
                    files[key]["uncompressedSize"] = len(data)
        metrics = {"flores200-plus": {"comet22": 0.867}}
        entries.insert(0, {"releaseStatus": status, "files": files, "metrics": metrics})
        return files["model"]["uncompressedHash"]

    def add_argos(self, source="en", target="de", version="1.9"):
        name = f"translate-{source}_{target}-{version}.argosmodel"
        self.files[f"/argos/{name}"] = (RELEASED_MODELS / "en_de.argosmodel").read_bytes()
        links = ["ipfs://Qm", f"https://argos-net.com/v1/{name}"]
        self.index.append(
            {"from_code": source, "to_code": target, "package_version": version, "links": links}
        )

    def add_opus(self, name, licence="apache-2.0", folder=RELEASED_MODELS / "marian"):
        name = f"Helsinki-NLP/opus-mt-{name}"
        self.hub[name] = {
            "id": name,
            "sha": COMMIT,
            "tags": ["marian", f"license:{licence}"] if licence else [],
            "siblings": [{"rfilename": file.name} for file in folder.iterdir()],
        }
        for file in folder.iterdir():
            self.files[f"/{name}/resolve/{COMMIT}/{file.name}"] = file.read_bytes()

    def page_of_hub(self, start, size=3):
        """Like a real mirror, this passes on a link to the next page that names another host."""
        models = list(self.hub.values())
        link = f'<https://hub.invalid/api/models?cursor={start + size}>; rel="next"'
        page = json.dumps(models[start : start + size]).encode()
        return page, link if start + size < len(models) else None

    def next_fault(self, path):
        due = (faults for part, faults in self.faults.items() if part in path and faults)
        return next(due, [None]).pop(0)

    def body_of(self, path):
        documents = {
            REGISTRY: self.registry,
            INDEX: self.index,
            "/api/models": list(self.hub.values()) if self.hub_has_list else None,
        }
        name = path.removeprefix("/api/models/").partition("/revision/")[0]
        document = documents.get(path, self.hub.get(name))
        return self.files.get(path) if document is None else json.dumps(document).encode()
