"""The app on loopback, in the test's own process, which spares the start of another."""

import json
import threading
from contextlib import closing, contextmanager

from werkzeug.serving import make_server

from benchmarks.servers import Server
from translator_server import TranslationServer
from translator_server.web.app import URL_ROOT, build_app


@contextmanager
def threaded_server(config, folder, url_root=URL_ROOT, port=0):
    """Serve a config's content. Its file and its store go into the folder."""
    (folder / "conf.json").write_text(json.dumps(config | {"data_dir": str(folder / "data")}))
    with closing(TranslationServer()) as models:
        models.start(folder / "conf.json")
        listener = make_server("127.0.0.1", port, build_app(models, url_root), threaded=True)
        thread = threading.Thread(target=listener.serve_forever, args=[0.01])
        thread.start()
        try:
            yield Server(process=None, port=listener.port, log=None)
        finally:
            listener.shutdown()
            thread.join()
