"""Hub models: against a stand-in hub on loopback, and with real weights."""

import hashlib
import json
import shutil
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.stand_in import ROOT, TINY
from tests.support.tiny_models import SENTENCES, serving, tiny, translate
from translator_server import loading
from translator_server.config.schema import ModelConfig
from translator_server.errors import LoadError, UnsupportedLanguageError
from translator_server.loading.hub import TIMEOUT_SECONDS
from translator_server.messages import Call, Item

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore:Recommended. pip install sacremoses"),
]

COMMIT = "1234567890" * 4
REFERENCE = "hf:owner/tiny"


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.answers.wait(60)
        if self.server.is_down:
            return self.send_error(502)
        if self.server.refusals and self.path.startswith("/api/models/"):
            return self.send_error(self.server.refusals.pop())
        files, name = self.server.files, self.path.partition("?")[0].rpartition("/")[2]
        if self.path.startswith("/api/models/owner/tiny/"):
            siblings = [{"rfilename": name} for name in files]
            body = json.dumps({"id": "owner/tiny", "sha": COMMIT, "siblings": siblings}).encode()
        elif self.path.startswith("/owner/tiny/resolve/") and name in files:
            body = files[name]
            self.server.served.add(name)
        else:
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("X-Repo-Commit", COMMIT)
        self.end_headers()
        return self.wfile.write(body if self.command == "GET" else b"")

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.files, server.served, server.refusals = {}, set(), []
        server.is_down, server.answers = False, threading.Event()
        server.answers.set()
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        yield server
        server.answers.set()
        server.shutdown()


def test_only_what_is_needed_is_downloaded_and_only_once(
    hub, monkeypatch, tmp_path, tmp_path_factory
):
    model = tiny("mbart50", tmp_path_factory)
    needed = {file.name: file.read_bytes() for file in model.path.iterdir()}
    hub.files = needed | {"pytorch_model.bin": b"", "tf_model.h5": b"", "onnx/config.json": b""}
    entry = model.entry(model=REFERENCE)
    config = ModelConfig(**entry)
    assert (
        loading.inspect(config, may_download=False).problems,
        loading.inspect(config, may_download=False).engine,
        hub.served,
    ) == ((), None, set())

    assert len(loading.inspect(config).languages.targets) == 52
    assert not any("safetensors" in name for name in hub.served)
    assert translate(tmp_path, entry, *SENTENCES)[0] == model.reference()[0]
    assert hub.served == set(needed)

    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    shutil.rmtree(tmp_path / "cache")
    loading.prepare(config)

    shutil.rmtree(tmp_path / "hub")
    program = (
        "import sys; from translator_server import loading;"
        "from translator_server.config.schema import ModelConfig;"
        f"loading.prepare(ModelConfig(**{entry!r}));"
        "assert not {'torch', 'huggingface_hub', 'transformers'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.fixture
def beside_a_lazy_hub_model(hub, tmp_path):
    folder = ROOT / "tests/compat/5be8a54/models/marian"
    hub.files = {file.name: file.read_bytes() for file in folder.iterdir()}
    return serving(tmp_path, TINY | {"source": "en", "target": "fr"}, {"model": REFERENCE})


def test_no_request_waits_for_a_hub_that_never_answers(hub, beside_a_lazy_hub_model):
    hub.answers.clear()
    with beside_a_lazy_hub_model as server:
        call = Call(deadline=time.monotonic() + TIMEOUT_SECONDS / 2)
        assert server.translate([Item("five", target="fr")], call)[0].model_id == 0


def test_a_hub_that_was_down_is_asked_again(hub, beside_a_lazy_hub_model):
    hub.is_down = True
    with beside_a_lazy_hub_model as server:
        with pytest.raises(UnsupportedLanguageError):
            server.run([{"src": "A house.", "target": "de"}])
        hub.is_down = False
        assert server.run([{"src": "A house.", "target": "de"}])[0] == ["Haus."]


def test_a_busy_hub_is_asked_again_and_then_named(hub, beside_a_lazy_hub_model):
    config = ModelConfig(id=0, model=REFERENCE)
    hub.refusals = [429] * 3
    with pytest.raises(LoadError, match=r"busy or out of order: it answers HTTP 429.*HF_TOKEN"):
        loading.prepare(config)
    hub.refusals = [503, 429]
    assert loading.inspect(config).languages.targets == ("de",)


def test_a_first_start_without_a_network_says_what_to_do(hub, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with pytest.raises(LoadError, match=r"cannot be reached.*translator-server pull"):
        loading.prepare(ModelConfig(id=0, model=REFERENCE))


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ("hf:owner/other", "Check the name"),
        (REFERENCE, "holds no safetensors"),
        ("hf:../../etc", "names no hub model"),
    ],
)
def test_a_wrong_reference_is_named(hub, reference, message):
    with pytest.raises(LoadError, match=message):
        loading.prepare(ModelConfig(id=0, model=reference))


@pytest.mark.parametrize(
    ("name", "engine"),
    [
        ("google-t5/t5-small", "ctranslate2"),
        ("google-t5/t5-small", "torch"),
        ("google/flan-t5-small", "ctranslate2"),
    ],
)
def test_real_weights_translate(name, engine, tmp_path):
    if engine == "torch":
        pytest.importorskip("transformers", reason="needs the torch extra")
    entry = {"id": 0, "model": f"hf:{name}", "engine": engine, "target": "de", "device": "cpu"}
    (text,), _ = translate(tmp_path, entry, "The house is very small.")
    assert "Haus ist sehr klein" in text
