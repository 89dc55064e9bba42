"""A folder of pages comes out as a site that builds, and stays one."""

import re
import sys
from contextlib import nullcontext
from pathlib import Path

import pytest

from tests.support.command import edit, write, written
from tests.support.sample_files import run_program
from translator_server.errors import BadRequestError
from translator_server.files.command.site import with_source_anchors

SITE = {
    "index.md": "# Home\n\n[Steps](guide/setup.md#first-steps), [more](#more_1), ![Logo](logo.png)"
    "\n\n## More\n\n## More\n",
    "guide/setup.md": "# Set up\n\n## First *steps*\n\n[Back](../index.md#home)\n",
    "guide/_category_.json": '{"label": "Guide", "link": {"type": "generated index"}}',
    "old.md": "Old\n",
    "logo.png": "A picture",
    "form.pdf": "A download",
    "robots.txt": "Disallow: /private\n",
    "requirements.txt": "flask\n",
    "example.yml": "mode: very fast\n",
    "main.ts": "let a = 1\n",
    "empty.css": "",
    ".nojekyll": "",
    "guide/.pages": "title: Guide\n",
    ".well-known/about.json": '{"name": "The shop"}',
}


@pytest.fixture
def update(translate):
    for name, text in SITE.items():
        write(f"docs/{name}", text)
    return lambda target="de", output="de/", **flags: translate(
        "docs", target=target, output=output, **flags
    )


def test_other_files_are_copied(update):
    write("docs/.env", "KEY=secret")
    update()
    site = written("de")
    assert site.keys() == SITE.keys()
    translated = {name for name in SITE if site[name] != SITE[name]}
    assert translated == {"index.md", "guide/setup.md", "guide/_category_.json", "old.md"}
    assert '"Guide german", "link": {"type": "generated index"}' in site["guide/_category_.json"]
    update(check=True)


@pytest.mark.slow
def test_mkdocs_builds_the_site_before_and_after_an_edit(update):
    pytest.importorskip("mkdocs")
    write("mkdocs.yml", "site_name: a\ndocs_dir: de\nvalidation: {anchors: warn}\n")
    build = sys.executable, "-m", "mkdocs", "build", "--strict"
    edit("docs/old.md", "Old", "[Old](index.md#more)")
    update()
    run_program(*build, package="mkdocs")

    edit("de/guide/setup.md", "# Set up german", "# Einrichten")
    Path("docs/old.md").unlink()
    edit("docs/index.md", "## More\n", "## [Title](guide/setup.md#set-up)\n")
    edit("docs/index.md", "#more_1", "#title")
    update()
    assert "Einrichten" in written("de")["guide/setup.md"] and "old.md" not in written("de")
    run_program(*build, package="mkdocs")


@pytest.mark.parametrize(
    ("source", "translation", "expected"),
    [
        ("## The `a_b` key", "## Der Key", '## Der Key<a id="the-a_b-key"></a>'),
        ("## A & é ##", "## Und ##", '## Und<a id="a--é"></a><a id="a-e"></a> ##'),
        ("# Title\r\n\r\nA", "# Titel\r\n\r\nA", '# Titel\r\n\r\n<a id="title"></a>\r\n\r\nA'),
        ("Use\n---", "Nutzen\n---", 'Nutzen<a id="use"></a>\n---'),
        ("## Use {.wide}", "## Nutzen {.wide}", '## Nutzen<a id="use"></a> {.wide}'),
        ("## Use {#use}\n## API", "## Nutzen {#use}\n## API", "## Nutzen {#use}\n## API"),
    ],
)
def test_a_heading_keeps_the_ids_that_its_source_has(source, translation, expected):
    assert with_source_anchors(source, translation) == expected


def test_no_anchor_is_there_twice(translate):
    write("in/a.md", "[Go](#two)\n\n## One\n\n## Two\n")
    translate("in", output="out/")
    assert re.findall('id="(.*?)"', written("out")["a.md"]) == ["one", "two"]


@pytest.mark.parametrize("output", ["docs/{lang}/", "docs/{name}.{lang}"])
@pytest.mark.parametrize("has_lock", [True, False])
def test_outputs_are_never_inputs(update, output, has_lock):
    for page in "index", "laptops":
        write(f"docs/it/{page}.md", "A chapter")
    update(output=output.replace("{lang}", "de") if output.endswith("/") else output)
    write("docs/de/mine.md" if output.endswith("/") else "other.md", "Meins")
    before = written("docs")
    update(output=output)
    assert written("docs") == before
    if not has_lock:
        Path("translator.lock").unlink()
    update("fr", output.replace("{lang}", "fr"))
    french = written("docs").keys() - before.keys()
    assert any("it/laptops" in name for name in french)
    assert not any(re.search(r"\bde\b", name) for name in french)


def test_an_edited_page_is_left_alone_and_reported_until_it_is_accepted(update, capsys):
    update()
    write("de/old.md", "Alt\n")
    update()
    write("docs/old.md", "Older\n")
    edit("docs/index.md", "Home", "Start")
    for check in True, False, False:
        with pytest.raises(BadRequestError, match="1 of"):
            update(check=check)
        assert "de/old.md was not written. A person has edited it" in capsys.readouterr().err
    assert written("de")["old.md"] == "Alt\n" and "Start german" in written("de")["index.md"]
    update(accept=(Path("de/old.md"),))
    update(check=True)
    assert written("de")["old.md"] == "Alt\n"


@pytest.mark.parametrize(("word", "is_ours"), [("Red", True), ("Rot", False)])
def test_a_formatter_is_not_a_person(update, word, is_ours):
    write("docs/old.md", "* Red jam\n\n|Old oil|\n|-|\n")
    update()
    write("de/old.md", f"- {word} jam\n  german\n\n| Old oil german |\n| ----- |\n")
    write("docs/old.md", "Older\n")
    with nullcontext() if is_ours else pytest.raises(BadRequestError, match="1 of"):
        update()
    assert (written("de")["old.md"] == "Older german\n") == is_ours


@pytest.mark.parametrize("choice", [{"only": ("label",)}, {"skip": ("old.md",)}])
def test_overwrite_spares_a_page_that_is_not_chosen(update, choice):
    update()
    write("de/old.md", "Alt\n")
    update(overwrite=True, **choice)
    assert written("de")["old.md"] == "Alt\n"


def test_a_file_that_is_skipped_once_is_still_tracked(update):
    update()
    before = written("de")
    edit("docs/guide/_category_.json", "Guide", "Manual")
    update(skip=("guide/*",))
    assert written("de") == before
    update()
    assert "Manual german" in written("de")["guide/_category_.json"]


def test_a_file_that_was_copied_is_translated_once_it_is_not_skipped(update):
    update(skip=("guide/*",))
    update()
    assert all("german" in written("de/guide")[name] for name in ("_category_.json", "setup.md"))


def test_a_sites_page_may_be_updated_by_its_name(update, translate):
    update()
    write("docs/old.md", "Older\n")
    translate("docs/old.md", target="de", output="de/")
    assert written("de")["old.md"] == "Older german\n"
    update(check=True)


def test_with_no_lock_a_page_is_a_persons(update):
    write("de/old.md", "Alt\n")
    update()
    write("docs/old.md", "Older\n")
    with pytest.raises(BadRequestError, match="1 of"):
        update()
    assert written("de")["old.md"] == "Alt\n"
    update(overwrite=True)
    assert written("de")["old.md"] == "Older german\n"


def test_a_page_follows_its_source_and_outlives_it_only_if_a_person_wrote_it(update, capsys):
    update()
    write("de/old.md", "Alt\n")
    Path("docs/old.md").rename("docs/guide/new.md")
    Path("docs/logo.png").unlink()
    update()
    site = written("de")
    assert site["guide/new.md"] == "Alt\n" and not {"old.md", "logo.png"} & site.keys()
    Path("docs/guide/new.md").unlink()
    update()
    assert written("de") == site
    assert "de/guide/new.md is no longer in the source" in capsys.readouterr().err


def test_a_folder_in_another_language_is_not_taken_for_current(update):
    update()
    before = written("de")
    with pytest.raises(BadRequestError, match="failed"):
        update("fr")
    assert written("de") == before
