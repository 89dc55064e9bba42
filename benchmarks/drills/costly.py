"""Small requests that could cost much time or memory. Each must be answered or clearly refused."""

import contextlib
import json
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from benchmarks.drills.watch import (
    SCALES,
    T5,
    TRANSLATE,
    Drill,
    Outcome,
    seconds_until_idle,
    watched,
)
from benchmarks.long_document import word_file
from benchmarks.servers import Server, translator_server

DEADLINE_SECONDS = 30
# Work that nobody waits for any more must stop within this time.
MAX_ABANDONED_SECONDS = 1
RAW_MODEL = 1
GLOSSARY_MODEL = 2
CONFIG = {
    "models": [
        T5,
        {**T5, "text": "raw"},
        {**T5, "glossary": {f"term{number}": f"Begriff{number}" for number in range(10_000)}},
    ]
}
_FORM = "application/x-www-form-urlencoded"
_MULTIPART = "multipart/form-data; boundary=B"
_PART = b'--B\r\nContent-Disposition: form-data; name="q"\r\n\r\n'
_LONGEST_SEARCH = {"min_length": 1024, "max_length": 4096, "max_length_ratio": 0}


@dataclass(frozen=True)
class Input:
    # Makes the body at a scale. Bytes are sent as they are, and anything else as JSON.
    make: Callable[[int], object]
    path: str = TRANSLATE
    content_type: str = "application/json"
    # The request is honest work that may take longer than its deadline.
    may_time_out: bool = False


def _marks(count: int) -> str:
    """Combining marks in the order that is slowest to normalise."""
    return "\u0f72" * count + "\u0f71" * count


def _filled(start: bytes, unit: bytes, end: bytes) -> Callable[[int], bytes]:
    """A body that is just under the default limit at ten times its size."""
    return lambda scale: start + unit * (scale * 520_000 // len(unit)) + end


def _keys(count: int) -> dict[str, int]:
    return dict.fromkeys(map(str, range(count)), 1)


def _upload(name: str, make: Callable[[int], bytes]) -> Input:
    """A file that is near the limits on files at ten times its size."""
    head = f'--B\r\nContent-Disposition: form-data; name="file"; filename="{name}"\r\n\r\n'.encode()
    return Input(
        lambda scale: head + make(scale) + b"\r\n--B--\r\n",
        f"{TRANSLATE}_file",
        _MULTIPART,
        may_time_out=True,
    )


_CHAT = "/v1/chat/completions"
INPUTS = {
    "link_definition": Input(lambda n: {"src": "[a]: " + "." * 20_000 * n + " x"}),
    "combining_marks": Input(lambda n: {"src": "I have " + _marks(20_000 * n)}),
    "marks_in_glossary": Input(lambda n: {"src": "a house", "glossary": {"a": _marks(20_000 * n)}}),
    "long_term": Input(lambda n: {"src": "a\n" * 5000 * n, "glossary": {"a": "x" * 300_000 * n}}),
    "ranks_of_text": Input(lambda n: {"src": "\x7f" * 1_000_000 * n, "opt": {"n_best": 32}}),
    "ranks_of_items": Input(
        lambda n: [{"src": ""}] * (50_000 * n - 1) + [{"src": "Hi.", "opt": {"n_best": 32}}]
    ),
    "most_ranks_allowed": Input(
        lambda n: [{"src": ""}] * 640 * n + [{"src": "Hi.", "opt": {"n_best": 32}}]
    ),
    "escaped_reply": Input(lambda n: {"src": "\x7f" * 520_000 * n}),
    "ignore_tags": Input(
        lambda n: {
            "text": ["<p>Hello.</p>"] * 2000 * n,
            "target_lang": "de",
            "source_lang": "en",
            "tag_handling": "xml",
            "ignore_tags": [f"tag{number}" for number in range(5000 * n)],
        },
        "/v2/translate",
    ),
    "own_terms": Input(
        lambda n: [
            {"src": "The house.", "id": GLOSSARY_MODEL, "glossary": {f"own{number}": "eigen"}}
            for number in range(1500 * n)
        ]
    ),
    "auto_items": Input(
        lambda n: [{"src": "The house is red.", "source": "auto"}] * 50_000 * n, may_time_out=True
    ),
    "long_entity": Input(lambda n: {"src": "Hello &#" + "9" * 4301 * n + ";", "source": "auto"}),
    "short_lines": Input(lambda n: {"src": "Go.\n" * 9_999 * n}),
    "empty_lists": Input(_filled(b'{"src": "Hi.", "x": [', b"[],", b"0]}")),
    "most_lists_allowed": Input(lambda n: {"src": "Hi.", "x": [[[[[]]]]] * 9_900 * n}),
    "long_integers": Input(_filled(b'{"src": "Hi.", "x": [', b"9" * 4300 + b",", b"0]}")),
    "many_keys": Input(lambda n: {"src": "Hi.", **_keys(45_000 * n)}),
    "many_options": Input(lambda n: {"src": "Hi.", "opt": _keys(45_000 * n)}),
    "faulty_terms": Input(lambda n: {"src": "Hi.", "glossary": _keys(45_000 * n)}),
    "faulty_items": Input(lambda n: [{"src": 1, "id": [], "ref": 1, "opt": 1}] * 5000 * n),
    "faulty_texts": Input(lambda n: {"q": [1] * 49_000 * n, "target": "de"}, "/translate"),
    "faulty_messages": Input(lambda n: {"model": "0", "messages": [{}] * 24_000 * n}, _CHAT),
    "percent_signs": Input(_filled(b"target=en&source=en&q=", b"%", b""), "/translate", _FORM),
    "escaped_form": Input(
        _filled(b"target=en&source=en&q=", b"%E4%B8%80", b""), "/translate", _FORM
    ),
    "short_strings": Input(_filled(b'{"src": "Hi.", "x": [', b'"ab"', b"]}")),
    "tag_commas": Input(
        _filled(b"target_lang=de&text=Hi.&ignore_tags=", b"ab,", b""), "/v2/translate", _FORM
    ),
    "many_parts": Input(_filled(b"", _PART + b"a\r\n", b"--B--"), "/translate", _MULTIPART),
    "part_head": Input(_filled(b"--B\r\n", b"a:b\r\n", b"\r\n--B--"), "/translate", _MULTIPART),
}
_LONG_STYLE = f'<w:rPr><w:b w:val="{"1" * 10**5}"/></w:rPr>'
# The soak leaves these out, because they take minutes where they have no deadline.
FILES = {
    "empty_paragraphs": _upload("a.docx", lambda n: word_file("<w:p/>" * 10**6 * n)),
    "endless_string": _upload("a.json", lambda n: b'["' + b"\\" * 4_800_000 * n + b'"]'),
    "empty_objects": _upload("a.json", lambda n: b"[" + b"{}," * 1_600_000 * n + b"0]"),
    "repeated_style": _upload(
        "a.docx", lambda n: word_file(f"<w:p><w:r>{_LONG_STYLE}{'<w:br/>' * 10**4 * n}</w:r></w:p>")
    ),
    "xml_comments": _upload("a.xlf", lambda n: b"<a>" + b"<!---->" * 700_000 * n + b"</a>"),
}


def encoded(body: object) -> bytes:
    if isinstance(body, bytes):
        return body
    return json.dumps(body, ensure_ascii=False, separators=(",", ":")).encode()


def send(server: Server, given: Input, body: bytes, deadline: float = DEADLINE_SECONDS) -> int:
    """Return the status. A refusal that names no cause, or a lost connection, gives 599."""
    headers = {"Content-Type": given.content_type, "X-Request-Timeout": str(deadline)}
    try:
        reply = server.call("POST", given.path, body, headers)
    except OSError:
        return 599
    is_clear = reply.status == 200 or b'"error"' in reply.body or b'"message"' in reply.body
    return reply.status if is_clear else 599


def _judged(server: Server, label: str, given: Input, bodies: Iterable[bytes]) -> Outcome:
    statuses = Counter[int]()
    longest = 0.0
    with watched(server, {}) as watch:
        for body in bodies:
            started = time.monotonic()
            statuses[send(server, given, body)] += 1
            longest = max(longest, time.monotonic() - started)
        watch.text = f"{label}: {dict(statuses)} in {longest:.1f} s"
    allowed = {504} if given.may_time_out else set()
    watch.require(all(each < 500 or each in allowed for each in statuses), "it failed")
    return watch.require(longest < DEADLINE_SECONDS + 2, "it passed its deadline")


@contextlib.contextmanager
def _warm_server() -> Iterator[Server]:
    """Each input has a new server, so that no memory that an earlier one freed hides its own."""
    with translator_server(CONFIG) as server:
        server.call("POST", TRANSLATE, [{"src": "The house is red.", "source": "auto"}])
        yield server


def _drill(given: Input, lines: Sequence[str]) -> Iterator[Outcome]:
    with _warm_server() as server:
        for scale in SCALES:
            yield _judged(server, f"x{scale}", given, [encoded(given.make(scale))])


def unknown_characters(lines: Sequence[str]) -> Iterator[Outcome]:
    """Each text is 1 MB but one token, and differs from the others. The cache must weigh it."""
    given = Input(
        lambda number: {"src": "\u4e00" * 333_000 + chr(0x4E01 + number), "id": RAW_MODEL}
    )
    with _warm_server() as server:
        for scale in SCALES:
            bodies = (encoded(given.make(number)) for number in range(200 * scale))
            yield _judged(server, f"{200 * scale} requests", given, bodies)


@contextlib.contextmanager
def long_searches(server: Server, lines: Sequence[str], beam: int = 32) -> Iterator[None]:
    """A client for each line asks for the longest search that there is, and hangs up at the end."""
    with contextlib.ExitStack() as connections:
        for line in lines:
            connection = connections.enter_context(contextlib.closing(server.connect()))
            item = {"src": line, "opt": _LONGEST_SEARCH | {"n_best": beam}}
            connection.request("POST", TRANSLATE, encoded(item))
        yield


def abandoned_beams(lines: Sequence[str]) -> Iterator[Outcome]:
    with _warm_server() as server:
        for beam, clients in [(32, 2), (32, 20), (4, 20), (1, 20)]:
            with watched(server, {}) as watch, long_searches(server, lines[:clients], beam):
                time.sleep(12)
            # The watcher's lines would keep the server busy, so this round has none.
            with long_searches(server, lines[:clients], beam):
                time.sleep(3)
            idle = seconds_until_idle(server)
            watch.text = f"{clients} at beam {beam}: idle {idle:.1f} s after they left{watch.text}"
            yield watch.require(idle < MAX_ABANDONED_SECONDS, "the work went on")


DRILLS: dict[str, Drill] = {
    name: partial(_drill, given) for name, given in (INPUTS | FILES).items()
}
DRILLS |= {drill.__name__: drill for drill in (unknown_characters, abandoned_beams)}
