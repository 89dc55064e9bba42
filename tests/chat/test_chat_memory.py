"""A chat model gets what a memory lacks, with the nearest entries as examples."""


def test_a_near_match_is_an_example_and_never_the_translation(serve, endpoint):
    client = serve()
    memory_id = client.http.post("/translator/memories", json={"name": "a"}).json["memory_id"]
    pair = {
        "source": "en",
        "target": "de",
        "src": "The red car is here.",
        "tgt": "Der Wagen ist da.",
    }
    client.http.post(f"/translator/memories/{memory_id}/segments", json=pair)

    text, _ = client.translate("The red car is here. The red house is here.", memory_id=memory_id)
    assert text == "Der Wagen ist da. Das rote Haus ist hier."
    (prompt,) = endpoint.prompts
    assert pair["src"] in prompt and pair["tgt"] in prompt
