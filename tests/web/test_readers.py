"""The readers of JSON and forms: they agree with the libraries, and no body costs them too much."""

import io
import random
import time
from urllib.parse import parse_qsl

import pytest
from werkzeug.datastructures import FileStorage
from werkzeug.test import encode_multipart

from translator_server.web.bodies import MAX_JSON_VALUES
from translator_server.web.forms import Upload, read_multipart, read_urlencoded

FORM = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data; boundary=B"
PART = b'--B\r\nContent-Disposition: form-data; name="%b"\r\n\r\n%b\r\n'
# Each is a valid request that uses most of what its reader knows.
SEEDS = [
    (
        "/translator/translate",
        "application/json",
        rb'[{"src": "a\n\u00e9", "id": " 0", "x": [1.5, {"": [10]}], "opt": {"n_best": 1}}, '
        rb'{"Src": "b"}]',
    ),
    ("/translate", "application/json", b' {"q": ["a", "b"], "source": "en", "target": "de"}'),
    ("/translate", FORM, b"q=a+%C3%A9%&q%5B%5D=b&source=en&target=de"),
    ("/v2/translate", FORM, b"text=a&ignore_tags=x,y&source_lang=en&target_lang=de"),
    ("/translate?source=en", MULTIPART, PART % (b"q", b"a") + PART % (b"target", b"de") + b"--B--"),
    (
        "/v1/chat/completions",
        "application/json",
        b'{"model": "0:en:de", "messages": [{"role": "user", "content": '
        b'[{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]}]}',
    ),
]


def assert_linear(read, seed, pumps):
    """Repeat random parts of the seed. Ten times the size would take a quadratic reader 100."""

    def seconds(start, end, size):
        data = seed[:start] + seed[start:end] * (size // (end - start)) + seed[end:]
        before = time.thread_time()
        read(data)
        return time.thread_time() - before

    draw = random.Random(0)
    for _ in range(pumps):
        start = draw.randrange(len(seed))
        end = min(len(seed), start + draw.choice([1, 1, 2, 3, 5, 8, 20, 50]))
        allowed = max(0.1, 40 * seconds(start, end, 10_000))
        # A run may be slow by chance, as when the garbage collector falls into it.
        assert any(seconds(start, end, 100_000) < allowed for _ in range(3)), seed[start:end]


@pytest.mark.slow
@pytest.mark.parametrize(("path", "content_type", "seed"), SEEDS, ids=range(len(SEEDS)))
def test_a_pumped_body_costs_in_step_with_its_size(fake_client, path, content_type, seed):
    client = fake_client({"model": "one", "source": "en", "target": "de"})

    def read(body):
        assert client.post(path, data=body, content_type=content_type).status_code < 500

    assert client.post(path, data=seed, content_type=content_type).status_code == 200
    assert_linear(read, seed, pumps=120)


def test_only_what_stands_outside_strings_counts_as_a_value(fake_client):
    client = fake_client()

    def post(extra):
        return client.post("/translator/translate", json={"src": "a", "extra": extra})

    assert post(['\\",[{' * MAX_JSON_VALUES, "\\", '"', "," * MAX_JSON_VALUES]).status_code == 200
    assert post([0] * (MAX_JSON_VALUES - 2)).status_code == 200
    refused = post(["\\", '"', *[[]] * (MAX_JSON_VALUES // 2)])
    assert refused.status_code == 413 and "JSON values" in refused.json["error"]


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        ("/translate", {"q": [1] * 1000, "target": "de"}, "q[0]: Input should be a valid string."),
        ("/v1/chat/completions", {"model": "0", "messages": [{}] * 9}, "[0].role: Field required."),
        ("/translator/translate", {"src": "", "opt": dict.fromkeys(range(101))}, "100 keys."),
        ("/translator/translate", {"src": "", "glossary": dict.fromkeys(range(10_001))}, "keys."),
    ],
)
def test_a_body_full_of_faults_is_refused_at_its_first(fake_client, path, body, cause):
    reply = fake_client().post(path, json=body)
    assert reply.status_code == 400 and f'{cause}"' in reply.text


def test_a_list_of_tags_is_bounded_also_where_it_comes_as_one_string(fake_client):
    body = {"text": "a", "target_lang": "de", "ignore_tags": "b," * 50_000}
    assert fake_client().post("/v2/translate", json=body).status_code == 413


@pytest.mark.parametrize("seed", range(10))
def test_a_long_form_is_read_as_the_library_reads_it(seed):
    draw = random.Random(seed)
    parts = ["%41", "%", "%%", "%4", "%C3%A9", "+", "%2B", "=", "é", "x"]
    text = "&".join(f"n{n}=" + "".join(draw.choices(parts, k=20_000)) for n in range(3))
    assert read_urlencoded(text.encode()) == dict(parse_qsl(text))


@pytest.mark.parametrize("seed", range(5))
def test_a_multipart_form_is_whole_wherever_its_pieces_end(seed):
    draw = random.Random(seed)
    parts = [b"\r", b"\n", b"\r\n", b"--", b"--Bound", b"\xff", b"x" * 99]
    content = b"".join(draw.choices(parts, k=3000)) + b"\r\n--Boundaryx" + b"y" * 50_000
    for size in range(16_384 - 200, 16_384):
        fields = {"q": "é" + "a" * size, "file": FileStorage(io.BytesIO(content), "ü.txt")}
        _, body = encode_multipart(fields, "Boundary")
        read = read_multipart(body, "Boundary")
        assert read == {"q": fields["q"], "file": Upload("ü.txt", content)}


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (PART % (b"q", b"a"), 400, "cut short"),
        (b"--B\r\n" + b"a: b\r\n" * 10_000, 400, "headers"),
        (PART % (b"q", b"a") * 60_000, 413, "texts at most"),
    ],
    ids=["cut", "head", "parts"],
)
def test_a_bad_multipart_form_is_refused_with_its_cause(fake_client, body, status, cause):
    reply = fake_client().post("/translate", data=body, content_type=MULTIPART)
    assert reply.status_code == status and cause in reply.json["error"]
