"""The real server and real weights, on a GPU."""

import pytest

from benchmarks.servers import translator_server

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("engine", [None, "torch"])
def test_a_model_moves_to_the_gpu_and_back(engine):
    if engine:
        pytest.importorskip("transformers", reason="needs the 'torch' extra")
    entry = {"model": "hf:google-t5/t5-small", "target": "de", "engine": engine, "load": True}
    with translator_server({"models": [entry | {"cache_size": 0}]}) as server:
        for route, state, device in [
            ("to_gpu/0", "ready", "cuda:0"),
            ("to_cpu/0", "parked", "cuda:0"),
            ("to_cpu/0?stay=true", "ready", "cpu"),
        ]:
            assert server.call("POST", f"/translator/{route}").status == 200
            (model,) = server.call("GET", "/translator/models").json
            assert (model["state"], model["device"]) == (state, device)
            items = [
                {"src": "The house is <b>wonderful</b>.", "format": "html", "opt": {"beam_size": n}}
                for n in (1, 4)
            ]
            reply = server.call("POST", "/translator/translate", items).json
            assert [each["tgt"] for each in reply[0]] == ["Das Haus ist <b>wunderbar</b>."] * 2
