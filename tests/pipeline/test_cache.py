"""What one team has sent never makes another's request quicker."""

import pickle

from translator_server.glossary import Glossary

KEYS = [
    {"name": "shop", "key": "shop-old"},
    {"name": "shop", "key": "shop-new"},
    {"name": "legal", "key": "legal-key"},
    "plain-one",
    "plain-two",
]


def test_only_keys_of_one_name_share_cache_entries(fake_client, world):
    client = fake_client({"model": "one", "text": "document"}, api_keys=KEYS)

    def reaches_the_engine(key):
        world.batches.clear()
        item = {"src": "We will buy the other company."}
        reply = client.post("/translator/translate", json=item, headers={"X-API-Key": key})
        assert reply.status_code == 200
        return bool(world.batches)

    for key in ("shop-old", "legal-key", "plain-one", "plain-two"):
        assert reaches_the_engine(key)
        assert not reaches_the_engine(key)
    assert not reaches_the_engine("shop-new")


def test_a_replica_shares_no_index_between_equal_glossaries():
    ours, theirs = Glossary({"cart": "Wagen"}), Glossary({"cart": "Wagen"})

    def on_replica(glossary):
        return pickle.loads(pickle.dumps(glossary))

    assert on_replica(ours) is on_replica(ours)
    assert on_replica(ours) is not on_replica(theirs)
