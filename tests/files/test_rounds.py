"""Random rounds of edits, corrections and runs. Nothing gets stale, and no correction is lost.

Each text has a word of its own, such as `Xab`, by which its translation is known in any format.
"""

import csv
import io
import json
import plistlib
import random
import re
import string
from itertools import product
from pathlib import Path
from xml.etree import ElementTree

import javaproperties
import polib
import pytest
import yaml

from tests.support.command import write
from tests.support.sample_files import (
    SAMPLES,
    android,
    members,
    qt,
    xcstrings,
    xliff_1,
    xliff_2,
    zipped,
)
from translator_server.errors import BadRequestError
from translator_server.files.kinds import KINDS

ROUNDS = 200
# This many files are edited in a round, in turn.
FILES_A_ROUND = 3


def each(template, strings):
    return "".join(template.format(key, text) for key, text in strings.items())


def in_xml(data, element, key, text):
    found = ElementTree.fromstring(data).iterfind(f".//{{*}}{element}")
    return {one.get(key) or one.findtext(key): one.findtext(text) for one in found}


def tree(strings, texts):
    """Some keys are nested, and each element of the list is an object with a number."""
    nested = {key: text for key, text in strings.items() if key.endswith("a")}
    flat = {key: text for key, text in strings.items() if key not in nested}
    items = [{"name": text, "size": len(text)} for text in texts]
    return flat | ({"in": nested} if nested else {}) | {"list": items}


def from_tree(root):
    items = root.pop("list")
    return root.pop("in", {}) | root, [item["name"] for item in items]


def table(delimiter):
    def build(_, texts):
        rows = (f"{ord(text[-1])}{delimiter}{text}\r\n" for text in texts)
        return f"1{delimiter}2\r\n" + "".join(rows)

    def read(data):
        return {}, [row[1] for row in csv.reader(io.StringIO(data), delimiter=delimiter)][1:]

    return build, read


def build_android(strings, texts):
    items = "".join(f"\n    <item>{text}</item>" for text in texts)
    array = f'  <string-array name="list">{items}\n  </string-array>'
    return android(each('  <string name="{}">{}</string>\n', strings) + array)


def read_android(data):
    items = [item.text for item in ElementTree.fromstring(data).iter("item")]
    return in_xml(data, "string", "name", "."), items


def build_xcstrings(strings):
    units = {key: {"stringUnit": {"state": "new", "value": text}} for key, text in strings.items()}
    return xcstrings({key: {"localizations": {"en": unit}} for key, unit in units.items()})


def read_xcstrings(data):
    strings = json.loads(data)["strings"].items()
    return {key: one["localizations"]["de"]["stringUnit"]["value"] for key, one in strings}


def flat(build, read):
    return lambda strings, _: build(strings), lambda data: (read(data), None)


FORMAT_KEY = "NSStringLocalizedFormatKey"
JSON = lambda *both: json.dumps(tree(*both), indent=2), lambda data: from_tree(json.loads(data))
# Each kind has a way to write keyed strings and a list of texts, and a reader that is not ours.
KEYED = {
    "JSON": JSON,
    "ARB": JSON,
    "YAML": (
        lambda *both: yaml.safe_dump({"en": tree(*both)}, sort_keys=False),
        lambda data: from_tree(yaml.safe_load(data)["de"]),
    ),
    "Android": (build_android, read_android),
    "CSV": table(";"),
    "TSV": table("\t"),
    "PO": flat(
        lambda strings: each('msgctxt "{}"\nmsgid "{}"\nmsgstr ""\n\n', strings),
        # An old entry may stay beside the new one of its context.
        lambda data: {(entry.msgctxt, entry.msgid): entry.msgstr for entry in polib.pofile(data)},
    ),
    "XLIFF": flat(
        lambda s: xliff_1(each('<trans-unit id="{}"><source>{}</source></trans-unit>\n', s)),
        lambda data: in_xml(data, "trans-unit", "id", "{*}target"),
    ),
    "XLIFF 2": flat(
        lambda s: xliff_2(each('<unit id="{}"><segment><source>{}</source></segment></unit>\n', s)),
        lambda data: in_xml(data, "unit", "id", ".//{*}target"),
    ),
    "Qt": flat(
        lambda s: qt(each('<message id="{}"><source>{}</source><translation/></message>\n', s)),
        lambda data: in_xml(data, "message", "id", "translation"),
    ),
    "xcstrings": flat(build_xcstrings, read_xcstrings),
    "strings": flat(
        lambda strings: each('/* A note. */\n"{}" = "{}";\n\n', strings),
        lambda data: dict(re.findall(r'(?m)^"(.*)" = "(.*)";$', data)),
    ),
    "stringsdict": flat(
        lambda s: plistlib.dumps({key: {FORMAT_KEY: text} for key, text in s.items()}).decode(),
        lambda data: {key: one[FORMAT_KEY] for key, one in plistlib.loads(data.encode()).items()},
    ),
    "properties": flat(lambda s: each("# A note.\n{}={}\n", s), javaproperties.loads),
    "resx": flat(
        lambda s: "<root>\n" + each('<data name="{}"><value>{}</value></data>\n', s) + "</root>",
        lambda data: in_xml(data, "data", "name", "value"),
    ),
}
# Beside pages, a PDF is only copied.
PAGES = [kind.name for kind in KINDS if not kind.merges and kind.name != "PDF"]


class File:
    def __init__(self, kind, chance, words):
        self.kind, self.chance, self.words = kind, chance, words
        self.sample = SAMPLES[kind.removesuffix(" 2")]
        self.source = Path("in", kind, "strings" + Path(self.sample.name).suffix)
        self.output = Path("out", *self.source.parts[1:])

    def new_text(self):
        return f"Press {next(self.words)}"


class Strings(File):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.build, self.read = KEYED[self.kind]
        self.strings = {next(self.words).lower(): self.new_text() for _ in range(3)}
        self.texts = [self.new_text() for _ in range(3)]
        # This maps a source text to a person's translation of it.
        self.corrections = {}
        # These texts have new keys, to which the format cannot carry a correction.
        self.left_behind = set()
        write(self.source, self.build(self.strings, self.texts))

    def change(self):
        chance = self.chance
        if chance.random() < 0.5:
            self.correct()
        for _ in range(chance.randrange(3)):
            pairs = list(self.strings.items())
            self.edit(pairs, lambda key=None: (key or next(self.words).lower(), self.new_text()))
            self.strings = dict(pairs)
            self.edit(self.texts, lambda _=None: self.new_text())
        if chance.random() < 0.3:
            text = self.strings.pop(chance.choice(list(self.strings)))
            self.strings[next(self.words).lower()] = text
            if self.kind in ("PO", "Qt", "xcstrings"):
                self.left_behind.add(text)
        write(self.source, self.build(self.strings, self.texts))

    def edit(self, things, new):
        place = self.chance.randrange(len(things))
        match self.chance.choice(["add", "add", "reword", "remove", "shuffle"]):
            case "add":
                things.insert(self.chance.randint(0, len(things)), new())
            case "reword":
                things[place] = new(things[place][0])
            case "remove" if len(things) > 1:
                del things[place]
            case "shuffle":
                self.chance.shuffle(things)

    def correct(self):
        data = self.output.read_bytes().decode()
        ours = [text for text in (*self.strings.values(), *self.texts) if f"{text} german" in data]
        for text in self.chance.sample(ours, min(len(ours), 2)):
            if text not in self.corrections:
                self.corrections[text] = f"Mine {next(self.words)}"
                self.left_behind.discard(text)
                data = data.replace(f"{text} german", self.corrections[text])
        write(self.output, data)

    def verify(self, lock):
        data = self.output.read_bytes().decode()
        strings, texts = self.read(data)
        if texts is not None:
            assert texts == [self.corrections.get(text, f"{text} german") for text in self.texts]
        for key, text in self.strings.items() if "SV" not in self.kind else ():
            right = {self.corrections.get(text, f"{text} german")}
            right |= {f"{text} german"} if text in self.left_behind else set()
            assert strings.pop((key, text) if self.kind == "PO" else key) in right
        assert set(strings.values()) <= set(self.corrections.values())
        assert all(each in data or each in lock for each in self.corrections.values())


class Page(File):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.is_edited = self.is_in_conflict = False
        self.reword()

    def replaced(self, data, old, new):
        if not self.sample.is_zip:
            return data.replace(old.encode(), new.encode())
        return zipped({k: v.replace(old.encode(), new.encode()) for k, v in members(data).items()})

    def reword(self):
        word = next(self.words)
        write(self.source, self.replaced(self.sample.data, "overdue", word))
        self.is_in_conflict = self.is_edited
        # The output is to have this word.
        self.word = self.word if self.is_edited else word

    def change(self):
        if self.is_in_conflict or self.chance.random() < 0.2:
            self.output.unlink()
            self.is_edited = False
            self.reword()
            return
        if self.chance.random() < 0.4:
            old, self.word, self.is_edited = self.word, next(self.words), True
            write(self.output, self.replaced(self.output.read_bytes(), old, self.word))
        if self.chance.random() < 0.5:
            self.reword()

    def verify(self, _):
        assert self.word in self.sample.read(self.output.read_bytes())


def test_every_kind_of_keyed_strings_takes_part():
    assert {kind.name for kind in KINDS if kind.merges} <= KEYED.keys()


@pytest.mark.slow
def test_no_translation_gets_stale_and_no_correction_is_lost(translate, capsys):
    chance = random.Random(29)
    words = ("X" + "".join(letters) for letters in product(string.ascii_lowercase, repeat=4))
    files = [Strings(kind, chance, words) for kind in KEYED]
    files += [Page(kind, chance, words) for kind in PAGES]
    translate("in", target="de", output="out/")
    for number in range(ROUNDS):
        changed = [files[(number * FILES_A_ROUND + at) % len(files)] for at in range(FILES_A_ROUND)]
        for file in changed:
            file.change()
        conflicts = sum(isinstance(file, Page) and file.is_in_conflict for file in files)
        capsys.readouterr()
        if conflicts:
            with pytest.raises(BadRequestError, match=f"^{conflicts} of"):
                translate("in", target="de", output="out/")
            assert capsys.readouterr().err.count("A person has edited it") == conflicts
        else:
            translate("in", target="de", output="out/")
        lock = Path("translator.lock").read_text()
        for file in files if number == ROUNDS - 1 else changed:
            file.verify(lock)
