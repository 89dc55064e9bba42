"""Bodies as clients send them: JSON in any Unicode encoding, forms and queries."""

import io

import pytest

from tests.support.protocol_servers import FORM

MULTIPART = {"Content-Type": "multipart/form-data; boundary=B"}
LATIN = {"Content-Type": "application/x-www-form-urlencoded; charset=ISO-8859-1"}


def multipart(q):
    part = b'--B\r\nContent-Disposition: form-data; name="%b"\r\n\r\n%b\r\n'
    return part % (b"q", q) + part % (b"target", b"en") + b"--B--\r\n"


def item_with(extra):
    return b'{"src": "a", "extra": %b}' % extra


def nested(depth):
    return b"[" * depth + b"0" + b"]" * depth


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-be"]
)
def test_json_is_read_in_any_unicode_encoding_whatever_its_type_says(fake_client, encoding):
    client = fake_client()
    body = '\r\n{"src": "fünf 😀", "q": "fünf 😀", "target": "en"}\r\n'.encode(encoding)
    reply = client.post("/translator/translate", data=body, headers=FORM)
    assert reply.json[0][0]["tgt"] == "fünf 😀"
    reply = client.post("/translate?source=en", data=body, headers=FORM)
    assert reply.json["translatedText"] == "fünf 😀"


@pytest.mark.parametrize(
    "extra", [nested(199), rb'"\ud83d\ude00"', b"9" * 4300], ids=["deep", "pair", "integer"]
)
def test_json_just_within_the_limits_is_accepted(fake_client, extra):
    assert fake_client().post("/translator/translate", data=item_with(extra)).status_code == 200


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "EOF while parsing a value at line 1 column 0"),
        (b'{\n"src": "a', "EOF while parsing a string at line 2 column 9"),
        ('{"src": "für"}'.encode("cp1252"), "byte 11 is not valid UTF-8. Encode it as UTF-8"),
        (item_with(b"NaN"), "expected value at line 1 column 23"),
        (item_with(b"-Infinity"), "invalid number"),
        (item_with(b"9" * 4301), "number out of range"),
        (item_with(rb'["\ud800"]'), "a string holds half of a surrogate pair"),
        (item_with(rb'{"\udc00": 1}'), "a string holds half of a surrogate pair"),
        (item_with(b'"\xed\xa0\x80"'), "byte 24 is not valid UTF-8"),
        (item_with(nested(200)), "recursion limit exceeded"),
        (item_with(nested(100_000)), "recursion limit exceeded"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_json_is_refused_with_its_cause(fake_client, body, cause):
    reply = fake_client().post("/translator/translate", data=body)
    assert (reply.status_code, reply.json["code"]) == (400, "bad_request")
    assert reply.json["error"].startswith(f"The body is not valid JSON: {cause}")


@pytest.mark.parametrize(
    ("body", "headers", "expected"),
    [
        ("q=é+%26&target=en".encode("utf-8-sig"), FORM, "é &"),
        (b"q=%E9&target=en", LATIN, "é"),
        (b"q=&target=en&format=&alternatives=", FORM, ""),
        (b"q=a&q=b&target=en", FORM, ["a", "b"]),
        (b"q%5B%5D=a&target=en", FORM, ["a"]),
        (multipart("é".encode()), MULTIPART, "é"),
    ],
)
def test_forms(fake_client, body, headers, expected):
    reply = fake_client().post("/translate?source=en", data=body, headers=headers)
    assert reply.json["translatedText"] == expected


@pytest.mark.parametrize(
    ("body", "headers", "cause"),
    [
        (b"", {}, "q: Field required"),
        (b"[]", {}, "JSON object"),
        (b'{"q": "a"', {}, "not valid JSON"),
        (b"q=%ED%A0%80&target=de", FORM, "UTF-8"),
        (b"q=\xff&target=de", FORM, "UTF-8"),
        (multipart(b"\xff"), MULTIPART, "UTF-8"),
    ],
)
def test_bad_fields_are_refused_with_their_cause(fake_client, body, headers, cause):
    reply = fake_client().post("/translate", data=body, headers=headers)
    assert reply.status_code == 400 and cause in reply.json["error"]


def test_a_form_with_too_many_texts_is_refused(fake_client):
    assert fake_client().post("/translate", data=b"q=&" * 60_000, headers=FORM).status_code == 413


def test_a_route_that_takes_no_slot_takes_only_a_small_body(fake_client):
    reply = fake_client().post("/languages", data=b" " * 20_000)
    assert reply.status_code == 413 and "16384 bytes" in reply.json["error"]


def test_a_body_of_unknown_size_is_never_cut_in_silence(fake_client):
    """This is how another WSGI server passes on a chunked body."""
    client = fake_client(limits={"max_body_bytes": 100})
    chunked = {"wsgi.input_terminated": True, "HTTP_TRANSFER_ENCODING": "chunked"}
    for size, status in [(100, 200), (101, 413), (1000, 413)]:
        body = io.BytesIO(b"source=en&target=en&q=".ljust(size, b"a"))
        reply = client.post("/translate", input_stream=body, environ_overrides=chunked)
        assert reply.status_code == status
