"""The second run of `translate`: what the lock knows, and what is done about it."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import polib
import pytest
import yaml

from tests.support.command import edit, write, written
from tests.support.sample_files import android, run_program, xcstrings
from translator_server.errors import BadRequestError, ConfigError
from translator_server.files.command import lock


@pytest.fixture
def update(translate):
    """Write en.json if given its strings, translate it, and return the German."""

    def run(strings=None, **flags):
        if strings is not None:
            write("en.json", json.dumps(strings, indent=2))
        translate("en.json", target="de", output="{lang}.json", **flags)
        return json.loads(Path("de.json").read_text())

    return run


def times():
    return {path: path.stat().st_mtime_ns for path in Path().rglob("*")}


@pytest.mark.parametrize("suffix", ["json", "yml"])
def test_keys_come_and_go_among_a_plurals_forms_and_its_correction_stays(translate, suffix):
    texts = {"a_one": "{{count}} day", "a_other": "{{count}} days", "b": "Go", "c": "Stop"}
    dump = json.dumps if suffix == "json" else partial(yaml.safe_dump, sort_keys=False)
    output = Path(f"de.{suffix}")
    for keys in ("a_one b a_other", "a_one a_other", "b a_one c a_other", "a_one b a_other"):
        write(f"en.{suffix}", dump({key: texts[key] for key in keys.split()}))
        translate(f"en.{suffix}", target="de", output=str(output))
        write(output, output.read_text().replace("day german", "Tag"))
        expected = {key: f"{texts[key]} german" for key in keys.split()}
        assert yaml.safe_load(output.read_text()) == expected | {"a_one": "{{count}} Tag"}
    assert "replaced" not in Path("translator.lock").read_text()


@pytest.mark.parametrize(
    ("suffix", "source"),
    [
        ("json", '{"old_one": "{{count}} day", "old_other": "{{count}} days"}'),
        ("yml", "old:\n  a:\n    one: '%{count} day'\n    other: '%{count} days'\n"),
    ],
)
def test_a_plurals_correction_follows_its_new_key(translate, suffix, source):
    run = partial(translate, f"en.{suffix}", target="fr", output=f"fr.{suffix}")
    write(f"en.{suffix}", source)
    run()
    edit(f"fr.{suffix}", "days french", "jours")
    corrected = Path(f"fr.{suffix}").read_text()
    edit(f"en.{suffix}", "old", "new")
    run()
    assert Path(f"fr.{suffix}").read_text() == corrected.replace("old", "new")
    run(check=True)


def test_a_pattern_may_name_a_plural_by_the_key_of_a_form(update):
    strings = {"in": {"a_one": "Day", "a_other": "Days"}, "b": "Go"}
    assert update(strings, skip=("in.a_one",)) == strings | {"b": "Go german"}


def test_a_key_comes_and_goes_among_rails_forms_and_their_correction_stays(translate):
    for label in ("", "  label: Days\n", "", "  label: Days\n"):
        write("en.yml", f"a:\n  one: '%{{count}} day'\n{label}  other: '%{{count}} days'\n")
        translate("en.yml", target="de", output="de.yml")
        if "Tag" not in (text := Path("de.yml").read_text()):
            assert not label
            write("de.yml", text.replace("day german", "Tag"))
        forms = {"one": "%{count} Tag", "other": "%{count} days german"}
        expected = forms | ({"label": "Days german"} if label else {})
        assert yaml.safe_load(Path("de.yml").read_text()) == {"a": expected}
    assert "replaced" not in Path("translator.lock").read_text()


def test_a_plural_that_is_reworded_as_it_gains_a_neighbour_is_translated_anew(update):
    update({"a": {"one": "{{count}} day", "other": "{{count}} days"}})
    result = update({"a": {"one": "{{count}} week", "b": "Go", "other": "{{count}} weeks"}})
    assert result["a"]["other"] == "{{count}} weeks german"


def test_our_translation_goes_once_a_string_is_marked_as_not_for_translation(translate):
    for mark, text in [("", "Shop german"), (' translatable="false"', "Shop")]:
        write("en.xml", android(f'<string name="a"{mark}>Shop</string>'))
        translate("en.xml", target="de", output="de.xml")
        assert f">{text}<" in Path("de.xml").read_text()


def test_a_later_run_with_only_leaves_a_translated_heading(translate):
    write("en.csv", "id,name\n1,Red chair\n")
    translate("en.csv", target="de", output="de.csv")
    translate("en.csv", target="de", output="de.csv", only=("name",), check=True)


def test_a_string_that_gains_a_singular_gains_it_in_the_output(update):
    update({"a": "Day", "a_other": "Days"})
    assert update({"a_one": "One day", "a_other": "Days"})["a_one"] == "One day german"


DAYS = {"one": "{{count}} day", "other": "{{count}} days"}


@pytest.mark.parametrize(
    "shaped",
    [
        lambda forms: {f"a_{name}": text for name, text in forms.items()},
        lambda forms: {"a": forms},
        lambda forms: {"a": forms | {"label": "Go"}},
    ],
)
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({"zero": "No days"} | DAYS, {"one": "{{count}} week"}),
        (DAYS, {"other": "Weeks"}),
        ({"one": "Day", "other": "Days"}, {"other": "Weeks"}),
        ({"one": "{{count}} week"}, DAYS),
        ({"other": "Weeks"}, DAYS),
    ],
)
def test_our_forms_are_renewed_when_they_become_a_plural_or_stop_being_one(
    translate, shaped, old, new
):
    for forms in (old, new):
        write("en.json", json.dumps(shaped(forms)))
        translate("en.json", target="fr", output="fr.json")
    translate("en.json", target="fr", output="fresh.json")
    assert json.loads(Path("fr.json").read_text()) == json.loads(Path("fresh.json").read_text())
    assert "replaced" not in Path("translator.lock").read_text()


def test_a_persons_form_is_kept_and_reported_when_its_plural_stops_being_one(update):
    update({"a_one": "Day", "a_other": "Days"})
    edit("de.json", "Days german", "Tage")
    assert update({"a_one": "Week"}) == {"a_one": "Week german", "a_other": "Tage"}
    assert "orphaned" in Path("translator.lock").read_text()


def test_a_correction_stays_when_its_plural_turns_out_to_be_plain_keys(update):
    update({"a": {"one": "Home", "other": "Else"}})
    edit("de.json", "Home german", "Heim")
    assert update({"a": {"one": "Home", "other": "Else", "b": "Go"}})["a"]["one"] == "Heim"


def test_a_persons_plural_stays_when_it_gains_a_neighbour_with_no_lock(update):
    forms = {"one": "{{count}} Tag", "other": "{{count}} Tage"}
    write("de.json", json.dumps({"a": forms}))
    assert update({"a": DAYS | {"b": "Go"}}) == {"a": forms | {"b": "Go german"}}


def test_a_series_of_keys_is_no_plural(update):
    steps = {"step_one": "Cut", "b": "Go", "step_two": "Mix", "step_other": "Rest"}
    assert list(update(steps)) == list(steps)
    edit("de.json", "Cut german", "Schneiden")
    assert update(steps | {"step_two": "Stir"})["step_one"] == "Schneiden"


def test_arb_has_no_plural_of_keys(translate):
    strings = {"a_one": "Day", "@a_one": {"description": "Short"}, "a_other": "Days"}
    write("en.arb", json.dumps(strings))
    translate("en.arb", target="fr", output="fr.arb")
    assert list(json.loads(Path("fr.arb").read_text())) == list(strings)


def test_a_form_that_an_output_has_twice_is_replaced_with_its_plural(update):
    update({"a_one": "Day", "a_other": "Days"})
    write("de.json", '{"a_one": "Tag", "a_other": "Tage", "a_one": "Ein Tag"}')
    weeks = update({"a_one": "Week", "a_other": "Weeks"})
    assert weeks == {"a_one": "Week german", "a_other": "Weeks german"}


def test_a_changed_source_is_translated_anew_and_nothing_else_is(update, world, capsys):
    update({"trial": "30 days", "hi": "Hi {{name}}", "menu": "Menu", "days": 30, "same": "Same"})
    world.batches.clear()
    strings = {"trial": "14 days", "hi": "Hi {{first}}", "menu": {"a": "Open"}, "days": 14}
    assert update(strings | {"same": "Same"}) == {
        "trial": "14 days german",
        "hi": "Hi {{first}} german",
        "menu": {"a": "Open german"},
        "days": 14,
        "same": "Same german",
    }
    assert "Same" not in str(world.batches)
    assert capsys.readouterr().err.endswith("de: 1 new, 2 translated anew, 1 removed, 1 copied\n")


def test_with_nothing_to_do_no_server_is_opened_and_no_file_is_written(update, translate, capsys):
    update({"a": "One", "b": "Two"})
    for correction in "One german", "Eins":
        edit("de.json", "One german", correction)
        before = times()
        assert update() == update(check=True) == {"a": correction, "b": "Two german"}
        assert times() == before and translate.opened == 1
    assert capsys.readouterr().err.endswith("de: up to date, 1 left as a person wrote\n")


def test_a_correction_in_a_large_file_is_no_reason_to_write(update):
    strings = {f"key {number}": "A long text. " * 9 for number in range(1000)}
    write("de.json", json.dumps(strings))
    update(strings)
    edit("de.json", "long", "lang")
    before = times()
    assert "lang" in update()["key 0"] and times() == before


@pytest.mark.parametrize(("first", "second"), [(".", "app"), ("app", ".")])
def test_a_run_from_another_directory_finds_the_lock(translate, monkeypatch, first, second):
    app = Path("app").absolute()
    for folder, text in (first, "30 days"), (second, "14 days"):
        write(app / "en.json", json.dumps({"a": text}))
        monkeypatch.chdir(app.parent / folder)
        here = os.path.relpath(app)
        translate(f"{here}/en.json", target="de", output=f"{here}/{{lang}}.json")
    assert "14 days german" in (app / "de.json").read_text()
    assert len(list(app.parent.rglob("translator.lock"))) == 1


def test_outputs_that_a_person_moves_keep_their_records(translate):
    write("old/en/a.json", '{"a": "30 days"}')
    write("old/en/b.md", "30 days")
    write("old/en/logo.png", "A picture")
    translate("old/en", target="de,fr", output="old/")
    Path("old").rename("new")
    edit("new/en/a.json", "30", "14")
    edit("new/en/b.md", "30", "14")
    translate("new/en", target="de,fr", output="new/")
    assert written("new/de")["a.json"] == '{"a": "14 days german"}'
    assert written("new/fr")["b.md"] == "14 days french"
    assert "old" not in Path("translator.lock").read_text()


def test_a_file_of_strings_follows_its_source_and_outlives_it_only_if_edited(translate):
    def run():
        translate("en", target="de", output="de/")
        return written("de")

    write("en/a.json", '{"a": "One", "b": "Two"}')
    write("en/ours.json", '{"a": "Six"}')
    run()
    edit("de/a.json", "One german", "Eins")
    edit("en/a.json", "Two", "Ten")
    run()
    Path("en/a.json").rename("en/b.json")
    Path("en/ours.json").unlink()
    assert run() == {"b.json": '{"a": "Eins", "b": "Ten german"}'}
    Path("en/b.json").unlink()
    assert list(run()) == ["b.json"]


def test_the_command_needs_nothing_that_windows_lacks(tmp_path):
    program = """import os, pathlib, sys
sys.modules["fcntl"] = None
import translator_server.files.command.run
from translator_server.files.command.outputs import write_output
del os.chown
sys.platform = "win32"
write_output(pathlib.Path(sys.argv[1]), b"new")"""
    write(tmp_path / "a", "old")
    subprocess.run([sys.executable, "-c", program, tmp_path / "a"], check=True)
    assert (tmp_path / "a").read_text() == "new"


def test_runs_at_once_lose_none_of_each_others_records(tmp_path):
    def run(language):
        own = lock.Lock(tmp_path / "translator.lock")
        with own.writing(tmp_path / language, b"", {language: lock.Locked("en", "a b")}):
            write(tmp_path / language, "")
        own.close()

    languages = ["de", "fr", "es", "it", "pt", "nl", "pl", "sv"]
    with ThreadPoolExecutor(len(languages)) as pool:
        list(pool.map(run, languages))
    assert set(json.loads((tmp_path / "translator.lock").read_text())["outputs"]) == set(languages)


@pytest.mark.parametrize("kind", ["json", "xcstrings"])
def test_branches_that_change_different_strings_merge_without_a_conflict(translate, kind):
    def run(changes, **flags):
        if changes is not None:
            strings = {key: f"Text {key}" for key in "abcdefg"} | changes
            units = {key: {"stringUnit": {"value": text}} for key, text in strings.items()}
            source = xcstrings(
                {key: {"localizations": {"en": unit}} for key, unit in units.items()}
            )
            write(f"en.{kind}", source if kind == "xcstrings" else json.dumps(strings, indent=2))
        output = "{lang}.json" if kind == "json" else "all.xcstrings"
        translate(f"en.{kind}", target="de,fr", output=output, **flags)

    def git(*arguments):
        user = "-c", "user.name=Test", "-c", "user.email=test@example.org"
        run_program("git", *user, *arguments, package="git")

    git("init", "-b", "main")
    run({})
    git("add", ".")
    git("commit", "-m", "Start")
    for branch, changes in ("one", {"b": "Red jam"}), ("two", {"e": "Old oil", "h": "New"}):
        git("switch", "-c", branch, "main")
        run(changes)
        git("commit", "-am", "Translate")
    git("merge", "one", "-m", "Merge")
    run(None, check=True)
    edit(f"en.{kind}", "Red jam", "Red tea")
    with pytest.raises(BadRequestError, match="not up to date"):
        run(None, check=True)


def test_files_that_are_reverted_without_the_lock_are_read_again(update):
    update({"a": "One", "b": "30 days"})
    before = written()
    update({"a": "One", "b": "14 days"})
    write("de.json", before["de.json"])
    update({"a": "One", "b": "30 days"})
    assert update({"a": "One", "b": "14 days"})["b"] == "14 days german"


def test_a_check_lists_what_is_missing_or_stale(update, translate, capsys):
    update({"a": "One", "b": "Two", "c": "Six"})
    write("en.json", '{"a": "Ten", "c": "Six", "d": {"e": "Red"}}')
    before = times()
    with pytest.raises(BadRequestError, match="not up to date"):
        translate("en.json", target="de,fr", output="{lang}.json", check=True)
    assert capsys.readouterr().out.splitlines() == [
        "stale: de.json: a (de)",
        "missing: de.json: d.e (de)",
        "to remove: de.json: b (de)",
        *(f"missing: fr.json: {key} (fr)" for key in ("a", "c", "d.e")),
    ]
    assert times() == before and translate.opened == 1


def test_a_correction_follows_its_source_and_then_goes_into_the_lock(update, translate, capsys):
    update({"a": "One", "b": "Two"})
    edit("de.json", "One german", "Eins")
    assert update({"menu": {"first": "One"}, "b": "Two"}) == {
        "menu": {"first": "Eins"},
        "b": "Two german",
    }
    assert translate.opened == 1
    assert update({"menu": {"first": "Ten"}}) == {"menu": {"first": "Ten german"}}
    assert 'menu.first: the lock keeps what a person wrote, "Eins"' in capsys.readouterr().err
    update({"b": "Six"})
    locked = json.loads(Path("translator.lock").read_text())["outputs"]["de.json"]["de"]
    assert locked["replaced"] == [["menu.first", "Eins"]]


def test_a_deleted_key_stays_only_if_a_person_wrote_it(update, capsys):
    update({"a": "One", "old": {"b": "Two", "c": "Six"}, "gone": {"d": "Ten"}})
    edit("de.json", "Two german", "Zwei")
    for _ in range(2):
        assert update({"a": "One"}) == {"a": "One german", "old": {"b": "Zwei"}}
        assert "de.json: old.b is no longer in the source" in capsys.readouterr().err


def test_a_disused_key_that_the_source_takes_up_is_translated_anew(update):
    write("de.json", '{"a": "Eins", "old": {"trial": "30 Tage"}}')
    update({"a": "One"})
    assert update({"a": "One", "old": {"trial": "14 days"}})["old"] == {"trial": "14 days german"}
    assert "30 Tage" in Path("translator.lock").read_text()


def test_an_output_with_a_merge_conflict_fails(translate):
    write("en.properties", "a=One\n")
    write("de.properties", "<<<<<<< HEAD\na=Eins\n=======\na=Ein\n>>>>>>> main\n")
    with pytest.raises(BadRequestError, match="merge conflict"):
        translate("en.properties", target="de", output="de.properties")


def test_an_array_is_matched_by_source_text(update):
    tea, jam, oil = ({"name": name, "price": 5} for name in ("Green tea", "Red jam", "Old oil"))
    update({"all": [tea, jam]})
    edit("de.json", "5", "4")
    edit("de.json", "Red jam german", "Marmelade")
    products = update({"all": [oil, tea, jam]})["all"]
    assert [(each["name"], each["price"]) for each in products] == [
        ("Old oil german", 5),
        ("Green tea german", 4),
        ("Marmelade", 4),
    ]


def test_a_table_that_a_person_has_sorted_keeps_its_order_as_it_gains_a_column(translate):
    write("en.csv", "id,name\n1,Green tea\n2,Red jam\n")
    translate("en.csv", target="de", output="de.csv", only=("name",))
    write("de.csv", "id,name\n2,Marmelade\n1,Tee\n")
    write("en.csv", "id,note,name\n1,Very hot,Green tea\n2,,Red jam\n3,,Old oil\n")
    translate("en.csv", target="de", output="de.csv", only=("name",))
    assert written()["de.csv"] == "id,note,name\n2,,Marmelade\n3,,Old oil german\n1,Very hot,Tee\n"


@pytest.mark.parametrize(
    ("source", "existing", "stays"),
    [
        ("Hi {{name}}", "Hallo {{ name }}", True),
        ("Hi {{first}}", "Hallo {{name}}", False),
        ("%s of %d", "%2$d: %1$s", True),
        ("%s of it", "%s von %s", False),
        ("50% sure", "zu 50 % sicher", True),
        ("{n, plural, one {file} other {files}}", "{n, plural, other {Dateien}}", True),
        ("{n, plural, other {by {who}}}", "{n, plural, other {von {name}}}", False),
    ],
)
def test_with_no_lock_a_translation_is_current_unless_its_placeholders_differ(
    update, source, existing, stays
):
    write("de.json", json.dumps({"a": existing}))
    assert (update({"a": source})["a"] == existing) == stays
    assert update({"a": "Other"}) == {"a": "Other german"}
    assert existing in Path("translator.lock").read_text()


def test_with_no_lock_a_list_of_another_length_is_not_matched_by_position(update):
    write("de.json", '{"a": ["Tee"], "b": ["Eins"]}')
    assert update({"a": ["Old oil", "Green tea"], "b": ["One"]}) == {
        "a": ["Old oil german", "Green tea german"],
        "b": ["Eins"],
    }
    assert "Tee" in Path("translator.lock").read_text()


def test_what_is_skipped_follows_its_source_until_it_is_chosen(update, translate, capsys):
    strings = {"shop": {"title": "The shop", "brand": "Red jam"}, "brand": "Old oil"}
    assert update(strings, only=("shop", "shpo"), skip=("brand",)) == strings | {
        "shop": {"title": "The shop german", "brand": "Red jam"}
    }
    assert "'shpo' matches no key" in capsys.readouterr().err
    strings = {"shop": {"title": "A store"}, "brand": "New oil"}
    assert update(strings, only=("none",)) == strings | {"shop": {"title": "The shop german"}}
    assert update() == {"shop": {"title": "A store german"}, "brand": "New oil german"}
    write("a.txt", "One")
    with pytest.raises(BadRequestError, match=r"a\.txt has neither"):
        translate("a.txt", only=("a",))


def test_overwrite_with_only_renews_just_those_keys(update):
    write("de.json", '{"a": "Eins", "b": "Ein", "c": "Zwei"}')
    update({"a": "One", "b": "One", "c": "Two"})
    renewed = update(overwrite=True, only=("a", "b"))
    assert renewed == {"a": "One german", "b": "One german", "c": "Zwei"}


def test_an_output_stays_when_its_source_gets_another_suffix(translate):
    write("in/a.txt", "One")
    translate("in", target="de", output="out/{name}.de.txt")
    Path("in/a.txt").rename("in/a.md")
    translate("in", target="de", output="out/{name}.de.txt")
    assert written("out") == {"a.de.txt": "One german"}


def test_yaml_keeps_a_persons_indentation_and_comments(translate):
    write("en.yml", "en:\n  a:\n    b: One\n    c: Two\n")
    write("de.yml", "de:\n    a:\n        # Mine.\n        b: Eins # Too.\n")
    translate("en.yml", target="de", output="de.yml")
    write("en.yml", "en:\n  new:\n    d: |\n      Six\n  a:\n    b: One\n")
    translate("en.yml", target="de", output="de.yml")
    text = written()["de.yml"]
    assert yaml.safe_load(text) == {"de": {"new": {"d": "Six german\n"}, "a": {"b": "Eins"}}}
    assert text.endswith("    a:\n        # Mine.\n        b: Eins # Too.\n")


@pytest.mark.parametrize("flags", [["--previous"], []])
def test_a_po_file_is_filled_in_place_and_a_guess_of_msgmerge_is_translated_anew(translate, flags):
    write("app.pot", 'msgid "Open the file"\nmsgstr ""\n')
    translate("app.pot", target="de", output="de.po")
    edit("app.pot", "Open the file", "Close the file")
    run_program("msgmerge", "--update", *flags, "de.po", "app.pot", package="gettext")
    assert polib.pofile("de.po")[0].msgstr == "Open the file german"
    translate("de.po", output="de.po")
    assert polib.pofile("de.po")[0].msgstr == "Close the file german"
    assert "replaced" not in Path("translator.lock").read_text()


def test_a_catalogue_of_all_languages_is_filled_in_place(translate, monkeypatch):
    def values(key):
        localizations = json.loads(written()["a.xcstrings"])["strings"][key]["localizations"]
        return [each["stringUnit"]["value"] for each in localizations.values()]

    def run(**flags):
        translate("a.xcstrings", target="de,fr", output="a.xcstrings", **flags)

    unit = {"stringUnit": {"state": "translated", "value": "30 days"}}
    write("a.xcstrings", xcstrings({"Open": {}, "trial": {"localizations": {"en": unit}}}))
    run()
    edit("a.xcstrings", "Open german", "Auf")
    edit("a.xcstrings", '"30 days"', '"14 days"')
    run()
    assert values("trial") == ["14 days german", "14 days", "14 days french"]
    assert values("Open") == ["Auf", "Open french"]
    with monkeypatch.context() as patch:
        # The lock shows that both languages are current, so the file is not even parsed.
        patch.delattr("translator_server.files.translation.run_pass")
        run(check=True)
    run(overwrite=True)
    assert values("Open") == ["Open german", "Open french"]


@pytest.mark.parametrize(
    ("target", "folder"), [("de", "de"), ("fr-CA", "fr-rCA"), ("de-Latn-CH", "b+de+Latn+CH")]
)
def test_androids_folders_get_its_names_and_only_its_strings(translate, target, folder):
    write("values/strings.xml", android('<string name="a">One</string>'))
    write("values/styles.xml", android('<style name="a"><item name="b">bold</item></style>'))
    translate("values", target=target, output="values-{lang}/")
    assert list(written(f"values-{folder}")) == ["strings.xml"]


def test_a_missing_folder_is_made_and_a_single_page_needs_no_lock(translate):
    write("a.md", "One")
    translate("a.md", target="de", output="new/a.md")
    assert written() == {"a.md": "One", "new/a.md": "One german"}
    with pytest.raises(BadRequestError, match="cannot tell"):
        translate("a.md", target="de", output="new/a.md", check=True)


def test_a_glossary_has_a_column_for_each_language(translate):
    def run():
        translate("en.json", target="de,fr", output="{lang}.json", glossary=Path("terms.csv"))

    write("en.json", '{"a": "The cart"}')
    write("terms.csv", "cart,Körbchen\n")
    with pytest.raises(ConfigError, match="a column for each language, headed en,de,fr"):
        run()
    write("terms.csv", "en;de;fr\r\ncart;Körbchen;panier\r\n".encode("utf-16"))
    run()
    assert "Körbchen" in Path("de.json").read_text() and "panier" in Path("fr.json").read_text()


@pytest.mark.parametrize("is_cut_short", [False, True])
def test_a_kill_at_any_write_leaves_the_outputs_and_the_lock_consistent(
    translate, monkeypatch, capsys, is_cut_short
):
    write("start/in/a.md", "One")
    write("start/in/b.json", '{"a": "Two", "b": "Six"}')
    monkeypatch.chdir("start")
    translate("in", target="de", output="out/")
    edit("out/b.json", "Six german", "Sechs")
    write("in/a.md", "Ten")
    write("in/b.json", '{"a": "Red", "c": "Six"}')
    states = []

    def sync(_):
        """Copy the folder as a kill would leave it. Every write is synced."""
        states.append(shutil.copytree(".", Path("..", str(len(states))).resolve()))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", sync)
        translate("in", target="de", output="out/")
    assert len(states) == 8
    for state in states:
        monkeypatch.chdir(state)
        if is_cut_short and not (data := Path("translator.lock").read_bytes()).endswith(b"}\n"):
            write("translator.lock", data[:-9])
        write("in/a.md", "Big")
        edit("in/b.json", "Red", "Old")
        translate("in", target="de", output="out/")
        assert Path("out/a.md").read_text() == "Big german"
        assert json.loads(Path("out/b.json").read_text()) == {"a": "Old german", "c": "Sechs"}
        assert json.loads(Path("translator.lock").read_text())["format"] == 1
    assert "replaced" not in capsys.readouterr().err


def test_a_lock_elsewhere_has_paths_from_there_and_survives_other_line_ends(update, translate):
    update({"a": "One"}, lock=Path("i18n/de.lock"))
    assert list(json.loads(written()["i18n/de.lock"])["outputs"]) == ["../de.json"]
    for name, text in written().items():
        write(name, text.replace("\n", "\r\n"))
    before = times()
    update(lock=Path("i18n/de.lock"))
    assert times() == before


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("<<<<<<< HEAD\n{}", "is damaged"),
        ('{"format": 1, "outputs": {"a": {"de": {"source": "b", "hashes": "c"}}}}', "is damaged"),
        (f'{{"format": {lock.FORMAT + 1}}}', "newer release"),
    ],
)
def test_a_lock_that_cannot_be_read_is_left_alone(update, text, cause):
    write("translator.lock", text)
    with pytest.raises(ConfigError, match=cause):
        update({"a": "One"})
    assert written().keys() == {"en.json", "translator.lock"}
    assert written()["translator.lock"] == text


@pytest.mark.parametrize("target", ["de", "fr"])
def test_a_deleted_key_of_a_catalogue_loses_only_the_targets_translation(translate, target):
    write("en.xcstrings", xcstrings({"Open": {}, "Close": {}}))
    translate("en.xcstrings", target="de,fr", output="all.xcstrings")
    write("en.xcstrings", xcstrings({"Open": {}}))
    translate("en.xcstrings", target=target, output="all.xcstrings")
    strings = json.loads(written()["all.xcstrings"])["strings"]
    assert strings["Close"]["localizations"].keys() == {"de", "fr"} - {target}
